"""Infers the format and the column roles of a BED-like table, from its header or else from its first rows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tagclear.io.lines import is_number
from tagclear.io.reads.text import ReadTable
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import Message, OptionName

# The header names that identify each role, in order of preference.
COLUMN_NAMES_BY_ROLE = {
    "barcode": ("barcode", "cell", "cb", "rg", "cell_barcode", "cell_id"),
    "name": ("name", "qname", "read_name"),
    "mapq": ("mapq", "mapping_quality"),
    "score": ("score",),
    "value": ("value", "signal", "coverage"),
    "strand": ("strand",),
    "count": ("count", "counts", "readsupport", "duplicates"),
    "width": ("width", "length", "size"),
}
INTERLEAVED_MATES = "turns"  # the format with the two mates of a pair on consecutive rows

_COORDINATE_ROLES = ("chrom", "start", "end")
_OPTIONAL_BED_ROLES = ("name", "score", "strand")
_BEDPE_ROLES = ("chrom", "start", "end", "chrom2", "start2", "end2", "name", "mapq", "strand", "strand2")
_MIN_BEDPE_COLUMNS = 6
_MIN_PEAK_COLUMNS = 9  # broadPeak
_STRANDS = {"+", "-"}
_MISSING_STRANDS = {".", "*"}
_PLACEHOLDERS = {".", "0"}
_BEDGRAPH_SUFFIX_PATTERN = re.compile(r"(?i)\.(bedgraph|bdg|bg)(\.b?gz)?$")

_BARCODE_PATTERN = re.compile(r"[ACGTN]{8}")
_MIN_COLONS_IN_READ_NAME = 4  # an Illumina read name has this many, and may contain bases too

# Limits for distinguishing reads from fragments by their lengths.
_MAX_READ_BP = 320  # above the longest Illumina reads
_MAX_TYPICAL_READ_BP = 160  # above the common 150 bp reads
_FULL_LENGTH_TOLERANCE_BP = 3
_MIN_FULL_LENGTH_FRACTION = 0.05  # of reads, however they were trimmed
_ROWS_PER_LENGTH_OUTLIER = 200  # the longest 0.5% of the intervals are ignored
_MAX_ROWS_WITH_COINCIDENT_LENGTHS = 10  # so few fragments may all have the same length

# Limits for distinguishing mapping qualities from counts and placeholders.
_MAX_MAPQ = 255
_MIN_TYPICAL_MAPQ = 10
_MIN_TYPICAL_MAPQ_FRACTION = 0.25

_FRAGMENTS_AS_READS_NOTE = Message(
    t"has intervals of fragment length with only a strand column, like PATTY's input, so each row is read as "
    t"one read from its 5′ end. To use both ends and remove duplicates, give "
    t"{OptionName('format', 'fragments')}"
)
_STRANDED_FRAGMENTS_NOTE = "has strands, but intervals of fragment length, so it is read as fragments"


@dataclass(frozen=True)
class ReadLayout:
    """The format of a table, and the columns to read from it.

    Attributes
    ----------
    format : str
        One of fragments, bed, mates, `INTERLEAVED_MATES`, bedpe and bedgraph.
    columns : dict
        The 0-based column index for each role that is read: chrom, start and end, and any of barcode, name,
        mapq, strand and value. BEDPE also has the roles of the second mate, such as chrom2.
    note : str
        A message for the user if the format is not the obvious one. It follows the name of the file.
    """

    format: str
    columns: dict[str, int] = field(default_factory=dict)
    note: str = ""


class _FormatChoice(NamedTuple):
    """A format, with a `note` for the user if it is not the obvious one."""

    format: str
    note: str = ""


class _ValuedInterval(NamedTuple):
    """A row that is either a bedGraph interval, or a fragment with a number."""

    chrom: str
    start: float
    end: float
    value: float


class _RowSample:
    """The first rows of `table`. Index it by role to get a column's fields, or [] if there is none."""

    def __init__(self, table: ReadTable) -> None:
        self.table = table
        self.label = table.stream.label
        self.row_count = len(table.sample_rows)
        self.columns = dict(zip(_COORDINATE_ROLES, table.coordinate_columns, strict=True))
        self._assign_named_roles()
        other_columns = [
            index for index in range(table.column_count) if index not in table.coordinate_columns
        ]
        if len(other_columns) == 1 or table.coordinate_columns == (0, 1, 2):
            self._assign_positional_roles(other_columns)
        if len(other_columns) == 1:
            self._reassign_fourth_column()

    def _assign_named_roles(self) -> None:
        """Assign each role to the column that has its most preferred header name."""
        header = self.table.column_names
        for role, names in COLUMN_NAMES_BY_ROLE.items():
            for name in names:
                if name in header:
                    self.columns[role] = header.index(name)
                    break

    def _assign_positional_roles(self, indices: list[int]) -> None:
        """Assign the roles of BED columns 4 to 6 to `indices`, unless the role or the column is in use."""
        for role, index in zip(_OPTIONAL_BED_ROLES, indices, strict=False):
            if role not in self.columns and index not in self.columns.values():
                self.columns[role] = index

    def _reassign_fourth_column(self) -> None:
        """Treat the only non-coordinate column as a strand or a value, if its content indicates that."""
        role = next(reversed(self.columns))
        if role not in ("name", "score"):
            return
        if self.has_majority(role, _STRANDS):
            self.rename_role(role, "strand")
        elif sum(map(is_number, self[role])) > self.row_count / 2:
            self.rename_role(role, "value")

    def __getitem__(self, role: str) -> list[str]:
        if role not in self.columns:
            return []
        index = self.columns[role]
        return [row[index] for row in self.table.sample_rows]

    def rename_role(self, old_role: str, new_role: str) -> None:
        self.columns[new_role] = self.columns.pop(old_role)

    def has_majority(self, role: str, values: set[str]) -> bool:
        """Return True if, in more than half of the rows, the column with `role` holds one of `values`."""
        return sum(value in values for value in self[role]) > self.row_count / 2

    def make_layout(self, format: str, note: str = "", **source_roles: str | None) -> ReadLayout:
        """Return a layout with the coordinate columns and the roles that are the keys of `source_roles`.

        Each value is the sample's role for the column to read. It is skipped if no column has that role.
        """
        columns = {role: self.columns[role] for role in _COORDINATE_ROLES}
        for role, source_role in source_roles.items():
            if source_role in self.columns:
                columns[role] = self.columns[source_role]
        return ReadLayout(format, columns, note)

    def compute_sorted_lengths(self) -> list[float]:
        """Return the ascending lengths of the intervals that have numeric coordinates."""
        intervals = zip(self["start"], self["end"], strict=True)
        return sorted(
            float(end) - float(start) for start, end in intervals if is_number(start) and is_number(end)
        )


