"""Options of the commands that accept single cells: `correct-cells` and `count`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tagclear.options import common, defaults
from tagclear.options.common import CorrectionOptions, OutputOptions, SeedOptions
from tagclear.options.declaration import Option
from tagclear.options.reads import InputOptions
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import ByCell, NamedSources, Names, Source, Table

CELL_TABLE = "FILE[:COLUMN]|KEY"
OR_CELLS_KEY = t"or their key in {OptionName('cells')}."

Cells = Annotated[Names | None, Option("FILE", "The cells to keep: a list, a table or an AnnData.")]
AtacGroups = Annotated[
    ByCell | None,
    Option("FILE[:COLUMN]", t"The group of each cell of a single-cell {OptionName('atac')}, to split it by."),
]


@dataclass(frozen=True)
class CorrectCellsOptions(CorrectionOptions, InputOptions, SeedOptions, OutputOptions):
    """The options of `correct_cells`."""

    fragments: Annotated[
        NamedSources,
        Option(
            "[SAMPLE=]FILE...",
            "Fragments files, barcoded BAMs or Arrow files, one per sample.",
            is_argument=True,
            is_repeatable=True,
        ),
    ]
    atac: Annotated[
        NamedSources | None,
        Option(
            "[NAME=]FILE",
            "ATAC-seq: one pseudo-bulk, or one named file per sample or group.",
            is_repeatable=True,
        ),
    ] = None
    mark: common.Mark = None
    _: KW_ONLY
    partner: Annotated[
        NamedSources | None,
        Option(
            "[SAMPLE=]FILE",
            "The fragments of a second mark in the same cells, one file per sample.",
            is_repeatable=True,
        ),
    ] = None
    partner_mark: Annotated[
        str | None,
        Option("NAME", "The second mark. Without ATAC, an active mark is a proxy for accessibility."),
    ] = None
    cells: Cells = None
    min_fragments: Annotated[
        int, Option("N", t"Without {OptionName('cells')}, the minimum fragment count of a cell.")
    ] = defaults.MIN_FRAGMENTS
    groups: Annotated[
        ByCell | None, Option(CELL_TABLE, t"The cells' groups, which select their ATAC; {OR_CELLS_KEY}")
    ] = None
    atac_groups: AtacGroups = None
    bin_size: Annotated[int, Option("N", "The bin size of the count matrix, in bp.")] = defaults.CELL_BIN_SIZE
    annotation: Annotated[
        Source | None, Option("GTF|BED", f"Genes, to also count fragments per gene. {common.PROMOTER_HELP}")
    ] = None
    scores: Annotated[
        bool,
        Option(None, "Also write the dense matrix of PATTY's scores, as the paper's protocol always does."),
    ] = False
    protocol: Annotated[
        str, Option("filtered|paper", "Filter the bias before embedding, or follow the PATTY paper.")
    ] = defaults.PROTOCOL
    neighbors: Annotated[
        int, Option("N", "The number of neighbours pooled with each cell for its scores.")
    ] = defaults.NEIGHBORS
    embedding: Annotated[
        Table | None, Option("FILE|KEY", t"Coordinates in which to find those neighbours; {OR_CELLS_KEY}")
    ] = None
    regions: Annotated[
        Source | None,
        Option("BED", "The regions in which to compute PATTY's scores. By default, the most variable tiles."),
    ] = None
    clusters: Annotated[
        int | None, Option("N", "Use k-means with this many clusters. By default, Leiden clustering.")
    ] = None
    labels: Annotated[
        ByCell | None, Option(CELL_TABLE, t"Known cell types, to evaluate the clusters; {OR_CELLS_KEY}")
    ] = None
    umap: Annotated[bool, Option(None, "Also run UMAP, which requires the umap extra.")] = False
    cluster_tracks: Annotated[bool, Option(None, "Also write each cluster's corrected track and peaks.")] = (
        False
    )
    group_by: Annotated[
        ByCell | None, Option(CELL_TABLE, t"The cells' groups, to write tracks and peaks for; {OR_CELLS_KEY}")
    ] = None
    correction: Annotated[
        str, Option("fitted|score", "Remove the fitted bias, or the fragments in bins that score below 0.5.")
    ] = defaults.CORRECTION
    cuttag_depth: common.CuttagDepth = None
    atac_depth: common.AtacDepth = None


@dataclass(frozen=True)
class CountRegionsOptions(CorrectionOptions, InputOptions, OutputOptions):
    """The options of `count_regions`."""

    inputs: Annotated[
        NamedSources | None,
        Option(
            "NAME=FILE...",
            t"Named reads or tracks, one per column. With {OptionName('groups')}, single-cell samples.",
            is_argument=True,
            is_repeatable=True,
        ),
    ] = None
    regions: Annotated[Source | None, Option("BED", "The regions to count in.")] = None
    _: KW_ONLY
    sheet: Annotated[
        Table | None,
        Option("SHEET", "In place of the inputs, a table of sample, mark and reads (or a track)."),
    ] = None
    bin_size: Annotated[
        int | None, Option("N", t"The size of fixed bins in bp, in place of {OptionName('regions')}.")
    ] = None
    measure: Annotated[
        str, Option("mean|count", "Mean coverage (RPM for reads), or the count of reads centred in a region.")
    ] = defaults.MEASURE
    groups: Annotated[
        ByCell | None, Option(CELL_TABLE, "The cells' groups. Each column is then one group's pseudo-bulk.")
    ] = None
    cells: Cells = None
    atac: Annotated[
        NamedSources | None,
        Option(
            "[GROUP=]FILE",
            t"With {OptionName('groups')}, ATAC-seq for the correction: one file, or one per named group.",
            is_repeatable=True,
        ),
    ] = None
    atac_groups: AtacGroups = None
    mark: common.Mark = None
    atac_depth: common.AtacDepth = None
