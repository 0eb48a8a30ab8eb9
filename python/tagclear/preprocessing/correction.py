"""Corrects one library: a bulk sample, a library of a study, or a pool of cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tagclear.core.background import Background
from tagclear.core.genome import Grid, Intervals
from tagclear.core.model import Model, apply_logistic_function
from tagclear.io.sequence import GenomeSequence
from tagclear.methods.bias.estimate import BiasEstimate, BiasInput, estimate_bias
from tagclear.methods.patty.pileup import find_covered_windows
from tagclear.methods.peaks.background import BackgroundEstimate, estimate_background
from tagclear.methods.peaks.regions import PeakCallerInput
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.preprocessing.pairing import check_accessibility_pair
from tagclear.preprocessing.peaks import Peaks, PeakSettings
from tagclear.preprocessing.pileup import Pileup, compute_pileup
from tagclear.preprocessing.reads.filtering import Observer, ReadSet, compute_allowed_mask
from tagclear.preprocessing.settings import CorrectionMode, CorrectionSettings
from tagclear.preprocessing.windows import score_windows
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run


@dataclass(frozen=True)
class Correction:
    """A corrected library. Each array has one value per bin of `grid`.

    `rpm` is the uncorrected coverage, and `signal_fraction` the fraction of it that remains after correction.
    `signal_fraction` and `score` are NaN in bins that are blacklisted or have no read nearby.
    `uncovered_intervals` holds the intervals without accessibility data. `peak_input` is retained only if the
    settings ask for the bias to be measured.
    """

    grid: Grid
    rpm: np.ndarray
    signal_fraction: np.ndarray
    score: np.ndarray | None
    uncovered_intervals: Intervals
    peaks: Peaks | None
    summary: dict[str, Any]
    peak_input: PeakCallerInput | None = None

    @property
    def corrected(self) -> np.ndarray:
        """The RPM that remains in each bin, with 0 instead of NaN."""
        values = self.signal_fraction * self.rpm
        return np.fmax(values, 0, out=values)

    @property
    def bias(self) -> np.ndarray:
        """The RPM that was removed from each bin, with 0 instead of NaN."""
        return np.fmax(1 - self.signal_fraction, 0) * self.rpm


@dataclass(frozen=True)
class _CorrectionInput:
    """The pileups of a library and its controls, by channel, and masks with one value per bin of `grid`."""

    grid: Grid
    channels: dict[str, Pileup]
    accessibility: AccessibilitySource | None
    uncovered_intervals: Intervals
    has_blacklist: bool
    is_allowed: np.ndarray  # outside the blacklist
    is_reported: np.ndarray  # allowed, and with a CUT&Tag read nearby

    @property
    def cuttag(self) -> Pileup:
        return self.channels["cuttag"]


class _IggControl(NamedTuple):
    """The IgG's reads per bin, and their background."""

    counts: np.ndarray
    estimate: BackgroundEstimate


def correct_library(
    reads: ReadSet,
    accessibility: AccessibilitySource | None,
    settings: CorrectionSettings,
    run: Run,
    igg: ReadSet | None = None,
    observers: Sequence[Observer] = (),
) -> Correction:
    """Return `reads` corrected in the mode of `settings`, with the score and the peaks that it requests.

    Reads remain uncorrected if `accessibility` is None, and in the intervals that it does not cover. Each of
    `observers` is called with the filtered reads of each chromosome.
    """
    mode = settings.mode
    data = _pile_up_inputs(reads, accessibility, igg, settings, observers, run)
    score = None
    if settings.model is not None:
        score = _compute_patty_score(data, settings.model, settings.sequence, run)

    igg_control = _make_igg_control(data)
    control_background = _select_control_background(data, igg_control, settings)
    bias = None
    if accessibility is not None and (mode is CorrectionMode.FITTED or settings.should_measure_bias):
        bias = _fit_bias(data, accessibility, control_background, settings, run.reporter)

    if mode is CorrectionMode.FITTED and bias is not None:
        signal_fraction = bias.signal_fraction
        is_corrected = bias.no_fit_reason is None
    else:
        signal_fraction = score
        is_corrected = score is not None

    peaks = None
    peak_input = None
    if settings.peaks is not None:
        with run.reporter.track_step("Calling peaks"):
            peak_input = _make_peak_input(data, signal_fraction, igg_control, control_background, settings)
            peaks = _call_peaks(data, peak_input, settings.peaks, run.reporter)

    if signal_fraction is None:
        signal_fraction = np.ones(len(data.grid), np.float32)
    np.copyto(signal_fraction, np.nan, where=~data.is_reported)
    return Correction(
        grid=data.grid,
        rpm=data.cuttag.rpm,
        signal_fraction=signal_fraction,
        score=score,
        uncovered_intervals=data.uncovered_intervals,
        peaks=peaks,
        summary=_summarize_correction(data, settings, is_corrected, bias, peaks),
        peak_input=peak_input if settings.should_measure_bias else None,
    )


