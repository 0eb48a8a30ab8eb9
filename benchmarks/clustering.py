"""The single-cell cases, which compare tagclear with Signac and SnapATAC2 if those are installed."""

import os
import shlex
import shutil
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import inputs
import tagclear
from cases import define_case, print_table
from commands import BIOCONDUCTOR_RSCRIPT, make_tagclear_command, try_command
from paths import (
    OUTPUT_DIRECTORY,
    PUBLIC_DATA_DIRECTORY,
    SCRIPT_DIRECTORY,
    TEST_HELPER_DIRECTORY,
    WORK_DIRECTORY,
)
from tagclear.core.coverage import average_track_by_region
from tagclear.io.tables.regions import read_regions, write_bed
from timing import benchmark_command, print_timing_header

sys.path.append(str(TEST_HELPER_DIRECTORY))
import tissue

SEEDS = range(951, 956)
SIGNAC_COMMAND = [*BIOCONDUCTOR_RSCRIPT, SCRIPT_DIRECTORY / "signac.R"]
SNAPATAC2_PYTHON = shlex.split(os.environ.get("SNAPATAC2_PYTHON", sys.executable))
SNAPATAC2_COMMAND = [*SNAPATAC2_PYTHON, SCRIPT_DIRECTORY / "snapatac2_clusters.py"]
PEER_BIN_SIZES = (5_000, 50_000)

CELL_TYPE_COUNT = 9
MIN_ABUNDANT_TYPE_CELLS = 200
# Thresholds on the fraction of a bin that true regions cover.
MIN_DOMAIN_FRACTION = 0.5  # partly covered bins up to this fraction are ambiguous, and are not scored
MIN_SITE_FRACTION = 0.1  # above this, a bin contains an accessible site
MAX_FALSE_MARKER_DIFFERENCE = 0.02  # a marker is false if two cell types' fractions differ by less


def _run_peer(*command):
    """Run `command` with an output path appended, and return its table, or None if it is missing or fails."""
    result_path = OUTPUT_DIRECTORY / "peer.tsv"
    if not try_command([*command, result_path]):
        return None
    return pd.read_table(result_path, index_col=0)


def _run_signac(analysis, adata, counts):
    """Return the table of signac.R's `analysis` of `counts` (cell, bin), whose axes `adata` annotates."""
    from scipy.io import mmwrite

    mmwrite(OUTPUT_DIRECTORY / "counts.mtx", counts.T.astype(np.int32))
    cells = adata.obs[[]].assign(type=adata.obs.get("type", 0))
    cells.to_csv(OUTPUT_DIRECTORY / "cells.tsv", sep="\t")
    adata.var.to_csv(OUTPUT_DIRECTORY / "bins.tsv", sep="\t", index=False)
    return _run_peer(*SIGNAC_COMMAND, analysis, OUTPUT_DIRECTORY)


def _correct_tissue(simulation, mark, use_atac=True, **options):
    return tagclear.correct_cells(
        simulation.fragments[mark],
        simulation.atac if use_atac else None,
        mark,
        genome=dict(simulation.genome.lengths),
        min_fragments=50,
        model="builtin",
        quiet=True,
        **options,
    )


def _get_raw_counts(adata):
    return adata.X + adata.layers["bias"]


def _cluster_with_peers(simulation, mark):
    """Yield a label and the cells' clusters, for each installed peer at each of `PEER_BIN_SIZES`."""
    sizes_path = OUTPUT_DIRECTORY / "sizes"
    fragments_path = OUTPUT_DIRECTORY / "fragments.tsv.gz"
    pd.Series(simulation.genome.lengths).to_csv(sizes_path, sep="\t", header=False)
    write_bed(fragments_path, simulation.fragments[mark])
    for bin_size in PEER_BIN_SIZES:
        adata = _correct_tissue(simulation, mark, bin_size=bin_size, clusters=1).to_anndata()
        tables = {
            "Signac": _run_signac("clusters", adata, _get_raw_counts(adata)),
            "SnapATAC2": _run_peer(*SNAPATAC2_COMMAND, fragments_path, sizes_path, bin_size),
        }
        for peer, table in tables.items():
            if table is not None:
                yield f"{peer}, {bin_size // 1000} kb", table.cluster