def infer_read_layout(
    table: ReadTable, requested_format: str = "auto", require_barcodes: bool = False
) -> ReadLayout:
    """Return the layout of `table` in `requested_format`, which is inferred if it is "auto".

    If `require_barcodes` is True, the name column is read as barcodes regardless of its content.
    """
    sample = _RowSample(table)
    is_inferred = requested_format == "auto"
    may_be_bedpe = table.column_count >= _MIN_BEDPE_COLUMNS
    if may_be_bedpe and (requested_format == "bedpe" or (is_inferred and _is_bedpe(table.sample_rows))):
        return _make_bedpe_layout(table)

    barcode_role = _choose_barcode_role(sample, require_barcodes)
    mapq_role = _choose_mapq_role(sample)
    if is_inferred:
        format, note = _infer_format(sample, has_barcodes=barcode_role is not None)
    else:
        format, note = _FormatChoice("bed" if requested_format == "tagalign" else requested_format)
    required_role = _choose_required_role(sample, format)
    if not sample[required_role]:
        raise TagclearError(
            f"{sample.label} has {table.column_count} columns, which does not fit the format "
            f"{requested_format}"
        )

    if format == "bedgraph":
        return sample.make_layout(format, value=required_role)
    if format in ("mates", INTERLEAVED_MATES):
        return sample.make_layout(format, name="name", mapq=mapq_role, strand="strand")
    if format == "bed":
        # If all rows have the same placeholder name, the score is taken as a placeholder too.
        if mapq_role == "score" and len(set(sample["name"])) <= 1:
            mapq_role = None
        return sample.make_layout(format, note, barcode=barcode_role, mapq=mapq_role, strand="strand")
    # With a barcode, or without a strand, the score column holds a count of duplicates.
    if mapq_role == "score" and (barcode_role or not sample.has_majority("strand", _STRANDS)):
        mapq_role = None
    return sample.make_layout("fragments", note, barcode=barcode_role, mapq=mapq_role)