def _pile_up_inputs(
    reads: ReadSet,
    accessibility: AccessibilitySource | None,
    igg: ReadSet | None,
    settings: CorrectionSettings,
    observers: Sequence[Observer],
    run: Run,
) -> _CorrectionInput:
    """Return the pileups of `reads` and `igg`, and check `accessibility` unless it was checked earlier."""
    grid = reads.genome.make_grid()
    is_allowed = compute_allowed_mask(reads)
    models = [settings.model] if settings.model else []
    cuttag = compute_pileup(
        "cuttag",
        reads,
        run,
        models,
        depth=settings.depth,
        include_rpm=True,
        include_molecules=settings.peaks is not None,
        observers=observers,
    )
    channels = {"cuttag": cuttag}
    if accessibility is not None and accessibility.pileup is not None:
        channels["atac" if accessibility.is_atac else "openness"] = accessibility.pileup

    if accessibility is None:
        uncovered = grid.make_bin_intervals(np.zeros(0, int))
    elif accessibility.uncovered_intervals is None:
        uncovered = check_accessibility_pair(grid, cuttag.counts, accessibility, settings.mark, run.reporter)
    else:
        uncovered = accessibility.uncovered_intervals

    if igg is not None:
        channels["igg"] = compute_pileup("igg", igg, run, models)
    chroms = range(len(grid.genome.names))
    is_reported = np.concatenate(
        [find_covered_windows(cuttag.rpm[grid.get_chrom_slice(chrom)]) for chrom in chroms]
    )
    is_reported &= is_allowed
    has_blacklist = reads.blacklist is not None
    return _CorrectionInput(grid, channels, accessibility, uncovered, has_blacklist, is_allowed, is_reported)


def _compute_patty_score(
    data: _CorrectionInput, model: Model, sequence: GenomeSequence | None, run: Run
) -> np.ndarray:
    """Return PATTY's score of each bin: 1 in uncovered intervals, and NaN in bins that are not reported."""
    if model.weights:
        score = _apply_logistic_model(data, model)
    else:
        stored_rows = {
            name: pileup.stored_rows for name, pileup in data.channels.items() if pileup.stored_rows
        }
        score = score_windows(model, stored_rows, sequence, data.grid, data.is_reported, run)
    score[data.grid.make_overlap_mask(data.uncovered_intervals)] = 1
    score[~data.is_reported] = np.nan
    return score


def _apply_logistic_model(data: _CorrectionInput, model: Model) -> np.ndarray:
    """Return the score of each bin. The CUT&Tag term is removed from its pileup and reused as the output."""
    score = data.cuttag.terms.pop()
    for pileup in data.channels.values():
        for term in pileup.terms:
            score += term
    score += np.float32(model.intercept)
    apply_logistic_function(score)
    return score


def _make_igg_control(data: _CorrectionInput) -> _IggControl | None:
    if "igg" not in data.channels:
        return None
    counts = data.channels["igg"].counts
    return _IggControl(counts, estimate_background(counts))


