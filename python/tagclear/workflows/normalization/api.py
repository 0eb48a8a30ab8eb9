"""`normalize_marks` and its result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tagclear.core.matrix import Matrix
from tagclear.io.tables.matrices import read_matrix
from tagclear.io.tables.matrix_writer import write_matrix
from tagclear.options import defaults
from tagclear.options.declaration import expand_options
from tagclear.options.normalization import NormalizeMarksOptions
from tagclear.preprocessing.genomes import load_genome
from tagclear.runtime.errors import TagclearError, require_choice
from tagclear.runtime.messages import OptionName
from tagclear.runtime.output import Output, escape_file_name
from tagclear.runtime.result import Result
from tagclear.workflows.normalization.design import SampleDesign
from tagclear.workflows.normalization.job import NormalizationJob, SampleCallback
from tagclear.workflows.normalization.reference import ReferenceParameters
from tagclear.workflows.normalization.samples import SampleStore
from tagclear.workflows.normalization.serialization import (
    REFERENCE_FILE_NAME,
    Reference,
    resolve_reference_path,
    write_reference,
)
from tagclear.workflows.normalization.tracks import SampleTrackWriter, format_track_name


@dataclass(repr=False, eq=False)
class NormalizedMarks(Result, Mapping[str, Any]):
    """A mapping from each sample's name to its normalized DataFrame, on the linear scale.

    Attributes
    ----------
    reference : Reference
        The fitted reference, against which further samples can be normalized.
    summary : dict
        The settings, the scaling of each condition, and all decisions and warnings.
    """

    matrices: dict[str, Matrix | Path]  # a result that was written to disk is read on access
    reference: Reference
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return f"<NormalizedMarks: {len(self)} samples × {', '.join(self.reference.marks)}>"

    def get_matrix(self, name: str) -> Matrix:
        """Return the normalized matrix of the sample `name`, reading its file if it is not in memory."""
        source = self.matrices[name]
        return source if isinstance(source, Matrix) else read_matrix(source, name)

    def __getitem__(self, name: str) -> Any:
        return self.get_matrix(name).to_frame()

    def __iter__(self) -> Iterator[str]:
        return iter(self.matrices)

    def __len__(self) -> int:
        return len(self.matrices)

    def plot(self) -> Any:
        """Return a figure of each mark's distribution in each sample."""
        from tagclear.plotting.distributions import plot_quantiles

        return plot_quantiles({name: self.get_matrix(name) for name in self})

    def list_files(self) -> list[str]:
        return [*map(_format_table_name, self), REFERENCE_FILE_NAME]

    def write_files(self, directory: Path) -> None:
        write_reference(directory / REFERENCE_FILE_NAME, self.reference)
        threads = self.summary["settings"]["threads"]
        for name in self:
            write_matrix(directory / _format_table_name(name), self.get_matrix(name), threads=threads)


def _format_table_name(sample: str) -> str:
    return f"{escape_file_name(sample)}.tsv"


@expand_options(NormalizeMarksOptions)
def normalize_marks(options: NormalizeMarksOptions) -> NormalizedMarks:
    """Normalize region × mark matrices jointly across their marks, in the reference's units.

    With `groups`, each group is a condition: its replicates are normalized to each other, and conditions are
    only scaled, by `scale_factors` or by the invariant regions. Without `groups`, every sample is normalized
    to one reference, which removes any change that affects a large fraction of a mark, whether technical or
    biological.

    Returns
    -------
    NormalizedMarks
        A mapping from each sample's name to a DataFrame.

    Examples
    --------
    >>> simulated = tagclear.simulate_marks(1000, marks=3, quiet=True)
    >>> samples = {name: simulated[name] for name in ("type1_rep1", "type1_rep2", "type2_rep1")}
    >>> tagclear.normalize_marks(samples, groups=["a", "a", "b"], k=5, quiet=True)["type2_rep1"].shape
    (1000, 3)
    """
    run = options.start_run("normalize")
    run.register_inputs(resolve_reference_path(options.reference))
    method = require_choice("method", options.method, defaults.METHODS)
    fit_parameters = _make_fit_parameters(options, method)
    if options.bigwig and options.out is None:
        raise TagclearError(
            t"{OptionName('bigwig', True)} requires an output directory ({OptionName('out')}), because "
            t"tracks are written during the call"
        )
    samples = SampleStore(options.samples, run.threads, options.marks, run.reporter.warn)
    genome = load_genome(options.genome)
    design = SampleDesign.from_samples(
        samples, options.groups, options.single_reference, options.scale_factors
    )
    file_names = [*map(_format_table_name, samples.sources), REFERENCE_FILE_NAME]
    run.check_output(file_names)

    job = NormalizationJob.from_samples(samples, options.reference, design, fit_parameters, run)
    reference = job.reference
    summary = run.make_summary(method=method, reference=reference.details, samples=list(samples.sources))

    def normalize_samples(on_sample: SampleCallback[Matrix | Path]) -> dict[str, Matrix | Path]:
        with run.reporter.track_step("Normalizing") as advance:
            outcome = job.apply_method(method, on_sample, advance)
        summary.update(outcome.report_decisions(run.reporter))
        return outcome.results

    if options.out is None:
        matrices = normalize_samples(lambda name, matrix, threads: matrix)
        return NormalizedMarks(matrices, reference, summary)

    if options.bigwig:
        file_names += [format_track_name(name, mark) for name in samples.sources for mark in reference.marks]
    output = Output(options.out, file_names, run.input_files, options.force)
    track_writer = SampleTrackWriter(reference.marks, genome, run.threads)
    with output.stage_files(summary) as staging_directory:

        def write_sample(name: str, matrix: Matrix, threads: int) -> Path:
            table_name = _format_table_name(name)
            write_matrix(staging_directory / table_name, matrix, threads=threads)
            if options.bigwig:
                track_writer.write_tracks(staging_directory, name, matrix)
            return output.directory.absolute() / table_name

        paths = normalize_samples(write_sample)
        write_reference(staging_directory / REFERENCE_FILE_NAME, reference)
    return NormalizedMarks(paths, reference, summary)


def _make_fit_parameters(options: NormalizeMarksOptions, method: str) -> ReferenceParameters:
    """Return the parameters for fitting the reference. Only JMnorm uses clusters and `options.prepare`."""
    is_jmnorm = method == "jmnorm"
    return ReferenceParameters.from_arguments(
        options.k,
        options.seed,
        options.protocol,
        prepare=options.prepare or not is_jmnorm,
        fit_clusters=is_jmnorm,
        quantile_reference=options.quantile_reference,
    )
