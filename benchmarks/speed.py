"""The cases that measure time and memory. Each times its baseline and its peers in the same run."""

import tempfile

import inputs
import jobs
from cases import define_case
from commands import (
    TAGCLEAR,
    find_program,
    make_python_command,
    make_rscript_command,
    make_tagclear_command,
    make_upstream_command,
    try_command,
)
from paths import OUTPUT_DIRECTORY, SCRIPT_DIRECTORY, WORK_DIRECTORY
from timing import Timing, benchmark_command, print_skipped_row, print_timing, time_command

HG38 = ("--genome", "hg38")
SCORE_TRACK_ONLY = ("--tracks", "score", "--no-peaks")
DEEPTOOLS_TIMEOUT_FACTOR = 4  # bounds the run time of deepTools, as a multiple of tagclear's
R_TIMES_PATH = WORK_DIRECTORY / "times.txt"  # written by the R scripts


def _make_correct_command(cuttag, atac, *options):
    return make_tagclear_command("correct", cuttag, "--atac", atac, "--mark", "H3K27me3", *options)


@define_case("Bulk correction: hg38, 10M CUT&Tag and 50M ATAC fragments, gzipped")
def measure_bulk():
    """Time `correct` relative to decompressing its input, and MACS3 relative to `peaks`."""
    cuttag, atac = inputs.prepare_bulk()
    baseline = benchmark_command("gzip -dc", ["gzip", "-dc", cuttag, atac])
    score_command = _make_correct_command(cuttag, atac, *HG38, *SCORE_TRACK_ONLY)
    benchmark_command("correct, score track alone", score_command, baseline)
    benchmark_command("correct, default outputs", _make_correct_command(cuttag, atac, *HG38), baseline)

    peaks_command = make_tagclear_command("peaks", cuttag, "--mark", "H3K27me3", *HG38)
    peaks_timing = benchmark_command("peaks, CUT&Tag alone", peaks_command)
    if macs3 := find_program("macs3"):
        options = ("-f", "BEDPE", "--broad", "--nolambda", "-n", "macs", "--outdir", OUTPUT_DIRECTORY)
        macs3_command = [macs3, "callpeak", "-t", cuttag, *options]
        benchmark_command("macs3 callpeak, CUT&Tag alone", macs3_command, peaks_timing)


@define_case("A study: six libraries of 9M fragments and one ATAC of 50M, on hg38, from a sheet to a report")
def measure_study():
    """Time `run` relative to decompressing its input, and then `plot` on its output."""
    sheet = inputs.prepare_human_study()
    baseline = benchmark_command("gzip -dc", ["gzip", "-dc", *sheet.parent.glob("*.gz")], repeats=1)
    options = (*HG38, "--annotation", sheet.with_name("genes.bed"))
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as study_directory:
        run_command = [*TAGCLEAR, "run", sheet, *options, "--out", study_directory, "--quiet"]
        benchmark_command("run", run_command, baseline, repeats=1)
        plot_arguments = ("chr1:50000000-50200000", "--out", WORK_DIRECTORY / "locus.png", "--force")
        benchmark_command("plot, 200 kb", [*TAGCLEAR, "plot", study_directory, *plot_arguments])


@define_case("The authors' PATTY, on chr21 of the same input (1.5% of the genome)")
def measure_patty():
    """Time the command in PATTY_COMMAND on chr21, relative to tagclear's score on the whole genome."""
    libraries = inputs.prepare_bulk()
    chr21_paths = [inputs.prepare_chromosome_subset(path, "chr21") for path in libraries]
    score_command = _make_correct_command(*libraries, *HG38, "--correction", "score", *SCORE_TRACK_ONLY)
    tagclear_timing = benchmark_command("PATTY's score alone, whole genome", score_command)
    if upstream_command := make_upstream_command("PATTY_COMMAND", *chr21_paths, OUTPUT_DIRECTORY):
        benchmark_command("authors' PATTY, chr21", upstream_command, tagclear_timing, repeats=1)