def _select_control_background(
    data: _CorrectionInput, igg_control: _IggControl | None, settings: CorrectionSettings
) -> Background | None:
    """Return the background that shapes the library's: that of the IgG, or else of the accessibility."""
    if igg_control is not None:
        return igg_control.estimate.background
    is_required = settings.mode is CorrectionMode.FITTED or settings.peaks is not None
    if is_required and data.accessibility is not None:
        return data.accessibility.background
    return None


def _fit_bias(
    data: _CorrectionInput,
    accessibility: AccessibilitySource,
    control_background: Background | None,
    settings: CorrectionSettings,
    reporter: Reporter,
) -> BiasEstimate:
    """Return the library's fitted bias. In score mode, its unused `signal_fraction` is discarded."""
    counts = data.cuttag.counts
    estimate = estimate_background(counts, settings.mark, control_background)
    with reporter.track_step("Fitting the bias"):
        tracks = [source.get_track(data.grid, settings.mark.is_broad) for source in accessibility.sources]
        is_matched_atac = accessibility.is_atac and accessibility.is_matched
        bias_input = BiasInput(
            counts,
            data.grid.offsets,
            estimate.background,
            estimate.total_reads,
            tracks,
            is_matched_atac,
            settings.mark,
        )
        bias = estimate_bias(bias_input, settings.subtract_bias)
    if bias.fraction is not None:
        reporter.log_info(
            f"Bias: {bias.fraction:.1%} of the fragments are bias at open sites (from {bias.low:.1%} to "
            f"{bias.high:.1%})"
        )
    if settings.mode is CorrectionMode.SCORE:
        return replace(bias, signal_fraction=None)
    if bias.no_fit_reason:
        reporter.warn(t"no bias is removed, because {bias.no_fit_reason}.")
    return bias


def _make_peak_input(
    data: _CorrectionInput,
    signal_fraction: np.ndarray | None,
    igg_control: _IggControl | None,
    control_background: Background | None,
    settings: CorrectionSettings,
) -> PeakCallerInput:
    """Return the peak caller's input. In score mode, `signal_fraction` is PATTY's score."""
    molecules = data.cuttag.molecules
    assert molecules is not None
    is_fitted = settings.mode is CorrectionMode.FITTED
    is_proxy_fit = is_fitted and data.accessibility is not None and not data.accessibility.is_atac
    estimate = estimate_background(
        molecules.counts, settings.mark, control_background, signal_fraction if is_proxy_fit else None
    )
    return PeakCallerInput(
        molecules,
        data.grid.offsets,
        estimate,
        signal_fraction=signal_fraction if is_fitted else None,
        score=None if is_fitted else signal_fraction,
        control=igg_control,
        blacklist_mask=~data.is_allowed if data.has_blacklist else None,
    )


def _call_peaks(
    data: _CorrectionInput, peak_input: PeakCallerInput, settings: PeakSettings, reporter: Reporter
) -> Peaks:
    """Return the peaks, with those in uncovered intervals labelled as uncorrected."""
    peaks = settings.call_peaks(data.grid, peak_input, reporter)
    return replace(peaks, uncorrected=data.uncovered_intervals)


def _summarize_correction(
    data: _CorrectionInput,
    settings: CorrectionSettings,
    is_corrected: bool,
    bias: BiasEstimate | None,
    peaks: Peaks | None,
) -> dict[str, Any]:
    """Return the library's entries of summary.json."""
    genome = data.grid.genome
    uncovered = data.uncovered_intervals
    return {
        "mark": settings.mark.name,
        "model": settings.model.to_summary() if settings.model else None,
        "corrected": is_corrected,
        "bias": bias.summarize() if bias else None,
        "genome": {"source": genome.source, "chromosomes": len(genome.names)},
        **{name: pileup.summary for name, pileup in data.channels.items()},
        "uncorrected_bases": int((uncovered.end - uncovered.start).sum()),
        "bins_reported": int(np.count_nonzero(data.is_reported)),
        "peaks": peaks.summary if peaks else None,
    }
