"""The simulated input files of the benchmarks.

Each `prepare_` function creates its files on first use, caches them in the work directory, and returns
their paths. The writers import their libraries lazily, so that a cached input costs no import time.
"""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from commands import TAGCLEAR, run_shell_script
from paths import TEST_HELPER_DIRECTORY, WORK_DIRECTORY

sys.path.append(str(TEST_HELPER_DIRECTORY))

SEED = 11
HUMAN_GENOME_SIZE = 3_100_000_000
CUTTAG_FRAGMENT_COUNT = 10_000_000
ATAC_FRAGMENT_COUNT = 50_000_000

BAM_READ_LENGTH = 50
BAM_MAPQ = 42
BAM_FORWARD_FLAG = 99  # read 1 of a proper pair, on the forward strand
BAM_REVERSE_FLAG = 147  # read 2 of a proper pair, on the reverse strand
BAM_SEQUENCE_POOL_SIZE = 1_000_000  # random bases and qualities, from which each read takes a slice


class LibraryPaths(NamedTuple):
    """The fragment files of a simulated CUT&Tag library and of its ATAC library."""

    cuttag: Path
    atac: Path


def prepare_input(name, write):
    """Return the path of the cached input `name`, calling `write(path)` to create it if it is missing.

    The input is written under a temporary name and then renamed, so an interrupted run is not cached.
    """
    path = WORK_DIRECTORY / name
    if not path.exists():
        partial_path = WORK_DIRECTORY / f"partial.{name}"
        shutil.rmtree(partial_path, ignore_errors=True)
        write(partial_path)
        partial_path.rename(path)
    return path


def _make_command_writer(*arguments):
    """Return a function that runs tagclear with `arguments`, and takes the output directory."""
    command = [*TAGCLEAR, *map(str, arguments)]
    return lambda directory: subprocess.run([*command, "-q", "-o", directory], check=True)


def _add_recompression(write):
    """Return a function that calls `write`, then recompresses its files with gzip, to match users' files."""

    def write_and_recompress(directory):
        write(directory)
        script = 'ls "$1"/*.gz | xargs -P2 -I{} sh -c "gzip -dc {} | gzip > {}.new && mv {}.new {}"'
        run_shell_script(script, directory)

    return write_and_recompress


def prepare_bulk(cuttag_count=CUTTAG_FRAGMENT_COUNT, atac_count=ATAC_FRAGMENT_COUNT, genome="hg38"):
    """Return bulk libraries of `cuttag_count` and `atac_count` fragments.

    Libraries with more than the default `atac_count` are not recompressed.
    """
    depths = ("--cuttag-fragments", cuttag_count, "--atac-fragments", atac_count)
    write = _make_command_writer("simulate", "bulk", "--genome", genome, "--seed", SEED, *depths)
    if atac_count <= ATAC_FRAGMENT_COUNT:
        write = _add_recompression(write)
    directory = prepare_input(f"bulk-{cuttag_count}-{atac_count}", write)
    return LibraryPaths(directory / "cuttag.bed.gz", directory / "atac.bed.gz")


def prepare_small_genome():
    """Return the chromosome sizes file of a 31 Mb genome, which is 1% of the human genome."""
    text = "".join(f"chr{number}\t6200000\n" for number in range(1, 6))
    return prepare_input("small.sizes", lambda path: path.write_text(text))


def prepare_scaffolds(scaffold_count):
    """Return bulk libraries of the default depth, on a human-sized assembly of `scaffold_count` contigs."""
    length = HUMAN_GENOME_SIZE // scaffold_count
    lines = (f"scaffold{number}\t{length}\n" for number in range(scaffold_count))
    name = f"scaffolds-{scaffold_count}"
    sizes_path = prepare_input(f"{name}.sizes", lambda path: path.write_text("".join(lines)))
    write = _make_command_writer("simulate", "bulk", "--genome", sizes_path, "--seed", SEED)
    directory = prepare_input(name, write)
    return LibraryPaths(directory / "cuttag.bed.gz", directory / "atac.bed.gz")


