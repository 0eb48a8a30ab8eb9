"""The public function `plot_locus`, which selects the track source for a result or an output directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tagclear.io.tables.genes import GENES_FILE
from tagclear.options import defaults
from tagclear.options.declaration import expand_options
from tagclear.options.study import PlotLocusOptions
from tagclear.plotting.locus.plot import (
    check_plot_options,
    make_locus,
    plot_locus_source,
    resolve_annotation,
)
from tagclear.plotting.locus.source import ACCESSIBILITY_LABEL, LocusSource
from tagclear.plotting.locus.tracks import Locus
from tagclear.plotting.style import NotebookFigure
from tagclear.runtime.errors import TagclearError, require_choice
from tagclear.runtime.manifest import SUMMARY_FILE, read_json_object
from tagclear.runtime.messages import CommandName
from tagclear.runtime.output import STUDY_COMMAND
from tagclear.runtime.sources import Source, expand_path, is_path
from tagclear.workflows.locus.cell_directory import open_cell_directory
from tagclear.workflows.locus.sources import SavedLibrary, open_saved_libraries
from tagclear.workflows.locus.study_directory import open_study_directory


@expand_options(PlotLocusOptions)
def plot_locus(options: PlotLocusOptions) -> NotebookFigure:
    """Draw the raw, bias and corrected signal of one locus, with its accessibility, peaks and genes.

    Returns
    -------
    Figure
        A Matplotlib figure with one panel per track, and one for any genes.

    Examples
    --------
    >>> data = tagclear.simulate_bulk(genome={"chr1": 2_000_000}, quiet=True)
    >>> result = tagclear.correct_bulk(data["cuttag"], data["atac"], "H3K27me3", model="builtin", quiet=True)
    >>> len(tagclear.plot_locus(result, "gene3", annotation=data["genes"], out="gene3.pdf").axes)
    3
    """
    check_plot_options(options)  # before any input is read
    source = _open_source(options.result, options.marks, options.by)
    return plot_locus_source(source, options)


def read_locus(
    result: Any,
    region: str,
    annotation: Source | None = None,
    marks: Sequence[str] | None = None,
    by: str = defaults.TRACK_GROUPINGS[0],
) -> Locus:
    """Return the data that `plot_locus` draws for the same arguments."""
    source = _open_source(result, marks, by)
    return make_locus(source, region, resolve_annotation(source, annotation))


def _open_source(result: Any, marks: Sequence[str] | None, by: str) -> LocusSource:
    """Return the source for `result`: an output directory, or the result of a correction or a study."""
    by = require_choice("by", by, defaults.TRACK_GROUPINGS)
    if is_path(result):
        return _open_directory(expand_path(result), marks, by)
    if hasattr(result, "make_locus_source"):
        return result.make_locus_source()
    raise TagclearError(
        "plotting a locus requires the result or the output directory of a correction or a study; "
        f"got a {type(result).__name__}"
    )


def _open_directory(directory: Path, marks: Sequence[str] | None, by: str) -> LocusSource:
    """Return the source for the output in `directory`. `marks` and `by` apply only to a study."""
    summary = read_json_object(directory / SUMMARY_FILE)
    command = summary.get("command")
    if command == STUDY_COMMAND:
        source = open_study_directory(directory, marks, by)
    elif command == "correct-cells":
        source = open_cell_directory(directory, summary)
    elif command in ("correct", f"{STUDY_COMMAND} library"):
        mark = summary.get("mark", "")
        source = open_saved_libraries([SavedLibrary(mark, mark, directory, ACCESSIBILITY_LABEL)])
    else:
        raise TagclearError(
            t"{directory} is not the output of {CommandName('correct')}, {CommandName('run')} or "
            t"{CommandName('correct-cells')}"
        )
    if GENES_FILE in summary.get("outputs", ()):
        return source._replace(annotation=directory / GENES_FILE)
    return source
