"""Small test inputs, and naive reference implementations to compare the optimized ones with."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tagclear

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "data"
SIZES = {"chr1": 30_050, "chr2": 20_000}

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test data in ../shared is absent")


def run_command(*arguments, **options):
    """Run the command line with `arguments` in a subprocess, and return the completed process."""
    return subprocess.run(
        [sys.executable, "-m", "tagclear", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def make_fragments(count, seed, sizes=SIZES):
    """Return about `count` distinct, sorted fragments, including some at both ends of each chromosome."""
    rng = np.random.default_rng(seed)
    frames = []
    for chrom, size in sizes.items():
        start = np.concatenate([[0, 3, size - 60], rng.integers(0, size - 600, count // len(sizes))])
        end = np.minimum(start + rng.integers(55, 600, len(start)), size)
        frames.append(pd.DataFrame({"chrom": chrom, "start": start, "end": end}))
    return pd.concat(frames).drop_duplicates().sort_values(["chrom", "start", "end"]).reset_index(drop=True)


def format_tsv(frame, **options):
    return frame.to_csv(**{"sep": "\t", "header": False, "index": False} | options)


def run_correction(cuttag, atac, **options):
    defaults = {"mark": "H3K27me3", "model": "builtin", "genome": SIZES, "quiet": True}
    return tagclear.correct_bulk(cuttag, atac, **defaults | options)


def assert_same_bins(result, expected):
    pd.testing.assert_frame_equal(result.bins, expected.bins, atol=1e-6, rtol=1e-5)


def compute_base_coverage(reads, size):
    """Return the per-base coverage of one chromosome by `reads`: stranded reads, or fragments."""
    coverage = np.zeros(size)
    for read in reads.itertuples():
        strand = getattr(read, "strand", ".")
        for side, left in (("+", read.start), ("-", read.end - 146)):
            if strand in (side, "."):
                coverage[max(left, 0) : left + 146] += 1 if strand == side else 0.5
    return coverage


def compute_step_features(coverage, bin_start):
    """Return the mean `coverage` in 100 steps of 10 bp, centred on the bin at `bin_start`."""
    padded = np.concatenate([np.zeros(400), coverage, np.zeros(600)])
    return padded[bin_start : bin_start + 1000].reshape(100, 10).mean(axis=1)


def compute_reference_scores(cuttag, atac, model, depths, sizes=SIZES):
    """Return each bin's PATTY score, its CUT&Tag RPM, and whether its window has CUT&Tag reads."""
    rows = []
    for chrom, size in sizes.items():
        signal, control = (
            compute_base_coverage(reads[reads.chrom == chrom], size) * 1e6 / depth
            for reads, depth in zip((cuttag, atac), depths, strict=True)
        )
        for start in range(0, size, 200):
            cuttag_features = compute_step_features(signal, start)
            atac_features = compute_step_features(control, start)
            logit = model.intercept + cuttag_features @ model.weights["cuttag"]
            logit += atac_features @ model.weights["atac"]
            rows.append(
                (
                    chrom,
                    start,
                    1 / (1 + np.exp(-logit)),
                    signal[start : start + 200].mean(),
                    cuttag_features.any(),
                )
            )
    return pd.DataFrame(rows, columns=["chrom", "start", "score", "rpm", "touched"])


def make_random_model(seed=0):
    """Return a model with random weights, so that a shifted or mirrored window changes the scores."""
    from tagclear.core.model import Model

    rng = np.random.default_rng(seed)
    return Model("H3K27me3", {"cuttag": rng.normal(0, 0.3, 100), "atac": rng.normal(0, 0.3, 100)}, 0.2)


def make_marks_frame(seed, regions=1500):
    """Return a random region × mark table of three correlated marks."""
    rng = np.random.default_rng(seed)
    values = rng.gamma(1, size=(regions, 1)) * rng.gamma(2, size=(regions, 3)) * [1, 2, 5]
    index = pd.Index([f"chr1:{start}-{start + 200}" for start in range(0, 200 * regions, 200)], name="region")
    return pd.DataFrame(values.round(3), index, ["H3K27ac", "H3K4me3", "H3K9me3"])
