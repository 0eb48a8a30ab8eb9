"""The result of single-cell correction."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.coverage import average_track_by_region
from tagclear.core.genome import BIN_SIZE
from tagclear.core.regions import Regions
from tagclear.io.tables.frame_writer import write_frame
from tagclear.io.tables.genes import GENES_FILE, Genes, write_genes
from tagclear.methods.clustering.metacells import find_nearest_neighbors
from tagclear.runtime.disk_space import check_disk_space
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import InstallCommand, Message, OptionName
from tagclear.runtime.output import escape_file_name
from tagclear.runtime.result import Result
from tagclear.workflows.cells.corrected import CorrectedCounts
from tagclear.workflows.cells.counts import CellCounts
from tagclear.workflows.cells.groups import CellGroups
from tagclear.workflows.cells.marks import FittedMark
from tagclear.workflows.cells.protocols import ProtocolResult

if TYPE_CHECKING:
    from tagclear.plotting.locus.source import LocusSource

BIN_MATRIX_STEM = "cells"
GENE_MATRIX_STEM = "genes"
SCORES_FILE = "scores.h5ad"
CELL_TABLE_FILE = "cells.tsv"
FIGURE_FILE = "cells.png"

UMAP_NEIGHBORHOOD_SIZE = 15  # umap-learn's default, which includes the cell itself
BYTES_PER_SCORE = np.dtype(np.float32).itemsize


def list_cell_files(mark_names: list[str], with_scores: bool, with_genes: bool) -> list[str]:
    """Return the names of the output files, except for those of groups."""
    stems = [BIN_MATRIX_STEM, GENE_MATRIX_STEM] if with_genes else [BIN_MATRIX_STEM]
    mark_indices = range(len(mark_names))
    files = [format_matrix_file_name(stem, mark_names, index) for index in mark_indices for stem in stems]
    files += [CELL_TABLE_FILE, FIGURE_FILE]
    if with_scores:
        files.append(SCORES_FILE)
    if with_genes:
        files.append(GENES_FILE)
    return files


def format_matrix_file_name(stem: str, mark_names: list[str], mark_index: int) -> str:
    """Return the name of a count matrix's file. It includes the mark, except for the first mark."""
    return f"{stem}.{escape_file_name(mark_names[mark_index])}.h5ad" if mark_index else f"{stem}.h5ad"


def require_umap() -> None:
    """Raise TagclearError unless umap-learn is installed."""
    if find_spec("umap") is None:
        raise TagclearError(t"{OptionName('umap')} requires the umap extra: {InstallCommand('umap-learn')}")


def _make_var_table(regions: Regions, names: list[str] | None = None) -> pd.DataFrame:
    """Return the coordinates of `regions`, indexed by `names` or else by chrom:start-end."""
    return regions.to_frame().set_axis(pd.Index(names or regions.format_ids().to_pylist(), dtype=object))


class AnnotatedCounts(NamedTuple):
    """The contents of an h5ad file: `metadata` (an AnnData without X), the `counts` of X, and `layers`."""

    metadata: Any
    counts: CellCounts
    layers: dict[str, CellCounts]


