"""Summarize reads or tracks over regions, which gives the input matrix for normalization."""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.matrix import Matrix, check_marks
from tagclear.core.regions import Regions
from tagclear.io.tables.regions import read_regions
from tagclear.options import defaults
from tagclear.options.cells import CountRegionsOptions
from tagclear.options.declaration import expand_options
from tagclear.preprocessing.controls import Controls
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.models import require_two_channel_linear_model
from tagclear.preprocessing.pileup import check_depth
from tagclear.preprocessing.reads.filtering import FilteredReads
from tagclear.preprocessing.settings import CorrectionSettings
from tagclear.runtime.errors import TagclearError, format_examples, require_choice, require_count
from tagclear.runtime.messages import CommandName, OptionName
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Source, Sources, name_sources
from tagclear.workflows.count_result import CountResult, list_matrix_files
from tagclear.workflows.counting.columns import CountColumn, count_inputs
from tagclear.workflows.counting.sheets import CountInputs, read_sheet_inputs

_CELL_LIBRARY_NAME = "the input"  # the name of the pooled single-cell samples in messages
_GROUP_CONTROL_OPTIONS = ("atac", "atac_groups", "openness")


class _OutputRows(NamedTuple):
    """The `regions` as the output names them, and their `intervals` on the libraries' genome."""

    regions: Regions
    intervals: Intervals


class _RegionCounts(NamedTuple):
    """The rows of the output, and its `columns` by name."""

    regions: Regions
    columns: dict[str, CountColumn]


@expand_options(CountRegionsOptions)
def count_regions(options: CountRegionsOptions) -> CountResult:
    """Summarize named reads or tracks over regions or fixed bins.

    A track is summarized by its mean, with uncovered bases counted as zero. Reads are summarized by their
    mean RPM or by their count. With `groups`, each column is the pseudo-bulk of one group of cells, and is
    corrected for bias if `atac` or `openness` is given.

    Returns
    -------
    CountResult
        The region × name table.

    Examples
    --------
    >>> simulation = tagclear.simulate_bulk(genome={"chr1": 2_000_000}, quiet=True)
    >>> result = tagclear.count_regions({"ATAC": simulation["atac"]}, simulation["marked"], quiet=True)
    >>> result.table.index.name
    'region'
    """
    run = options.start_run("count")
    if options.groups is None:
        for name in _GROUP_CONTROL_OPTIONS:  # the summary lists these only where they apply
            del run.settings[name]
    sources, samples = _resolve_inputs(options, run.reporter)
    run.record_settings(inputs=sources)
    control_kind = Controls(options.atac, options.openness).get_accessibility_kind(options.correction)  # type: ignore[arg-type]
    if (options.regions is None) == (options.bin_size is None):
        raise TagclearError(t"give either {OptionName('regions')} or {OptionName('bin_size')}")
    measure = require_choice("measure", options.measure, defaults.MEASURES)
    if control_kind and (options.groups is None or measure != "mean"):
        raise TagclearError(
            t"correction with {OptionName('atac')} or {OptionName('openness')} requires "
            t"{OptionName('groups')} and {OptionName('measure', 'mean')}. For a bulk library, use "
            t"{CommandName('correct')}"
        )
    check_marks(list(sources), "the matrix")
    loader = Loader.from_options(options, run)
    run.check_output(list_matrix_files(samples))
    regions = None if options.regions is None else read_distinct_regions(options.regions, run.reporter)
    settings = CorrectionSettings.from_arguments(
        options.mark, options.correction, options.model, control_kind, run
    )
    if settings.model is not None:
        require_two_channel_linear_model(settings.model, "correcting groups of cells")

    if options.groups is None:
        counts = _count_bulk_inputs(options, sources, regions, measure, loader, run)
    else:
        counts = _count_cell_groups(options, sources, regions, measure, settings, loader, run)
    input_summaries = {name: column.summary for name, column in counts.columns.items()}
    matrix = _move_columns_to_matrix(counts)
    _warn_about_negative_values(matrix, run.reporter)
    summary = run.make_summary(regions=len(counts.regions.intervals), inputs=input_summaries)
    if settings.model is not None:
        summary["model"] = settings.model.to_summary()
    return run.save_result(CountResult(matrix, summary, samples))


def read_distinct_regions(source: Source, reporter: Reporter) -> Regions:
    """Return the regions in `source` without duplicates, and report how many were removed."""
    regions = read_regions(source, allow_empty_intervals=False, on_warning=reporter.warn)
    unique_regions = regions.drop_duplicates()
    duplicate_count = len(regions.intervals) - len(unique_regions.intervals)
    if duplicate_count:
        reporter.record_decision(
            f"{duplicate_count:,} regions duplicate an earlier region, and were removed."
        )
    return unique_regions


def _resolve_inputs(options: CountRegionsOptions, reporter: Reporter) -> CountInputs:
    """Return the named inputs, from either `options.inputs` or `options.sheet`."""
    has_groups = options.groups is not None
    has_sheet = options.sheet is not None
    if (options.inputs is not None) == has_sheet or (has_sheet and has_groups):
        raise TagclearError(
            t"give either the inputs or {OptionName('sheet')}; {OptionName('groups')} requires the inputs"
        )
    if options.sheet is not None:
        return read_sheet_inputs(options.sheet, reporter.warn)
    return CountInputs(name_sources(options.inputs, by_directory=has_groups), samples={})


