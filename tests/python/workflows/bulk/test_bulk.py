"""Tests of the scores, tracks and options of `correct_bulk`."""

import json

import numpy as np
import pandas as pd
import pyBigWig
import pytest

import tagclear
from support import (
    SHARED,
    SIZES,
    assert_same_bins,
    compute_reference_scores,
    format_tsv,
    make_fragments,
    make_random_model,
    needs_shared,
    run_correction,
)
from tagclear import TagclearError
from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.io import stream
from tagclear.options import defaults
from tagclear.preprocessing.reads import library, spool

DEPTHS = {"cuttag_depth": 2e6, "atac_depth": 5e6}


@needs_shared
@pytest.mark.parametrize("mark", MARKS_WITH_MODELS)
@pytest.mark.parametrize(
    ("name", "cuttag_depth", "atac_depth"), [("simulated", 1e7, 5e7), ("real", 4e7, 4e7)]
)
def test_scores_equal_upstream_patty_output(name, cuttag_depth, atac_depth, mark):
    files = [SHARED / "patty" / f"{name}.{channel}.bed.gz" for channel in ("cuttag", "atac")]
    bins = tagclear.correct_bulk(
        *files, mark, cuttag_depth=cuttag_depth, atac_depth=atac_depth, quiet=True
    ).bins
    expected = pd.read_csv(SHARED / "patty" / f"{name}.{mark}.expected.bedgraph.gz", sep="\t", header=None)
    assert bins[["chrom", "start", "end"]].to_numpy().tolist() == expected[[0, 1, 2]].to_numpy().tolist()
    np.testing.assert_allclose(bins.score, expected[3], atol=1e-4, rtol=0)


@pytest.mark.parametrize("is_stranded", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_reference_implementation(seed, is_stranded):
    cuttag = make_fragments(40, seed)
    atac = make_fragments(500, seed + 10)
    model = make_random_model(seed)
    if is_stranded:
        cuttag["strand"] = np.random.default_rng(seed).choice(["+", "-"], len(cuttag))
    bins = run_correction(cuttag, atac, model=model, correction="score", **DEPTHS).bins
    reference = compute_reference_scores(cuttag, atac, model, DEPTHS.values())
    assert not reference.touched.all()
    expected = reference[reference.touched]
    assert bins.start.tolist() == expected.start.tolist()
    np.testing.assert_allclose(bins.score, expected.score, atol=1e-5)
    np.testing.assert_allclose(bins.corrected, expected.score * expected.rpm, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_result_is_independent_of_order_chunks_threads_and_spill(cuttag, atac, write, monkeypatch, threads):
    expected = run_correction(cuttag, atac)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 257)
    monkeypatch.setattr(library, "MAX_BUFFERED_ROWS", 100)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 2000)
    monkeypatch.setattr("tagclear.io.reads.text.SAMPLE_ROWS", 30)
    shuffled_files = [
        write(f"{len(frame)}.bed", format_tsv(frame.sample(frac=1, random_state=0)))
        for frame in (cuttag, atac)
    ]
    assert_same_bins(run_correction(*shuffled_files, threads=threads), expected)


def test_multiple_inputs_are_pooled(cuttag, atac):
    barcoded = cuttag[1::2].assign(barcode="ACGTACGTAC")
    pooled = run_correction([cuttag[::2], barcoded], [atac[:100], atac[50:]])
    assert_same_bins(pooled, run_correction(cuttag, atac))


def test_small_span_rescales_rpm_unless_depths_are_specified(cuttag, atac):
    result = run_correction(cuttag, atac)
    ratio = sum(SIZES.values()) / 3.1e9
    assert result.summary["cuttag"]["genome_ratio"] == pytest.approx(ratio)
    assert any("rescaled" in decision for decision in result.summary["decisions"])
    explicit_result = run_correction(
        cuttag, atac, cuttag_depth=len(cuttag) / ratio, atac_depth=len(atac) / ratio
    )
    assert explicit_result.summary["cuttag"]["genome_ratio"] == 1
    np.testing.assert_allclose(result.bins.score, explicit_result.bins.score, atol=1e-5)


