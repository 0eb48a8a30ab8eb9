"""Applies a normalization method to all samples, against one reference or condition by condition."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tagclear.core.matrix import Matrix
from tagclear.methods.jmnorm.prepare import compute_mark_means
from tagclear.options.normalization import SCALE_FACTORS
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.progress import ProgressCallback, Reporter
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Source
from tagclear.workflows.normalization.conditions import (
    MAX_LISTED_SCALINGS,
    ConditionScaling,
    report_scalings,
    scale_conditions,
)
from tagclear.workflows.normalization.design import SampleDesign
from tagclear.workflows.normalization.methods import Normalizer
from tagclear.workflows.normalization.reference import (
    ReferenceParameters,
    fit_adjustment_fractions,
    resolve_reference,
)
from tagclear.workflows.normalization.samples import SampleStore
from tagclear.workflows.normalization.serialization import Reference

# Takes a sample's name, its normalized matrix and a thread count. Returns the value to retain for the sample.
type SampleCallback[Value] = Callable[[str, Matrix, int], Value]


@dataclass
class NormalizationOutcome[Value]:
    """Each sample's result, and the decisions that were made during normalization.

    `scale_factors`, by sample and mark, reproduce `scalings` when passed as an option. `adjustment_fractions`
    has an entry for each mark, in each condition, that receives less than JMnorm's full adjustment.
    """

    results: dict[str, Value] = field(default_factory=dict)
    scalings: list[ConditionScaling] = field(default_factory=list)
    scale_factors: dict[str, dict[str, float]] = field(default_factory=dict)
    adjustment_fractions: dict[str, float] = field(default_factory=dict)

    def record_adjustment_fractions(self, reference: Reference, condition: str | None) -> None:
        """Record the marks of `reference` whose adjustment fraction is below 1."""
        for mark, fraction in zip(reference.marks, reference.shares.tolist(), strict=True):
            if fraction < 1:
                label = mark if condition is None else f"{mark} in {condition}"
                self.adjustment_fractions[label] = fraction

    def report_decisions(self, reporter: Reporter) -> dict[str, Any]:
        """Send the decisions to `reporter`, and return the corresponding entries of the summary."""
        relative_scalings = [scaling for scaling in self.scalings if scaling.condition != scaling.against]
        if relative_scalings:
            report_scalings(relative_scalings, reporter)
        elif not self.scalings:
            reporter.record_decision(
                "Every sample is matched to one reference, which removes any real change that affects a "
                "large fraction of a mark."
            )
        if self.adjustment_fractions:
            fractions = [f"{label} ({fraction:.0%})" for label, fraction in self.adjustment_fractions.items()]
            reporter.record_decision(
                "JMnorm would add noise, so only this fraction of its adjustment is applied: "
                f"{format_examples(fractions, MAX_LISTED_SCALINGS)}."
            )
        return {
            "scalings": [asdict(scaling) for scaling in relative_scalings],
            "scale_factors": self.scale_factors,
            "jmnorm_shares": self.adjustment_fractions,
        }


class SampleBatch(NamedTuple):
    """Samples that are normalized to the same `reference`. `condition` is None for the common reference."""

    condition: str | None
    reference: Reference
    names: list[str]


@dataclass(frozen=True)
class NormalizationJob:
    """Samples with their fitted reference, to which `normalize`, `compare` and `run` apply a method."""

    samples: SampleStore
    reference: Reference
    design: SampleDesign
    seed: int

    @classmethod
    def from_samples(
        cls,
        samples: SampleStore,
        reference_source: Source | Reference | None,
        design: SampleDesign,
        parameters: ReferenceParameters,
        run: Run,
    ) -> NormalizationJob:
        """Load or fit the reference for `samples`, and return the job."""
        reference = resolve_reference(reference_source, samples, design.groups, parameters, run)
        has_one_condition = len(design.conditions) == 1
        requires_single_reference = (
            reference.protocol == "paper"
            or parameters.quantile_reference
            or (has_one_condition and reference_source is not None)
        )
        if requires_single_reference:
            design = replace(design, is_per_condition=False)
        if design.scale_factors and not design.is_per_condition and not has_one_condition:
            raise TagclearError(
                t"one reference for all samples would undo their scale factors. Omit either {SCALE_FACTORS}, "
                t"or {OptionName('single_reference', True)}, {OptionName('quantile_reference', True)} and "
                t"{OptionName('protocol', 'paper')}"
            )
        return cls(samples, reference, design, parameters.seed)

    def apply_method[Value](
        self,
        method: str,
        on_sample: SampleCallback[Value],
        advance: ProgressCallback,
        is_last_use: bool = True,
    ) -> NormalizationOutcome[Value]:
        """Normalize every sample by `method`, and return the values of `on_sample` in the samples' order.

        Only those values are retained, so the matrices need not all fit in memory. If `is_last_use`, cached
        input matrices are overwritten.
        """
        outcome = NormalizationOutcome[Value]()

        def normalize_batch(normalizer: Normalizer, names: list[str]) -> None:
            def process_sample(name: str, threads: int) -> Value:
                sample = self.samples.read_matrix(name, threads, is_last_use)
                if not is_last_use:
                    sample = sample.copy()
                sample = normalizer.normalize_sample(sample, threads, self.design.is_per_condition)
                return on_sample(name, sample, threads)

            results = self.samples.map_samples(process_sample, normalizer.value_count, names)
            for name, result in zip(names, results, strict=True):
                outcome.results[name] = result
                advance(len(outcome.results) / len(self.samples.sources))

        for condition, reference, names in self._iterate_batches(outcome, method):
            if self.design.is_per_condition and len(names) == 1:
                normalize_batch(Normalizer.from_mark_means(reference.matrix), names)
                continue
            if method == "jmnorm":
                outcome.record_adjustment_fractions(reference, condition)
            normalize_batch(Normalizer.from_method(method, reference, self.seed, self.samples.threads), names)
        outcome.results = {name: outcome.results[name] for name in self.samples.sources}
        return outcome

    def _iterate_batches(self, outcome: NormalizationOutcome[Any], method: str) -> Iterator[SampleBatch]:
        """Yield one batch per condition, or one for all samples, and record the scalings in `outcome`.

        A condition's reference is the average of its replicates, with the common reference's rotation,
        clusters and units. The baseline condition has the common reference's mean for each mark.
        """
        common_reference = self.reference
        if not self.design.is_per_condition:
            yield SampleBatch(None, common_reference, list(self.samples.sources))
            return
        units = compute_mark_means(common_reference.matrix.values)[:, 0]
        for average, scalings in scale_conditions(self.samples, self.design):
            mark_order = average.matrix.find_mark_indices(
                common_reference.marks, common_reference.matrix.label
            )
            target_means = units[np.argsort(mark_order)] * [scaling.level for scaling in scalings]
            outcome.scalings += scalings
            for name, mark_means in average.mark_means.items():
                factors = (target_means / mark_means).tolist()
                outcome.scale_factors[name] = dict(zip(average.matrix.marks, factors, strict=True))
            values = average.matrix.values[mark_order] * target_means[mark_order, None]
            reference = replace(
                common_reference, matrix=replace(average.matrix, marks=common_reference.marks, values=values)
            )
            if method == "jmnorm":
                reference = fit_adjustment_fractions(reference, average)
            yield SampleBatch(scalings[0].condition, reference, list(average.groups))
