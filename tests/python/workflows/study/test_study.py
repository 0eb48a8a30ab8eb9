"""End-to-end tests of `run_study` on simulated libraries."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import tagclear
from planted import compute_domain_changes, find_study_domains
from tagclear import TagclearError
from tagclear.methods.simulation.libraries import BACKGROUND_RPM, DOMAIN_RPM
from tagclear.runtime.output import escape_file_name
from tagclear.workflows.study.simulated_study import simulate_study

MARKUP_NAME = "<b>=1+1"  # a sample name that requires escaping in XML and in file names
CHROMHMM_BIN_BP = 200
TIMEOUT_SECONDS = 200


def run_study(sheet, output_directory, **options):
    options = {"model": "builtin", "k": 8, "quiet": True} | options
    return tagclear.run_study(sheet, output_directory, **options)


def start_study_process(input_directory, output_directory, *options):
    """Start the command line on small.csv in a new process group, and return the process."""
    arguments = ["run", input_directory / "small.csv", "--model", "builtin", "--k", "8", "-q"]
    arguments += ["-o", output_directory, *options]
    return subprocess.Popen([sys.executable, "-m", "tagclear", *arguments], start_new_session=True)


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_region_table(path):
    return pd.read_table(path, index_col=0)


def assert_same_outputs(expected_directory, actual_directory):
    """Assert that each table and track under `expected_directory` is identical in `actual_directory`."""
    paths = [
        path.relative_to(expected_directory)
        for pattern in ("*.tsv", "*.bed", "*.bw")
        for path in expected_directory.rglob(pattern)
    ]
    assert len(paths) > 20
    differing_paths = [
        path
        for path in paths
        if (expected_directory / path).read_bytes() != (actual_directory / path).read_bytes()
    ]
    assert differing_paths == []


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Simulated input with a fourfold loss of H3K27me3. small.csv lists only the libraries of that mark."""
    directory = simulate_study(loss=4, seed=1).save(tmp_path_factory.mktemp("study") / "in")
    sheet = pd.read_table(directory / "sheet.tsv").replace({"sample": {"control_2": MARKUP_NAME}})
    sheet.to_csv(directory / "sheet.tsv", sep="\t", index=False)
    sheet.query("mark == 'H3K27me3'").to_csv(directory / "small.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def study(input_directory):
    return run_study(input_directory / "sheet.tsv", input_directory.parent / "out")


@pytest.fixture(scope="module")
def small_study(input_directory):
    return run_study(input_directory / "small.csv", input_directory.parent / "small")


def test_normalization_improves_agreement_and_preserves_differences(study, input_directory):
    assert (study.agreement.normalized > study.agreement.raw).all()
    assert (study.agreement.normalized > study.agreement.corrected - 0.01).all()
    regions_path = study.folder / "regions.bed"
    matrices = study.normalized
    for mark in ("H3K9me3", "H3K27ac"):
        truth_tracks = {}
        for condition in ("control", "treated"):
            domains = pd.read_table(input_directory / f"truth/{condition}_{mark}.bed", header=None)
            truth_tracks[condition] = domains.assign(value=0.5)
        coverage = tagclear.count_regions(truth_tracks, regions_path, format="bedgraph", quiet=True).table * 2
        is_lost = (coverage.control > 0.3) & (coverage.treated == 0)
        assert is_lost.sum() > 10
        assert matrices["control_1"][mark][is_lost].mean() > 3 * matrices["treated_2"][mark][is_lost].mean()


def test_global_fourfold_loss_is_preserved(study, input_directory, tmp_path):
    assert -2.4 < study.shifts.set_index("mark").normalized["H3K27me3"] < -1.6
    sheet_path = input_directory / "no_spike_in.csv"
    pd.read_csv(input_directory / "small.csv").drop(columns="scale_factor").to_csv(sheet_path, index=False)
    result = run_study(sheet_path, tmp_path)
    assert -2.6 < result.shifts.normalized[0] < -1.6
    assert any("the background is assumed" in warning for warning in result.summary["warnings"])
    assert abs(run_study(sheet_path, tmp_path, single_reference=True).shifts.normalized[0]) < 0.3


@pytest.mark.parametrize("dropped_columns", [[], ["scale_factor"]])
def test_loss_in_majority_of_domains_keeps_effect_size(dropped_columns, tmp_path):
    directory = simulate_study(loss=4, seed=2, depleted_fraction=0.6).save(tmp_path / "in")
    sheet = pd.read_table(directory / "sheet.tsv").query("mark != 'H3K9me3'").drop(columns=dropped_columns)
    sheet.to_csv(directory / "subset.csv", index=False)
    result = run_study(directory / "subset.csv", tmp_path / "out")
    changes = compute_domain_changes(
        result.normalized, find_study_domains(directory, result.folder / "regions.bed")
    )
    signal_level = DOMAIN_RPM["H3K27me3"]
    background_level = BACKGROUND_RPM["H3K27me3"]
    expected_loss = np.log2((signal_level / 4 + background_level) / (signal_level + background_level))
    np.testing.assert_allclose(changes.groupby("change").found.median(), [expected_loss, 0], atol=0.1)


@pytest.mark.parametrize("method", ["jmnorm", "qtnorm"])
def test_normalize_marks_reproduces_study_matrices(study, input_directory, method, tmp_path):
    if method != "jmnorm":
        study = run_study(input_directory / "small.csv", tmp_path, method=method)
    libraries = study.libraries.dropna(subset="scale_factor")
    normalized = tagclear.normalize_marks(
        {
            sample: study.folder / f"corrected/{escape_file_name(sample)}.tsv"
            for sample in libraries["sample"]
        },
        method=method,
        groups=libraries.condition.tolist(),
        scale_factors={
            row.sample: {row.mark: row.scale_factor * row.fragments} for row in libraries.itertuples()
        },
        k=8,
        quiet=True,
    )
    for sample, expected in study.normalized.items():
        assert ((normalized[sample] - expected).abs().mean() < 0.005 * expected.mean()).all()


def test_library_outputs_match_correct_bulk_and_count_regions(study, input_directory):
    reads_path = input_directory / "treated_2.H3K27ac.bed.gz"
    expected_bins = tagclear.correct_bulk(
        reads_path, input_directory / "treated.ATAC.bed.gz", "H3K27ac", model="builtin", quiet=True
    ).bins
    score_track = {"x": study.folder / "libraries/treated_2/H3K27ac/score.bw"}
    scores = tagclear.count_regions(score_track, expected_bins, quiet=True).table.x
    np.testing.assert_allclose(scores, expected_bins.score, atol=1e-6)

    counts = read_region_table(study.folder / "counts/H3K27ac.counts.tsv").treated_2
    regions = counts.index.str.extract(r"(?P<chrom>.+):(?P<start>\d+)-(?P<end>\d+)")
    regions = regions.astype({"start": int, "end": int})
    assert counts.dtype == int
    expected_counts = tagclear.count_regions({"x": reads_path}, regions, measure="count", quiet=True).table.x
    assert counts.to_dict() == expected_counts.to_dict()
    assert study.libraries.atac_from[:2].tolist() == ["own", "condition"]


def test_tables_preserve_markup_in_sample_name(study):
    assert MARKUP_NAME in read_region_table(study.folder / "counts/H3K9me3.scores.tsv")
    assert f"{MARKUP_NAME} H3K27ac\t" in (study.folder / "tagclear_mqc.tsv").read_text()


def test_igv_session_refers_to_existing_files_with_unique_names(study):
    session = ElementTree.parse(study.folder / "igv_session.xml")
    resources = list(session.iter("Resource"))
    assert f"{MARKUP_NAME} H3K27ac normalized" in [resource.get("name") for resource in resources]
    assert all((study.folder / resource.get("path")).exists() for resource in resources)
    # IGV matches tracks to resources by file name.
    assert len({resource.get("path").rpartition("/")[2] for resource in resources}) == len(resources)
    tracks = list(session.iter("Track"))
    assert len({track.get("id").rpartition("/")[2] for track in tracks}) == len(tracks)


def test_igv_raw_track_components_sum_to_raw_coverage(study, input_directory):
    session = ElementTree.parse(study.folder / "igv_session.xml")
    raw_track = session.find(".//Track[@name='treated_2 H3K27ac raw']")
    sources = {name: study.folder / raw_track.get(name) for name in ("track1", "track2")}
    sources["reads"] = input_directory / "treated_2.H3K27ac.bed.gz"
    means = tagclear.count_regions(sources, study.folder / "regions.bed", quiet=True).table
    np.testing.assert_allclose(means.track1 + means.track2, means.reads, rtol=1e-4, atol=1e-4)


def test_chromhmm_file_has_sample_name_and_peak_bins(study):
    (path,) = (study.folder / "chromhmm").glob("*b*1+1_chr1_binary.txt.gz")
    expected_header = f"{MARKUP_NAME}\tchr1\nH3K27me3\tH3K27ac\tH3K9me3\n"
    assert gzip.decompress(path.read_bytes()).startswith(expected_header.encode())
    peaks = pd.read_table(next(study.folder.glob("libraries/*1+1/H3K27ac/peaks.bed")), header=None)
    expected_bins = set()
    for _, start, end, *_ in peaks[peaks[0] == "chr1"].values:
        expected_bins.update(range(start // CHROMHMM_BIN_BP, -(-end // CHROMHMM_BIN_BP)))
    assert np.flatnonzero(pd.read_table(path, skiprows=1).H3K27ac).tolist() == sorted(expected_bins)


def test_rerun_recomputes_only_failed_or_incomplete_libraries(input_directory, small_study, tmp_path):
    copied_inputs = shutil.copytree(input_directory, tmp_path / "in")
    sheet_path = copied_inputs / "small.csv"
    output_directory = tmp_path / "out"
    report_path = output_directory / "report.html"

    reads_path = copied_inputs / "treated_1.H3K27me3.bed.gz"
    original_content = reads_path.read_bytes()
    reads_path.write_bytes(original_content[:5000])
    expected_error = r"(?s)3 of 4 libraries are finished.*treated_1 H3K27me3.*truncated"
    with pytest.raises(TagclearError, match=expected_error):
        run_study(sheet_path, output_directory)
    assert not report_path.exists()

    reads_path.write_bytes(original_content)
    assert run_study(sheet_path, output_directory).summary["redone"] == ["treated_1 H3K27me3"]
    modification_time = report_path.stat().st_mtime_ns
    run_study(sheet_path, output_directory)
    assert report_path.stat().st_mtime_ns == modification_time

    (output_directory / "libraries/control_1/H3K27me3/peaks.bed").unlink()
    (output_directory / "regions.bed").unlink()
    assert run_study(sheet_path, output_directory).summary["redone"] == ["control_1 H3K27me3"]
    assert_same_outputs(small_study.folder, output_directory)


def test_killed_run_resumes(input_directory, small_study, tmp_path):
    with start_study_process(input_directory, tmp_path) as process:
        wait_until(lambda: any(tmp_path.glob("libraries/*/*/summary.json")))
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "report.html").exists()
    assert len(run_study(input_directory / "small.csv", tmp_path).summary["redone"]) < 4
    assert_same_outputs(small_study.folder, tmp_path)


@pytest.mark.parametrize("kill_worker", [False, True])
def test_dask_results_match_local_results(input_directory, small_study, tmp_path, kill_worker):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=None
    )
    with cluster, Client(cluster) as client:
        worker_pids = client.run(os.getpid)
        with start_study_process(
            input_directory, tmp_path, "--scheduler", cluster.scheduler_address
        ) as process:
            if kill_worker:
                wait_until(lambda: any(client.processing().values()))
                busy_worker = next(worker for worker, tasks in client.processing().items() if tasks)
                os.kill(worker_pids[busy_worker], signal.SIGKILL)
            assert process.wait(300) == 0
    assert_same_outputs(small_study.folder, tmp_path)


def test_score_correction_handles_mark_without_model_and_missing_library(input_directory, tmp_path):
    sheet = pd.read_table(input_directory / "sheet.tsv").query("mark != 'H3K27me3'")[:-1]
    sheet = sheet.replace("H3K9me3", "H4K20me3").replace("treated_1", "=1+1")
    sheet.to_csv(input_directory / "other.csv", index=False)
    regions_path = input_directory / "truth/control_H3K9me3.bed"
    result = run_study(input_directory / "other.csv", tmp_path, regions=regions_path, correction="score")
    assert result.normalized["control_1"].columns.tolist() == ["H3K27ac", "H4K20me3_uncorrected"]
    assert result.normalized["treated_2"].columns.tolist() == ["H3K27ac"]
    scores = read_region_table(tmp_path / "counts/H4K20me3_uncorrected.scores.tsv")
    assert (scores == 1).all(axis=None)
    assert "'=1+1" in scores
    assert "H4K20me3 was not corrected" in (tmp_path / "report.html").read_text()


def test_study_without_atac_uses_proxies_and_labels_uncorrected_marks(input_directory, tmp_path):
    sheet = pd.read_table(input_directory / "sheet.tsv").query("condition == 'control' and mark != 'H3K9me3'")
    sheet_path = input_directory / "no_atac.csv"
    sheet.drop(columns="atac").to_csv(sheet_path, index=False)
    result = run_study(sheet_path, tmp_path)
    assert result.libraries.openness_from.tolist() == ["H3K27ac", "H3K27ac", "none", "none"]
    assert result.libraries.verdict.str.split(":").str[0].tolist() == ["biased"] * 2 + ["unknown"] * 2
    assert result.normalized["control_1"].columns.tolist() == ["H3K27me3", "H3K27ac_uncorrected"]

    sites = pd.read_table(input_directory / "sites.bed", header=None)
    sites_path = input_directory / "open.bed"
    sites[sites[3] != "silent_promoter"].to_csv(sites_path, sep="\t", header=False, index=False)
    result = run_study(sheet_path, tmp_path, openness=sites_path)
    reads_path = input_directory / sheet.reads.iloc[2]
    expected = tagclear.call_peaks(reads_path, mark="H3K27ac", openness=sites_path, quiet=True)
    assert result.libraries.bias_share[2] == pytest.approx(expected.summary["bias"]["share"], rel=0.01)
    assert not list(tmp_path.rglob("*uncorrected*.tsv"))
    assert not list(tmp_path.rglob("score.bw"))


def write_replicate(directory, seed, peak_read_counts):
    """Write a library of uniform background and peaks, and return its row of the sample sheet.

    `peak_read_counts` maps the start of each 3 kb peak to its number of reads.
    """
    rng = np.random.default_rng(seed)
    background_starts = rng.integers(0, 5_000_000, 5_000)
    peak_starts = [rng.integers(0, 3_000, count) + start for start, count in peak_read_counts.items()]
    starts = np.concatenate([background_starts, *peak_starts])
    ends = starts + rng.integers(80, 300, len(starts))
    path = directory / f"{seed}.bed"
    reads = pd.DataFrame({"chrom": "chr1", "start": starts, "end": ends})
    reads.to_csv(path, sep="\t", header=False, index=False)
    return {"sample": f"s{seed}", "mark": "H3K9me2", "condition": "one", "reads": str(path)}


def test_consensus_includes_weak_shared_peak_and_excludes_single_replicate_peak(tmp_path):
    shared_peaks = {1_000_000: 200, 2_000_000: 15}
    rows = [write_replicate(tmp_path, 0, shared_peaks | {3_000_000: 300})]
    rows += [write_replicate(tmp_path, seed, shared_peaks) for seed in (1, 2, 3)]
    genes = pd.DataFrame([("chr1", 900_000, 950_000, "near", 0, "+")])
    run_study(pd.DataFrame(rows), tmp_path / "out", method="qtnorm", annotation=genes)
    consensus = pd.read_table(tmp_path / "out/consensus/H3K9me2.tsv")
    assert set(consensus.start.round(-5)) == {1_000_000, 2_000_000}
    assert set(consensus.gene) == {"near"}
    assert len(pd.read_table(tmp_path / "out/libraries/s1/H3K9me2/peaks.bed", header=None)) == 1


def test_multiprocess_results_match_serial_results(small_study, tmp_path, monkeypatch):
    monkeypatch.setattr("tagclear.workflows.study.tasks.schedule.MIN_PARALLEL_INPUT_BYTES", 0)
    run_study(small_study.summary["settings"]["sheet"], tmp_path, threads=2)
    assert_same_outputs(small_study.folder, tmp_path)


def test_row_settings_match_correct_bulk_options(input_directory, tmp_path):
    atac_paths = [input_directory / f"{condition}.ATAC.bed.gz" for condition in ("control", "treated")]
    overrides = {"min_length": 120, "max_length": 400, "fdr": 0.001, "shape": "narrow", "format": "fragments"}
    sheet = pd.read_csv(input_directory / "small.csv")[:2].assign(atac=";".join(map(str, atac_paths)))
    first_row_cells = pd.DataFrame([overrides | {"keep_duplicates": "Yes"}])
    sheet.join(first_row_cells).to_csv(input_directory / "rows.csv", index=False)
    result = run_study(input_directory / "rows.csv", tmp_path)

    options_by_row = [overrides | {"keep_duplicates": True}, {}]
    for row, options in zip(sheet.itertuples(), options_by_row, strict=True):
        expected = tagclear.correct_bulk(
            input_directory / row.reads, atac_paths, row.mark, model="builtin", quiet=True, **options
        )
        expected_directory = expected.save(tmp_path / str(row.Index))
        peaks = (
            result.folder / f"libraries/{escape_file_name(row.sample)}/H3K27me3/peaks.broadPeak"
        ).read_text()
        assert peaks == (expected_directory / "peaks.broadPeak").read_text()
        assert peaks != ""
    with pytest.raises(TagclearError, match=r"(?s)row 1: shape must be.*row 2: fdr must be a number"):
        run_study(sheet.assign(shape=["wide", ""], fdr=["", "low"], reads=atac_paths), tmp_path)
