"""Tests of how the host's contigs and the assembly are inferred from reads."""

import numpy as np
import pandas as pd
import pytest

import tagclear
from tagclear import TagclearError
from tagclear.io.assemblies import load_assembly

REGION = pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [5000]})
HUMAN_LENGTHS = {f"chr{name}": 9000 + index for index, name in enumerate([1, 2, 3, 4, "X"])}


def write_sam(write, lengths, read_counts):
    """Write a SAM file with the header `lengths` and `read_counts` reads per contig. Return its path."""
    lines = [f"@SQ\tSN:{name}\tLN:{size}" for name, size in lengths.items()]
    for name, count in read_counts.items():
        lines += [f"r\t0\t{name}\t{101 + row}\t40\t50M\t*\t0\t0\t*\t*" for row in range(count)]
    return write("reads.sam", "\n".join([*lines, ""]))


def make_fragments(read_counts):
    """Return a DataFrame with `read_counts` distinct fragments per contig."""
    rows = [(name, 100 + row, 300 + row) for name, count in read_counts.items() for row in range(count)]
    return pd.DataFrame(rows, columns=["chrom", "start", "end"])


def count_reads(source, regions=REGION, **options):
    return tagclear.count_regions({"a": source}, regions, quiet=True, **options)


def measure_depth(source, host_contig="chr1", **options):
    """Return the number of reads of `source` that are attributed to the host."""
    result = count_reads(source, REGION.assign(chrom=host_contig), **options)
    return result.summary["inputs"]["a"]["kept"]


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(
    "non_host_names",
    [
        "Chromosome",
        "NC_000913.3 U00096.3 chrEBV phiX174",
        "2L 2R 3L 3R 4 X Y",
        "chr2L chr3R chr2LHet",
        "dm6_chr2L dm6_chr4 dm6_chrX dm6_chrM",
        "chr2L_dm6 chrX_dm6",
        "chrI chrII chrXVI",
        "I II X",
        "mm10_chr1 mm10_chr2",
        "NT_033779.5 NC_004354.4",
        "chrM MT Mt Pt ChrC chrPt MtDNA mitochondrion_genome NC_012920.1 J01415.2 hg38_chrM",
        "chrUn_KI270302v1 chr1_KI270706v1_random GL000192.1 NW_003315947.1",
    ],
)
def test_spike_ins_and_organelles_are_excluded_from_depth(write, non_host_names, has_header):
    contigs = non_host_names.split()
    read_counts = dict.fromkeys(HUMAN_LENGTHS, 10) | dict.fromkeys(contigs, 150 // len(contigs))
    if has_header:
        source = write_sam(write, HUMAN_LENGTHS | dict.fromkeys(contigs, 7000), read_counts)
    else:
        source = make_fragments(read_counts)
    result = count_reads(source)
    assert result.summary["inputs"]["a"]["kept"] == 50
    assert result.table.a.iloc[0] == pytest.approx(10 * 146 / 5000 * 1e6 / 50, rel=0.02)
    assert sum("not the host's" in line for line in result.summary["decisions"]) == 1


@pytest.mark.parametrize(
    ("host_names", "non_host_names"),
    [
        ("2L 2R 3L 3R 4 X Y", "I II Chromosome"),
        ("chrI chrII chrX", "chrM"),
        ("chr1 chr2A chr2B chrX", "chrM"),
        ("chr1L chr1S chr2L chr2S chr9_10L", "chrM"),
        ("chrA1 chrB2 chrC1 chrX", "chrM"),
        ("chrA chrB chrC", "mito"),
        ("1 2 Z W LGE64", "MT"),
        ("scaffold_1 scaffold_200 contig7", "E_coli Chromosome"),
        ("NC_000001.11 NC_000002.12", "NC_000913.3 NT_033779.5"),
        ("GRCh38_chr1 GRCh38_chrX", "dm6_chr2L dm6_chrX"),
    ],
)
def test_host_is_inferred_for_other_naming_schemes(host_names, non_host_names):
    host_contigs = host_names.split()
    read_counts = dict.fromkeys(host_contigs, 10) | dict.fromkeys(non_host_names.split(), 3)
    assert measure_depth(make_fragments(read_counts), host_contigs[0]) == 10 * len(host_contigs)


def test_contigs_with_uninformative_names_are_classified_by_length_and_density(write):
    lengths = {"ctgA": 5_000_000, "ctgB": 4_000_000, "ctgC": 16_000, "ctgD": 4_641_652}
    assert measure_depth(write_sam(write, lengths, dict.fromkeys(lengths, 200)), "ctgA") == 400

    fly_lengths = {f"seq{index}": size for index, size in enumerate(load_assembly("dm6").sizes)}
    lengths = HUMAN_LENGTHS | fly_lengths
    assert measure_depth(write_sam(write, lengths, dict.fromkeys(lengths, 10))) == 50


def test_spike_in_is_removed_from_explicit_genome(write):
    lengths = HUMAN_LENGTHS | {"2L": 7000, "4": 5000, "X": 6000}
    source = write_sam(write, lengths, dict.fromkeys(lengths, 10))
    assert measure_depth(source, genome=HUMAN_LENGTHS) == 50
    assert measure_depth(source, genome=lengths | {"E_coli": 4000}) == 50


@pytest.mark.parametrize(
    "read_counts", [{"chr1": 10, "novel": 10}, {"hg38_chr1": 10, "mm10_chr1": 9}, {"chr1": 2, "chr2L": 20}]
)
def test_ambiguous_host_requires_explicit_genome(read_counts):
    host_contig, ambiguous_contig = read_counts
    reads = make_fragments(read_counts)
    with pytest.raises(TagclearError, match=f"of its reads on {ambiguous_contig}.*Give genome="):
        measure_depth(reads, host_contig)
    assert measure_depth(reads, host_contig, genome={host_contig: 9000}) == read_counts[host_contig]


@pytest.mark.parametrize("non_host_contig", ["chrM", "E_coli"])
def test_depth_does_not_depend_on_regions(non_host_contig):
    reads = make_fragments({"chr1": 10, non_host_contig: 10})
    expected_rpm = count_reads(reads).table.a.iloc[0]
    regions = pd.concat([REGION, REGION.assign(chrom=non_host_contig)])
    assert count_reads(reads, regions).table.a.tolist() == [expected_rpm] * 2


def draw_uniform_fragments(assembly_name, seed, count=3000):
    """Return `count` uniformly distributed fragments on each of the assembly's first six chromosomes."""
    rng = np.random.default_rng(seed)
    lengths = list(load_assembly(assembly_name).lengths.items())[:6]
    starts = [
        pd.DataFrame({"chrom": chrom, "start": rng.integers(0, size - 20_000, count)})
        for chrom, size in lengths
    ]
    return pd.concat(starts).eval("end = start + 150")


@pytest.mark.parametrize("assembly_name", ["hg19", "hg38", "mm10", "dm6"])
def test_assembly_is_inferred_from_read_positions(assembly_name):
    reads = draw_uniform_fragments(assembly_name, 0)
    inferred = count_reads(reads, None, bin_size=10_000_000, genome=None)
    expected = count_reads(reads, None, bin_size=10_000_000, genome=assembly_name)
    pd.testing.assert_frame_equal(inferred.table, expected.table, check_like=True)


@pytest.mark.parametrize(("cuttag_assembly", "atac_assembly"), [("hg19", "hg38"), ("mm10", "hg38")])
def test_reads_of_two_assemblies_are_rejected(cuttag_assembly, atac_assembly, write):
    frames = [draw_uniform_fragments(cuttag_assembly, 0), draw_uniform_fragments(atac_assembly, 1)]
    files = [write(f"{index}.bed", frame.to_csv(index=False)) for index, frame in enumerate(frames)]
    for sources in (files, frames):
        with pytest.raises(TagclearError, match=f"is on {cuttag_assembly} but .* is on {atac_assembly}"):
            tagclear.correct_bulk(*sources, "H3K27me3", model="builtin", quiet=True)
    with pytest.raises(TagclearError, match=f"genome is on {atac_assembly} but"):
        count_reads(files[0], genome=atac_assembly)
