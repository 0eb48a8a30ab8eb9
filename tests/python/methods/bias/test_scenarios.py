"""Tests of the correction with several proxies, and on simulations that violate the model's assumptions."""

import numpy as np
import pandas as pd
import pytest

import scenario_measures
import tagclear
from k562 import has_overlap
from support import format_tsv, run_command
from tagclear import TagclearError

SIZE = 100_000_000
GENOME = {"chr1": 40_000_000}


@pytest.mark.parametrize(
    ("mark", "scenario", "bias", "millions"),
    [("H3K27me3", "wide-bias", 4, 10), ("H3K27me3", "nucleosomes", 2, 1.5), ("H3K27ac", "wide-bias", 4, 10)],
)
def test_bias_is_removed_with_a_wide_profile_or_low_coverage(mark, scenario, bias, millions):
    measures = scenario_measures.measure_correction(mark, scenario, bias, SIZE, millions, seed=1)
    assert abs(measures["bias left"]) <= 0.15
    assert measures["signal kept"] == pytest.approx(1, abs=0.1)
    assert measures["covered"]
    assert measures["verdict"] == "biased"


@pytest.mark.parametrize("millions", [1.5, 10])
def test_a_weak_mark_at_most_open_sites_is_not_bias(millions):
    measures = scenario_measures.measure_correction("H3K27ac", "weak-mark", 0, SIZE, millions, seed=1)
    assert measures["signal kept"] >= 0.985
    assert measures["verdict"] != "biased"


def test_wide_bias_is_about_1_7_times_as_wide_as_atac():
    libraries = tagclear.simulate_bulk(scenario="wide-bias", bias=8, genome=GENOME, quiet=True)
    windows = libraries["sites"].start.to_numpy()[:, None] + np.arange(-1500, 1500)

    def measure_width(fragments):
        """Return the full width at half maximum of the mean coverage around the sites, in bases."""
        steps = np.bincount(fragments.start, minlength=GENOME["chr1"] + 1)
        steps -= np.bincount(fragments.end, minlength=len(steps))
        profile = steps.cumsum()[windows].mean(axis=0)
        return np.count_nonzero(profile > profile.max() / 2)

    assert measure_width(libraries["atac"]) == pytest.approx(320, rel=0.15)
    assert measure_width(libraries["bias"]) == pytest.approx(550, rel=0.15)


@pytest.fixture(scope="module")
def libraries():
    return tagclear.simulate_bulk(genome=GENOME, bias=8, seed=2, quiet=True)


def get_bias_fraction(libraries, **options):
    """Return the bias fraction that `correct_bulk` estimates for the H3K27me3 library with `options`."""
    result = tagclear.correct_bulk(libraries["cuttag"], mark="H3K27me3", genome=GENOME, quiet=True, **options)
    return result.summary["bias"]["share"]


def test_each_additional_proxy_increases_the_estimated_bias(libraries):
    enhancers = libraries["sites"].query("name == 'enhancer'")
    proxies = {"annotation": libraries["genes"]}
    fractions = [get_bias_fraction(libraries, **proxies)]
    for additional_proxies in ({"openness": enhancers}, {"openness": [enhancers, libraries["igg"]]}):
        fractions.append(get_bias_fraction(libraries, **proxies, **additional_proxies))
    true_fraction = len(libraries["bias"]) / len(libraries["cuttag"])
    assert true_fraction / 4 < fractions[0] < fractions[1] < fractions[2] < 1.1 * true_fraction


def test_adding_an_active_mark_as_a_proxy_to_igg_adds_no_false_peaks(libraries):
    active_mark = tagclear.simulate_bulk("H3K27ac", genome=GENOME, bias=8, seed=2, quiet=True)["cuttag"]

    def count_false_peaks(**options):
        peaks = tagclear.call_peaks(libraries["cuttag"], mark="H3K27me3", quiet=True, **options).peaks
        return np.count_nonzero(~has_overlap(peaks, libraries["marked"]))

    igg_only_count = count_false_peaks(igg=libraries["igg"])
    assert (
        count_false_peaks(igg=libraries["igg"], openness=active_mark)
        <= igg_only_count
        < count_false_peaks() / 10
    )


