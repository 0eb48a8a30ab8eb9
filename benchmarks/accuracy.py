"""The cases that evaluate the PATTY models, ATAC coverage tracks as input, and two numerical kernels."""

import time
from itertools import product

import numpy as np
import pandas as pd

import tagclear
from cases import define_case, print_table
from paths import PUBLIC_DATA_DIRECTORY
from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.methods.jmnorm.baselines import make_quantile_transform
from tagclear.runtime.parallel import map_in_threads
from tagclear.workflows.training import builtin, logistic

SCORE_THRESHOLD = 0.5  # the minimum score of a bin that is classified as marked
LOGISTIC_WINDOW_COUNT = 50_000
# The paper allows 10,000 iterations, which takes many minutes. Stopping early only understates SAGA's time.
SAGA_MAX_ITERATIONS = 300
WARM_UP_REGION_COUNT = 99  # for an untimed first call, which compiles the kernels


def _classify_real_bins(mark, model_name):
    """Return True for each bin of the real libraries that the model `model_name` classifies as marked."""
    result = tagclear.correct_bulk(
        PUBLIC_DATA_DIRECTORY / "patty/real.cuttag.bed.gz",
        PUBLIC_DATA_DIRECTORY / "patty/real.atac.bed.gz",
        mark,
        model=model_name,
        cuttag_depth=4e7,
        atac_depth=4e7,
        peaks=False,
        quiet=True,
    )
    return result.bins.score >= SCORE_THRESHOLD


@define_case(
    "True against bias-only bins, on settings not used in training; and agreement on real reads",
    requires_public_data=True,
)
def measure_models():
    """Print the held-out accuracy of the published and built-in models, and their agreement."""
    rows = []
    for mark in MARKS_WITH_MODELS:
        windows, labels = builtin.simulate_pooled_windows(mark, builtin.HELD_OUT_SETTINGS, seed=3)
        row = {"mark": mark}
        is_marked = {}
        for model_name in ("published", "builtin"):
            model = tagclear.load_model(model_name, mark)
            metrics = builtin.compute_separation_metrics(model, windows, labels)
            row[f"{model_name} AUROC"] = metrics["auroc"]
            row[f"{model_name} accuracy"] = metrics["balanced_accuracy"]
            is_marked[model_name] = _classify_real_bins(mark, model_name)
        row["real bins on the same side of 0.5"] = (is_marked["published"] == is_marked["builtin"]).mean()
        rows.append(row)
    print_table(pd.DataFrame(rows))


def _make_coverage_track(fragments, chrom_length, bin_size):
    """Return a bedGraph table of the mean whole-fragment coverage of chr1, as `bamCoverage -e` computes."""
    start_counts = np.bincount(fragments.start, minlength=chrom_length + 1)
    end_counts = np.bincount(fragments.end, minlength=chrom_length + 1)
    base_coverage = (start_counts - end_counts).cumsum()[:-1]
    bin_coverage = base_coverage.reshape(-1, bin_size).mean(axis=1)
    run_starts = np.flatnonzero(np.diff(bin_coverage, prepend=-1))
    run_ends = np.append(run_starts[1:], len(bin_coverage))
    return pd.DataFrame(
        {
            "chrom": "chr1",
            "start": run_starts * bin_size,
            "end": run_ends * bin_size,
            "value": bin_coverage[run_starts],
        }
    )