def test_human_sized_span_is_not_rescaled_and_shallow_atac_warns():
    sizes = {f"chr{number}": 100_000_000 for number in range(1, 17)}
    summary = run_correction(
        make_fragments(500, 0, sizes), make_fragments(5000, 1, sizes), genome=None
    ).summary
    assert summary["atac"]["genome_ratio"] == 1
    assert "too shallow" in summary["warnings"][0]


def test_written_tracks_equal_bins_table(cuttag, atac, tmp_path):
    result = run_correction(
        cuttag, atac, tracks=defaults.ALL_TRACKS, correction="score", out=tmp_path / "out"
    )
    bins = result.bins.assign(bias=(1 - result.bins.score) * result.bins.cuttag)
    for track in defaults.ALL_TRACKS:
        with pyBigWig.open(str(tmp_path / "out" / f"{track}.bw")) as file:
            assert file.chroms() == SIZES
            values_by_bin = {
                (chrom, start, end): value for chrom in SIZES for start, end, value in file.intervals(chrom)
            }
        values = [values_by_bin.get((row.chrom, row.start, row.end), 0) for row in result.bins.itertuples()]
        np.testing.assert_array_equal(values, bins[track])
    assert ("chr1", 30_000, 30_050) in values_by_bin
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["cuttag"]["kept"] == len(cuttag)
    assert summary["model"]["trained_on"] == "simulation"
    assert len(summary["model"]["sha256"]) == 64


def test_blacklisted_reads_and_bins_are_excluded(cuttag, atac):
    def drop_blacklisted(frame):
        return frame[(frame.chrom != "chr1") | (frame.end <= 5000) | (frame.start >= 9000)]

    result = run_correction(cuttag, atac, blacklist=pd.DataFrame([("1", 5000, 9000)]))
    filtered_cuttag = drop_blacklisted(cuttag)
    prefiltered_result = run_correction(filtered_cuttag, drop_blacklisted(atac))
    expected = drop_blacklisted(prefiltered_result.bins).reset_index(drop=True)
    pd.testing.assert_frame_equal(result.bins, expected)
    assert result.summary["cuttag"]["dropped"] == {"blacklisted": len(cuttag) - len(filtered_cuttag)}


def test_genome_from_name_file_or_inference_gives_equal_bins(cuttag, atac, write):
    inputs = [frame[frame.end < 19_000] for frame in (cuttag, atac)]
    expected = run_correction(*inputs).bins.astype({"chrom": str})
    fasta_index = write("sizes.fai", "chr1\t30050\t6\t60\t61\nchr2\t20000\t9\t60\t61\n")
    for genome in (None, "hg38", "GRCm38", fasta_index):
        pd.testing.assert_frame_equal(
            run_correction(*inputs, genome=genome).bins.astype({"chrom": str}), expected
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genome": "hg99"}, "neither a sizes file nor a known assembly"),
        ({"mark": "H3K4me3", "correction": "score"}, "no builtin model for H3K4me3"),
        ({"mark": "H3K4me3", "tracks": ["score"]}, "requires a model for H3K4me3"),
        ({"mark": "H3K27m3"}, "is it H3K27me3"),
        ({"correction": "none"}, "correction must be one of"),
        ({"openness": "sites.bed"}, "give only one"),
        ({"mark": None}, "name the mark"),
        ({"tracks": ["scores"]}, "tracks must be one of"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"atac_depth": -1}, "atac_depth must be a positive"),
    ],
)
def test_invalid_option_is_rejected(cuttag, atac, options, message):
    with pytest.raises(TagclearError, match=message):
        run_correction(cuttag, atac, **options)


def test_mark_name_is_case_insensitive(cuttag, atac):
    assert_same_bins(run_correction(cuttag, atac, mark="h3k27ME3"), run_correction(cuttag, atac))
