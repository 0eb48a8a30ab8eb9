"""The public function of single-cell correction."""

from typing import Any

import numpy as np
import pandas as pd

from tagclear.options.cells import CorrectCellsOptions
from tagclear.options.declaration import expand_options
from tagclear.preprocessing.cells.barcodes import SelectedCells
from tagclear.preprocessing.pileup import check_depth
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.workflows.cells.comparison import compare_protocols
from tagclear.workflows.cells.corrected import CorrectedCounts, count_corrected_fragments
from tagclear.workflows.cells.groups import CellGroups
from tagclear.workflows.cells.inputs import load_cells
from tagclear.workflows.cells.marks import FittedMark
from tagclear.workflows.cells.plan import CellCorrectionPlan
from tagclear.workflows.cells.protocols import PROTOCOLS, ProtocolResult, ProtocolSettings
from tagclear.workflows.cells.reads import CellReads
from tagclear.workflows.cells.result import (
    BIN_MATRIX_STEM,
    CellResult,
    format_matrix_file_name,
    list_cell_files,
)
from tagclear.workflows.cells.sampling import FragmentSampler
from tagclear.workflows.cells.scoring import find_scored_bins


@expand_options(CorrectCellsOptions)
def correct_cells(options: CorrectCellsOptions) -> CellResult:
    """Remove each cell's open-chromatin bias from its counts, and embed and cluster the corrected cells.

    Per-cell tables, such as `groups` and `labels`, are matched to the cells by name.

    Returns
    -------
    CellResult
        The cells with their clusters, embedding and corrected counts.

    Examples
    --------
    >>> simulation = tagclear.simulate_cells(cells=40, genome={"chr1": 4_000_000}, quiet=True)
    >>> inputs = simulation["fragments"], simulation["atac"], "H3K27me3"
    >>> tagclear.correct_cells(*inputs, model="builtin", quiet=True).to_anndata().n_obs
    40
    """
    run = options.start_run("correct-cells")
    plan = CellCorrectionPlan.from_options(options, run)
    run.check_output(list_cell_files(plan.mark_names, plan.with_scores, plan.genes is not None))
    atac_depth = check_depth("atac_depth", options.atac_depth)
    cells, marks, input_summary = load_cells(
        plan.inputs, plan.controls, plan.loader, plan.selection, atac_depth, plan.genes, run
    )
    settings = _make_protocol_settings(plan, cells, marks[0].reads)
    labels = (
        None if plan.labels is None else cells.align_table(plan.labels, "labels", require_all_cells=False)
    )
    cell_groups = (
        None
        if plan.group_by is None
        else cells.align_table(plan.group_by, "group_by", require_all_cells=False)
    )

    with run.reporter.track_step("Embedding and clustering cells"):
        embedded = PROTOCOLS[plan.protocol](marks, settings)
    with run.reporter.track_step("Counting"):
        counts = [_count_mark(mark, embedded.clusters, plan) for mark in marks]
    obs = cells.obs
    _add_result_columns(obs, embedded.clusters, marks, counts)
    results = marks[0].summary | input_summary | _summarize_results(marks, embedded, counts)
    if labels is not None:
        obs["label"] = pd.Categorical(labels)
        results["ari"] = _evaluate_clusters(marks, settings, plan.protocol, embedded, labels, run)

    groups = None
    if cell_groups is not None:
        obs["group"] = pd.Categorical(cell_groups)
        groups = CellGroups(marks, cell_groups, "group_", with_tracks=True, threads=run.threads)
    elif options.cluster_tracks or len(marks) > 1:
        with_tracks = bool(options.cluster_tracks)
        groups = CellGroups(marks, obs["cluster"].astype(str), "cluster", with_tracks, run.threads)
    results |= _summarize_files(plan, groups)
    model = marks[0].settings.model
    summary = run.make_summary(model=model.to_summary() if model else None, **results)
    result = CellResult(obs, marks, embedded, counts, groups, plan.genes, plan.with_scores, summary)
    if options.umap:
        with run.reporter.track_step("Running UMAP"):
            result.add_umap(plan.seed)
    return run.save_result(result)


