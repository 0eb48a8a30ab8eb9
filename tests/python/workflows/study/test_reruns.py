"""Reruns, failures and interruptions of a study neither delete a user's file nor leave a stale output."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pyBigWig
import pytest

import tagclear
from support import format_tsv, make_fragments, make_marks_frame
from tagclear import TagclearError
from tagclear.core.genome import Genome
from tagclear.io.exports import write_igv_session
from tagclear.runtime.manifest import MANIFEST_FILE, OutputManifest
from tagclear.runtime.messages import OptionName
from tagclear.workflows.study.tasks.library_task import LibraryTask

REGIONS = pd.DataFrame([("chr1", start, start + 500) for start in range(0, 25_000, 500)])
LIBRARY_DIRECTORY = "libraries/a/H3K27ac"
REPORT_FACTORY = "tagclear.workflows.study.files.make_report_page"


def run_study(workspace, samples="ab", **options):
    """Run a study into `workspace`/out, with one condition per sample.

    `samples` is a string of one-letter names that match the read files, or a list of three arbitrary names.
    """
    sheet = pd.DataFrame({"sample": list(samples), "mark": "H3K27ac", "condition": list(samples)})
    file_stems = samples if isinstance(samples, str) else "abc"
    sheet["reads"] = [str(workspace / f"{stem}.bed") for stem in file_stems]
    sheet["atac"] = [str(workspace / ("atac2.bed" if sample == "c" else "atac.bed")) for sample in samples]
    options = {"regions": REGIONS, "model": "builtin", "method": "qtnorm", "threads": 1} | options
    return tagclear.run_study(sheet, workspace / "out", quiet=True, **options)


def read_tree(directory):
    """Return the content of each file under `directory`, by relative path."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def flip_bit(path, offset=0):
    """Change the byte of `path` at `offset`, which preserves the file's size."""
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def shift_fragment(line):
    """Return the BED `line`, moved by 2 kb if it starts between 10 and 12 kb. Its length is unchanged."""
    chrom, start, end = line.split()
    shift = 2000 if 10_000 < int(start) < 12_000 else 0
    return f"{chrom}\t{int(start) + shift}\t{int(end) + shift}\n"


class StubPage:
    """A replacement for the report, whose figures are slow to draw."""

    def write_html(self, path):
        path.write_text("a report")


@pytest.fixture(autouse=True)
def _stub_report(monkeypatch):
    monkeypatch.setattr(REPORT_FACTORY, lambda *_: StubPage())


@pytest.fixture
def workspace(tmp_path):
    """A directory with three CUT&Tag and two ATAC files, whose chromosome lengths differ."""
    sizes_by_name = {
        "a": {"chr1": 30_000},
        "b": {"chr1": 33_000, "chr2": 9_000},
        "c": {"chr1": 36_000},
        "atac": {"chr1": 30_000, "chr2": 9_000},
        "atac2": {"chr1": 30_000, "chr2": 9_000},
    }
    for seed, (name, sizes) in enumerate(sizes_by_name.items()):
        (tmp_path / f"{name}.bed").write_text(format_tsv(make_fragments(1500, seed, sizes)))
    return tmp_path


@pytest.fixture
def study_directory(workspace):
    return run_study(workspace).folder


@pytest.mark.parametrize(
    "name",
    [
        "normalized/a.tsv",
        "counts/H3K27ac.counts.tsv",
        "chromhmm/b_chr1_binary.txt.gz",
        f"{LIBRARY_DIRECTORY}/score.bw",
    ],
)
def test_conflicting_user_file_is_rejected_before_any_output(workspace, name):
    path = workspace / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("user data")
    with pytest.raises(TagclearError, match=path.name):
        run_study(workspace)
    assert read_tree(workspace / "out") == {name: b"user data"}


