"""Writes the study-level files: all outputs of a study other than those of its tasks."""

from pathlib import Path
from typing import Any

from tagclear.core.matrix import Matrix
from tagclear.core.regions import Regions
from tagclear.core.runs import find_runs
from tagclear.io.bigwig_writer import write_regions
from tagclear.io.exports import SIZES_FILE, write_chromhmm, write_multiqc
from tagclear.io.tables.frame_writer import escape_formula, write_frame
from tagclear.io.tables.genes import GENES_FILE, Genes, write_genes
from tagclear.io.tables.matrix_writer import write_matrix
from tagclear.io.tables.regions import write_bed
from tagclear.methods.differential.design import Contrast
from tagclear.preprocessing.nearest_genes import find_nearest_genes
from tagclear.runtime.output import escape_file_name
from tagclear.workflows.differential.counts import get_count_file_names
from tagclear.workflows.differential.tables import write_contrast_tables
from tagclear.workflows.study.analysis_result import AnalysisResult
from tagclear.workflows.study.browser import (
    SESSION_FILE,
    get_link_paths,
    get_normalized_track_path,
    write_session,
)
from tagclear.workflows.study.library import StudyLibrary, get_mark_label
from tagclear.workflows.study.report.page import make_report_page
from tagclear.workflows.study.result import REPORT_FILE

TOP_LEVEL_FILES = (
    REPORT_FILE,
    "regions.bed",
    "libraries.tsv",
    "agreement.tsv",
    "shifts.tsv",
    "tagclear_mqc.tsv",
    SESSION_FILE,
    SIZES_FILE,
    GENES_FILE,
)
SUBDIRECTORIES = ("consensus", "corrected", "normalized", "counts", "tracks", "chromhmm", "differential")
MULTIQC_OMITTED_COLUMNS = ["sample", "atac_files", "openness_files", "igg", "sites_from"]
MATRIX_SIGNIFICANT_DIGITS = 6


def list_study_files(
    study_directory: Path, libraries: list[StudyLibrary], contrasts: list[Contrast]
) -> list[str]:
    """Return the relative paths of the files that `write_study` may write.

    ChromHMM files are named after chromosomes, which are not yet known, so only those that already exist in
    `study_directory` are listed.
    """
    paths = list(TOP_LEVEL_FILES)
    chromhmm_names = [path.name for path in study_directory.glob("chromhmm/*_binary.txt.gz")]
    for library in libraries:
        label = get_mark_label(library.mark, libraries)
        sample_stem = escape_file_name(library.sample)
        mark_stem = escape_file_name(label)
        paths += [f"corrected/{sample_stem}.tsv", f"normalized/{sample_stem}.tsv"]
        paths.append(get_normalized_track_path(library, label))
        paths += [f"consensus/{mark_stem}.bed", f"consensus/{mark_stem}.tsv"]
        paths += get_link_paths(library).values()
        paths += get_count_file_names(label).values()
        paths += [f"chromhmm/{name}" for name in chromhmm_names if name.startswith(f"{sample_stem}_")]
    paths += [f"differential/{contrast.file_name}" for contrast in contrasts]
    return list(dict.fromkeys(paths))


def write_study(
    output_directory: Path,
    study_directory: Path,
    result: AnalysisResult,
    genes: Genes | None,
    summary: dict[str, Any],
) -> None:
    """Write the study-level files into `output_directory`. The task outputs are in `study_directory`."""
    threads = summary["settings"]["threads"]
    for name in SUBDIRECTORIES:
        (output_directory / name).mkdir()
    _write_matrices(output_directory, result, threads)
    _write_consensus_peaks(output_directory, result, genes)
    write_contrast_tables(output_directory / "differential", result.changes)
    if genes:
        write_genes(output_directory / GENES_FILE, genes)
    _write_normalized_tracks(output_directory, result, threads)
    write_session(output_directory, study_directory, result)
    _write_chromhmm_files(output_directory / "chromhmm", result)
    _write_quality_tables(output_directory, result)
    make_report_page(result, summary, study_directory, genes).write_html(output_directory / REPORT_FILE)


def _write_matrices(output_directory: Path, result: AnalysisResult, threads: int) -> None:
    """Write regions.bed, each sample's corrected and normalized matrices, and each mark's counts."""
    region_ids = {"region": result.regions.format_ids()}
    write_bed(output_directory / "regions.bed", result.regions.to_frame())
    for sample, indices in result.indices_by_sample.items():
        labels = [escape_formula(result.get_label(result.libraries[index].mark)) for index in indices]
        for stage in ("corrected", "normalized"):
            matrix = Matrix(stage, region_ids, labels, result.rpm_by_stage[stage][indices])
            path = output_directory / stage / f"{escape_file_name(sample)}.tsv"
            write_matrix(path, matrix, MATRIX_SIGNIFICANT_DIGITS, threads)
    for tables in result.count_tables:
        tables.counts.write_to_study(output_directory, tables.signal_fractions, threads)


def _write_consensus_peaks(output_directory: Path, result: AnalysisResult, genes: Genes | None) -> None:
    """Write each mark's consensus peaks as BED and, if there are `genes`, as a table of nearest genes."""
    grid = result.grid
    for mark, mask in result.consensus_masks.items():
        peaks = grid.make_run_intervals(*find_runs(mask, grid.offsets))
        stem = escape_file_name(result.get_label(mark))
        table = Regions(grid.genome.names, peaks).to_frame()
        write_bed(output_directory / f"consensus/{stem}.bed", table)
        if genes:
            annotated_table = table.assign(**find_nearest_genes(genes, grid.genome, peaks))
            write_frame(output_directory / f"consensus/{stem}.tsv", annotated_table)


def _write_normalized_tracks(output_directory: Path, result: AnalysisResult, threads: int) -> None:
    """Write each library's normalized RPM as a bigWig, over the regions that are within the genome."""
    genome = result.grid.genome
    intervals = result.regions.map_to_genome(genome)
    is_within_genome = (intervals.chrom >= 0) & (intervals.end <= genome.sizes[intervals.chrom])
    tracks = {}
    for library, rpm in zip(result.libraries, result.normalized_rpm, strict=True):
        path = output_directory / get_normalized_track_path(library, result.get_label(library.mark))
        tracks[path] = rpm[is_within_genome]
    write_regions(tracks, genome, intervals[is_within_genome], threads)


def _write_chromhmm_files(output_directory: Path, result: AnalysisResult) -> None:
    """Write each sample's peaks in ChromHMM's binarized format, with a column for every mark of the study."""
    for sample, indices in result.indices_by_sample.items():
        peak_masks = {
            result.libraries[index].mark: result.stores[index].read_on_grid(result.grid, "peaks")
            for index in indices
        }
        masks_by_label = {result.get_label(mark): peak_masks.get(mark) for mark in result.indices_by_mark}
        write_chromhmm(output_directory, sample, result.grid, masks_by_label)


def _write_quality_tables(output_directory: Path, result: AnalysisResult) -> None:
    """Write libraries.tsv, agreement.tsv, shifts.tsv and the table for MultiQC."""
    library_table = result.make_library_table()
    write_frame(output_directory / "libraries.tsv", library_table)
    write_frame(output_directory / "agreement.tsv", result.make_agreement_table())
    write_frame(output_directory / "shifts.tsv", result.make_shift_table())
    library_table.insert(0, "Sample", [library.name for library in result.libraries])
    write_multiqc(output_directory / "tagclear_mqc.tsv", library_table.drop(columns=MULTIQC_OMITTED_COLUMNS))
