"""Runs tasks on this machine, or on a Dask cluster whose workers share its file system."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import InstallCommand, Message, OptionName
from tagclear.runtime.parallel import resolve_thread_count, start_in_processes
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.tasks.base import Task, TaskResult, run_task

MIN_PARALLEL_INPUT_BYTES = 50 << 20  # of all tasks together; less does not justify starting processes
MAX_LOCAL_WORKERS = 8  # each task requires up to 1.5 GB on a human genome
CONNECT_TIMEOUT_SECONDS = 10


class TaskRunner(ABC):
    """Executes batches of tasks."""

    @abstractmethod
    def start_tasks(
        self, tasks: Sequence[Task], label: str, next_tasks: Sequence[Task] = ()
    ) -> AbstractContextManager[Iterator[TaskResult]]:
        """Start `tasks`, and return a context manager for the iterator of their results, in order.

        The caller can do other work before it consumes the results. `label` is the progress message.
        `next_tasks` is the following batch, whose workers may be started in advance.
        """


@contextmanager
def open_task_runner(scheduler: str | None, threads: int | None, reporter: Reporter) -> Iterator[TaskRunner]:
    """Yield a runner for the Dask scheduler at the address `scheduler`, or a local runner if it is None."""
    if scheduler is None:
        yield _LocalRunner(resolve_thread_count(threads), reporter)
        return
    with _connect_to_scheduler(scheduler) as client:
        yield _DaskRunner(client, scheduler, threads, reporter)


def _connect_to_scheduler(address: str) -> Any:
    """Return a Dask client that is connected to the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise TagclearError(
            t"{OptionName('scheduler')} requires the cluster extra: {InstallCommand('dask[distributed]')}"
        ) from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TagclearError(f"cannot reach a Dask scheduler at {address} ({error})") from None


@dataclass(frozen=True)
class _DaskRunner(TaskRunner):
    """Submits tasks to a Dask scheduler. If `threads` is None, each task uses all CPUs of its worker."""

    client: Any
    address: str
    threads: int | None
    reporter: Reporter

    def start_tasks(
        self, tasks: Sequence[Task], label: str, next_tasks: Sequence[Task] = ()
    ) -> AbstractContextManager[Iterator[TaskResult]]:
        futures = [self.client.submit(run_task, task, self.threads, pure=False) for task in tasks]
        results = map(self._wait_for_result, futures)
        return nullcontext(_report_progress(results, len(tasks), f"{label} on {self.address}", self.reporter))

    def _wait_for_result(self, future: Any) -> TaskResult:
        """Return the result of `future`, or an error message if the cluster could not complete it."""
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            return Message("the task's workers were killed repeatedly. Increase their memory limit")
        except CancelledError:
            return Message(f"the scheduler at {self.address} cancelled the task, or is unreachable")


@dataclass(frozen=True)
class _LocalRunner(TaskRunner):
    """Runs tasks in worker processes if their input is large, and otherwise serially in this process."""

    threads: int
    reporter: Reporter

    @contextmanager
    def start_tasks(
        self, tasks: Sequence[Task], label: str, next_tasks: Sequence[Task] = ()
    ) -> Iterator[Iterator[TaskResult]]:
        worker_count = self._choose_worker_count(tasks)
        if worker_count > 1:
            calls = [(task, self.threads // worker_count) for task in tasks]
            parallel_label = f"{label}, {worker_count} at a time"
            with start_in_processes(run_task, calls, worker_count) as results:
                yield _report_progress(results, len(tasks), parallel_label, self.reporter)
        else:
            next_worker_count = self._choose_worker_count(next_tasks) if tasks else 1
            with start_in_processes(_warm_up_worker, [()] * next_worker_count, next_worker_count):
                yield map(self._run_in_process, tasks)

    def _choose_worker_count(self, tasks: Sequence[Task]) -> int:
        input_bytes = sum(path.stat().st_size for task in tasks for path in task.input_files)
        if input_bytes <= MIN_PARALLEL_INPUT_BYTES:
            return 1
        return min(self.threads, len(tasks), MAX_LOCAL_WORKERS)

    def _run_in_process(self, task: Task) -> TaskResult:
        with self.reporter.track_step(f"Processing {task.name}"):
            return run_task(task, self.threads)


def _warm_up_worker() -> None:
    """Import the modules that the tasks use, so that a worker process is ready before its first task."""
    import tagclear.workflows.study.tasks.track_task  # noqa: F401


def _report_progress(
    results: Iterator[TaskResult], task_count: int, label: str, reporter: Reporter
) -> Iterator[TaskResult]:
    """Yield `results`, and advance a progress bar named `label` after each one."""
    with reporter.track_step(label) as set_progress:
        for finished_count, result in enumerate(results, 1):
            set_progress(finished_count / task_count)
            yield result
