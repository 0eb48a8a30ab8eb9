"""Accuracy metrics of correction and peak calling on simulated scenarios, for tests and benchmarks."""

import numpy as np

import tagclear
from k562 import BIN_SIZE, compute_base_recall, sum_track
from tagclear.core.model import HUMAN_GENOME_SIZE
from tagclear.methods.simulation import confounders, scenarios
from tagclear.workflows.simulate.api import make_fragment_frame

BIAS_RADIUS = 1_000  # bases on each side of a site's centre; covers the wide-bias scenario too


def simulate_scenario(mark, scenario, bias, size, millions, seed):
    """Return the simulated libraries and truth tables of `scenario`, on one chromosome of `size` bases.

    The CUT&Tag fragment density equals that of `millions` million fragments on a human genome.
    """
    fragment_count = round(millions * 1e6 * size / HUMAN_GENOME_SIZE)
    options = {"bias": bias, "scenario": scenario, "genome": {"chr1": size}, "seed": seed, "quiet": True}
    return tagclear.simulate_bulk(mark, cuttag_fragments=fragment_count, **options)


def count_bins(fragments, size):
    """Return the number of fragment centres in each bin of a chromosome of `size` bases."""
    return np.bincount((fragments.start + fragments.end) // (2 * BIN_SIZE), minlength=size // BIN_SIZE)


def measure_correction(mark, scenario, bias, size, millions, seed):
    """Simulate and correct one library, and return the accuracy metrics by name.

    "bias left" is the fraction of the true bias that remains at unmarked sites, or NaN if `bias` is 0.
    "signal kept" is the corrected signal at marked open sites divided by the true signal. "covered" is True
    if the estimated interval contains the true bias fraction. "verdict" and "subtracted" are from the
    summary.
    """
    libraries = simulate_scenario(mark, scenario, bias, size, millions, seed)
    options = {"model": "builtin", "genome": {"chr1": size}, "keep_duplicates": True, "quiet": True}
    result = tagclear.correct_bulk(libraries["cuttag"], libraries["atac"], mark, peaks=False, **options)
    reads = count_bins(libraries["cuttag"], size)
    true_bias = count_bins(libraries["bias"], size)
    corrected = reads * np.nan_to_num(result.correction.signal_fraction, nan=1)
    marked = libraries["open_marked"]
    estimate = result.summary["bias"]
    measures = {
        "signal kept": sum_track(corrected, marked) / sum_track(reads - true_bias, marked),
        "verdict": estimate["verdict"],
        "subtracted": estimate["subtracted"],
        "covered": estimate["low"] <= true_bias.sum() / reads.sum() <= estimate["high"],
        "bias left": np.nan,
    }
    if bias:
        centres = (libraries["bias_only"].start + libraries["bias_only"].end) // 2
        unmarked = libraries["bias_only"].assign(start=centres - BIAS_RADIUS, end=centres + BIAS_RADIUS)
        measures["bias left"] = 1 - sum_track(reads - corrected, unmarked) / sum_track(true_bias, unmarked)
    return measures


def measure_large_domains(size, millions, has_atac, seed):
    """Return the base-level recall and precision of the peaks in a simulation of large H3K9me3 domains.

    If `has_atac`, the genome is aneuploid and ATAC is the control. Otherwise it is diploid, with no control.
    """
    scenario = "large-domains" if has_atac else "diploid-large-domains"
    libraries = simulate_scenario("H3K9me3", scenario, 1, size, millions, seed)
    atac = libraries["atac"] if has_atac else None
    peaks = tagclear.call_peaks(libraries["cuttag"], atac, "H3K9me3", genome={"chr1": size}, quiet=True).peaks
    return compute_base_recall(peaks, libraries["marked"]), compute_base_recall(libraries["marked"], peaks)


def simulate_amplified_input(genome, fragment_count, seed):
    """Return the fragments of an aneuploid input, with fivefold amplicons of several megabases."""
    rng = np.random.default_rng(seed)
    epigenome = scenarios.apply_copy_number(
        scenarios.SCENARIOS["amplified"], confounders.make_epigenome(genome, rng), rng
    )
    return make_fragment_frame(
        genome,
        confounders.draw_fragments_with_near_duplicates(
            epigenome.make_background_sources("IgG"), genome, fragment_count, rng
        ),
    )
