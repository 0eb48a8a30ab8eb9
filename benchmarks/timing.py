"""Measures the wall time of commands and the peak memory of their process trees, and prints both."""

import math
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from cases import print_row
from paths import OUTPUT_DIRECTORY, WORK_DIRECTORY

POLL_INTERVAL_SECONDS = 0.1  # between samples of the memory
MAX_STDERR_CHARACTERS = 3000  # of a failed command, in the error message


class ResourceUsage(NamedTuple):
    """The wall time and the peak resident memory of one run."""

    seconds: float
    gigabytes: float


class Timing(NamedTuple):
    """One row of a timing table. `gigabytes` is 0 if the memory was not measured."""

    label: str
    seconds: float
    gigabytes: float = 0


def _sum_resident_bytes(root):
    """Return the total resident memory of the process `root` and its descendants.

    A child that has forked but not yet called exec reports its parent's memory, so it is excluded.
    """
    total_bytes = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                if process is root or process.cmdline() != process.parent().cmdline():
                    total_bytes += process.memory_info().rss
    return total_bytes


def _kill_process_tree(root):
    for process in (*root.children(recursive=True), root):
        with suppress(psutil.Error):
            process.kill()


def time_command(command, environment=None, timeout=math.inf):
    """Run `command` once, after deleting the output directory, and return its `ResourceUsage`.

    `environment` holds additional environment variables. After `timeout` seconds the command is killed,
    and its time is reported as `timeout`. Raises SystemExit if the command fails.
    """
    command = list(map(str, command))
    variables = os.environ | (environment or {})
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    with tempfile.TemporaryFile("w+") as log:
        peak_bytes = 0
        start_time = time.perf_counter()
        process = psutil.Popen(
            command, stdout=subprocess.DEVNULL, stderr=log, cwd=WORK_DIRECTORY, env=variables
        )
        while True:
            try:
                exit_status = process.wait(POLL_INTERVAL_SECONDS)
                break
            except psutil.TimeoutExpired:
                peak_bytes = max(peak_bytes, _sum_resident_bytes(process))
                if time.perf_counter() - start_time > timeout:
                    _kill_process_tree(process)
                    return ResourceUsage(timeout, peak_bytes / 1e9)
        seconds = time.perf_counter() - start_time
        if exit_status:
            log.seek(0)
            stderr_tail = log.read()[-MAX_STDERR_CHARACTERS:]
            raise SystemExit(f"{shlex.join(command)} failed with exit status {exit_status}:\n{stderr_tail}")
    return ResourceUsage(seconds, peak_bytes / 1e9)


def benchmark_command(label, command, baseline=None, repeats=2, environment=None, timeout=math.inf):
    """Run `command` `repeats` times, then print and return the minimum time and the maximum memory.

    The printed row also gives the time as a multiple of the `Timing` in `baseline`.
    """
    usages = [time_command(command, environment, timeout) for _ in range(repeats)]
    timing = Timing(
        label,
        seconds=min(usage.seconds for usage in usages),
        gigabytes=max(usage.gigabytes for usage in usages),
    )
    print_timing(timing, baseline, timeout)
    return timing


def print_timing_header():
    print("| run | seconds | peak GB | time, relative |\n|---|--:|--:|---|", flush=True)


def print_timing(timing, baseline=None, timeout=math.inf):
    """Print `timing` as a table row, relative to `baseline`, and flag it if it reached `timeout`."""
    label = timing.label
    ratio = f"{timing.seconds / baseline.seconds:.3g}× {baseline.label}" if baseline else ""
    if timing.seconds >= timeout:
        label = f"{label}, stopped unfinished"
        ratio = f"over {ratio}"
    memory = f"{timing.gigabytes:.2f}" if timing.gigabytes else ""
    print_row(label, f"{timing.seconds:.1f}", memory, ratio)


def print_skipped_row(label, reason):
    """Print a table row that gives the `reason` why `label` was not run."""
    print(f"| {label} | | | {reason} |")
