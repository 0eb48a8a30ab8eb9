"""Tests of the background and the peak caller: stages, large domains, copy number, and real libraries."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

import k562
import scenario_measures
import tagclear
from support import SHARED, needs_shared
from tagclear.core.background import BINS_PER_TILE, Background
from tagclear.core.genome import Genome
from tagclear.core.marks import find_mark
from tagclear.core.reads import Reads
from tagclear.methods.peaks.background import estimate_background
from tagclear.methods.peaks.molecules import compute_read_keys
from tagclear.methods.peaks.segments import decode_viterbi_path
from tagclear.methods.peaks.significance import adjust_p_values

BINS_PER_MB = 5_000


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9))
def test_viterbi_path_has_the_maximum_score_of_all_paths(ratios):
    ratios = np.array(ratios, np.float32)

    def score_path(path):
        return ratios @ path - 2.5 * np.abs(np.diff([0, *path, 0])).sum()

    path = decode_viterbi_path(ratios.copy(), np.array([0, len(ratios)]), 2.5).astype(int)
    assert score_path(path) == max(map(score_path, product((0, 1), repeat=len(ratios))))


def test_equal_test_counts_give_benjamini_hochberg():
    p_values = np.random.default_rng(0).random(50) ** 6
    expected = false_discovery_control(np.append(p_values, np.ones(150)))[:50]
    np.testing.assert_allclose(10 ** -adjust_p_values(-np.log10(p_values), np.full(50, 200)), expected)


@given(st.integers(0, 1000), st.booleans())
def test_molecules_do_not_depend_on_the_order_of_reads_with_equal_starts(seed, has_cells):
    rng = np.random.default_rng(seed)
    start = np.sort(rng.integers(0, 30, 200)).astype(np.int32)
    end = start + rng.integers(50, 60, 200, np.int32)
    reads = Reads(
        start, end, rng.integers(-1, 2, 200, np.int8), rng.integers(0, 4, 200 * has_cells, np.int32)
    )
    shuffled = reads.select_rows(np.lexsort((rng.random(200), start)))
    assert sorted(compute_read_keys(reads, 1000)) == sorted(compute_read_keys(shuffled, 1000))


def test_row_order_does_not_change_peaks():
    libraries = tagclear.simulate_bulk(genome={"chr1": 10_000_000}, quiet=True)
    ordered, shuffled = (
        tagclear.call_peaks(fragments, libraries["atac"], "H3K27me3", quiet=True).peaks
        for fragments in (libraries["cuttag"], libraries["cuttag"].sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(ordered, shuffled)


def draw_counts(rates):
    """Return float32 Poisson counts with the means `rates`, from a fixed seed."""
    return np.random.default_rng(0).poisson(rates).astype(np.float32)


@pytest.mark.parametrize("following", [0, 0.5, 1])
def test_background_recovers_the_weight_of_the_control(following):
    control = np.repeat(np.resize([0.5, 1.5], 800), 250)  # varies below the local level's resolution
    rates = 0.3 * (1 - following + following * control)
    estimate = estimate_background(
        draw_counts(rates), find_mark("H3K27me3"), Background(control[::BINS_PER_TILE])
    )
    assert np.abs(estimate.background.rates / rates[::BINS_PER_TILE] - 1).mean() < 0.06


@pytest.mark.parametrize(
    ("mark", "has_control", "is_domain"),
    [
        ("H3K9me3", False, True),
        ("H3K27me3", False, False),
        ("H3K27me3", True, True),
        ("H3K27ac", True, False),
    ],
)
def test_plateau_classification_depends_on_the_mark_and_the_control(mark, has_control, is_domain):
    rates = np.full(40 * BINS_PER_MB, 0.3)
    rates[10 * BINS_PER_MB : 13 * BINS_PER_MB] *= 5
    control = Background(np.ones(len(rates) // BINS_PER_TILE, np.float32)) if has_control else None
    estimate = estimate_background(draw_counts(rates), find_mark(mark), control)
    assert estimate.background.get_bin_rates(11 * BINS_PER_MB) == pytest.approx(
        0.3 if is_domain else 1.5, rel=0.15
    )
    blocks = estimate.domain_blocks if is_domain else estimate.gain_blocks
    assert np.count_nonzero(blocks) == pytest.approx(60, abs=2)


@pytest.mark.parametrize("has_atac", [True, False])
def test_megabase_domains_at_threefold_are_found(has_atac):
    recall, precision = scenario_measures.measure_large_domains(100_000_000, 5, has_atac, seed=1)
    assert recall >= 0.9
    assert precision >= 0.9


@pytest.mark.parametrize("mark", ["H3K27me3", "H3K27ac"])
def test_amplicons_of_an_input_are_classified_as_copy_number_gains(mark):
    size = 150_000_000
    fragments = scenario_measures.simulate_amplified_input(Genome({"chr1": size}), 500_000, seed=1)
    summary = tagclear.call_peaks(fragments, mark=mark, quiet=True).summary
    assert summary["peaks"]["bases"] <= size / 1000
    assert 3_000_000 < summary["peaks"]["copy_number_bases"] < size / 3
    assert ("set aside as copy number" in " ".join(summary["decisions"])) == (mark == "H3K27me3")


def test_weak_peak_adjacent_to_a_strong_peak_is_called_separately():
    rng = np.random.default_rng(0)
    start = np.concatenate(
        [
            rng.integers(0, 5_000_000, 500),
            rng.integers(1_000_000, 1_002_000, 2000),
            rng.integers(1_004_000, 1_005_000, 60),
        ]
    )
    fragments = pd.DataFrame(
        {"chrom": "chr1", "start": start, "end": start + rng.integers(100, 300, len(start))}
    )
    peaks = tagclear.call_peaks(fragments, mark="H3K4me3", quiet=True).peaks
    assert k562.has_overlap(
        pd.DataFrame({"start": [1_001_000, 1_003_000, 1_004_000], "end": [1_001_100, 1_003_100, 1_005_200]}),
        peaks,
    ).tolist() == [True, False, True]


@needs_shared
@pytest.mark.parametrize("name", ["C1", "C2", "T1", "T2"])
def test_sox17_has_its_h3k4me3_peak(name):
    peaks = tagclear.call_peaks(SHARED / f"mouse-cuttag/{name}.H3K4me3.bam", mark="H3K4me3", quiet=True).peaks
    assert k562.compute_base_recall(peaks, pd.DataFrame({"start": [4_496_000], "end": [4_498_000]})) > 0.1


@needs_shared
@pytest.mark.parametrize(
    ("mark", "min_f1", "min_jaccard"),
    [("H3K27me3", 0.9, 0.5), ("H3K4me3", 0.84, 0.78), ("H3K4me1", 0.66, 0.51)],
)
def test_real_peaks_match_chip_seq_and_their_replicate(mark, min_f1, min_jaccard):
    """The active marks' `min_f1`, and every `min_jaccard`, are those of MACS3 3.1 at its best setting."""
    replicates = k562.call_replicates(mark, "chr1")
    assert k562.compute_f1(replicates[0], k562.read_chip_peaks(mark, "chr1")) >= min_f1
    assert k562.compute_jaccard(*replicates) >= min_jaccard


