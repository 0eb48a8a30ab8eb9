"""One job per tagclear command, with inputs of any scale, that can run from the shell, Python or R."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import inputs
from commands import make_python_command, make_rscript_command, make_tagclear_command
from paths import OUTPUT_DIRECTORY, WORK_DIRECTORY
from tagclear.options.defaults import METHODS

# Factors by which a job's default input size is multiplied.
TINY_SCALE = 0.01
DEFAULT_SCALE = 1
TENFOLD_SCALE = 10


def _format_r_literal(value):
    if isinstance(value, dict):
        elements = ", ".join(f"{name} = {_format_r_literal(item)}" for name, item in value.items())
        return f"c({elements})"
    if isinstance(value, list):
        elements = ", ".join(map(_format_r_literal, value))
        return f"c({elements})"
    return "TRUE" if value is True else json.dumps(value, default=str)


def _format_python_literal(value):
    """Return `value` as Python source code, with any paths in it converted to strings."""
    return repr(json.loads(json.dumps(value, default=str)))


@dataclass(frozen=True)
class Job:
    """One invocation of tagclear.

    `subcommand` is its name in the shell, and `function_name` in Python and R. `paths` is the positional
    argument. `indirect_inputs` are files that are read but are not arguments, such as a sheet's libraries.
    """

    subcommand: str
    function_name: str
    paths: list[Path]
    options: dict = field(default_factory=dict)
    indirect_inputs: list[Path] = field(default_factory=list)

    def list_input_paths(self):
        option_paths = [value for value in self.options.values() if isinstance(value, Path)]
        return [*self.paths, *option_paths, *self.indirect_inputs]

    def to_shell_command(self):
        arguments = []
        for name, value in self.options.items():
            flag = f"--{name.replace('_', '-')}"
            if name == "groups":
                arguments += [f"--group={sample}={group}" for sample, group in value.items()]
            elif value is True:
                arguments.append(flag)
            else:
                arguments += [flag, value]
        return make_tagclear_command(*self.subcommand.split(), *self.paths, *arguments)

    def to_python_command(self):
        return make_python_command(f"import tagclear; tagclear.{self._format_call(_format_python_literal)}")

    def to_r_command(self):
        """Write the call to a script, because `Rscript -e` limits its length, and return the command."""
        script = WORK_DIRECTORY / "job.R"
        script.write_text(f"result <- tagclear::{self._format_call(_format_r_literal)}\n")
        return make_rscript_command(script)

    def _format_call(self, format_literal):
        """Return the source code of the function call, with each argument formatted by `format_literal`."""
        arguments = []
        if self.paths:
            arguments.append(format_literal(self.paths[0] if len(self.paths) == 1 else self.paths))
        options = self.options | {"out": OUTPUT_DIRECTORY, "quiet": True}
        arguments += [f"{name}={format_literal(value)}" for name, value in options.items()]
        return f"{self.function_name}({', '.join(arguments)})"


@dataclass(frozen=True)
class JobFactory:
    """A function from a scale to a `Job`. `size_label` describes the input at the default scale.

    A factory with `is_tenfold_only` scales another dimension of a command that already has a job, so it
    appears only in the `tenfold` table.
    """

    make_job: Callable[[float], Job]
    size_label: str
    is_tenfold_only: bool = False

    @property
    def name(self):
        """The name that selects the job on the command line: `qc` for `make_qc_job`."""
        return self.make_job.__name__.removeprefix("make_").removesuffix("_job")


def _prepare_library(scale):
    """Return the path of a bulk CUT&Tag library, and its `atac`, `mark` and `genome` options.

    At the tiny scale the genome is smaller too, so that the coverage is unchanged.
    """
    genome = inputs.prepare_small_genome() if scale < DEFAULT_SCALE else "hg38"
    cuttag_count = int(scale * inputs.CUTTAG_FRAGMENT_COUNT)
    atac_count = int(scale * inputs.ATAC_FRAGMENT_COUNT)
    cuttag, atac = inputs.prepare_bulk(cuttag_count, atac_count, genome)
    return cuttag, {"atac": atac, "mark": "H3K27me3", "genome": genome}


def make_correct_job(scale):
    cuttag, options = _prepare_library(scale)
    return Job("correct", "correct_bulk", [cuttag], options)


def make_peaks_job(scale):
    cuttag, options = _prepare_library(scale)
    return Job("peaks", "call_peaks", [cuttag], options)


def make_qc_job(scale):
    cuttag, options = _prepare_library(scale)
    return Job("qc", "bias_qc", [cuttag], options)


def make_train_job(scale):
    cuttag, options = _prepare_library(scale)
    options["true_regions"] = cuttag.with_name("marked.bed")
    options["false_regions"] = cuttag.with_name("bias_only.bed")
    return Job("train", "train_model", [cuttag], options)


def make_models_evaluate_job(scale):
    cuttag, options = _prepare_library(scale)
    options["annotation"] = cuttag.with_name("genes.bed")
    options["expression"] = cuttag.with_name("expression.tsv")
    return Job("models evaluate", "evaluate_model", [cuttag], options)


def make_count_job(scale):
    _, options = _prepare_library(scale)
    return Job("count", "count_regions", [options["atac"]], {"bin_size": 1000, "genome": options["genome"]})


def make_correct_cells_job(scale):
    fragments, atac = inputs.prepare_tiny_cells() if scale < DEFAULT_SCALE else inputs.prepare_cells()
    if scale > DEFAULT_SCALE:
        fragments = inputs.prepare_tenfold_cells()
    options = {"atac": atac, "mark": "H3K27me3", "genome": atac.with_name("genome.sizes")}
    return Job("correct-cells", "correct_cells", [fragments], options)


def _prepare_samples(scale):
    """Return region × mark tables. A `scale` below 1 reduces the regions, and one above 1 adds samples."""
    if scale < DEFAULT_SCALE:
        return inputs.prepare_matrices(region_count=int(scale * 1_000_000))
    return inputs.prepare_matrices(sample_count=10 * scale)


def _prepare_binned_samples(scale):
    return inputs.prepare_matrices(region_count=int(scale * 1_500_000), mark_count=10, sample_count=4)


def _group_by_cell_type(sample_paths):
    """Return a mapping from each sample's name to its cell type, which is the prefix of that name."""
    return {path.stem: path.stem.split("_")[0] for path in sample_paths}


