"""The baseline methods, matrix peaks, and the measures that compare normalizations."""

import re

import numpy as np
import pandas as pd
import pytest

import tagclear
from tagclear import TagclearError
from tagclear.core import agreement
from tagclear.methods.peaks.zscores import call_zscore_peaks
from tagclear.options import defaults
from tagclear.workflows.normalization.comparison import patterns

RNG = np.random.default_rng(0)
IS_PEAK = RNG.random((6000, 2)) < 0.05
REGION_IDS = pd.Index([f"chr1:{start}-{start + 200}" for start in range(0, 12_000_000, 2000)], name="region")
TRUTH = pd.DataFrame(RNG.uniform(0.5, 1.5, IS_PEAK.shape) * np.where(IS_PEAK, 40, 1), REGION_IDS, ["A", "B"])
IS_EXTRA_PEAK = ~IS_PEAK & (np.arange(6000) < 300)[:, None]  # true peaks that the reference lacks
WITH_EXTRA_PEAKS = TRUTH.mask(IS_EXTRA_PEAK, 45 + TRUTH)


def normalize_sample(sample, method, reference=TRUTH, **options):
    return tagclear.normalize_marks({"x": sample}, reference, method=method, quiet=True, **options)["x"]


@pytest.mark.parametrize(
    ("method", "truth", "distort", "tolerance"),
    [
        ("tsnorm", TRUTH, lambda x: x * [3, 0.2], 1e-9),
        ("tsnorm-cbg", WITH_EXTRA_PEAKS, lambda x: x * [3, 0.2], 1e-9),
        ("manorm", WITH_EXTRA_PEAKS, lambda x: 2 * x**0.8, 1e-6),
        ("s3norm", WITH_EXTRA_PEAKS, lambda x: 2 * x**0.8, 1e-5),
        ("s3norm-cross", TRUTH, lambda x: 0.3 * x**1.3, 1e-5),
        ("qtnorm", TRUTH, lambda x: np.log1p(x) + x**2, 1e-9),
        ("qtnorm-2part", TRUTH, lambda x: x + 3 * np.sqrt(x), 0.01),
    ],
)
def test_baseline_method_inverts_the_distortion_it_models(method, truth, distort, tolerance):
    shuffled = distort(truth).sample(frac=1, random_state=0)[["B", "A"]]
    normalized = normalize_sample(shuffled, method)
    np.testing.assert_allclose(normalized.loc[REGION_IDS, ["A", "B"]], truth, rtol=tolerance)


def test_harmony_reduces_a_batch_shift():
    truth = TRUTH[:1500]
    shifted = (truth + 1) * [1.3, 1.15] - 1

    def compute_log_error(sample):
        return np.abs(np.log2(sample + 1) - np.log2(truth + 1)).mean(axis=None)

    assert compute_log_error(normalize_sample(shifted, "harmony", truth)) < compute_log_error(shifted) / 2


def test_only_two_part_quantile_normalization_preserves_the_peak_count():
    def count_peaks(sample):
        return (sample > 10).sum().tolist()

    assert count_peaks(normalize_sample(WITH_EXTRA_PEAKS, "qtnorm-2part")) == count_peaks(WITH_EXTRA_PEAKS)
    assert count_peaks(normalize_sample(WITH_EXTRA_PEAKS, "qtnorm")) == IS_PEAK.sum(axis=0).tolist()


def test_quantile_reference_equalizes_the_mark_distributions():
    skewed = TRUTH ** [1, 1.5]
    result = tagclear.normalize_marks([skewed], skewed, method="tsnorm", quantile_reference=True, quiet=True)
    quantiles_a, quantiles_b = np.quantile(result.reference.matrix.values, [0.2, 0.5, 0.99], axis=1).T
    np.testing.assert_allclose(quantiles_a, quantiles_b, rtol=0.05)


def test_quantile_normalization_matches_qnorm():
    import qnorm

    sample = pd.DataFrame(np.random.default_rng(1).lognormal(size=TRUTH.shape), REGION_IDS, TRUTH.columns)
    for mark in TRUTH:
        expected = qnorm.quantile_normalize(sample[[mark]], target=TRUTH[mark].to_numpy())
        np.testing.assert_allclose(normalize_sample(sample, "qtnorm")[mark], expected[mark])


@pytest.mark.parametrize("method", defaults.METHODS[:-1])
def test_saved_reference_applies_to_another_species_unless_shared_regions_are_required(method, tmp_path):
    saved = tagclear.normalize_marks([TRUTH], TRUTH, method="qtnorm", out=tmp_path, quiet=True).reference
    mouse = (3 * TRUTH[::2]).rename(index=lambda name: name.replace("chr1", "chr19"))
    if method in ("tsnorm-cbg", "manorm", "s3norm"):
        with pytest.raises(TagclearError, match=f"{method} requires shared regions"):
            normalize_sample(mouse, method, tmp_path / "reference.npz")
    else:
        normalized = normalize_sample(mouse, method, tmp_path / "reference.npz", k=3, prepare=False)
        np.testing.assert_allclose(normalized.median(), np.median(saved.matrix.values, axis=1), rtol=0.3)


def test_matrix_peaks_recover_the_simulated_peaks():
    assert (tagclear.call_matrix_peaks(TRUTH, quiet=True).table == IS_PEAK).all(axis=None)


def test_uniform_noise_has_no_zscore_peaks():
    assert not call_zscore_peaks(np.random.default_rng(0).uniform(size=1000)).any()


