"""The inputs, PATTY's scores and the output files of `correct_cells`."""

import gzip

import numpy as np
import pandas as pd
import pyBigWig
import pytest

import tagclear
from support import (
    SHARED,
    SIZES,
    compute_reference_scores,
    format_tsv,
    make_fragments,
    make_random_model,
    needs_shared,
    run_command,
    run_correction,
)
from tagclear import TagclearError
from tagclear.io.tables.cells import read_cell_labels, read_embedding

BARCODES = [f"cell{number:02}" for number in range(12)]
READS = make_fragments(900, 7).assign(
    barcode=lambda frame: np.random.default_rng(0).choice(BARCODES, len(frame))
)
EMBEDDING = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 3)), BARCODES)
REGIONS = pd.DataFrame([("chr1", 0, 1000), ("chr1", 29_500, 30_050), ("chr2", 5_050, 5_450)])
K562_ATAC = SHARED / "k562/atac_pooled_sc.hg19.bed.gz"


def run_correct_cells(reads, atac, **options):
    """Return the result of `correct_cells`, with defaults that suit `READS`."""
    defaults = {
        "mark": "H3K27me3",
        "model": "builtin",
        "genome": SIZES,
        "min_fragments": 10,
        "clusters": 2,
        "quiet": True,
    }
    return tagclear.correct_cells(reads, atac, **defaults | options)


def assert_results_equal(actual, expected):
    """Assert that the cells, the scored bins and the scores are equal, ignoring the samples' names."""
    pd.testing.assert_frame_equal(actual.obs.drop(columns="sample"), expected.obs.drop(columns="sample"))
    pd.testing.assert_frame_equal(actual.var, expected.var)
    np.testing.assert_allclose(actual.scores(), expected.scores(), atol=1e-5)


@pytest.mark.parametrize("protocol", ["filtered", "paper"])
def test_scores_match_reference_implementation_on_metacells(atac, protocol):
    model = make_random_model()
    atac_by_group = {"a": atac, "b": make_fragments(700, 3)}
    groups = {barcode: "ab"[index % 2] for index, barcode in enumerate(BARCODES)}
    result = run_correct_cells(
        READS,
        atac_by_group,
        model=model,
        cuttag_depth=2e7,
        atac_depth=5e6,
        embedding=EMBEDDING[::-1],
        regions=REGIONS,
        neighbors=3,
        groups=groups,
        protocol=protocol,
    )
    assert result.var.index[[0, -4, -1]].tolist() == ["chr1:0-200", "chr1:30000-30050", "chr2:5400-5600"]
    for barcode in BARCODES[:4]:
        squared_distances = ((EMBEDDING - EMBEDDING.loc[barcode]) ** 2).sum(axis=1)
        pool = READS[READS.barcode.isin(squared_distances.nsmallest(4).index)]
        depths = (2e7 * len(pool) / len(READS), 5e6)
        reference = compute_reference_scores(pool, atac_by_group[groups[barcode]], model, depths)
        expected = result.var.astype({"chrom": str}).merge(reference, on=["chrom", "start"]).score
        assert expected.std() > 0.05
        np.testing.assert_allclose(result.scores(barcode)[0], expected, atol=1e-4)


def test_scores_with_zero_neighbors_match_bulk_scores(atac):
    result = run_correct_cells(READS, atac, neighbors=0, regions=REGIONS)
    genome_ratio = result.summary["cuttag"]["genome_ratio"]
    cell_reads = READS[READS.barcode == BARCODES[0]]
    bulk_bins = run_correction(cell_reads, atac, cuttag_depth=len(cell_reads) / genome_ratio).bins
    cell_bins = result.var.assign(cell_score=result.scores(BARCODES[0])[0])
    merged = cell_bins.merge(bulk_bins, on=["chrom", "start"])
    assert len(merged) > 5
    np.testing.assert_allclose(merged.cell_score, merged.score, atol=1e-5)


def test_result_is_independent_of_read_order_thread_count_and_dropped_barcodes(atac):
    singletons = make_fragments(300, 9).assign(barcode=lambda frame: "junk" + frame.index.astype(str))
    shuffled_reads = pd.concat([READS, singletons]).sample(frac=1, random_state=0)
    result = run_correct_cells(shuffled_reads, atac, threads=3)
    expected = {"kept": 12, "dropped": len(singletons), "fragments_dropped": len(singletons)}
    assert result.summary["cells"] == expected
    assert_results_equal(result, run_correct_cells(READS, atac, threads=1))