def _count_bulk_inputs(
    options: CountRegionsOptions,
    sources: dict[str, Sources],
    regions: Regions | None,
    measure: str,
    loader: Loader,
    run: Run,
) -> _RegionCounts:
    """Return one column for each of `sources`, over `regions` or, if that is None, over fixed bins."""
    if options.atac_groups is not None:
        raise TagclearError(
            t"{OptionName('atac_groups')} requires {OptionName('groups')}, the groups of the input's cells"
        )
    libraries = {name: loader.read_library("input", source, run) for name, source in sources.items()}
    reads = loader.assign_genome(libraries, regions.contigs if regions else ())
    rows = _resolve_output_rows(options, regions, reads, run.reporter)
    with run.reporter.track_step("Counting"):
        return _RegionCounts(rows.regions, count_inputs(reads, rows.intervals, measure, run))


def _count_cell_groups(
    options: CountRegionsOptions,
    sources: dict[str, Sources],
    regions: Regions | None,
    measure: str,
    settings: CorrectionSettings,
    loader: Loader,
    run: Run,
) -> _RegionCounts:
    """Return one column per group of cells, over `regions` or, if that is None, over fixed bins."""
    from tagclear.preprocessing.cells.controls import CellControls
    from tagclear.workflows.counting.groups import CellGrouping, count_groups

    assert options.groups is not None
    grouping = CellGrouping.from_tables(list(sources), options.groups, options.cells, run.reporter)
    controls = CellControls.from_sources(options.atac, options.atac_groups, options.openness, loader, run)
    libraries = {
        _CELL_LIBRARY_NAME: loader.read_library("input", list(sources.values()), run, keep_barcodes=True)
    }
    libraries |= controls.read_libraries(loader, run)
    reads = loader.assign_genome(libraries, regions.contigs if regions else ())
    rows = _resolve_output_rows(options, regions, reads, run.reporter)
    atac_depth = check_depth("atac_depth", options.atac_depth)
    accessibility_by_group = controls.compute_accessibility(reads, settings.model, atac_depth, run)
    columns = count_groups(
        reads[_CELL_LIBRARY_NAME], grouping, rows.intervals, measure, accessibility_by_group, settings, run
    )
    return _RegionCounts(rows.regions, columns)


def _resolve_output_rows(
    options: CountRegionsOptions, regions: Regions | None, reads: dict[str, FilteredReads], reporter: Reporter
) -> _OutputRows:
    """Return `regions` on the genome of `reads`, or bins of `options.bin_size` bp if `regions` is None."""
    genome = next(iter(reads.values())).genome
    if regions is None:
        grid = genome.make_grid(require_count("bin_size", options.bin_size or 0))
        regions = Regions(genome.names, grid.make_bin_intervals(np.arange(len(grid))))
        if not genome.has_exact_lengths:
            reporter.warn(
                t"the chromosome lengths, and so the bins, are inferred from these reads. To get the same "
                t"bins for every input, give {OptionName('genome')}."
            )
    intervals = regions.require_genome_intervals(genome)
    _warn_about_uncovered_regions(intervals, reads, genome, options.genome is not None, reporter)
    return _OutputRows(regions, intervals)


def _warn_about_uncovered_regions(
    regions: Intervals,
    reads: dict[str, FilteredReads],
    genome: Genome,
    has_exact_lengths: bool,
    reporter: Reporter,
) -> None:
    """Warn about `regions` that are outside `genome`, or on chromosomes that a library in `reads` lacks.

    `has_exact_lengths` is True if the user specified the chromosome lengths, and False if they were inferred.
    """
    is_in_genome = regions.chrom >= 0
    if has_exact_lengths:
        is_in_genome &= regions.start < genome.sizes[regions.chrom]
    outside_count = np.count_nonzero(~is_in_genome)
    if outside_count:
        reporter.warn(
            t"{outside_count:,} regions lie outside the genome ({genome.source}), and count as zero."
        )

    region_counts_by_chrom = np.bincount(regions.chrom[is_in_genome], minlength=len(genome.names))
    labels_by_missing_chroms: dict[tuple[int, ...], list[str]] = {}
    for library_reads in reads.values():
        missing_chroms = tuple(np.setdiff1d(np.flatnonzero(region_counts_by_chrom), library_reads.chroms))
        if missing_chroms:
            labels_by_missing_chroms.setdefault(missing_chroms, []).append(library_reads.library.label)
    for missing_chroms, labels in labels_by_missing_chroms.items():
        verb = "has" if len(labels) == 1 else "have"
        chrom_names = format_examples(genome.names[chrom] for chrom in missing_chroms)
        region_count = region_counts_by_chrom[list(missing_chroms)].sum()
        reporter.warn(
            f"{format_examples(labels)} {verb} nothing on {chrom_names}, where {region_count:,} regions "
            "count as zero."
        )


def _move_columns_to_matrix(counts: _RegionCounts) -> Matrix:
    """Return `counts` as a matrix. Each column is removed from `counts` once copied, to limit peak memory."""
    names = list(counts.columns)
    values = np.empty((len(names), len(counts.regions.intervals)))
    for index, name in enumerate(names):
        values[index] = counts.columns.pop(name).values
    return Matrix("the counts", {"region": counts.regions.format_ids()}, names, values)


def _warn_about_negative_values(matrix: Matrix, reporter: Reporter) -> None:
    """Warn about the columns of `matrix` that cannot be normalized because they have negative values."""
    names = [name for name, values in zip(matrix.marks, matrix.values, strict=True) if values.min() < 0]
    if names:
        reporter.warn(
            f"{format_examples(names)} has negative values, as a log-ratio track does, and cannot be "
            "normalized. For normalization, count a fold-change or p-value track instead."
        )
