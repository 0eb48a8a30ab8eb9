"""Running `correct`, `count` and `normalize` separately reproduces the results of `run`."""

import pandas as pd
import pytest

import tagclear
from tagclear.workflows.study.simulated_study import simulate_study

MARKS = ["H3K27me3", "H3K27ac"]
COMMON_OPTIONS = {"genome": "genome.sizes", "model": "builtin", "quiet": True}
LIBRARY_FILES = ("score.bw", "corrected.bw", "peaks.bed", "peaks.broadPeak", "rejected.bed")


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    return simulate_study(loss=4, seed=3, depleted_fraction=0.3).save(tmp_path_factory.mktemp("study") / "in")


@pytest.fixture(autouse=True)
def _working_directory(input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)


@pytest.fixture(scope="module")
def sheet(input_directory):
    """A sample sheet in which each library's ATAC is a pool of two files that have reads in common."""
    for condition in ("control", "treated"):
        reads = pd.read_table(input_directory / f"{condition}.ATAC.bed.gz", header=None)
        reads[::3].to_csv(input_directory / f"{condition}.subset.bed", sep="\t", header=False, index=False)
    rows = pd.read_table(input_directory / "sheet.tsv").query("mark in @MARKS")
    return rows.assign(atac=rows.condition + ".ATAC.bed.gz;" + rows.condition + ".subset.bed")


def run_study(sheet, name):
    """Save `sheet` as `name`.csv, and process it into the directory `name`."""
    sheet.to_csv(f"{name}.csv", index=False)
    return tagclear.run_study(f"{name}.csv", name, k=8, **COMMON_OPTIONS)


def assert_table_matches_file(table, path):
    expected = pd.read_table(path, index_col=0)
    pd.testing.assert_frame_equal(
        table, expected, rtol=2e-3, atol=1e-4, check_dtype=False, check_index_type=False
    )


@pytest.mark.parametrize("dropped_columns", [[], ["scale_factor"], ["scale_factor", "condition"]])
def test_separate_commands_reproduce_study(sheet, dropped_columns, tmp_path):
    study = run_study(sheet.drop(columns=dropped_columns), f"without_{len(dropped_columns)}")

    tracks_by_sample = {}
    for row in sheet.itertuples():
        output_directory = tmp_path / row.sample / row.mark
        tagclear.correct_bulk(
            row.reads, row.atac.split(";"), row.mark, out=output_directory, **COMMON_OPTIONS
        )
        for name in LIBRARY_FILES:
            study_file = study.folder / "libraries" / row.sample / row.mark / name
            assert (output_directory / name).read_bytes() == study_file.read_bytes(), name
        tracks_by_sample.setdefault(row.sample, {})[row.mark] = output_directory / "corrected.bw"

    matrices = {}
    for sample, tracks in tracks_by_sample.items():
        matrices[sample] = tagclear.count_regions(tracks, study.folder / "regions.bed", quiet=True).table
        assert_table_matches_file(matrices[sample], study.folder / f"corrected/{sample}.tsv")

    has_conditions = "condition" not in dropped_columns
    groups = dict(zip(sheet["sample"], sheet.condition, strict=True)) if has_conditions else None
    normalized = tagclear.normalize_marks(
        matrices, groups=groups, scale_factors=study.summary["scale_factors"], k=8, quiet=True
    )
    for sample in matrices:
        assert_table_matches_file(normalized[sample], study.folder / f"normalized/{sample}.tsv")
    assert study.agreement.empty == (not has_conditions)
