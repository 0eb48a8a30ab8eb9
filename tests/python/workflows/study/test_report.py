"""The report of a large study, including its rendering in a browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

import tagclear
from tagclear.core.genome import Genome
from tagclear.methods.simulation.confounders import MARKS
from tagclear.plotting.page import format_number
from tagclear.workflows.study.simulated_study import simulate_study

MARKUP_NAME = "</script><b>=1+1"  # a sample name that requires HTML escaping
VIEWPORT_WIDTH = 1280
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    f"--window-size={VIEWPORT_WIDTH},900",
)
ERROR_LISTENER_SCRIPT = "<script>errors = []; onerror = message => errors.push(message)</script>"
# Sorts the library table in both directions, and stores measurements of the page as JSON in its title.
MEASUREMENT_SCRIPT = """<script>onload = () => {
  const selectAll = selector => [...document.querySelectorAll(selector)];
  const table = selectAll(".sortable").find(element => element.innerText.includes("fragments"));
  const header = [...table.tHead.rows[0].cells].find(cell => cell.innerText === "fragments");
  const readColumn = () => [...table.tBodies[0].rows].map(row => +row.cells[header.cellIndex].dataset.value);
  header.click();
  const ascending = readColumn();
  header.click();
  const rightEdges = selectAll("table, img, p, li").map(element => element.getBoundingClientRect().right);
  document.title = JSON.stringify({
    errors,
    ascending,
    descending: readColumn(),
    text: document.body.innerText,
    maxRightEdge: Math.max(...rightEdges),
    scrollWidth: document.documentElement.scrollWidth,
    clientWidth: document.documentElement.clientWidth,
    imageCount: document.images.length,
    brokenImageCount: [...document.images].filter(image => !image.naturalWidth).length,
    boldElementCount: selectAll("b").length,
    fetchedResourceCount: performance.getEntriesByType("resource").length,
  }) }</script>"""


def filter_bed_file(path, select_rows):
    """Overwrite `path` with the rows that `select_rows` returns for its table."""
    table = pd.read_table(path, header=None)
    select_rows(table).to_csv(path, sep="\t", header=False, index=False)


def measure_page_in_browser(page, directory):
    """Render the HTML `page` in Chromium, and return the measurements of `MEASUREMENT_SCRIPT`."""
    path = directory / "page.html"
    path.write_text(page.replace("<head>", f"<head>{ERROR_LISTENER_SCRIPT}") + MEASUREMENT_SCRIPT)
    arguments = ["chromium", *CHROMIUM_FLAGS, f"--user-data-dir={directory / 'profile'}"]
    if os.geteuid() == 0:
        arguments.append("--no-sandbox")
    process = subprocess.run(
        [*arguments, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    title = re.search("<title>(.*?)</title>", process.stdout, re.DOTALL)[1]
    return json.loads(html.unescape(title))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study of 96 libraries with long names. One has low depth, and no ATAC covers the last 500 kb."""
    simulation = simulate_study(12, loss=3, genome=Genome({"chr1": 4_000_000}), marks=MARKS)
    input_directory = simulation.save(tmp_path_factory.mktemp("large") / "in")
    sheet = pd.read_table(input_directory / "sheet.tsv")
    filter_bed_file(input_directory / sheet.reads[5], lambda rows: rows[::10])
    for name in sheet.atac.dropna().unique():
        filter_bed_file(input_directory / name, lambda rows: rows[rows[1] < 3_500_000])
    samples = sheet["sample"].replace("control_6", MARKUP_NAME)
    sheet["sample"] = "2027-01-02_NovaSeq_HJKLMDSX7_donor_" + samples + "_S12_L001_rerun"
    sheet["condition"] += "_primary_hepatocytes_48h_GSK126_5uM"
    sheet.to_csv(input_directory / "long.tsv", sep="\t", index=False)
    return tagclear.run_study(
        input_directory / "long.tsv",
        input_directory.parent / "out",
        annotation=input_directory / "genes.bed",
        model="builtin",
        k=4,
        quiet=True,
    )


def test_similar_warnings_are_merged(study):
    warnings = study.summary["warnings"]
    assert len([warning for warning in warnings if "ATAC has nothing" in warning]) == 1
    assert len(warnings) <= 4


def test_shift_table_identifies_spike_scaled_marks(study):
    shifts = study.shifts.set_index("mark")
    assert shifts.spike_scaled.dropna().index.tolist() == ["H3K27me3"]
    assert shifts.query("normalized_by == 'spike-in'").index.tolist() == ["H3K27me3"]
    assert shifts.spike_scaled["H3K27me3"] < shifts.corrected["H3K27me3"] - 0.5


@pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not installed")
def test_report_renders_in_browser(study, tmp_path):
    page = (study.folder / "report.html").read_text()
    assert len(page) < 10_000_000
    measurements = measure_page_in_browser(page, tmp_path)

    assert measurements["errors"] == []
    assert measurements["brokenImageCount"] == 0
    assert measurements["boldElementCount"] == 0
    assert measurements["fetchedResourceCount"] == 0
    assert measurements["imageCount"] >= 8

    content_width = max(measurements["maxRightEdge"], measurements["scrollWidth"])
    assert content_width <= measurements["clientWidth"] <= VIEWPORT_WIDTH
    assert measurements["ascending"] == sorted(study.libraries.fragments)
    assert measurements["descending"] == sorted(study.libraries.fragments, reverse=True)

    findings = measurements["text"].partition("Findings")[2].partition("Changes")[0]
    assert re.search(rf"have low quality: \S+{re.escape(MARKUP_NAME)}\S+ H3K27me3, with under 25%", findings)
    assert "H3K27me3 increased in" in findings
    assert "spike-in was the same" in findings
    unformatted_number = r"\de[-+]\d|\bnan\b|\binf\b|[-−]10\b(?![.,])"
    assert not re.search(unformatted_number, measurements["text"].partition("References")[0])


def test_numbers_are_formatted_without_exponents():
    numbers = [format_number(value) for value in (2.19e-05, 0.004, -1.234, 12.34, 1234567.0, 3)]
    assert numbers == ["<0.0001", "0.004", "−1.23", "12.3", "1,234,567", "3"]
    percentages = [format_number(value, as_percentage=True) for value in (0, 2e-5, 0.0234, 0.5)]
    assert percentages == ["0%", "<0.1%", "2.3%", "50%"]
