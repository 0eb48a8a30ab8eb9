"""The public function that processes a sample sheet into peaks, normalized matrices and a report."""

from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tagclear.core.genome import Genome
from tagclear.io.tables.genes import read_genes
from tagclear.options import defaults
from tagclear.options.declaration import expand_options
from tagclear.options.reads import ReadOptions
from tagclear.options.study import RunStudyOptions
from tagclear.preprocessing.loading import Loader
from tagclear.runtime.errors import TagclearError, require_choice, require_rate
from tagclear.runtime.locks import lock_directory
from tagclear.runtime.manifest import OutputManifest
from tagclear.runtime.messages import OptionName
from tagclear.runtime.output import STUDY_COMMAND, Output, convert_write_errors
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Sources, expand_path, get_source_path, to_list
from tagclear.workflows.counting.api import read_distinct_regions
from tagclear.workflows.differential.formula import parse_covariates
from tagclear.workflows.differential.tables import summarize_contrasts
from tagclear.workflows.normalization.reference import ReferenceParameters
from tagclear.workflows.qc.sites import read_sites
from tagclear.workflows.study.analysis_result import AnalysisResult
from tagclear.workflows.study.combine import AnalysisSettings, analyse_libraries, plan_contrasts
from tagclear.workflows.study.files import list_study_files, write_study
from tagclear.workflows.study.library import RowSettings, StudyLibrary
from tagclear.workflows.study.normalize import NormalizationSettings
from tagclear.workflows.study.result import REPORT_FILE, StudyResult
from tagclear.workflows.study.sheet.accessibility import assign_accessibility
from tagclear.workflows.study.sheet.design import read_design
from tagclear.workflows.study.spike_ins import check_scaling_options
from tagclear.workflows.study.study_warnings import issue_study_warnings
from tagclear.workflows.study.tasks.base import TaskContext
from tagclear.workflows.study.tasks.fingerprints import compute_fingerprint
from tagclear.workflows.study.tasks.incremental import StudyUpdater
from tagclear.workflows.study.tasks.planning import TaskPlan, plan_tasks
from tagclear.workflows.study.tasks.schedule import open_task_runner


class _StudyPlan(NamedTuple):
    """A study whose options and sample sheet have been validated."""

    context: TaskContext
    tasks: TaskPlan
    analysis: AnalysisSettings
    output: Output


@expand_options(RunStudyOptions)
def run_study(options: RunStudyOptions) -> StudyResult:
    """Correct every library of a sample sheet, call peaks, normalize jointly, test changes, and report.

    A rerun with the same `out` recomputes only the outputs that are stale or missing.

    Returns
    -------
    StudyResult
        The finished study. Its tables are read from the output directory on access.

    Examples
    --------
    >>> import pandas as pd
    >>> simulation = tagclear.simulate_bulk(genome={"chr1": 4_000_000}, out="input", quiet=True)
    >>> files = {"reads": "input/cuttag.bed.gz", "atac": "input/atac.bed.gz"}
    >>> sheet = pd.DataFrame([{"sample": "one", "mark": "H3K27me3"} | files])
    >>> list(tagclear.run_study(sheet, "study", model="builtin", k=2, quiet=True).normalized)
    ['one']
    """
    run = options.start_run(STUDY_COMMAND)
    study = _plan_study(options, run)
    directory = study.context.study_directory
    with ExitStack() as stack:
        with convert_write_errors(directory):
            stack.enter_context(lock_directory(directory))
        updater = StudyUpdater(study.output, study.tasks, run)
        runner = stack.enter_context(open_task_runner(options.scheduler, options.threads, run.reporter))
        genome = updater.update_libraries(runner)
        result = updater.update_tracks(runner, genome, partial(_analyse_if_stale, study, genome, run))
        if result is None:
            run.reporter.log_info(f"The study is up to date: {directory / REPORT_FILE}")
            return StudyResult(directory, OutputManifest(directory).summary)

        summary = _make_summary(study, result, updater.executed_task_names, run)
        with (
            run.reporter.track_step(f"Writing {options.out}"),
            study.output.stage_files(summary) as staging_directory,
        ):
            write_study(staging_directory, directory, result, study.analysis.genes, summary)
        run.reporter.log_info(f"Done: {directory / REPORT_FILE}")
        # Unlike the saved warnings, the reporter's can be rendered for Python or R.
        return StudyResult(
            directory, OutputManifest(directory).summary | {"warnings": list(run.reporter.warnings)}
        )