@define_case("How far scores move when ATAC is a coverage track, not reads (simulated; published models)")
def measure_atac_track():
    """Print the absolute difference between the scores from ATAC fragments and from their coverage."""
    chrom_length = 30_000_000
    genome = {"chr1": chrom_length}
    rows = []
    for mark, bin_size in product(MARKS_WITH_MODELS, (1, 50)):
        simulation = tagclear.simulate_bulk(mark, genome=genome, seed=300, quiet=True)
        track = _make_coverage_track(simulation["atac"], chrom_length, bin_size)
        scores = {}
        for atac_format, atac in (("fragments", simulation["atac"]), ("bedgraph", track)):
            result = tagclear.correct_bulk(
                simulation["cuttag"],
                atac,
                mark,
                genome=genome,
                atac_format=atac_format,
                peaks=False,
                quiet=True,
            )
            scores[atac_format] = result.bins.score
        differences = (scores["fragments"] - scores["bedgraph"]).abs()
        is_reclassified = (scores["fragments"] >= SCORE_THRESHOLD) != (scores["bedgraph"] >= SCORE_THRESHOLD)
        rows.append(
            {
                "mark": mark,
                "track bin": bin_size,
                "mean": differences.mean(),
                "99th percentile": differences.quantile(0.99),
                "cross 0.5": is_reclassified.mean(),
            }
        )
    print_table(pd.DataFrame(rows), digits=4)


def _time_call(function):
    """Return the result of `function()` and its wall time in seconds."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def _time_logistic_regression():
    """Return a table row with the times of tagclear's logistic regression and of scikit-learn's SAGA."""
    from sklearn.linear_model import LogisticRegression

    windows, labels = builtin.simulate_pooled_windows("H3K27me3", builtin.TRAINING_SETTINGS * 3, seed=4)
    indices = np.random.default_rng(0).permutation(len(labels))[:LOGISTIC_WINDOW_COUNT]
    features = np.hstack(list(windows.values()))[indices].astype(float)
    labels = labels[indices]

    parameters, seconds = _time_call(lambda: logistic.fit_logistic(features, labels))
    saga = LogisticRegression(solver="saga", l1_ratio=0.5, max_iter=SAGA_MAX_ITERATIONS, random_state=0)
    _, saga_seconds = _time_call(lambda: saga.fit(features, labels))

    objective = logistic.compute_objective(features, labels, *parameters)
    saga_objective = logistic.compute_objective(features, labels, saga.coef_[0], saga.intercept_[0])
    label = (
        f"logistic, {len(labels):,} windows; objective {objective:.1f} "
        f"(saga after {saga.n_iter_[0]} iterations: {saga_objective:.1f})"
    )
    return {"job": label, "seconds": seconds, "peer": saga_seconds}


def _time_quantile_normalization():
    """Return a table row with the times of tagclear's quantile normalization and of qnorm's."""
    import qnorm

    _, sample, reference = tagclear.simulate_marks(1_000_000, cell_types=1, quiet=True).tables.values()
    sample_values = np.ascontiguousarray(sample.to_numpy().T)  # (mark, region)
    reference_values = np.ascontiguousarray(reference.to_numpy().T)
    mark_indices = range(len(sample_values))

    warm_up = slice(WARM_UP_REGION_COUNT)
    qnorm.quantile_normalize(sample[warm_up].to_numpy(), target=sample_values[0, warm_up])
    make_quantile_transform(sample_values[0, warm_up])(sample_values[1, warm_up])

    def normalize_with_tagclear(mark_index):
        return make_quantile_transform(reference_values[mark_index])(sample_values[mark_index])

    def normalize_with_qnorm(mark_index):
        return qnorm.quantile_normalize(
            sample_values[mark_index, :, None], target=reference_values[mark_index]
        )

    thread_count = 2
    _, seconds = _time_call(lambda: list(map_in_threads(normalize_with_tagclear, mark_indices, thread_count)))
    _, qnorm_seconds = _time_call(lambda: list(map(normalize_with_qnorm, mark_indices)))
    return {"job": "quantile normalization, 1M × 7 (qnorm)", "seconds": seconds, "peer": qnorm_seconds}


@define_case("Two kernels beside their peers, in one process")
def measure_solvers():
    """Print the times of logistic regression and quantile normalization, and the speedup over peers."""
    timings = pd.DataFrame([_time_logistic_regression(), _time_quantile_normalization()])
    print_table(timings.assign(times_faster=timings.peer / timings.seconds), digits=2)


CASES = [measure_models, measure_atac_track, measure_solvers]
