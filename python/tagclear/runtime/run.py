"""The state of one call of a public function."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from tagclear.runtime.output import Output
from tagclear.runtime.parallel import resolve_thread_count
from tagclear.runtime.progress import Reporter
from tagclear.runtime.resources import read_version
from tagclear.runtime.result import Result
from tagclear.runtime.sources import PathLike, expand_path, get_source_path, split_column

MAX_RECORDED_ITEMS = 1000  # a longer collection is data, such as barcodes, and not a list of settings


class Run:
    """One call of a public function: its output directory, thread count, log, settings and input files."""

    def __init__(
        self, command: str, out: PathLike | None, force: bool, threads: int | None, quiet: bool
    ) -> None:
        self.command = command
        self.out = out
        self.force = force
        self.threads = resolve_thread_count(threads)
        self.reporter = Reporter(bool(quiet))
        self.settings: dict[str, Any] = {}
        self.input_files: list[str] = []
        self.record_settings(force=force, threads=self.threads)

    @classmethod
    def for_subtask(cls, command: str, threads: int | None) -> Run:
        """Return a run for a subtask. It shows no progress, and leaves its warnings to the caller."""
        run = cls(command, None, False, threads, quiet=True)
        run.reporter.deferred = True
        return run

    def record_settings(self, **arguments: object) -> None:
        """Record `arguments` as settings, and register the files among them as inputs."""
        for name, value in arguments.items():
            self.settings[name] = _serialize_setting(value)
            self.register_inputs(value)

    def register_inputs(self, sources: object) -> None:
        """Register the files in `sources` as inputs, which no output may replace."""
        for path in _iterate_paths(sources):
            file = expand_path(path).absolute()
            with suppress(OSError, ValueError):  # not every string is a valid path
                if file.exists() and not file.is_dir() and str(file) not in self.input_files:
                    self.input_files.append(str(file))

    def check_output(self, names: Iterable[str]) -> None:
        """Raise TagclearError, before any work is done, if the files `names` could not be saved."""
        if self.out is not None:
            Output(self.out, names, self.input_files, self.force)

    def save_result[Value: Result](self, result: Value) -> Value:
        """Return `result`, after saving it if the run has an output directory."""
        if self.out is not None:
            with self.reporter.track_step(f"Writing {self.out}"):
                result.save(self.out, self.force)
        return result

    def make_summary(self, **results: Any) -> dict[str, Any]:
        """Return the content of summary.json: the run's settings and log, with `results`."""
        return {
            "version": read_version(),
            "command": self.command,
            "input_files": self.input_files,
            "settings": self.settings,
            **results,
            "decisions": self.reporter.decisions,
            "warnings": self.reporter.warnings,
        }


def _iterate_paths(value: object) -> Iterator[str]:
    """Yield each path in `value`, a source or a nested collection of sources, without any :COLUMN suffix."""
    if isinstance(value, list | tuple | dict) and len(value) <= MAX_RECORDED_ITEMS:
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from _iterate_paths(item)
    elif (path := get_source_path(value)) is not None:
        yield split_column(path)[0]


def _serialize_setting(value: Any) -> Any:
    """Return `value` as summary.json stores it. In-memory data is represented by its type's name."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple) and len(value) <= MAX_RECORDED_ITEMS:
        return [_serialize_setting(item) for item in value]
    if isinstance(value, dict) and len(value) <= MAX_RECORDED_ITEMS:
        return {str(key): _serialize_setting(item) for key, item in value.items()}
    return get_source_path(value) or f"<{type(value).__name__}>"
