"""Estimates each condition's scale relative to the baseline condition, which is the first sample's.

For one mark, let mⱼ be the winsorized mean of sample j. The level L of a condition is its true mean signal
divided by the baseline's, so that the factor L / mⱼ puts sample j on the common scale.

- With spike-in factors fⱼ, L is the mean of fⱼmⱼ in the condition divided by that in the baseline.
- Otherwise, both conditions' averages are scaled to a mean of 1, and L is the reciprocal of their ratio in
  the invariant regions (see `methods/jmnorm/invariant_regions.py`).

The differential test adds the squared standard error of ln L to the variance of each log fold change. With
spike-ins, that error is √(`MIN_LEVEL_ERROR`² + s² / n), where n is the condition's replicate count and s² the
pooled within-condition variance of ln(fⱼmⱼ). Without spike-ins, it is one of the two constants below.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagclear.methods.jmnorm.invariant_regions import (
    RegionMasks,
    ReplicateMeans,
    ScaleEstimate,
    assign_pools,
    classify_regions,
    compute_replicate_means,
    estimate_background_prior,
    estimate_scale,
)
from tagclear.options.normalization import GROUPS
from tagclear.runtime.errors import format_examples
from tagclear.runtime.messages import Message, OptionName
from tagclear.runtime.progress import Reporter
from tagclear.workflows.normalization.average import SampleAverage, average_samples
from tagclear.workflows.normalization.design import SampleDesign, select_mark_values
from tagclear.workflows.normalization.samples import SampleStore

# Standard errors of ln L. Both are judgements, which docs/differential.md lists.
# The minimum keeps an error of a few percent in L from making all deeply sequenced regions significant.
MIN_LEVEL_ERROR = 0.03
# A level that is estimated from the background is confounded with antibody efficiency.
BACKGROUND_LEVEL_ERROR = 0.25

MAX_LISTED_SCALINGS = 12  # bounds the length of a message; summary.json lists all
REGION_MISMATCH_REMEDY = Message(
    t"{GROUPS} requires the same regions in all samples. To normalize each sample to "
    t"{OptionName('reference')} instead, use {OptionName('single_reference', True)}"
)


@dataclass(frozen=True)
class ConditionScaling:
    """The `level` L of `mark` in `condition`, relative to the baseline condition `against`.

    The field names are the keys of `scalings` in summary.json. `basis` is "first" for the baseline itself,
    "spike-in", or the basis of a `ScaleEstimate`, whose invariant fraction is then in `unchanged_share`.
    """

    mark: str
    condition: str
    against: str
    basis: str
    level: float
    unchanged_share: float | None = None


class LibraryScale(NamedTuple):
    """The `factor` that puts a library on the common scale, and the standard error of ln L."""

    factor: float
    level_error: float


def scale_conditions(
    samples: SampleStore, design: SampleDesign
) -> Iterator[tuple[SampleAverage, list[ConditionScaling]]]:
    """Yield each condition's average, scaled to a mean of 1, and the scaling of each of its marks.

    Conditions are averaged one at a time, so that memory does not grow with their number.
    """
    baseline = None
    for condition, names in design.conditions.items():
        average = average_samples(
            samples,
            dict.fromkeys(names, condition),
            REGION_MISMATCH_REMEDY,
            equalize_depth=True,
            layout=None if baseline is None else baseline.matrix,
        )
        average.matrix.values[:] /= np.mean(list(average.mark_means.values()), axis=0)[:, None]
        if baseline is None:
            baseline = average
        factors_per_mark = design.resolve_scale_factors(average.matrix.marks)
        scalings = [
            _estimate_scaling(mark_index, baseline, average, factors, design)
            for mark_index, factors in enumerate(factors_per_mark)
        ]
        yield average, scalings


def compute_library_scales(samples: SampleStore, design: SampleDesign) -> dict[tuple[str, str], LibraryScale]:
    """Return the scale of each library, keyed by (sample name, mark)."""
    scales = {}
    for average, scalings in scale_conditions(samples, design):
        for mark_index, scaling in enumerate(scalings):
            level_error = BACKGROUND_LEVEL_ERROR if scaling.basis == "background" else MIN_LEVEL_ERROR
            for name, mark_means in average.mark_means.items():
                scales[name, scaling.mark] = LibraryScale(scaling.level / mark_means[mark_index], level_error)

    group_sizes = Counter(design.groups.values())
    for mark in dict.fromkeys(mark for _, mark in scales):
        spike_in_factors = select_mark_values(design.scale_factors, mark)
        if not spike_in_factors:
            continue
        log_residuals = {
            name: math.log(spike_in_factors[name] / scales[name, mark].factor) for name in design.groups
        }
        variance = _compute_pooled_variance(log_residuals, design)
        for name, group in design.groups.items():
            level_error = math.hypot(MIN_LEVEL_ERROR, math.sqrt(variance / group_sizes[group]))
            scales[name, mark] = LibraryScale(scales[name, mark].factor, level_error)
    return scales


def _compute_pooled_variance(values_by_sample: dict[str, float], design: SampleDesign) -> float:
    """Return the pooled within-condition variance of `values_by_sample`, or 0 if there are no replicates."""
    values_per_condition = [
        [values_by_sample[name] for name in names] for names in design.conditions.values()
    ]
    sum_of_squares = sum(np.var(values) * len(values) for values in values_per_condition)
    degrees_of_freedom = len(values_by_sample) - len(values_per_condition)
    return float(sum_of_squares / max(degrees_of_freedom, 1))


def _estimate_scaling(
    mark_index: int,
    baseline: SampleAverage,
    average: SampleAverage,
    spike_in_factors: dict[str, float],
    design: SampleDesign,
) -> ConditionScaling:
    """Return the scaling of one mark in the condition of `average`, from `spike_in_factors` if any."""
    mark = average.matrix.marks[mark_index]
    condition = _get_condition_name(average)
    baseline_condition = _get_condition_name(baseline)
    if average is baseline:
        return ConditionScaling(mark, condition, baseline_condition, "first", 1.0)
    if spike_in_factors:
        baseline_amount = _compute_mean_amount(baseline, mark_index, spike_in_factors)
        condition_amount = _compute_mean_amount(average, mark_index, spike_in_factors)
        level = float(condition_amount / baseline_amount)
        return ConditionScaling(mark, condition, baseline_condition, "spike-in", level)
    known_backgrounds = select_mark_values(design.backgrounds, mark)
    estimate = _estimate_invariant_scale(mark_index, baseline, average, known_backgrounds)
    level = 1 / estimate.ratio
    invariant_fraction = float(estimate.invariant_fraction)
    return ConditionScaling(mark, condition, baseline_condition, estimate.basis, level, invariant_fraction)


def _get_condition_name(average: SampleAverage) -> str:
    return next(iter(average.groups.values()))


def _compute_mean_amount(
    average: SampleAverage, mark_index: int, spike_in_factors: dict[str, float]
) -> np.floating:
    """Return the mean over the samples of `average` of the spike-in factor times the mark's mean."""
    return np.mean([spike_in_factors[name] * means[mark_index] for name, means in average.mark_means.items()])


