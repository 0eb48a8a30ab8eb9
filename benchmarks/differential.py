"""The cases that evaluate differential testing, and compare it with DESeq2 and edgeR if R has them."""

import shutil
import sys
from itertools import product

import pandas as pd

import inputs
import tagclear
from cases import define_case, print_table
from commands import BIOCONDUCTOR_RSCRIPT, make_tagclear_command, try_command
from paths import (
    OUTPUT_DIRECTORY,
    PUBLIC_DATA_DIRECTORY,
    SCRIPT_DIRECTORY,
    TEST_HELPER_DIRECTORY,
    WORK_DIRECTORY,
)
from timing import benchmark_command, print_timing_header

sys.path.append(str(TEST_HELPER_DIRECTORY))
import contrasted

SEEDS = range(901, 906)
GENOME_SIZE = 200_000_000
STUDY_DIRECTORY = OUTPUT_DIRECTORY / "study"
PEER_SAMPLES_PATH = OUTPUT_DIRECTORY / "samples.tsv"
PEER_RESULT_PATH = WORK_DIRECTORY / "peer.tsv"


def _make_peer_command(package, counts_path, samples_path):
    script = SCRIPT_DIRECTORY / "differential_peers.R"
    return [*BIOCONDUCTOR_RSCRIPT, script, package, counts_path, samples_path, PEER_RESULT_PATH]


def _run_peer(package, counts_path, samples_path):
    """Return the log2 fold changes and FDRs from the R `package`, or None if it is missing or fails."""
    if not try_command(_make_peer_command(package, counts_path, samples_path)):
        return None
    return pd.read_table(PEER_RESULT_PATH)


def _run_study(sheet, **options):
    return tagclear.run_study(sheet, STUDY_DIRECTORY, model="builtin", k=2, quiet=True, **options)


def _run_deseq2_on_raw_counts(sheet, spike_in):
    """Return DESeq2's results for the counts in the peaks of the uncorrected libraries of `sheet`.

    The size factors come from the contig `spike_in`. If it is None, DESeq2 estimates them.
    """
    shutil.rmtree(STUDY_DIRECTORY)
    study = _run_study(sheet.drop(columns="atac"), spike_in=spike_in)
    samples = sheet[["sample", "condition"]]
    if spike_in:
        samples = samples.assign(size_factor=study.libraries.spike_in_fragments / 1000)
    samples.to_csv(PEER_SAMPLES_PATH, sep="\t", index=False)
    counts_path = study.folder / f"counts/{sheet.mark[0]}_uncorrected.counts.tsv"
    return _run_peer("DESeq2", counts_path, PEER_SAMPLES_PATH)


@define_case("3 against 3 on 200 Mb, at an FDR of 0.05: the mean of five seeds (simulated)")
def measure_planted_changes():
    """Print the false discovery proportion and the recall of tagclear, and of DESeq2 on raw counts."""
    rows = []
    for mark, scenario, seed in product(("H3K27me3", "H3K27ac"), contrasted.SCENARIOS, SEEDS):
        shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
        simulation = contrasted.write_simulated_study(OUTPUT_DIRECTORY, mark, scenario, seed, GENOME_SIZE)
        sheet = simulation.sheet.drop(columns="scale_factor")
        spike_in = contrasted.SPIKE_IN_CONTIG if scenario == "global loss" else None
        changes_by_method = {
            "tagclear": _run_study(sheet, spike_in=spike_in).changes,
            "DESeq2, raw": _run_deseq2_on_raw_counts(sheet, spike_in),
        }
        for method, changes in changes_by_method.items():
            if changes is not None:
                metrics = contrasted.evaluate_calls(
                    changes, simulation.truth, simulation.accessibility_changes
                )
                rows.append({"mark": mark, "changes": scenario, "by": method} | metrics)
    means = pd.DataFrame(rows).groupby(["mark", "changes", "by"], sort=False).mean()
    print_table(means.reset_index().fillna(""))


@define_case(
    "Real ChIP counts after a loss of ER, scaled by the CTCF control peaks", requires_public_data=True
)
def measure_real_changes():
    """Print the agreement of tagclear's log2 fold changes with those of DESeq2 and edgeR."""
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir()
    table = pd.read_table(PUBLIC_DATA_DIRECTORY / "conditions/brundle_ER_CTCF.counts.tsv")
    regions = table.iloc[:, :3]
    counts = table[["1a", "2a", "3a", "1b", "2b", "3b"]]
    control_totals = counts[table.set != "ER"].sum().to_numpy()
    sheet = contrasted.write_libraries_from_counts(OUTPUT_DIRECTORY, regions, counts)
    sheet = sheet.assign(condition=list("aaabbb"))
    study = _run_study(sheet.assign(scale_factor=1 / control_totals), regions=regions)
    fold_changes = study.changes.log2_fold_change

    samples = sheet.assign(size_factor=control_totals / control_totals.mean())
    samples.to_csv(PEER_SAMPLES_PATH, sep="\t", index=False)
    for package in ("DESeq2", "edgeR"):
        peer_changes = _run_peer(
            package, study.folder / "counts/ER_uncorrected.counts.tsv", PEER_SAMPLES_PATH
        )
        if peer_changes is not None:
            correlation = fold_changes.corr(peer_changes.log2_fold_change)
            median_difference = (fold_changes - peer_changes.log2_fold_change).median()
            print(f"- {package}: correlation {correlation:.4f}, median difference {median_difference:.3f}")


@define_case("100,000 regions × 6 libraries, files to files")
def measure_differential_peers():
    """Time `differential` and edgeR, relative to DESeq2."""
    study_directory = inputs.prepare_counted_study(region_count=100_000)
    counts_path = study_directory / "counts/ER_uncorrected.corrected.tsv"
    samples_path = study_directory / "counts/ER_uncorrected.samples.tsv"
    deseq2_command = _make_peer_command("DESeq2", counts_path, samples_path)
    edger_command = _make_peer_command("edgeR", counts_path, samples_path)
    print_timing_header()
    baseline = None
    if try_command(edger_command):
        baseline = benchmark_command("DESeq2", deseq2_command, repeats=1)
        benchmark_command("edgeR", edger_command, baseline, repeats=1)
    benchmark_command("differential", make_tagclear_command("differential", study_directory), baseline)


CASES = [measure_planted_changes, measure_real_changes, measure_differential_peers]
