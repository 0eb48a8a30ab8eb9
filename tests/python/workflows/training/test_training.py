"""Tests of the labelling rules, the solvers, and the training and evaluation of models."""

import json
import struct
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import tagclear
from support import (
    SIZES,
    compute_base_coverage,
    compute_step_features,
    make_fragments,
    run_command,
    run_correction,
)
from tagclear import TagclearError
from tagclear.core.genome import Genome, Intervals
from tagclear.core.marks import find_mark
from tagclear.core.model import NETWORK_FAMILIES, Model
from tagclear.core.reads import Reads
from tagclear.io.sequence import open_sequence
from tagclear.methods.patty.features import WindowFeatureExtractor
from tagclear.methods.patty.predict import make_predictor
from tagclear.options import defaults
from tagclear.workflows.training import builtin, families, labels, logistic

TWO_BIT_SIGNATURE = 0x1A412743
TWO_BIT_ACGT = 0b10011100


def make_label_evidence(**overrides):
    """Return evidence for 500 bins, all in peaks. `overrides` maps an array's name to {bin index: value}.

    Gene 0 is silent, at bins 100–109. Gene 1 is highly expressed, at bins 300–309.
    """
    arrays = {
        "peak_fraction": np.ones(500),
        "min_read_count": np.full(500, 5),
        "max_opposing_count": np.zeros(500),
        "is_opposing_peak": np.zeros(500, bool),
    }
    for name, value_by_bin in overrides.items():
        arrays[name][list(value_by_bin)] = list(value_by_bin.values())
    genes = Intervals(
        np.zeros(3, int), np.array([20_000, 60_000, 90_000]), np.array([22_000, 62_000, 92_000])
    )
    grid = Genome({"chr1": 100_000}).make_grid()
    return labels.LabelEvidence(grid, genes=genes, tss=genes.start, expression=np.array([0, 50, 2]), **arrays)


def find_labelled_bins(rule_or_mark, evidence):
    """Return the indices of the true bins and of the false bins under the rule for `rule_or_mark`."""
    rule = find_mark(rule_or_mark).label_rule or rule_or_mark
    label_filters = labels.LABEL_RULES[rule](evidence)
    return [np.flatnonzero(labels.apply_filters(filters).mask).tolist() for filters in label_filters]


@pytest.mark.parametrize("rule_or_mark", ["H3K27me3", "repressive"])
def test_repressive_rule_labels_silent_genes_true(rule_or_mark):
    evidence = make_label_evidence(
        peak_fraction={95: 0.8, 96: 14 / 17, 301: 0},
        max_opposing_count={100: 1},
        is_opposing_peak=dict.fromkeys([294, 295, 301, 309, 310, 455], True),
    )
    assert find_labelled_bins(rule_or_mark, evidence) == [[96, 97, 98, 99, *range(101, 110)], [295, 309]]


@pytest.mark.parametrize("rule_or_mark", ["H3K27ac", "active"])
def test_active_rule_labels_expressed_genes_true(rule_or_mark):
    evidence = make_label_evidence(
        peak_fraction={309: 0, 105: 0},
        max_opposing_count={300: 1},
        is_opposing_peak=dict.fromkeys([94, 95, 105, 305], True),
    )
    assert find_labelled_bins(rule_or_mark, evidence) == [[295, 296, *range(304, 309)], [95]]


def test_heterochromatin_rule_labels_bins_far_from_expressed_genes_true():
    evidence = make_label_evidence(
        peak_fraction={0: 0}, min_read_count={1: 4}, max_opposing_count={2: 5, 250: 5, 251: 4, 359: 9}
    )
    assert find_labelled_bins("H3K9me3", evidence) == [[*range(3, 250), *range(360, 500)], [250, 359]]


def test_windows_match_per_base_coverage(cuttag):
    chrom_fragments = cuttag[cuttag.chrom == "chr1"]
    chrom_size = SIZES["chr1"]
    reads = Reads(
        chrom_fragments.start.to_numpy(np.int32),
        chrom_fragments.end.to_numpy(np.int32),
        np.zeros(len(chrom_fragments), np.int8),
        np.empty(0, np.int32),
    )
    coverage = compute_base_coverage(chrom_fragments, chrom_size)
    for bins in (np.array([0, 1, 77, 150]), np.array([60, 61])):
        expected = [compute_step_features(coverage, 200 * bin_index) for bin_index in bins]
        np.testing.assert_allclose(
            WindowFeatureExtractor(reads, chrom_size).compute_features(bins), expected, atol=1e-5
        )


