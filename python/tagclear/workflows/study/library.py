"""A library of a study: one mark of one sample."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tagclear.core.model import Model
from tagclear.options import defaults
from tagclear.options.reads import ReadOptions
from tagclear.runtime.output import escape_file_name

# The names of accessibility proxies, as libraries.tsv shows them. An active mark is listed by its own name.
FROM_SHEET = "the sheet"
FROM_STUDY = "the study"
FROM_ANNOTATION = "annotation"


@dataclass(frozen=True)
class RowSettings:
    """The settings of a study that a row of the sample sheet can override for its library."""

    read_options: ReadOptions = field(default_factory=ReadOptions)
    atac_format: str = defaults.FORMAT
    fdr: float = defaults.FDR
    shape: str = defaults.SHAPE


@dataclass
class StudyLibrary:
    """The input files and settings of one library.

    Attributes
    ----------
    row_number : int
        The line of the library's first row in the sample sheet.
    scale_factor : float or None
        The sheet's spike-in factor, which multiplies raw counts.
    openness : list of Path
        The files in the row's `openness` column; once `proxies` is set, the files of all proxies.
    extra_columns : dict
        The row's replicate, and its cells in user-defined columns.
    spike_in_contigs : tuple of str
        The names or glob patterns of the spike-in contigs, in `spike_in_reads` if set and else in `reads`.
    spike_in_factor : float or None
        The factor that scales the filtered reads by the spike-in. It is set after the library is read.
    atac_from : str
        The origin of `atac`: "own", "condition", "pool" or "none".
    openness_from : str
        "ATAC", "none", or the keys of `proxies` joined by " + ".
    proxies : dict
        For a library without ATAC, the files of each accessibility proxy, by name.
    """

    row_number: int
    sample: str
    mark: str
    condition: str
    reads: list[Path]
    atac: list[Path]
    igg: list[Path]
    model: Model | None
    scale_factor: float | None
    settings: RowSettings
    openness: list[Path]
    extra_columns: dict[str, str]
    spike_in_reads: list[Path]
    spike_in_contigs: tuple[str, ...] = ()
    spike_in_factor: float | None = None
    atac_from: str = "own"
    openness_from: str = "none"
    proxies: dict[str, list[Path]] = field(default_factory=dict)

    @property
    def is_corrected(self) -> bool:
        return self.openness_from != "none"

    @property
    def name(self) -> str:
        return f"{self.sample} {self.mark}"

    @property
    def input_files(self) -> list[Path]:
        return [*self.reads, *self.atac, *self.openness, *self.igg, *self.spike_in_reads]

    @property
    def relative_directory(self) -> str:
        """The library's output directory, relative to the study's."""
        return f"libraries/{escape_file_name(self.sample)}/{escape_file_name(self.mark)}"


def group_by_mark(libraries: Iterable[StudyLibrary]) -> dict[str, list[StudyLibrary]]:
    """Return the libraries of each mark. The marks are in order of first appearance."""
    groups: dict[str, list[StudyLibrary]] = {}
    for library in libraries:
        groups.setdefault(library.mark, []).append(library)
    return groups


def get_mark_label(mark: str, libraries: list[StudyLibrary]) -> str:
    """Return the name of `mark` in outputs. It ends in "_uncorrected" if any of its libraries is."""
    if all(library.is_corrected for library in libraries if library.mark == mark):
        return mark
    return f"{mark}_uncorrected"


def group_indices(keys: Iterable[str]) -> dict[str, list[int]]:
    """Return the indices at which each distinct value of `keys` occurs, in order of first appearance."""
    groups: dict[str, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return groups
