"""Resolves a region string or a gene name to a window, and finds the genes in a window."""

import re
from difflib import get_close_matches

import numpy as np

from tagclear.core.genome import Genome
from tagclear.io.tables.genes import Genes
from tagclear.plotting.locus.tracks import GeneSpan, Window
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName

REGION_PATTERN = re.compile(r"(?P<contig>.+?)[:-]\s*(?P<start>[\d,]+)\s*[-–]\s*(?P<end>[\d,]+)")
GENE_FLANK_DIVISOR = 4  # a long gene's flanks are each a quarter of its length
MAX_SUGGESTION_COUNT = 3  # similar gene names in an error message


def find_window(region: str, genome: Genome, genes: Genes | None, min_flank: int) -> tuple[Window, str]:
    """Return the window that `region` denotes, and a title for it.

    `region` is the name or ID of one of `genes`, or 1-based coordinates as in a genome browser. A gene is
    extended by at least `min_flank` bp on each side.
    """
    region = str(region).strip()
    if genes:
        gene_rows = _find_gene_rows(region, genes)
        if gene_rows:
            window = _make_gene_window(genome, genes, gene_rows, min_flank)
            return window, f"{genes.names[gene_rows[0]]}, {window}"

    match = REGION_PATTERN.fullmatch(region)
    if match is None:
        raise _make_unknown_region_error(region, genes)
    start = _parse_coordinate(match["start"])
    end = _parse_coordinate(match["end"])
    if end < start:
        raise TagclearError(f"the region {region} ends before it starts")
    window = _make_clipped_window(genome, match["contig"], start - 1, end)
    return window, str(window)


def _parse_coordinate(text: str) -> int:
    """Return the integer in `text`, ignoring thousands separators."""
    return int(text.replace(",", "") or 0)


def _find_gene_rows(query: str, genes: Genes) -> list[int]:
    """Return the rows whose name is `query` in any case, or else whose ID is `query` in any version."""
    name_key = query.casefold()
    rows = [row for row, name in enumerate(genes.names) if name.casefold() == name_key]
    if rows:
        return rows
    unversioned_id = query.partition(".")[0]
    return [row for row, gene_id in enumerate(genes.ids) if gene_id.partition(".")[0] == unversioned_id]


def _make_gene_window(genome: Genome, genes: Genes, rows: list[int], min_flank: int) -> Window:
    """Return the window around those of `rows` that lie on their first contig that is in `genome`."""
    bodies = genes.bodies.intervals[np.array(rows)]
    is_in_genome = genes.bodies.map_to_genome(genome).chrom[rows] >= 0
    contig_index = bodies.chrom[np.argmax(is_in_genome)]
    bodies = bodies[bodies.chrom == contig_index]
    start = int(bodies.start.min())
    end = int(bodies.end.max())
    flank = max(min_flank, (end - start) // GENE_FLANK_DIVISOR)
    return _make_clipped_window(genome, genes.bodies.contigs[contig_index], start - flank, end + flank)


def _make_unknown_region_error(region: str, genes: Genes | None) -> TagclearError:
    """Return the error for a `region` that is neither coordinates nor one of `genes`."""
    if not genes:
        return TagclearError(
            t"{region} is not a region such as chr1:1,000-9,000. A gene name requires "
            t"{OptionName('annotation')}"
        )
    message = f"{region} is neither a gene of the annotation nor a region such as chr1:1-9,000"
    similar_names = get_close_matches(region, genes.names, MAX_SUGGESTION_COUNT)
    if similar_names:
        message += f". Did you mean {' or '.join(similar_names)}?"
    return TagclearError(message)


def _make_clipped_window(genome: Genome, contig: str, start: int, end: int) -> Window:
    """Return the window from `start` to `end`, clipped to `contig` and named as in `genome`."""
    chrom_index = genome.get_chrom_index(contig)
    if chrom_index < 0:
        raise TagclearError(
            f"the genome has no chromosome {contig}; expected one of {format_examples(genome.names)}"
        )
    chrom_size = int(genome.sizes[chrom_index])
    if start >= chrom_size:
        raise TagclearError(
            f"the region starts at {start + 1:,}, past the end of {contig} ({chrom_size:,} bp)"
        )
    clipped_end = max(min(end, chrom_size), 1)
    return Window(genome.names[chrom_index], max(start, 0), clipped_end)


def find_genes_in_window(window: Window, genes: Genes | None) -> list[GeneSpan]:
    """Return the `genes` that overlap `window`, sorted by start.

    Rows with the same name, such as exons, are merged into one gene.
    """
    if not genes:
        return []
    bodies = genes.bodies.map_to_genome(Genome({window.chrom: window.end}))
    is_overlapping = (bodies.chrom == 0) & (bodies.start < window.end) & (bodies.end > window.start)
    spans_by_name: dict[str, GeneSpan] = {}
    for row in np.flatnonzero(is_overlapping):
        name = genes.names[row]
        start = int(bodies.start[row])
        end = int(bodies.end[row])
        if name in spans_by_name:
            start = min(start, spans_by_name[name].start)
            end = max(end, spans_by_name[name].end)
        spans_by_name[name] = GeneSpan(name, start, end, int(genes.strand[row]))
    return sorted(spans_by_name.values(), key=lambda gene: gene.start)
