"""Tests of the bulk simulator's calibration and reproducibility."""

import numpy as np
import pandas as pd
import pytest

import tagclear

HUMAN_GENOME_SIZE = 3.1e9
# Intervals relative to a promoter, in bp.
CORE_OFFSETS = (-300, 300)
FLANK_OFFSETS = (2000, 3000)


def compute_promoter_rpm(simulation, library_name, site_type):
    """Return the mean RPM in the cores and in the flanks of `site_type`, scaled to a human-sized genome."""
    sites = simulation["sites"].query("name == @site_type")
    chrom_sizes = dict(simulation["genome"].values)
    if site_type == "silent_promoter":  # the paper uses only those that carry the mark
        site_domain_pairs = sites.merge(simulation["marked"], on="chrom", suffixes=("", "_domain"))
        sites = site_domain_pairs.query("start_domain <= start < end_domain")
    means = []
    for start_offset, end_offset in (CORE_OFFSETS, FLANK_OFFSETS):
        regions = pd.DataFrame(
            {"chrom": sites.chrom, "start": sites.start + start_offset, "end": sites.start + end_offset}
        )
        result = tagclear.count_regions(
            {"rpm": simulation[library_name]}, regions, genome=chrom_sizes, keep_duplicates=True, quiet=True
        )
        means.append(result.table.rpm.mean() * sum(chrom_sizes.values()) / HUMAN_GENOME_SIZE)
    return means


@pytest.mark.parametrize(
    ("mark", "library_name", "site_type", "expected_rpm"),
    [
        ("H3K27me3", "cuttag", "active_promoter", (0.16, 0.015)),
        ("H3K27me3", "atac", "active_promoter", (4.5, 0.16)),
        ("H3K27me3", "cuttag", "silent_promoter", (0.37, 0.23)),
        ("H3K27me3", "atac", "silent_promoter", (0.21, 0.05)),
        ("H3K9me3", "cuttag", "active_promoter", (0.15, 0.04)),
    ],
)
def test_promoter_coverage_matches_patty_paper(mark, library_name, site_type, expected_rpm):
    simulation = tagclear.simulate_bulk(
        mark, genome={"chr1": 200_000_000}, atac_fragments=1_000_000, quiet=True
    )
    actual_rpm = compute_promoter_rpm(simulation, library_name, site_type)
    np.testing.assert_allclose(actual_rpm, expected_rpm, rtol=0.2)


def test_same_seed_produces_identical_files(tmp_path):
    for name in ("a", "b"):
        tagclear.simulate_bulk(
            cuttag_fragments=500, atac_fragments=500, seed=3, out=tmp_path / name, quiet=True
        )
    assert (tmp_path / "a/cuttag.bed.gz").read_bytes() == (tmp_path / "b/cuttag.bed.gz").read_bytes()
    assert len(pd.read_csv(tmp_path / "a/atac.bed.gz", sep="\t", header=None)) == 500
