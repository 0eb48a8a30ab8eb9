"""Options of `train`, `models evaluate` and `load_model`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tagclear.options import common, defaults
from tagclear.options.common import OutputOptions, SeedOptions
from tagclear.options.declaration import Option
from tagclear.options.reads import InputOptions
from tagclear.options.types import ModelSource
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import Source, Sources


@dataclass(frozen=True, kw_only=True)
class ModelInputOptions(InputOptions):
    """The sources of labels, and of a model's optional features."""

    opposing: Annotated[
        Sources | None,
        Option("FILE", "Reads of the opposing mark, one file per replicate.", is_repeatable=True),
    ] = None
    annotation: common.Annotation = None
    expression: common.Expression = None
    igg: Annotated[
        Sources | None, Option("FILE", "An IgG control, for models with IgG features.", is_repeatable=True)
    ] = None
    sequence: common.GenomeSequence = None


@dataclass(frozen=True)
class TrainModelOptions(ModelInputOptions, SeedOptions, OutputOptions):
    """The options of `train_model`."""

    cuttag: Annotated[
        Sources,
        Option("CUTTAG...", "CUT&Tag reads, one file per replicate.", is_argument=True, is_repeatable=True),
    ]
    atac: Annotated[Sources, common.ATAC_READS]
    mark: Annotated[str, Option("NAME", "The name of the mark. Any name is accepted.")]
    _: KW_ONLY
    true_regions: Annotated[Source | None, Option("BED", "Regions that carry the mark.")] = None
    false_regions: Annotated[Source | None, Option("BED", "Regions whose signal is only bias.")] = None
    rule: Annotated[
        str, Option("NAME", "The labelling rule: auto (by mark), repressive, active or heterochromatin.")
    ] = "auto"
    candidates: Annotated[
        Sources | None,
        Option(
            "BED",
            "Each replicate's peaks, from SICER or MACS. By default, tagclear calls them.",
            is_repeatable=True,
        ),
    ] = None
    families: Annotated[
        Sequence[str], Option("LIST", f"The model families to train: any of {','.join(defaults.FAMILIES)}.")
    ] = defaults.FAMILIES[:1]
    features: Annotated[
        Sequence[str],
        Option("LIST", "The feature sets to compare, such as cuttag+atac,cuttag+atac+igg+sequence."),
    ] = defaults.FEATURES


@dataclass(frozen=True)
class EvaluateModelOptions(ModelInputOptions, OutputOptions):
    """The options of `evaluate_model`."""

    cuttag: common.Cuttag
    atac: Annotated[
        Sources | None, Option("FILE", t"ATAC-seq, as input to {OptionName('model')}.", is_repeatable=True)
    ] = None
    mark: common.Mark = None
    _: KW_ONLY
    model: Annotated[ModelSource, common.MODEL] = defaults.MODEL
    score: Annotated[Source | None, Option("TRACK", "A score track to evaluate, in place of a model.")] = None
    macs_peaks: Annotated[
        Source | None,
        Option("FILE", "A narrowPeak or broadPeak file, whose fold enrichment is also evaluated."),
    ] = None


@dataclass(frozen=True)
class LoadModelOptions:
    """The options of `load_model`."""

    model: Annotated[ModelSource, common.MODEL] = defaults.MODEL
    mark: common.Mark = None
