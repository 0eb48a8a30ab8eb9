"""The task that writes the bigWig tracks of a corrected library."""

from dataclasses import replace

import numpy as np

from tagclear.core.genome import Genome
from tagclear.io.bigwig_writer import write_bins
from tagclear.io.store import Store
from tagclear.preprocessing.correction import Correction
from tagclear.runtime.parallel import resolve_thread_count
from tagclear.workflows.bulk.result import BulkResult
from tagclear.workflows.study.tasks.base import Task
from tagclear.workflows.study.tasks.fingerprints import compute_fingerprint
from tagclear.workflows.study.tasks.library_cache import read_cached_correction
from tagclear.workflows.study.tasks.library_task import SPIKE_SCALED_TRACK, LibraryTask


class TrackTask(Task):
    """Writes a library's bigWigs from its cache, on the `genome` that all libraries of the study share."""

    command = LibraryTask.command

    def __init__(self, library_task: LibraryTask, genome: Genome) -> None:
        self.name = f"the tracks of {library_task.name}"
        self.input_files = library_task.input_files
        self.directory = library_task.directory
        self.context = library_task.context
        self.track_names = library_task.track_names
        self.output_names = [*(f"{name}.bw" for name in self.track_names), SPIKE_SCALED_TRACK]
        self.spike_in_factor = library_task.library.spike_in_factor
        self.genome = genome
        self._library_summary = library_task.summary
        is_up_to_date = library_task.summary.get("tracks_key") == self.key
        self.summary = library_task.summary if is_up_to_date else {}

    @property
    def key(self) -> str:
        return compute_fingerprint(self.genome, self.spike_in_factor)

    def write_outputs(self, threads: int | None) -> None:
        summary = self._library_summary
        correction = self._read_correction()
        tracks = {f"{name}.bw": BulkResult(correction, (), {}).get_track(name) for name in self.track_names}
        if self.spike_in_factor:
            rpm_factor = np.float32(self.spike_in_factor * summary["cuttag"]["depth"] / 1e6)
            tracks[SPIKE_SCALED_TRACK] = correction.corrected * rpm_factor
        retained_names = [name for name in summary["outputs"] if name not in self.output_names]
        output = self.make_output(summary["input_files"])
        with output.stage_files(summary | {"tracks_key": self.key}, retained_names) as staging_directory:
            tracks_by_path = {staging_directory / name: values for name, values in tracks.items()}
            write_bins(tracks_by_path, correction.grid, resolve_thread_count(threads))

    def _read_correction(self) -> Correction:
        """Return the cached correction, including PATTY's score if the library has a score track."""
        store = Store(self.directory)
        correction = read_cached_correction(store, self.genome.make_grid())
        if "score" not in self.track_names:
            return correction
        if self.context.correction == "fitted":
            return replace(correction, score=store.read_on_grid(correction.grid, "score", np.nan))
        return replace(correction, score=correction.signal_fraction)
