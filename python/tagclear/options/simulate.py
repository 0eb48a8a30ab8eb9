"""Options of the `simulate` commands."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.options import defaults
from tagclear.options.common import OutputOptions, SeedOptions
from tagclear.options.declaration import Option
from tagclear.options.types import GenomeSource

CellTypeCount = Annotated[int, Option("N", "The number of cell types.")]


@dataclass(frozen=True, kw_only=True)
class SimulateReadsOptions(SeedOptions, OutputOptions):
    """The options that the bulk and single-cell simulators share."""

    atac_fragments: Annotated[
        int | None, Option("N", "The ATAC library size. By default, the density of 50M fragments on hg38.")
    ] = None
    genome: Annotated[
        GenomeSource,
        Option(
            "NAME|FILE", "An assembly, or chromosome sizes. By default, five chromosomes of 60 Mb in total."
        ),
    ] = None


@dataclass(frozen=True)
class SimulateBulkOptions(SimulateReadsOptions):
    """The options of `simulate_bulk`."""

    mark: Annotated[str, Option("NAME", f"The mark: {', '.join(MARKS_WITH_MODELS)} or H3K4me3.")] = (
        MARKS_WITH_MODELS[0]
    )
    _: KW_ONLY
    cuttag_fragments: Annotated[
        int | None, Option("N", "The CUT&Tag library size. By default, the density of 10M fragments on hg38.")
    ] = None
    bias: Annotated[float, Option("X", "The bias, as a multiple of that in the PATTY paper.")] = 1.0
    scenario: Annotated[str, Option("NAME", f"The scenario: {', '.join(defaults.SCENARIOS)}.")] = (
        defaults.SCENARIO
    )


@dataclass(frozen=True)
class SimulateCellsOptions(SimulateReadsOptions):
    """The options of `simulate_cells`."""

    mark: Annotated[str, Option("NAME", f"The mark: {', '.join(MARKS_WITH_MODELS)}.")] = MARKS_WITH_MODELS[0]
    _: KW_ONLY
    cells: Annotated[int, Option("N", "The number of cells.")] = 600
    cell_types: CellTypeCount = 6
    fragments_per_cell: Annotated[int, Option("N", "The mean number of fragments per cell.")] = 1000
    bias: Annotated[float, Option("FRACTION", "The mean fraction of a cell's fragments that is bias.")] = 0.3


@dataclass(frozen=True)
class SimulateMarksOptions(SeedOptions, OutputOptions):
    """The options of `simulate_marks`."""

    regions: Annotated[int, Option("N", "The number of regions.")] = 20000
    _: KW_ONLY
    marks: Annotated[int, Option("N", "The number of marks.")] = 7
    cell_types: CellTypeCount = 3
    replicates: Annotated[int, Option("N", "The number of samples per cell type.")] = 2