@dataclass(repr=False)
class CellResult(Result):
    """The corrected cells. `to_anndata()` returns their counts, and `scores()` computes PATTY's scores.

    Attributes
    ----------
    obs : DataFrame
        One row per cell, with the columns sample, barcode, fragments, cluster and filtered_share.
    embedding : DataFrame
        Each cell's bias-corrected coordinates. With two marks, it is their joint embedding.
    bins : DataFrame
        The chrom, start and end of each column of the counts.
    var : DataFrame
        The chrom, start and end of each column of `scores()`.
    peaks, bivalent : DataFrame or None
        Each group's peaks, if tracks were requested or there are two marks; and the intersections of a
        repressive and an active mark's peaks.
    umap : ndarray or None
        Each cell's UMAP coordinates, if they were requested.
    summary : dict
        The settings, the statistics of the input, and each decision and warning.
    """

    obs: pd.DataFrame
    marks: list[FittedMark]
    embedded: ProtocolResult
    corrected: list[CorrectedCounts]
    groups: CellGroups | None
    genes: Genes | None
    with_scores: bool
    summary: dict[str, Any]
    umap: np.ndarray | None = None

    def __repr__(self) -> str:
        bin_count = self.summary["bins"]
        cluster_count = self.summary["clusters"]
        return f"<CellResult: {len(self.obs):,} cells × {bin_count:,} bins, {cluster_count} clusters>"

    @property
    def names(self) -> list[str]:
        """The names of the marks."""
        return [mark.name for mark in self.marks]

    @cached_property
    def _bin_regions(self) -> Regions:
        """The bins of the counts.

        A chromosome's last bin keeps its full width unless the chromosome's length is known, so that
        separate runs have identical bins.
        """
        grid = self.corrected[0].grid
        intervals = grid.make_bin_intervals(np.arange(len(grid)))
        if not grid.genome.has_exact_lengths:
            intervals = replace(intervals, end=intervals.start + grid.bin_size)
        return Regions(grid.genome.names, intervals)

    @property
    def bins(self) -> pd.DataFrame:
        return self._bin_regions.to_frame()

    @cached_property
    def var(self) -> pd.DataFrame:
        grid = self.marks[0].reads.grid
        intervals = grid.make_bin_intervals(self.embedded.get_scorer().bin_indices)
        return _make_var_table(Regions(grid.genome.names, intervals))

    @property
    def embedding(self) -> pd.DataFrame:
        return pd.DataFrame(self.embedded.embedding, self.obs.index)

    @property
    def peaks(self) -> pd.DataFrame | None:
        return self.groups.collect_peaks() if self.groups else None

    @property
    def bivalent(self) -> pd.DataFrame | None:
        if self.groups and self.groups.has_opposing_marks:
            return self.groups.collect_bivalent_regions()
        return None

    def scores(self, cells: Any = None) -> np.ndarray:
        """Return PATTY's scores, with one column per row of `var`, for the named `cells` or for all cells."""
        scorer = self.embedded.get_scorer().scorer
        if cells is not None:
            names = pd.Index([cells] if isinstance(cells, str) else cells)
            cell_indices = self.obs.index.get_indexer(names)
            if (cell_indices < 0).any():
                unknown_names = format_examples(names[cell_indices < 0])
                raise TagclearError(f"scores() got cells that are not in the result: {unknown_names}")
            return scorer.compute_scores(cell_indices)
        scores = np.empty(scorer.shape, np.float32)
        for rows, chunk in scorer.iterate_score_chunks(self.summary["settings"]["threads"]):
            scores[rows] = chunk
        return scores

    def add_umap(self, seed: int) -> None:
        """Compute the UMAP of the embedding, and store it in `umap`.

        UMAP is given exact neighbours, since compiling its approximate search takes longer than all the rest.
        """
        points = self.embedded.embedding
        neighborhood_size = min(UMAP_NEIGHBORHOOD_SIZE, len(points) - 1)
        neighbors = find_nearest_neighbors(points, neighborhood_size - 1)
        neighborhoods = np.column_stack([np.arange(len(points)), neighbors])
        distances = np.linalg.norm(points[neighborhoods] - points[:, None], axis=2).astype(np.float32)
        with warnings.catch_warnings(action="ignore"):  # UMAP warns that a seed disables its threads
            from umap import UMAP

            graph = (neighborhoods, distances, None)
            reducer = UMAP(neighborhood_size, random_state=seed, init="pca", precomputed_knn=graph)
            self.umap = reducer.fit_transform(points)

    def compute_accessibility(self, mark_index: int = 0) -> np.ndarray | None:
        """Return the reads per million in each bin of one mark's ATAC or proxy, or None if it has neither."""
        mark = self.marks[mark_index]
        if not mark.controls:
            return None
        grid = mark.reads.grid
        values = np.mean([control.compute_plot_values(grid) for control in mark.controls], axis=0)
        means = average_track_by_region(values, grid, self._bin_regions.intervals)
        return (means * (self.corrected[mark_index].grid.bin_size / BIN_SIZE)).astype(np.float32)

    def plot(self, region: str | None = None, **options: Any) -> Any:
        """Return a figure of the embedding, or of the `region` or gene with one track per cluster or group.

        `options` are passed to `plot_locus`.
        """
        from tagclear.options.study import PlotLocusOptions
        from tagclear.plotting.cells import plot_cells
        from tagclear.plotting.locus.plot import plot_locus_source

        if region is not None:
            return plot_locus_source(self.make_locus_source(), PlotLocusOptions(self, region, **options))
        if self.umap is not None:
            return plot_cells(self.umap, self.obs, "UMAP")
        return plot_cells(self.embedded.embedding, self.obs, "Component")

    def make_locus_source(self) -> LocusSource:
        """Return the source of the tracks that `plot_locus` draws: one per mark and group of cells."""
        from tagclear.plotting.locus.cell_groups import CellMarkReader, make_cell_source

        readers = []
        for mark_index, counts in enumerate(self.corrected):
            read_peaks = partial(self._get_group_peaks, mark_index)
            name = self.names[mark_index]
            readers.append(
                CellMarkReader(
                    name, counts.kept.get_column_entries, counts.removed.get_column_entries, read_peaks
                )
            )
        return make_cell_source(readers, self.obs, self.bins, self.compute_accessibility(0), self.genes)

    def _get_group_peaks(self, mark_index: int, group_name: str) -> pd.DataFrame | None:
        return None if self.groups is None else self.groups.get_peaks(group_name, mark_index)

    def to_anndata(self, scores: bool = False, genes: bool = False, mark: str | None = None) -> Any:
        """Return an in-memory AnnData of the corrected counts per bin.

        Its layer `bias` holds the removed counts.

        Parameters
        ----------
        scores : bool
            Return PATTY's scores instead, which take 4 bytes per cell and bin.
        genes : bool
            Return the counts per gene instead.
        mark : str or None
            The mark to return, if there are two. By default, the first.
        """
        if scores:
            data = self._make_metadata(self.var)
            data.X = self.scores()
            return data
        mark_index = self._find_mark_index(mark)
        contents = self._get_gene_counts(mark_index) if genes else self._get_bin_counts(mark_index)
        data = contents.metadata
        data.X = contents.counts.to_csr()
        for name, counts in contents.layers.items():
            data.layers[name] = counts.to_csr()
        return data

    def list_files(self) -> list[str]:
        """Return the names of the output files, except for summary.json."""
        files = list_cell_files(self.names, self.with_scores, self.corrected[0].genes is not None)
        if self.groups:
            files += self.groups.list_files()
        return files

    def write_files(self, directory: Path) -> None:
        """Write the output files into the empty `directory`."""
        if self.with_scores:
            self._write_scores(directory)
        for mark_index, corrected in enumerate(self.corrected):
            bin_file = format_matrix_file_name(BIN_MATRIX_STEM, self.names, mark_index)
            _write_counts(directory / bin_file, self._get_bin_counts(mark_index))
            if corrected.genes:
                gene_file = format_matrix_file_name(GENE_MATRIX_STEM, self.names, mark_index)
                _write_counts(directory / gene_file, self._get_gene_counts(mark_index))
        write_frame(directory / CELL_TABLE_FILE, self.obs.rename_axis("cell").reset_index(), digits=4)
        self.plot().savefig(directory / FIGURE_FILE)
        if self.genes:
            write_genes(directory / GENES_FILE, self.genes)
        if self.groups:
            self.groups.write_files(directory)

    def _find_mark_index(self, mark: str | None) -> int:
        """Return the index of `mark`, ignoring case, or 0 if it is None."""
        if mark is None:
            return 0
        keys = [name.casefold() for name in self.names]
        if mark.casefold() not in keys:
            raise TagclearError(f"there is no mark {mark}; the result has {format_examples(self.names)}")
        return keys.index(mark.casefold())

    def _make_metadata(self, var: pd.DataFrame) -> Any:
        """Return an AnnData without X that holds `obs`, `var`, the embeddings and the neighbours."""
        from anndata import AnnData

        obsm: dict[str, Any] = {"X_corrected": self.embedded.embedding, "neighbors": self.embedded.neighbors}
        if len(self.marks) > 1:
            for name, mark_embedding in zip(self.names, self.embedded.mark_embeddings, strict=True):
                obsm[f"X_{escape_file_name(name)}"] = mark_embedding.points
        if self.umap is not None:
            obsm["X_umap"] = self.umap
        return AnnData(None, self.obs.copy(), var.copy(), obsm=obsm)

    def _get_bin_counts(self, mark_index: int) -> AnnotatedCounts:
        metadata = self._make_metadata(_make_var_table(self._bin_regions))
        accessibility = self.compute_accessibility(mark_index)
        if accessibility is not None:
            metadata.varm["openness"] = accessibility[:, None]
        corrected = self.corrected[mark_index]
        return AnnotatedCounts(metadata, corrected.kept, {"bias": corrected.removed})

    def _get_gene_counts(self, mark_index: int) -> AnnotatedCounts:
        corrected = self.corrected[mark_index]
        if corrected.genes is None or corrected.in_genes is None:
            raise TagclearError(t"counts per gene require {OptionName('annotation')}")
        metadata = self._make_metadata(_make_var_table(corrected.genes, corrected.gene_names))
        return AnnotatedCounts(metadata, corrected.in_genes, {})

    def _write_scores(self, directory: Path) -> None:
        from tagclear.io.h5ad import write_dense_h5ad

        remedy = Message(t"Use fewer cells, or fewer {OptionName('regions')}")
        check_disk_space(directory, BYTES_PER_SCORE * len(self.obs) * len(self.var), remedy)
        chunks = self.embedded.get_scorer().scorer.iterate_score_chunks(self.summary["settings"]["threads"])
        write_dense_h5ad(directory / SCORES_FILE, self._make_metadata(self.var), chunks)


def _write_counts(path: Path, contents: AnnotatedCounts) -> None:
    """Write `contents` to the h5ad file `path`, one chunk of cells at a time."""
    from tagclear.io.h5ad import write_sparse_h5ad

    matrices = {"X": contents.counts} | {f"layers/{name}": layer for name, layer in contents.layers.items()}
    streams = {key: (counts.entry_count, counts.iterate_chunks()) for key, counts in matrices.items()}
    write_sparse_h5ad(path, contents.metadata, streams)
