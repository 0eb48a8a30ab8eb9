"""Plots a locus from a source: reads the annotation, finds the window, draws it and writes the image."""

from pathlib import Path

from tagclear.io.tables.genes import Genes, read_genes
from tagclear.options import defaults
from tagclear.options.study import PlotLocusOptions
from tagclear.plotting.locus.figure import draw_locus
from tagclear.plotting.locus.source import LocusSource
from tagclear.plotting.locus.tracks import Locus
from tagclear.plotting.locus.windows import find_genes_in_window, find_window
from tagclear.plotting.style import NotebookFigure
from tagclear.runtime.errors import TagclearError, require_choice
from tagclear.runtime.messages import USE_FORCE, OptionName
from tagclear.runtime.output import convert_write_errors
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import Source, expand_path

IMAGE_SUFFIXES = (".png", ".pdf", ".svg")
# A gene's window includes at least this much of the surrounding background on each side.
MIN_FLANK_BINS = 10
MIN_FLANK_BP = 10_000


def plot_locus_source(source: LocusSource, options: PlotLocusOptions) -> NotebookFigure:
    """Return the figure of `options.region` in `source`, and write it to `options.out` if that is set."""
    check_plot_options(options)
    genes = resolve_annotation(source, options.annotation)
    figure = draw_locus(make_locus(source, options.region, genes))
    if options.out is not None:
        _write_image(figure, expand_path(options.out))
    return figure


def check_plot_options(options: PlotLocusOptions) -> None:
    """Raise TagclearError if `options.out` is unsupported or must not be replaced, or `by` is invalid."""
    if options.out is not None:
        path = expand_path(options.out)
        if path.suffix.casefold() not in IMAGE_SUFFIXES:
            suffixes = ", ".join(IMAGE_SUFFIXES)
            raise TagclearError(
                t"{OptionName('out')} must be a file that ends in {suffixes}; got {options.out}"
            )
        if path.exists() and not options.force:
            raise TagclearError(t"{path} exists; use {USE_FORCE} to replace it")
    require_choice("by", options.by, defaults.TRACK_GROUPINGS)


def resolve_annotation(source: LocusSource, annotation: Source | None) -> Genes | None:
    """Return the genes in `annotation`, or those of `source` if `annotation` is None."""
    if annotation is not None:
        return read_genes(annotation, Reporter(True).warn)
    if isinstance(source.annotation, Path):
        return read_genes(source.annotation)
    return source.annotation


def make_locus(source: LocusSource, region: str, genes: Genes | None) -> Locus:
    """Return the tracks of `source` and the `genes` at `region`, which is coordinates or a gene name."""
    min_flank = max(MIN_FLANK_BINS * source.bin_size, MIN_FLANK_BP)
    window, title = find_window(region, source.genome, genes, min_flank)
    tracks = source.read_tracks(window)
    return Locus(window, source.bin_size, source.unit, tracks, find_genes_in_window(window, genes), title)


def _write_image(figure: NotebookFigure, path: Path) -> None:
    """Write `figure` to `path` atomically, in the format that its suffix names."""
    image = figure.to_bytes(path.suffix.removeprefix(".").casefold())
    with convert_write_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_name(f".{path.name}.partial")
        try:
            temporary_path.write_bytes(image)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
