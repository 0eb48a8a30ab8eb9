"""A fitted reference and its file format: an .npz archive of plain arrays, without pickles.

The array names and header keys of format versions 1 and 2 are released, and must not change.
"""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tagclear.core.matrix import Matrix
from tagclear.core.strings import get_string_buffers
from tagclear.methods.jmnorm.prepare import Preparation, select_preparation
from tagclear.options.defaults import NORMALIZATION_PROTOCOLS
from tagclear.runtime.errors import TagclearError, require_choice
from tagclear.runtime.messages import ParameterName
from tagclear.runtime.result import Result
from tagclear.runtime.sources import PathLike, expand_path, is_path

FORMAT_VERSION = 2
REFERENCE_FILE_NAME = "reference.npz"


@dataclass
class Reference(Result):
    """A fitted reference, against which samples are normalized.

    Attributes
    ----------
    marks : list of str
        The marks, in the order of the arrays.
    k : int
        The number of clusters, or 0 if the reference was fitted for a baseline method.
    rotation, centres, shares : ndarray
        JMnorm's loadings (component, mark), its cluster centres (cluster, component), and the fraction of its
        adjustment that is applied to each mark.
    """

    matrix: Matrix = field(repr=False)
    protocol: str
    prepare: bool
    rotation: np.ndarray = field(repr=False)
    centres: np.ndarray = field(repr=False)
    shares: np.ndarray = field(repr=False)
    details: dict[str, Any]
    summary: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def marks(self) -> list[str]:
        return self.matrix.marks

    @property
    def k(self) -> int:
        return len(self.centres)

    @property
    def preparation(self) -> Preparation:
        return select_preparation(self.protocol, self.prepare)

    def list_files(self) -> list[str]:
        return [REFERENCE_FILE_NAME]

    def write_files(self, directory: Path) -> None:
        write_reference(directory / REFERENCE_FILE_NAME, self)

    def save(self, out: PathLike, force: bool = False) -> Path:
        """Write reference.npz and summary.json into the directory `out`, and return the former's path."""
        if str(out).endswith(".npz"):
            raise TagclearError(
                t"{ParameterName('out')} must be a directory, in which the reference is saved as "
                t"{REFERENCE_FILE_NAME}; {out} names a file"
            )
        return super().save(out, force) / REFERENCE_FILE_NAME


def write_reference(path: Path, reference: Reference) -> None:
    """Write `reference` to the file `path`, in the current format version."""
    id_bytes, id_offsets = get_string_buffers(reference.matrix.ids)
    header = {
        "format": "tagclear reference",
        "format_version": FORMAT_VERSION,
        "marks": reference.marks,
        "protocol": reference.protocol,
        "prepare": reference.prepare,
        "details": reference.details,
    }
    np.savez(
        path,
        header=np.array(json.dumps(header)),
        values=reference.matrix.values,
        id_bytes=id_bytes[id_offsets[0] : id_offsets[-1]],
        id_offsets=id_offsets - id_offsets[0],
        rotation=reference.rotation,
        centres=reference.centres,
        shares=reference.shares,
    )


def is_saved_reference(source: object) -> bool:
    """Return True if `source` is the path of an .npz or zip file, or a directory, rather than a matrix."""
    path = resolve_reference_path(source)
    return path is not None and (path.suffix == ".npz" or zipfile.is_zipfile(path))


def resolve_reference_path(source: object) -> Path | None:
    """Return the file `source`, or reference.npz in the directory `source`, or None if it is not a path."""
    if not is_path(source):
        return None
    path = expand_path(str(source))
    return path / REFERENCE_FILE_NAME if path.is_dir() else path


def read_reference(path: Any) -> Reference:
    """Return the reference that is saved in the file or directory `path`."""
    try:
        with np.load(resolve_reference_path(path) or path, allow_pickle=False) as archive:
            return _parse_archive(archive, label=str(path))
    except Exception as error:  # zipfile, zlib, NumPy and Arrow raise many exception types for corrupt data
        raise TagclearError(f"{path} is not a usable saved reference: {error}") from None


def _parse_archive(archive: Any, label: str) -> Reference:
    """Validate the open .npz `archive` and return its reference, whose matrix is named `label`."""
    corrupt_member = archive.zip.testzip()
    if corrupt_member is not None:
        raise ValueError(f"its member {corrupt_member} is corrupt")
    header = json.loads(str(archive["header"]))
    version = header["format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"format_version is {version}, but this release supports up to {FORMAT_VERSION}. Upgrade tagclear"
        )
    values = np.ascontiguousarray(archive["values"], np.float64)
    rotation = np.ascontiguousarray(archive["rotation"], np.float64)
    centres = np.ascontiguousarray(archive["centres"], np.float64)
    if version == 1:  # supported only the paper's protocol, with full adjustment
        protocol = "paper"
        shares = np.ones(len(values))
    else:
        protocol = header["protocol"]
        shares = archive["shares"].astype(float)
    marks = list(header["marks"])
    _validate_arrays(len(marks), values, rotation, centres, shares)
    require_choice("protocol", protocol, NORMALIZATION_PROTOCOLS)

    id_buffers = [None, pa.py_buffer(archive["id_offsets"]), pa.py_buffer(archive["id_bytes"])]
    ids = pa.Array.from_buffers(pa.large_string(), values.shape[1], id_buffers)
    ids.validate(full=True)
    return Reference(
        matrix=Matrix(label, {"region": ids}, marks, values),
        protocol=protocol,
        prepare=bool(header["prepare"]),
        rotation=rotation,
        centres=centres,
        shares=shares,
        details=dict(header["details"]),
    )


def _validate_arrays(
    mark_count: int, values: np.ndarray, rotation: np.ndarray, centres: np.ndarray, shares: np.ndarray
) -> None:
    """Raise ValueError unless the arrays are finite, and their shapes are consistent with `mark_count`."""
    mark_dimensions = {len(values), *rotation.shape, centres.shape[1], *shares.shape}
    if mark_dimensions != {mark_count} or not values.size:
        raise ValueError(
            f"its array shapes are invalid for {mark_count} marks: values {values.shape}, "
            f"rotation {rotation.shape}, centres {centres.shape}, shares {shares.shape}"
        )
    for name, array in {"values": values, "rotation": rotation, "centres": centres, "shares": shares}.items():
        if not np.isfinite(array.sum()):
            raise ValueError(f"its array {name} contains NaN or infinity")