@define_case("JMnorm: 10 samples × 1M regions × 7 marks, files to files, K chosen by R")
def measure_jmnorm():
    """Time `normalize` relative to parsing its input, and JMNORM_COMMAND relative to `normalize`."""
    samples = inputs.prepare_matrices()
    reference = inputs.prepare_reference(samples)
    paths = list(map(str, [reference, *samples]))
    read_command = make_python_command(f"import pandas\nfor f in {paths}: pandas.read_csv(f, sep='\\t')")
    baseline = benchmark_command("pandas.read_csv", read_command)

    arguments = ("normalize", *samples, "--reference", reference)
    tagclear_timing = benchmark_command("normalize", make_tagclear_command(*arguments), baseline)
    paper_command = make_tagclear_command(*arguments, "--protocol", "paper")
    benchmark_command("normalize, paper's protocol", paper_command, baseline)
    if upstream_command := make_upstream_command("JMNORM_COMMAND", OUTPUT_DIRECTORY, *paths):
        benchmark_command("authors' JMnorm", upstream_command, tagclear_timing, repeats=1)


@define_case("The other normalizations, on the JMnorm input")
def measure_methods():
    """Time each normalization method, and `compare`, relative to JMnorm."""
    samples = inputs.prepare_matrices()
    baseline = benchmark_command("jmnorm", make_tagclear_command("normalize", *samples), repeats=1)
    groups = [f"--group={path.name.split('.')[0]}={path.name.split('_')[0]}" for path in samples]
    grouped_command = make_tagclear_command("normalize", *samples, *groups)
    benchmark_command("jmnorm, in five conditions", grouped_command, baseline, repeats=1)
    for method in ("tsnorm", "tsnorm-cbg", "manorm", "s3norm", "s3norm-cross", "qtnorm", "qtnorm-2part"):
        command = make_tagclear_command("normalize", *samples, "--method", method)
        benchmark_command(method, command, baseline, repeats=1)
    compare_command = jobs.make_compare_job(jobs.TENFOLD_SCALE).to_shell_command()
    benchmark_command("compare, without Harmony", compare_command, baseline, repeats=1)


@define_case("Reading a coordinate-sorted BAM of 10M pairs")
def measure_bam():
    """Time `count` on a BAM file, relative to samtools."""
    bam = inputs.prepare_bam(inputs.prepare_bulk().cuttag)
    baseline = None
    if samtools := find_program("samtools"):
        baseline = benchmark_command("samtools view -c", [samtools, "view", "-c", bam])
    benchmark_command(
        "count, 100 kb bins", make_tagclear_command("count", bam, "--bin-size", 100_000), baseline
    )


@define_case("Counting: 1M regions over 7 genome-wide bigWigs")
def measure_tracks():
    """Time `count` on bigWig files, and deepTools relative to it."""
    bigwigs, regions = inputs.prepare_bigwigs()
    dense_command = make_tagclear_command("count", inputs.prepare_dense_bigwig(), "--regions", regions)
    benchmark_command("count, one track of 150M steps", dense_command, repeats=1)
    count_timing = benchmark_command("count", make_tagclear_command("count", *bigwigs, "--regions", regions))
    if deeptools := find_program("multiBigwigSummary"):
        command = [deeptools, "BED-file", "-b", *bigwigs, "--BED", regions, "-p", "max"]
        command += ["-o", WORK_DIRECTORY / "deeptools.npz"]
        command += ["--outRawCounts", WORK_DIRECTORY / "deeptools.tsv"]
        timeout = DEEPTOOLS_TIMEOUT_FACTOR * count_timing.seconds
        benchmark_command("deepTools multiBigwigSummary", command, count_timing, repeats=1, timeout=timeout)


