"""Corrected counts and default clusters, on a simulated tissue and on real cells."""

import anndata
import numpy as np
import pandas as pd
import pyBigWig
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagclear
import tissue
from support import SHARED, format_tsv, needs_shared, run_command
from tagclear import TagclearError
from tagclear.methods.clustering.clusters import find_graph_clusters
from tagclear.methods.clustering.metacells import find_nearest_neighbors
from tagclear.workflows.cells.counts import CellCounts, count_by_cell

MARK = "H3K27me3"
PARTNER_MARK = "H3K27ac"


@pytest.fixture(scope="module")
def simulation():
    return tissue.make_tissue(31, cell_count=1200, genome_size=60_000_000)


def correct_tissue(simulation, mark=MARK, **options):
    """Return the result of `correct_cells` for one `mark` of the simulated tissue."""
    defaults = {
        "atac": simulation.atac,
        "genome": dict(simulation.genome.lengths),
        "model": "builtin",
        "quiet": True,
    }
    fragments = simulation.fragments[mark]
    return tagclear.correct_cells(fragments, mark=mark, min_fragments=50, **defaults | options)


@pytest.fixture(scope="module")
def result(simulation):
    return correct_tissue(simulation)


def sum_site_counts(data, counts, is_selected, sites):
    """Return the sum of `counts` in the selected cells, over the 1 kb bins that start nearest to `sites`."""
    site_keys = pd.MultiIndex.from_arrays([sites.chrom.astype(str), (sites.start + 500) // 1000 * 1000])
    bin_keys = pd.MultiIndex.from_arrays([data.var.chrom.astype(str), data.var.start])
    row_mask = is_selected.reindex(data.obs_names).to_numpy()
    return counts[row_mask][:, bin_keys.get_indexer(site_keys)].sum()


def test_each_mark_recovers_cell_types_and_joint_clustering_is_more_accurate(simulation, result):
    partner_result = correct_tissue(simulation, PARTNER_MARK)
    joint_result = correct_tissue(
        simulation, partner=simulation.fragments[PARTNER_MARK], partner_mark=PARTNER_MARK
    )
    main_ari, _ = tissue.score_clusters(simulation, result.obs.cluster)
    partner_ari, _ = tissue.score_clusters(simulation, partner_result.obs.cluster)
    joint_ari, _ = tissue.score_clusters(simulation, joint_result.obs.cluster)
    assert min(main_ari, partner_ari, joint_ari) > 0.8
    assert joint_ari > max(main_ari, partner_ari)
    assert joint_result.summary["embedding_bins"] == [50_000, 5_000]


def test_removed_fraction_matches_batch_bias_and_counts_are_conserved(simulation, result):
    removed_fractions = result.obs.filtered_share.groupby(simulation.cells.batch).mean()
    np.testing.assert_allclose(removed_fractions[["low", "high"]], [0.15, 0.45], atol=0.03)

    reads = simulation.fragments[MARK].drop_duplicates()
    bin_starts = (reads.start + reads.end) // 2 // 5000 * 5000
    read_bins = reads.chrom.astype(str) + ":" + bin_starts.astype(str)
    expected = reads.groupby(["barcode", read_bins], observed=True).size()
    data = result.to_anndata()
    raw_counts = (data.X + data.layers["bias"]).tocoo()
    bin_names = data.var_names.str.partition("-").get_level_values(0)
    keys = zip(data.obs_names[raw_counts.row], bin_names[raw_counts.col], strict=True)
    assert dict(zip(keys, raw_counts.data, strict=True)) == expected.to_dict()
    assert (data.X.data == data.X.data.round()).all()
    assert data.n_vars == 12_000


def test_unmarked_sites_are_removed_and_batch_effect_at_bivalent_sites_is_halved(simulation):
    data = correct_tissue(simulation, bin_size=1000).to_anndata()
    removed = data.layers["bias"]
    unmarked_sites = simulation.get_open_sites(0, MARK, False)
    marked_sites = simulation.get_open_sites(0, MARK, True)
    marked_fractions = {}
    for batch in ("low", "high"):
        is_selected = (simulation.cells.type == 0) & (simulation.cells.batch == batch)
        kept_count = sum_site_counts(data, data.X, is_selected, unmarked_sites)
        removed_count = sum_site_counts(data, removed, is_selected, unmarked_sites)
        assert kept_count < 0.15 * removed_count

        corrected_depth = data.X[is_selected.reindex(data.obs_names).to_numpy()].sum()
        corrected_count = sum_site_counts(data, data.X, is_selected, marked_sites)
        raw_count = sum_site_counts(data, data.X + removed, is_selected, marked_sites)
        marked_fractions[batch] = np.array([corrected_count, raw_count]) / corrected_depth
    corrected_effect, raw_effect = np.abs(np.log(marked_fractions["high"] / marked_fractions["low"]))
    assert corrected_effect < raw_effect / 2


def test_single_cell_type_gives_one_cluster():
    genome = {"chr1": 30_000_000}
    inputs = tagclear.simulate_cells(
        cells=1500, cell_types=1, fragments_per_cell=400, genome=genome, quiet=True
    )
    result = tagclear.correct_cells(inputs["fragments"], inputs["atac"], MARK, model="builtin", quiet=True)
    assert result.summary["clusters"] == 1


def test_gaussian_tail_is_merged_and_small_separate_cluster_is_kept():
    points = np.random.default_rng(4).standard_normal((20_000, 2))
    points[:60] = points[:60] / 3 + [0, 8]
    is_rare_type = np.arange(len(points)) < 60
    is_tail = points[:, 0] > 2.6
    neighbors = np.empty((len(points), 19), int)
    for mask in (is_tail, is_rare_type, ~is_tail & ~is_rare_type):  # three disconnected subgraphs
        indices = np.flatnonzero(mask)
        neighbors[indices] = indices[find_nearest_neighbors(points[indices], 19)]
    labels = find_graph_clusters(points, neighbors, np.ones(len(points)), 0, lambda cell_indices: True)
    assert (labels == is_rare_type).all()


def test_gene_counts_equal_bin_counts_over_body_and_promoter(simulation):
    annotation = pd.DataFrame(
        [
            ("chr1", 12_000, 15_000, "A", 0, "+"),
            ("chr1", 400_000, 900_000, "A", 0, "+"),
            ("chr1", 500_000, 998_000, "B", 0, "-"),
            ("chr2", 2_000, 700_000, "A", 0, "+"),
            ("chr9", 0, 5, "C", 0, "+"),
        ]
    )
    result = correct_tissue(simulation, annotation=annotation)
    gene_data = result.to_anndata(genes=True)
    bin_data = result.to_anndata()
    bins = bin_data.var
    assert gene_data.var_names.tolist() == ["A", "B", "A.1"]
    for name, gene in gene_data.var.iterrows():
        is_in_gene = (bins.chrom == gene.chrom) & (bins.start >= gene.start) & (bins.end <= gene.end)
        expected = bin_data.X[:, is_in_gene.to_numpy()].sum(axis=1)
        np.testing.assert_array_equal(gene_data[:, name].X.toarray(), expected)
    assert gene_data.X.sum() > 1000


def test_two_marks_without_atac_write_group_tracks_and_bivalent_regions(simulation, tmp_path):
    missing_barcode = simulation.cells.index[0]
    partner_reads = simulation.fragments[PARTNER_MARK]
    partner_reads = partner_reads[partner_reads.barcode != missing_barcode]
    (tmp_path / f"{MARK}.tsv").write_text(format_tsv(simulation.fragments[MARK]))
    (tmp_path / f"{PARTNER_MARK}.tsv").write_text(format_tsv(partner_reads))
    simulation.cells.type.map({0: "a/b", 3: "second"}).dropna().to_csv(tmp_path / "types.csv")
    arguments = [f"{MARK}.tsv", "--mark", MARK, "--group-by", "types.csv", "--min-fragments", 50]
    arguments += ["--partner", f"{PARTNER_MARK}.tsv", "--partner-mark", PARTNER_MARK]
    process = run_command("correct-cells", *arguments, "-o", "out", cwd=tmp_path)
    assert process.returncode == 0, process.stderr

    output_directory = tmp_path / "out"
    main_data = anndata.read_h5ad(output_directory / "cells.h5ad")
    partner_data = anndata.read_h5ad(output_directory / f"cells.{PARTNER_MARK}.h5ad")
    assert main_data.obs.filtered_share.mean() > 0.2
    assert not partner_data.layers["bias"].nnz
    assert partner_data[missing_barcode].X.nnz == 0
    assert {f"X_{MARK}", f"X_{PARTNER_MARK}"} < set(main_data.obsm)

    def read_group_bed(suffix):
        return pd.read_table(output_directory / f"group_a%2Fb.{suffix}.bed", header=None)

    main_peaks = read_group_bed("peaks")
    partner_peaks = read_group_bed(f"{PARTNER_MARK}.peaks")
    bivalent_regions = read_group_bed("bivalent")
    true_regions = simulation.get_marked_regions(0, MARK)
    expected_length = (true_regions.end - true_regions.start).sum()
    assert (main_peaks[2] - main_peaks[1]).sum() == pytest.approx(expected_length, rel=0.15)
    assert len(bivalent_regions)
    for peaks in (main_peaks, partner_peaks):
        overlaps = bivalent_regions.merge(peaks, on=0).query("`1_x` < `2_y` and `1_y` < `2_x`")
        assert len(overlaps) >= len(bivalent_regions)
    with pyBigWig.open(str(output_directory / "group_second.bw")) as track:
        assert track.header()["sumData"] > 0


def test_atac_split_by_atac_groups_equals_named_atac(simulation):
    groups = simulation.cells.type.map(lambda type_index: "b" if type_index > 2 else "a")
    atac = simulation.atac.assign(barcode=[f"open{row % 20}" for row in range(len(simulation.atac))])
    atac_groups = {f"open{number}": "b" if number > 7 else "a" for number in range(20)}
    named_atac = {name: atac[atac.barcode.map(atac_groups) == name] for name in "ab"}
    split_result = correct_tissue(simulation, atac=atac, atac_groups=atac_groups, groups=groups)
    named_result = correct_tissue(simulation, atac=named_atac, groups=groups)
    pd.testing.assert_frame_equal(split_result.obs, named_result.obs)

    def count_pseudo_bulks(**atac_options):
        return tagclear.count_regions(
            [simulation.fragments[MARK]],
            bin_size=100_000,
            groups=groups,
            mark=MARK,
            genome=dict(simulation.genome.lengths),
            quiet=True,
            **atac_options,
        ).table

    split_counts = count_pseudo_bulks(atac=atac, atac_groups=atac_groups)
    pd.testing.assert_frame_equal(split_counts, count_pseudo_bulks(atac=named_atac))
    uncorrected_counts = count_pseudo_bulks()
    assert (split_counts.sum() < 0.85 * uncorrected_counts.sum()).all()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"atac": None}, "Give atac="),
        ({"partner_mark": PARTNER_MARK}, "needs both"),
        ({"atac": None, "openness": pd.DataFrame([("chr1", 5, 900)]), "scores": True}, "scores need atac="),
        ({"groups": {"x": "a"}}, "give group_by="),
        ({"bin_size": 10}, "bin_size"),
    ],
)
def test_invalid_options_are_rejected(simulation, options, expected_message):
    with pytest.raises(TagclearError, match=expected_message):
        correct_tissue(simulation, **options)


