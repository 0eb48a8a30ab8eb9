"""Lists of regions on named contigs, and their ids in the form chrom:start-end."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tagclear.core.genome import COORDINATE_BITS, Genome, Intervals, normalize_contig_name
from tagclear.core.limits import MAX_COORDINATE
from tagclear.core.strings import to_string_array
from tagclear.runtime.errors import TagclearError, format_examples

_ID_PATTERN = r"^(?P<chrom>.+)[:_-](?P<start>[0-9]{1,10})[_-](?P<end>[0-9]{1,10})$"


@dataclass(frozen=True)
class Regions:
    """Intervals whose `chrom` indexes `contigs`, the names in the source. `label` is used in messages."""

    contigs: list[str]
    intervals: Intervals
    label: str = "the regions"

    @classmethod
    def from_parts(cls, parts: list[Regions]) -> Regions:
        """Return the concatenation of `parts`. A contig name is repeated for each part that has it."""
        contig_offsets = np.cumsum([0, *(len(part.contigs) for part in parts)])
        shifted_intervals = (
            replace(part.intervals, chrom=part.intervals.chrom + offset)
            for part, offset in zip(parts, contig_offsets, strict=False)
        )
        contigs = [contig for part in parts for contig in part.contigs]
        return cls(contigs, Intervals.from_parts(shifted_intervals), ", ".join(part.label for part in parts))

    def map_to_genome(self, genome: Genome) -> Intervals:
        """Return the intervals with the chromosome indices of `genome`, or -1 for a contig that it lacks."""
        chrom_indices = np.array([genome.get_chrom_index(contig) for contig in self.contigs], np.int64)
        return Intervals(chrom_indices[self.intervals.chrom], self.intervals.start, self.intervals.end)

    def require_genome_intervals(self, genome: Genome) -> Intervals:
        """Return the intervals with the chromosome indices of `genome`. Raise TagclearError if none maps."""
        intervals = self.map_to_genome(genome)
        if (intervals.chrom < 0).all():
            raise TagclearError(
                t"no chromosome is shared: {self.label} has {format_examples(self.contigs)}; the genome "
                t"({genome.source}) has {format_examples(genome.names)}"
            )
        return intervals

    def drop_duplicates(self) -> Regions:
        """Return the first occurrence of each region. A peak file repeats a peak for each of its summits."""
        intervals = self.intervals
        _, contig_codes = np.unique(
            [normalize_contig_name(contig) for contig in self.contigs], return_inverse=True
        )
        chrom = contig_codes[intervals.chrom]
        order = np.lexsort((intervals.end, chrom << COORDINATE_BITS | intervals.start))
        equals_previous = np.logical_and.reduce(
            [np.diff(column[order]) == 0 for column in (chrom, intervals.start, intervals.end)]
        )
        is_first = np.concatenate([[True], ~equals_previous])
        return Regions(self.contigs, intervals[np.sort(order[is_first])], self.label)

    def compute_contig_ends(self) -> dict[str, int]:
        """Return the largest end coordinate on each contig."""
        max_ends = np.zeros(len(self.contigs), np.int64)
        np.maximum.at(max_ends, self.intervals.chrom, self.intervals.end)
        return dict(zip(self.contigs, max_ends.tolist(), strict=True))

    def format_ids(self) -> Any:
        """Return an Arrow array with the id of each region, in the form chrom:start-end."""
        prefixes = to_string_array([f"{contig}:" for contig in self.contigs]).take(self.intervals.chrom)
        starts = to_string_array(self.intervals.start)
        ends = to_string_array(self.intervals.end)
        dash, empty_separator = to_string_array(["-", ""])
        return pc.binary_join_element_wise(prefixes, starts, dash, ends, empty_separator)

    def to_frame(self, **columns: Any) -> Any:
        """Return a DataFrame with the columns chrom, start and end, followed by `columns`."""
        import pandas as pd

        chrom = pd.Categorical.from_codes(self.intervals.chrom, pd.Index(self.contigs, dtype=object))
        return pd.DataFrame(
            {"chrom": chrom, "start": self.intervals.start, "end": self.intervals.end, **columns}, copy=False
        )


def parse_region_ids(ids: Any, label: str) -> Regions:
    """Return the regions in the Arrow array `ids`, such as chr1:0-200, chr1_0_200 or chr1-0-200."""
    matches = pc.extract_regex(ids, _ID_PATTERN)
    if matches.null_count:
        invalid_id = ids.filter(matches.is_null())[0].as_py()
        raise TagclearError(t"{label}: the id {invalid_id!r} is not chrom:start-end")
    chrom = matches.field("chrom").dictionary_encode()
    start = matches.field("start").cast("int64").to_numpy()
    end = matches.field("end").cast("int64").to_numpy()
    is_invalid = (end < start) | (end > MAX_COORDINATE)
    if is_invalid.any():
        invalid_id = ids[int(is_invalid.argmax())].as_py()
        raise TagclearError(
            t"{label}: the id {invalid_id!r} is not a valid region; "
            t"expected start <= end <= {MAX_COORDINATE:,}"
        )
    return Regions(chrom.dictionary.to_pylist(), Intervals(chrom.indices.to_numpy(), start, end), label)
