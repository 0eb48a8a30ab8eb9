"""Caches arrays on a genome between the steps of a study. The file format is internal."""

import io
import mmap
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np
from isal.isal_zlib import crc32
from numpy.lib import format as npy

from tagclear.core.genome import Genome, Grid
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.manifest import CACHE_FILE

_NFS_TIMEOUT_SECONDS = 65  # by default, NFS caches a failed lookup for up to 60 seconds
_POLL_INTERVAL_SECONDS = 0.5
# The local header of a zip member. It ends with the lengths of the member's name and of its extra field.
_ZIP_MEMBER_HEADER = struct.Struct("<26xHH")
_EXTRA_FIELD_HEADER = struct.Struct("<HH")  # the field's ID and length
_PADDING_FIELD_ID = 0xD935  # the extra field that zipalign uses
_ALIGNMENT_BYTES = 64  # as within an .npy file
_MAX_NPY_HEADER_BYTES = 1024


def write_store(
    directory: Path, genome: Genome, arrays: dict[str, np.ndarray], name: str = CACHE_FILE
) -> None:
    """Write `genome` and `arrays` to the .npz file `name` in `directory`, aligned for memory mapping."""
    arrays = {"names": np.array(genome.names), "sizes": genome.sizes} | arrays
    with (directory / name).open("wb") as file, ZipFile(file, "w") as archive:
        for key, values in arrays.items():
            values = np.ascontiguousarray(values)
            member = _make_aligned_member(f"{key}.npy", file.tell())
            with archive.open(member, "w", force_zip64=True) as member_file:
                npy.write_array_header_1_0(member_file, npy.header_data_from_array_1_0(values))
                member_file.write(values.reshape(-1).view(np.uint8).data)


def _make_aligned_member(name: str, header_offset: int) -> ZipInfo:
    """Return a zip member whose header, written at `header_offset`, is padded so that its data is aligned."""
    member = ZipInfo(name)
    member.CRC = 0  # FileHeader requires a value; writing the member replaces it
    data_offset = header_offset + len(member.FileHeader(zip64=True)) + _EXTRA_FIELD_HEADER.size
    padding_bytes = -data_offset % _ALIGNMENT_BYTES
    member.extra = _EXTRA_FIELD_HEADER.pack(_PADDING_FIELD_ID, padding_bytes) + bytes(padding_bytes)
    return member


def _map_array(path: Path, member: ZipInfo) -> np.ndarray:
    """Return the array in `member` as a copy-on-write memory map, after verifying its CRC."""
    with path.open("rb") as file:
        archive_bytes = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    name_length, extra_length = _ZIP_MEMBER_HEADER.unpack_from(archive_bytes, member.header_offset)
    data_offset = member.header_offset + _ZIP_MEMBER_HEADER.size + name_length + extra_length
    member_bytes = archive_bytes[data_offset : data_offset + member.file_size]
    if crc32(member_bytes) != member.CRC:
        raise ValueError(f"{member.filename} does not match its CRC")
    header = io.BytesIO(member_bytes[:_MAX_NPY_HEADER_BYTES])
    npy.read_magic(header)
    shape, _, dtype = npy.read_array_header_1_0(header)
    return np.frombuffer(member_bytes[header.tell() :], dtype).reshape(shape)


def _wait_for_file(path: Path) -> None:
    """Wait until `path`, which another machine may have written, is visible on this one."""
    deadline = time.monotonic() + _NFS_TIMEOUT_SECONDS
    while not path.exists():
        if time.monotonic() > deadline:
            raise TagclearError(
                f"the task result {path.name} is missing from {path.parent} after {_NFS_TIMEOUT_SECONDS} s. "
                "Workers must share this file system"
            )
        time.sleep(_POLL_INTERVAL_SECONDS)


class Store:
    """Read access to a file that `write_store` wrote. Index it by name to get an array."""

    def __init__(self, directory: Path, name: str = CACHE_FILE) -> None:
        self.path = directory / name
        _wait_for_file(self.path)
        self.genome = Genome(dict(zip(self["names"].tolist(), self["sizes"].tolist(), strict=True)))

    @contextmanager
    def _open_archive(self) -> Iterator[ZipFile]:
        """Yield the open zip file, and convert errors raised while reading it to TagclearError."""
        try:
            with ZipFile(self.path) as archive:
                yield archive
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy raise a dozen exception types for a corrupt file
            raise TagclearError(
                f"cannot read the cache {self.path} ({error}). Delete it, and run again"
            ) from None

    def __getitem__(self, name: str) -> np.ndarray:
        with self._open_archive() as archive:
            return _map_array(self.path, archive.getinfo(f"{name}.npy"))

    def read_prefixed_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the arrays whose names start with `prefix`, keyed by the rest of the name."""
        with self._open_archive() as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.startswith(prefix)]
        return {name.removeprefix(prefix): self[name] for name in names}

    def read_on_grid(
        self, grid: Grid, name: str, fill_value: float = 0, bins_per_value: int = 1
    ) -> np.ndarray:
        """Return the array `name`, which has one value per `bins_per_value` bins, realigned to `grid`.

        Bins of `grid` outside the stored genome get `fill_value`.
        """
        values = self[name]
        stored_grid = self.genome.make_grid()
        if list(stored_grid.genome.lengths.items()) == list(grid.genome.lengths.items()):
            return values
        if bins_per_value != 1:
            values = np.repeat(values, bins_per_value)
        realigned = np.full(len(grid), fill_value, values.dtype)
        for stored_chrom, contig in enumerate(self.genome.names):
            target_chrom = grid.genome.get_chrom_index(contig)
            if target_chrom >= 0:
                source = values[stored_grid.get_chrom_slice(stored_chrom)]
                target = realigned[grid.get_chrom_slice(target_chrom)]
                target[: len(source)] = source[: len(target)]
        return np.ascontiguousarray(realigned[::bins_per_value])
