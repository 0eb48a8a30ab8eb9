"""The experimental design: which samples are replicates, and their spike-in scale factors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from tagclear.options.normalization import SCALE_FACTORS
from tagclear.options.types import SampleGroups, ScaleFactors
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import A_MAPPING
from tagclear.workflows.normalization.samples import MAX_LISTED_NAMES, SampleStore


@dataclass(frozen=True)
class SampleDesign:
    """The group of each sample, and per-library values that are known independently of the matrices.

    If `is_per_condition`, each group is a condition whose replicates are normalized only to each other.
    `scale_factors` convert a library's values to absolute amounts. `backgrounds` holds each library's mean
    signal outside peaks, where it is known, and has the same structure.
    """

    groups: dict[str, str]
    is_per_condition: bool
    scale_factors: ScaleFactors = field(default_factory=dict)
    backgrounds: ScaleFactors = field(default_factory=dict)

    @classmethod
    def from_samples(
        cls,
        samples: SampleStore,
        groups: SampleGroups,
        single_reference: bool,
        scale_factors: ScaleFactors | None = None,
        backgrounds: ScaleFactors | None = None,
    ) -> SampleDesign:
        """Validate `groups` and `scale_factors` against `samples`, and return the design."""
        groups_by_sample = samples.resolve_groups(groups)
        if scale_factors is None:
            scale_factors = {}
        _validate_scale_factors(scale_factors, samples)
        has_conditions = bool(scale_factors) or (groups is not None and len(groups) > 0)
        is_per_condition = has_conditions and not single_reference
        return cls(groups_by_sample, is_per_condition, scale_factors, backgrounds or {})

    @property
    def conditions(self) -> dict[str, list[str]]:
        """The sample names of each group, in order of first appearance."""
        names_by_group: dict[str, list[str]] = {}
        for name, group in self.groups.items():
            names_by_group.setdefault(group, []).append(name)
        return names_by_group

    def resolve_scale_factors(self, marks: list[str]) -> list[dict[str, float]]:
        """Return the scale factors by sample name for each of `marks`: either all samples' or none."""
        self._require_known_marks(marks)
        factors_per_mark = [select_mark_values(self.scale_factors, mark) for mark in marks]
        for mark, factors in zip(marks, factors_per_mark, strict=True):
            missing_samples = [name for name in self.groups if name not in factors]
            if factors and missing_samples:
                raise TagclearError(
                    t"{SCALE_FACTORS} has a value for {mark} in other samples, but not in "
                    t"{format_examples(missing_samples)}"
                )
        return factors_per_mark

    def _require_known_marks(self, marks: list[str]) -> None:
        """Raise TagclearError if the scale factors name a mark that is not in `marks`, ignoring case."""
        named_marks = {
            mark
            for factors in self.scale_factors.values()
            if isinstance(factors, Mapping)
            for mark in factors
        }
        known_keys = {mark.casefold() for mark in marks}
        unknown_marks = [mark for mark in named_marks if str(mark).casefold() not in known_keys]
        if unknown_marks:
            raise TagclearError(
                t"{SCALE_FACTORS} names {format_examples(unknown_marks)}; "
                t"the marks are {format_examples(marks, MAX_LISTED_NAMES)}"
            )


def select_mark_values(values_by_sample: ScaleFactors, mark: str) -> dict[str, float]:
    """Return each sample's value for `mark`, ignoring case. A scalar applies to all marks of its sample."""
    selected = {}
    for name, sample_values in values_by_sample.items():
        values_by_mark = sample_values if isinstance(sample_values, Mapping) else {mark: sample_values}
        for key, value in values_by_mark.items():
            if key.casefold() == mark.casefold():
                selected[name] = float(value)
    return selected


def _validate_scale_factors(scale_factors: ScaleFactors, samples: SampleStore) -> None:
    """Raise TagclearError unless `scale_factors` maps names in `samples` to positive, finite numbers."""
    if not isinstance(scale_factors, Mapping):
        raise TagclearError(
            t"{SCALE_FACTORS} requires {A_MAPPING} by sample name; got {type(scale_factors).__name__}"
        )
    samples.require_known_names(scale_factors, SCALE_FACTORS)
    for name, sample_factors in scale_factors.items():
        factors = sample_factors.values() if isinstance(sample_factors, Mapping) else [sample_factors]
        for factor in factors:
            if not isinstance(factor, Real) or not 0 < float(factor) < math.inf:
                raise TagclearError(f"{name}'s scale factor must be a positive number; got {factor!r}")
