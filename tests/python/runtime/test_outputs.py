"""Outputs are written atomically, and the command line fails cleanly."""

import errno
import fcntl
import json
import os
import pty
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psutil
import pytest

import tagclear
from support import format_tsv, make_marks_frame, run_command, run_correction
from tagclear import TagclearError
from tagclear.io.tables.frame_writer import escape_formula, unescape_formula
from tagclear.runtime.locks import LOCK_FILE, lock_directory
from tagclear.runtime.output import Output
from tagclear.runtime.parallel import map_in_processes
from tagclear.workflows.normalization.serialization import read_reference


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture
def arguments(cuttag, atac, write, tmp_path):
    files = write("in/c.bed", format_tsv(cuttag)), write("in/a.bed", format_tsv(atac))
    return [
        "correct",
        files[0],
        "--atac",
        files[1],
        "--mark",
        "H3K27ac",
        "--model",
        "builtin",
        "-o",
        tmp_path / "out",
    ]


def test_existing_results_require_force_which_removes_stale_files(cuttag, atac, tmp_path, write):
    write("out/notes.txt", "user")
    run_correction(cuttag, atac, out=tmp_path / "out", tracks=["score", "atac"])
    with pytest.raises(TagclearError, match="use force=True"):
        run_correction(cuttag, atac, out=tmp_path / "out")
    run_correction(cuttag, atac, out=tmp_path / "out", tracks=["score"], force=True)
    assert "atac.bw" not in list_names(tmp_path / "out")
    assert {"notes.txt", "score.bw", "summary.json"} <= set(list_names(tmp_path / "out"))


def save_file(out, name, force=False, on_staged=lambda: None):
    with Output(out, [name], [], force).stage_files({"command": "count"}) as directory:
        (directory / name).write_text(name)
        on_staged()


@pytest.mark.parametrize("exists", [False, True])
def test_exactly_one_of_concurrent_runs_succeeds(tmp_path, exists):
    out = tmp_path if exists else tmp_path / "a/b"
    barrier = Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        runs = {name: pool.submit(save_file, out, name, False, barrier.wait) for name in "abcdef"}
    (winner,) = (name for name, run in runs.items() if not isinstance(run.exception(), TagclearError))
    assert list_names(out) == [winner, "summary.json"]


def test_a_file_created_during_the_run_is_not_replaced(tmp_path):
    with pytest.raises(TagclearError, match="already holds a;"):
        save_file(tmp_path, "a", on_staged=lambda: (tmp_path / "a").write_text("user"))
    assert list_names(tmp_path) == ["a"] and (tmp_path / "a").read_text() == "user"


def test_a_locked_directory_rejects_a_second_writer_and_is_removed_if_empty(tmp_path):
    directory = tmp_path / "a/b"
    with lock_directory(directory):
        with pytest.raises(TagclearError, match="another run is writing") as error, lock_directory(directory):
            pass
        assert error.value.options == ["out"]
        assert list_names(directory) == [LOCK_FILE]
    assert list_names(tmp_path) == []


def test_a_file_system_without_locks_is_written_unlocked(tmp_path, monkeypatch):
    def reject_lock(descriptor, operation):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", reject_lock)
    save_file(tmp_path, "a")
    assert list_names(tmp_path) == ["a", "summary.json"]


def test_force_leaves_a_file_that_was_edited(tmp_path):
    save_file(tmp_path, "a")
    (tmp_path / "a").write_text("x")
    os.utime(tmp_path / "a", (1, 1))
    save_file(tmp_path, "b", force=True)
    assert list_names(tmp_path) == ["a", "b", "summary.json"]


@pytest.mark.parametrize(
    "outputs",
    [5, ["user"], {"user": "4"}, {"../outside": 4, "\0": 1, "": 0}],
    ids=lambda value: str(value)[:9],
)
def test_a_corrupt_summary_deletes_no_file(tmp_path, write, outputs):
    files = write("outside", "user"), write("out/user", "user")
    write("out/summary.json", json.dumps({"command": "count", "outputs": outputs}))
    save_file(tmp_path / "out", "a", force=True)
    assert [path.read_text() for path in files] == ["user"] * 2


def test_a_corrupt_reference_is_rejected_or_read_correctly(tmp_path):
    reference = tagclear.normalize_marks({"a": make_marks_frame(0, 200)}, k=2, quiet=True).reference
    path = reference.save(tmp_path)
    content = path.read_bytes()
    rejected_count = 0
    for offset in range(0, len(content), 13):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 9]) + content[offset + 1 :])
        try:
            assert (read_reference(path).matrix.values == reference.matrix.values).all()
        except TagclearError:
            rejected_count += 1
    assert rejected_count > len(content) / 13 * 0.8


