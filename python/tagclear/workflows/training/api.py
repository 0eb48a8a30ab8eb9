"""Train and cross-validate a model for any mark."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.model import BIAS_SCORE_THRESHOLD, CHANNELS, NETWORK_FAMILIES, Model
from tagclear.io.models import MODEL_FILE, write_model
from tagclear.io.sequence import open_sequence
from tagclear.io.tables.regions import read_regions
from tagclear.options import defaults
from tagclear.options.declaration import expand_options
from tagclear.options.training import TrainModelOptions
from tagclear.plotting.page import Page
from tagclear.preprocessing.loading import Loader
from tagclear.runtime.errors import TagclearError, require_choices, require_seed, split_commas
from tagclear.runtime.messages import CommandName, Message, OptionName
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run
from tagclear.runtime.sources import to_list
from tagclear.workflows.report import REPORT_FILES, Report
from tagclear.workflows.training.data import TrainingData, read_training_data
from tagclear.workflows.training.expression import read_gene_expression
from tagclear.workflows.training.families import compute_held_out_scores, fit_model
from tagclear.workflows.training.label_sources import RegionLabels, RuleLabels, resolve_label_rule


@dataclass(repr=False)
class TrainResult(Report):
    """Trained models, with their cross-validation `metrics` and the run's `summary`.

    Attributes
    ----------
    model : Model
        The model of the first family and feature set.
    models : dict
        Every model, keyed by family and feature set, as in "logistic.cuttag+atac".
    """

    models: dict[str, Model]

    @property
    def model(self) -> Model:
        return next(iter(self.models.values()))

    def _get_models_by_file(self) -> dict[str, Model]:
        """Return the first model under the default file name and, if there are several, each by its name."""
        models_by_file = {MODEL_FILE: self.model}
        if len(self.models) > 1:
            models_by_file |= {f"{name}.json": model for name, model in self.models.items()}
        return models_by_file

    def list_files(self) -> list[str]:
        return [*REPORT_FILES, *self._get_models_by_file()]

    def write_files(self, directory: Path) -> None:
        super().write_files(directory)
        for file_name, model in self._get_models_by_file().items():
            write_model(directory / file_name, model)


class _ValidatedModel(NamedTuple):
    """A `model` fitted to all windows, each window's held-out score, and its row of the metrics table."""

    name: str
    model: Model
    held_out_scores: np.ndarray
    metrics_row: dict[str, Any]


@expand_options(TrainModelOptions)
def train_model(options: TrainModelOptions) -> TrainResult:
    """Train a model that distinguishes a mark's true signal from bias, and cross-validate it by chromosome.

    The labels are either `true_regions` and `false_regions`, or are derived by `rule` from the `opposing`
    mark's reads, the `annotation` and the `expression` table.

    Returns
    -------
    TrainResult
        The model, and its metrics on held-out chromosomes.

    Examples
    --------
    >>> simulation = tagclear.simulate_bulk(genome={"chr1": 3_000_000, "chr2": 3_000_000}, quiet=True)
    >>> reads = simulation["cuttag"], simulation["atac"]
    >>> labels = {"true_regions": simulation["marked"], "false_regions": simulation["bias_only"]}
    >>> tagclear.train_model(*reads, "H3K27me3", **labels, quiet=True).model.family
    'logistic'
    """
    run = options.start_run("train")
    seed = require_seed(options.seed)
    run.record_settings(seed=seed)
    families = to_list(require_choices("families", options.families, defaults.FAMILIES))
    feature_sets = _parse_feature_sets(options)
    if set(families) & set(NETWORK_FAMILIES):
        # If PyTorch is not installed, this raises an error before any input is read.
        import tagclear.methods.patty.networks  # noqa: F401
    loader = Loader.from_options(options, run)
    run.check_output([*REPORT_FILES, MODEL_FILE])
    label_source = _read_label_source(options, run.reporter)
    uses_sequence = any("sequence" in channels for channels in feature_sets)
    sequence = open_sequence(options.sequence) if options.sequence and uses_sequence else None
    data = read_training_data(options, label_source, sequence, loader, seed, run)

    results = [
        _fit_and_validate(options.mark, family, channels, data, seed, run)
        for family, channels in product(families, feature_sets)
    ]
    models = {result.name: result.model for result in results}
    scores = {result.name: result.held_out_scores for result in results}
    rows = [result.metrics_row for result in results]
    metrics = pd.DataFrame(rows)
    summary = run.make_summary(
        inputs=data.input_summaries, labels=data.label_counts, folds=data.folds.max() + 1, models=rows
    )
    make_page = partial(_make_training_page, options.mark, metrics, summary, models, data.labels, scores)
    return run.save_result(TrainResult(metrics, summary, make_page, models))


