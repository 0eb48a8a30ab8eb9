"""Options of the commands for a study: `run`, `differential`, `plot` and `demo`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Union

from tagclear.options import common, defaults, normalization
from tagclear.options.common import CorrectionOptions, FdrOptions, OutputOptions, RunOptions, SeedOptions
from tagclear.options.declaration import Option
from tagclear.options.reads import GenomeOptions, ReadFilterOptions
from tagclear.runtime.sources import PathLike, Source, Sources, Table

if TYPE_CHECKING:
    from tagclear import BulkResult, CellResult

Design = Annotated[
    str | Sequence[str] | None,
    Option("COLUMNS", "Sheet columns to use as categorical covariates, such as batch,donor, or a formula."),
]


@dataclass(frozen=True)
class RunStudyOptions(
    CorrectionOptions, FdrOptions, GenomeOptions, ReadFilterOptions, SeedOptions, RunOptions
):
    """The options of `run_study`."""

    sheet: Annotated[
        Table,
        Option(
            "SHEET",
            "A table with the columns sample, mark and reads, or a sheet of DiffBind or nf-core/cutandrun.",
            is_argument=True,
        ),
    ]
    out: Annotated[PathLike, common.OUTPUT_DIRECTORY]
    _: KW_ONLY
    design: Design = None
    spike_in: Annotated[
        str | Sequence[str] | None,
        Option(
            "NAME",
            "The spike-in contigs, by name or glob pattern. Their reads scale the conditions.",
            is_repeatable=True,
        ),
    ] = None
    results: Annotated[
        PathLike | None,
        Option("DIR", "The output directory of nf-core/cutandrun. By default, results next to the sheet."),
    ] = None
    openness: Annotated[
        Sources | None,
        Option(
            "FILE",
            "Accessible sites, reads or a track, for libraries with no atac or openness in the sheet.",
            is_repeatable=True,
        ),
    ] = None
    regions: Annotated[
        Source | None, Option("BED", "The rows of the matrices. By default, the consensus peaks.")
    ] = None
    annotation: Annotated[
        Source | None,
        Option("GTF|BED", f"Genes, to name the nearest gene of each peak and change. {common.PROMOTER_HELP}"),
    ] = None
    sites: Annotated[
        Source | None,
        Option("GTF|BED", "The sites at which to plot the signal. By default, the most accessible sites."),
    ] = None
    genes: common.GeneList = None
    method: normalization.Method = defaults.METHODS[0]
    single_reference: normalization.SingleReference = False
    k: normalization.ClusterCount = None
    scheduler: Annotated[
        str | None, Option("ADDRESS", "A Dask scheduler on which to process the libraries.")
    ] = None
    force: Annotated[bool, Option(None, "Recompute everything, and overwrite files that were edited.")] = (
        False
    )


@dataclass(frozen=True)
class DifferentialMarksOptions(OutputOptions):
    """The options of `differential_marks`."""

    study: Annotated[PathLike, Option("STUDY", "The directory of a finished study.", is_argument=True)]
    contrast: Annotated[
        Sequence[str] | None,
        Option(
            "A B",
            "Two conditions, to test A against B. By default, each condition against the first.",
            value_count=2,
        ),
    ] = None
    design: Design = None
    _: KW_ONLY
    marks: normalization.Marks = None
    annotation: Annotated[
        Source | None,
        Option("GTF|BED", "Genes, to name the nearest gene of each region. By default, the study's."),
    ] = None


@dataclass(frozen=True)
class PlotLocusOptions:
    """The options of `plot_locus`."""

    result: Annotated[
        Union[PathLike, "BulkResult", "CellResult"],  # noqa: UP007, UP037 - the names are not imported at run time
        Option(
            "DIR",
            "The output directory of correct, run or correct-cells; in Python or R, also the result.",
            is_argument=True,
        ),
    ]
    region: Annotated[
        str,
        Option("REGION|GENE", "A 1-based region such as chr1:1,000-9,000, or a gene name.", is_argument=True),
    ]
    _: KW_ONLY
    annotation: Annotated[
        Source | None, Option("GTF|BED", "The gene annotation. By default, the result's.")
    ] = None
    marks: normalization.Marks = None
    by: Annotated[
        str,
        Option(
            "auto|sample|condition", "How to group a study's tracks. auto is by sample, up to 12 libraries."
        ),
    ] = defaults.TRACK_GROUPINGS[0]
    out: Annotated[
        PathLike | None,
        Option(
            "FILE",
            "The image to write: .png, .pdf or .svg.",
            flags=common.OUTPUT_FLAGS,
            is_required_in_shell=True,
        ),
    ] = None
    force: common.Force = False


@dataclass(frozen=True, kw_only=True)
class DemoOptions(RunOptions):
    """The options of `run_demo`."""

    out: Annotated[PathLike, replace(common.OUTPUT_DIRECTORY, is_required_in_shell=False)] = "demo"