def test_top_selects_the_highest_regions():
    calls = tagclear.call_matrix_peaks(TRUTH, top=5, quiet=True).table
    assert set(REGION_IDS[calls.A == 1]) == set(TRUTH.A.nlargest(5).index)


def test_versus_calls_decreased_regions_as_minus_one():
    is_changed = (WITH_EXTRA_PEAKS != TRUTH).A
    calls = tagclear.call_matrix_peaks(TRUTH, WITH_EXTRA_PEAKS, top=is_changed.sum(), quiet=True).table
    assert (-1 * is_changed == calls.A).all()


def test_agreement_measures_match_analytic_values():
    rows = np.array([[0.0, 2, 4], [1, 3, 5], [4, 2, 0]])
    np.testing.assert_allclose(agreement.compute_correlation_matrix(rows)[0], [1, 1, -1])
    np.testing.assert_allclose(agreement.compute_r_squared_matrix(rows)[0], [1, 1 - 3 / 8, -3])
    assert agreement.compute_jaccard_index(*np.packbits([[1, 1, 1, 0], [0, 1, 1, 1]], axis=1)) == 0.5


def test_pattern_measures_distinguish_replicates_from_shifted_samples():
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.uniform(0, 100, (30, 3)), 40, axis=0)
    sample = centres + rng.normal(0, 0.01, (1200, 3))
    replicate = centres + rng.normal(0, 0.01, (1200, 3))
    assert patterns.compute_mixing_widths([sample, replicate], 0).max() < 0.1
    assert patterns.compute_mixing_widths([sample, replicate + 0.5], 0).min() > 0.9
    assert patterns.compute_robust_fraction([sample, replicate], 0) == 1
    assert patterns.compute_robust_fraction([sample, replicate + 1000], 0) == 0


def test_evaluation_matches_analytic_values():
    samples = {"a1": TRUTH, "a2": TRUTH, "b": TRUTH.assign(B=TRUTH.A)}
    groups = {"a1": "a", "a2": "a"}
    peak_starts = np.flatnonzero(IS_PEAK[:, 0]) * 2000
    peaks = pd.DataFrame({"chrom": "chr1", "start": peak_starts, "end": peak_starts + 1})
    result = tagclear.evaluate_normalization(samples, TRUTH, groups=groups, enriched_in=peaks, quiet=True)
    values = result.details.set_index(["measure", "samples", "mark"]).value
    reference_correlation = np.log2(TRUTH / TRUTH.mean() + 1).corr().A.B
    assert values["correlation_error", "a1", ""] == pytest.approx(0, abs=1e-12)
    assert values["correlation_error", "b", ""] == pytest.approx(
        (1 - reference_correlation) ** 2 / 2, rel=1e-4
    )
    assert result.metrics.loc[0, ["replicate_r2", "replicate_jaccard"]].tolist() == pytest.approx([1, 1])
    assert values["separation", "", "A"] == pytest.approx(0)
    assert values["separation", "", "B"] > 1.5
    assert values["peak_enrichment", "b", "A"] == pytest.approx(1 / IS_PEAK[:, 0].mean())


def test_expression_models_transfer_only_between_samples_on_one_scale():
    rng = np.random.default_rng(2)
    samples = {
        name: pd.DataFrame(2 ** rng.uniform(0, 4, TRUTH.shape) - 1, REGION_IDS, TRUTH.columns)
        for name in "xy"
    }
    gene_starts = np.arange(0, 12_000_000, 20_000) + 100
    genes = pd.DataFrame({"chrom": "chr1", "start": gene_starts, "end": gene_starts + 900})
    genes = genes.assign(name="g" + genes.index.astype(str), strand="+")
    expression = pd.DataFrame(
        {name: table.A[::10].to_numpy() / table.A.mean() for name, table in samples.items()}, genes.name
    )

    def compute_expression_r2(tables):
        result = tagclear.evaluate_normalization(tables, annotation=genes, expression=expression, quiet=True)
        return result.metrics.filter(like="expression").iloc[0]

    r2_by_model = compute_expression_r2(samples)
    assert len(r2_by_model) == 3
    assert r2_by_model.min() > 0.95
    assert compute_expression_r2(samples | {"y": samples["y"] * 8}).max() < 0


def test_compare_skips_inapplicable_methods(tmp_path):
    samples = {"a": TRUTH[:1200] * 3, "b": TRUTH[1200:2400] * [1, 0.5]}
    metrics = tagclear.compare_normalizations(samples, TRUTH[:1000], k=3, out=tmp_path, quiet=True).metrics
    expected_methods = ["none", "jmnorm", "tsnorm", "s3norm-cross", "qtnorm", "qtnorm-2part", "harmony"]
    assert metrics.method.tolist() == expected_methods
    report = (tmp_path / "report.html").read_text()
    best_method = metrics.set_index("method").mixing_width.idxmin()
    assert re.search(f"Best by [^<]*mixing width[^<]*: {best_method}\\.", report)
    assert (metrics.mixing_width[1:6] < metrics.mixing_width[0]).all()
    assert "manorm is skipped" in report


def test_s3norm_is_exact_on_long_heavy_tailed_marks():
    truth = pd.DataFrame({"A": np.random.default_rng(3).lognormal(0, 1.5, 300_000)})
    np.testing.assert_allclose(normalize_sample(truth**0.6, "s3norm-cross", truth), truth, rtol=1e-5)
