"""Differential analysis, tested on planted changes, simulated counts and real libraries."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagclear
from contrasted import evaluate_calls, write_libraries_from_counts, write_simulated_study
from support import SHARED, needs_shared, run_command
from tagclear import StudyResult, TagclearError
from tagclear.core.genome import Intervals
from tagclear.methods.differential.design import make_design_matrix
from tagclear.methods.differential.segments import find_segments
from tagclear.workflows.differential.formula import parse_covariates
from tagclear.workflows.locus.api import read_locus

WINDOW_SIZE = 5_000


class GlobalLoss(NamedTuple):
    """A finished study, followed by the fields of the simulation that it analyzed."""

    study: StudyResult
    sheet: pd.DataFrame
    truth: pd.DataFrame
    accessibility_changes: pd.DataFrame


def run_study(sheet, output_directory, **options) -> StudyResult:
    """Run a study quietly, with the built-in model and two clusters unless `options` override them."""
    defaults = {"model": "builtin", "k": 2, "quiet": True}
    return tagclear.run_study(sheet, output_directory, **(defaults | options))


def run_study_from_counts(directory, regions, counts, **sheet_columns) -> StudyResult:
    """Run a study on libraries that have exactly `counts` fragments in `regions`."""
    sheet = write_libraries_from_counts(directory, regions, counts).assign(**sheet_columns)
    return run_study(sheet, directory / "out", regions=regions)


def select_null_fold_changes(changes, truth):
    """Return the log2 fold changes of the rows of `changes` that lie within an unchanged planted region."""
    pairs = changes.merge(truth[truth.fold == 1], on="chrom", suffixes=("", "_planted"))
    return pairs.query("start > start_planted - 1000 and end < end_planted + 1000").log2_fold_change


def select_first_replicates(sheet):
    """Return the first control and the first treated row of `sheet`, without their scale factors."""
    return sheet.drop(columns="scale_factor").iloc[[0, 3]]


def has_warning(study: StudyResult, phrase):
    return any(phrase in warning for warning in study.summary["warnings"])


def make_windows(indices) -> Intervals:
    """Return the windows of `WINDOW_SIZE` bp at `indices` on one chromosome."""
    return Intervals(np.zeros(len(indices), int), WINDOW_SIZE * indices, WINDOW_SIZE * (indices + 1))


@pytest.fixture(scope="module")
def global_loss(tmp_path_factory) -> GlobalLoss:
    """A study in which most H3K27me3 is lost, and the treated libraries have many more PCR duplicates."""
    directory = tmp_path_factory.mktemp("global_loss")
    sheet, truth, accessibility_changes = write_simulated_study(
        directory, "H3K27me3", "global loss", 21, 30_000_000
    )
    genes = truth.assign(name=[f"G{row}" for row in range(len(truth))], score=0, strand="+")
    genes = genes[["chrom", "start", "end", "name", "score", "strand"]]
    study = run_study(
        sheet.drop(columns="scale_factor"), directory / "out", spike_in="Eco*", annotation=genes
    )
    return GlobalLoss(study, sheet, truth, accessibility_changes)


@pytest.mark.parametrize("mark", ["H3K27me3", "H3K27ac"])
def test_mark_changes_are_called_and_accessibility_changes_are_not(mark, tmp_path):
    sheet, truth, accessibility_changes = write_simulated_study(tmp_path, mark, "balanced", 20, 40_000_000)
    changes = run_study(sheet.drop(columns="scale_factor"), tmp_path / "out").changes
    accuracy = evaluate_calls(changes, truth, accessibility_changes)
    assert accuracy["found"] > 0.85
    assert accuracy["false"] < 0.1
    assert accuracy["accessibility-only called"] < 0.03

    # An FDR of 0 (False) makes each row whose accessibility changed a call.
    flags_as_calls = changes.assign(fdr=changes.accessibility_changed != "yes")
    flag_accuracy = evaluate_calls(flags_as_calls, truth, accessibility_changes)
    assert flag_accuracy["accessibility-only called"] > (0.4 if mark == "H3K27ac" else 0.02)
    assert (changes.accessibility_changed == "yes").mean() < 0.3


def test_spike_in_contig_preserves_global_loss(global_loss: GlobalLoss):
    study, sheet, truth, accessibility_changes = global_loss
    accuracy = evaluate_calls(study.changes, truth, accessibility_changes)
    assert accuracy["found"] > 0.9
    assert accuracy["bivalent found"] > 0.85
    assert accuracy["false"] < 0.05
    assert abs(select_null_fold_changes(study.changes, truth).median()) < 0.3
    reads = pd.read_table(sheet.reads[0], header=None)
    assert study.libraries.spike_in_fragments[0] == len(reads[reads[0] == "Ecoli"].drop_duplicates())
    assert set(study.changes.gene) <= {f"G{row}" for row in range(len(truth))}


def test_locus_tracks_match_tabulated_fold_change(global_loss: GlobalLoss):
    changes = global_loss.study.changes
    longest_domain = changes.loc[(changes.end - changes.start).idxmax()]
    region = f"{longest_domain.chrom}:{longest_domain.start + 1}-{longest_domain.end}"
    locus = read_locus(global_loss.study, region, by="condition")
    control_mean, treated_mean = (track.values.mean() for track in locus.tracks[:2])
    assert abs(np.log2(treated_mean / control_mean) - longest_domain.log2_fold_change) < 0.1
    assert "scaled" in locus.unit


def test_undeclared_spike_in_contig_causes_warning(global_loss: GlobalLoss, tmp_path):
    study = run_study(select_first_replicates(global_loss.sheet), tmp_path)
    assert has_warning(study, "on Ecoli. If that is a spike-in")
    assert not has_warning(global_loss.study, "If that is a spike-in")


def test_scale_factors_from_raw_counts_are_adjusted_for_duplicates(global_loss: GlobalLoss, tmp_path):
    factor_study = run_study(global_loss.sheet, tmp_path)
    spike_in_shift = select_null_fold_changes(global_loss.study.changes, global_loss.truth).median()
    factor_shift = select_null_fold_changes(factor_study.changes, global_loss.truth).median()
    assert abs(spike_in_shift - factor_shift) < 0.1
    with pytest.raises(TagclearError, match="leave out one"):
        run_study(global_loss.sheet, tmp_path, spike_in="Ecoli")


def test_spike_scaled_track_equals_corrected_reads_times_factor(global_loss: GlobalLoss):
    library = global_loss.study.libraries.iloc[4]
    directory = global_loss.study.folder / "libraries/treated_2/H3K27me3"
    tracks = {name: directory / f"{name}.bw" for name in ("corrected", "spike_scaled")}
    means = tagclear.count_regions(tracks, global_loss.truth.iloc[:, :3], quiet=True).table
    expected = means.corrected * library.fragments / 1e6 * 10_000 / library.spike_in_fragments
    np.testing.assert_allclose(means.spike_scaled, expected, rtol=1e-4)


def test_low_spike_in_count_warns_and_unknown_contig_is_rejected(global_loss: GlobalLoss, tmp_path):
    sheet = select_first_replicates(global_loss.sheet)
    output_directory = tmp_path / "out"
    with pytest.raises(TagclearError, match=r"no read lies on .*dm6.* have Ecoli"):
        run_study(sheet, output_directory, spike_in="dm6*")

    reads = pd.read_table(sheet.reads[3], header=None)
    host_reads = reads[reads[0] != "Ecoli"]
    spike_in_reads = reads[reads[0] == "Ecoli"].drop_duplicates()
    subsampled_path = tmp_path / "subsampled.bed"
    subsampled_sheet = sheet.assign(reads=[sheet.reads[0], subsampled_path])
    warnings_by_count = {50: "too few spike-in fragments", 3: "the spike-in is not used"}
    for spike_in_count, expected_warning in warnings_by_count.items():
        subsampled_reads = pd.concat([host_reads, spike_in_reads[:spike_in_count]])
        subsampled_reads.to_csv(subsampled_path, sep="\t", header=False, index=False)
        study = run_study(subsampled_sheet, output_directory, spike_in="Ecoli")
        assert has_warning(study, expected_warning)
        track_path = study.folder / "libraries/treated_1/H3K27me3/spike_scaled.bw"
        assert track_path.exists() == (spike_in_count == 50)
    assert study.changes.p_value.isna().all()
    assert study.changes.log2_fold_change.notna().all()
    assert has_warning(study, "no replicates")


def test_command_reproduces_study_table_and_reverses_contrast(global_loss: GlobalLoss, tmp_path):
    study = global_loss.study
    file_name = "H3K27me3.treated_vs_control.tsv"
    assert run_command("differential", study.folder, "--out", tmp_path / "default").returncode == 0
    expected_bytes = (study.folder / "differential" / file_name).read_bytes()
    assert (tmp_path / "default" / file_name).read_bytes() == expected_bytes

    run_command(
        "differential", study.folder, "--contrast", "control", "treated", "--out", tmp_path / "reversed"
    )
    reversed_changes = pd.read_table(tmp_path / "reversed/H3K27me3.control_vs_treated.tsv")
    np.testing.assert_allclose(reversed_changes.log2_fold_change, -study.changes.log2_fold_change, atol=1e-4)
    np.testing.assert_allclose(reversed_changes.fdr, study.changes.fdr, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"contrast": ["treated", "other"]}, "two of the conditions control, treated"),
        ({"contrast": "treated"}, "two of the conditions"),
        ({"design": "donor"}, "the sheet has sample, condition"),
        ({"design": "sample"}, "is confounded with the condition"),
        ({"design": "~ batch * condition"}, "only additive terms"),
        ({"marks": ["CTCF"]}, "the study has H3K27me3"),
    ],
)
def test_invalid_option_is_rejected_without_output(
    global_loss: GlobalLoss, options, expected_message, tmp_path
):
    with pytest.raises(TagclearError, match=expected_message):
        tagclear.differential_marks(global_loss.study, out=tmp_path / "out", quiet=True, **options)
    assert not (tmp_path / "out").exists()
    with pytest.raises(TagclearError, match="holds no finished study"):
        tagclear.differential_marks(tmp_path, quiet=True)


def test_donor_covariate_recovers_changes_masked_by_donor_variance(tmp_path):
    rng = np.random.default_rng(0)
    starts = 5_000 + 4_000 * np.arange(400)
    regions = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 4_000})
    means = 100 * np.tile(rng.lognormal(0, 0.7, (400, 3)), 2)
    means[:40, 3:] *= 2
    counts = pd.DataFrame(rng.poisson(means), columns=["1", "start", "score", "d", "e", "NA"])
    sheet_columns = {"condition": list("aaabbb"), "Donor ID": [1, 2, 3] * 2}
    study = run_study_from_counts(tmp_path, regions, counts, **sheet_columns)

    unpaired = tagclear.differential_marks(study, design=None, quiet=True).changes
    paired = tagclear.differential_marks(study, design="~ Donor ID + condition", quiet=True).changes
    assert len(paired) == 400  # the user's regions are not merged, even if they are adjacent
    assert (unpaired.fdr < 0.05).sum() < 5
    assert (paired.fdr[:40] < 0.05).sum() > 32
    assert (paired.fdr[40:] < 0.05).sum() < 4


def test_design_matrix_omits_redundant_columns_of_nested_covariates():
    samples = pd.DataFrame(
        {"condition": list("abababab"), "donor": list("ppqqrrss"), "batch": list("xxxxyyyy")}
    )
    design = make_design_matrix(samples.assign(sample=""), parse_covariates("batch, donor"), "m")
    assert design.shape == (8, 5)
    assert np.linalg.matrix_rank(design) == 5


def test_domain_is_split_at_fold_change_breakpoints():
    log_fold_change = np.random.default_rng(0).normal(0, 0.2, 60)
    log_fold_change[20:35] += 1.4
    windows = make_windows(np.r_[0:50, 51:61])  # two domains
    segments = find_segments(windows, log_fold_change, np.full(60, 0.04))
    assert segments.first_rows.tolist() == [0, 20, 35, 50]
    assert (segments.multiplicity_factors[:3] > 10).all()
    assert segments.multiplicity_factors[3] == 1


@given(st.integers(0, 1000), st.integers(1, 1000))
def test_segments_partition_windows_and_span_no_gap(seed, window_count):
    rng = np.random.default_rng(seed)
    follows_gap = rng.random(window_count) < rng.random() ** 3
    windows = make_windows(np.cumsum(1 + follows_gap))
    segments = find_segments(windows, rng.standard_t(2, window_count), rng.uniform(0.1, 2, window_count))
    merged = segments.merge_windows(windows)
    expected_lengths = WINDOW_SIZE * segments.sum_windows(np.ones(window_count))
    np.testing.assert_array_equal(merged.end - merged.start, expected_lengths)
    assert segments.first_rows[0] == 0
    assert (segments.multiplicity_factors >= 1).all()


@needs_shared
def test_fold_changes_of_real_counts_match_ratio_of_scaled_means(tmp_path):
    table = pd.read_table(SHARED / "conditions/brundle_ER_CTCF.counts.tsv")
    counts = table[["1a", "2a", "3a", "1b", "2b", "3b"]]
    is_control_peak = table.set != "ER"
    scale_factors = counts[is_control_peak].sum().mean() / counts[is_control_peak].sum()
    study = run_study_from_counts(
        tmp_path, table.iloc[:, :3], counts, condition=list("aaabbb"), scale_factor=scale_factors.to_numpy()
    )
    changes = table.merge(study.changes.astype({"chrom": str}))
    scaled = counts * scale_factors
    expected = np.log2((scaled.iloc[:, 3:].sum(axis=1) + 0.4) / (scaled.iloc[:, :3].sum(axis=1) + 0.4))
    assert np.corrcoef(changes.log2_fold_change, expected)[0, 1] > 0.98
    assert changes[~is_control_peak].log2_fold_change.median() < -1.4
    assert (changes[is_control_peak].fdr < 0.05).mean() < 0.05


@needs_shared
def test_real_libraries_with_permuted_conditions_have_no_changes(tmp_path):
    rows = [
        (sample, mark, condition, SHARED / f"mouse-cuttag/{sample}.{mark}.bam")
        for sample, condition in zip(["C1", "T2", "C2", "T1"], "aabb", strict=True)
        for mark in ("H3K27me3", "H3K27ac", "H3K4me3")
    ]
    sheet = pd.DataFrame(rows, columns=["sample", "mark", "condition", "reads"])
    changes = run_study(sheet, tmp_path).changes
    assert changes.mark.value_counts().min() > 50
    assert changes.mark.nunique() == 3
    assert (changes.fdr < 0.05).sum() <= 1
