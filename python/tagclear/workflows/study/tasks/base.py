"""The interface of a task. A task writes a directory of its own, so it can run locally or on a cluster."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tagclear.preprocessing.loading import Loader
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.manifest import OutputManifest
from tagclear.runtime.messages import Message
from tagclear.runtime.output import Output
from tagclear.runtime.parallel import release_memory
from tagclear.runtime.run import Run

type TaskResult = dict[str, Any] | Message  # the summary of a finished task, or the error of a failed one


@dataclass(frozen=True)
class TaskContext:
    """The settings that are common to all tasks of a study."""

    study_directory: Path
    loader: Loader
    correction: str
    force: bool


class Task(ABC):
    """A unit of work that reads `input_files` and writes `output_names` into `directory`."""

    command: str  # identifies the type of task in its summary.json
    name: str
    input_files: list[Path]
    directory: Path
    output_names: list[str]
    context: TaskContext
    summary: dict[str, Any]  # empty until the task is known to be finished

    @property
    @abstractmethod
    def key(self) -> str:
        """The fingerprint of the inputs and settings that determine the task's outputs."""

    @abstractmethod
    def write_outputs(self, threads: int | None) -> None:
        """Compute the task's outputs and write them atomically into `directory`."""

    def read_current_summary(self) -> dict[str, Any]:
        """Return the saved summary if it has this task's `key` and its files are intact, or else {}."""
        return OutputManifest(self.directory).get_completed_summary(self.key)

    def make_output(self, protected_files: list[str]) -> Output:
        """Return the writer of `directory`. Raise TagclearError if it would overwrite a user's file."""
        return Output(self.directory, self.output_names, protected_files, self.context.force, self.command)

    def make_summary(self, run: Run, **results: Any) -> dict[str, Any]:
        """Return the summary of `run` with `results`, the task's identity and its warnings' renderings."""
        return run.make_summary(
            key=self.key,
            folder=str(self.directory.relative_to(self.context.study_directory)),
            **results,
            warning_renderings=[warning.to_renderings() for warning in run.reporter.warnings],
        )

    def list_warnings(self) -> list[Message]:
        """Return the warnings in `summary`. A summary from an earlier release has only their shell form."""
        if "warning_renderings" in self.summary:
            return [Message.from_renderings(renderings) for renderings in self.summary["warning_renderings"]]
        return [Message(text) for text in self.summary["warnings"]]


def run_task(task: Task, threads: int | None) -> TaskResult:
    """Run `task` and return its summary.

    An error is returned as a message and not raised, so that one invalid file does not stop the other tasks.
    """
    try:
        task.write_outputs(threads)
    except TagclearError as error:
        return error.message
    except (OSError, MemoryError) as error:
        return Message(str(error) or "out of memory")
    finally:
        release_memory()
    return OutputManifest(task.directory).summary
