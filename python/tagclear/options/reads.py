"""Options for reading and filtering input reads."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Self

from tagclear.options import defaults
from tagclear.options.declaration import Option
from tagclear.options.types import GenomeSource
from tagclear.runtime.errors import TagclearError, require_choice, require_count
from tagclear.runtime.messages import OptionName, ParameterName
from tagclear.runtime.sources import Sources

SAM_TAG_BYTES = 2

Genome = Annotated[
    GenomeSource,
    Option(
        "NAME|FILE", "An assembly, such as hg38, or chromosome sizes. By default, inferred from the input."
    ),
]


@dataclass(frozen=True, kw_only=True)
class ReadFilterOptions:
    """Which reads are kept. A field added here is an option of every command that reads alignments."""

    keep_duplicates: Annotated[bool, Option(None, "Keep duplicate fragments.")] = False
    min_mapq: Annotated[int, Option("N", "The minimum mapping quality.")] = 30
    min_length: Annotated[int, Option("BP", "The minimum fragment length.")] = 0
    max_length: Annotated[int, Option("BP", "The maximum fragment length.")] = 2000
    barcode_tag: Annotated[str, Option("TAG", "The BAM tag that holds the cell barcode.")] = "CB"

    def __post_init__(self) -> None:
        object.__setattr__(self, "min_mapq", require_count("min_mapq", self.min_mapq, 0))
        object.__setattr__(self, "min_length", require_count("min_length", self.min_length, 0))
        object.__setattr__(self, "max_length", require_count("max_length", self.max_length, self.min_length))
        if len(self.barcode_tag.encode()) != SAM_TAG_BYTES:
            raise TagclearError(
                t"{ParameterName('barcode_tag')} must be two characters, such as CB; got {self.barcode_tag!r}"
            )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(ReadFilterOptions):
    """The read filters and the format of one file."""

    format: Annotated[str, Option("NAME", f"The format of the reads: {', '.join(defaults.FORMATS)}.")] = (
        defaults.FORMAT
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", require_choice("format", self.format, defaults.FORMATS))
        super().__post_init__()

    @staticmethod
    def from_options(options: ReadFilterOptions) -> ReadOptions:
        """Return the read options among a command's `options`. Those it lacks take their defaults."""
        names = [field.name for field in fields(ReadOptions) if hasattr(options, field.name)]
        return ReadOptions(**{name: getattr(options, name) for name in names})

    def with_format(self, format: str) -> Self:
        """Return a copy whose format is `format`."""
        return replace(self, format=format)


@dataclass(frozen=True, kw_only=True)
class GenomeOptions:
    """The genome, and the regions excluded from it."""

    genome: Genome = None
    blacklist: Annotated[
        Sources | None, Option("BED", "Regions to exclude. Several lists are merged.", is_repeatable=True)
    ] = None


@dataclass(frozen=True, kw_only=True)
class InputOptions(GenomeOptions, ReadOptions):
    """The input options of a command that reads a library and its controls."""

    atac_format: Annotated[
        str,
        Option(
            "NAME",
            t"The format of ATAC or of {OptionName('openness')}: as for {OptionName('format')}, or sites for "
            t"a list of accessible sites.",
        ),
    ] = defaults.FORMAT