@pytest.mark.parametrize("name", ["normalized/a.tsv", f"{LIBRARY_DIRECTORY}/score.bw"])
def test_overwriting_edited_file_requires_force(workspace, study_directory, name):
    original_content = (study_directory / name).read_bytes()
    flip_bit(study_directory / name)
    edited_tree = read_tree(study_directory)
    with pytest.raises(TagclearError, match="changed or not written by this study"):
        run_study(workspace, fdr=0.01)
    assert read_tree(study_directory) == edited_tree
    run_study(workspace, force=True)
    assert (study_directory / name).read_bytes() == original_content


@pytest.mark.parametrize("force", [False, True])
def test_removing_sample_keeps_only_user_modified_files(workspace, force):
    directory = run_study(workspace, "abc").folder
    flip_bit(directory / "normalized/c.tsv")
    (directory / "tracks/user.bw").write_text("user data")
    with pytest.warns(tagclear.TagclearWarning, match="not removed because they were edited.*c.tsv"):
        run_study(workspace, force=force)
    remaining_files = set(read_tree(directory))
    assert not (directory / "libraries/c").exists()
    assert len(list(directory.glob("atac/*"))) == 1
    shutil.rmtree(directory)
    clean_run_files = set(read_tree(run_study(workspace).folder))
    assert remaining_files - clean_run_files == {"normalized/c.tsv", "tracks/user.bw"}


def test_copied_and_symlinked_library_directories_are_preserved(workspace, study_directory):
    backup = shutil.copytree(study_directory / "libraries/a", study_directory / "libraries/backup")
    link_target = (study_directory / "libraries/b").rename(workspace / "link_target")
    (study_directory / "libraries/b").symlink_to(link_target)
    expected_backup = read_tree(backup)
    expected_link_target = read_tree(link_target)
    run_study(workspace, "ac", force=True)
    assert read_tree(backup) == expected_backup
    assert read_tree(link_target) == expected_link_target


def test_failed_rerun_removes_study_level_files(workspace, study_directory):
    (workspace / "b.bed").write_text("chr1\tx\ty\n")
    with pytest.raises(TagclearError, match="1 of 2 libraries are finished"):
        run_study(workspace)
    assert {path.name for path in study_directory.iterdir()} == {"libraries", "atac", MANIFEST_FILE}
    assert not (study_directory / "libraries/b").exists()
    assert (study_directory / LIBRARY_DIRECTORY / "corrected.bw").exists()


@pytest.mark.parametrize(
    ("file_name", "task_pattern"), [("a.bed", LIBRARY_DIRECTORY), ("atac.bed", "atac/*")]
)
def test_rebuilt_cache_with_new_content_updates_matrices(workspace, study_directory, file_name, task_pattern):
    run_study(workspace, correction="score")  # the score responds to any change in the ATAC
    original_matrix = (study_directory / "corrected/a.tsv").read_text()
    path = workspace / file_name
    status = path.stat()
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(shift_fragment(line) for line in lines))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    next(study_directory.glob(f"{task_pattern}/cache.npz")).unlink()
    assert "a H3K27ac" in run_study(workspace, correction="score").summary["redone"]
    assert (study_directory / "corrected/a.tsv").read_text() != original_matrix


def test_interruption_at_any_file_operation_is_consistent_and_resumable(workspace, monkeypatch):
    directory = run_study(workspace, "ac").folder
    initial_tree = read_tree(directory)
    snapshots = []

    def wrap_with_snapshot(operation):
        def run_and_snapshot(*arguments, **options):
            result = operation(*arguments, **options)
            if not snapshots or read_tree(directory) != read_tree(snapshots[-1]):
                snapshots.append(shutil.copytree(directory, workspace / f"snapshot{len(snapshots)}"))
            return result

        return run_and_snapshot

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, wrap_with_snapshot(getattr(Path, name)))
        run_study(workspace)
    final_tree = read_tree(directory)
    assert len(snapshots) > 50
    for snapshot in snapshots:
        tree = read_tree(snapshot)
        if "summary.json" in tree:
            assert initial_tree.items() <= tree.items() or final_tree.items() <= tree.items()

    expected_results = {name: content for name, content in final_tree.items() if not name.endswith(".json")}
    for snapshot in snapshots[::4]:
        shutil.rmtree(directory)
        snapshot.rename(directory)
        run_study(workspace)
        resumed_tree = read_tree(directory)
        assert resumed_tree.keys() == final_tree.keys()
        assert expected_results.items() <= resumed_tree.items()