def _choose_barcode_role(sample: _RowSample, require_barcodes: bool) -> str | None:
    """Return the role of the column that holds barcodes, or None. This may rename a role in `sample`."""
    if sample["barcode"]:
        return "barcode"
    if not require_barcodes:
        return "name" if _has_barcodes_as_names(sample) else None
    if sample["value"]:  # cells may be identified by numbers
        sample.rename_role("value", "name")
    return "name" if sample["name"] else None


def _has_barcodes_as_names(sample: _RowSample) -> bool:
    """Return True if the names are runs of bases, or recur at many positions. Read names do neither."""
    names = set(sample["name"])
    if names <= _STRANDS | _MISSING_STRANDS:
        return False
    sequence_count = sum(
        _BARCODE_PATTERN.search(name) is not None and name.count(":") < _MIN_COLONS_IN_READ_NAME
        for name in names
    )
    if sequence_count > len(names) / 2:
        return True
    distinct_rows = set(zip(sample["start"], sample["end"], sample["name"], strict=True))
    return 1 < len(names) < len(distinct_rows) / 2


def _choose_mapq_role(sample: _RowSample) -> str | None:
    """Return the role of the column that holds mapping qualities, or None."""
    if sample["mapq"]:
        return "mapq"
    return "score" if _is_mapq_column(sample["score"]) else None


def _is_mapq_column(fields: list[str]) -> bool:
    """Return False if `fields` are mostly small, or exceed `_MAX_MAPQ`, like counts and placeholders."""
    if not fields or not all(map(is_number, set(fields))):
        return False
    values = list(map(float, fields))
    typical_count = sum(value >= _MIN_TYPICAL_MAPQ for value in values)
    return max(values) <= _MAX_MAPQ and typical_count >= _MIN_TYPICAL_MAPQ_FRACTION * len(values)


def _choose_required_role(sample: _RowSample, format: str) -> str:
    """Return the role of the column without which `sample` cannot be read as `format`."""
    if format == "bedgraph":
        return next((role for role in ("value", "name") if sample[role]), "score")
    return {"bed": "strand", "mates": "name"}.get(format, "chrom")


def _is_bedpe(rows: list[list[str]]) -> bool:
    """Return True if over a tenth of `rows` have a second interval, on the chromosome of their first."""
    return sum(is_number(row[5]) and row[3] == row[0] for row in rows) > len(rows) / 10


def _make_bedpe_layout(table: ReadTable) -> ReadLayout:
    """Return the BEDPE layout, without the mapq and strand columns if they hold other data."""
    columns = {role: index for index, role in enumerate(_BEDPE_ROLES[: table.column_count])}
    rows = table.sample_rows
    if "mapq" in columns and not _is_mapq_column([row[columns["mapq"]] for row in rows]):
        del columns["mapq"]
    if "strand2" not in columns or not any(row[columns["strand"]] in _STRANDS for row in rows):
        columns.pop("strand", None)
        columns.pop("strand2", None)
    return ReadLayout("bedpe", columns)


def _infer_format(sample: _RowSample, has_barcodes: bool) -> _FormatChoice:
    """Return the format of a table that is not BEDPE. Raise TagclearError if it is a list of peaks."""
    if _is_peak_list(sample):
        raise TagclearError(f"{sample.label} looks like a list of peaks; pass the aligned reads instead")
    if sum(name.endswith(("/1", "/2")) for name in sample["name"]) > sample.row_count / 2:
        return _FormatChoice("mates")
    if sample.has_majority("strand", _STRANDS):
        return _infer_stranded_format(sample, has_barcodes)
    if sample["value"] and not has_barcodes:
        return _FormatChoice("bedgraph" if _is_bedgraph(sample) else "fragments")
    return _FormatChoice("fragments")


