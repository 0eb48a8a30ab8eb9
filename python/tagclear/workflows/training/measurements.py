"""One pass over the training libraries, which stores their reads and computes per-bin label evidence."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tagclear.core.genome import Grid
from tagclear.core.model import Model
from tagclear.methods.peaks.background import estimate_background
from tagclear.methods.peaks.regions import PeakCallerInput
from tagclear.options import defaults
from tagclear.preprocessing.peaks import PeakSettings
from tagclear.preprocessing.pileup import Pileup, compute_pileup
from tagclear.preprocessing.reads.filtering import FilteredReads
from tagclear.preprocessing.windows import StoredRows
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run

FIRST_REPLICATE = "cuttag 1"


@dataclass
class LibraryMeasurements:
    """The per-bin arrays of `LabelEvidence`, and each library's stored reads and summary by name."""

    grid: Grid
    peak_fraction: np.ndarray
    min_read_count: np.ndarray
    max_opposing_count: np.ndarray
    is_opposing_peak: np.ndarray
    stored_reads: dict[str, StoredRows] = field(default_factory=dict)
    summaries: dict[str, Any] = field(default_factory=dict)


def get_library_role(library_name: str) -> str:
    """Return `library_name` without its replicate number: "cuttag", "opposing", "atac" or "igg"."""
    return library_name.split()[0]


def measure_libraries(
    libraries: dict[str, FilteredReads], should_call_peaks: bool, run: Run
) -> LibraryMeasurements:
    """Scan each of `libraries` once, and remove it from the dict to release its memory.

    Peaks are called for the opposing mark always, and for the mark itself if `should_call_peaks` is True.
    """
    grid = libraries[FIRST_REPLICATE].genome.make_grid()
    bin_count = len(grid)
    replicate_count = sum(get_library_role(name) == "cuttag" for name in libraries)
    result = LibraryMeasurements(
        grid,
        peak_fraction=np.zeros(bin_count),
        min_read_count=np.full(bin_count, np.inf, np.float32),
        max_opposing_count=np.zeros(bin_count, np.float32),
        is_opposing_peak=np.zeros(bin_count, bool),
    )
    for name in list(libraries):
        role = get_library_role(name)
        # A library's reads are stored only if some model uses them, so feature channels get a placeholder.
        models = [] if role == "opposing" else [Model("", {}, 0, inputs=(name,))]
        pileup = compute_pileup(
            name, libraries.pop(name), run, models, include_molecules=role in ("cuttag", "opposing")
        )
        result.summaries[name] = pileup.summary
        if pileup.stored_rows:
            result.stored_reads[name] = pileup.stored_rows
        if role == "cuttag":
            if should_call_peaks:
                result.peak_fraction += _compute_peak_mask(pileup, grid, run.reporter)
            np.minimum(result.min_read_count, pileup.counts, out=result.min_read_count)
        elif role == "opposing":
            result.is_opposing_peak |= _compute_peak_mask(pileup, grid, run.reporter)
            np.maximum(result.max_opposing_count, pileup.counts, out=result.max_opposing_count)
    result.peak_fraction /= replicate_count
    return result


def _compute_peak_mask(pileup: Pileup, grid: Grid, reporter: Reporter) -> np.ndarray:
    """Return a mask of the bins in the peaks of `pileup`.

    The peaks are broad for every mark, because the paper calls all of them with SICER.
    """
    assert pileup.molecules is not None
    settings = PeakSettings.from_arguments(defaults.CANDIDATE_FDR, "broad", None)
    background = estimate_background(pileup.molecules.counts, settings.mark)
    caller_input = PeakCallerInput(pileup.molecules, grid.offsets, background)
    return grid.make_overlap_mask(settings.call_peaks(grid, caller_input, reporter).to_intervals())
