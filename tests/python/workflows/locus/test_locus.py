"""Plots of a locus, from each type of result and output directory."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import tagclear
from support import run_command
from tagclear import BulkResult, TagclearError
from tagclear.workflows.locus.api import read_locus

GENOME = {"chr1": 6_000_000, "chr2": 2_000_000}
REGION = "chr2:100,001-1,100,000"
OPTIONS = {"mark": "H3K27me3", "model": "builtin", "genome": GENOME, "quiet": True}
FILE_SIGNATURES = {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}


class SavedCorrection(NamedTuple):
    """A bulk correction and its output directory."""

    result: BulkResult
    directory: Path


@pytest.fixture(scope="module")
def simulation():
    return tagclear.simulate_bulk(genome=GENOME, bias=8, quiet=True)


@pytest.fixture(scope="module")
def correction(simulation, tmp_path_factory) -> SavedCorrection:
    """A correction whose annotation has a gene name with mathtext and markup characters."""
    directory = tmp_path_factory.mktemp("bulk")
    genes = simulation["genes"].replace({"name": {"gene2": "$a_b<i>"}})
    result = tagclear.correct_bulk(
        simulation["cuttag"], simulation["atac"], annotation=genes, out=directory, **OPTIONS
    )
    return SavedCorrection(result, directory)


def test_tracks_from_result_and_directory_match_result_values(correction: SavedCorrection):
    result = correction.result
    region_bins = slice(30_500, 35_500)
    peaks = result.peaks.query("chrom == 'chr2' and end > 1e5 and start < 1.1e6")
    for source in (result, correction.directory):
        signal, accessibility = read_locus(source, REGION).tracks
        np.testing.assert_allclose(signal.values, result.get_track("corrected")[region_bins], rtol=1e-6)
        np.testing.assert_allclose(
            signal.values + signal.bias, result.get_track("cuttag")[region_bins], rtol=1e-5
        )
        assert signal.peaks == list(zip(peaks.start, peaks.end, strict=True))
        assert signal.peaks
        assert signal.rejected
        assert np.corrcoef(signal.bias, accessibility.values)[0, 1] > 0.7


@pytest.mark.parametrize("region", ["chr2:100001-1100000", "chr2-100001-1100000", " 2:100,001 – 1,100,000 "])
def test_region_coordinates_are_one_based(correction: SavedCorrection, region):
    assert read_locus(correction.directory, region).window == ("chr2", 100_000, 1_100_000)


def test_gene_name_is_case_insensitive_and_escaped(simulation, correction: SavedCorrection, tmp_path):
    gene = simulation["genes"].iloc[1]
    locus = read_locus(correction.directory, "$A_B<I>")
    assert locus.window == (gene.chrom, gene.start - 10_000, gene.end + 10_000)

    image_directory = tmp_path / "new"
    for extension, signature in FILE_SIGNATURES.items():
        image_path = image_directory / f"locus.{extension}"
        process = run_command("plot", correction.directory, "$a_b<i>", "--out", image_path)
        assert process.returncode == 0, process.stderr
        assert image_path.read_bytes().startswith(signature)
    assert not list(ElementTree.parse(image_directory / "locus.svg").iter("i"))
    assert len(list(image_directory.iterdir())) == 3


@pytest.mark.parametrize(
    ("region", "options", "expected_message"),
    [
        ("gene33x", {}, "Did you mean gene33"),
        ("chr9:1-100", {}, "no chromosome chr9"),
        ("chr2:9,000,000-9,000,100", {}, "past the end"),
        ("chr2:500-100", {}, "ends before"),
        (REGION, {"out": "a.gif"}, "ends in .png"),
    ],
)
def test_invalid_region_or_output_is_rejected(correction: SavedCorrection, region, options, expected_message):
    with pytest.raises(TagclearError, match=expected_message):
        tagclear.plot_locus(correction.directory, region, **options)


def test_existing_file_is_not_overwritten_without_force(correction: SavedCorrection, write):
    existing_path = write("existing.png", "original content")
    with pytest.raises(TagclearError, match="exists"):
        correction.result.plot(out=existing_path)
    assert existing_path.read_text() == "original content"


def test_unrelated_directory_is_rejected(write, tmp_path):
    write("unrelated.png", "content")
    with pytest.raises(TagclearError, match="is not the output of"):
        tagclear.plot_locus(tmp_path, REGION)


def test_study_has_one_track_per_sample_or_condition(simulation, tmp_path):
    atac_path = tmp_path / "atac"
    simulation["atac"].to_csv(atac_path, sep="\t", header=False, index=False)
    read_paths = [tmp_path / str(index) for index in range(3)]
    for index, path in enumerate(read_paths):
        simulation["cuttag"][index::3].to_csv(path, sep="\t", header=False, index=False)
    sheet = pd.DataFrame({"sample": list("xyz"), "condition": list("aab"), "reads": read_paths})
    sheet = sheet.assign(mark="H3K27me3", atac=atac_path)
    study = tagclear.run_study(sheet, tmp_path / "out", model="builtin", k=2, quiet=True)

    sample_tracks = read_locus(study, REGION, by="auto").tracks
    condition_tracks = read_locus(study, REGION, by="condition").tracks
    assert [track.name for track in sample_tracks] == ["x: H3K27me3", "y: H3K27me3", "z: H3K27me3", "ATAC"]
    expected_mean = (sample_tracks[0].values + sample_tracks[1].values) / 2
    np.testing.assert_allclose(condition_tracks[0].values, expected_mean)

    assert study.plot(REGION)._repr_png_().startswith(FILE_SIGNATURES["png"])
    assert "Findings" in study._repr_html_()
    study_title = study.plot().axes[0].get_title()
    assert study_title != ""
    assert study_title == tagclear.differential_marks(study, quiet=True).plot().axes[0].get_title()


def test_cell_tracks_are_depth_normalized_cluster_counts(tmp_path):
    cells = tagclear.simulate_cells(cells=200, cell_types=3, genome=GENOME, quiet=True)
    result = tagclear.correct_cells(
        cells["fragments"], cells["atac"], clusters=2, cluster_tracks=True, out=tmp_path, **OPTIONS
    )
    cluster = result.to_anndata()[(result.obs.cluster == "2").to_numpy()]
    region_bins = slice(1220, 1420)
    for source in (result, tmp_path):
        _, cluster_track, accessibility = read_locus(source, REGION).tracks
        for values, counts in (
            (cluster_track.values, cluster.X),
            (cluster_track.bias, cluster.layers["bias"]),
        ):
            expected = counts[:, region_bins].sum(axis=0).A1 * 1e6 / cluster.obs.fragments.sum()
            np.testing.assert_allclose(values, expected, rtol=1e-5)
        assert cluster_track.name == "Cluster 2"
        assert cluster_track.peaks
        assert accessibility.name == "Openness"


def test_results_have_notebook_representations(simulation, correction: SavedCorrection):
    marks = tagclear.simulate_marks(600, marks=3, quiet=True)
    samples = {name: marks[name] for name in ("type1_rep1", "type1_rep2")}
    reports = [
        tagclear.bias_qc(simulation["cuttag"], simulation["atac"], **OPTIONS),
        tagclear.evaluate_normalization(samples, quiet=True),
    ]
    other_results = [
        correction.result,
        tagclear.normalize_marks(samples, k=2, quiet=True),
        tagclear.count_regions({"<b>": simulation["atac"]}, simulation["marked"], quiet=True),
    ]
    for results, expected_prefix in ((reports, "<iframe srcdoc="), (other_results, "<p><code>&lt;")):
        for result in results:
            assert result.plot()._repr_png_().startswith(FILE_SIGNATURES["png"])
            html = result._repr_html_()
            assert html.startswith(expected_prefix)
            assert "<b>" not in html