def make_normalize_job(scale):
    return Job("normalize", "normalize_marks", _prepare_samples(scale))


def make_normalize_bins_job(scale):
    return Job("normalize", "normalize_marks", _prepare_binned_samples(scale))


def make_normalize_bigwig_job(scale):
    samples = inputs.prepare_matrices(region_count=int(scale * 100_000))
    return Job("normalize", "normalize_marks", samples, {"bigwig": True})


def make_evaluate_job(scale):
    samples = _prepare_samples(scale)
    return Job("evaluate", "evaluate_normalization", samples, {"groups": _group_by_cell_type(samples)})


def make_compare_job(scale):
    samples = inputs.prepare_matrices(region_count=int(scale * 100_000))
    methods = ",".join(method for method in METHODS if method != "harmony")
    options = {"groups": _group_by_cell_type(samples), "methods": methods}
    return Job("compare", "compare_normalizations", samples, options)


def make_matrix_peaks_job(scale):
    return Job("matrix-peaks", "call_matrix_peaks", _prepare_binned_samples(scale)[:1])


def _make_study_job(replicate_count, megabases):
    sheet = inputs.prepare_study(replicate_count, megabases)
    options = {"genome": sheet.with_name("genome.sizes")}
    return Job("run", "run_study", [sheet], options, indirect_inputs=sorted(sheet.parent.glob("*.gz")))


def make_run_job(scale):
    return _make_study_job(replicate_count=2, megabases=max(int(scale * 310), 20))


def make_run_libraries_job(scale):
    return _make_study_job(replicate_count=2 * scale, megabases=310)


def make_differential_job(scale):
    study_directory = inputs.prepare_counted_study(region_count=int(scale * 100_000))
    return Job("differential", "differential_marks", [study_directory])


def make_simulate_bulk_job(scale):
    options = {"cuttag_fragments": int(scale * 1_000_000), "atac_fragments": int(scale * 5_000_000)}
    return Job("simulate bulk", "simulate_bulk", [], options)


def make_simulate_cells_job(scale):
    return Job("simulate cells", "simulate_cells", [], {"cells": int(scale * 5_000)})


def make_simulate_marks_job(scale):
    return Job("simulate marks", "simulate_marks", [], {"regions": int(scale * 200_000)})


JOB_FACTORIES = [
    JobFactory(make_correct_job, "10M CUT&Tag and 50M ATAC fragments"),
    JobFactory(make_peaks_job, "the same"),
    JobFactory(make_qc_job, "the same"),
    JobFactory(make_train_job, "the same, with given labels"),
    JobFactory(make_models_evaluate_job, "the same, against expression"),
    JobFactory(make_count_job, "50M fragments in 1 kb bins"),
    JobFactory(make_normalize_job, "10 samples of 1M regions × 7 marks"),
    JobFactory(make_evaluate_job, "10 samples of 1M regions × 7 marks"),
    JobFactory(make_compare_job, "100,000 regions × 7 marks, in 10 samples"),
    JobFactory(make_matrix_peaks_job, "1.5M bins × 10 marks"),
    JobFactory(make_run_job, "310 Mb, with 12 libraries"),
    JobFactory(make_differential_job, "100,000 regions × 6 libraries"),
    JobFactory(make_simulate_bulk_job, "6M fragments"),
    JobFactory(make_simulate_cells_job, "5,000 cells"),
    JobFactory(make_simulate_marks_job, "200,000 regions"),
    JobFactory(make_normalize_bins_job, "1.5M bins × 10 marks, in 4 samples", is_tenfold_only=True),
    JobFactory(
        make_normalize_bigwig_job,
        "100,000 regions × 7 marks, in 10 samples, to 70 tracks",
        is_tenfold_only=True,
    ),
    JobFactory(make_run_libraries_job, "12 libraries, on 310 Mb", is_tenfold_only=True),
    JobFactory(make_correct_cells_job, "10,000 cells × 5,000 fragments"),
]
