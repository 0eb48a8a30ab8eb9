"""Runs the peer peak callers, MACS3 and SEACR, and reads their peaks."""

import subprocess

import pandas as pd

from commands import find_program
from paths import OUTPUT_DIRECTORY

SEACR_SCRIPT = "SEACR_1.3.sh"
# The control, the normalization and the mode. A numeric control selects that top fraction of signal blocks.
SEACR_SETTINGS = (
    ("igg.bedgraph", "norm", "stringent"),
    ("igg.bedgraph", "norm", "relaxed"),
    ("0.01", "non", "stringent"),
    ("0.1", "non", "stringent"),
)


def _read_peaks(path):
    """Return the first three columns of the BED file `path`, which may be empty."""
    rows = [line.split()[:3] for line in path.read_text().splitlines()]
    return pd.DataFrame(rows, columns=["chrom", "start", "end"]).astype({"start": int, "end": int})


def run_macs3(reads_path, *options):
    """Return the peaks that `macs3 callpeak` calls in `reads_path` with the command-line `options`."""
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    command = [find_program("macs3"), "callpeak", "-t", reads_path, "-n", "m", "--outdir", OUTPUT_DIRECTORY]
    subprocess.run([*command, *options], check=True, capture_output=True)
    extension = "broadPeak" if "--broad" in options else "narrowPeak"
    return _read_peaks(OUTPUT_DIRECTORY / f"m_peaks.{extension}")


def run_seacr(directory):
    """Yield SEACR's peaks for the simulated libraries in `directory`, at each of `SEACR_SETTINGS`."""
    for library in ("cuttag", "igg"):
        coverage_command = f"bedtools genomecov -bg -i {library}.bed.gz -g genome.sizes > {library}.bedgraph"
        subprocess.run(coverage_command, shell=True, check=True, cwd=directory)
    for control, normalization, mode in SEACR_SETTINGS:
        command = ["bash", find_program(SEACR_SCRIPT), "cuttag.bedgraph", control, normalization, mode, "s"]
        subprocess.run(command, check=True, capture_output=True, cwd=directory)
        yield _read_peaks(directory / f"s.{mode}.bed")
