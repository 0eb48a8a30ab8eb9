"""Options that many commands share, other than those for reading input."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.options import defaults
from tagclear.options.declaration import Option, list_options
from tagclear.options.types import ModelSource
from tagclear.runtime.errors import require_boolean
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import Names, PathLike, Source, Sources, Table

if TYPE_CHECKING:
    from tagclear.runtime.run import Run

OUTPUT_FLAGS = ("--out", "-o")
OUTPUT_DIRECTORY = Option("DIR", "The output directory.", flags=OUTPUT_FLAGS, is_required_in_shell=True)
PROMOTER_HELP = "Without ATAC, their TSSs are the accessible sites for repressive and gene-body marks."

Force = Annotated[bool, Option(None, "Overwrite existing results.")]
Cuttag = Annotated[
    Sources,
    Option("CUTTAG...", "CUT&Tag reads. Several files are pooled.", is_argument=True, is_repeatable=True),
]
ATAC_READS = Option(
    "FILE",
    "ATAC-seq reads, or their coverage as bigWig or bedGraph. Several files are pooled.",
    is_repeatable=True,
)
Mark = Annotated[
    str | None,
    Option(
        "NAME",
        f"The mark or factor. PATTY's score requires {', '.join(MARKS_WITH_MODELS)}, or your own model.",
    ),
]
Igg = Annotated[
    Sources | None,
    Option(
        "FILE",
        t"An IgG control. Without {OptionName('atac')}, it is also a proxy for accessibility.",
        is_repeatable=True,
    ),
]
Annotation = Annotated[Source | None, Option("GTF|BED", "The gene annotation.")]
Expression = Annotated[Table | None, Option("TABLE[:COLUMN]", "The expression of each gene, such as TPM.")]
GeneList = Annotated[
    Names | None,
    Option("FILE", t"The genes of {OptionName('sites')} to use, which should be highly expressed."),
]
GenomeSequence = Annotated[
    PathLike | None, Option("FILE", "The genome as FASTA or 2bit, for models with sequence features.")
]
CuttagDepth = Annotated[
    float | None, Option("N", "Divide CUT&Tag coverage by this read count, with no rescaling.")
]
AtacDepth = Annotated[
    float | None, Option("N", "Divide ATAC coverage by this read count, with no rescaling.")
]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a command runs."""

    force: Force = False
    threads: Annotated[
        int | None, Option("N", "The number of threads. By default, the CPUs available to this process.")
    ] = None
    quiet: Annotated[
        bool, Option(None, "Hide progress messages. Warnings are still shown.", flags=("--quiet", "-q"))
    ] = False

    def start_run(self, command: str) -> Run:
        """Return the `Run` of `command`, with these options recorded for its summary."""
        from tagclear.runtime.run import Run

        run = Run(command, getattr(self, "out", None), self.force, self.threads, self.quiet)
        for parameter, _ in list_options(type(self)):
            if parameter.name in ("out", "threads", "quiet"):
                continue
            value = getattr(self, parameter.name)
            if parameter.annotation is bool:
                require_boolean(parameter.name, value)
            run.record_settings(**{parameter.name: value})
        return run


@dataclass(frozen=True, kw_only=True)
class OutputOptions(RunOptions):
    """The run options, with an optional output directory."""

    out: Annotated[PathLike | None, OUTPUT_DIRECTORY] = None


@dataclass(frozen=True, kw_only=True)
class SeedOptions:
    """The seed of a command that draws random numbers."""

    seed: Annotated[int, Option("N", "The random seed.")] = defaults.SEED


MODEL = Option(
    "NAME|FILE", "The PATTY model: published (downloaded once), builtin (trained on simulation), or your own."
)


@dataclass(frozen=True, kw_only=True)
class CorrectionOptions:
    """How the bias is estimated and removed."""

    openness: Annotated[
        Sources | None,
        Option(
            "FILE",
            "An accessibility proxy in place of ATAC: a list of accessible sites, or reads or a track of "
            "IgG, an active mark or another sample's ATAC.",
            is_repeatable=True,
        ),
    ] = None
    correction: Annotated[
        str, Option("fitted|score", "Subtract the fitted bias, or weight and filter by PATTY's score.")
    ] = defaults.CORRECTION
    model: Annotated[ModelSource, MODEL] = defaults.MODEL


@dataclass(frozen=True, kw_only=True)
class FdrOptions:
    """The significance threshold of peak calling."""

    fdr: Annotated[float, Option("RATE", "The false discovery rate of the peaks.")] = defaults.FDR
