"""Fits or loads the reference against which samples are normalized."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tagclear.core.kmeans import fit_kmeans
from tagclear.core.matrix import Matrix, reorder_marks
from tagclear.methods.jmnorm import core
from tagclear.methods.jmnorm.baselines import equalize_mark_distributions
from tagclear.methods.jmnorm.prepare import Preparation, compute_clipped_fraction, select_preparation
from tagclear.methods.jmnorm.shrinkage import choose_adjustment_fractions
from tagclear.options import defaults
from tagclear.options.declaration import expand_options
from tagclear.options.normalization import FitReferenceOptions
from tagclear.runtime.errors import TagclearError, require_choice, require_count, require_seed
from tagclear.runtime.messages import Message, OptionName, ParameterName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Source
from tagclear.workflows.normalization.average import SampleAverage, average_samples
from tagclear.workflows.normalization.samples import SampleStore, read_sample
from tagclear.workflows.normalization.serialization import (
    REFERENCE_FILE_NAME,
    Reference,
    is_saved_reference,
    read_reference,
)
from tagclear.workflows.normalization.tree_cutter import get_tree_cutter

MAX_CLIPPED_FRACTION = 0.2  # of the values; if the paper's preparation clips more, a warning is issued
MIN_LINKAGE_REGIONS = 3  # fewer regions give no tree to cut
# The last digits of the components depend on the input's units, and must not influence the clustering.
COMPONENT_DECIMALS = 6


@dataclass(frozen=True)
class ReferenceParameters:
    """The parameters for fitting a reference to a matrix. Only JMnorm uses clusters and `prepare`."""

    k: int | None
    seed: int
    protocol: str
    prepare: bool
    fit_clusters: bool
    quantile_reference: bool

    @classmethod
    def from_arguments(
        cls,
        k: int | None,
        seed: int,
        protocol: str = defaults.NORMALIZATION_PROTOCOL,
        *,
        prepare: bool = True,
        fit_clusters: bool = True,
        quantile_reference: bool = False,
    ) -> ReferenceParameters:
        """Validate `k`, `protocol` and `seed`, and return the parameters."""
        if k is not None:
            k = require_count("k", k)
            if k > core.MAX_CLUSTER_COUNT:
                raise TagclearError(
                    t"{ParameterName('k')} must be at most {core.MAX_CLUSTER_COUNT:,}; got {k:,}"
                )
        protocol = require_choice("protocol", protocol, defaults.NORMALIZATION_PROTOCOLS)
        return cls(k, require_seed(seed), protocol, prepare, fit_clusters, quantile_reference)

    @property
    def preparation(self) -> Preparation:
        return select_preparation(self.protocol, self.prepare)


class ClusterCountChoice(NamedTuple):
    """The number of clusters, and its origin: "the user", "cutreeDynamic" or "default"."""

    k: int
    chosen_by: str


@expand_options(FitReferenceOptions)
def fit_reference(options: FitReferenceOptions) -> Reference:
    """Fit a JMnorm reference to one region × mark matrix, or to the mean of several.

    Returns
    -------
    Reference
        The fitted reference, which `normalize_marks` accepts as `reference`.

    Examples
    --------
    >>> simulated = tagclear.simulate_marks(1000, marks=3, quiet=True)
    >>> samples = {name: simulated[name] for name in ("type1_rep1", "type1_rep2", "type2_rep1")}
    >>> tagclear.fit_reference(samples, k=5, quiet=True).k
    5
    """
    run = options.start_run("fit_reference")
    parameters = ReferenceParameters.from_arguments(
        options.k, options.seed, options.protocol, prepare=options.prepare
    )
    run.check_output([REFERENCE_FILE_NAME])
    samples = SampleStore(options.samples, run.threads, options.marks, run.reporter.warn)
    reference = _fit_to_average(samples, samples.resolve_groups(options.groups), parameters, run)
    summary = run.make_summary(reference=reference.details)
    return run.save_result(replace(reference, summary=summary))


def resolve_reference(
    source: Source | Reference | None,
    samples: SampleStore,
    groups: Mapping[str, str],
    parameters: ReferenceParameters,
    run: Run,
) -> Reference:
    """Return the reference in `source`, fitted if necessary. If `source` is None, fit the samples' mean."""
    if source is None:
        if len(samples.sources) == 1:
            run.reporter.warn(
                t"the only sample is its own reference. Provide several samples, or "
                t"{OptionName('reference')}."
            )
        return _fit_to_average(samples, groups, parameters, run)
    if isinstance(source, Reference):
        return _adapt_saved_reference(source, samples.marks, parameters, run)
    if is_saved_reference(source):
        return _adapt_saved_reference(read_reference(source), samples.marks, parameters, run)
    matrix = read_sample(source, "the reference", run.threads, samples.marks, run.reporter.warn)
    with samples.prefetch_matrices():
        return _fit_to_matrix(matrix, parameters, run)


