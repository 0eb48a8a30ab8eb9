"""The task that corrects one library."""

from dataclasses import replace
from typing import Any, NamedTuple

from tagclear.core.genome import Grid
from tagclear.core.marks import find_mark
from tagclear.core.regions import Regions
from tagclear.io.locus_file import write_locus_file
from tagclear.io.store import Store, write_store
from tagclear.options import defaults
from tagclear.preprocessing.accessibility import AccessibilitySource, combine_proxies
from tagclear.preprocessing.correction import correct_library
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.reads.filtering import FilteredReads
from tagclear.preprocessing.reads.library import Library
from tagclear.preprocessing.reads.spike_ins import count_exogenous_reads
from tagclear.preprocessing.settings import CorrectionSettings
from tagclear.runtime.manifest import CACHE_FILE
from tagclear.runtime.run import Run
from tagclear.workflows.bulk.result import BulkResult, list_output_files
from tagclear.workflows.qc.quality import SiteProfiler
from tagclear.workflows.qc.sites import ProfileSites
from tagclear.workflows.study.library import StudyLibrary
from tagclear.workflows.study.tasks.base import Task, TaskContext
from tagclear.workflows.study.tasks.control_task import ControlTask
from tagclear.workflows.study.tasks.fingerprints import compute_fingerprint, compute_model_key
from tagclear.workflows.study.tasks.library_cache import ReadKeyCollector, make_cache_arrays

SPIKE_SCALED_TRACK = "spike_scaled.bw"

type AccessibilityInput = ControlTask | Regions  # cached coverage, or a list of accessible sites


class _LibraryReads(NamedTuple):
    """A library's filtered reads, and the summary's entries on its reads from other genomes."""

    cuttag: FilteredReads
    igg: FilteredReads | None
    exogenous_counts: dict[str, Any]


class LibraryTask(Task):
    """Corrects one library, calls its peaks and measures its quality. A `TrackTask` adds its bigWigs."""

    command = "run library"

    def __init__(
        self,
        library: StudyLibrary,
        accessibility_inputs: list[AccessibilityInput],
        qc_sites: ProfileSites | None,
        loader: Loader,
        context: TaskContext,
    ) -> None:
        self.library = library
        self.accessibility_inputs = accessibility_inputs
        self.control_tasks = [source for source in accessibility_inputs if isinstance(source, ControlTask)]
        self.qc_sites = qc_sites
        self.loader = loader
        self.context = context
        # The decision for the library's mark. It is set only if the library's own evidence disagrees.
        self.subtract_bias: bool | None = None
        settings = CorrectionSettings(
            find_mark(library.mark), context.correction, library.model, should_measure_bias=True
        )
        self.settings = settings.with_peaks(library.settings.fdr, library.settings.shape)
        self.name = library.name
        self.input_files = library.reads
        self.directory = context.study_directory / library.relative_directory
        self.track_names = _list_track_names(library)
        self.output_names = [*list_output_files(self.track_names, True), SPIKE_SCALED_TRACK, CACHE_FILE]
        self.summary = {}
        self._input_fingerprint = self._compute_input_fingerprint()

    @property
    def key(self) -> str:
        control_contents = [task.summary.get("content") for task in self.control_tasks]
        return compute_fingerprint(self._input_fingerprint, control_contents)

    @property
    def has_bias_evidence(self) -> bool:
        """True if the finished library has excess reads at accessible sites, under the fitted correction."""
        bias = self.summary["bias"]
        is_fitted = self.context.correction == defaults.CORRECTION
        return is_fitted and bias is not None and bias["log_odds"] is not None

    def write_outputs(self, threads: int | None) -> None:
        run = Run.for_subtask(self.command, threads)
        run.register_inputs(self.library.input_files)
        reads = self._load_reads(run)
        grid = reads.cuttag.genome.make_grid()
        accessibility = self._load_accessibility(grid, run)
        profiler = SiteProfiler(grid, accessibility, self.qc_sites)
        key_collector = ReadKeyCollector(grid)
        settings = replace(self.settings, subtract_bias=self.subtract_bias)
        correction = correct_library(
            reads.cuttag, accessibility, settings, run, reads.igg, [profiler, key_collector]
        )

        quality = profiler.measure_quality(correction)
        arrays = {f"qc_{name}": values for name, values in quality.curves.items()}
        arrays |= make_cache_arrays(correction, key_collector.keys)
        summary = self.make_summary(run, **correction.summary, qc=quality.measures) | reads.exogenous_counts
        with self.make_output(run.input_files).stage_files(summary) as staging_directory:
            BulkResult(correction, (), summary).write_files(staging_directory)
            write_locus_file(
                staging_directory,
                grid.genome,
                correction.bias,
                accessibility.compute_plot_values(grid) if accessibility else None,
            )
            write_store(staging_directory, grid.genome, arrays)

    def _compute_input_fingerprint(self) -> str:
        """Return the fingerprint of the task's files and settings, which are known before any task runs."""
        library = self.library
        model_key = compute_model_key(library.model) if library.model else None
        accessibility_keys = [
            source.key if isinstance(source, ControlTask) else source for source in self.accessibility_inputs
        ]
        is_pooled_atac = library.atac_from == "pool"
        return compute_fingerprint(
            library.reads,
            library.igg,
            model_key,
            (accessibility_keys, is_pooled_atac),
            self.qc_sites,
            replace(self.settings, model=None),
            self.loader,
            (library.spike_in_contigs, library.spike_in_reads),
        )

    def _load_reads(self, run: Run) -> _LibraryReads:
        """Return the CUT&Tag and IgG reads, on a genome that also covers the cached controls."""
        library = self.library
        cuttag = self.loader.read_library("CUT&Tag", library.reads, run)
        inputs = {"CUT&Tag": cuttag}
        if library.igg:
            inputs["IgG"] = self.loader.read_library("IgG", library.igg, run)
        exogenous_counts = {"spike_in": cuttag.spike_in_count, "other_genomes": count_exogenous_reads(cuttag)}
        if library.spike_in_reads:
            spike_in_loader = self.loader.with_spike_in(library.spike_in_contigs)
            exogenous_counts["spike_in"] = spike_in_loader.read_library(
                "IgG", library.spike_in_reads, run
            ).spike_in_count
        for task in self.control_tasks:
            inputs[task.name] = Library.from_genome(Store(task.directory).genome)
        reads = self.loader.assign_genome(inputs)
        return _LibraryReads(reads["CUT&Tag"], reads.get("IgG"), exogenous_counts)

    def _load_accessibility(self, grid: Grid, run: Run) -> AccessibilitySource | None:
        """Return the combination of all `accessibility_inputs` on `grid`, or None if there are none."""
        profiles = []
        for source in self.accessibility_inputs:
            if isinstance(source, ControlTask):
                profiles.append(source.read_accessibility(grid, self.library))
            else:
                profiles.append(AccessibilitySource.from_proxy(source, run))
        return combine_proxies(profiles)


def _list_track_names(library: StudyLibrary) -> tuple[str, ...]:
    """Return the names of the bigWig tracks of `library`, other than the spike-scaled track."""
    names = ("corrected", "bias") if library.is_corrected else ("cuttag",)
    return ("score", *names) if library.model else names