@define_case("The same cells in R, as paths and as a Seurat object")
def measure_seurat():
    """Time R's `correct_cells` on a Seurat object, relative to the same call on file paths."""
    if not find_program("Rscript"):
        return
    command = make_rscript_command(SCRIPT_DIRECTORY / "seurat.R", R_TIMES_PATH, *inputs.prepare_cells())
    usage = time_command(command)
    path_seconds, object_seconds, added_gigabytes = map(float, R_TIMES_PATH.read_text().split())
    path_timing = Timing("paths", path_seconds)
    print_timing(path_timing)
    label = f"a Seurat object, which gains {added_gigabytes:.2f} GB"
    print_timing(Timing(label, object_seconds, usage.gigabytes), path_timing)


@define_case("The same cells as an ArchR project, which takes ten minutes to make the first time")
def measure_archr():
    """Time the R functions on an ArchR project, relative to file paths and to ArchR's `addTileMatrix`."""
    if not find_program("Rscript") or not try_command(make_rscript_command("-e", "library(ArchR)")):
        print_skipped_row("ArchR", "not installed")
        return
    fragments, atac = inputs.prepare_cells()
    arguments = (R_TIMES_PATH, fragments, atac, atac.with_name("genome.sizes"), WORK_DIRECTORY / "archr")
    usage = time_command(make_rscript_command(SCRIPT_DIRECTORY / "archr.R", *arguments))

    rows = (line.split("\t") for line in R_TIMES_PATH.read_text().splitlines())
    timings = [Timing(label, float(seconds)) for label, seconds in rows]
    path_timing, project_timing, pseudo_bulk_timing, tile_matrix_timing, *store_timings = timings
    print_timing(path_timing)
    print_timing(project_timing, path_timing)
    print_timing(tile_matrix_timing)
    for timing in (pseudo_bulk_timing, *store_timings):
        print_timing(timing, tile_matrix_timing)
    print_timing(Timing("all of these", sum(timing.seconds for timing in timings), usage.gigabytes))


@define_case("Small jobs, where start-up is everything")
def measure_start_up():
    """Time `--help`, and `demo` with a warm and a cold numba cache, relative to importing pandas."""
    baseline = benchmark_command("import pandas", make_python_command("import pandas"))
    benchmark_command("tagclear --help", [*TAGCLEAR, "--help"], baseline)
    demo_command = make_tagclear_command("demo")
    benchmark_command("demo", demo_command, baseline)
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = {"NUMBA_CACHE_DIR": cache_directory}
        benchmark_command(
            "demo, compiling every loop", demo_command, baseline, repeats=1, environment=environment
        )


@define_case("Harder inputs to `correct`, and its other models")
def measure_large():
    """Time `correct` on other input formats, sizes and model families, relative to the default input."""
    cuttag, atac = inputs.prepare_bulk()
    baseline = benchmark_command("usual", _make_correct_command(cuttag, atac, *HG38), repeats=1)
    arguments_by_label = {
        "rows shuffled": (inputs.prepare_shuffled_copy(cuttag), inputs.prepare_shuffled_copy(atac), *HG38),
        "CUT&Tag as BAM": (inputs.prepare_bam(cuttag), atac, *HG38),
        "200M ATAC fragments": (cuttag, inputs.prepare_bulk(atac_count=200_000_000).atac, *HG38),
        "ATAC as a bigWig of 150M steps": (cuttag, inputs.prepare_dense_bigwig(), *HG38),
        "5,000 contigs": inputs.prepare_scaffolds(5_000),
        "50,000 contigs": inputs.prepare_scaffolds(50_000),
        "boosted trees": (cuttag, atac, *HG38, "--model", inputs.prepare_model("boosting")),
        "a forest": (cuttag, atac, *HG38, "--model", inputs.prepare_model("forest")),
    }
    for label, arguments in arguments_by_label.items():
        benchmark_command(label, _make_correct_command(*arguments), baseline, repeats=1)


CASES = [
    measure_bulk,
    measure_study,
    measure_patty,
    measure_jmnorm,
    measure_methods,
    measure_bam,
    measure_tracks,
    measure_seurat,
    measure_archr,
    measure_start_up,
    measure_large,
]