@pytest.mark.parametrize(
    ("name", "expected_tasks"),
    [
        ("summary.json", []),
        (f"{LIBRARY_DIRECTORY}/summary.json", ["a H3K27ac"]),
        (f"{LIBRARY_DIRECTORY}/cache.npz", ["a H3K27ac"]),
    ],
)
def test_corrupted_file_is_recomputed(workspace, study_directory, name, expected_tasks):
    expected_matrix = (study_directory / "normalized/a.tsv").read_text()
    for corrupt_file in (flip_bit, Path.unlink, lambda path: path.write_text("[1]")):
        corrupt_file(study_directory / name)
        assert run_study(workspace).summary["redone"] == expected_tasks
        assert (study_directory / "normalized/a.tsv").read_text() == expected_matrix


def test_corrupted_cache_with_old_modification_time_raises_error(workspace, study_directory):
    cache_path = study_directory / LIBRARY_DIRECTORY / "cache.npz"
    flip_bit(cache_path, cache_path.read_bytes().index(b"rpm.npy") + 200)
    os.utime(cache_path, (1, 1))
    with pytest.raises(TagclearError, match=r"cannot read the cache .*Delete it"):
        run_study(workspace, single_reference=True)


def test_study_without_checksums_is_recomputed(workspace):
    directory = run_study(workspace, "abc").folder
    for path in directory.rglob("summary.json"):
        summary = json.loads(path.read_text())
        del summary["checksums"]
        path.write_text(json.dumps(summary))
        path.with_name(MANIFEST_FILE).unlink()
    assert len(run_study(workspace).summary["redone"]) == 3
    assert not (directory / "libraries/c").exists()
    assert not (directory / "normalized/c.tsv").exists()


def test_replayed_task_warning_is_rendered_for_each_interface(workspace, monkeypatch):
    make_summary = LibraryTask.make_summary

    def add_warning(task, run, **results):
        run.reporter.warn(t"specify {OptionName('genome')}")
        return make_summary(task, run, **results)

    with monkeypatch.context() as patch:
        patch.setattr(LibraryTask, "make_summary", add_warning)
        run_study(workspace, "a")
    with pytest.warns(tagclear.TagclearWarning, match="a H3K27ac: specify genome="):
        study = run_study(workspace, "a", single_reference=True)
    assert not study.summary["redone"]
    assert "a H3K27ac: specify genome=" in [warning.render("R") for warning in study.summary["warnings"]]
    saved_summary = json.loads((study.folder / "summary.json").read_text())
    assert "a H3K27ac: specify --genome" in saved_summary["warnings"]


def test_task_summary_without_warning_renderings_is_replayed(workspace, study_directory):
    for name in ("summary.json", MANIFEST_FILE):
        path = study_directory / LIBRARY_DIRECTORY / name
        summary = json.loads(path.read_text())
        del summary["warning_renderings"]
        path.write_text(json.dumps(summary | {"warnings": ["specify --genome"]}))
    study = run_study(workspace, single_reference=True)
    assert not study.summary["redone"]
    assert "a H3K27ac: specify --genome" in study.summary["warnings"]


def test_other_writers_are_rejected_during_and_after_study(workspace, monkeypatch):
    other_result = tagclear.normalize_marks({"x": make_marks_frame(0)}, k=2, quiet=True)
    concurrent_writers = [
        lambda: run_study(workspace, force=True),
        lambda: other_result.save(workspace / "out", force=True),
    ]
    errors = []

    def attempt_concurrent_writes(*_):
        for writer in concurrent_writers:
            with pytest.raises(TagclearError, match="another run is writing into") as error:
                writer()
            errors.append(error)
        return StubPage()

    monkeypatch.setattr(REPORT_FACTORY, attempt_concurrent_writes)
    directory = run_study(workspace).folder
    assert len(errors) == 2
    assert OutputManifest(directory).command == "run"
    with pytest.raises(TagclearError, match="holds a study"):
        other_result.save(directory, force=True)


