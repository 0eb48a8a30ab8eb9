"""The public functions that correct a bulk library and call its peaks."""

from dataclasses import replace

from tagclear.core.marks import find_mark
from tagclear.io.tables.genes import Genes, read_genes
from tagclear.options import defaults
from tagclear.options.bulk import CallPeaksOptions, CorrectBulkOptions
from tagclear.options.declaration import expand_options
from tagclear.preprocessing.accessibility import get_promoter_proxy
from tagclear.preprocessing.controls import (
    ANNOTATION_HINT,
    NO_ACCESSIBILITY_MESSAGE,
    PROMOTER_PROXY_MESSAGE,
    Controls,
)
from tagclear.preprocessing.correction import correct_library
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.pileup import check_depth
from tagclear.preprocessing.settings import CorrectionSettings, require_channels
from tagclear.runtime.errors import TagclearError, require_choices
from tagclear.runtime.messages import CommandName, OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Source, Sources
from tagclear.workflows.bulk.result import BulkResult, list_output_files


@expand_options(CorrectBulkOptions)
def correct_bulk(options: CorrectBulkOptions) -> BulkResult:
    """Remove the open-chromatin bias from a CUT&Tag library, and call its peaks.

    The library's bias is fitted and subtracted, which gives `corrected`. With ATAC and a model for the mark,
    each 200 bp bin also gets PATTY's `score`, which is neither a peak call nor a measure of signal.

    Returns
    -------
    BulkResult
        The corrected bins, and the peaks.

    Examples
    --------
    >>> data = tagclear.simulate_bulk(genome={"chr1": 2_000_000}, quiet=True)
    >>> result = tagclear.correct_bulk(data["cuttag"], data["atac"], "H3K27me3", model="builtin", quiet=True)
    >>> list(result.bins)
    ['chrom', 'start', 'end', 'score', 'corrected', 'cuttag']
    """
    run = options.start_run("correct")
    genes = _read_annotation(options.annotation, run)
    controls = _make_controls(options, genes, run)
    accessibility_kind = controls.get_accessibility_kind(options.correction)
    if accessibility_kind is None:
        raise TagclearError(
            t"{NO_ACCESSIBILITY_MESSAGE}. {ANNOTATION_HINT}. To call peaks without correction, use "
            t"{CommandName('peaks')}"
        )
    loader = Loader.from_options(options, run)
    settings = CorrectionSettings.from_arguments(
        options.mark, options.correction, options.model, accessibility_kind, run, is_score_requested=True
    )
    settings = settings.with_peaks(options.fdr, options.shape, genes)
    requested_tracks = require_choices("tracks", options.tracks, defaults.ALL_TRACKS)
    tracks = _select_available_tracks(requested_tracks, settings, accessibility_kind, run)
    run.check_output(list_output_files(tracks, options.peaks))
    settings = replace(
        settings,
        peaks=settings.peaks if options.peaks else None,
        depth=check_depth("cuttag_depth", options.cuttag_depth),
        sequence=require_channels(settings.model, options.igg, options.sequence),
    )
    atac_depth = check_depth("atac_depth", options.atac_depth)
    return run.save_result(correct_files(options.cuttag, controls, loader, settings, run, tracks, atac_depth))


@expand_options(CallPeaksOptions)
def call_peaks(options: CallPeaksOptions) -> BulkResult:
    """Call peaks: regions that are enriched over the background and the bias.

    Returns
    -------
    BulkResult
        The `peaks`, and the `rejected` regions whose enrichment is explained by bias.

    Examples
    --------
    >>> data = tagclear.simulate_bulk(genome={"chr1": 2_000_000}, quiet=True)
    >>> tagclear.call_peaks(data["cuttag"], mark="H3K27me3", quiet=True).peaks.name[0]
    'peak1'
    """
    run = options.start_run("peaks")
    genes = _read_annotation(options.annotation, run)
    controls = _make_controls(options, genes, run)
    loader = Loader.from_options(options, run)
    run.check_output(list_output_files(tracks=(), has_peaks=True))
    accessibility_kind = controls.get_accessibility_kind(options.correction)
    settings = CorrectionSettings.from_arguments(
        options.mark, options.correction, options.model, accessibility_kind, run
    )
    settings = settings.with_peaks(options.fdr, options.shape, genes)
    if accessibility_kind is None:
        run.reporter.record_decision("With no ATAC and no accessibility proxy, nothing is corrected.")
    require_channels(settings.model, options.igg, sequence=None)
    return run.save_result(correct_files(options.cuttag, controls, loader, settings, run))


def _read_annotation(annotation: Source | None, run: Run) -> Genes | None:
    return None if annotation is None else read_genes(annotation, run.reporter.warn)


def _make_controls(options: CorrectBulkOptions | CallPeaksOptions, genes: Genes | None, run: Run) -> Controls:
    """Return the controls in `options`. Without ATAC, add the TSSs of `genes` if they suit the mark."""
    controls = Controls.from_sources(options.atac, options.openness, options.igg, run)
    promoters = get_promoter_proxy(genes, find_mark(options.mark), options.correction)
    if promoters is None or controls.atac is not None:
        return controls
    run.reporter.record_decision(PROMOTER_PROXY_MESSAGE)
    return replace(controls, sites=promoters)


def _select_available_tracks(
    tracks: tuple[str, ...], settings: CorrectionSettings, accessibility_kind: str, run: Run
) -> tuple[str, ...]:
    """Return `tracks`, without the score track if there is no model.

    Raise TagclearError if that was the only track, or if the atac track is requested without ATAC.
    """
    has_atac = accessibility_kind == "ATAC"
    if "atac" in tracks and not has_atac:
        raise TagclearError(t"the atac track requires {OptionName('atac')}")
    if settings.model or "score" not in tracks:
        return tracks
    requirement = f"a model for {settings.mark.name}" if has_atac else "ATAC"
    if len(tracks) == 1:
        raise TagclearError(f"the score track requires {requirement}")
    run.reporter.record_decision(f"There is no score track, since PATTY's score requires {requirement}.")
    return tuple(name for name in tracks if name != "score")


def correct_files(
    cuttag: Sources,
    controls: Controls,
    loader: Loader,
    settings: CorrectionSettings,
    run: Run,
    tracks: tuple[str, ...] = (),
    atac_depth: float | None = None,
) -> BulkResult:
    """Read `cuttag` and `controls`, and return the corrected library, which writes `tracks` when saved."""
    has_atac_track = "atac" in tracks
    reads, accessibility, igg = controls.load_inputs(
        cuttag, loader, settings.correction, settings.model, run, atac_depth, include_rpm=has_atac_track
    )
    correction = correct_library(reads, accessibility, settings, run, igg)
    if tracks and not correction.grid.genome.has_exact_lengths:
        run.reporter.record_decision(
            t"The tracks' chromosomes end just past the last read. To compare tracks in other programs, give "
            t"{OptionName('genome')}."
        )
    atac_rpm = None
    if has_atac_track and accessibility and accessibility.pileup:
        atac_rpm = accessibility.pileup.rpm
    plot_values = accessibility.compute_plot_values(correction.grid) if accessibility else None
    return BulkResult(correction, tracks, run.make_summary(**correction.summary), atac_rpm, plot_values)
