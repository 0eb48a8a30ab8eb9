"""Validates the options of `correct_cells` and reads its tables, before any fragments are read."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from tagclear.core.genome import BIN_SIZE
from tagclear.core.marks import find_mark
from tagclear.core.regions import Regions
from tagclear.io.tables.cells import read_cell_labels, read_cell_list, read_embedding
from tagclear.io.tables.genes import Genes, read_genes
from tagclear.io.tables.regions import read_regions
from tagclear.options import defaults
from tagclear.options.cells import CorrectCellsOptions
from tagclear.preprocessing.accessibility import get_promoter_proxy
from tagclear.preprocessing.cells.controls import CellControls
from tagclear.preprocessing.controls import ANNOTATION_HINT, NO_ACCESSIBILITY_MESSAGE
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.models import require_two_channel_linear_model
from tagclear.preprocessing.pileup import check_depth
from tagclear.preprocessing.settings import CorrectionSettings
from tagclear.runtime.errors import TagclearError, require_choice, require_count, require_seed
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import name_sources
from tagclear.workflows.cells.inputs import CellSelection, MarkInput
from tagclear.workflows.cells.marks import find_proxy_mark_index, make_no_scores_error
from tagclear.workflows.cells.result import require_umap


@dataclass(frozen=True)
class CellCorrectionPlan:
    """The validated options of `correct_cells`. Its tables are not yet aligned with the cells."""

    inputs: list[MarkInput]
    loader: Loader
    controls: CellControls
    selection: CellSelection
    protocol: str
    seed: int
    cluster_count: int | None
    bin_size: int
    with_scores: bool
    genes: Genes | None
    regions: Regions | None
    neighbor_space: pd.DataFrame | None
    labels: pd.Series | None
    group_by: pd.Series | None

    @property
    def mark_names(self) -> list[str]:
        return [mark_input.settings.mark.name for mark_input in self.inputs]

    @classmethod
    def from_options(cls, options: CorrectCellsOptions, run: Run) -> CellCorrectionPlan:
        """Return the plan for `options`, or raise TagclearError if they are invalid or inconsistent."""
        samples = name_sources(options.fragments, by_directory=True)
        run.record_settings(fragments=samples)  # the summary lists the files by sample name
        if options.umap:
            require_umap()
        protocol = require_choice("protocol", options.protocol, defaults.PROTOCOLS)
        seed = require_seed(options.seed)
        cluster_count = None if options.clusters is None else require_count("clusters", options.clusters)
        bin_size = require_count("bin_size", options.bin_size, BIN_SIZE)
        with_scores = bool(options.scores) or protocol == "paper"

        loader = Loader.from_options(options, run)
        controls = CellControls.from_sources(options.atac, options.atac_groups, options.openness, loader, run)
        control_kind = controls.kind or "openness"
        settings = CorrectionSettings.from_arguments(
            options.mark, options.correction, options.model, control_kind, run, is_score_requested=True
        )
        main = MarkInput(replace(settings, depth=check_depth("cuttag_depth", options.cuttag_depth)), samples)
        inputs = [main]
        if options.partner is not None or options.partner_mark is not None:
            inputs.append(_make_partner_input(main, options, protocol))
        warn = run.reporter.warn
        genes = None if options.annotation is None else read_genes(options.annotation, warn)
        _require_accessibility(inputs, controls, genes)
        if settings.model:
            require_two_channel_linear_model(settings.model, "single-cell correction")
        elif with_scores:
            raise make_no_scores_error(settings.mark)

        selection = _read_selection(options, run)
        regions = None if options.regions is None else read_regions(options.regions, on_warning=warn)
        neighbor_space = None
        if options.embedding is not None:
            neighbor_space = read_embedding(options.embedding, options.cells, warn)
        return cls(
            inputs=inputs,
            loader=loader,
            controls=controls,
            selection=selection,
            protocol=protocol,
            seed=seed,
            cluster_count=cluster_count,
            bin_size=bin_size,
            with_scores=with_scores,
            genes=genes,
            regions=regions,
            neighbor_space=neighbor_space,
            labels=_read_optional_column(options.labels, "labels", options, run),
            group_by=_read_optional_column(options.group_by, "group_by", options, run),
        )


def _make_partner_input(main: MarkInput, options: CorrectCellsOptions, protocol: str) -> MarkInput:
    """Return the second mark's input. Samples are matched to those of `main` by name, or else by order."""
    mark = options.partner_mark
    if options.partner is None or not mark or mark.strip().casefold() == main.settings.mark.name.casefold():
        raise TagclearError(
            t"a second mark needs both {OptionName('partner')} and {OptionName('partner_mark')}, which must "
            t"differ from {OptionName('mark')}"
        )
    if protocol == "paper" or main.settings.correction == "score":
        raise TagclearError(
            t"{OptionName('protocol', 'paper')} and {OptionName('correction', 'score')} support only one "
            t"mark; omit {OptionName('partner')}"
        )
    samples = name_sources(options.partner, by_directory=True)
    if len(samples) != len(main.samples):
        raise TagclearError(
            t"{OptionName('partner')} requires one file for each of the {len(main.samples)} samples; "
            t"got {len(samples)}"
        )
    if set(samples) == set(main.samples):
        samples = {name: samples[name] for name in main.samples}
    else:
        samples = dict(zip(main.samples, samples.values(), strict=True))
    return MarkInput(CorrectionSettings(find_mark(mark), main.settings.correction, None), samples)


def _require_accessibility(inputs: list[MarkInput], controls: CellControls, genes: Genes | None) -> None:
    """Raise TagclearError unless `controls`, a second mark or `genes` provide the accessible sites."""
    main = inputs[0].settings
    has_proxy_mark = find_proxy_mark_index([mark_input.settings.mark for mark_input in inputs]) is not None
    if not (controls.kind or has_proxy_mark or get_promoter_proxy(genes, main.mark, main.correction)):
        raise TagclearError(t"{NO_ACCESSIBILITY_MESSAGE}. {ANNOTATION_HINT}")


def _read_selection(options: CorrectCellsOptions, run: Run) -> CellSelection:
    return CellSelection(
        cell_list=None
        if options.cells is None
        else read_cell_list(options.cells, run.reporter.record_decision),
        min_fragments=require_count("min_fragments", options.min_fragments),
        neighbor_count=require_count("neighbors", options.neighbors, 0),
        groups=_read_optional_column(options.groups, "groups", options, run),
    )


def _read_optional_column(
    source: Any, parameter: str, options: CorrectCellsOptions, run: Run
) -> pd.Series | None:
    """Return the per-cell values of `source`, a table or a key of `options.cells`; or None if it is None."""
    return None if source is None else read_cell_labels(source, options.cells, parameter, run.reporter.warn)