def _make_protocol_settings(
    plan: CellCorrectionPlan, cells: SelectedCells, reads: CellReads
) -> ProtocolSettings:
    """Return the settings of `plan`, validated against the selected `cells` and the genome of `reads`."""
    scored_bins = None
    if plan.regions is not None:
        scored_bins = find_scored_bins(plan.regions.require_genome_intervals(reads.grid.genome), reads)
        if not len(scored_bins):
            raise TagclearError(t"the intervals of {OptionName('regions')} cover no bin of the genome")
    if plan.cluster_count is not None and plan.cluster_count > reads.cell_count:
        raise TagclearError(
            t"{OptionName('clusters')} is {plan.cluster_count}, but there are only {reads.cell_count} cells"
        )
    neighbor_space = None
    if plan.neighbor_space is not None:
        neighbor_space = cells.align_table(plan.neighbor_space, "embedding").to_numpy()
    return ProtocolSettings(
        plan.selection.neighbor_count, plan.seed, plan.cluster_count, neighbor_space, scored_bins
    )


def _count_mark(mark: FittedMark, clusters: np.ndarray, plan: CellCorrectionPlan) -> CorrectedCounts:
    sampler = FragmentSampler.from_clusters(mark.bias, clusters, plan.seed)
    return count_corrected_fragments(sampler, plan.bin_size, plan.genes)


def _add_result_columns(
    obs: pd.DataFrame, clusters: np.ndarray, marks: list[FittedMark], counts: list[CorrectedCounts]
) -> None:
    """Add to `obs` each cell's cluster, numbered from 1, and each mark's fraction of removed fragments."""
    cluster_names = pd.Index([str(label + 1) for label in range(clusters.max() + 1)])
    obs["cluster"] = pd.Categorical.from_codes(clusters, cluster_names)
    obs["filtered_share"] = counts[0].removed.compute_cell_totals() / marks[0].reads.depths
    if len(marks) > 1:
        depths = marks[1].reads.depths
        obs["partner_fragments"] = depths
        obs["partner_filtered_share"] = counts[1].removed.compute_cell_totals() / np.maximum(depths, 1)


def _summarize_results(
    marks: list[FittedMark], embedded: ProtocolResult, counts: list[CorrectedCounts]
) -> dict[str, Any]:
    """Return the summary's entries for the second mark, the bins and the clusters."""
    summary: dict[str, Any] = {"partner": marks[1].summary} if len(marks) > 1 else {}
    return summary | {
        "bins": len(counts[0].grid),
        "clusters": int(embedded.clusters.max()) + 1,
        "embedding_bins": [mark_embedding.bin_width for mark_embedding in embedded.mark_embeddings],
    }


def _evaluate_clusters(
    marks: list[FittedMark],
    settings: ProtocolSettings,
    protocol: str,
    embedded: ProtocolResult,
    labels: pd.Series,
    run: Run,
) -> dict[str, float]:
    """Log and return each method's adjusted Rand index with the known `labels`."""
    label_codes, _ = pd.factorize(labels)
    with run.reporter.track_step("Comparing with other methods"):
        rand_indices = compare_protocols(marks, settings, protocol, embedded, label_codes)
    listing = ", ".join(f"{method} {value:.3f}" for method, value in rand_indices.items())
    run.reporter.log_info(f"Adjusted Rand index: {listing}")
    return rand_indices


def _summarize_files(plan: CellCorrectionPlan, groups: CellGroups | None) -> dict[str, Any]:
    """Return the summary's entries that name the output files."""
    names = plan.mark_names
    return {
        "with_scores": plan.with_scores,
        "count_files": {
            name: format_matrix_file_name(BIN_MATRIX_STEM, names, index) for index, name in enumerate(names)
        },
        "peak_files": [groups.get_peak_files(index) for index in range(len(names))] if groups else [],
        "tracks": groups.get_track_files(0) if groups else {},
        "partner_tracks": groups.get_track_files(1) if groups and len(names) > 1 else {},
    }