def test_identical_barcodes_in_two_samples_are_distinct_cells(atac, write):
    files = [
        write(f"{sample}/fragments.tsv", format_tsv(READS[index::2])) for index, sample in enumerate("ab")
    ]
    result = run_correct_cells(files, {"a": atac, "b": atac[::2]})
    assert result.obs.index.tolist() == [f"{sample}#{barcode}" for sample in "ab" for barcode in BARCODES]
    assert result.obs.atac.tolist() == result.obs["sample"].tolist()
    assert result.obs.fragments["b#cell03"] == (READS[1::2].barcode == "cell03").sum()

    subset = run_correct_cells(
        files, atac, cells=["b_cell01", "a#cell01", "cell02-b", "a:absent"], neighbors=1
    )
    assert subset.obs[["sample", "barcode"]].T.to_dict("list") == {
        "a#cell01": ["a", "cell01"],
        "b_cell01": ["b", "cell01"],
        "cell02-b": ["b", "cell02"],
    }
    assert "a:absent" in subset.summary["warnings"][0]
    with pytest.raises(TagclearError, match="in several samples"):
        run_correct_cells(files, atac, cells=BARCODES)
    with pytest.raises(TagclearError, match="no ATAC for the sample b"):
        run_correct_cells(files, {"a": atac})


def test_anndata_cells_and_embedding_are_matched_by_name(atac, tmp_path):
    from anndata import AnnData

    subset = EMBEDDING.iloc[[7, 2, 9, 4, 0]]
    path = tmp_path / "in.h5ad"
    AnnData(obs=pd.DataFrame(index=subset.index), obsm={"X_lsi": subset.to_numpy()}).write_h5ad(path)
    result = run_correct_cells(READS, atac, cells=path, embedding="X_lsi", neighbors=2)
    expected = run_correct_cells(READS, atac, cells=sorted(subset.index), embedding=EMBEDDING, neighbors=2)
    assert_results_equal(result, expected)
    with pytest.raises(TagclearError, match="embedding lacks 7 of the 12 cells"):
        run_correct_cells(READS, atac, embedding=subset)
    with pytest.raises(TagclearError, match="by name"):
        run_correct_cells(READS, atac, embedding=EMBEDDING.to_numpy())


@pytest.mark.parametrize(
    "contents",
    [
        EMBEDDING.to_csv(),
        EMBEDDING.to_csv(sep="\t", header=False),
        "\ufeff"
        + EMBEDDING.add_prefix("LSI_").to_csv(sep=" ", index_label=False, quoting=2, lineterminator="\r\n"),
        gzip.compress(
            EMBEDDING.add_prefix("PC").to_csv(sep=";", decimal=",", index_label="Cell name").encode()
        ),
    ],
    ids=["pandas", "no header", "R", "spreadsheet"],
)
def test_embedding_is_read_from_common_table_dialects(write, contents):
    table = read_embedding(write("e.txt", contents), None)
    assert table.index.tolist() == BARCODES
    np.testing.assert_allclose(table, EMBEDDING)


def test_input_without_usable_cells_is_rejected(atac):
    with pytest.raises(TagclearError, match="no cell barcodes"):
        run_correct_cells(atac, atac)
    with pytest.raises(TagclearError, match="Lower min_fragments="):
        run_correct_cells(READS, atac, min_fragments=1000)
    with pytest.raises(TagclearError, match=r"listed cells \(x, y\)"):
        run_correct_cells(READS, atac, cells=["x", "y"])


def test_command_output_is_readable_by_scanpy_and_matches_the_api(atac, write, tmp_path):
    import scanpy

    fragments_file = write("f.tsv", format_tsv(READS))
    atac_file = write("a.bed", format_tsv(atac))
    output_directory = tmp_path / "out"
    arguments = [fragments_file, "--atac", atac_file, "--mark", "H3K27me3", "--model", "builtin"]
    arguments += ["--min-fragments", 10, "--clusters", 2, "--cluster-tracks", "--scores"]
    process = run_command("correct-cells", *arguments, "-o", output_directory)
    assert process.returncode == 0, process.stderr

    data = scanpy.io.read_h5ad(output_directory / "cells.h5ad")
    scores = scanpy.io.read_h5ad(output_directory / "scores.h5ad").X
    expected = run_correct_cells(READS, atac, genome=None)
    assert data.obs_names.tolist() == BARCODES
    assert data.var.columns.tolist() == ["chrom", "start", "end"]
    assert (data.X != expected.to_anndata().X).nnz == 0
    np.testing.assert_allclose(scores, expected.scores(), atol=1e-6)
    np.testing.assert_allclose(data.obsm["X_corrected"], expected.embedding, atol=1e-5)

    cluster_reads = READS[READS.barcode.isin(data.obs_names[data.obs.cluster == "1"])]
    bulk_bins = run_correction(cluster_reads, atac, genome=None).bins.query("chrom == 'chr1' and cuttag > 0")
    with pyBigWig.open(str(output_directory / "cluster1.bw")) as track:
        nonzero_values = [value for *_, value in track.intervals("chr1") if value]
    np.testing.assert_allclose(nonzero_values, bulk_bins.corrected, rtol=0.03)


