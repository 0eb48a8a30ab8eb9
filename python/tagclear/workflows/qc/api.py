"""The public function `bias_qc`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from tagclear.options import defaults
from tagclear.options.bulk import BiasQcOptions
from tagclear.options.declaration import expand_options
from tagclear.preprocessing.controls import NO_ACCESSIBILITY_MESSAGE, Controls
from tagclear.preprocessing.correction import correct_library
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.reads.filtering import FilteredReads
from tagclear.preprocessing.settings import CorrectionSettings, require_channels
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.workflows.qc.page import make_quality_page
from tagclear.workflows.qc.quality import SiteProfiler
from tagclear.workflows.qc.sites import ProfileSites, read_sites
from tagclear.workflows.report import REPORT_FILES, Report


@expand_options(BiasQcOptions)
def bias_qc(options: BiasQcOptions) -> Report:
    """Measure the fraction of a library's fragments that are bias at accessible sites, and its quality.

    Returns
    -------
    Report
        Its `metrics` table has one row, with the bias fraction, its interval and a verdict.

    Examples
    --------
    >>> data = tagclear.simulate_bulk(genome={"chr1": 8_000_000}, bias=8, quiet=True)
    >>> tagclear.bias_qc(data["cuttag"], data["atac"], "H3K27me3", quiet=True).metrics.verdict[0]
    'biased'
    """
    run = options.start_run("qc")
    run.record_settings(igg=None)  # not an option of this command, but a key of its settings
    controls = Controls.from_sources(options.atac, options.openness, None, run)
    loader = Loader.from_options(options, run)
    sites = read_sites(options.sites, options.genes, run.reporter)
    if not controls.get_accessibility_kind(options.correction):
        controls = _make_site_controls(sites, run)
    run.check_output(REPORT_FILES)

    accessibility_kind = controls.get_accessibility_kind(options.correction)
    settings = CorrectionSettings.from_arguments(
        options.mark, options.correction, options.model, accessibility_kind, run
    )
    settings = settings.with_peaks(defaults.FDR, defaults.SHAPE)
    require_channels(settings.model, None, None)
    reads, accessibility, _ = controls.load_inputs(
        options.cuttag, loader, settings.correction, settings.model, run, include_rpm=True
    )
    profiler = SiteProfiler(reads.genome.make_grid(), accessibility, sites)
    correction = correct_library(
        reads, accessibility, replace(settings, should_measure_bias=True), run, observers=[profiler]
    )
    quality = profiler.measure_quality(correction)

    mark = settings.mark.name
    metrics = {"mark": mark} | quality.measures
    summary = run.make_summary(**correction.summary) | {"qc": metrics}
    run.reporter.log_info(f"Verdict: {metrics['verdict']}")
    make_page = partial(make_quality_page, _format_library_name(reads), mark, quality, summary)
    return run.save_result(Report(pd.DataFrame([metrics]), summary, make_page))


def _make_site_controls(sites: ProfileSites | None, run: Run) -> Controls:
    """Return controls that use `sites` as the accessible sites, for a run with no other accessibility."""
    if sites is None:
        raise TagclearError(
            t"{NO_ACCESSIBILITY_MESSAGE}. Alternatively, pass the annotation as {OptionName('sites')}"
        )
    run.reporter.record_decision(
        t"Without ATAC, the positions in {OptionName('sites')} are used as accessible sites."
    )
    return Controls(sites=sites.regions)


def _format_library_name(reads: FilteredReads) -> str:
    """Return the base names of the input files of `reads`, or the description of an in-memory input."""
    if reads.label.startswith("the "):
        return reads.label
    return ", ".join(Path(str(file["source"])).name for file in reads.library.files)
