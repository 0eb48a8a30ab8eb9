"""Options of `normalize`, `evaluate`, `compare`, `matrix-peaks` and `fit_reference`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Union

from tagclear.options import common, defaults
from tagclear.options.common import OutputOptions, SeedOptions
from tagclear.options.declaration import Option
from tagclear.options.reads import Genome
from tagclear.options.types import SampleGroups, ScaleFactors
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import NamedSources, Source

if TYPE_CHECKING:
    from tagclear import Reference

GROUPS = OptionName("groups", flag="--group")
SCALE_FACTORS = OptionName("scale_factors", flag="--scale-factor")

Samples = Annotated[
    NamedSources,
    Option(
        "[NAME=]MATRIX...",
        "Region × mark tables on the linear scale, one per sample.",
        is_argument=True,
        is_repeatable=True,
    ),
]
ReferenceSource = Annotated[
    Union[Source, "Reference", None],
    Option("FILE", "A matrix or a saved reference. By default, the mean of the samples."),
]
Marks = Annotated[Sequence[str] | None, Option("LIST", "The marks to use. By default, all.")]
Method = Annotated[str, Option("NAME", f"The normalization method: {', '.join(defaults.METHODS)}.")]
SingleReference = Annotated[
    bool, Option(None, "Normalize all conditions to one reference, as for comparing cell types.")
]
ClusterCount = Annotated[
    int | None, Option("N", "JMnorm's number of clusters. By default, chosen by R, or at most 40 without R.")
]
Prepare = Annotated[
    bool, Option(None, "First put the marks on one scale. Otherwise JMnorm takes log2(x + 1) of the input.")
]


@dataclass(frozen=True, kw_only=True)
class SampleOptions(SeedOptions):
    """The conditions and the marks of the samples."""

    groups: Annotated[
        SampleGroups,
        Option(
            "SAMPLE=GROUP",
            "The condition of each sample. Replicates share a condition.",
            flags=(GROUPS.render("shell"),),
            is_repeatable=True,
        ),
    ] = None
    marks: Marks = None


@dataclass(frozen=True, kw_only=True)
class FitOptions(SampleOptions):
    """How JMnorm is fitted."""

    protocol: Annotated[
        str, Option("units|paper", "Preserve units and zeros, or use the authors' preparation and scale.")
    ] = defaults.NORMALIZATION_PROTOCOL
    k: ClusterCount = None


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    """External data with which a normalization is evaluated."""

    enriched_in: Annotated[
        Source | None, Option("BED", "Regions in which true peaks should be enriched.")
    ] = None
    annotation: common.Annotation = None
    expression: common.Expression = None


@dataclass(frozen=True)
class NormalizeMarksOptions(FitOptions, OutputOptions):
    """The options of `normalize_marks`."""

    samples: Samples
    reference: ReferenceSource = None
    _: KW_ONLY
    method: Method = defaults.METHODS[0]
    scale_factors: Annotated[
        ScaleFactors | None,
        Option(
            "SAMPLE=[MARK:]X",
            "Spike-in factors, which multiply the input values of a sample or of one of its marks.",
            flags=(SCALE_FACTORS.render("shell"),),
            is_repeatable=True,
        ),
    ] = None
    single_reference: SingleReference = False
    prepare: Prepare = True
    quantile_reference: Annotated[bool, Option(None, "First quantile-normalize the reference's marks.")] = (
        False
    )
    bigwig: Annotated[
        bool, Option(None, t"Also write each sample's marks as tracks. Requires {OptionName('out')}.")
    ] = False
    genome: Genome = None


@dataclass(frozen=True)
class FitReferenceOptions(FitOptions, OutputOptions):
    """The options of `fit_reference`."""

    samples: Samples
    _: KW_ONLY
    prepare: Prepare = True


@dataclass(frozen=True)
class EvaluateNormalizationOptions(SampleOptions, ValidationOptions, OutputOptions):
    """The options of `evaluate_normalization`."""

    samples: Samples
    reference: ReferenceSource = None


@dataclass(frozen=True)
class CompareNormalizationsOptions(FitOptions, ValidationOptions, OutputOptions):
    """The options of `compare_normalizations`."""

    samples: Samples
    reference: ReferenceSource = None
    _: KW_ONLY
    methods: Annotated[
        Sequence[str] | None, Option("LIST", "The methods to compare. By default, all that are applicable.")
    ] = None
    single_reference: SingleReference = False


@dataclass(frozen=True)
class CallMatrixPeaksOptions(OutputOptions):
    """The options of `call_matrix_peaks`."""

    sample: Annotated[Source, Option("MATRIX", "A region × mark table.", is_argument=True)]
    versus: Annotated[
        Source | None,
        Option(
            "MATRIX", t"Another sample. The {OptionName('top')} regions by fold change against it are called."
        ),
    ] = None
    _: KW_ONLY
    fdr: Annotated[float, Option("RATE", "The false discovery rate of the called regions.")] = (
        defaults.MATRIX_FDR
    )
    top: Annotated[int | None, Option("N", "Call this many regions per mark.")] = None
