"""Tests of each stage of the bias model, on inputs with a known expected result."""

import ast

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import nbinom

from support import ROOT
from tagclear.core.background import BINS_PER_TILE, Background
from tagclear.core.marks import find_mark
from tagclear.core.regression import fit_nonnegative_poisson
from tagclear.methods.bias import evidence, mixture
from tagclear.methods.bias.estimate import BiasInput, estimate_bias, fit_sites
from tagclear.methods.bias.fit import assign_strata, calibrate_strata, sample_training_sites
from tagclear.methods.bias.parameters import DEFAULT_PARAMETERS as PARAMETERS
from tagclear.methods.bias.power_law import fit_power_law
from tagclear.methods.bias.profile import compute_profile, make_kernel_basis
from tagclear.methods.bias.removal import compute_signal_fraction
from tagclear.methods.bias.sites import SiteCounts, Sites
from tagclear.methods.bias.tracks import AccessibilityTrack, detect_sites, make_listed_track
from tagclear.methods.bias.undetected import remove_undetected_bias

RATES = mixture.make_rate_grid(500, PARAMETERS)


def make_flat_background(rate, bin_count):
    """Return a constant background of `rate` reads per bin that covers `bin_count` bins."""
    return Background(np.full(bin_count // BINS_PER_TILE + 1, rate, np.float32))


def make_sites(core_bins, offsets, flank_bins=3):
    """Return the sites whose cores are the bin indices `core_bins`, on chromosomes with `offsets`."""
    track = make_listed_track(np.isin(np.arange(offsets[-1]), core_bins))
    return Sites.from_tracks([track], np.array(offsets), flank_bins)


def make_counts(core, flank, background=1.0):
    """Return site counts with the reads `core` and `flank`, in 3 core bins and 6 flank bins per site.

    `background` is the expected read count of one core.
    """
    ones = np.ones(len(core))
    return SiteCounts(
        np.array(core, float),
        np.array(flank, float),
        background * ones,
        2 * background * ones,
        3 * ones,
        6 * ones,
    )


def test_detected_track_includes_shoulder_bins_but_its_core_excludes_them():
    counts = np.ones(100, np.float32)
    counts[50] = 201
    counts[54:57] = 9
    track = detect_sites(counts, np.array([0, 100]), make_flat_background(1, 100), True, PARAMETERS)
    assert track.core_bins.tolist() == [49, 50, 51]
    assert track.heights[np.isin(track.bins, [50, 55])].tolist() == [200, 8]
    assert not track.is_shallow


def test_flanks_are_truncated_at_core_midpoints_and_chromosome_ends():
    sites = make_sites([1, 2, 7, 19, 20], [0, 20, 40])
    assert np.array([sites.start, sites.core_start, sites.core_stop, sites.stop]).T.tolist() == [
        [0, 1, 3, 5],
        [5, 7, 8, 11],
        [16, 19, 20, 20],
        [20, 20, 21, 24],
    ]


@given(st.integers(0, 1000))
def test_zone_sums_and_profiles_equal_the_direct_computation(seed):
    rng = np.random.default_rng(seed)
    sites = make_sites(rng.choice(300, 25, replace=False), [0, 120, 300])
    values = rng.random(300).astype(np.float32)
    core, flank = sites.sum_zones(values[sites.bins])
    assert core == pytest.approx(
        [values[bins].sum() for bins in map(slice, sites.core_start, sites.core_stop, strict=True)]
    )
    assert core + flank == pytest.approx(
        [values[bins].sum() for bins in map(slice, sites.start, sites.stop, strict=True)]
    )
    bins = np.flatnonzero(values > 0.8)
    kernel = make_kernel_basis(True, PARAMETERS)[-1]
    profile = compute_profile([AccessibilityTrack(bins, bins, values[bins])], kernel[None], sites)
    np.testing.assert_allclose(
        profile, np.convolve(values * (values > 0.8), kernel, "same")[sites.bins], atol=1e-5
    )


def test_the_regression_recovers_its_coefficients_and_ignores_rows_without_weight():
    rng = np.random.default_rng(0)
    features = rng.gamma(0.5, size=(4, 40_000)) * [[1], [1], [1], [0]]
    counts = rng.poisson(0.5 + np.array([2, 0, 0.7, 0]) @ features).astype(float)
    weights = np.arange(40_000) % 2 * 1.0
    counts[weights == 0] = 1000
    assert fit_nonnegative_poisson(counts, np.full(40_000, 0.5), features, weights) == pytest.approx(
        [2, 0, 0.7, 0], abs=0.05
    )


def test_likelihood_equals_the_negative_binomial_divided_by_its_maximum():
    counts = np.array([0.0, 3, 40])
    means = np.array([2.0, 0.5, 55])
    expected = nbinom.pmf(counts, 6, 6 / (6 + means)) / nbinom.pmf(counts, 6, 6 / (6 + counts + 1e-12))
    np.testing.assert_allclose(mixture.compute_nb_likelihood(counts, means, 6), expected, rtol=1e-6)


def test_discretized_prior_preserves_the_means_and_the_zero_fraction():
    means = np.array([2.0, 30.0])
    weights = mixture.BiasPrior(means, 0.5, 0.25).discretize(RATES)
    assert weights.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert weights[:, 0] == pytest.approx(0.25, abs=1e-5)
    assert weights @ RATES == pytest.approx(means, rel=0.04)


def test_the_state_weights_are_the_fractions_of_separate_populations():
    likelihood = np.repeat(np.eye(3), [700, 300, 0], axis=0)
    assert mixture.fit_state_weights(likelihood, np.full(3, 1 / 3)) == pytest.approx([0.7, 0.3, 0], abs=1e-3)


@pytest.mark.parametrize(("exponent", "log_sd", "closed_fraction"), [(0.9, 0.5, 0), (0.3, 1.0, 0.5)])
def test_the_power_law_is_recovered(exponent, log_sd, closed_fraction):
    rng = np.random.default_rng(0)
    log_accessibility = rng.normal(size=4000)
    open_means = np.exp(2 + exponent * log_accessibility) / (1 - closed_fraction)
    rates = open_means * rng.lognormal(-(log_sd**2) / 2, log_sd, 4000) * (rng.random(4000) >= closed_fraction)
    counts = rng.negative_binomial(10, 10 / (10.3 + rates)).astype(float)
    likelihood = mixture.compute_nb_likelihood(counts[:, None], 0.3 + RATES, 10).astype(np.float32)
    fitted = fit_power_law(likelihood, np.zeros(4000), log_accessibility, RATES, PARAMETERS).compute_mean()
    assert fitted == pytest.approx((log_sd, closed_fraction, exponent, 2), abs=0.1)


def test_ties_share_a_stratum_and_strata_have_equal_sample_sizes():
    assert not assign_strata(np.ones(500), PARAMETERS).any()
    assert np.bincount(assign_strata(np.arange(200.0), PARAMETERS)).tolist() == [100, 60, 40]
    strata = assign_strata(np.arange(100_000.0), PARAMETERS)
    assert np.bincount(strata[sample_training_sites(strata, PARAMETERS)]).tolist() == [1250] * 4


def test_calibration_matches_the_excess_at_unmarked_sites_only():
    counts = make_counts([21] * 500 + [1000] * 500, [0] * 1000)
    p_unmarked = np.repeat([1.0, 0.0], 500)
    factors = calibrate_strata(counts, np.full(1000, 10.0), p_unmarked, np.zeros(1000, int), PARAMETERS)
    assert factors == pytest.approx([2], rel=0.01)


def test_core_bias_fraction_equals_the_posterior_and_peaks_at_the_profile_maximum():
    sites = make_sites([10, 11, 12], [0, 30])
    counts = np.zeros(30, np.float32)
    counts[10:13] = [2, 40, 8]
    profile = np.array([0, 0.1, 0.5, 2, 6, 2, 0.5, 0.1, 0], np.float32)
    posterior = mixture.Posterior(np.empty(0), np.array([0.4]), np.array([0.2]))
    signal_fraction = compute_signal_fraction(counts, sites, profile, posterior)
    assert counts @ signal_fraction == pytest.approx(30, abs=0.1)
    assert signal_fraction.argmin() == 11
    assert np.flatnonzero(signal_fraction < 1).tolist() == list(range(8, 15))


@pytest.mark.parametrize(
    ("mark", "flank", "marked_flank", "is_separated", "probability"),
    [
        ("H3K27ac", 6, 202, True, 1),
        ("H3K27ac", 6, 102, True, 0),
        ("H3K27ac", 6, 202, False, 0),
        ("H3K27ac", 3, 102, False, 1),
        ("H3K27me3", 6, 102, False, 1),
        ("H3K27me3", 18, 202, True, 0),
    ],
)
def test_bias_must_be_narrow_and_for_an_active_mark_narrower_than_its_peaks(
    mark, flank, marked_flank, is_separated, probability
):
    counts = make_counts([21] * 200 + [201] * 50, [flank] * 200 + [marked_flank] * 50)
    p_unmarked = np.repeat([1.0, 0.0], [200, 50])
    max_ratio = evidence.compute_max_flank_ratio(
        counts, p_unmarked, is_separated, find_mark(mark), False, PARAMETERS
    )
    assert evidence.compute_shape_probability(counts, p_unmarked, max_ratio, PARAMETERS) == pytest.approx(
        probability, abs=0.01
    )


def test_subtraction_uses_mean_log_odds_with_a_higher_threshold_for_active_marks():
    assert evidence.is_bias_proven([10, 10, -1], find_mark("H3K27ac"), PARAMETERS)
    assert not evidence.is_bias_proven([4, 0], find_mark("H3K27ac"), PARAMETERS)
    assert evidence.is_bias_proven([4, 0], find_mark("H3K27me3"), PARAMETERS)


@pytest.mark.parametrize("is_open", [True, False])
def test_isolated_spikes_are_removed_only_if_their_pooled_proxy_reads_are_enriched(is_open):
    spikes = np.arange(100, 4000, 100)
    counts = np.zeros(5000, np.float32)
    counts[spikes] = 20
    counts[4400:4600] = 3  # a domain
    proxy = np.zeros(5000, np.float32)
    proxy[spikes] = is_open
    background = make_flat_background(0.02, 5000)
    track = make_listed_track(np.arange(5000) == 4900)._replace(library=(proxy, background))
    signal_fraction = np.ones(5000, np.float32)
    remove_undetected_bias(counts, np.array([0, 5000]), background, [track], signal_fraction, PARAMETERS)
    assert signal_fraction[spikes] == pytest.approx(0 if is_open else 1, abs=0.01)
    assert (signal_fraction[4400:4600] == 1).all()


def draw_from_model(kernel_index, mark):
    """Return a simulated `BiasInput` with 2,000 sites, and its true bias fraction.

    The bias is smoothed by the basis kernel at `kernel_index`. A quarter of the sites lie in a domain.
    """
    rng = np.random.default_rng(0)
    bin_count = 100_000
    offsets = np.array([0, bin_count])
    atac = np.zeros(bin_count, np.float32)
    atac[25::50] = rng.lognormal(5, 0.8, 2000)
    bias = 0.1 * np.convolve(atac, make_kernel_basis(True, PARAMETERS)[kernel_index], "same")
    counts = rng.poisson(0.1 + bias + 2 * (np.arange(bin_count) % 200 < 50)).astype(np.float32)
    background = make_flat_background(0.1, bin_count)
    track = detect_sites(atac, offsets, background, True, PARAMETERS)
    data = BiasInput(counts, offsets, background, 0.1 * bin_count, [track], True, find_mark(mark))
    return data, bias.sum() / counts.sum()


@pytest.mark.parametrize(("kernel_index", "tolerance"), [(0, 0.05), (1, 0.05), (2, 0.1)])
def test_the_fit_converges_to_the_width_and_amount_of_the_bias(kernel_index, tolerance):
    """The widest kernel puts nearly half of the bias in the flanks, where it is less well determined."""
    data, true_fraction = draw_from_model(kernel_index, "H3K27me3")
    fit = fit_sites(data, Sites.from_tracks(data.tracks, data.offsets, 10), PARAMETERS)
    assert fit.result.has_converged
    assert fit.result.model.profile_weights.argmax() == kernel_index
    assert fit.p_unmarked.mean() == pytest.approx(0.75, abs=0.02)
    estimate = estimate_bias(data)
    assert estimate.fraction == pytest.approx(true_fraction, rel=tolerance)
    assert estimate.low < true_fraction < estimate.high


def test_subtract_argument_overrides_the_library_evidence():
    data, _ = draw_from_model(0, "H3K27me3")
    estimate = estimate_bias(data, subtract=False)
    assert estimate.signal_fraction is None
    assert estimate.log_odds > 0
    assert "other libraries of this mark" in estimate.get_verdict()


def is_constant_definition(node):
    """Return True if the AST `node` is an assignment to upper-case names only."""
    return isinstance(node, ast.Assign) and all(
        name.id.isupper() for name in ast.walk(node.targets[0]) if isinstance(name, ast.Name)
    )


@pytest.mark.parametrize("package", ["bias", "peaks"])
def test_numeric_literals_are_named_constants(package):
    """0, 1 and 2 occur in indices and formulas. Any other number must have a name."""
    paths = [
        path
        for path in (ROOT / "python/tagclear/methods" / package).glob("*.py")
        if path.stem != "parameters"
    ]
    assert len(paths) > 5
    unnamed = [
        (path.name, node.lineno, node.value)
        for path in paths
        for statement in ast.parse(path.read_text()).body
        if not is_constant_definition(statement)
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant) and type(node.value) in (int, float) and node.value not in (0, 1, 2)
    ]
    assert unnamed == []
