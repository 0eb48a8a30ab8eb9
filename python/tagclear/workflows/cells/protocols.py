"""The two protocols that embed and cluster cells: tagclear's `filtered` protocol, and the PATTY paper's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from tagclear.core.kmeans import fit_kmeans
from tagclear.methods.clustering.bin_width import select_bin_width
from tagclear.methods.clustering.blocks import compute_cell_totals
from tagclear.methods.clustering.clusters import find_graph_clusters, find_kmeans_clusters
from tagclear.methods.clustering.embedding import apply_shifted_log, combine_embeddings, embed_cells
from tagclear.methods.clustering.metacells import Scorer, compute_variable_bin_pca, find_nearest_neighbors
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS
from tagclear.methods.clustering.refinement import (
    MarkMatrix,
    find_significant_axes,
    reassign_cells,
    split_clusters,
)
from tagclear.methods.clustering.spectra import compute_lsi
from tagclear.runtime.errors import TagclearError
from tagclear.workflows.cells.bias import TILE_WIDTH
from tagclear.workflows.cells.marks import FittedMark
from tagclear.workflows.cells.scoring import find_scored_bins
from tagclear.workflows.cells.tiles import count_in_tiles, select_differential_tiles, select_variable_tiles


@dataclass(frozen=True)
class ProtocolSettings:
    """The user's settings for a protocol.

    `cluster_count` selects k-means in place of Leiden clustering. `neighbor_space` replaces the coordinates
    in which neighbours are found, and `scored_bins` the indices of the bins that are scored.
    """

    neighbor_count: int
    seed: int
    cluster_count: int | None = None
    neighbor_space: np.ndarray | None = None
    scored_bins: np.ndarray | None = None


class BinScorer(NamedTuple):
    """The `scorer` of PATTY's scores, and the indices of the bins that are its columns."""

    bin_indices: np.ndarray
    scorer: Scorer


class MarkEmbedding(NamedTuple):
    """One mark's embedding, and the width in bp of the bins from which it was computed."""

    points: np.ndarray
    bin_width: int


@dataclass(frozen=True)
class ProtocolResult:
    """The cells' `embedding`, `clusters` and `neighbors`.

    The scorer is built on first use. `mark_embeddings` is empty for the paper's protocol.
    """

    embedding: np.ndarray
    clusters: np.ndarray
    neighbors: np.ndarray
    get_scorer: Callable[[], BinScorer]
    mark_embeddings: list[MarkEmbedding]


def run_filtered_protocol(marks: list[FittedMark], settings: ProtocolSettings) -> ProtocolResult:
    """Embed and cluster the cells with each fragment weighted by its probability of being signal.

    The bias therefore determines neither the clusters, the neighbours nor the scored tiles.
    """
    main = marks[0]
    threads = main.reads.threads
    matrices = []
    mark_embeddings = []
    for mark in marks:
        bin_width = _select_mark_bin_width(mark)
        covariate = _compute_bias_covariate(mark, marks)
        blocks = mark.reads.count_in_bins(bin_width, mark.bias.compute_signal_probabilities)
        apply_shifted_log(blocks, threads)
        matrices.append(MarkMatrix(blocks, covariate))
        points = embed_cells(blocks, settings.seed, threads, covariate)
        mark_embeddings.append(MarkEmbedding(points, bin_width))
    embedding = combine_embeddings([mark_embedding.points for mark_embedding in mark_embeddings])
    clusters, neighbors = _cluster_cells(embedding, settings, matrices, threads)
    if settings.neighbor_space is not None:
        neighbors = find_nearest_neighbors(settings.neighbor_space, settings.neighbor_count)

    @cache
    def get_scorer() -> BinScorer:
        scoring_inputs = main.require_scoring_inputs()
        bin_indices = settings.scored_bins
        if bin_indices is None:
            bin_indices = _select_differential_bins(main, embedding, settings.seed)
        return BinScorer(bin_indices, scoring_inputs.make_scorer(bin_indices, neighbors))

    return ProtocolResult(embedding, clusters, neighbors, get_scorer, mark_embeddings)