def test_annotation_is_a_proxy_only_for_marks_depleted_at_open_sites(libraries, write, tmp_path):
    genes = write("genes.bed", format_tsv(libraries["genes"]))
    reads = write("reads.bed", format_tsv(libraries["cuttag"]))
    process = run_command(
        "peaks", reads, "--mark", "H3K36me3", "--annotation", genes, "--out", tmp_path / "out"
    )
    assert "are bias at open sites" in " ".join(process.stderr.split())
    assert tagclear.call_peaks(reads, mark="H3K27ac", annotation=genes, quiet=True).summary["bias"] is None
    with pytest.raises(TagclearError, match="For a repressive or gene-body mark, the TSSs of annotation="):
        tagclear.correct_bulk(reads, mark="H3K27ac", annotation=genes, quiet=True)


def test_cells_are_corrected_by_an_annotation_alone(libraries):
    barcodes = np.random.default_rng(0).integers(0, 100, len(libraries["cuttag"])).astype(str)
    fragments = libraries["cuttag"].assign(barcode=np.char.add("cell", barcodes))
    result = tagclear.correct_cells(
        fragments, mark="H3K27me3", annotation=libraries["genes"], genome=GENOME, quiet=True
    )
    bulk_fraction = get_bias_fraction(libraries, annotation=libraries["genes"])
    assert result.obs.filtered_share.mean() == pytest.approx(bulk_fraction, rel=0.1)


def write_library(path, fragments):
    """Write `fragments` to `path` as BED, and return the path as a string."""
    fragments.to_csv(path, sep="\t", header=False, index=False)
    return str(path)


def test_a_study_falls_back_on_its_annotation(libraries, tmp_path):
    reads = write_library(tmp_path / "reads.bed", libraries["cuttag"])
    sheet = pd.DataFrame({"sample": ["a"], "mark": "H3K27me3", "reads": reads})
    study = tagclear.run_study(
        sheet, tmp_path / "study", annotation=libraries["genes"], genome=GENOME, k=2, quiet=True
    )
    assert study.libraries.openness_from.tolist() == ["annotation"]
    assert study.libraries.bias_share[0] == pytest.approx(
        get_bias_fraction(libraries, annotation=libraries["genes"]), rel=1e-3
    )


def test_study_subtraction_is_decided_per_mark_and_updated_when_the_sheet_changes(tmp_path):
    biased = tagclear.simulate_bulk("H3K27ac", genome=GENOME, scenario="nucleosomes", bias=8, quiet=True)
    # Reads at only half of the open sites cannot be Tn5 bias.
    columns = ["start", "end"]
    is_bias = pd.MultiIndex.from_frame(biased["cuttag"][columns]).isin(
        pd.MultiIndex.from_frame(biased["bias"][columns])
    )
    partially_biased = biased["cuttag"][~is_bias | (biased["cuttag"].start // 100_000 % 2 == 0)]
    atac = write_library(tmp_path / "atac.bed", biased["atac"])
    reads = [
        write_library(tmp_path / "a.bed", biased["cuttag"]),
        write_library(tmp_path / "b.bed", partially_biased),
    ]
    sheet = pd.DataFrame({"sample": ["a", "b"], "mark": "H3K27ac", "reads": reads, "atac": atac})

    def run_sheet(rows):
        return tagclear.run_study(rows, tmp_path / "study", genome=GENOME, model="builtin", k=2, quiet=True)

    assert run_sheet(sheet[:1]).libraries.verdict.tolist() == ["biased"]
    libraries = run_sheet(sheet).libraries
    assert "do not follow accessibility" in libraries.verdict[1]
    assert not (libraries.bias_share > 0).any()
    assert "other libraries of this mark" in libraries.verdict[0]
    modified_time = (tmp_path / "study/libraries/a/H3K27ac/peaks.bed").stat().st_mtime_ns
    run_sheet(sheet)
    assert (tmp_path / "study/libraries/a/H3K27ac/peaks.bed").stat().st_mtime_ns == modified_time
    assert run_sheet(sheet[:1]).libraries.verdict.tolist() == ["biased"]