@pytest.mark.parametrize("mark", ["H3K27me3", "H3K27ac"])
def test_correction_halves_the_clustering_error_of_uncorrected_baselines(mark):
    simulation = tagclear.simulate_cells(
        mark, cells=500, cell_types=4, seed=5, atac_fragments=300_000, quiet=True
    )
    regions = simulation["sites"].assign(end=simulation["sites"].start + 600)
    result = run_correct_cells(
        simulation["fragments"],
        simulation["atac"],
        mark=mark,
        genome=None,
        labels=simulation["labels"],
        regions=regions,
    )
    rand_indices = result.summary["ari"]
    best_baseline = max(rand_indices[name] for name in ("counts", "lsi", "unfiltered", "smoothing"))
    assert 1 - rand_indices["filtered"] < (1 - best_baseline) / 2


@needs_shared
def test_two_real_cell_lines_separate_without_correction():
    directory = SHARED / "cells/two-lines"
    result = run_correct_cells(
        directory / "fragments.hg19.tsv.gz",
        K562_ATAC,
        genome="hg19",
        labels=directory / "labels.tsv",
        clusters=None,
    )
    assert min(result.summary["ari"][name] for name in ("unfiltered", "clusters")) >= 0.9


@needs_shared
def test_arrow_file_and_fragments_file_give_equal_results():
    directory = SHARED / "cells/archr"
    options = {"genome": "hg19", "cells": directory / "labels.tsv"}
    arrow_result = run_correct_cells(directory / "PBSmall.arrow", K562_ATAC, **options)
    text_result = run_correct_cells(directory / "PBSmall.tsv.gz", K562_ATAC, **options)
    assert len(arrow_result.obs) == 127
    assert_results_equal(arrow_result, text_result)
    np.testing.assert_allclose(arrow_result.embedding, text_result.embedding, atol=1e-5)


def test_label_reader_skips_a_title_row_and_normalizes_unicode(write):
    path = write("labels.csv", "My cells,\nbarcode,type\nA,na\u00efve T\nC,nai\u0308ve\u00a0T\n")
    assert read_cell_labels(path, None, "labels").to_dict() == dict.fromkeys("AC", "na\u00efve T")
    with pytest.raises(TagclearError, match="header but no rows"):
        read_cell_labels(write("empty.csv", "barcode,type\n"), None, "labels")


def test_embedding_of_deep_cells_is_weakly_correlated_with_depth():
    genome = {"chr1": 25_000_000}
    simulation = tagclear.simulate_cells(
        cells=200, cell_types=3, fragments_per_cell=2000, genome=genome, quiet=True
    )
    result = run_correct_cells(simulation["fragments"], simulation["atac"], genome=genome)
    correlations = np.corrcoef(np.log(result.obs.fragments), result.embedding.T)[0, 1:]
    assert np.abs(correlations).max() < 0.4


def test_corrected_pseudo_bulk_matches_bulk_correction_of_its_cells(atac):
    groups = dict(zip(BARCODES, "ab" * 6, strict=True))
    model = make_random_model()
    table = tagclear.count_regions(
        [READS], bin_size=200, groups=groups, atac=atac, model=model, genome=SIZES, quiet=True
    ).table
    bulk_bins = run_correction(READS[READS.barcode.isin(BARCODES[1::2])], atac, model=model).bins
    bin_ids = [f"{row.chrom}:{row.start}-{row.end}" for row in bulk_bins.itertuples()]
    np.testing.assert_allclose(table.b[bin_ids], bulk_bins.corrected, rtol=2e-3, atol=1e-3)
    assert not table.b.drop(bin_ids).any()
