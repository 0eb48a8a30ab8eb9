"""Selects loci that illustrate the effect of the correction in a study."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tagclear.core.genome import Grid
from tagclear.core.marks import find_mark
from tagclear.io.locus_file import LocusFile
from tagclear.io.store import Store
from tagclear.io.tables.genes import Genes
from tagclear.plotting.locus.plot import make_locus
from tagclear.plotting.locus.tracks import Locus
from tagclear.workflows.locus.sources import SavedLibrary, get_accessibility_label, open_saved_libraries
from tagclear.workflows.study.analysis_result import AnalysisResult
from tagclear.workflows.study.library import StudyLibrary

MAX_CANDIDATE_SITES = 2_000  # only this many of the most accessible bins are searched
SITE_RADIUS_BINS = 5  # a site's signal is summed over this many bins on each side
PLOT_RADIUS_BP = 15_000
MAX_ACTIVE_MARK_TRACKS = 2
# An example must be unambiguous: one component of its signal must exceed the other by these factors.
MIN_BIAS_TO_SIGNAL_RATIO = 2
MIN_SIGNAL_TO_BIAS_RATIO = 1.5
UNMEASURED_BIAS_RANK = -9  # ranks a library without a bias estimate below all that have one


def find_example_loci(
    result: AnalysisResult, library_table: pd.DataFrame, study_directory: Path, genes: Genes | None
) -> Iterator[Locus]:
    """Yield up to two loci of the most biased library, preferring a repressive mark.

    They are its strongest site of pure bias, and the accessible site that retains the most signal. Each locus
    also shows active marks of the same sample.
    """
    index = _choose_library_index(result.libraries, library_table)
    library = result.libraries[index]
    locus_file = LocusFile(study_directory / library.relative_directory)
    accessibility = locus_file.read_sparse_track("openness")
    if accessibility is None:
        return
    bin_indices, values = accessibility
    site_bins = bin_indices[np.argsort(-values, kind="stable")[:MAX_CANDIDATE_SITES]].astype(np.int64)
    scores_by_title = _score_sites(site_bins, library, result.stores[index], locus_file.grid)

    accessibility_label = get_accessibility_label(library.openness_from)
    source = open_saved_libraries(
        [
            SavedLibrary(
                plotted.name, plotted.mark, study_directory / plotted.relative_directory, accessibility_label
            )
            for plotted in (library, *_find_active_libraries(library, result.libraries))
        ]
    )
    for title, scores in scores_by_title.items():
        if scores.any():
            region = _format_plot_region(site_bins[scores.argmax()], locus_file.grid)
            locus = make_locus(source, region, genes)
            yield replace(locus, title=f"{title}: {locus.title}")


def _choose_library_index(libraries: list[StudyLibrary], library_table: pd.DataFrame) -> int:
    """Return the index of the most biased library, preferring H3K27me3 and then any repressive mark."""
    mark_priorities = [
        int(find_mark(library.mark).role == "repressive") + int(library.mark == "H3K27me3")
        for library in libraries
    ]
    ranks = library_table.bias_share.astype(float).fillna(UNMEASURED_BIAS_RANK) + mark_priorities
    return int(ranks.argmax())


def _score_sites(
    site_bins: np.ndarray, library: StudyLibrary, store: Store, grid: Grid
) -> dict[str, np.ndarray]:
    """Return the score of each of `site_bins` for each example, by title. An unsuitable site scores 0."""
    offsets = np.arange(-SITE_RADIUS_BINS, SITE_RADIUS_BINS + 1)
    window_bins = np.clip(site_bins[:, None] + offsets, 0, len(grid) - 1)
    rpm = store["rpm"][window_bins]
    is_in_peak = store["peaks"][site_bins]
    signal = (rpm * np.nan_to_num(store["kept"][window_bins])).sum(axis=1)
    bias = rpm.sum(axis=1) - signal
    is_repressive = find_mark(library.mark).role == "repressive"
    is_bias_example = ~is_in_peak & (bias > MIN_BIAS_TO_SIGNAL_RATIO * signal)
    is_signal_example = is_in_peak & (signal > MIN_SIGNAL_TO_BIAS_RATIO * bias) & is_repressive
    return {
        "Bias is removed where an open site lacks the mark": bias * is_bias_example,
        "The mark is kept where an open site has it": signal * is_signal_example,
    }


def _find_active_libraries(library: StudyLibrary, libraries: list[StudyLibrary]) -> list[StudyLibrary]:
    """Return up to `MAX_ACTIVE_MARK_TRACKS` other libraries of the same sample, with active marks."""
    active_libraries = [
        other
        for other in libraries
        if other is not library and other.sample == library.sample and find_mark(other.mark).role == "active"
    ]
    return active_libraries[:MAX_ACTIVE_MARK_TRACKS]


def _format_plot_region(bin_index: int, grid: Grid) -> str:
    """Return the region within `PLOT_RADIUS_BP` of the bin `bin_index`, as "chrom:start-end"."""
    site = grid.make_bin_intervals(np.array([bin_index]))
    chrom = grid.genome.names[site.chrom[0]]
    start = max(site.start[0] - PLOT_RADIUS_BP, 1)
    return f"{chrom}:{start}-{site.end[0] + PLOT_RADIUS_BP}"
