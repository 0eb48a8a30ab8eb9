"""The settings with which one library is corrected."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from tagclear.core.marks import MARKS_WITH_MODELS, Mark, find_mark, format_mark_suggestion
from tagclear.core.model import Model
from tagclear.io.sequence import GenomeSequence, open_sequence
from tagclear.io.tables.genes import Genes
from tagclear.options import defaults
from tagclear.options.types import ModelSource
from tagclear.preprocessing.models import MODEL_KINDS, resolve_model
from tagclear.preprocessing.peaks import PeakSettings
from tagclear.runtime.errors import TagclearError, require_choice
from tagclear.runtime.messages import CommandName, OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import PathLike


class CorrectionMode(Enum):
    """How bias is removed. The values are those of the `correction` option."""

    FITTED = "fitted"  # subtract the fitted bias
    SCORE = "score"  # weight the reads by PATTY's score


@dataclass(frozen=True)
class CorrectionSettings:
    """The settings of one library's correction.

    With a `model`, PATTY's score is computed in either mode. Peaks are called if `peaks` is set. `depth`
    overrides the read count and disables rescaling. With `should_measure_bias`, the bias is fitted in either
    mode and the peak caller's input is retained. `subtract_bias` is a decision for all libraries of the mark,
    which overrides this library's evidence.
    """

    mark: Mark
    correction: str
    model: Model | None
    peaks: PeakSettings | None = None
    depth: float | None = None
    sequence: GenomeSequence | None = None
    should_measure_bias: bool = False
    subtract_bias: bool | None = None

    @classmethod
    def from_arguments(
        cls,
        mark: str | None,
        correction: str,
        model: ModelSource,
        accessibility_kind: str | None,
        run: Run,
        is_score_requested: bool = False,
    ) -> CorrectionSettings:
        """Return the validated settings, with `model` loaded if the library is to be scored.

        `accessibility_kind` is "ATAC", "openness" or None. `is_score_requested` requests PATTY's score even
        if the bias is fitted.
        """
        correction = require_choice("correction", correction, defaults.CORRECTIONS)
        is_score_mode = CorrectionMode(correction) is CorrectionMode.SCORE
        if is_score_mode and accessibility_kind == "openness":
            raise TagclearError(
                t"{OptionName('correction', 'score')} requires {OptionName('atac')}, from which PATTY's "
                t"score is computed"
            )
        can_use_model = accessibility_kind == "ATAC" and (is_score_requested or is_score_mode)
        # Loading also rejects a missing or misspelled mark, and a custom model supplies the mark's name.
        must_load_model = (
            mark is None or format_mark_suggestion(mark) or is_score_mode or model not in MODEL_KINDS
        )
        loaded_model = None
        if (accessibility_kind and must_load_model) or (
            can_use_model and find_mark(mark).name in MARKS_WITH_MODELS
        ):
            loaded_model = resolve_model(model, mark, run.reporter)
        model_mark = loaded_model.mark if loaded_model else None
        return cls(find_mark(mark or model_mark), correction, loaded_model if can_use_model else None)

    @property
    def mode(self) -> CorrectionMode:
        return CorrectionMode(self.correction)

    def with_decision(self, summary: dict[str, Any]) -> CorrectionSettings:
        """Return the settings for subsets of a library, which reuse the decision in its `summary`."""
        bias = summary["bias"]
        has_evidence = bias is not None and bias["log_odds"] is not None
        return replace(self, subtract_bias=bias["subtracted"] if has_evidence else None)

    def with_peaks(self, fdr: float, shape: str, genes: Genes | None = None) -> CorrectionSettings:
        """Return a copy that calls peaks at `fdr`. `shape` also applies to the fit of the bias."""
        peaks = PeakSettings.from_arguments(fdr, shape, self.mark.name)
        return replace(self, mark=peaks.mark, peaks=replace(peaks, genes=genes))


def require_channels(model: Model | None, igg: object, sequence: PathLike | None) -> GenomeSequence | None:
    """Check that `igg` and `sequence` are set if `model` uses them. Return the opened `sequence`, if used."""
    if model is None:
        return None
    for channel, source in (("igg", igg), ("sequence", sequence)):
        if channel in model.channels and source is None:
            raise TagclearError(
                t"this model also reads {channel}: pass {OptionName(channel)} to {CommandName('correct')}"
            )
    if sequence and "sequence" in model.channels:
        return open_sequence(sequence)
    return None
