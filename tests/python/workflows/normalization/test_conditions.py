"""Normalization must preserve units, zeros, and true changes between conditions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tagclear
from planted import compute_domain_changes, get_conditions, simulate_binned_rpm
from support import SHARED, make_marks_frame, needs_shared, run_command
from tagclear import TagclearError
from tagclear.options import defaults

SAMPLES, TRUTH = simulate_binned_rpm(1, replicates=2)
SMALL_SAMPLES = {name: table[:2500] for name, table in SAMPLES.items()}
GROUPS = get_conditions(SAMPLES)
VERSION_1_DIRECTORY = Path(__file__).parent / "saved"


def normalize_samples(samples, reference=None, **options):
    return tagclear.normalize_marks(samples, reference, **{"k": 12, "quiet": True} | options)


def scale_samples(samples, factor):
    return {name: table * factor for name, table in samples.items()}


def compute_median_changes(samples, truth):
    """Return the median measured log2 change of the lost, unchanged and gained domains."""
    return compute_domain_changes(samples, truth).groupby("change").found.median().to_numpy()


@pytest.mark.parametrize("method", defaults.METHODS)
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_output_is_scale_equivariant_and_preserves_zeros(method, groups):
    expected = normalize_samples(SMALL_SAMPLES, method=method, groups=groups)
    is_zero = sum(SMALL_SAMPLES.values()).to_numpy() == 0
    assert is_zero.mean() > 0.03
    for factor in (1e-7, 1e4):
        actual = normalize_samples(scale_samples(SMALL_SAMPLES, factor), method=method, groups=groups)
        for name in SMALL_SAMPLES:
            np.testing.assert_allclose(actual[name] / factor, expected[name], rtol=0.01, atol=1e-5)
            assert not actual[name].to_numpy()[is_zero].any()


def test_output_has_the_reference_units_of_each_mark():
    reference = SMALL_SAMPLES["control_1"] * [1e-3, 1, 1e5]
    result = normalize_samples({"x": SMALL_SAMPLES["control_2"] * 7}, reference)["x"]
    np.testing.assert_allclose(result.mean(), reference.mean(), rtol=0.1)
    assert ((SMALL_SAMPLES["control_2"] > 0) | (result == 0)).all(axis=None)


def test_extreme_outlier_does_not_affect_other_regions():
    with_outlier = SAMPLES["control_2"].copy()
    with_outlier.iloc[0, 0] = 1e6
    expected = normalize_samples({"x": SAMPLES["control_2"]}, SAMPLES["control_1"])["x"][1:]
    actual = normalize_samples({"x": with_outlier}, SAMPLES["control_1"])["x"][1:]
    assert (actual - expected).abs().mean(axis=None) < 0.01 * expected.mean(axis=None)


def test_measures_and_matrix_peaks_are_scale_invariant():
    def compute_tables(factor):
        samples = scale_samples(SMALL_SAMPLES, factor)
        evaluation = tagclear.evaluate_normalization(samples, groups=GROUPS, quiet=True)
        comparison = tagclear.compare_normalizations(
            samples, methods="jmnorm", k=5, groups=GROUPS, quiet=True
        )
        return [
            evaluation.metrics.set_index("method"),
            comparison.metrics.set_index("method"),
            tagclear.call_matrix_peaks(samples["control_1"], quiet=True).table,
            tagclear.call_matrix_peaks(samples["control_1"], samples["treated_1"], top=50, quiet=True).table,
        ]

    for downscaled, upscaled in zip(compute_tables(1e-7), compute_tables(1e4), strict=True):
        np.testing.assert_allclose(downscaled, upscaled, rtol=0.01, atol=1e-4)


def test_regional_changes_are_preserved_without_groups():
    input_changes = compute_median_changes(SAMPLES, TRUTH)
    output_changes = compute_median_changes(normalize_samples(SAMPLES), TRUTH)
    retained_fractions = output_changes / input_changes
    assert retained_fractions[[0, 2]].min() >= 0.8


@pytest.mark.parametrize(
    "options",
    [
        {"lost": 0.1, "gained": 0.1},
        {"lost": 0.6, "gained": 0},
        {"lost": 0, "gained": 0.6},
        {"lost": 0.6, "gained": 0, "reads": 0.3},
        {"lost": 0, "gained": 0, "reads": 0.3, "replicates": 1},
    ],
)
def test_conditions_are_scaled_by_invariant_regions(options):
    samples, truth = simulate_binned_rpm(2, **{"replicates": 2, "fold": 4} | options)
    result = normalize_samples(samples, groups=get_conditions(samples))
    # A domain's signal is 20 times the background, which does not change.
    expected_changes = np.log2((20 * 2 ** np.unique(truth.change) + 1) / 21)
    np.testing.assert_allclose(compute_median_changes(result, truth), expected_changes, atol=0.2)
    assert "assumed not to have changed" in result.summary["decisions"][-1]


def test_global_loss_is_scaled_by_the_background_with_a_warning():
    samples, truth = simulate_binned_rpm(3, lost=1, gained=0, fold=8, replicates=2)
    result = normalize_samples(samples, groups=GROUPS)
    assert compute_median_changes(result, truth)[0] < -2.3
    assert "the background is assumed not to have changed" in result.summary["warnings"][0]
    single_reference_result = normalize_samples(samples, groups=GROUPS, single_reference=True)
    assert abs(compute_median_changes(single_reference_result, truth)[0]) < 0.75


def test_two_equal_modes_produce_an_ambiguity_warning():
    peaks = pd.DataFrame({"A": np.random.default_rng(0).lognormal(0, 0.2, 2000)})
    result = normalize_samples({"a": peaks, "b": peaks.mul([1, 2.5] * 1000, axis=0)}, groups=["x", "y"])
    assert "another set of regions fits about equally well" in result.summary["warnings"][0]


def test_summary_scale_factors_reproduce_the_result():
    expected = normalize_samples(SMALL_SAMPLES, groups=GROUPS)
    actual = normalize_samples(SMALL_SAMPLES, groups=GROUPS, scale_factors=expected.summary["scale_factors"])
    pd.testing.assert_frame_equal(actual["treated_2"], expected["treated_2"])


def test_scale_factors_set_the_level_of_only_the_named_mark(tmp_path):
    without_factors = normalize_samples(SMALL_SAMPLES, groups=GROUPS)
    arguments = []
    for name, table in SMALL_SAMPLES.items():
        table.to_csv(tmp_path / f"{name}.csv")
        factor = (0.25 if "treated" in name else 1) / table.H3K27ac.mean()
        arguments += ["--group", f"{name}={GROUPS[name]}", "--scale-factor", f"{name}=h3k27ac:{factor}"]
    input_paths = sorted(tmp_path.glob("*.csv"))
    process = run_command("normalize", *input_paths, *arguments, "--k", 12, "-o", tmp_path / "out")
    assert "Scale factors set the level of H3K27ac in treated" in process.stderr
    control = pd.read_table(tmp_path / "out/control_2.tsv", index_col=0)
    treated = pd.read_table(tmp_path / "out/treated_2.tsv", index_col=0)
    assert treated.H3K27ac.mean() / control.H3K27ac.mean() == pytest.approx(0.25, rel=0.05)
    np.testing.assert_allclose(treated.H3K27me3, without_factors["treated_2"].H3K27me3, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale_factors": {"control_1": 2}}, "but not in control_2, treated_1, treated_2"),
        ({"scale_factors": {"nobody": 2}}, "names nobody"),
        ({"scale_factors": dict.fromkeys(SAMPLES, 0)}, "must be a positive number"),
        ({"scale_factors": {name: {"CTCF": 1} for name in SAMPLES}}, "names CTCF"),
        ({"scale_factors": dict.fromkeys(SAMPLES, 1), "protocol": "paper"}, "would undo their scale factors"),
        ({"scale_factors": [1, 2]}, "requires a dict"),
    ],
)
def test_invalid_scale_factors_are_rejected(options, message):
    with pytest.raises(TagclearError, match=message):
        normalize_samples(SMALL_SAMPLES, **options)


def test_condition_scaling_is_independent_of_input_order_and_thread_count():
    samples, _ = simulate_binned_rpm(4, replicates=2, reads=0.3)
    shuffled = {
        name: table.sample(frac=1, random_state=len(name)).iloc[:, ::-1] for name, table in samples.items()
    }
    expected = normalize_samples(samples, groups=GROUPS, threads=1)
    actual = normalize_samples(shuffled, groups=GROUPS, threads=3)
    pd.testing.assert_frame_equal(actual["treated_1"], expected["treated_1"], check_like=True, atol=1e-6)


@pytest.mark.parametrize("groups", [None, ["x", "x"]])
def test_normalization_adds_no_noise_to_a_concordant_mark(groups):
    rng = np.random.default_rng(0)
    truth = make_marks_frame(1, 4000) + 0.01
    samples = {
        name: truth * rng.lognormal(0, [0.01, 0.6, 0.6], truth.shape) * truth ** [0, exponent, -exponent]
        for name, exponent in (("a", 0.3), ("b", -0.3))
    }

    def compute_replicate_r2(tables):
        details = tagclear.evaluate_normalization(dict(tables), groups=["x", "x"], quiet=True).details
        return details.query("measure == 'replicate_r2'").value.to_numpy()

    input_r2 = compute_replicate_r2(samples)
    output_r2 = compute_replicate_r2(normalize_samples(samples, groups=groups))
    assert output_r2[0] > input_r2[0] - 0.001
    assert (output_r2[1:] > input_r2[1:] + 0.02).all()


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_saved_reference_reproduces_the_result(groups, tmp_path):
    expected = normalize_samples(SMALL_SAMPLES, groups=groups)
    actual = normalize_samples(SMALL_SAMPLES, expected.save(tmp_path), groups=groups)
    pd.testing.assert_frame_equal(actual["treated_1"], expected["treated_1"])
    with pytest.raises(TagclearError, match="protocol=units"):
        normalize_samples(SMALL_SAMPLES, tmp_path, protocol="paper")


@pytest.mark.parametrize("kind", ["prepared", "unprepared", "baseline"])
@pytest.mark.parametrize("method", ["jmnorm", "qtnorm"])
def test_version_1_reference_reproduces_its_saved_results(kind, method):
    """The references and the expected results were saved by tagclear 0.1.0."""
    frame = make_marks_frame(3, 120)
    samples = {"x": frame.where(frame > 0.3, 0), "y": make_marks_frame(1, 120)}
    reference_path = VERSION_1_DIRECTORY / f"{kind}.npz"
    actual = normalize_samples(samples, reference_path, method=method, k=3, groups=["p", "q"])["x"]
    expected = np.load(VERSION_1_DIRECTORY / "results.npz")[f"{kind} {method}"]
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@needs_shared
def test_real_global_loss_is_preserved_relative_to_control_peaks():
    counts = pd.read_table(SHARED / "conditions/brundle_ER_CTCF.counts.tsv")
    names = ["1a", "2a", "3a", "1b", "2b", "3b"]
    samples = {name: counts[name].to_frame("ChIP") for name in names}
    result = normalize_samples(samples, groups=[name[1] for name in names], k=None)

    def sum_by_peak_set(replicate_names):
        return sum(result[name].ChIP for name in replicate_names).groupby(counts.set).sum()

    log2_change = np.log2(sum_by_peak_set(names[3:]) / sum_by_peak_set(names[:3]))
    assert pytest.approx(-1.8, abs=0.3) == log2_change.ER - log2_change.CTCF
    assert abs(log2_change.CTCF) < 0.3


@needs_shared
def test_jmnorm_has_the_lowest_correlation_error_on_roadmap():
    directory = SHARED / "jmnorm/roadmap"
    sample_paths = sorted(directory.glob("E???.tsv.gz"))
    result = tagclear.compare_normalizations(
        sample_paths, directory / "reference.tsv.gz", methods=defaults.METHODS[:-1], k=22, quiet=True
    )
    errors = result.metrics.set_index("method")["correlation_error"]
    assert errors.idxmin() == "jmnorm"
    assert errors.jmnorm <= errors.qtnorm / 2
