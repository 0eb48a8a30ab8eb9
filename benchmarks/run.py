"""Runs the benchmarks and prints them as Markdown: `python benchmarks/run.py [quick | CASE...]`.

The jobs of jobs.py are reported in two tables, `interfaces` and `tenfold`. Passing the name of a table
prints only that table.
"""

import sys
import warnings

import accuracy
import clustering
import correction
import differential
import normalization
import peak_calling
import real_data
import speed
import survey
from jobs import JOB_FACTORIES
from paths import PUBLIC_DATA_DIRECTORY, WORK_DIRECTORY
from tagclear import TagclearWarning
from timing import print_timing_header

QUICK_CASE_NAMES = [
    "bulk",
    "study",
    "start_up",
    "real_tn5_bias",
    "real_peaks",
    "real_backgrounds",
    "real_replicates",
    "real_cells",
]
CASE_MODULES = [speed, real_data, correction, peak_calling, differential, clustering, accuracy, normalization]
CASES = {case.name: case for module in CASE_MODULES for case in module.CASES}
JOBS = {factory.name: factory for factory in JOB_FACTORIES}


def select_names(arguments):
    """Return the names of the cases and jobs that the command-line `arguments` select.

    No arguments select all of them, and table names alone select every job.
    """
    valid_names = [*CASES, *JOBS]
    if not arguments:
        return valid_names
    if arguments == ["quick"]:
        return QUICK_CASE_NAMES
    names = [name for name in arguments if name not in survey.TABLE_PRINTERS]
    unknown_names = [name for name in names if name not in valid_names]
    if unknown_names:
        sys.exit(f"unknown case {unknown_names[0]}; expected one of {', '.join(valid_names)}")
    return names or list(JOBS)


def run_case(case):
    """Print the heading of `case`, then run it unless its input data is missing."""
    print(f"\n### {case.heading} (`{case.name}`)\n")
    if case in speed.CASES:
        print_timing_header()
    if case.requires_public_data and not PUBLIC_DATA_DIRECTORY.is_dir():
        print(f"Skipped: the public data directory {PUBLIC_DATA_DIRECTORY} does not exist.")
    else:
        case.measure()


def run_benchmarks(arguments):
    """Run the cases that the command-line `arguments` select, and then the jobs."""
    names = select_names(arguments)
    warnings.simplefilter("ignore", TagclearWarning)  # they would be printed between the tables' rows
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in names:
        if name in CASES:
            run_case(CASES[name])

    factories = [JOBS[name] for name in names if name in JOBS]
    if factories:
        table_names = [name for name in arguments if name in survey.TABLE_PRINTERS]
        for name in table_names or survey.TABLE_PRINTERS:
            survey.TABLE_PRINTERS[name](factories)


if __name__ == "__main__":
    run_benchmarks(sys.argv[1:])
