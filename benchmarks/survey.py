"""Times each job through every interface, relative to its I/O baseline, and at ten times its size."""

import math
import shutil
from typing import NamedTuple

from cases import print_row
from commands import make_python_command, make_rscript_command
from jobs import DEFAULT_SCALE, TENFOLD_SCALE, TINY_SCALE
from paths import OUTPUT_DIRECTORY
from timing import ResourceUsage, time_command

START_UP_REPEATS = 3


class InterfaceUsage(NamedTuple):
    """The time and memory of one job in each interface. The values for R are NaN if it is not installed."""

    shell: ResourceUsage
    python: ResourceUsage
    r: ResourceUsage


def _time_io_baseline(job):
    """Return the seconds needed to decompress the inputs of `job`, and to write the size of its output.

    The output of `job` must still be in the output directory.
    """
    output_bytes = sum(path.stat().st_size for path in OUTPUT_DIRECTORY.rglob("*") if path.is_file())
    write_script = f'mkdir "$0" && head -c {output_bytes} /dev/zero > "$0/floor"'
    write_usage = time_command(["sh", "-c", write_script, OUTPUT_DIRECTORY])
    read_usage = time_command(["gzip", "-dcf", *job.list_input_paths()])
    return write_usage.seconds + read_usage.seconds


def _time_interfaces(job):
    """Run `job` in R, Python and the shell. The shell runs last, so its output remains on disk."""
    r_usage = ResourceUsage(math.nan, math.nan)
    if shutil.which("Rscript"):
        r_usage = time_command(job.to_r_command())
    python_usage = time_command(job.to_python_command())
    shell_usage = time_command(job.to_shell_command())
    return InterfaceUsage(shell_usage, python_usage, r_usage)


def _time_r_start_up_overhead():
    """Return R's time minus Python's for a trivial call, in seconds. Python also imports numba and pandas."""
    call = "load_model('builtin', 'H3K27me3')"
    r_command = make_rscript_command("-e", f"model <- tagclear::{call}")
    python_command = make_python_command(f"import numba, pandas, tagclear; tagclear.{call}")
    r_seconds = min(time_command(r_command).seconds for _ in range(START_UP_REPEATS))
    python_seconds = min(time_command(python_command).seconds for _ in range(START_UP_REPEATS))
    return r_seconds - python_seconds


def _print_header(title, columns):
    print(f"\n### {title}\n")
    print_row("case", "usual size", *columns)
    print("|---|---|" + "--:|" * len(columns))


def print_interfaces_table(factories):
    """Print the time of each job of `factories` in every interface, at the tiny and the default scale."""
    r_overhead = _time_r_start_up_overhead() if shutil.which("Rscript") else math.nan
    columns = [
        "tiny: shell, Python, R",
        "usual: shell",
        "Python",
        "R",
        "R less start-up, × Python",
        "GB: shell, R",
        "× floor",
    ]
    _print_header(f"Every command, in seconds. R starts {r_overhead:.1f} s later than Python", columns)
    for factory in factories:
        if factory.is_tenfold_only:
            continue
        tiny_job = factory.make_job(TINY_SCALE)
        _time_interfaces(tiny_job)  # warms the numba cache, including that of R's copy of the package
        tiny_usages = _time_interfaces(tiny_job)
        job = factory.make_job(DEFAULT_SCALE)
        usages = _time_interfaces(job)
        io_ratio = ""  # uncompressed input is read too quickly to serve as a baseline
        if any(path.suffix == ".gz" for path in job.list_input_paths()):
            io_ratio = f"{usages.shell.seconds / _time_io_baseline(job):.1f}"
        print_row(
            f"`{factory.name}`",
            factory.size_label,
            ", ".join(f"{usage.seconds:.1f}" for usage in tiny_usages),
            *(f"{usage.seconds:.1f}" for usage in usages),
            f"{(usages.r.seconds - r_overhead) / usages.python.seconds:.2f}",
            f"{usages.shell.gigabytes:.1f}, {usages.r.gigabytes:.1f}",
            io_ratio,
        )
        shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)


def print_tenfold_table(factories):
    """Print the time and memory of each job of `factories` in the shell, at scales 1 and 10."""
    columns = ["usual seconds", "tenfold", "× usual", "GB: usual, tenfold"]
    _print_header("Every command at ten times the size", columns)
    for factory in factories:
        default_usage = time_command(factory.make_job(DEFAULT_SCALE).to_shell_command())
        tenfold_usage = time_command(factory.make_job(TENFOLD_SCALE).to_shell_command())
        print_row(
            f"`{factory.name}`",
            factory.size_label,
            f"{default_usage.seconds:.1f}",
            f"{tenfold_usage.seconds:.0f}",
            f"{tenfold_usage.seconds / default_usage.seconds:.1f}",
            f"{default_usage.gigabytes:.1f}, {tenfold_usage.gigabytes:.1f}",
        )
        shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)


TABLE_PRINTERS = {"interfaces": print_interfaces_table, "tenfold": print_tenfold_table}
