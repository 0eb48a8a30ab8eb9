"""Common usage errors, and the messages that they produce."""

import pandas as pd
import pytest

import tagclear
from support import format_tsv, make_marks_frame, run_command, run_correction
from tagclear import TagclearError
from tagclear.runtime.messages import CommandName, InstallCommand, Message, OptionName

OPTIONS = ("--mark", "H3K27me3", "--model", "builtin", "-o", "out")


@pytest.fixture
def directory(write, tmp_path, cuttag, atac):
    for name, reads in (("k27.bed", cuttag), ("atac1.bed", atac), ("atac2.bed", atac)):
        write(name, format_tsv(reads))
    return tmp_path


@pytest.mark.parametrize(
    "arguments",
    [
        "k27.bed --atac atac1.bed atac2.bed",
        "--atac atac1.bed atac2.bed k27.bed",
        "--atac atac1.bed atac2.bed -q k27.bed",
    ],
)
def test_a_glob_after_an_option_is_not_pooled_with_the_main_input(directory, arguments):
    process = run_command("correct", *arguments.split(), *OPTIONS, cwd=directory)
    assert (
        process.returncode == 1 and "atac2.bed would count as a main input. Repeat --atac" in process.stderr
    )
    assert not (directory / "out").exists()


def test_options_may_precede_the_main_input(directory):
    assert run_command("correct", "--atac", "atac1.bed", "k27.bed", *OPTIONS, cwd=directory).returncode == 0


@pytest.mark.parametrize(
    ("magic", "expected"),
    [
        (b"BAI\1", "is an index"),
        (bytes.fromhex("26fc8f88"), r"count_regions\(\)"),
        (b"PK\3\4", "reference="),
        (b"\xff\xfe", "UTF-8"),
    ],
)
def test_the_error_for_a_binary_file_names_its_format(write, magic, expected):
    with pytest.raises(TagclearError, match=expected):
        tagclear.normalize_marks(write("m", magic + bytes(50)), quiet=True)


def test_a_misspelt_mark_gets_a_suggestion_and_a_real_one_does_not():
    with pytest.raises(TagclearError, match=r"K27me3 \(is it H3K27me3\?\)"):
        tagclear.load_model("builtin", "K27me3")
    with pytest.raises(TagclearError, match=r"no builtin model for H3K27me2\. .*needs none"):
        tagclear.load_model("builtin", "H3K27me2")


def test_messages_are_rendered_for_each_interface():
    groups = OptionName("groups", flag="--group")
    message = Message(
        t"give {OptionName('min_mapq')}, {groups} or {OptionName('prepare', False)}, or "
        t"{CommandName('train')} on {'a--b.bed'}: {InstallCommand('torch')}"
    )
    assert (
        message
        == "give --min-mapq, --group or --no-prepare, or `tagclear train` on a--b.bed: pip install torch"
    )
    assert message.render("Python").startswith(
        "give min_mapq=, groups= or prepare=False, or train_model() on a--b"
    )
    assert (
        'prepare=FALSE, or train_model() on a--b.bed: call reticulate::py_require("torch")'
        in message.render("R")
    )
    assert "either --regions or --bin-size" in run_command("count", "a.bed", "-o", "x").stderr


def test_ranges_from_r_are_one_based(write, cuttag):
    ranges = pd.DataFrame(
        {"seqnames": "chr1", "start": [1, 501], "end": [200, 900], "width": [200, 400], "strand": "*"}
    )
    for regions in (ranges, write("ranges.csv", ranges.to_csv(index=False))):
        table = tagclear.count_regions({"a": cuttag}, regions, quiet=True).table
        assert table.index.tolist() == ["chr1:0-200", "chr1:500-900"]


def test_matrices_are_named_by_directory_and_a_directory_is_accepted_as_a_reference(write, tmp_path):
    for seed, name in enumerate("ba"):
        write(f"{name}/matrix.tsv", make_marks_frame(seed).to_csv(sep="\t"))
    first = tagclear.normalize_marks(
        sorted(tmp_path.glob("?/matrix.tsv")), k=3, out=tmp_path / "out", quiet=True
    )
    assert list(first) == ["a", "b"]
    second = tagclear.normalize_marks(tmp_path / "a/matrix.tsv", tmp_path / "out", quiet=True)
    pd.testing.assert_frame_equal(second["matrix"], first["a"], atol=1e-5)
    with pytest.raises(TagclearError, match="would replace an input"):
        tagclear.normalize_marks(
            tmp_path / "a/matrix.tsv", tmp_path / "out", out=tmp_path / "out", force=True
        )


def test_a_study_is_not_overwritten(write, tmp_path, cuttag, atac):
    write("study/summary.json", '{"command": "run"}')
    with pytest.raises(TagclearError, match="holds a study"):
        run_correction(cuttag, atac, out=tmp_path / "study", force=True)


def test_a_boolean_option_rejects_a_path(cuttag, atac):
    with pytest.raises(TagclearError, match="peaks must be true or false"):
        run_correction(cuttag, atac, peaks="peaks.bed")