def _estimate_invariant_scale(
    mark_index: int, baseline: SampleAverage, average: SampleAverage, known_backgrounds: dict[str, float]
) -> ScaleEstimate:
    """Return the scale of one mark in `average` relative to `baseline`, from the invariant regions.

    `known_backgrounds`, by sample name, replaces the background that is measured in the matrices.
    """
    baseline_values = baseline.matrix.values[mark_index]
    condition_values = average.matrix.values[mark_index]
    pool_indices = assign_pools(baseline_values, condition_values, lambda: baseline.region_ranks)
    baseline_signal = np.bincount(pool_indices, baseline_values)
    condition_signal = np.bincount(pool_indices, condition_values)
    is_enriched, is_background = classify_regions(baseline_signal + condition_signal)

    def measure_replicates(condition: SampleAverage) -> ReplicateMeans:
        subsample_pools = pool_indices[condition.subsample_mask]
        masks = RegionMasks(is_enriched[subsample_pools], is_background[subsample_pools])
        replicates = [values[mark_index] for values in condition.subsamples.values()]
        replicate_means = compute_replicate_means(replicates, masks)
        if known_backgrounds:
            replicate_means.background[:] = [
                known_backgrounds[name] / means[mark_index] for name, means in condition.mark_means.items()
            ]
        return replicate_means

    prior = estimate_background_prior(measure_replicates(baseline), measure_replicates(average))
    return estimate_scale(baseline_signal[is_enriched], condition_signal[is_enriched], prior)


def report_scalings(scalings: list[ConditionScaling], reporter: Reporter) -> None:
    """Report the assumptions behind `scalings`, with one decision or warning per basis."""
    bases = {scaling.basis for scaling in scalings}
    reporter.record_decision(
        "Replicates are matched within their condition, and each condition is scaled to "
        f"{scalings[0].against}."
    )
    if "spike-in" in bases:
        reporter.record_decision(f"Scale factors set the level of {_format_scalings(scalings, 'spike-in')}.")
    if "regions" in bases:
        reporter.record_decision(
            "With no spike-in, this fraction of the enriched regions is assumed not to have changed: "
            f"{_format_scalings(scalings, 'regions')}. A uniform change in all enriched regions, up to "
            "threefold or more, would not be detected."
        )
    if "contested" in bases:
        reporter.warn(
            "this fraction of the enriched regions is assumed not to have changed, but another set of "
            f"regions fits about equally well: {_format_scalings(scalings, 'contested')}. Only spike-in "
            "factors can distinguish a loss in one set from a gain in the other."
        )
    if "background" in bases:
        reporter.warn(
            "nearly all enriched regions changed in one direction, by more than the variation between "
            "replicates, so the background is assumed not to have changed. Only this fraction of the "
            f"enriched regions is then invariant: {_format_scalings(scalings, 'background')}. Lower antibody "
            "efficiency in one condition would have the same effect; a spike-in can distinguish the two."
        )


def _format_scalings(scalings: list[ConditionScaling], basis: str) -> str:
    """Return the mark, condition and invariant fraction of those `scalings` that have `basis`."""
    descriptions = []
    for scaling in scalings:
        if scaling.basis == basis:
            suffix = "" if scaling.unchanged_share is None else f" ({scaling.unchanged_share:.0%})"
            descriptions.append(f"{scaling.mark} in {scaling.condition}{suffix}")
    return format_examples(descriptions, MAX_LISTED_SCALINGS)