def _is_peak_list(sample: _RowSample) -> bool:
    """Return True for narrowPeak or broadPeak, which have a decimal signal or p-value after the strand."""
    first_row = sample.table.sample_rows[0]
    return (
        len(first_row) >= _MIN_PEAK_COLUMNS
        and sample.has_majority("strand", _STRANDS | _MISSING_STRANDS)
        and ("." in first_row[6] or "." in first_row[7])
    )


def _infer_stranded_format(sample: _RowSample, has_barcodes: bool) -> _FormatChoice:
    """Return the format of a table with a strand column, whose rows may be mates, reads or fragments."""
    if sample.table.has_interleaved_mates:
        return _FormatChoice(INTERLEAVED_MATES)
    if has_barcodes and _is_cell_ranger_fragments(sample):
        return _FormatChoice("fragments")
    if not _has_fragment_lengths(sample.compute_sorted_lengths()):
        return _FormatChoice("bed")
    if {*sample["name"], *sample["score"], *sample["mapq"], *sample["count"]} <= _PLACEHOLDERS:
        return _FormatChoice("bed", _FRAGMENTS_AS_READS_NOTE)
    return _FormatChoice("fragments", _STRANDED_FRAGMENTS_NOTE)


def _is_cell_ranger_fragments(sample: _RowSample) -> bool:
    """Return True if rows with a barcode and a strand also have a count, and vary in length, unlike reads."""
    counts = sample["count"] or sample["score"]
    if not counts or not is_number(counts[0]):
        return False
    if sample.row_count <= _MAX_ROWS_WITH_COINCIDENT_LENGTHS:
        return True
    return len(set(sample.compute_sorted_lengths())) > 1


def _has_fragment_lengths(lengths: list[float]) -> bool:
    """Return True if the ascending `lengths` are those of fragments and not of reads.

    Reads are short, and however they were trimmed, many have the sequencer's full read length.
    """
    if not lengths:
        return False
    modal_length, modal_count = Counter(lengths).most_common(1)[0]
    if modal_length <= _MAX_READ_BP and modal_count > len(lengths) / 2:
        return False
    max_length = lengths[-1 - len(lengths) // _ROWS_PER_LENGTH_OUTLIER]
    if max_length > _MAX_READ_BP:
        return True
    min_full_length = max_length - _FULL_LENGTH_TOLERANCE_BP
    full_length_fraction = sum(min_full_length <= length <= max_length for length in lengths) / len(lengths)
    return max_length > _MAX_TYPICAL_READ_BP and full_length_fraction < _MIN_FULL_LENGTH_FRACTION


def _is_bedgraph(sample: _RowSample) -> bool:
    """Return True if intervals with a value are a bedGraph, and False if they are fragments.

    Raises TagclearError if the file name, the track line and the rows are all ambiguous.
    """
    if _BEDGRAPH_SUFFIX_PATTERN.search(sample.label):
        return True
    if "bedgraph" in "".join(sample.table.comment_lines).casefold():
        return True
    intervals = _parse_valued_intervals(sample)
    if any(not interval.value.is_integer() for interval in intervals):
        return True
    gaps = [
        current.start - previous.end
        for previous, current in pairwise(intervals)
        if previous.chrom == current.chrom
    ]
    has_overlaps = any(gap < 0 for gap in gaps)
    has_lengths_as_values = all(interval.value == interval.end - interval.start for interval in intervals)
    if has_overlaps or has_lengths_as_values:
        return False
    if any(gap == 0 for gap in gaps):
        return True
    raise TagclearError(
        t"{sample.label} could be a bedGraph, or fragments with a number in column 4. Specify bedgraph or "
        t"fragments with {OptionName('format')} ({OptionName('atac_format')} for ATAC)"
    )


def _parse_valued_intervals(sample: _RowSample) -> list[_ValuedInterval]:
    """Return the sorted, distinct rows of `sample` whose start, end and value are numbers."""
    rows = zip(sample["chrom"], sample["start"], sample["end"], sample["value"], strict=True)
    intervals = {
        _ValuedInterval(chrom, float(start), float(end), float(value))
        for chrom, start, end, value in rows
        if all(map(is_number, (start, end, value)))
    }
    return sorted(intervals)
