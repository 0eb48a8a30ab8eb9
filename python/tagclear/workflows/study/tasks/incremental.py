"""Brings a study's directory up to date with its sample sheet, by rerunning only the stale tasks."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tagclear.core.genome import Genome, normalize_contig_name, sort_names_naturally
from tagclear.io.store import Store
from tagclear.methods.bias.evidence import is_bias_proven
from tagclear.methods.bias.parameters import DEFAULT_PARAMETERS
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.locks import remove_abandoned_staging, remove_stale_lock
from tagclear.runtime.manifest import MANIFEST_FILE, OutputManifest
from tagclear.runtime.messages import Message, join_messages
from tagclear.runtime.output import Output, convert_write_errors
from tagclear.runtime.run import Run
from tagclear.workflows.study.spike_ins import assign_spike_in_factors
from tagclear.workflows.study.tasks.base import Task, TaskResult
from tagclear.workflows.study.tasks.control_task import ControlTask
from tagclear.workflows.study.tasks.library_task import LibraryTask
from tagclear.workflows.study.tasks.planning import TaskPlan
from tagclear.workflows.study.tasks.schedule import TaskRunner
from tagclear.workflows.study.tasks.track_task import TrackTask


class StudyUpdater:
    """Runs the tasks of `plan` whose outputs are missing or stale.

    The study-level files are removed before any task output that they derive from changes, so a partially
    updated directory never appears to be a finished study. `executed_task_names` lists the control and
    library tasks that were run.
    """

    def __init__(self, study_output: Output, plan: TaskPlan, run: Run) -> None:
        self._study_output = study_output
        self._plan = plan
        self._run = run
        self._errors: dict[str, Message] = {}
        self._edited_files: set[Path] = set()
        self.executed_task_names: list[str] = []
        for task in plan.all_tasks:
            task.make_output(run.input_files)  # raises before any work if the outputs cannot be written

    def update_libraries(self, runner: TaskRunner) -> Genome:
        """Run the pending control and library tasks, and return the study's genome.

        A failed task does not stop the others. `update_tracks` raises its error.
        """
        library_tasks = self._plan.library_tasks
        self._remove_orphaned_outputs()
        pending_controls = self._invalidate_stale_tasks(self._plan.control_tasks)
        self._run_tasks(pending_controls, "Reading the accessibility data", runner, library_tasks)
        pending_tasks = self._invalidate_stale_tasks(library_tasks)
        runnable_tasks = [
            task for task in pending_tasks if all(control.summary for control in task.control_tasks)
        ]
        self._run_tasks(runnable_tasks, f"Correcting {len(runnable_tasks)} libraries", runner)
        if not self._errors:
            self._apply_mark_decisions(runner)

        finished_tasks = [task for task in library_tasks if task.summary]
        if not self._errors:
            libraries = [task.library for task in finished_tasks]
            summaries = [task.summary for task in finished_tasks]
            assign_spike_in_factors(libraries, summaries, self._run.reporter)
        reused_count = sum(task.name not in self.executed_task_names for task in finished_tasks)
        if reused_count:
            self._run.reporter.log_info(
                f"{reused_count} of {len(library_tasks)} libraries were already finished."
            )
        specified_genome = library_tasks[0].loader.genome
        return specified_genome or _merge_genomes([Store(task.directory).genome for task in finished_tasks])

    def update_tracks[Value](
        self, runner: TaskRunner, genome: Genome, concurrent_callback: Callable[[], Value]
    ) -> Value | None:
        """Write the missing or stale tracks on `genome`, and return the value of `concurrent_callback`.

        Tracks take most of a study's time, so the callback runs while they are written. They are completed
        even if it raises TagclearError. If any task has failed, the callback is skipped, and TagclearError
        is raised once the tracks are written.
        """
        track_tasks = {task: TrackTask(task, genome) for task in self._plan.library_tasks if task.summary}
        pending_tasks = [task for task in track_tasks.values() if not task.summary]
        if pending_tasks:
            self._remove_outputs(self._study_output)
        label = f"Writing the tracks of {len(pending_tasks)} libraries"
        with runner.start_tasks(pending_tasks, label) as results:
            try:
                value = None if self._errors else concurrent_callback()
            except TagclearError:
                self._collect_results(pending_tasks, results)
                raise
            self._collect_results(pending_tasks, results)
        for library_task, track_task in track_tasks.items():
            library_task.summary = track_task.summary
        if self._errors:
            raise TagclearError(self._format_errors())
        return value

    def _format_errors(self) -> Message:
        """Return a message that counts the finished libraries and lists the error of each failed task."""
        library_tasks = self._plan.library_tasks
        finished_count = sum(bool(task.summary) for task in library_tasks)
        heading = (
            f"{finished_count} of {len(library_tasks)} libraries are finished and saved. Fix or remove the "
            "following inputs, and run again:"
        )
        lines = [t"{name}: {message}" for name, message in self._errors.items()]
        return join_messages("\n  ", [heading, *lines])

    def _apply_mark_decisions(self, runner: TaskRunner) -> None:
        """Rerun each library whose decision to subtract bias differs from the joint decision for its mark."""
        tasks_by_mark: dict[str, list[LibraryTask]] = {}
        for task in self._plan.library_tasks:
            mark_tasks = tasks_by_mark.setdefault(task.settings.mark.name, [])
            if task.has_bias_evidence:
                mark_tasks.append(task)
        overridden_tasks = []
        for mark_tasks in tasks_by_mark.values():
            log_odds = [task.summary["bias"]["log_odds"] for task in mark_tasks]
            for task in mark_tasks:
                subtract_bias = is_bias_proven(log_odds, task.settings.mark, DEFAULT_PARAMETERS)
                if subtract_bias != task.summary["bias"]["subtracted"]:
                    task.subtract_bias = subtract_bias
                    task.summary = {}
                    self._remove_task_directory(task.directory, task.command, task.output_names)
                    overridden_tasks.append(task)
        label = f"Correcting {len(overridden_tasks)} libraries with the joint decision for their marks"
        self._run_tasks(overridden_tasks, label, runner)

    def _invalidate_stale_tasks[TaskType: Task](self, tasks: list[TaskType]) -> list[TaskType]:
        """Return the stale `tasks`, after removing their outputs. Load the summaries of the others."""
        for task in tasks:
            task.summary = {} if self._run.force else task.read_current_summary()
            if not task.summary:
                self._remove_task_directory(task.directory, task.command, task.output_names)
        return [task for task in tasks if not task.summary]

    def _run_tasks(
        self, tasks: Sequence[Task], label: str, runner: TaskRunner, next_tasks: Sequence[Task] = ()
    ) -> None:
        """Run `tasks` to completion, and add their names to `executed_task_names`."""
        with runner.start_tasks(tasks, label, next_tasks) as results:
            self._collect_results(tasks, results)
        self.executed_task_names += [task.name for task in tasks if task.name not in self.executed_task_names]

    def _collect_results(self, tasks: Sequence[Task], results: Iterator[TaskResult]) -> None:
        """Store each of `results` as the summary of its task, or as its error."""
        if not tasks:
            return  # iterating over `results` would show a progress message
        for task, result in zip(tasks, results, strict=True):
            if isinstance(result, Message):
                self._errors[task.name] = result
            else:
                task.summary = result

    def _remove_outputs(self, output: Output) -> None:
        """Remove the files that an earlier run wrote to `output`. Keep the edited ones, with a warning."""
        with convert_write_errors(output.directory):
            edited_files = set(output.remove_previous_outputs()) - self._edited_files
        self._edited_files |= edited_files
        if edited_files:
            self._run.reporter.warn(
                "these files are out of date, but were not removed because they were edited: "
                f"{format_examples(sorted(edited_files))}"
            )

    def _remove_task_directory(self, directory: Path, command: str, output_names: list[str]) -> None:
        """Remove the study-level files, and then the files that a task of `command` wrote to `directory`."""
        self._remove_outputs(self._study_output)
        if OutputManifest(directory).command != command:
            return
        self._remove_outputs(Output(directory, output_names, self._run.input_files, True, command))
        with suppress(OSError):
            (directory / MANIFEST_FILE).unlink()
            # This also removes empty parents. The study's directory is never empty, as it holds the lock.
            os.removedirs(directory)

    def _remove_orphaned_outputs(self) -> None:
        """Remove the temporary files of killed runs, and the outputs of tasks that are not in the plan."""
        self._clean_task_directories(LibraryTask.command, "libraries", "*/*")
        self._clean_task_directories(ControlTask.command, "atac", "*")

    def _clean_task_directories(self, command: str, root_name: str, pattern: str) -> None:
        """Clean the directories of `command`, which match `pattern` under the study's `root_name`.

        A user's copy of a task directory is kept, as is one that a symbolic link moves outside `root_name`.
        """
        study_directory = self._study_output.directory
        root = study_directory / root_name
        directories = sorted(study_directory.glob(f"{root_name}/{pattern}"))
        parent_directories = [directory.parent for directory in directories]
        for directory in {study_directory, root, *directories, *parent_directories}:
            remove_abandoned_staging(directory)
        for directory in directories:
            remove_stale_lock(directory)

        planned_directories = {task.directory for task in self._plan.all_tasks}
        for directory in directories:
            if directory in planned_directories:
                continue
            manifest = OutputManifest(directory)
            relative_path = str(directory.relative_to(study_directory))
            is_copy = manifest.summary.get("folder", relative_path) != relative_path
            if manifest.command != command or is_copy:
                continue
            if directory.resolve().is_relative_to(root.resolve()):
                self._remove_task_directory(directory, command, [])


def _merge_genomes(genomes: list[Genome]) -> Genome:
    """Return the union of `genomes`. Each contig has its first spelling and its maximum length."""
    spellings: dict[str, str] = {}
    lengths: dict[str, int] = {}
    for genome in genomes:
        for contig, length in genome.lengths.items():
            name = spellings.setdefault(normalize_contig_name(contig), contig)
            lengths[name] = max(lengths.get(name, 0), length)
    return Genome({name: lengths[name] for name in sort_names_naturally(lengths)}, "inferred from the input")
