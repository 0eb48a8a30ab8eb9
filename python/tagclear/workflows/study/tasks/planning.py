"""Creates the tasks of a study from its libraries."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tagclear.core.marks import find_mark
from tagclear.core.regions import Regions
from tagclear.io.tables.genes import Genes
from tagclear.options import defaults
from tagclear.options.reads import ReadOptions
from tagclear.preprocessing.accessibility import get_promoter_proxy
from tagclear.preprocessing.loading import Loader
from tagclear.runtime.run import Run
from tagclear.workflows.qc.sites import ProfileSites
from tagclear.workflows.study.library import FROM_ANNOTATION, FROM_SHEET, FROM_STUDY, StudyLibrary
from tagclear.workflows.study.tasks.base import Task, TaskContext
from tagclear.workflows.study.tasks.control_task import ControlTask
from tagclear.workflows.study.tasks.library_task import AccessibilityInput, LibraryTask


class TaskPlan(NamedTuple):
    """The tasks of a study. The library tasks depend on the control tasks."""

    control_tasks: list[ControlTask]
    library_tasks: list[LibraryTask]

    @property
    def all_tasks(self) -> list[Task]:
        return [*self.control_tasks, *self.library_tasks]


def plan_tasks(
    libraries: list[StudyLibrary],
    qc_sites: ProfileSites | None,
    genes: Genes | None,
    context: TaskContext,
    run: Run,
) -> TaskPlan:
    """Return the tasks for `libraries`.

    Libraries with the same ATAC or proxy files and the same read options share one control task.
    """
    planner = _AccessibilityPlanner(genes, context, run)
    library_tasks = []
    for library in libraries:
        loader = _make_loader(library, context.loader)
        accessibility_inputs = planner.plan_inputs(library, loader)
        library_tasks.append(LibraryTask(library, accessibility_inputs, qc_sites, loader, context))
    return TaskPlan(list(planner.control_tasks.values()), library_tasks)


def _make_loader(library: StudyLibrary, study_loader: Loader) -> Loader:
    """Return `study_loader` with the row settings and the spike-in contigs of `library`."""
    settings = library.settings
    loader = replace(study_loader, options=settings.read_options, atac_format=settings.atac_format)
    if library.spike_in_reads:
        return loader
    return loader.with_spike_in(library.spike_in_contigs)


class _ControlKey(NamedTuple):
    """The values that must be equal for two libraries to share a control task."""

    files: frozenset[Path]
    role: str
    read_options: ReadOptions
    atac_format: str


class _AccessibilityPlanner:
    """Resolves the accessibility inputs of libraries, so that each pool of files is read only once."""

    def __init__(self, genes: Genes | None, context: TaskContext, run: Run) -> None:
        self._genes = genes
        self._context = context
        self._run = run
        self._split_cache: dict[tuple[frozenset[Path], str], tuple[Regions | None, list[Path] | None]] = {}
        self.control_tasks: dict[_ControlKey, ControlTask] = {}

    def plan_inputs(self, library: StudyLibrary, loader: Loader) -> list[AccessibilityInput]:
        """Return the control tasks and the site lists that provide the accessibility of `library`."""
        inputs: list[AccessibilityInput | None] = []
        if library.atac:
            atac_task = self._plan_control_task(library.atac, "ATAC", loader)
            if library.model:
                atac_task.add_model(library.model)
            inputs.append(atac_task)
        for name, files in library.proxies.items():
            if name == FROM_ANNOTATION:
                mark = find_mark(library.mark)
                inputs.append(get_promoter_proxy(self._genes, mark, self._context.correction))
            elif name in (FROM_SHEET, FROM_STUDY):
                inputs += self._plan_openness_files(files, loader)
            else:
                # atac_format applies to the openness files, but not to IgG or an active mark.
                proxy_loader = replace(loader, atac_format=defaults.FORMAT)
                inputs.append(self._plan_control_task(files, "openness", proxy_loader))
        return [source for source in inputs if source]

    def _plan_openness_files(self, files: list[Path], loader: Loader) -> list[AccessibilityInput | None]:
        """Return a control task for those `files` that hold reads or a track, and the sites in the others."""
        key = (frozenset(files), loader.atac_format)
        if key not in self._split_cache:
            self._split_cache[key] = loader.split_proxies(files, self._run)
        sites, coverage_files = self._split_cache[key]
        task = self._plan_control_task(coverage_files, "openness", loader) if coverage_files else None
        return [task, sites]

    def _plan_control_task(self, files: list[Path], role: str, loader: Loader) -> ControlTask:
        """Return the control task for `files`, which is an existing one if that is equivalent."""
        read_options = loader.options.with_format(defaults.FORMAT)
        key = _ControlKey(frozenset(files), role, read_options, loader.atac_format)
        if key not in self.control_tasks:
            control_loader = replace(loader, options=read_options)
            self.control_tasks[key] = ControlTask(files, role, control_loader, self._context)
        return self.control_tasks[key]
