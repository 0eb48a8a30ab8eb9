"""The task that caches the coverage of ATAC or of an accessibility proxy."""

from pathlib import Path
from typing import Any

from tagclear.core.genome import Grid
from tagclear.core.model import Model
from tagclear.io.store import Store, write_store
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.pileup import Pileup, compute_pileup
from tagclear.runtime.manifest import CACHE_FILE
from tagclear.runtime.output import escape_file_name
from tagclear.runtime.run import Run
from tagclear.workflows.study.library import StudyLibrary
from tagclear.workflows.study.tasks.base import Task, TaskContext
from tagclear.workflows.study.tasks.fingerprints import compute_fingerprint, compute_model_key

DIRECTORY_SUFFIX_LENGTH = 8  # hexadecimal digits, which distinguish pools whose first files share a name


class ControlTask(Task):
    """Reads one pool of accessibility files once, for all libraries that use it.

    `role` is "ATAC", or "openness" for a proxy. `models` holds, by key, the PATTY models whose ATAC terms
    are cached with the coverage.
    """

    command = "run atac"

    def __init__(self, paths: list[Path], role: str, loader: Loader, context: TaskContext) -> None:
        self.role = role
        self.loader = loader
        self.context = context
        self.models: dict[str, Model] = {}
        self.name = f"{role} {' + '.join(path.name for path in paths)}"
        self.input_files = paths
        self.output_names = [CACHE_FILE]
        self.summary = {}
        path_names = [str(path) for path in paths]
        pool_fingerprint = compute_fingerprint(path_names, role, loader.options, loader.atac_format)
        suffix = pool_fingerprint[:DIRECTORY_SUFFIX_LENGTH]
        self.directory = context.study_directory / "atac" / f"{escape_file_name(paths[0].name)}-{suffix}"
        self._key = compute_fingerprint(paths, loader)

    @property
    def key(self) -> str:
        return self._key

    def add_model(self, model: Model) -> None:
        """Include the ATAC term of `model` in the cache."""
        self.models[compute_model_key(model)] = model

    def read_current_summary(self) -> dict[str, Any]:
        """Return the saved summary if it is up to date and covers all of `models`, or else {}."""
        summary = super().read_current_summary()
        if summary and set(self.models) <= set(summary["models"]):
            return summary
        return {}

    def write_outputs(self, threads: int | None) -> None:
        run = Run.for_subtask(self.command, threads)
        run.register_inputs(self.input_files)
        reads = self.loader.load_reads({self.role: self.input_files}, run)[self.role]
        pileup = compute_pileup(self.role.lower(), reads, run, list(self.models.values()), include_rpm=True)
        arrays = dict(zip(self.models, pileup.terms, strict=True))
        arrays["rpm"] = pileup.rpm
        arrays["counts"] = pileup.counts
        if self.role == "ATAC":
            arrays["open"] = AccessibilitySource(pileup).compute_core_mask(
                reads.genome.make_grid(), is_broad=False
            )
        summary = self.make_summary(
            run, atac=pileup.summary, models=list(self.models), content=compute_fingerprint(pileup.rpm)
        )
        with self.make_output(run.input_files).stage_files(summary) as staging_directory:
            write_store(staging_directory, reads.genome, arrays)

    def read_accessibility(self, grid: Grid, library: StudyLibrary) -> AccessibilitySource:
        """Return the cached accessibility on `grid`, with the ATAC term of the model of `library`."""
        store = Store(self.directory)
        terms = [store.read_on_grid(grid, compute_model_key(library.model))] if library.model else []
        pileup = Pileup(
            self.summary["atac"], store.read_on_grid(grid, "counts"), store.read_on_grid(grid, "rpm"), terms
        )
        return AccessibilitySource(
            pileup, is_atac=self.role == "ATAC", is_matched=library.atac_from != "pool"
        )
