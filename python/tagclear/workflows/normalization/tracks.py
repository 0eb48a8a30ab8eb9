"""Writes normalized matrices as one bigWig track per sample and mark."""

import threading
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from tagclear.core.genome import Genome, Intervals, sort_names_naturally
from tagclear.core.matrix import Matrix
from tagclear.core.regions import parse_region_ids
from tagclear.io.bigwig_writer import write_regions
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.output import escape_file_name


class ParsedRegionIds(NamedTuple):
    """A matrix's region `ids`, and their `intervals` on `genome`."""

    ids: pa.Array
    genome: Genome
    intervals: Intervals


def format_track_name(sample: str, mark: str) -> str:
    return f"{escape_file_name(sample)}.{escape_file_name(mark)}.bw"


class SampleTrackWriter:
    """A thread-safe track writer. It caches the last parsed regions, since samples usually share theirs."""

    def __init__(self, marks: list[str], genome: Genome | None, threads: int) -> None:
        self._marks = marks
        self._genome = genome
        self._threads = threads
        self._cached_regions: ParsedRegionIds | None = None
        self._lock = threading.Lock()

    def write_tracks(self, directory: Path, sample: str, matrix: Matrix) -> None:
        """Write each mark of `matrix` into `directory`, in a file named after `sample` and the mark."""
        with self._lock:
            if self._cached_regions is None or not self._cached_regions.ids.equals(matrix.ids):
                self._cached_regions = self._parse_regions(matrix)
            regions = self._cached_regions
        mark_indices = matrix.find_mark_indices(self._marks, "the reference")
        tracks = {
            directory / format_track_name(sample, mark): matrix.values[index]
            for mark, index in zip(self._marks, mark_indices, strict=True)
        }
        write_regions(tracks, regions.genome, regions.intervals, self._threads)

    def _parse_regions(self, matrix: Matrix) -> ParsedRegionIds:
        """Return the regions of `matrix`. Without a genome, each chromosome ends at its last region."""
        regions = parse_region_ids(matrix.ids, f"{matrix.label} cannot be written as bigWig")
        genome = self._genome
        if genome is None:
            ends = regions.compute_contig_ends()
            genome = Genome({contig: max(ends[contig], 1) for contig in sort_names_naturally(ends)})
        intervals = regions.require_genome_intervals(genome)
        is_out_of_bounds = (intervals.chrom >= 0) & (intervals.end > genome.sizes[intervals.chrom])
        if is_out_of_bounds.any():
            region = matrix.ids[int(is_out_of_bounds.argmax())].as_py()
            raise TagclearError(
                t"{matrix.label}: {region} ends past its chromosome in the genome ({genome.source})"
            )
        return ParsedRegionIds(matrix.ids, genome, intervals)