def make_mapper(reference: Reference) -> core.ReferenceMapper:
    return core.ReferenceMapper.from_values(
        reference.matrix.values, reference.preparation, reference.rotation, reference.centres
    )


def fit_adjustment_fractions(reference: Reference, average: SampleAverage) -> Reference:
    """Return `reference` with its `shares` fitted to the agreement of the replicates in `average`."""
    if not reference.k or reference.preparation != "relative":
        return reference
    subsample = reference.matrix.replace_values(reference.matrix.values[:, average.subsample_mask])
    has_all_marks = subsample.values.any(axis=1).all()  # the subsample can miss a very sparse mark
    mapper = make_mapper(replace(reference, matrix=subsample) if has_all_marks else reference)
    return replace(reference, shares=choose_adjustment_fractions(mapper, average.list_replicate_sets()))


def _adapt_saved_reference(
    saved: Reference, marks: list[str], parameters: ReferenceParameters, run: Run
) -> Reference:
    """Return `saved`, refitted if it lacks the requested clusters or if `marks` or `parameters` change it."""
    if saved.protocol == "paper" and parameters.protocol != "paper":
        run.reporter.record_decision(
            "The saved reference follows the paper's protocol, so this run does too. For results in the "
            "input's units, refit the reference."
        )
        parameters = replace(parameters, protocol="paper")
    uses_saved_clusters = parameters.fit_clusters and saved.k > 0
    if uses_saved_clusters:
        _require_compatible_parameters(saved, parameters)
    selects_marks = len(marks) not in (0, len(saved.marks))
    lacks_clusters = parameters.fit_clusters and not saved.k
    if not (parameters.quantile_reference or selects_marks or lacks_clusters):
        return replace(saved, protocol=parameters.protocol)
    if uses_saved_clusters:
        run.reporter.record_decision("The reference is refitted on the selected marks.")
        parameters = replace(parameters, prepare=saved.prepare)
    return _fit_to_matrix(saved.matrix.select_marks(marks or saved.marks), parameters, run)


def _require_compatible_parameters(saved: Reference, parameters: ReferenceParameters) -> None:
    """Raise TagclearError if `parameters` contradict those with which the clusters of `saved` were fitted."""
    if (
        parameters.k not in (None, saved.k)
        or (saved.prepare and not parameters.prepare)
        or saved.protocol != parameters.protocol
        or parameters.quantile_reference
    ):
        raise TagclearError(
            t"the reference was fitted with {ParameterName('k')}={saved.k}, "
            t"{ParameterName('prepare')}={saved.prepare} and {ParameterName('protocol')}={saved.protocol}. "
            t"To use other settings, refit it from its matrix"
        )


def _fit_to_average(
    samples: SampleStore, groups: Mapping[str, str], parameters: ReferenceParameters, run: Run
) -> Reference:
    """Return a reference that is fitted to the mean of `samples`, with equal weight for each group."""
    mismatch_remedy = Message(t"to normalize them together, provide {OptionName('reference')}")
    equalize_depth = parameters.preparation == "relative"
    with run.reporter.track_step("Averaging the samples into a reference"):
        average = average_samples(samples, groups, mismatch_remedy, equalize_depth=equalize_depth)
    reference = _fit_to_matrix(replace(average.matrix, label="the reference"), parameters, run)
    return fit_adjustment_fractions(reference, average)