def _cluster_with_all_methods(simulation):
    """Return the cells' clusters, keyed by the mark (or "both") and the method's label."""
    clusters = {}
    for mark in simulation.fragments:
        clusters[mark, "tagclear"] = _correct_tissue(simulation, mark).obs.cluster
        for label, peer_clusters in _cluster_with_peers(simulation, mark):
            clusters[mark, label] = peer_clusters
    second_mark = {"partner": simulation.fragments["H3K27ac"], "partner_mark": "H3K27ac"}
    for label, use_atac in (("tagclear", True), ("tagclear, no ATAC", False)):
        clusters["both", label] = _correct_tissue(simulation, "H3K27me3", use_atac, **second_mark).obs.cluster
    return clusters


@define_case(
    "Nine types in 3,000 cells of 100 to 1,000 fragments, on 300 Mb: the mean of five seeds (simulated)"
)
def measure_cell_types():
    """Print each method's adjusted Rand index, and its F1 score for each cell type."""
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir()
    rows = []
    for seed in SEEDS:
        simulation = tissue.make_tissue(seed)
        for (mark, method), clusters in _cluster_with_all_methods(simulation).items():
            ari, f1_scores = tissue.score_clusters(simulation, clusters)
            f1_columns = {f"F1 {type_index + 1}": f1 for type_index, f1 in f1_scores.items()}
            rows.append({"mark": mark, "by": method, "ARI": ari} | f1_columns)
    means = pd.DataFrame(rows).groupby(["mark", "by"], sort=False).mean()
    print_table(means.reset_index(), digits=2)


def _compute_covered_fractions(genome, regions, bins):
    """Return the fraction of each of `bins` that `regions` cover."""
    grid = genome.make_grid()
    mask = grid.make_overlap_mask(read_regions(regions).map_to_genome(genome)).astype(np.float32)
    return average_track_by_region(mask, grid, read_regions(bins).map_to_genome(genome))


def _compute_aucs(simulation, mark, adata, counts, marked_fractions):
    """Return the AUC with which a cell type's mean `counts` identify its marked bins, averaged over types.

    `counts` is (cell, bin), and `marked_fractions` is (cell type, bin). The result is keyed by column name.
    """
    bins = adata.var.reset_index(drop=True)

    def has_accessible_site(type_index, is_marked):
        sites = simulation.get_open_sites(type_index, mark, is_marked)
        return _compute_covered_fractions(simulation.genome, sites, bins) > MIN_SITE_FRACTION

    domain_aucs = np.empty(CELL_TYPE_COUNT)
    site_aucs = np.empty(CELL_TYPE_COUNT)
    for type_index in range(CELL_TYPE_COUNT):
        is_of_type = (adata.obs.type == type_index).to_numpy()
        mean_counts = np.asarray(counts[is_of_type].mean(axis=0))[0]
        is_unmarked = marked_fractions[type_index] == 0
        is_in_domain = marked_fractions[type_index] > MIN_DOMAIN_FRACTION
        is_unambiguous = is_unmarked | is_in_domain
        domain_aucs[type_index] = roc_auc_score(is_in_domain[is_unambiguous], mean_counts[is_unambiguous])

        has_marked_site = has_accessible_site(type_index, is_marked=True)
        has_bias_only_site = has_accessible_site(type_index, is_marked=False) & is_unmarked
        has_site = has_marked_site | has_bias_only_site
        site_aucs[type_index] = roc_auc_score(has_marked_site[has_site], mean_counts[has_site])

    cell_counts = simulation.cells.type.value_counts().loc[np.arange(CELL_TYPE_COUNT)].to_numpy()
    return {
        "domains": domain_aucs.mean(),
        "open sites": site_aucs.mean(),
        "domains, types of 200 cells or more": domain_aucs[cell_counts >= MIN_ABUNDANT_TYPE_CELLS].mean(),
    }


def _evaluate_markers(markers, marked_fractions):
    """Return the number of `markers`, and the fraction whose bin is equally marked in both cell types."""
    first_fractions = marked_fractions[markers.first_type, markers.bin]
    second_fractions = marked_fractions[markers.second_type, markers.bin]
    is_false = np.abs(first_fractions - second_fractions) < MAX_FALSE_MARKER_DIFFERENCE
    return {"markers": len(markers), "false": is_false.mean()}