@pytest.mark.filterwarnings("ignore")
def test_logistic_solver_matches_saga_optimum():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    features = rng.gamma(1, size=(600, 1)) + rng.normal(size=(600, 30))
    targets = features[:, :3].sum(axis=1) + rng.normal(size=600) > 3
    saga = LogisticRegression(solver="saga", l1_ratio=0.5, tol=1e-9, max_iter=10_000).fit(features, targets)
    weights, intercept = logistic.fit_logistic(features, targets)
    np.testing.assert_allclose([*weights, intercept], [*saga.coef_[0], *saga.intercept_], atol=1e-3)


@pytest.mark.parametrize("family", ["forest", "boosting"])
def test_serialized_trees_match_scikit_learn_predictions(family):
    features = np.random.default_rng(0).normal(size=(900, 100)).astype(np.float32)
    fit = families.fit_trees(family, features[:300], features[:300, 4] > 0.5, seed=0, threads=1)
    model = Model("x", {}, fit.intercept, family=family, inputs=("cuttag",), parameters=fit.parameters)
    expected = fit.estimator.predict_proba(features)[:, 1]
    np.testing.assert_allclose(make_predictor(model, 2)({"cuttag": features}), expected, atol=1e-9)


def test_each_chromosome_is_assigned_to_one_fold():
    chrom = np.random.default_rng(0).integers(0, 22, 2000)
    folds = families.assign_chromosome_folds(chrom)
    assert set(folds) == set(range(5))
    assert len(set(zip(chrom, folds, strict=True))) == 22


def test_fasta_and_2bit_produce_same_one_hot_encoding(write):
    fasta_path = write("g.fa", ">1\n" + "ACgt" * 30 + "\n" + "ACgt" * 30 + "\n")
    two_bit_content = (
        struct.pack("<4I", TWO_BIT_SIGNATURE, 0, 1, 0)
        + b"\x011"
        + struct.pack("<5I", 22, 240, 0, 0, 0)
        + bytes([TWO_BIT_ACGT] * 60)
    )
    expected = np.zeros((400, 4))
    expected[:240] = np.tile(np.eye(4), (60, 1))
    for path in (fasta_path, write("g.2bit", two_bit_content)):
        encoded = open_sequence(path).encode_one_hot("chr1", np.arange(2))
        np.testing.assert_array_equal(encoded, expected.reshape(2, 800))
    assert not fasta_path.with_suffix(".fa.fai").exists()


class TrainingInputs(NamedTuple):
    """The `directory` of a simulated H3K27me3 library, and the options that a labelling rule requires."""

    directory: Path
    rule_options: dict[str, Path]


@pytest.fixture(scope="module")
def training_inputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("training")
    for mark in ("H3K27me3", "H3K27ac"):
        tagclear.simulate_bulk(mark, bias=4, seed=2, out=root / mark, quiet=True)
    directory = root / "H3K27me3"
    rule_options = {
        "opposing": root / "H3K27ac/cuttag.bed.gz",
        "annotation": directory / "genes.bed",
        "expression": directory / "expression.tsv",
    }
    return TrainingInputs(directory, rule_options)


def test_rule_trained_model_separates_signal_from_bias(training_inputs, tmp_path):
    directory, rule_options = training_inputs
    cuttag = directory / "cuttag.bed.gz"
    atac = directory / "atac.bed.gz"
    model_directory = tmp_path / "model"
    rule_flags = [word for name, path in rule_options.items() for word in (f"--{name}", path)]
    process = run_command(
        "train", cuttag, "--atac", atac, "--mark", "H3K27me3", *rule_flags, "-o", model_directory
    )
    assert process.returncode == 0, process.stderr
    assert pd.read_csv(model_directory / "metrics.tsv", sep="\t").auroc[0] >= 0.95

    result = tagclear.correct_bulk(
        cuttag, atac, model=model_directory / "model.json", out=tmp_path / "out", quiet=True
    )
    score_track = tmp_path / "out/score.bw"
    marked_scores = tagclear.count_regions([score_track], directory / "marked.bed", quiet=True).table.score
    bias_scores = tagclear.count_regions([score_track], directory / "bias_only.bed", quiet=True).table.score
    assert marked_scores.mean() > 0.8
    assert bias_scores.mean() < 0.3

    options = rule_options | {"macs_peaks": result.peaks, "quiet": True}
    model_report = tagclear.evaluate_model(cuttag, atac, model=model_directory, **options)
    model_metrics = model_report.metrics.set_index("signal")
    assert (model_metrics.loc["score"] < model_metrics.loc["raw"]).all()
    assert model_metrics.expression["macs"] < -0.5
    track_report = tagclear.evaluate_model(cuttag, score=score_track, out=tmp_path / "evaluation", **options)
    np.testing.assert_allclose(track_report.metrics.set_index("signal"), model_metrics, atol=1e-3)


