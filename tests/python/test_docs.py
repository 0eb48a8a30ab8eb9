"""Every shell and Python example runs as written, and the docs name only what exists."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import typer

import tagclear
from support import ROOT, SHARED
from tagclear.cli import build_app

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
GENOME = {"chr1": 4_000_000, "chr2": 2_000_000}

# A mock of SLURM: the first job runs on this machine, and the others stay queued.
SBATCH = """#!/bin/bash
if mkdir started 2>/dev/null; then (cat "$1" | bash >worker.log 2>&1 &); fi
echo Submitted batch job $$
"""


def list_examples(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_examples(page, directory, **variables):
    path = os.pathsep.join(map(str, [directory, Path(sys.executable).parent, os.environ["PATH"]]))
    for language, code in list_examples(page):
        if language == "r" or code.startswith("make "):  # testthat runs the first, and CI the second
            continue
        if page == "README.md" and not SHARED.is_dir():
            code = code.replace("--mark ", "--model builtin --mark ")
        process = subprocess.run(
            [*{"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language], code],
            cwd=directory,
            env=os.environ | variables | {"PATH": path},
            capture_output=True,
            text=True,
            check=False,
            timeout=600,
        )
        assert process.returncode == 0, f"{code}\n{process.stderr}"


def write_bam(path, fragments):
    with pysam.AlignmentFile(
        path, "wb", reference_names=list(GENOME), reference_lengths=list(GENOME.values())
    ) as bam:
        for row, chrom, start, end in fragments.itertuples():
            for flag, position, mate in ((99, start, end - 20), (147, end - 20, start)):
                line = f"r{row}\t{flag}\t{chrom}\t{position + 1}\t40\t20M\t=\t{mate + 1}\t0\t*\t*"
                bam.write(pysam.AlignedSegment.fromstring(line, bam.header))


def write_libraries(directory):
    simulation = tagclear.simulate_bulk(genome=GENOME, quiet=True)
    for name in ("cuttag", "atac"):
        write_bam(directory / f"{name}.bam", simulation[name])
    return simulation


def write_sheet(directory):
    row = {"sample": "s", "mark": "H3K27me3", "reads": "cuttag.bam", "atac": "atac.bam", "model": "builtin"}
    pd.DataFrame([row]).to_csv(directory / "sheet.csv", index=False)


def test_no_other_page_has_an_example():
    with_examples = {page.name for page in PAGES if list_examples(page)}
    assert with_examples == {"README.md", "tutorial.md", "studies.md", "r.md"}
    assert {language for language, _ in list_examples("docs/r.md")} == {"r"}


def test_the_tutorial_runs(tmp_path):
    run_examples("docs/tutorial.md", tmp_path)
    assert len((tmp_path / "demo/libraries.tsv").read_text().splitlines()) == 17
    genes = pd.read_table(tmp_path / "demo/input/genes.bed", header=None, index_col=3)
    treated = pd.read_table(tmp_path / "demo/input/truth/treated_H3K27me3.bed", header=None)
    gained = genes.loc[(tmp_path / "gained.txt").read_text().split()].reset_index().merge(treated, on=0)
    true_count = gained.query("`1_x` < `2_y` and `1_y` < `2_x`")[3].nunique()
    assert true_count > 3
    assert gained[3].nunique() - true_count <= 1  # the FDR allows one false call in so short a list
    assert (tmp_path / "gained.png").stat().st_size > 10_000


def test_the_readme_recovers_simulated_changes(tmp_path):
    simulation = write_libraries(tmp_path)
    write_sheet(tmp_path)
    reads = simulation["cuttag"]
    domains = simulation["marked"].assign(lost=lambda frame: frame.index % 5 < 3)

    def find_domain(chrom, start, end):
        inside = (domains.chrom.to_numpy()[:, None] == np.asarray(chrom)) & (
            (domains.start.to_numpy()[:, None] <= np.asarray(start))
            & (np.asarray(end) <= domains.end.to_numpy()[:, None])
        )
        return np.where(inside.any(axis=0), inside.argmax(axis=0), -1)

    uniform = np.random.default_rng(0).random(len(reads))
    lost = np.append(domains.lost, False)[find_domain(reads.chrom, reads.start, reads.end)]
    write_bam(tmp_path / "control.bam", reads[uniform < 0.5])
    write_bam(tmp_path / "treated.bam", reads[uniform > np.where(lost, 0.9, 0.5)])
    tagclear.simulate_cells(cells=60, genome=GENOME, out=tmp_path / "simulated", quiet=True)
    shutil.copy(tmp_path / "simulated/fragments.tsv.gz", tmp_path)
    run_examples("README.md", tmp_path)
    assert {path.parent.name for path in tmp_path.glob("*/summary.json")} >= {"control", "cells", "study"}
    control, treated = (pd.read_table(tmp_path / f"normalized/{name}.tsv") for name in ("control", "treated"))
    bins = control.region.str.extract(r"(.+):(\d+)-(\d+)").astype({1: int, 2: int})
    sums = pd.DataFrame({"control": control.H3K27me3, "treated": treated.H3K27me3})
    sums = sums.groupby(find_domain(bins[0], bins[1], bins[2])).mean()
    change = np.log2(sums.treated / sums.control).drop(-1).groupby(domains.lost).median()
    np.testing.assert_allclose(change, [0, np.log2(0.2)], atol=0.35)
    assert sums.control[-1] < sums.control.drop(-1).median() / 5


def test_the_cluster_example_runs(tmp_path):
    write_libraries(tmp_path)
    write_sheet(tmp_path)
    for name, script in (("sbatch", SBATCH), ("scancel", "#!/bin/bash\n")):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    loopback = "{'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0'}"
    run_examples("docs/studies.md", tmp_path, DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS=loopback)
    assert (tmp_path / "study/report.html").exists()
    assert "Registered to" in (tmp_path / "worker.log").read_text()


def iterate_flags(command):
    for parameter in command.params:
        yield from (*parameter.opts, *parameter.secondary_opts)
    for subcommand in getattr(command, "commands", {}).values():
        yield from iterate_flags(subcommand)


def test_options_and_links_exist():
    external_flags = "--help --nthreads --cellnames --readCutoff --overwrite --broad --nolambda --keep-dup"
    external_flags += " --save_spikein_aligned"
    known_flags = {*iterate_flags(typer.main.get_command(build_app())), *external_flags.split()}
    for page in PAGES:
        text = page.read_text()
        assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text)) <= known_flags, page
        links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text)
        assert [link for link, _ in links if not (page.parent / link).exists()] == []
        for link, anchor in links:
            if not anchor:
                continue
            headings = re.findall(r"(?m)^#+ (.+)", (page.parent / (link or page.name)).read_text())
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]