def prepare_study(replicate_count, megabases):
    """Return the sample sheet of two conditions and three marks, on a genome of `megabases`.

    The libraries have the coverage of 6M to 14M fragments on hg38.
    """

    def write_study(directory):
        from tagclear.core.genome import Genome
        from tagclear.workflows.study.simulated_study import simulate_study

        chrom_count = 20
        chrom_length = megabases * 1_000_000 // chrom_count
        genome = Genome({f"chr{index + 1}": chrom_length for index in range(chrom_count)})
        simulate_study(replicate_count, seed=SEED, genome=genome).save(directory)

    return prepare_input(f"study-{replicate_count}-{megabases}", write_study) / "sheet.tsv"


def prepare_model(family):
    """Return the file of a model of `family`, trained on the default bulk libraries."""
    cuttag, atac = prepare_bulk()
    options = ["--atac", atac, "--mark", "H3K27me3"]
    options += ["--true-regions", cuttag.with_name("marked.bed")]
    options += ["--false-regions", cuttag.with_name("bias_only.bed")]
    options += ["--families", family]
    return prepare_input(family, _make_command_writer("train", cuttag, *options)) / "model.json"


def _write_human_study(directory):
    from tagclear.io.tables.regions import write_bed
    from tagclear.methods.simulation import confounders
    from tagclear.methods.simulation.cells import resample_landscape
    from tagclear.preprocessing.genomes import load_genome
    from tagclear.workflows.simulate.api import make_fragment_frame, make_truth_tables

    mark = "H3K27me3"
    genome = load_genome("hg38")
    rng = np.random.default_rng(12)

    def write_library(name, sources, fragment_count, is_atac=False):
        fragments = confounders.draw_fragments_with_near_duplicates(
            sources, genome, fragment_count, rng, is_atac
        )
        write_bed(directory / f"{name}.bed.gz", make_fragment_frame(genome, fragments))

    control = confounders.make_epigenome(genome, rng)
    directory.mkdir()
    write_bed(directory / "genes.bed", make_truth_tables(control.landscape)["genes.bed"])
    write_library("atac", control.make_atac_sources(), ATAC_FRAGMENT_COUNT, is_atac=True)

    treated = replace(control, landscape=resample_landscape(control.landscape, rng))
    sheet_lines = ["sample,mark,condition,reads,atac\n"]
    for condition, epigenome in (("a", control), ("b", treated)):
        for replicate in range(3):
            sample = f"{condition}{replicate}"
            sources = (
                epigenome.make_background_sources(mark)
                + epigenome.make_signal_sources(mark)
                + epigenome.draw_bias_sources(mark, rng.uniform(1, 8), rng)
            )
            write_library(sample, sources, fragment_count=9_000_000)
            sheet_lines.append(f"{sample},{mark},{condition},{sample}.bed.gz,atac.bed.gz\n")
    (directory / "sheet.csv").write_text("".join(sheet_lines))


def prepare_human_study():
    """Return the sample sheet of two conditions with three H3K27me3 libraries each, on hg38.

    Each library has 9M fragments, and all use one ATAC library of 50M.
    """
    return prepare_input("human-study", _add_recompression(_write_human_study)) / "sheet.csv"


def prepare_counted_study(region_count):
    """Return the output directory of a finished study of six libraries, counted in `region_count` regions.

    The counts are negative binomial, and 10% of the regions increase threefold in the second condition.
    """

    def write_study(directory):
        import pandas as pd

        import contrasted
        import tagclear

        directory.mkdir()
        rng = np.random.default_rng(SEED)
        regions_per_chrom = 100_000
        indices = np.arange(region_count)
        offsets = 2_000 * (indices % regions_per_chrom)
        chroms = [f"chr{1 + index // regions_per_chrom}" for index in range(region_count)]
        regions = pd.DataFrame({"chrom": chroms, "start": offsets + 500, "end": offsets + 1_500})

        base_means = rng.lognormal(2.5, 0.8, (region_count, 1))
        is_changed = rng.random((region_count, 1)) < 0.1
        means = base_means * np.where(is_changed, [1, 1, 1, 3, 3, 3], 1)
        nb_size = 30
        rates = means * rng.gamma(nb_size, 1 / nb_size, means.shape)
        counts = pd.DataFrame(rng.poisson(rates), columns=list("uvwxyz"))

        sheet = contrasted.write_libraries_from_counts(directory, regions, counts)
        sheet = sheet.assign(condition=list("aaabbb"))
        tagclear.run_study(sheet, directory / "study", regions=regions, k=2, quiet=True)

    return prepare_input(f"counted-{region_count}", write_study) / "study"