def test_insufficient_labels_error_lists_count_after_each_filter(training_inputs):
    directory, rule_options = training_inputs
    with pytest.raises(TagclearError, match=r"false bins: [\d,]+ in a peak, 0 on a highly expressed gene"):
        tagclear.train_model(
            directory / "cuttag.bed.gz",
            directory / "atac.bed.gz",
            "H2AK119ub",
            rule="repressive",
            candidates=directory / "marked.bed",
            quiet=True,
            **rule_options,
        )


def make_random_fasta(chrom_sizes, seed):
    """Return the text of a FASTA file with uniformly random bases and the lengths in `chrom_sizes`."""
    rng = np.random.default_rng(seed)
    sequences = {name: "".join(rng.choice(list("ACGT"), size)) for name, size in chrom_sizes.items()}
    return "".join(f">{name}\n{sequence}\n" for name, sequence in sequences.items())


@pytest.mark.parametrize("family", defaults.FAMILIES)
def test_each_family_trains_saves_loads_and_scores(family, tmp_path, write):
    if family in NETWORK_FAMILIES and find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")
    chrom_sizes = {"chr1": 20_000, "chr2": 20_000}
    cuttag = make_fragments(1500, 1, chrom_sizes)
    igg = make_fragments(300, 2, chrom_sizes)
    atac = make_fragments(3000, 3, chrom_sizes).query("start > 10_000")
    fasta_path = write("g.fa", make_random_fasta(chrom_sizes, seed=0))
    options = {"igg": igg, "sequence": fasta_path, "genome": chrom_sizes, "threads": 1}
    result = tagclear.train_model(
        cuttag,
        atac,
        "H3K27me3",
        true_regions=pd.DataFrame({"chrom": list(chrom_sizes), "start": 1000, "end": 9000}),
        false_regions=pd.DataFrame({"chrom": list(chrom_sizes), "start": 11_000, "end": 19_000}),
        families=[family],
        features=["cuttag+atac+igg+sequence"],
        out=tmp_path / "model",
        quiet=True,
        **options,
    )
    model_path = tmp_path / "model/model.json"
    bins = run_correction(cuttag, atac, model=model_path, **options).bins
    np.testing.assert_array_equal(
        bins.score, run_correction(cuttag, atac, model=result.model, **options).bins.score
    )
    true_mean_score = bins.query("1000 <= start < 9000").score.mean()
    false_mean_score = bins.query("11_000 <= start < 19_000").score.mean()
    assert true_mean_score > false_mean_score + 0.2
    with pytest.raises(TagclearError, match="also reads igg"):
        run_correction(cuttag, atac, model=result.model)
    if family == "forest":
        content = json.loads(model_path.read_text())
        content["channels"] = ["cuttag"]
        with pytest.raises(TagclearError, match="trees are damaged"):
            tagclear.load_model(write("bad.json", json.dumps(content)))


def test_window_scoring_matches_linear_fast_path(cuttag, atac):
    linear = tagclear.load_model("builtin", "H3K27ac")
    windowed = Model(linear.mark, {}, linear.intercept, inputs=linear.channels, parameters=linear.weights)
    windowed_scores = run_correction(cuttag, atac, model=windowed).bins.score
    linear_scores = run_correction(cuttag, atac, model=linear).bins.score
    np.testing.assert_allclose(windowed_scores, linear_scores, atol=1e-5)


def test_builtin_provenance_matches_recomputed_held_out_metrics():
    model = tagclear.load_model("builtin", "H3K27ac")
    assert not set(builtin.TRAINING_SETTINGS) & set(builtin.HELD_OUT_SETTINGS)
    metrics = builtin.compute_separation_metrics(
        model, *builtin.simulate_pooled_windows("H3K27ac", builtin.HELD_OUT_SETTINGS, seed=2)
    )
    assert metrics == pytest.approx(model.provenance["held_out"], abs=2e-3)
