"""The columns of the matrix: one value per region, computed from reads or from a coverage track."""

import math
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tagclear.core.coverage import compute_mean_coverage, count_read_centres
from tagclear.core.genome import Genome, Intervals
from tagclear.options.reads import ReadOptions
from tagclear.preprocessing.reads.filtering import FilteredReads, ReadSet, ScanStatistics
from tagclear.preprocessing.reads.library import read_library
from tagclear.runtime.messages import Message, OptionName
from tagclear.runtime.parallel import start_in_processes
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run

# Up to this total size of bigWig files, starting worker processes would cost more time than it saves.
_MAX_SERIAL_BIGWIG_BYTES = 20 << 20


class CountColumn(NamedTuple):
    """One input's `values`, of shape (regions,), and its entry in the run's `summary`."""

    values: np.ndarray
    summary: dict[str, Any]


def measure_regions(
    reads: ReadSet, regions: Intervals, measure: str, threads: int
) -> tuple[np.ndarray, ScanStatistics]:
    """Return one value per region, and the statistics of the scan of `reads`.

    `measure` is "count" (reads centred in the region), "mean" (mean RPM) or "track" (the unscaled mean).
    """
    values = np.zeros(len(regions))
    summarize_regions = count_read_centres if measure == "count" else compute_mean_coverage

    def measure_chromosome(chrom: int, records: Any) -> None:
        rows = regions.get_chrom_rows(chrom)
        chrom_size = int(reads.genome.sizes[chrom])
        values[rows] = summarize_regions(records, chrom_size, regions.start[rows], regions.end[rows])

    statistics = reads.scan_chromosomes(measure_chromosome, threads)
    if measure == "mean":
        values *= 1e6 / statistics.depth
    return values, statistics


def count_inputs(
    inputs: dict[str, FilteredReads], regions: Intervals, measure: str, run: Run
) -> dict[str, CountColumn]:
    """Return a column for each of `inputs`, in the same order. `measure` is "mean" or "count"."""
    if measure == "count":
        for reads in inputs.values():
            reads.library.require_reads(Message(OptionName("measure", "count")))
    bigwig_paths = {name: reads.library.bigwig for name, reads in inputs.items() if reads.library.bigwig}
    columns = _measure_bigwigs(bigwig_paths, inputs, regions, run.threads) if bigwig_paths else {}
    for name, reads in inputs.items():
        if name in bigwig_paths:
            continue
        input_measure = "track" if reads.library.is_signal else measure
        values, statistics = measure_regions(reads, regions, input_measure, run.threads)
        columns[name] = CountColumn(values, statistics.make_summary())
        statistics.report_counts(name, run.reporter)
    return {name: columns[name] for name in inputs}


def _measure_bigwigs(
    paths: dict[str, Path], inputs: dict[str, FilteredReads], regions: Intervals, threads: int
) -> dict[str, CountColumn]:
    """Return the column of each bigWig in `paths`, using up to `threads` processes if the files are large."""
    total_bytes = sum(path.stat().st_size for path in paths.values())
    worker_count = threads if total_bytes > _MAX_SERIAL_BIGWIG_BYTES else 1
    # Make the task count a multiple of `worker_count`, so that no worker is idle when there are few files.
    partition_count = worker_count // math.gcd(worker_count, len(paths))
    masks = _partition_by_chromosome(regions, partition_count)
    partitions = [regions[mask] for mask in masks] if len(masks) > 1 else [regions]
    task_arguments = [
        (path, inputs[name].genome, inputs[name].blacklist, partition)
        for name, path in paths.items()
        for partition in partitions
    ]
    columns = {}
    with start_in_processes(_measure_bigwig, task_arguments, worker_count) as results:
        for name in paths:
            values = np.zeros(len(regions))
            partition_statistics = []
            for mask in masks:
                values[mask], statistics = next(results)
                partition_statistics.append(statistics)
            columns[name] = CountColumn(
                values, reduce(_merge_statistics, partition_statistics).make_summary()
            )
    return columns


def _partition_by_chromosome(regions: Intervals, partition_count: int) -> list[np.ndarray]:
    """Return up to `partition_count` masks that divide `regions` about evenly, splitting no chromosome."""
    shifted_chrom = regions.chrom + 1  # a region outside the genome has chromosome -1
    counts = np.bincount(shifted_chrom)
    midpoints = counts.cumsum() - counts / 2
    partition_index = (midpoints * partition_count // len(regions)).take(shifted_chrom)
    masks = (partition_index == index for index in range(partition_count))
    return [mask for mask in masks if mask.any()]


def _measure_bigwig(
    path: Path, genome: Genome, blacklist: Intervals | None, regions: Intervals
) -> tuple[np.ndarray, ScanStatistics]:
    """Return the mean of the bigWig at `path` over `regions`, and the statistics of the scan."""
    library = read_library(path, ReadOptions(), 1, Reporter(quiet=True))
    return measure_regions(FilteredReads(library, genome, blacklist, regions), regions, "track", threads=1)


def _merge_statistics(first: ScanStatistics, second: ScanStatistics) -> ScanStatistics:
    """Return the combined statistics of two scans of one file, on different chromosomes."""
    return replace(
        first,
        span=first.span + second.span,
        kept_count=first.kept_count + second.kept_count,
        dropped=first.dropped + second.dropped,
    )