def prepare_cells():
    """Return a single-cell library of 10,000 cells with 5,000 fragments each, on hg38."""
    options = ("--cells", 10_000, "--fragments-per-cell", 5_000, "--genome", "hg38", "--seed", SEED)
    write = _add_recompression(_make_command_writer("simulate", "cells", *options))
    directory = prepare_input("cells", write)
    return LibraryPaths(directory / "fragments.tsv.gz", directory / "atac.bed.gz")


def prepare_tiny_cells():
    """Return a single-cell library of 100 cells."""
    write = _make_command_writer("simulate", "cells", "--cells", 100, "--seed", SEED)
    directory = prepare_input("few-cells", write)
    return LibraryPaths(directory / "fragments.tsv.gz", directory / "atac.bed.gz")


def prepare_tenfold_cells():
    """Return a fragment file with ten copies of each cell of `prepare_cells`, under distinct barcodes."""
    script = (
        'for n in 0 1 2 3 4 5 6 7 8 9; do gzip -dc "$1" | tr - $n | "$3" -m isal.igzip -1 -c; done > "$2"'
    )
    return prepare_input(
        "more-cells.tsv.gz",
        lambda path: run_shell_script(script, prepare_cells().cuttag, path, sys.executable),
    )


def prepare_shuffled_copy(source):
    """Return a copy of the gzipped file `source` with its lines in random order."""
    script = 'gzip -dc "$1" | shuf | gzip -1 > "$2"'
    name = f"shuffled-{source.parent.name}-{source.name}"
    return prepare_input(name, lambda path: run_shell_script(script, source, path))


def prepare_chromosome_subset(source, chrom):
    """Return a gzipped file with the rows of `source` that lie on `chrom`."""
    script = 'gzip -dc "$1" | awk -v c="$3" \'$1 == c\' | gzip > "$2"'
    return prepare_input(f"{chrom}-{source.name}", lambda path: run_shell_script(script, source, path, chrom))