def draw_clustered_fragments(sizes, centres, rng):
    """Return a table of uniform background fragments plus clusters of random depth and width.

    `sizes` maps chromosomes to lengths in bases, and `centres` holds cluster positions as fractions of a
    length.
    """
    tables = []
    for chrom, size in sizes.items():
        clusters = [
            rng.normal(centre * size, rng.choice([50, 600]), rng.choice([2, 30, 300])) for centre in centres
        ]
        start = (
            np.concatenate([rng.integers(0, size, rng.choice([20, 3000])), *clusters])
            .clip(0, size - 60)
            .astype(int)
        )
        tables.append(
            pd.DataFrame(
                {
                    "chrom": chrom,
                    "start": start,
                    "end": np.minimum(start + rng.integers(50, 400, len(start)), size),
                }
            )
        )
    return pd.concat(tables)


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.sampled_from(["H3K27me3", "H3K9me3", "H3K4me3", "H3K27ac", "CTCF"]))
def test_any_library_gives_ordered_peaks_outside_the_blacklist_and_a_finite_track(seed, mark):
    rng = np.random.default_rng(seed)
    sizes = {"chr1": 400_070, "chr2": 30_000}
    centres = [0, 1, *rng.random(12)]
    fragments, proxy = (draw_clustered_fragments(sizes, centres, rng) for _ in range(2))
    blacklist = pd.DataFrame({"chrom": "chr1", "start": [int(centres[2] * 400_000)]}).eval(
        "end = start + 100"
    )
    options = {"genome": sizes, "blacklist": blacklist, "atac_format": "fragments", "quiet": True}
    with np.errstate(divide="raise", invalid="raise"):
        result = tagclear.call_peaks(fragments, mark=mark, openness=proxy, **options)
    assert (
        (result.get_track("corrected") >= 0) & (result.get_track("corrected") <= result.get_track("cuttag"))
    ).all()
    for chrom, size in sizes.items():
        peaks = result.peaks[result.peaks.chrom == chrom]
        assert (np.diff([0, *peaks[["start", "end"]].to_numpy().ravel(), size]) >= 0).all()
        assert ((peaks.start < peaks.end) & (peaks.log_q >= 2) & (peaks.log_p >= peaks.log_q)).all()
    assert not k562.has_overlap(blacklist, result.peaks[result.peaks.chrom == "chr1"]).any()
