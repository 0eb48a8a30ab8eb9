"""The metrics of `bias_qc`, and the annotation and expression formats that select its sites."""

import numpy as np
import pytest

import tagclear
from support import compute_base_coverage
from tagclear import TagclearError
from tagclear.io.tables.expression import read_expression
from tagclear.io.tables.genes import read_genes

GENOME_SIZE = 12_000_000

# The same two genes in each format.
ANNOTATIONS = {
    "BED": "#chr\tstart\tend\tname\tscore\tstrand\nchr1\t99\t500\tA\t0\t+\nchr1\t999\t2e+03\tB\t0\t-\n",
    "GTF": (
        'chr1\tx\tgene\t100\t500\t.\t+\t.\tgene_id "ENSG1.2"; gene_name "A";\n'
        'chr1\tx\texon\t100\t200\t.\t+\t.\tgene_id "ENSG1.2";\n'
        'chr1\tx\tgene\t1000\t2000\t.\t-\t.\tgene_id "ENSG2.1"; gene_name "B";\r\n'
    ),
    "GFF3": (
        "##gff-version 3\n"
        "chr1\tx\tgene\t100\t500\t.\t+\t.\tID=g1;Name=A\n"
        "chr1\tx\tgene\t1000\t2000\t.\t-\t.\tID=g2;Name=B\n"
    ),
    "transcripts only": (
        'chr1\tx\ttranscript\t100\t300\t.\t+\t.\tgene_id "A";\n'
        'chr1\tx\ttranscript\t200\t500\t.\t+\t.\tgene_id "A";\n'
        'chr1\tx\ttranscript\t1000\t2000\t.\t-\t.\tgene_id "B";\n'
    ),
}


def compute_metrics(cuttag, atac, mark="H3K27me3", **options):
    """Return the single row of metrics that `bias_qc` reports."""
    return tagclear.bias_qc(cuttag, atac, mark, model="builtin", quiet=True, **options).metrics.iloc[0]


@pytest.fixture(scope="module")
def simulation():
    return tagclear.simulate_bulk(genome={"chr1": GENOME_SIZE}, bias=3, quiet=True)


def test_center_to_flank_ratio_matches_paper_and_decreases_after_correction(simulation):
    fragments = simulation["cuttag"]
    genes = simulation["genes"]
    active_genes = simulation["expression"].query("tpm > 0").gene
    metrics = compute_metrics(
        fragments, simulation["atac"], sites=genes, genes=active_genes, keep_duplicates=True
    )

    coverage = compute_base_coverage(fragments, GENOME_SIZE)
    profile = np.mean([coverage[tss - 3000 : tss + 3000] for tss in genes.start[active_genes.index]], axis=0)
    center_mean = profile[2700:3300].mean()
    flank_mean = np.r_[profile[:2700], profile[3300:]].mean()
    assert metrics.centre_to_flank_before == pytest.approx(np.log2(center_mean / flank_mean))
    assert metrics.verdict == "biased"
    assert metrics.centre_to_flank_after < 1 < metrics.centre_to_flank_before
    assert metrics.atac_correlation_after < metrics.atac_correlation_before
    assert metrics.median_fragment_size == pytest.approx((fragments.end - fragments.start).median(), abs=1)


@pytest.mark.parametrize("mark", ["H3K27me3", "H3K4me3"])
@pytest.mark.parametrize(("bias", "expected_verdict"), [(0, "no clear bias"), (6, "biased")])
def test_interval_contains_true_bias_fraction(mark, bias, expected_verdict):
    libraries = tagclear.simulate_bulk(mark, genome={"chr1": 30_000_000}, bias=bias, quiet=True)
    metrics = compute_metrics(libraries["cuttag"], libraries["atac"], mark)
    true_fraction = len(libraries["bias"]) / len(libraries["cuttag"])
    assert metrics.verdict == expected_verdict
    assert metrics.bias_share_low <= true_fraction <= metrics.bias_share_high < 0.2


def test_bias_is_detected_from_sites_without_atac(simulation):
    report = tagclear.bias_qc(simulation["cuttag"], mark="H4K20me3", sites=simulation["genes"], quiet=True)
    assert report.metrics.verdict[0] == "biased"


def test_verdict_is_unknown_for_too_few_reads(simulation):
    metrics = compute_metrics(simulation["cuttag"].sample(14, random_state=0), simulation["atac"])
    assert metrics.verdict.startswith("unknown")


@pytest.mark.parametrize("text", ANNOTATIONS.values(), ids=ANNOTATIONS.keys())
def test_annotation_formats_yield_identical_genes(write, text):
    genes = read_genes(write("genes", text))
    assert genes.tss.tolist() == [99, 1999]
    assert genes.bodies.intervals.end.tolist() == [500, 2000]
    assert genes.find_name_indices(["b", "a"], "the list").tolist() == [1, 0]


@pytest.mark.parametrize(
    "text", ["A\t0\nB\t2.5\n", "gene;tpm\r\nA;0\r\nB;2,5\r\n", '"tpm"\n"A" 0\n"B" 2.5\n']
)
def test_expression_formats_are_parsed_and_missing_values_are_rejected(write, text):
    assert read_expression(write("expression", text)).iloc[:, 0].to_dict() == {"A": 0, "B": 2.5}
    with pytest.raises(TagclearError, match="numbers of at least 0; see B"):
        read_expression(write("expression", "A\t1\nB\tNA\n"))
