"""Evaluates both protocols and several uncorrected baselines against known cell types."""

from dataclasses import replace

import numpy as np

from tagclear.methods.clustering.clusters import find_kmeans_clusters
from tagclear.methods.clustering.embedding import apply_shifted_log, embed_cells
from tagclear.methods.clustering.metacells import Scorer, compute_variable_bin_pca, make_pooling_matrix
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS
from tagclear.methods.clustering.spectra import compute_lsi
from tagclear.methods.patty.pileup import COVERAGE_WEIGHTS
from tagclear.workflows.cells.marks import FittedMark
from tagclear.workflows.cells.protocols import (
    ProtocolResult,
    ProtocolSettings,
    run_filtered_protocol,
    run_paper_protocol,
)
from tagclear.workflows.cells.reads import CellReads
from tagclear.workflows.cells.scoring import compute_weighted_coverage

READS_PER_MILLION = 1e6


def compare_protocols(
    marks: list[FittedMark],
    settings: ProtocolSettings,
    protocol: str,
    result: ProtocolResult,
    labels: np.ndarray,
) -> dict[str, float]:
    """Return each method's adjusted Rand index with `labels`, in which -1 is an unknown cell type.

    Every embedding is clustered by k-means with the true number of types. The key "clusters" evaluates the
    clusters of `result`, which was computed by `protocol`.
    """
    from sklearn.metrics import adjusted_rand_score

    reads = marks[0].reads
    seed = settings.seed
    filtered = result if protocol == "filtered" else run_filtered_protocol(marks, settings)
    embeddings = {
        "lsi": _embed_by_lsi(reads, seed),
        "unfiltered": _embed_raw_counts(reads, filtered.mark_embeddings[0].bin_width, seed),
    }
    if marks[0].scoring_inputs:
        paper = result if protocol == "paper" else run_paper_protocol(marks, settings)
        unsmoothed, smoothed = _embed_coverage(reads, paper, seed)
        embeddings = {"counts": unsmoothed, **embeddings, "smoothing": smoothed, "paper": paper.embedding}
    embeddings["filtered"] = filtered.embedding

    type_count = labels.max() + 1
    clusterings = {
        name: find_kmeans_clusters(points, type_count, seed) for name, points in embeddings.items()
    }
    clusterings["clusters"] = result.clusters
    is_labelled = labels >= 0
    return {
        name: float(adjusted_rand_score(labels[is_labelled], clusters[is_labelled]))
        for name, clusters in clusterings.items()
    }


def _embed_by_lsi(reads: CellReads, seed: int) -> np.ndarray:
    blocks = reads.count_in_bins(DEFAULT_PARAMETERS.baseline_lsi_bin_width)
    return compute_lsi(blocks, DEFAULT_PARAMETERS.dimension_count, seed, reads.threads)


def _embed_raw_counts(reads: CellReads, bin_width: int, seed: int) -> np.ndarray:
    """Return the filtered protocol's embedding without any correction."""
    blocks = reads.count_in_bins(bin_width)
    apply_shifted_log(blocks, reads.threads)
    return embed_cells(blocks, seed, reads.threads)


def _embed_coverage(reads: CellReads, paper: ProtocolResult, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return PCAs of the RPM coverage in the bins of `paper`: per cell, and pooled over its neighbours."""
    bin_indices, scorer = paper.get_scorer()
    coverage = compute_weighted_coverage(reads, bin_indices, COVERAGE_WEIGHTS)

    def embed_pools(neighbors: np.ndarray) -> np.ndarray:
        pools = make_pooling_matrix(neighbors, reads.depths / READS_PER_MILLION)
        coverage_scorer = replace(scorer, pools=pools, sums=coverage)
        return compute_variable_bin_pca(coverage_scorer, Scorer.compute_pooled_sums, seed, reads.threads)

    no_neighbors = paper.neighbors[:, :0]
    return embed_pools(no_neighbors), embed_pools(paper.neighbors)
