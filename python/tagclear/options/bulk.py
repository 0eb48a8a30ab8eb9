"""Options of the commands for one bulk library: `correct`, `peaks` and `qc`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tagclear.options import common, defaults
from tagclear.options.common import CorrectionOptions, FdrOptions, OutputOptions
from tagclear.options.declaration import Option
from tagclear.options.reads import InputOptions
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import Source, Sources


@dataclass(frozen=True, kw_only=True)
class PeakOptions(FdrOptions):
    """How peaks are called and annotated."""

    igg: common.Igg = None
    shape: Annotated[
        str, Option("auto|broad|narrow", "The peak shape. With auto, the mark determines it.")
    ] = defaults.SHAPE
    annotation: Annotated[
        Source | None,
        Option("GTF|BED", f"Genes, to name the nearest gene of each peak. {common.PROMOTER_HELP}"),
    ] = None


@dataclass(frozen=True)
class CorrectBulkOptions(CorrectionOptions, PeakOptions, InputOptions, OutputOptions):
    """The options of `correct_bulk`."""

    cuttag: common.Cuttag
    atac: Annotated[Sources | None, common.ATAC_READS] = None
    mark: common.Mark = None
    _: KW_ONLY
    tracks: Annotated[
        Sequence[str], Option("LIST", f"The tracks to write: any of {','.join(defaults.ALL_TRACKS)}.")
    ] = defaults.TRACKS
    peaks: Annotated[bool, Option(None, "Call peaks.")] = True
    sequence: common.GenomeSequence = None
    cuttag_depth: common.CuttagDepth = None
    atac_depth: common.AtacDepth = None


@dataclass(frozen=True)
class CallPeaksOptions(CorrectionOptions, PeakOptions, InputOptions, OutputOptions):
    """The options of `call_peaks`."""

    cuttag: common.Cuttag
    atac: Annotated[
        Sources | None,
        Option("FILE", "ATAC-seq. Without it or a proxy, no bias is removed.", is_repeatable=True),
    ] = None
    mark: common.Mark = None


@dataclass(frozen=True)
class BiasQcOptions(CorrectionOptions, InputOptions, OutputOptions):
    """The options of `bias_qc`."""

    cuttag: common.Cuttag
    atac: Annotated[Sources | None, common.ATAC_READS] = None
    mark: common.Mark = None
    _: KW_ONLY
    sites: Annotated[
        Source | None,
        Option(
            "GTF|BED",
            t"The sites at which to plot the signal. Without {OptionName('atac')} or "
            t"{OptionName('openness')}, they are also the accessible sites.",
        ),
    ] = None
    genes: common.GeneList = None