def _parse_feature_sets(options: TrainModelOptions) -> list[tuple[str, ...]]:
    """Return the channels of each set in `options.features`, such as "cuttag+atac", in canonical order."""
    optional_inputs = {"igg": options.igg, "sequence": options.sequence, "atac": options.atac}
    unavailable_channels = [channel for channel, source in optional_inputs.items() if source is None]
    feature_sets = []
    for specification in split_commas(options.features):
        channels = require_choices("features", specification.split("+"), CHANNELS)
        if "cuttag" not in channels:
            raise TagclearError(f"the feature set {specification} must include cuttag")
        missing_channels = [channel for channel in channels if channel in unavailable_channels]
        if missing_channels:
            raise TagclearError(t"the feature set {specification} requires {OptionName(missing_channels[0])}")
        feature_sets.append(tuple(channel for channel in CHANNELS if channel in channels))
    return to_list(feature_sets)


def _read_label_source(options: TrainModelOptions, reporter: Reporter) -> RegionLabels | RuleLabels:
    """Read the true and false regions in `options` or, if neither is given, the inputs of its rule."""
    if options.true_regions is not None and options.false_regions is not None:
        return RegionLabels(
            read_regions(options.true_regions, on_warning=reporter.warn),
            read_regions(options.false_regions, on_warning=reporter.warn),
        )
    has_regions = options.true_regions is not None or options.false_regions is not None
    if has_regions or options.opposing is None or options.annotation is None or options.expression is None:
        raise TagclearError(
            t"labels require both {OptionName('true_regions')} and {OptionName('false_regions')}, or all of "
            t"{OptionName('opposing')}, {OptionName('annotation')} and {OptionName('expression')}"
        )
    candidate_peaks = None
    if options.candidates is not None:
        candidate_peaks = [
            read_regions(source, on_warning=reporter.warn) for source in to_list(options.candidates)
        ]
    rule = resolve_label_rule(options.rule, options.mark)
    gene_expression = read_gene_expression(options.annotation, options.expression, reporter)
    return RuleLabels(rule, options.opposing, gene_expression, candidate_peaks)


def _fit_and_validate(
    mark: str, family: str, channels: tuple[str, ...], data: TrainingData, seed: int, run: Run
) -> _ValidatedModel:
    """Fit a model of `family` to the `channels` of `data`, and cross-validate it."""
    feature_set_name = "+".join(channels)
    name = f"{family}.{feature_set_name}"
    features = {channel: data.windows[channel] for channel in channels}
    with run.reporter.track_step(f"Training {name} on {len(data.labels):,} windows"):
        model = fit_model(mark, family, features, data.labels, seed, run.threads)
        scores = compute_held_out_scores(model, features, data.labels, data.folds, seed, run.threads)
    metrics = _compute_metrics(data.labels, scores)
    run.reporter.log_info(f"AUROC on held-out chromosomes: {metrics['auroc']:.3f}")
    provenance = {
        "trained_on": "the user's data",
        "labels": data.label_counts,
        "windows": len(data.labels),
        "held_out": metrics,
    }
    metrics_row = {"family": family, "features": feature_set_name, **metrics}
    return _ValidatedModel(name, replace(model, provenance=provenance), scores, metrics_row)


def _compute_metrics(labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Return the AUROC, average precision and balanced accuracy of `scores` for the boolean `labels`."""
    from sklearn import metrics

    return {
        "auroc": float(metrics.roc_auc_score(labels, scores)),
        "average_precision": float(metrics.average_precision_score(labels, scores)),
        "balanced_accuracy": float(metrics.balanced_accuracy_score(labels, scores >= BIAS_SCORE_THRESHOLD)),
    }


def _make_training_page(
    mark: str,
    metrics: pd.DataFrame,
    summary: dict[str, Any],
    models: dict[str, Model],
    labels: np.ndarray,
    scores: dict[str, np.ndarray],
) -> Page:
    """Return the HTML report: `metrics`, ROC curves of the held-out `scores`, label counts and weights."""
    from sklearn.metrics import roc_curve

    from tagclear.plotting.training import plot_roc_curves, plot_weights

    page = Page(f"Models for {mark}", summary["warnings"])
    page.add_section(
        "Cross-validation",
        Message(
            t"{summary['folds']} folds, split by chromosome. In the PATTY paper, neural networks performed "
            t"best in cross-validation but logistic regression performed best genome-wide, so also evaluate "
            t"a model with {CommandName('models evaluate')}."
        ),
    )
    page.add_table(metrics)
    curves = {name: roc_curve(labels, model_scores)[:2] for name, model_scores in scores.items()}
    page.add_figure(plot_roc_curves(curves), "ROC curves")

    page.add_section("Labels", "The number of bins remaining after each rule.")
    rows = [
        (label, rule, bin_count)
        for label, remaining_counts in summary["labels"].items()
        for rule, bin_count in remaining_counts.items()
    ]
    page.add_table(pd.DataFrame(rows, columns=["label", "rule", "bins"]))
    for name, model in models.items():
        if model.weights:
            page.add_section(f"Weights of {name}")
            page.add_figure(plot_weights(model.weights), "The weights across the window")
    return page
