"""One mark's reads in the selected cells, with its fitted bias."""

from dataclasses import dataclass
from typing import Any

from tagclear.core.marks import Mark
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.preprocessing.pileup import DepthScale
from tagclear.preprocessing.reads.filtering import ScanStatistics
from tagclear.preprocessing.settings import CorrectionSettings
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.workflows.cells.bias import CellBias, fit_cell_bias
from tagclear.workflows.cells.reads import CellReads
from tagclear.workflows.cells.scoring import ScoringInputs


@dataclass(frozen=True)
class FittedMark:
    """One mark of the cells. `controls` has one member per ATAC group, and is empty without a control."""

    settings: CorrectionSettings
    reads: CellReads
    controls: list[AccessibilitySource]
    bias: CellBias
    scoring_inputs: ScoringInputs | None
    summary: dict[str, Any]

    @property
    def name(self) -> str:
        return self.settings.mark.name

    def require_scoring_inputs(self) -> ScoringInputs:
        """Return `scoring_inputs`, or raise TagclearError if the mark cannot be scored."""
        if self.scoring_inputs is None:
            raise make_no_scores_error(self.settings.mark)
        return self.scoring_inputs


def make_no_scores_error(mark: Mark) -> TagclearError:
    return TagclearError(t"PATTY's scores need {OptionName('atac')}, and a model for {mark.name}")


def find_proxy_mark_index(marks: list[Mark]) -> int | None:
    """Return the index of an active mark, if another of `marks` is depleted at accessible sites.

    The active mark can then serve as the other's accessibility proxy.
    """
    if not any(mark.is_depleted_at_open_sites for mark in marks):
        return None
    return next((index for index, mark in enumerate(marks) if mark.role == "active"), None)


def fit_mark(
    settings: CorrectionSettings,
    reads: CellReads,
    controls: list[AccessibilitySource],
    tally: ScanStatistics,
    run: Run,
) -> FittedMark:
    """Return the mark with its bias fitted. `tally` holds the filtering statistics for the summary."""
    model = settings.model
    scale = DepthScale.from_depth(reads.pool.depth, reads.pool.span, settings.depth)
    fit = fit_cell_bias(reads, controls, settings, run)
    cuttag_summary = tally.make_summary() | {
        "span": reads.pool.span,
        "depth": scale.depth,
        "genome_ratio": scale.compute_genome_ratio(model) if model else 1.0,
    }
    scoring_inputs = None
    if model:
        atac_terms = [term for control in fit.controls if control.pileup for term in control.pileup.terms]
        scoring_inputs = ScoringInputs(reads, model, scale, atac_terms)
    if len(fit.controls) == 1:
        settings = settings.with_decision(fit.summary)
    summary = {"cuttag": cuttag_summary, **fit.summary}
    return FittedMark(settings, reads, fit.controls, fit.bias, scoring_inputs, summary)
