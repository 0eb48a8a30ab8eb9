"""Progress messages, warnings, and the log of automatic decisions that summary.json stores."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tagclear.runtime.errors import TagclearWarning
from tagclear.runtime.messages import Interface, Message, Text

ProgressCallback = Callable[[float], None]  # takes the completed fraction of a step


def _write_to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


def _emit_warning(text: str) -> None:
    if console.interface == "shell":
        _write_to_stderr(f"Warning: {text}")
    else:
        warnings.warn(text, TagclearWarning, stacklevel=3)


@dataclass
class Console:
    """The active interface, and its sinks for messages and warnings. The R package replaces the sinks."""

    interface: Interface = "Python"
    write: Callable[[str], None] = _write_to_stderr
    warn: Callable[[str], None] = _emit_warning


console = Console()


@dataclass
class Reporter:
    """The log of one run. Call it from the main thread only, since R's console is not thread-safe.

    `quiet` hides progress. `deferred` records warnings without emitting them, for a caller that emits them.
    """

    quiet: bool = False
    deferred: bool = False
    decisions: list[Message] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)

    def log_info(self, text: Text) -> None:
        """Show `text`, unless `quiet` is set."""
        if not self.quiet:
            console.write(Message(text).render(console.interface))

    def record_decision(self, text: Text) -> None:
        """Record `text`, which describes an automatic decision, and show it unless `quiet` is set."""
        self.decisions.append(Message(text))
        self.log_info(text)

    def warn(self, text: Text) -> None:
        """Record the warning `text`, and emit it unless `deferred` is set."""
        message = Message(text)
        self.warnings.append(message)
        if not self.deferred:
            console.warn(message.render(console.interface))

    @contextmanager
    def track_step(self, label: str) -> Iterator[ProgressCallback]:
        """Yield a callback that updates a progress bar. If stderr is no terminal, only show `label`."""
        if self.quiet or console.write is not _write_to_stderr or not sys.stderr.isatty():
            self.log_info(label)
            yield lambda fraction: None
            return

        from rich import progress
        from rich.console import Console as RichConsole

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(*columns, console=RichConsole(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None)
            start_time = time.monotonic()
            yield lambda fraction: bar.update(task, completed=fraction, total=1.0)
        self.log_info(f"{label} ({time.monotonic() - start_time:.1f} s)")
