"""Tests of the fitted correction, against the simulator's ground truth and on real libraries."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import tagclear
from support import SHARED, format_tsv, needs_shared, run_command
from tagclear import BulkResult, TagclearError

GENOME = {"chr1": 60_000_000}
MOUSE_GENOME = {"chr1": 195_471_971}
MOUSE_DIRECTORY = SHARED / "mouse-cuttag"


class CorrectionAccuracy(NamedTuple):
    """A correction's agreement with the simulated ground truth."""

    signal_ratio: float  # corrected signal divided by true signal, at marked open sites
    residual_bias: float  # the fraction of the bias that remains at unmarked open sites


@cache
def simulate_library(mark="H3K27me3", bias=8):
    return tagclear.simulate_bulk(mark, genome=GENOME, bias=bias, seed=5, quiet=True)


def run_correction(cuttag, mark="H3K27me3", genome=GENOME, **options) -> BulkResult:
    return tagclear.correct_bulk(cuttag, mark=mark, model="builtin", genome=genome, quiet=True, **options)


def get_open_sites(simulation):
    return pd.concat([simulation["open_marked"], simulation["bias_only"]])


def sum_over_regions(values, regions):
    """Return the sum of the per-bin `values` over the 200 bp bins that overlap `regions`."""
    cumulative_sums = np.concatenate([[0], np.cumsum(values, dtype=float)])
    first_bins = regions.start // 200
    stop_bins = -(-regions.end // 200)
    return (cumulative_sums[stop_bins] - cumulative_sums[first_bins]).sum()


def compute_retained_fraction(result: BulkResult, regions):
    """Return the corrected coverage in `regions` divided by the uncorrected coverage."""
    corrected = sum_over_regions(result.get_track("corrected"), regions)
    return corrected / sum_over_regions(result.get_track("cuttag"), regions)


def measure_accuracy(simulation, result: BulkResult):
    """Return the `CorrectionAccuracy` of `result`, which must be the corrected `simulation`."""
    bias_result = tagclear.call_peaks(simulation["bias"], genome=GENOME, quiet=True)
    bias_depth = bias_result.summary["cuttag"]["kept"]
    true_bias = bias_result.get_track("cuttag") * bias_depth / result.summary["cuttag"]["kept"]
    true_signal = result.get_track("cuttag") - true_bias
    corrected = result.get_track("corrected")
    marked = simulation["open_marked"]
    unmarked = simulation["bias_only"]
    return CorrectionAccuracy(
        sum_over_regions(corrected, marked) / sum_over_regions(true_signal, marked),
        sum_over_regions(corrected - true_signal, unmarked) / sum_over_regions(true_bias, unmarked),
    )


@pytest.mark.parametrize("mark", ["H3K27me3", "H3K27ac", "H3K4me3"])
def test_correction_with_atac_removes_bias_and_retains_signal(mark):
    simulation = simulate_library(mark)
    result = run_correction(simulation["cuttag"], mark, atac=simulation["atac"])
    accuracy = measure_accuracy(simulation, result)
    assert 0.85 < accuracy.signal_ratio < 1.15
    assert abs(accuracy.residual_bias) < 0.05
    true_bias_fraction = len(simulation["bias"]) / len(simulation["cuttag"])
    assert result.summary["bias"]["share"] == pytest.approx(true_bias_fraction, rel=0.15)
    np.testing.assert_allclose(
        result.get_track("corrected") + result.get_track("bias"), result.get_track("cuttag"), rtol=1e-5
    )
    assert ("score" in result.bins) == (mark != "H3K4me3")


def test_score_is_equal_in_both_modes_and_score_mode_removes_marked_open_sites():
    simulation = simulate_library()
    fitted_result = run_correction(simulation["cuttag"], atac=simulation["atac"], correction="fitted")
    score_result = run_correction(simulation["cuttag"], atac=simulation["atac"], correction="score")
    np.testing.assert_array_equal(fitted_result.bins.score, score_result.bins.score)
    assert measure_accuracy(simulation, score_result).signal_ratio < 0.5


@pytest.mark.parametrize("proxy", ["list", "igg", "igg as control", "active marks"])
def test_correction_with_proxy_removes_bias_and_retains_signal(proxy):
    simulation = simulate_library()
    options_by_proxy = {
        "list": {"openness": get_open_sites(simulation)},
        "igg": {"openness": simulation["igg"]},
        "igg as control": {"igg": simulation["igg"]},
        "active marks": {"openness": [simulate_library(mark)["cuttag"] for mark in ("H3K27ac", "H3K4me3")]},
    }
    accuracy = measure_accuracy(simulation, run_correction(simulation["cuttag"], **options_by_proxy[proxy]))
    assert 0.75 < accuracy.signal_ratio < 1.45
    assert abs(accuracy.residual_bias) < 0.2


@pytest.mark.parametrize("mark", ["H3K27me3", "H3K4me3"])
def test_unbiased_library_retains_its_reads(mark):
    simulation = simulate_library(mark, 0)
    for options in (
        {"atac": simulation["atac"]},
        {"openness": get_open_sites(simulation)},
        {"openness": simulate_library()["igg"]},
    ):
        result = run_correction(simulation["cuttag"], mark, **options)
        assert result.get_track("corrected").sum() > 0.99 * result.get_track("cuttag").sum()


def test_factor_retains_its_sharp_peaks():
    simulation = simulate_library()
    rng = np.random.default_rng(0)
    bound_sites = simulation["bias_only"][::3]
    unbound_sites = simulation["bias_only"][1::3]
    centres = np.repeat(bound_sites.start.to_numpy() + 500, 300)
    centres = centres + rng.normal(0, 120, len(centres)).astype(int)
    half_lengths = rng.integers(40, 150, len(centres))
    factor_reads = pd.DataFrame(
        {"chrom": "chr1", "start": centres - half_lengths, "end": centres + half_lengths}
    )
    result = run_correction(pd.concat([simulation["igg"], factor_reads]), "CTCF", atac=simulation["atac"])
    assert compute_retained_fraction(result, bound_sites) > 0.9
    assert compute_retained_fraction(result, unbound_sites) < 0.3


def test_factor_bound_at_every_open_site_is_not_corrected():
    simulation = simulate_library()
    result = run_correction(simulation["igg"], "POLR2A", atac=simulation["atac"])
    assert "bias cannot be told from weak signal" in result.summary["warnings"][0]
    assert not result.summary["corrected"]
    assert not result.get_track("bias").any()


@pytest.mark.parametrize(
    ("sites", "reason"),
    [("open_marked", "clearly lack the mark"), ("marked", "could hold the mark's own peaks")],
)
def test_uninformative_site_list_removes_no_bias_and_reports_reason(sites, reason):
    simulation = simulate_library()
    result = run_correction(simulation["cuttag"], openness=simulation[sites])
    assert reason in result.summary["bias"]["no_fit"]
    assert not result.get_track("bias").any()


def test_site_list_is_detected_in_peak_caller_formats(write):
    simulation = simulate_library()
    sites = get_open_sites(simulation).assign(name="x", score=1, strand=".")
    narrow_peaks = sites.assign(fold=2.5, p=3.1, q=2.2, summit=500)
    summits = sites.assign(start=sites.start + 500, end=sites.start + 501)
    repeated_sites = pd.concat([sites, sites[::2]])
    bias_fractions = set()
    for index, site_list in enumerate((sites, narrow_peaks, summits, repeated_sites)):
        result = run_correction(simulation["cuttag"], openness=write(f"{index}.bed", format_tsv(site_list)))
        bias_fractions.add(result.summary["bias"]["share"])
    assert len(bias_fractions) == 1
    assert bias_fractions.pop() > 0.1
    with pytest.raises(TagclearError, match="hold the same reads"):
        run_correction(simulation["cuttag"], openness=simulation["cuttag"])
    with pytest.raises(TagclearError, match='correction="score" requires atac='):
        run_correction(simulation["cuttag"], openness=sites, correction="score")


def test_command_suggests_accessibility_options_and_writes_bias_track(write, tmp_path):
    simulation = simulate_library()
    reads_path = write("reads.bed", format_tsv(simulation["cuttag"]))
    arguments = ("correct", reads_path, "--mark", "H3K27me3", "--out", tmp_path / "out")
    process = run_command(*arguments)
    assert process.returncode
    assert "--openness a list of open sites" in " ".join(process.stderr.split())

    sites_path = write("open.bed", format_tsv(get_open_sites(simulation)))
    process = run_command(*arguments, "--openness", sites_path, "--tracks", "corrected,bias")
    assert "Bias: " in process.stderr
    assert {path.name for path in (tmp_path / "out").glob("*.bw")} == {"corrected.bw", "bias.bw"}


@needs_shared
@pytest.mark.parametrize("sample", ["C1", "C2", "T1", "T2"])
def test_real_unbiased_libraries_retain_reads_overall_and_at_sox17(sample):
    sox17 = pd.DataFrame({"start": [4_490_931], "end": [4_497_354]})
    other_sample = "T1" if sample == "C1" else "C1"
    marks_and_proxies = [
        ("H3K27me3", f"{sample}.H3K4me3"),
        ("H3K27me3", "brain.ATAC.rep1"),
        ("H3K27me3", "brain.ATAC.rep2"),
        # An active mark as the proxy for another active mark is not recommended.
        ("H3K27ac", f"{sample}.H3K4me3"),
        ("H3K4me3", f"{sample}.H3K27ac"),
        ("H3K27me3", f"{other_sample}.H3K27me3"),
    ]
    for mark, proxy in marks_and_proxies:
        reads_path = MOUSE_DIRECTORY / f"{sample}.{mark}.bam"
        result = run_correction(reads_path, mark, MOUSE_GENOME, openness=MOUSE_DIRECTORY / f"{proxy}.bam")
        corrected = result.get_track("corrected")
        uncorrected = result.get_track("cuttag")
        min_retained_fraction = 0.97 if mark == "H3K27me3" else 0.9
        assert corrected.sum() > min_retained_fraction * uncorrected.sum()
        assert sum_over_regions(corrected, sox17) >= 0.9 * sum_over_regions(uncorrected, sox17)


@needs_shared
@pytest.mark.parametrize("sample", ["C1", "C2", "T1"])
def test_h3k4me3_reads_mixed_into_real_h3k27me3_are_detected_as_bias(sample):
    libraries = [MOUSE_DIRECTORY / f"{sample}.H3K27me3.bam", MOUSE_DIRECTORY / "T2.H3K4me3.bam"]
    result = run_correction(
        libraries, genome=MOUSE_GENOME, openness=MOUSE_DIRECTORY / f"{sample}.H3K4me3.bam"
    )
    assert result.summary["bias"]["verdict"] == "biased"


def test_fit_is_independent_of_blas_thread_count():
    simulation = simulate_library()
    tracks = []
    for blas_threads in (1, 2):
        with threadpool_limits(blas_threads):
            tracks.append(
                run_correction(simulation["cuttag"], atac=simulation["atac"]).get_track("corrected")
            )
    np.testing.assert_array_equal(*tracks)
