"""Tests of `call_peaks` on simulated and real libraries, and of the files that it writes."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.stats import nbinom, poisson

import tagclear
from support import SHARED, needs_shared
from tagclear.core.genome import Genome
from tagclear.methods.peaks.significance import compute_nb_log_p
from tagclear.methods.simulation.confounders import draw_fragments_with_near_duplicates, make_epigenome
from tagclear.workflows.simulate.api import make_fragment_frame

CHROM_SIZE = 20_000_000
MASK_BIN_BP = 10


def make_mask(regions):
    """Return a mask of the chromosome, at a resolution of `MASK_BIN_BP`, that is True in `regions`."""
    is_covered = np.zeros(CHROM_SIZE // MASK_BIN_BP, bool)
    for start, end in zip(regions.start // MASK_BIN_BP, regions.end // MASK_BIN_BP, strict=True):
        is_covered[start:end] = True
    return is_covered


def draw_uniform_reads(count, seed, low=0, high=CHROM_SIZE):
    """Return `count` fragments that are uniformly distributed between the positions `low` and `high`."""
    start = np.random.default_rng(seed).integers(low, high - 200, count)
    return pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 100 + np.arange(count) % 99})


def run_peak_caller(cuttag, atac=None, mark="H3K27me3", **options):
    return tagclear.call_peaks(
        cuttag, atac, mark, model="builtin", genome={"chr1": CHROM_SIZE}, quiet=True, **options
    )


def compute_jaccard_index(peaks, true_regions):
    is_called = make_mask(peaks)
    is_true = make_mask(true_regions)
    return (is_called & is_true).sum() / (is_called | is_true).sum()


def compute_covered_fraction(sites, peaks):
    """Return the fraction of `sites` whose midpoint is in one of `peaks`."""
    midpoints = (sites.start + sites.end) // 2
    return make_mask(peaks)[midpoints // MASK_BIN_BP].mean()


def test_domains_include_their_open_sites_and_bias_is_rejected():
    simulation = tagclear.simulate_bulk(genome={"chr1": CHROM_SIZE}, bias=6, seed=3, quiet=True)
    marked_sites = simulation["open_marked"]
    bias_sites = simulation["bias_only"]

    result = run_peak_caller(simulation["cuttag"], simulation["atac"])
    assert compute_jaccard_index(result.peaks, simulation["marked"]) >= 0.92
    assert compute_covered_fraction(marked_sites, result.peaks) >= 0.9
    assert compute_covered_fraction(bias_sites, result.peaks) <= 0.01
    assert compute_covered_fraction(bias_sites, result.rejected) > 0.3
    assert compute_covered_fraction(marked_sites, result.rejected) < 0.1
    assert not (make_mask(result.rejected) & make_mask(result.peaks)).any()

    uncorrected_result = run_peak_caller(simulation["cuttag"])
    assert compute_covered_fraction(bias_sites, uncorrected_result.peaks) > 0.3

    score_result = run_peak_caller(simulation["cuttag"], simulation["atac"], correction="score")
    assert (score_result.peaks.score >= 500).all()
    assert (score_result.rejected.score < 500).all()
    assert compute_covered_fraction(marked_sites, score_result.peaks) < 0.5
    assert compute_covered_fraction(bias_sites, score_result.peaks) <= 0.01


@pytest.mark.parametrize("mark", ["H3K27ac", "H3K4me3"])
def test_active_marks_have_narrow_peaks(mark):
    simulation = tagclear.simulate_bulk(mark, genome={"chr1": CHROM_SIZE}, bias=6, seed=3, quiet=True)
    result = run_peak_caller(simulation["cuttag"], simulation["atac"], mark)
    assert result.summary["peaks"]["shape"] == "narrow"
    assert compute_jaccard_index(result.peaks, simulation["marked"]) > 0.8


def test_narrow_peak_has_refined_edges_summit_and_nearest_gene(tmp_path):
    background_reads = draw_uniform_reads(20_000, 0)
    peak_reads = draw_uniform_reads(300, 1, 1_000_030, 1_001_130)
    summit_reads = draw_uniform_reads(60, 2, 1_000_600, 1_000_860)
    reads = pd.concat([background_reads, peak_reads, summit_reads])
    genes = pd.DataFrame([("1", 990_000, 999_000, "=far", 0, "-"), ("1", 1_009_000, 1_020_000, "b", 0, "+")])
    (peak,) = run_peak_caller(reads, mark="CTCF", annotation=genes, out=tmp_path).peaks.itertuples()
    assert abs(peak.start - 1_000_100) <= 80
    assert abs(peak.end - 1_001_005) <= 80
    assert abs(peak.start + peak.summit - 1_000_705) <= 40
    assert peak.gene == "=far"
    assert peak.gene_distance == peak.start - 998_999
    assert pd.read_table(tmp_path / "peaks.narrowPeak", header=None).to_numpy().tolist() == [list(peak[1:11])]
    assert pd.read_table(tmp_path / "peaks.tsv").gene.tolist() == ["'=far"]


@pytest.mark.parametrize("shape", ["broad", "narrow"])
def test_fragments_with_shared_end_form_peak_only_with_distinct_barcodes(shape):
    same_start = pd.DataFrame({"chrom": "chr1", "start": 5_000_000, "end": 5_000_100 + 3 * np.arange(60)})
    same_end = same_start.assign(start=same_start.end + 10**6, end=6_000_400)
    reads = pd.concat([draw_uniform_reads(20_000, 0), same_start, same_end])
    assert run_peak_caller(reads, shape=shape).peaks.empty
    barcoded_reads = reads.assign(barcode=[f"cell{row}" for row in range(len(reads))])
    assert len(run_peak_caller(barcoded_reads, shape=shape).peaks) == 2


@pytest.mark.parametrize("shape", ["broad", "narrow"])
@pytest.mark.parametrize("seed", range(3))
def test_overdispersed_control_has_almost_no_peaks(shape, seed):
    genome = Genome({"chr1": 3 * CHROM_SIZE})
    rng = np.random.default_rng(seed)
    reads = draw_fragments_with_near_duplicates(
        make_epigenome(genome, rng).make_background_sources("IgG"), genome, 200_000, rng
    )
    result = tagclear.call_peaks(make_fragment_frame(genome, reads), shape=shape, quiet=True)
    assert result.summary["peaks"]["bases"] <= 3 * CHROM_SIZE / 1000


def test_plateau_is_called_only_among_other_domains_and_if_absent_from_control():
    plateau_start = 10_000_000
    plateau_end = 13_000_000

    def draw_plateau(count, seed):
        return draw_uniform_reads(count, seed, plateau_start, plateau_end)

    def compute_called_fraction(*enriched_reads, **options):
        reads = pd.concat([draw_uniform_reads(20_000, 0), *enriched_reads])
        is_called = make_mask(run_peak_caller(reads, **options).peaks)
        return is_called[plateau_start // MASK_BIN_BP : plateau_end // MASK_BIN_BP].mean()

    domains = [
        draw_uniform_reads(250, seed, seed * 400_000, seed * 400_000 + 50_000) for seed in range(1, 20)
    ]
    assert compute_called_fraction(draw_plateau(15_000, 30), *domains) > 0.95
    assert compute_called_fraction(draw_plateau(7_000, 30)) == 0
    igg = pd.concat([draw_uniform_reads(20_000, 31), draw_plateau(15_000, 32)])
    assert compute_called_fraction(draw_plateau(15_000, 30), *domains, igg=igg) < 0.05


@needs_shared
@pytest.mark.parametrize("shape", ["broad", "narrow"])
@pytest.mark.parametrize(
    ("name", "size"), [("lv-input-BN-male-bio1-tech1.bam", 46e6), ("IgG_DE.rebuilt_fragments.bed.gz", 1e8)]
)
def test_real_controls_have_almost_no_peaks(name, size, shape):
    result = tagclear.call_peaks(SHARED / "controls" / name, shape=shape, quiet=True)
    assert result.summary["peaks"]["bases"] <= size / 500


@pytest.mark.parametrize("shape", ["broad", "narrow"])
@pytest.mark.parametrize("count", [300, 13_000, 1_000_000])
def test_uniform_reads_give_no_peaks_and_a_warning(count, shape, tmp_path):
    before_gap = draw_uniform_reads(count // 2, 0, high=CHROM_SIZE // 8)
    after_gap = draw_uniform_reads(count // 2, 1, low=CHROM_SIZE * 7 // 8)
    result = run_peak_caller(pd.concat([before_gap, after_gap]), shape=shape, out=tmp_path / "out")
    assert (tmp_path / "out/peaks.bed").read_text() == ""
    assert "no region is enriched over the background" in result.summary["warnings"][0]


@pytest.fixture(scope="module")
def saved_peaks(tmp_path_factory):
    """The output directory and the peak table of a library with two peaks."""
    peak_reads = [draw_uniform_reads(200, seed, seed * 10**6, seed * 10**6 + 2000) for seed in (1, 5)]
    reads = pd.concat([draw_uniform_reads(20_000, 0), *peak_reads])
    output_directory = tmp_path_factory.mktemp("peaks")
    return output_directory, run_peak_caller(reads, out=output_directory).peaks


def test_bed_has_six_columns_and_broadpeak_has_nine(saved_peaks):
    output_directory, peaks = saved_peaks
    for name, column_count in (("peaks.bed", 6), ("peaks.broadPeak", 9)):
        rows = pd.read_table(output_directory / name, header=None).to_numpy().tolist()
        assert rows == peaks.to_numpy()[:, :column_count].tolist()
    assert len(peaks) == 2


def test_rtracklayer_imports_peak_files(saved_peaks):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    output_directory, peaks = saved_peaks
    script = """if (!requireNamespace("rtracklayer")) quit(status = 9)
        for (file in commandArgs(TRUE)) cat(BiocGenerics::start(rtracklayer::import(file)), "")"""
    files = [output_directory / name for name in ("peaks.bed", "peaks.broadPeak", "rejected.bed")]
    environment = {name: value for name, value in os.environ.items() if name != "R_HOME"}
    process = subprocess.run(
        ["Rscript", "-e", script, *files], capture_output=True, text=True, env=environment, check=False
    )
    if process.returncode == 9:
        pytest.skip("rtracklayer is not installed")
    assert process.returncode == 0
    assert list(map(int, process.stdout.split())) == (peaks.start + 1).tolist() * 2


def test_enrichment_shared_with_igg_is_not_called():
    specific_reads = draw_uniform_reads(200, 1, 1_000_000, 1_002_000)
    nonspecific_reads = draw_uniform_reads(200, 2, 5_000_000, 5_002_000)
    reads = pd.concat([draw_uniform_reads(20_000, 0), specific_reads, nonspecific_reads])
    igg = pd.concat([draw_uniform_reads(20_000, 3), draw_uniform_reads(200, 4, 5_000_000, 5_002_000)])
    assert run_peak_caller(reads).peaks.start.round(-4).tolist() == [1_000_000, 5_000_000]
    assert run_peak_caller(reads, igg=igg).peaks.start.round(-4).tolist() == [1_000_000]


@pytest.mark.parametrize("overdispersion", [0.0, 0.3, 2.0])
def test_log_p_approximation_is_accurate_and_conservative(overdispersion):
    counts = np.array([5.0, 15, 40, 300])
    means = np.array([0.1, 2, 10, 100])
    if overdispersion:
        distribution = nbinom(means / overdispersion, 1 / (1 + overdispersion))
    else:
        distribution = poisson(means)
    exact_log_p = -distribution.logsf(counts - 1) / np.log(10)
    approximate_log_p = compute_nb_log_p(counts, means, np.full(4, overdispersion))
    assert (approximate_log_p <= exact_log_p + 1e-9).all()
    np.testing.assert_allclose(approximate_log_p, exact_log_p, atol=0.11)