def test_only_spreadsheet_formulas_are_escaped():
    plain = ["+dox", "-dox 2.5h", "+dox-tam", "-/-", "+", "-1", "a=b", "'quoted"]
    formulas = ["=1+1", "+1+1", "@SUM(A1)", "-SUM(A1)", "+cmd|x!A0", "\t=A1", "+A1&B1"]
    assert list(map(escape_formula, plain + formulas)) == plain + [f"'{name}" for name in formulas]
    assert [unescape_formula(escape_formula(name)) for name in plain + formulas] == plain + formulas


@pytest.mark.parametrize(
    "name", ["a --old-run", "x--force", "my --genome hg38/b", "DataFrame.d", "--old-run"]
)
def test_messages_do_not_rewrite_paths(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    save_file(name, "a")
    with pytest.raises(TagclearError) as error:
        save_file(name, "a")
    assert str(error.value) == f"{name} already holds a, summary.json; use force=True to replace them"
    assert error.value.message.render("R").startswith(f"{name} already")


def test_a_killed_worker_is_an_error():
    with pytest.raises(TagclearError, match="a worker process was killed"):
        map_in_processes(signal.raise_signal, [(signal.SIGKILL,)] * 2, 2)


WORKER_SCRIPT = """
import time
from tagclear.runtime.parallel import start_in_processes
with start_in_processes(time.sleep, [(0,), (600,), (600,)], 2) as results:
    for _ in results:
        print("started", flush=True)
"""


def test_workers_exit_when_the_parent_is_killed():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", WORKER_SCRIPT], **pipes) as process:
        process.stdout.readline()
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        try:
            process.communicate(timeout=60)  # the pipe closes when the last worker exits
        except subprocess.TimeoutExpired:
            for worker in workers:
                worker.kill()
            raise
    assert len(workers) >= 2


def test_an_input_is_never_replaced(write, tmp_path):
    path = write("a.tsv", make_marks_frame(0).to_csv(sep="\t"))
    with pytest.raises(TagclearError, match="would replace an input"):
        tagclear.normalize_marks(path, k=2, out=tmp_path, force=True)


def test_errors_have_no_traceback(arguments, tmp_path):
    process = run_command(*arguments, "--genome", "nowhere")
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("Error: the genome 'nowhere'")
    assert "Traceback" not in process.stderr
    assert list_names(tmp_path) == ["in"]


@pytest.mark.parametrize("max_bytes", [300, 2500])
def test_a_file_size_limit_leaves_no_output(arguments, tmp_path, max_bytes):
    assert run_command(*arguments[:-1], tmp_path / "in/warm").returncode == 0
    process = run_command(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
    )
    assert process.returncode == 1
    assert "cannot write into" in process.stderr and "Traceback" not in process.stderr
    assert list_names(tmp_path) == ["in"]


BLOCKING_SCRIPT = """
import sys, time
from tagclear.cli import main
from tagclear.runtime import output
def block_writing(*arguments):
    print("writing", flush=True)
    time.sleep(60)
output.write_json = block_writing
main()
"""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_output(arguments, tmp_path, signal_number):
    with subprocess.Popen(
        [sys.executable, "-c", BLOCKING_SCRIPT, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not (tmp_path / "out").exists()
    assert run_command(*arguments).returncode == 0
    assert list_names(tmp_path) == ["in", "out"]


def test_an_unterminated_line_is_rejected_within_a_memory_limit(arguments):
    limits = (3 << 30, 3 << 30)
    process = run_command(
        "correct",
        "/dev/zero",
        *arguments[2:],
        "--threads",
        1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limits),
    )
    assert "the line is over the limit" in process.stderr


def test_reads_are_accepted_from_a_pipe(arguments):
    process = run_command("correct", "/dev/stdin", *arguments[2:], "--quiet", input=arguments[1].read_text())
    assert process.returncode == 0 and all(
        line.startswith("Warning: ") for line in process.stderr.splitlines()
    )


def test_a_terminal_shows_progress(arguments):
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-m", "tagclear", *arguments], stderr=terminal, env=environment):
        output = b""
        while b"Writing" not in output and b"Error" not in output:
            output += os.read(reader, 4096)
    assert "━".encode() in output