def prepare_matrices(region_count=1_000_000, mark_count=7, sample_count=10):
    """Return one region × mark table per sample, with two replicates per cell type."""
    options = ["--regions", region_count, "--marks", mark_count, "--cell-types", sample_count // 2]
    write = _make_command_writer("simulate", "marks", *options, "--seed", SEED)
    directory = prepare_input(f"marks-{region_count}-{mark_count}-{sample_count}", write)
    return sorted(directory.glob("type*.tsv"))


def prepare_reference(sample_paths):
    """Return a table with the element-wise mean of the tables in `sample_paths`."""

    def write_reference(path):
        import pandas as pd

        tables = (pd.read_csv(sample_path, sep="\t", index_col=0) for sample_path in sample_paths)
        mean = sum(tables) / len(sample_paths)
        mean.round(3).to_csv(path, sep="\t")

    return prepare_input(f"reference-{sample_paths[0].parent.name}.tsv", write_reference)


def _write_sam(fragments_path, sam):
    """Write a header, and a read pair for each row of `fragments_path`, to the open text file `sam`."""
    import pandas as pd

    for line in fragments_path.with_name("genome.sizes").read_text().splitlines():
        chrom, length = line.split()
        sam.write(f"@SQ\tSN:{chrom}\tLN:{length}\n")

    rng = np.random.default_rng(0)
    bases = "".join(rng.choice(list("ACGT"), BAM_SEQUENCE_POOL_SIZE))
    qualities = "".join(rng.choice(list("FFFFFF:,"), BAM_SEQUENCE_POOL_SIZE))

    def write_read(name, flag, chrom, start, mate_start, template_length, pool_offset):
        pool_slice = slice(pool_offset, pool_offset + BAM_READ_LENGTH)
        cigar = f"{BAM_READ_LENGTH}M"
        alignment = (name, flag, chrom, start + 1, BAM_MAPQ, cigar, "=", mate_start + 1, template_length)
        print(*alignment, bases[pool_slice], qualities[pool_slice], "AS:i:0", "NM:i:0", sep="\t", file=sam)

    fragments = pd.read_csv(fragments_path, sep="\t", header=None)
    offsets = rng.integers(0, len(bases) - 2 * BAM_READ_LENGTH, len(fragments)).tolist()
    rows = zip(fragments[0], fragments[1], fragments[2], offsets, strict=True)
    for row_index, (chrom, start, end, offset) in enumerate(rows):
        name = f"A00123:45:HXXXXDSXY:1:{1101 + offset % 500}:{offset}:{row_index}"  # in Illumina's format
        reverse_start = max(end - BAM_READ_LENGTH, start)
        write_read(name, BAM_FORWARD_FLAG, chrom, start, reverse_start, end - start, offset)
        write_read(name, BAM_REVERSE_FLAG, chrom, reverse_start, start, start - end, offset + BAM_READ_LENGTH)


def prepare_bam(fragments_path):
    """Return `fragments_path` as coordinate-sorted BAM pairs, with random bases and binned qualities."""

    def write_bam(path):
        import pysam

        sam_path = path.with_suffix(".sam")
        with sam_path.open("w") as sam:
            _write_sam(fragments_path, sam)
        pysam.sort("-@", "2", "-O", "bam", "-o", str(path), str(sam_path))
        sam_path.unlink()

    return prepare_input("cuttag.bam", write_bam)


def prepare_bigwigs(track_count=7):
    """Return `track_count` genome-wide bigWigs of 200 bp bins, and a BED of 1M regions of 150 to 350 bp."""

    def write_tracks_and_regions(directory):
        from tagclear.core.genome import Intervals
        from tagclear.core.regions import Regions
        from tagclear.io.bigwig_writer import write_bins
        from tagclear.io.tables.regions import write_bed
        from tagclear.preprocessing.genomes import load_genome

        directory.mkdir()
        rng = np.random.default_rng(0)
        grid = load_genome("hg38").make_grid()
        for index in range(track_count):
            values = rng.gamma(0.5, size=len(grid)).round(2).astype(np.float32)
            write_bins({directory / f"track{index}.bw": values}, grid)

        # Regions start only in every third bin, so that they cannot overlap.
        bin_indices = np.sort(rng.choice(len(grid) // 3, 1_000_000, replace=False)) * 3
        bins = grid.make_bin_intervals(bin_indices)
        starts = bins.start + rng.integers(0, 200, len(bins))
        ends = starts + rng.integers(150, 350, len(bins))
        regions = Intervals(bins.chrom, starts, ends)
        regions = regions[regions.end < grid.genome.sizes[regions.chrom]]
        write_bed(directory / "regions.bed", Regions(grid.genome.names, regions).to_frame())

    directory = prepare_input("bigwigs", write_tracks_and_regions)
    return sorted(directory.glob("*.bw")), directory / "regions.bed"


def prepare_dense_bigwig():
    """Return a bigWig of 150M variable-width intervals on hg38, like those that consortia distribute."""

    def write_bigwig(path):
        import pyBigWig

        from tagclear.preprocessing.genomes import load_genome

        mean_width = 20
        rng = np.random.default_rng(0)
        lengths = load_genome("hg38").lengths
        distinct_values = rng.gamma(0.5, size=500).astype(np.float32)
        with pyBigWig.open(str(path), "w") as bigwig:
            bigwig.addHeader(list(lengths.items()), maxZooms=2)
            for chrom, length in lengths.items():
                edges = np.cumsum(rng.geometric(1 / mean_width, length // mean_width))
                edges = edges[edges < length]
                values = rng.choice(distinct_values, len(edges) - 1)
                chroms = [chrom] * len(values)
                bigwig.addEntries(chroms, edges[:-1], ends=edges[1:], values=values, validate=False)

    return prepare_input("dense.bw", write_bigwig)
