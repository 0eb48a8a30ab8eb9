"""A full disk raises the standard write error, and leaves no partial output."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad

import tagclear
from support import format_tsv, make_fragments, make_marks_frame
from tagclear.io.h5ad import write_dense_h5ad

SIZES = {"chr1": 3_000_000}

# One process runs all the attempts, since starting a process takes longer than a command.
SWEEP = """
import json, os, shutil, sys
from pathlib import Path
from tagclear.cli import main
disk = Path(sys.argv[1])
sys.argv = ["tagclear", *sys.argv[2:], "-q", "--threads", "1", "-o", str(disk / "out")]
def run_with_free_space(free_bytes):
    with (disk / "filler").open("wb") as filler:
        if free_bytes is not None:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free - free_bytes)
    try:
        main()
    except SystemExit as stop:
        remaining = [str(path.relative_to(disk)) for path in disk.rglob("*") if path.name != "filler"]
        used = shutil.disk_usage(disk).used
        shutil.rmtree(disk / "out", ignore_errors=True)
        print(json.dumps([stop.code, remaining]))
        return used
needed = run_with_free_space(None)
count = int(os.environ["ATTEMPT_COUNT"])
for step in range(count):
    run_with_free_space((needed - 4096) * step // (count - 1) // 4096 * 4096)
"""


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "disk"
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("this user may not mount a tmpfs")
    yield path
    subprocess.run(["umount", path], check=True)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    for seed, name in enumerate(("a", "b", "open")):
        (directory / f"{name}.bed").write_text(format_tsv(make_fragments(20_000, seed, SIZES)))
    make_marks_frame(0, 10_000).to_csv(directory / "m.tsv", sep="\t")
    (directory / "r.bed").write_text(format_tsv(make_fragments(3000, 5, SIZES)))
    (directory / "sheet.csv").write_text(
        "sample,mark,reads,atac\na,H3K27ac,a.bed,open.bed\nb,H3K27ac,b.bed,\n"
    )
    tagclear.simulate_cells(cells=60, genome=SIZES, out=directory / "cells", quiet=True)
    return directory


@pytest.mark.parametrize(
    ("command_line", "attempt_count"),
    [
        ("correct a.bed --atac open.bed --mark H3K27ac --model builtin", 12),
        ("count a.bed b.bed --regions r.bed", 4),
        ("normalize m.tsv --method qtnorm --bigwig", 12),
        ("correct-cells cells/fragments.tsv.gz --atac cells/atac.bed.gz --mark H3K27me3 --model builtin", 6),
        ("run sheet.csv --model builtin --method qtnorm --regions r.bed", 6),
    ],
)
def test_a_full_disk_gives_a_write_error_at_every_stage(disk, inputs, command_line, attempt_count):
    process = subprocess.run(
        [sys.executable, "-c", SWEEP, disk, *command_line.split()],
        cwd=inputs,
        env=os.environ | {"ATTEMPT_COUNT": str(attempt_count)},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert process.returncode == 0 and "Traceback" not in process.stderr, process.stderr
    unlimited, *full = map(json.loads, process.stdout.splitlines())
    assert unlimited[0] == 0 and len(full) == attempt_count, unlimited
    for message, remaining in full:
        assert str(message).startswith("Error: ") and "cannot write into" in message
        allowed_prefixes = ("out/libraries", "out/atac") if command_line.startswith("run") else ()
        assert [name for name in remaining if not name.startswith(allowed_prefixes) or "partial" in name] in (
            [],
            ["out"],
        )
        assert allowed_prefixes or not remaining


def test_h5ad_space_is_preallocated(disk):
    """HDF5 can crash the process when a write fails."""
    cells = 50
    bins = 2_000
    results = []
    metadata = AnnData(obs=pd.DataFrame(index=list(map(str, range(cells)))), var=make_marks_frame(0, bins))
    for free_bytes in range(0, 4 << 20, 1 << 18):
        with (disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free - free_bytes)
        try:
            write_dense_h5ad(disk / "x.h5ad", metadata, [(slice(None), np.ones((cells, bins)))])
            results.append(read_h5ad(disk / "x.h5ad").X.sum())
        except OSError as error:
            results.append(error.strerror)
        (disk / "x.h5ad").unlink(missing_ok=True)
    assert set(results) == {"No space left on device", cells * bins}