def test_partner_with_different_barcodes_is_rejected(simulation):
    partner_reads = simulation.fragments[PARTNER_MARK]
    renamed_reads = partner_reads.assign(barcode=partner_reads.barcode.cat.rename_categories(str.lower))
    with pytest.raises(TagclearError, match="lacks 1,200 of the 1,200 cells"):
        correct_tissue(simulation, partner=renamed_reads, partner_mark=PARTNER_MARK)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6)), max_size=400))
def test_count_by_cell_matches_dense_counts(pairs):
    read_cells, read_columns = np.array(pairs, np.int32).reshape(-1, 2).T.copy()
    expected = np.zeros((5, 7))
    np.add.at(expected, (read_cells, read_columns), 1)
    block = count_by_cell(read_columns, read_cells, 5, 7)
    np.testing.assert_array_equal(CellCounts([block, block]).to_csr().toarray(), np.tile(expected, 2))


@needs_shared
def test_real_cell_types_are_recovered_and_flat_atac_removes_no_fragments():
    from sklearn.metrics import adjusted_rand_score

    fragments, types = tissue.load_paired_tag(SHARED / "cells/paired-tag")
    atac = tissue.make_flat_atac("mm10")
    obs = tagclear.correct_cells(fragments, atac, PARTNER_MARK, genome="mm10", quiet=True).obs
    assert adjusted_rand_score(types[obs.index], obs.cluster) > 0.42
    assert not obs.filtered_share.any()
