"""The `demo` command, which runs every step of a study on simulated input."""

from operator import call
from pathlib import Path

import numpy as np
import pandas as pd

from tagclear.methods.differential.statistics import fit_changes
from tagclear.methods.jmnorm.linkage import compute_complete_linkage
from tagclear.methods.simulation.confounders import MARKS
from tagclear.options.declaration import expand_options
from tagclear.options.study import DemoOptions
from tagclear.runtime.parallel import resolve_thread_count, start_in_processes
from tagclear.runtime.progress import Reporter
from tagclear.workflows.normalization.api import normalize_marks
from tagclear.workflows.study import simulated_study
from tagclear.workflows.study.api import run_study

WARM_UP_REGION_COUNT = 500  # the size of the dummy input that triggers JIT compilation


@expand_options(DemoOptions)
def run_demo(options: DemoOptions) -> None:
    """Simulate a study in the subdirectory `input` of `out`, and process it into `out`.

    This is often the first command after installation, so worker processes concurrently compile the numba
    kernels that the last steps require.
    """
    worker_count = resolve_thread_count(options.threads)
    warm_up_calls = [(_compile_differential_test,), (_compile_normalization,)] if worker_count > 1 else []
    with start_in_processes(call, warm_up_calls, worker_count):
        with Reporter(options.quiet).track_step("Simulating two conditions × two replicates × four marks"):
            input_directory = _write_demo_input(Path(options.out, "input"), options.force)
        run_study(
            input_directory / "sheet.tsv",
            options.out,
            genome=input_directory / "genome.sizes",
            annotation=input_directory / "genes.bed",
            model="builtin",
            force=options.force,
            threads=options.threads,
            quiet=options.quiet,
        )


def _write_demo_input(directory: Path, force: bool) -> Path:
    """Write the simulated files into `directory`, and return its path with any `~` expanded."""
    return simulated_study.simulate_study(marks=MARKS).save(directory, force)


def _compile_differential_test() -> None:
    """Run the differential test on dummy counts, which fills numba's disk cache."""
    counts = np.random.default_rng(0).poisson(20, (4, WARM_UP_REGION_COUNT)).astype(float)
    design = np.repeat(np.eye(2), 2, axis=0)
    contrast = np.array([1.0, -1.0])
    fit_changes(counts, np.ones(4), design, contrast, 1)


def _compile_normalization() -> None:
    """Cluster and normalize two dummy samples, which fills numba's disk cache."""
    values = np.random.default_rng(0).gamma(1, size=(2, WARM_UP_REGION_COUNT, 2))
    compute_complete_linkage(values[0], 100)
    samples = {"a": pd.DataFrame(values[0]), "b": pd.DataFrame(values[1])}
    normalize_marks(samples, k=2, threads=1, quiet=True)