def _plan_study(options: RunStudyOptions, run: Run) -> _StudyPlan:
    """Validate `options` and the sample sheet, and return the work to do. No output is written."""
    correction = require_choice("correction", options.correction, defaults.CORRECTIONS)
    method = require_choice("method", options.method, defaults.METHODS)
    fitting = ReferenceParameters.from_arguments(options.k, options.seed, fit_clusters=method == "jmnorm")
    normalization = NormalizationSettings(method, options.single_reference, fitting)
    read_options = ReadOptions.from_options(options)
    # Only a row of the sheet can set format and atac_format, but the summary lists their defaults.
    run.record_settings(**asdict(read_options), atac_format=defaults.FORMAT)
    loader = Loader.from_read_options(read_options, defaults.FORMAT, options.genome, options.blacklist, run)

    libraries = _read_libraries(options, read_options, run)
    genes = None if options.annotation is None else read_genes(options.annotation, run.reporter.warn)
    assign_accessibility(
        libraries, _resolve_openness_files(options.openness), genes, correction, run.reporter
    )
    check_scaling_options(libraries, options.single_reference)
    covariate_names = parse_covariates(options.design)
    contrasts = plan_contrasts(libraries, covariate_names)

    for library in libraries:
        run.register_inputs(library.input_files)
    directory = expand_path(options.out).absolute()
    output_names = list_study_files(directory, libraries, contrasts)
    output = Output(directory, output_names, run.input_files, options.force, STUDY_COMMAND)

    regions = None if options.regions is None else read_distinct_regions(options.regions, run.reporter)
    analysis = AnalysisSettings(regions, normalization, contrasts, covariate_names, genes)
    qc_sites = read_sites(options.sites, options.genes, run.reporter)
    context = TaskContext(directory, loader, correction, options.force)
    return _StudyPlan(context, plan_tasks(libraries, qc_sites, genes, context, run), analysis, output)


def _read_libraries(options: RunStudyOptions, read_options: ReadOptions, run: Run) -> list[StudyLibrary]:
    """Return the libraries of `options.sheet`, with the study's options as the defaults of each row."""
    default_settings = RowSettings(read_options, fdr=require_rate("fdr", options.fdr))
    spike_in_contigs = () if options.spike_in is None else tuple(map(str, to_list(options.spike_in)))
    return read_design(
        options.sheet, options.model, default_settings, run.reporter, options.results, spike_in_contigs
    )


def _resolve_openness_files(openness: Sources | None) -> list[Path]:
    """Return the absolute paths of `openness`. Raise TagclearError unless all of them are existing files."""
    if openness is None:
        return []
    names = [get_source_path(source) for source in to_list(openness)]
    paths = [expand_path(name).resolve() for name in names if name]
    if len(paths) < len(names):
        raise TagclearError(
            t"a study's {OptionName('openness')} must be files, so that a rerun can detect changes to them"
        )
    for path in paths:
        if not path.is_file():
            raise TagclearError(t"the {OptionName('openness')} file {path} does not exist")
    return paths


def _analyse_if_stale(study: _StudyPlan, genome: Genome, run: Run) -> AnalysisResult | None:
    """Return the joint analysis of the finished libraries, or None if the saved one is up to date."""
    if OutputManifest(study.context.study_directory).get_completed_summary(_compute_study_key(study)):
        return None
    issue_study_warnings(study.tasks, study.context.correction, run.reporter)
    return analyse_libraries(study.tasks.library_tasks, genome, study.analysis, run)


def _compute_study_key(study: _StudyPlan) -> str:
    """Return the fingerprint of the library outputs and settings that determine the study-level files."""
    tasks = study.tasks.library_tasks
    task_states = [[task.key, task.summary["checksums"]] for task in tasks]
    descriptions = [_describe_library(task.library) for task in tasks]
    return compute_fingerprint(task_states, descriptions, study.analysis)


def _make_summary(
    study: _StudyPlan, result: AnalysisResult, executed_task_names: list[str], run: Run
) -> dict[str, Any]:
    """Return the content of the study's summary.json."""
    descriptions = [
        _describe_library(library) | {"level": scale_factor}
        for library, scale_factor in zip(result.libraries, result.rpm_scale_factors, strict=True)
    ]
    return run.make_summary(
        key=_compute_study_key(study),
        libraries=descriptions,
        labels={mark: result.get_label(mark) for mark in result.indices_by_mark},
        regions=len(result.regions.intervals),
        redone=executed_task_names,
        contrasts=summarize_contrasts(result.changes),
        **result.normalization_summary,
    )


def _describe_library(library: StudyLibrary) -> dict[str, Any]:
    """Return the entry of `library` under "libraries" in summary.json, without its scale."""
    return {
        "sample": library.sample,
        "mark": library.mark,
        "condition": library.condition,
        "atac_from": library.atac_from,
        "atac": library.atac,
        "openness_from": library.openness_from,
        "openness": library.openness,
        "scale_factor": library.scale_factor,
        "columns": library.extra_columns,
        "folder": library.relative_directory,
        "model": library.model.to_summary() if library.model else None,
    }
