"""Ordered parallel maps. Results never depend on the number of workers."""

import ctypes
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat, takewhile
from typing import Any

from tagclear.runtime.errors import TagclearError, require_count
from tagclear.runtime.messages import OptionName

PREFETCH_COUNT = 3  # bounds the memory of decompressed blocks that wait for the parser
IDLE_WORKER_TIMEOUT_SECONDS = 10  # long enough for the next step to reuse the workers
PARENT_POLL_SECONDS = 0.2


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or if it is None, the CPU count that affinity and cgroup quotas allow."""
    if threads is None:
        from joblib import cpu_count

        return int(cpu_count())
    return require_count("threads", threads)


def map_in_threads[Item, Value](
    function: Callable[[Item], Value], items: Iterable[Item], threads: int, extra_buffer_size: int = 0
) -> Iterator[Value]:
    """Yield `function` of each item in order, buffering at most `threads` + `extra_buffer_size` results."""
    if threads == 1:
        yield from map(function, items)
        return
    with _open_thread_pool(threads) as pool:
        yield from pool.map(function, items, buffersize=threads + extra_buffer_size)


def prefetch_items[Item](items: Iterator[Item], threads: int) -> Iterator[Item]:
    """Yield `items`, none of which may be None. If `threads` > 1, a second thread produces them."""
    if threads == 1:
        yield from items
        return
    with _open_thread_pool(1) as pool:
        results = pool.map(next, repeat(items), repeat(None), buffersize=PREFETCH_COUNT)
        yield from takewhile(lambda item: item is not None, results)


@contextmanager
def _open_thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that cancels its pending calls on exit."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def release_memory() -> None:
    """Return freed heap memory to the operating system. glibc otherwise keeps what threads have freed."""
    malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if malloc_trim:
        malloc_trim(0)


@contextmanager
def start_in_processes[Value](
    function: Callable[..., Value], calls: list[tuple[Any, ...]], workers: int
) -> Iterator[Iterator[Value]]:
    """Start `function` on each argument tuple of `calls`, and yield an iterator over the results.

    The caller may do other work before it iterates. With one worker, each call runs in this process when
    its result is requested.
    """
    worker_count = min(workers, len(calls))
    if worker_count <= 1:
        yield (function(*arguments) for arguments in calls)
        return
    from joblib import Parallel, delayed

    release_memory()
    pool = Parallel(
        worker_count,
        return_as="generator",
        batch_size=1,
        max_nbytes=None,
        idle_worker_timeout=IDLE_WORKER_TIMEOUT_SECONDS,
        initializer=_start_parent_watchdog,
        initargs=(os.getpid(),),
    )
    results = pool(delayed(function)(*arguments) for arguments in calls)
    try:
        yield results
        deque(results, maxlen=0)  # joblib terminates its workers unless the generator is exhausted
    except BrokenExecutor:
        raise TagclearError(
            t"a worker process was killed, as happens when memory runs out. Lower {OptionName('threads')}"
        ) from None
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns that it cancelled the remaining calls
            results.close()


def map_in_processes[Value](
    function: Callable[..., Value], calls: list[tuple[Any, ...]], workers: int
) -> list[Value]:
    """Return `function` of each argument tuple of `calls`, computed in processes to avoid the GIL."""
    with start_in_processes(function, calls, workers) as results:
        return list(results)


def _start_parent_watchdog(parent_pid: int) -> None:
    """Start a thread that exits this worker when `parent_pid` dies, since SIGKILL leaves it no cleanup."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
