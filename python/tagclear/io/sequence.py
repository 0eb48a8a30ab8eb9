"""Reads one-hot encoded DNA sequence from FASTA or 2bit files."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tagclear.core.genome import BIN_SIZE, Genome
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import InstallCommand
from tagclear.runtime.sources import PathLike, expand_path

_TWO_BIT_MAGIC = bytes.fromhex("4327411a")
_ONE_HOT_BY_BYTE = np.zeros((256, 4), np.float32)
_ONE_HOT_BY_BYTE[list(b"ACGTacgt"), [0, 1, 2, 3] * 2] = 1


@dataclass(frozen=True)
class GenomeSequence:
    """An open sequence file. `fetch_bases(contig, start, end)` returns the sequence of an interval."""

    genome: Genome
    fetch_bases: Callable[[str, int, int], str]

    def encode_one_hot(self, contig: str, bins: np.ndarray) -> np.ndarray:
        """Return the sequence of the `bins` of `contig`, with the shape (bin, 200 bases × ACGT).

        An N, or a position past the end of the contig, is encoded as four zeros.
        """
        chrom = self.genome.get_chrom_index(contig)
        if chrom < 0:
            raise TagclearError(
                f"{self.genome.source} has no contig {contig}; it has {format_examples(self.genome.names)}"
            )
        name = self.genome.names[chrom]
        size = int(self.genome.sizes[chrom])
        sequences = []
        for start in (bins * BIN_SIZE).tolist():
            sequence = self.fetch_bases(name, start, min(start + BIN_SIZE, size)) if start < size else ""
            sequences.append(sequence.ljust(BIN_SIZE, "N"))
        bases = np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8)
        return _ONE_HOT_BY_BYTE[bases].reshape(len(bins), 4 * BIN_SIZE)


def open_sequence(source: PathLike) -> GenomeSequence:
    """Open the 2bit or FASTA file `source`. The format is detected from its first bytes."""
    path = expand_path(source)
    try:
        with path.open("rb") as file:
            is_two_bit = file.read(len(_TWO_BIT_MAGIC)) == _TWO_BIT_MAGIC
        return _open_two_bit(path, str(source)) if is_two_bit else _open_fasta(path, str(source))
    except (OSError, RuntimeError, ValueError) as error:
        cause = error.message if isinstance(error, TagclearError) else str(error)
        raise TagclearError(
            t"cannot read {source} as 2bit, or as plain or bgzipped FASTA ({cause})"
        ) from None


def _open_two_bit(path: Path, label: str) -> GenomeSequence:
    if find_spec("py2bit") is None:
        raise TagclearError(t"a 2bit file requires the twobit extra: {InstallCommand('py2bit')}")
    import py2bit

    file = py2bit.open(str(path))
    return GenomeSequence(Genome(file.chroms(), label), file.sequence)


def _open_fasta(path: Path, label: str) -> GenomeSequence:
    import pysam

    # htslib writes a missing index next to the file, so an unindexed file is opened through a temporary link.
    with tempfile.TemporaryDirectory() as directory:
        link = Path(directory, "sequence.fa")
        link.symlink_to(path.absolute())
        has_index = Path(f"{path}.fai").exists()
        file = pysam.FastaFile(str(path if has_index else link))
    lengths = dict(zip(file.references, file.lengths, strict=True))
    return GenomeSequence(Genome(lengths, label), file.fetch)