def _fit_to_matrix(matrix: Matrix, parameters: ReferenceParameters, run: Run) -> Reference:
    """Return a reference that is fitted to `matrix`, whose values are reordered in place."""
    mark_count, region_count = matrix.values.shape
    if parameters.quantile_reference:
        matrix = matrix.replace_values(equalize_mark_distributions(matrix.values))
    matrix = _sort_marks(matrix)
    unclustered_reference = Reference(
        matrix=matrix,
        protocol=parameters.protocol,
        prepare=parameters.prepare,
        rotation=np.eye(mark_count),
        centres=np.empty((0, mark_count)),
        shares=np.ones(mark_count),
        details={"regions": region_count},
    )
    if not parameters.fit_clusters:
        return unclustered_reference
    if parameters.preparation == "paper":
        _warn_if_clipped(matrix, run)
    with run.reporter.track_step("Fitting the reference"):
        rotation, points = _sample_components(matrix, parameters)
        choice = _resolve_cluster_count(parameters.k, points, region_count)
        if choice.k > region_count:
            raise TagclearError(
                t"{ParameterName('k')} is {choice.k}, but the reference has only {region_count} regions"
            )
        centres = fit_kmeans(points, choice.k, parameters.seed).cluster_centers_
    _report_cluster_count(choice, region_count, run)
    details = {
        "k": choice.k,
        "k_chosen_by": choice.chosen_by,
        "seed": parameters.seed,
        "regions": region_count,
    }
    return replace(unclustered_reference, rotation=rotation, centres=centres, details=details)


def _sort_marks(matrix: Matrix) -> Matrix:
    """Return `matrix` with its marks in alphabetical order. Its values are reordered in place."""
    order = sorted(range(len(matrix.marks)), key=lambda index: matrix.marks[index].casefold())
    marks = [matrix.marks[index] for index in order]
    return replace(matrix, marks=marks, values=reorder_marks(matrix.values, order), source_frame=None)


def _warn_if_clipped(matrix: Matrix, run: Run) -> None:
    """Warn if the paper's preparation clips more than `MAX_CLIPPED_FRACTION` of `matrix` to zero."""
    clipped_fraction = compute_clipped_fraction(matrix.values)
    if clipped_fraction > MAX_CLIPPED_FRACTION:
        run.reporter.warn(
            f"the paper's preparation sets the lowest {clipped_fraction:.0%} of the values to 0, as it does "
            "for any input whose scale is far above 1. The default protocol preserves these values and their "
            "units."
        )


def _sample_components(matrix: Matrix, parameters: ReferenceParameters) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation of `matrix`, and a random sample (region, component) of its rotated regions."""
    rotation, components = core.compute_components(matrix.values, parameters.preparation)
    if parameters.preparation == "relative":
        points = core.sample_regions(components, matrix.hash_region_ids(), parameters.seed)
        return rotation, points.round(COMPONENT_DECIMALS)
    return rotation, core.sample_regions(components, components[0], parameters.seed)


def _resolve_cluster_count(
    requested_k: int | None, points: np.ndarray, region_count: int
) -> ClusterCountChoice:
    """Return `requested_k` if it is set, else cutreeDynamic's K for `points`, or the default without R."""
    if requested_k is not None:
        return ClusterCountChoice(requested_k, "the user")
    if region_count >= MIN_LINKAGE_REGIONS:
        cutter = get_tree_cutter()
        if not isinstance(cutter, str):
            return ClusterCountChoice(core.choose_cluster_count(points, cutter), "cutreeDynamic")
    return ClusterCountChoice(core.compute_default_cluster_count(region_count), "default")


def _report_cluster_count(choice: ClusterCountChoice, region_count: int, run: Run) -> None:
    """Record how K was chosen, unless the user set it or `region_count` left no choice."""
    if choice.chosen_by == "cutreeDynamic":
        run.reporter.record_decision(f"K is {choice.k}, chosen by cutreeDynamic.")
    elif choice.chosen_by == "default" and region_count >= MIN_LINKAGE_REGIONS:
        run.reporter.record_decision(
            f"K is {choice.k} by default, because {get_tree_cutter()}. With R, cutreeDynamic chooses K."
        )