def test_all_tracks_share_one_header_after_sample_is_added(workspace):
    for samples, minimum_length in (("ab", 33_000), ("abc", 36_000)):
        study = run_study(workspace, samples)
        headers = []
        for path in study.folder.glob("libraries/*/*/*.bw"):
            with pyBigWig.open(str(path)) as file:
                headers.append(list(file.chroms().items()))
        assert len(headers) == 3 * len(samples)
        assert all(header == headers[0] for header in headers)
        assert dict(headers[0]).keys() == {"chr1", "chr2"}
        _, first_length = headers[0][0]
        assert first_length >= minimum_length
    assert study.summary["redone"] == ["ATAC atac2.bed", "c H3K27ac"]
    sizes = pd.read_table(study.folder / "genome.chrom.sizes", header=None)
    assert list(sizes.itertuples(index=False, name=None)) == headers[0]


def test_formula_names_are_escaped_in_files_and_restored_in_result(workspace):
    names = ["+dox", "-/-", "+cmd|'/c calc'!A0"]
    with pytest.warns(tagclear.TagclearWarning, match="a spreadsheet would run [+]cmd"):
        study = run_study(workspace, names)
    escaped_names = [*names[:2], f"'{names[2]}"]
    assert pd.read_table(study.folder / "counts/H3K27ac.counts.tsv").columns[1:].tolist() == escaped_names
    assert pd.read_table(study.folder / "libraries.tsv").condition.tolist() == escaped_names
    assert study.libraries.condition.tolist() == names
    assert list(study.normalized) == names
    assert study.shifts.condition.tolist() == names[1:]
    assert set(study.shifts.against) == {"+dox"}


def test_cache_with_delayed_nfs_visibility_is_retried(workspace, monkeypatch):
    original_exists = Path.exists
    hidden_paths = {workspace / "out" / LIBRARY_DIRECTORY / "cache.npz"}

    def is_visible(path):
        """Return False the first time that a path of `hidden_paths` exists, as a stale NFS cache would."""
        if path in hidden_paths and original_exists(path):
            hidden_paths.remove(path)
            return False
        return original_exists(path)

    monkeypatch.setattr(Path, "exists", is_visible)
    assert len(run_study(workspace).libraries) == 2
    assert not hidden_paths


def test_igv_session_specifies_genome_and_track_classes(tmp_path):
    groups = {"peaks": {"a\x01b": "a.bed"}, "signal": {"<c>\uffff": "c.bw"}}
    for assembly, expected in (("hg38", "hg38"), (None, "genome.chrom.sizes")):
        write_igv_session(tmp_path / "s.xml", Genome({"chr1": 5}), assembly, groups)
        session = ElementTree.parse(tmp_path / "s.xml").getroot()
        assert session.get("genome") == expected
    assert [(track.get("name"), track.get("clazz")) for track in session.iter("Track")] == [
        ("a b", "org.broad.igv.track.FeatureTrack"),
        ("<c> ", "org.broad.igv.track.DataSourceTrack"),
    ]


@pytest.mark.parametrize("threads", [1, 2])
def test_tracks_are_completed_when_analysis_fails(workspace, monkeypatch, threads):
    monkeypatch.setattr("tagclear.workflows.study.tasks.schedule.MIN_PARALLEL_INPUT_BYTES", 0)
    with pytest.raises(TagclearError, match="k is 99, but the reference has only 50 regions"):
        run_study(workspace, method="jmnorm", k=99, threads=threads)
    track_path = workspace / "out" / LIBRARY_DIRECTORY / "corrected.bw"
    modification_time = track_path.stat().st_mtime_ns
    assert not run_study(workspace, threads=threads).summary["redone"]
    assert track_path.stat().st_mtime_ns == modification_time
