"""`evaluate_normalization`, `compare_normalizations` and their result."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tagclear.core.agreement import compute_correlation_matrix
from tagclear.core.matrix import Matrix
from tagclear.io.tables.frame_writer import write_frame
from tagclear.methods.jmnorm.prepare import compute_units, to_linear, to_log
from tagclear.options import defaults
from tagclear.options.declaration import expand_options
from tagclear.options.normalization import GROUPS, CompareNormalizationsOptions, EvaluateNormalizationOptions
from tagclear.runtime.errors import TagclearError, require_choices
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.workflows.normalization.comparison.annotation import ValidationData
from tagclear.workflows.normalization.comparison.measures import (
    MEASURE_DIRECTIONS,
    NormalizationEvaluator,
    SampleStatistics,
    compute_log_signal,
)
from tagclear.workflows.normalization.comparison.page import make_comparison_page
from tagclear.workflows.normalization.design import SampleDesign
from tagclear.workflows.normalization.job import NormalizationJob
from tagclear.workflows.normalization.reference import ReferenceParameters
from tagclear.workflows.normalization.samples import SampleStore
from tagclear.workflows.report import REPORT_FILES, Report

DETAILS_FILE_NAME = "details.tsv"
UNNORMALIZED = "none"  # the method name of the input samples
MAX_HARMONY_REGIONS = 50_000  # Harmony is slow, so on larger inputs it runs only if requested


@dataclass(repr=False)
class Comparison(Report):
    """Measures of how comparable samples are, with the `summary` of a Report.

    Attributes
    ----------
    metrics : DataFrame
        One row per method, with the mean of each measure.
    details : DataFrame
        Every value, by method, measure, samples and mark.
    """

    details: pd.DataFrame

    def list_files(self) -> list[str]:
        return [*REPORT_FILES, DETAILS_FILE_NAME]

    def write_files(self, directory: Path) -> None:
        super().write_files(directory)
        write_frame(directory / DETAILS_FILE_NAME, self.details)


@expand_options(EvaluateNormalizationOptions)
def evaluate_normalization(options: EvaluateNormalizationOptions) -> Comparison:
    """Measure how comparable the samples are, without normalizing them.

    Returns
    -------
    Comparison
        The measures.

    Examples
    --------
    >>> simulated = tagclear.simulate_marks(1000, marks=3, quiet=True)
    >>> samples = {name: simulated[name] for name in ("type1_rep1", "type1_rep2", "type2_rep1")}
    >>> list(tagclear.evaluate_normalization(samples, quiet=True).metrics.method)
    ['none']
    """
    run = options.start_run("evaluate")
    samples = SampleStore(options.samples, run.threads, options.marks, run.reporter.warn)
    fit_parameters = ReferenceParameters.from_arguments(None, options.seed, fit_clusters=False)
    design = SampleDesign.from_samples(samples, options.groups, single_reference=False)
    return _compare_methods(options, samples, design, fit_parameters, run, requested_methods=())


@expand_options(CompareNormalizationsOptions)
def compare_normalizations(options: CompareNormalizationsOptions) -> Comparison:
    """Normalize by every applicable method, or by `methods`, and measure each result.

    Returns
    -------
    Comparison
        The measures, by method.

    Examples
    --------
    >>> simulated = tagclear.simulate_marks(1000, marks=3, quiet=True)
    >>> samples = {name: simulated[name] for name in ("type1_rep1", "type1_rep2", "type2_rep1")}
    >>> list(tagclear.compare_normalizations(samples, methods=["qtnorm"], quiet=True).metrics.method)
    ['none', 'qtnorm']
    """
    run = options.start_run("compare")
    requested_methods = None
    if options.methods is not None:
        requested_methods = require_choices("methods", options.methods, defaults.METHODS)
    includes_jmnorm = requested_methods is None or "jmnorm" in requested_methods
    fit_parameters = ReferenceParameters.from_arguments(
        options.k, options.seed, options.protocol, fit_clusters=includes_jmnorm
    )
    samples = SampleStore(options.samples, run.threads, options.marks, run.reporter.warn)
    design = SampleDesign.from_samples(samples, options.groups, options.single_reference)
    return _compare_methods(options, samples, design, fit_parameters, run, requested_methods)


def _compare_methods(
    options: EvaluateNormalizationOptions | CompareNormalizationsOptions,
    samples: SampleStore,
    design: SampleDesign,
    fit_parameters: ReferenceParameters,
    run: Run,
    requested_methods: tuple[str, ...] | None,
) -> Comparison:
    """Return the measures of the input and of `requested_methods`, or of all applicable methods if None."""
    run.check_output(REPORT_FILES)
    groups = design.groups
    first_sample = samples.read_matrix(next(iter(samples.sources)), run.threads)
    validation_data = ValidationData.from_options(options, first_sample, groups, run.reporter.warn)
    if len(set(groups.values())) == len(groups):
        run.reporter.record_decision(
            t"No replicates are specified ({GROUPS}), so their agreement is not measured."
        )

    job = NormalizationJob.from_samples(samples, options.reference, design, fit_parameters, run)
    reference = job.reference
    mark_order = reference.matrix.find_mark_indices(first_sample.marks, first_sample.label)
    units = compute_units(reference.matrix.values, "none" if reference.protocol == "paper" else "relative")
    target = reference.matrix
    has_methods = requested_methods is None or len(requested_methods) > 0
    if reference.preparation == "paper" and (has_methods or reference.k):
        # As in the paper, every method targets the prepared reference, so that all results share one scale.
        target = target.replace_values(to_linear(to_log(target.values, "paper"), units))
    evaluator = NormalizationEvaluator(
        first_sample, units[mark_order], groups, validation_data, fit_parameters.seed, run.threads
    )
    reference_correlations = compute_correlation_matrix(
        compute_log_signal(target.values[mark_order], evaluator.units)
    )
    tables, method_correlations = _measure_methods(
        requested_methods, job, target, evaluator, reference_correlations, run
    )

    details = pd.concat(tables, names=["method", None]).reset_index("method").reset_index(drop=True)
    metrics = _average_measures(details)
    summary = run.make_summary(reference=reference.details, methods=list(tables))
    run.reporter.log_info(metrics.to_string(index=False, float_format="%.4g"))
    mark_correlations = {"reference": reference_correlations, **method_correlations}
    make_page = partial(
        make_comparison_page, metrics, details, mark_correlations, first_sample.marks, summary
    )
    return run.save_result(Comparison(metrics, summary, make_page, details))


def _measure_methods(
    requested_methods: tuple[str, ...] | None,
    job: NormalizationJob,
    target: Matrix,
    evaluator: NormalizationEvaluator,
    reference_correlations: np.ndarray,
    run: Run,
) -> tuple[dict[str, pd.DataFrame], dict[str, np.ndarray]]:
    """Return the table of measurements and the samples' mean mark correlations, both by method.

    Methods other than JMnorm normalize to `target`. If `requested_methods` is None, all methods are tried,
    and one that fails is skipped.
    """
    is_explicit = requested_methods is not None
    methods = defaults.METHODS if requested_methods is None else requested_methods
    baseline_job = replace(job, reference=replace(job.reference, matrix=target))
    tables = {}
    mean_correlations = {}
    for method in (UNNORMALIZED, *methods):
        try:
            if method == "harmony" and not is_explicit:
                _check_harmony_size(target)
            with run.reporter.track_step(f"Measuring {'the samples' if method == UNNORMALIZED else method}"):
                statistics = _summarize_samples(
                    method, job if method == "jmnorm" else baseline_job, evaluator
                )
                tables[method] = evaluator.compute_measures(statistics, reference_correlations)
        except TagclearError as error:
            if is_explicit or method == UNNORMALIZED:
                raise
            run.reporter.record_decision(t"{method} is skipped: {error.message}.")
            continue
        if method == UNNORMALIZED and any(sample.packed_peaks is None for sample in statistics.values()):
            run.reporter.record_decision(
                "The samples have different regions, so they are not compared region by region."
            )
        mean_correlations[method] = np.mean(
            [sample.mark_correlations for sample in statistics.values()], axis=0
        )
        statistics.clear()  # frees the log matrices before the next method runs
    return tables, mean_correlations


def _check_harmony_size(target: Matrix) -> None:
    """Raise TagclearError if `target` has too many regions for Harmony to run by default."""
    region_count = target.values.shape[1]
    if region_count > MAX_HARMONY_REGIONS:
        raise TagclearError(
            t"it is slow for more than {MAX_HARMONY_REGIONS:,} regions, and the reference has "
            t"{region_count:,}; list it in {OptionName('methods')} to run it"
        )


def _summarize_samples(
    method: str, job: NormalizationJob, evaluator: NormalizationEvaluator
) -> dict[str, SampleStatistics]:
    """Return the statistics of each sample of `job` after normalization by `method`."""

    def summarize_normalized(name: str, sample: Matrix, threads: int) -> SampleStatistics:
        return evaluator.summarize_sample(name, sample)

    def summarize_input(name: str, threads: int) -> SampleStatistics:
        return evaluator.summarize_sample(name, job.samples.read_matrix(name, threads))

    if method != UNNORMALIZED:
        return job.apply_method(
            method, summarize_normalized, lambda fraction: None, is_last_use=False
        ).results
    names = list(job.samples.sources)
    statistics = job.samples.map_samples(summarize_input, evaluator.first_sample.values.size, names)
    return dict(zip(names, statistics, strict=True))


def _average_measures(details: pd.DataFrame) -> pd.DataFrame:
    """Return the mean of each measure in `details`, with one row per method."""
    means = details.pivot_table("value", "method", "measure", sort=False)
    measures = [measure for measure in MEASURE_DIRECTIONS if measure in means]
    return means[measures].rename_axis(columns=None).reset_index()