@define_case(
    "The same cells' H3K27me3 in 5 kb bins: AUC of a type's mean counts, and false markers (simulated)"
)
def measure_cell_counts():
    """Print how well the corrected and the raw counts recover each cell type's marked regions."""
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir()
    mark = "H3K27me3"
    rows = []
    for seed in SEEDS[:3]:
        simulation = tissue.make_tissue(seed, [mark])
        adata = _correct_tissue(simulation, mark).to_anndata()
        adata.obs["type"] = simulation.cells.type
        bins = adata.var.reset_index(drop=True)
        regions_by_type = [
            simulation.get_marked_regions(index, mark) for index in range(len(simulation.types))
        ]
        marked_fractions = np.array(
            [_compute_covered_fractions(simulation.genome, regions, bins) for regions in regions_by_type]
        )
        for label, counts in (("corrected", adata.X), ("raw", _get_raw_counts(adata))):
            row = {"counts": label} | _compute_aucs(simulation, mark, adata, counts, marked_fractions)
            markers = _run_signac("markers", adata, counts)
            if markers is not None:
                row |= _evaluate_markers(markers, marked_fractions)
            rows.append(row)
    print_table(pd.DataFrame(rows).groupby("counts", sort=False).mean().reset_index())


def _evaluate_real_clusters(name, fragments, labels, genome):
    """Return the table row of the data set `name`, which compares its default clusters with `labels`."""
    atac = tissue.make_flat_atac(genome)
    cells = tagclear.correct_cells(
        fragments, atac, "H3K27ac", genome=genome, cells=labels.index, model="builtin", quiet=True
    ).obs
    return {
        "cells": name,
        "types": labels.nunique(),
        "clusters": cells.cluster.nunique(),
        "ARI": adjusted_rand_score(labels[cells.index], cells.cluster),
        "removed": cells.filtered_share.mean(),
    }


@define_case(
    "Real cells with a flat ATAC: ARI of the default clusters with their sources' labels",
    requires_public_data=True,
)
def measure_real_cells():
    """Print the agreement of the default clusters with the published labels of three data sets."""
    directory = PUBLIC_DATA_DIRECTORY / "cells"
    fragments, labels = tissue.load_paired_tag(directory / "paired-tag")
    rows = [_evaluate_real_clusters("Paired-Tag H3K27ac", fragments, labels, "mm10")]
    for name, file_name in (("two-lines", "fragments.hg19.tsv.gz"), ("archr", "PBSmall.tsv.gz")):
        labels = pd.read_table(directory / name / "labels.tsv", index_col=0).iloc[:, 0]
        rows.append(_evaluate_real_clusters(name, directory / name / file_name, labels, "hg19"))
    print_table(pd.DataFrame(rows))


@define_case("Single cells: 10,000 cells × 5,000 fragments, and 50M ATAC fragments, on hg38")
def measure_cells():
    """Time `correct-cells` relative to decompressing its input, and SnapATAC2 relative to `correct-cells`."""
    print_timing_header()
    fragments, atac = inputs.prepare_cells()
    baseline = benchmark_command("gzip -dc", ["gzip", "-dc", fragments, atac], repeats=1)
    options = ("--atac", atac, "--mark", "H3K27me3", "--genome", "hg38")
    command = make_tagclear_command("correct-cells", fragments, *options)
    tagclear_timing = benchmark_command("correct-cells", command, baseline)
    output_bytes = sum(path.stat().st_size for path in OUTPUT_DIRECTORY.iterdir())
    print(f"| its files: {output_bytes / 1e9:.2f} GB | | | |")
    if try_command([*SNAPATAC2_PYTHON, "-c", "import snapatac2"]):
        bin_size = 50_000
        arguments = (fragments, atac.with_name("genome.sizes"), bin_size, WORK_DIRECTORY / "peer.tsv")
        benchmark_command(
            "SnapATAC2, to clusters", [*SNAPATAC2_COMMAND, *arguments], tagclear_timing, repeats=1
        )


CASES = [measure_cells, measure_cell_types, measure_cell_counts, measure_real_cells]