def run_paper_protocol(marks: list[FittedMark], settings: ProtocolSettings) -> ProtocolResult:
    """Embed and cluster the cells by a PCA of their scores, with tiles and neighbours from the raw counts."""
    scoring_inputs = marks[0].require_scoring_inputs()
    reads = marks[0].reads
    bin_indices = settings.scored_bins
    neighbor_space = settings.neighbor_space
    if bin_indices is None or neighbor_space is None:
        tiles = select_variable_tiles(reads)
        if bin_indices is None:
            bin_indices = find_scored_bins(tiles, reads)
        if neighbor_space is None:
            neighbor_space = compute_lsi(
                count_in_tiles(reads, tiles),
                DEFAULT_PARAMETERS.paper_dimension_count,
                settings.seed,
                reads.threads,
            )
    neighbors = find_nearest_neighbors(neighbor_space, settings.neighbor_count)
    bin_scorer = BinScorer(bin_indices, scoring_inputs.make_scorer(bin_indices, neighbors))
    embedding = compute_variable_bin_pca(
        bin_scorer.scorer, Scorer.compute_scores, settings.seed, reads.threads
    )
    clusters, _ = _cluster_cells(embedding, settings, [], reads.threads)
    return ProtocolResult(embedding, clusters, neighbors, lambda: bin_scorer, [])


PROTOCOLS = {"filtered": run_filtered_protocol, "paper": run_paper_protocol}


def _select_mark_bin_width(mark: FittedMark) -> int:
    if not any(signal.any() for signal in mark.bias.tile_signal):
        raise TagclearError(
            f"every fragment of {mark.name} is classified as bias. "
            "Check that CUT&Tag and ATAC are not swapped"
        )
    return select_bin_width(mark.bias.tile_signal, TILE_WIDTH)


def _compute_bias_covariate(mark: FittedMark, marks: list[FittedMark]) -> np.ndarray:
    """Return each cell's bias fraction in `mark`, to be regressed out of its embedding.

    A mark that is itself the accessibility proxy has no fitted bias. Its covariate is the fraction of its
    reads in the bins where the other of `marks` is bias.
    """
    if mark.controls:
        return mark.bias.bias_fractions
    corrected_mark = next(other for other in marks if other.controls)
    return corrected_mark.bias.compute_overlap_fractions(mark.reads)


def _select_differential_bins(mark: FittedMark, embedding: np.ndarray, seed: int) -> np.ndarray:
    """Return the bin indices of the tiles whose signal differs most between k-means clusters of the cells."""
    clusters = fit_kmeans(embedding, DEFAULT_PARAMETERS.tile_selection_cluster_count, seed).labels_
    signal_depths = mark.reads.depths * (1 - mark.bias.bias_fractions)
    compute_weights = mark.bias.compute_signal_probabilities
    tiles = select_differential_tiles(mark.reads, compute_weights, clusters, signal_depths)
    return find_scored_bins(tiles, mark.reads)


def _cluster_cells(
    embedding: np.ndarray, settings: ProtocolSettings, matrices: list[MarkMatrix], threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's cluster, and its `settings.neighbor_count` nearest neighbours in `embedding`.

    Leiden clusters are tested and refined against the counts in `matrices`, unless that is empty.
    """
    seed = settings.seed
    graph_neighbor_count = 0 if settings.cluster_count else DEFAULT_PARAMETERS.graph_neighbor_count
    search_count = min(max(settings.neighbor_count, graph_neighbor_count), len(embedding) - 1)
    nearest = find_nearest_neighbors(embedding, search_count)
    neighbors = nearest[:, : settings.neighbor_count]
    if settings.cluster_count:
        return find_kmeans_clusters(embedding, settings.cluster_count, seed), neighbors

    def is_heterogeneous(cell_indices: np.ndarray) -> bool:
        return not matrices or bool(find_significant_axes(matrices, cell_indices, seed, threads))

    depths = np.zeros(len(embedding))
    for matrix in matrices:
        depths += compute_cell_totals(matrix.blocks)
    labels = find_graph_clusters(embedding, nearest[:, :graph_neighbor_count], depths, seed, is_heterogeneous)
    if matrices:
        labels = split_clusters(labels, matrices, seed, threads)
        labels = reassign_cells(labels, matrices, threads)
    return labels, neighbors
