"""The cases that measure how much bias the correction removes, and how much signal it retains."""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import tagclear
from cases import define_case, print_table
from paths import PUBLIC_DATA_DIRECTORY, TEST_HELPER_DIRECTORY
from tagclear.core.coverage import average_track_by_region
from tagclear.core.genome import Genome
from tagclear.core.reads import READ_LENGTH
from tagclear.io.tables.regions import read_regions
from tagclear.methods.simulation import confounders
from tagclear.options.reads import ReadOptions
from tagclear.preprocessing.loading import Loader
from tagclear.runtime.run import Run
from tagclear.workflows.simulate.api import make_fragment_frame

sys.path.append(str(TEST_HELPER_DIRECTORY))
import scenario_measures

CHROM_SIZES = {"chr1": 240_000_000, "chr2": 160_000_000}
GENOME_SIZE = sum(CHROM_SIZES.values())
HUMAN_GENOME_MEGABASES = 3100
SEEDS = range(701, 706)
MARKS = ("H3K27me3", "H3K27ac", "H3K4me3")
DEPTHS_IN_MILLIONS = (3, 10)
SIMULATION_OPTIONS = {"genome": CHROM_SIZES, "quiet": True}

# The mark, the scenario, the bias as a multiple of the paper's, and the depth in millions of fragments.
SCENARIO_SETTINGS = (
    ("H3K27me3", "nucleosomes", 2, 10),
    ("H3K27me3", "nucleosomes", 1, 1.5),
    ("H3K27me3", "nucleosomes", 4, 1.5),
    ("H3K27me3", "wide-bias", 4, 10),
    ("H3K27me3", "wide-bias", 4, 1.5),
    ("H3K27ac", "wide-bias", 4, 10),
    ("H3K27ac", "weak-mark", 0, 10),
    ("H3K27ac", "weak-mark", 0, 1.5),
    ("H3K27ac", "weak-mark", 4, 10),
)

# The simulation in which only accessibility changes.
OPENING_SITE_FRACTION = 0.15
OPENING_FOLD_CHANGE = 4
OPENING_BIAS = 8  # as a multiple of the paper's
ATAC_DEPTH_MILLIONS = 50
SITE_WIDTH = 1000  # in bp, which converts a site's mean coverage to a read count

MOUSE_DIRECTORY = PUBLIC_DATA_DIRECTORY / "mouse-cuttag"
MOUSE_SAMPLES = ("C1", "C2", "T1", "T2")
MOUSE_OPTIONS = {"mark": "H3K27me3", "peaks": False, "quiet": True, "genome": {"chr1": 195_471_971}}
MOUSE_COVERED_BINS = slice(15_000, 50_000)  # chr1:3-10 Mb, which the libraries' reads span
SOX17 = pd.DataFrame({"chrom": ["chr1"], "start": [4_490_931], "end": [4_497_354]})
# A bin counts as marked if it is within 2 kb of a 2 kb window with five times the library's mean coverage.
MARKED_MIN_ENRICHMENT = 5
MARKED_WINDOW_BINS = 11
MARKED_DILATION_BINS = 21


def _scale_depth(depth_millions):
    """Return the fragment count on this genome with the coverage of `depth_millions` on a human genome."""
    return round(depth_millions * GENOME_SIZE / HUMAN_GENOME_MEGABASES)


def _average_by_region(result, track, regions):
    """Return the mean of `track`, which is on the grid of `result`, in each of `regions`."""
    grid = result.correction.grid
    return average_track_by_region(track, grid, read_regions(regions).map_to_genome(grid.genome))


def _format_mean_and_range(values):
    """Return "mean (minimum–maximum)" of `values`, or an empty string if all are missing."""
    if values.isna().all():
        return ""
    return f"{values.mean():.2f} ({values.min():.2f}–{values.max():.2f})"


def _evaluate_correction(simulation, mark, options):
    """Correct `simulation` with `options`, and return the errors relative to its ground truth.

    "marked" is the signal at accessible, marked sites divided by the true signal. "left" is the fraction of
    the bias that remains at unmarked sites. Both are ratios of sums over the sites, because a single site
    has too few reads. "covered" is 1 if the estimated interval contains the true bias fraction.
    """
    result = tagclear.correct_bulk(
        simulation["cuttag"], mark=mark, peaks=False, keep_duplicates=True, **options, **SIMULATION_OPTIONS
    )
    raw = result.get_track("cuttag")
    corrected = result.get_track("corrected")
    metrics = {"reads kept": corrected.sum(dtype=float) / raw.sum(dtype=float)}
    bias_fraction = len(simulation["bias"]) / len(simulation["cuttag"])
    if bias_fraction == 0:
        return metrics

    def sum_at_sites(track, sites_name):
        return _average_by_region(result, track, simulation[sites_name]).sum()

    bias_result = tagclear.call_peaks(simulation["bias"], keep_duplicates=True, **SIMULATION_OPTIONS)
    true_bias = bias_fraction * bias_result.get_track("cuttag")
    true_signal = raw - true_bias
    for prefix, track in (("", corrected), ("uncorrected ", raw)):
        metrics[f"{prefix}marked"] = sum_at_sites(track, "open_marked") / sum_at_sites(
            true_signal, "open_marked"
        )
        residual_bias = sum_at_sites(track, "bias_only") - sum_at_sites(true_signal, "bias_only")
        metrics[f"{prefix}left"] = residual_bias / sum_at_sites(true_bias, "bias_only")
    estimate = result.summary["bias"]
    if estimate and estimate["share"] is not None:
        metrics["covered"] = float(estimate["low"] <= bias_fraction <= estimate["high"])
    return metrics


def _make_correction_options(simulation, mark, simulation_options):
    """Return the options of `correct_bulk` for each method that applies to `mark`, keyed by its label."""
    options = {
        "ATAC": {"atac": simulation["atac"]},
        "site list": {"openness": pd.concat([simulation["open_marked"], simulation["bias_only"]])},
        "IgG": {"openness": simulation["igg"]},
    }
    if mark == "H3K27me3":
        active_libraries = [
            tagclear.simulate_bulk(active_mark, **simulation_options)["cuttag"]
            for active_mark in ("H3K27ac", "H3K4me3")
        ]
        options["active marks"] = {"openness": active_libraries}
    if mark != "H3K4me3":  # which has no PATTY model
        options["score"] = {"atac": simulation["atac"], "correction": "score"}
    return options


@define_case("Signal at open, marked sites over the truth, and the bias left at unmarked ones (simulated)")
def measure_bias_removed():
    """Print each method's errors in biased libraries, and the reads that it retains in unbiased ones."""
    rows = []
    for mark, bias, depth_millions, seed in product(MARKS, (0, 2, 8), DEPTHS_IN_MILLIONS, SEEDS):
        simulation_options = {"cuttag_fragments": _scale_depth(depth_millions), "bias": bias, "seed": seed}
        simulation_options |= SIMULATION_OPTIONS
        simulation = tagclear.simulate_bulk(mark, **simulation_options)
        for method, options in _make_correction_options(simulation, mark, simulation_options).items():
            labels = {"mark": mark, "bias": bias, "fragments": f"{depth_millions}M", "by": method}
            rows.append(labels | _evaluate_correction(simulation, mark, options))
    results = pd.DataFrame(rows)

    aggregations = {
        "marked": _format_mean_and_range,
        "left": _format_mean_and_range,
        "uncorrected marked": "mean",
        "covered": "mean",
    }
    biased = results[results.bias > 0]
    summary = biased.groupby(["mark", "by", "bias", "fragments"], sort=False).agg(aggregations)
    print_table(summary.sort_index(level=["mark", "by"], sort_remaining=False).reset_index())
    unbiased = results[results.bias == 0]
    print_table(unbiased.groupby(["mark", "by"])["reads kept"].min().reset_index())


@define_case("Scenarios that the model does not assume, corrected with ATAC on 400 Mb (simulated)")
def measure_bias_scenarios():
    """Print the residual bias and the retained signal for each of `SCENARIO_SETTINGS`."""
    rows = []
    for (mark, scenario, bias, depth_millions), seed in product(SCENARIO_SETTINGS, SEEDS):
        labels = {"mark": mark, "scenario": scenario, "bias": bias, "fragments": f"{depth_millions}M"}
        metrics = scenario_measures.measure_correction(
            mark, scenario, bias, GENOME_SIZE, depth_millions, seed
        )
        rows.append(labels | metrics)
    aggregations = {
        "bias left": _format_mean_and_range,
        "signal kept": _format_mean_and_range,
        "subtracted": "mean",
        "covered": "mean",
    }
    groups = pd.DataFrame(rows).groupby(["mark", "scenario", "bias", "fragments"], sort=False)
    print_table(groups.agg(aggregations).reset_index())


def _simulate_libraries(genome, epigenome, mark, depth_millions, rng):
    """Return the fragment tables of a biased CUT&Tag library and of an ATAC library of `epigenome`."""
    sources = (
        epigenome.make_background_sources(mark)
        + epigenome.make_signal_sources(mark)
        + epigenome.draw_bias_sources(mark, OPENING_BIAS, rng)
    )
    cuttag = confounders.draw_fragments_with_near_duplicates(
        sources, genome, _scale_depth(depth_millions), rng
    )
    atac = confounders.draw_fragments_with_near_duplicates(
        epigenome.make_atac_sources(), genome, _scale_depth(ATAC_DEPTH_MILLIONS), rng, is_atac=True
    )
    return make_fragment_frame(genome, cuttag), make_fragment_frame(genome, atac)


def _compute_log_counts(cuttag, atac, mark, sites):
    """Return log2(read count + 1) at each of `sites`, keyed by the correction ("none" for raw counts)."""
    corrections = ("fitted",) if mark == "H3K4me3" else ("fitted", "score")
    coverage_per_read = 1e6 / len(cuttag) * READ_LENGTH / SITE_WIDTH
    log_counts = {}
    for correction in corrections:
        result = tagclear.correct_bulk(
            cuttag, atac, mark, correction=correction, peaks=False, **SIMULATION_OPTIONS
        )
        for label, track_name in ((correction, "corrected"), ("none", "cuttag")):
            coverage = average_track_by_region(result.get_track(track_name), result.correction.grid, sites)
            log_counts[label] = np.log2(coverage / coverage_per_read + 1)
    return log_counts


def _select_largest_magnitude(values):
    return values.iloc[values.abs().fillna(0).argmax()]


@define_case("log2 change at the sites that only open fourfold: the median, in the worst of ten simulations")
def measure_accessibility_alone():
    """Print the spurious log2 fold change at sites whose accessibility changes while their mark does not."""
    genome = Genome(CHROM_SIZES)
    rows = []
    for mark, depth_millions, seed in product(MARKS, DEPTHS_IN_MILLIONS, SEEDS):
        rng = np.random.default_rng(seed)
        control = confounders.make_epigenome(genome, rng)
        landscape = control.landscape
        is_opening = rng.random(len(landscape.site_type)) < OPENING_SITE_FRACTION
        accessibility = landscape.accessibility * np.where(is_opening, OPENING_FOLD_CHANGE, 1)
        treated = replace(control, landscape=replace(landscape, accessibility=accessibility))
        sites = landscape.make_site_intervals(is_opening)

        cuttag, atac = _simulate_libraries(genome, control, mark, depth_millions, rng)
        control_log_counts = _compute_log_counts(cuttag, atac, mark, sites)
        cuttag, atac = _simulate_libraries(genome, treated, mark, depth_millions, rng)
        treated_log_counts = _compute_log_counts(cuttag, atac, mark, sites)

        is_marked = control.has_mark(mark)[is_opening]
        for label, is_selected in (("marked", is_marked), ("unmarked", ~is_marked)):
            row = {"mark": mark, "sites": label}
            for correction in control_log_counts:
                log_changes = treated_log_counts[correction] - control_log_counts[correction]
                row[correction] = np.median(log_changes[is_selected])
            rows.append(row)
    worst_changes = pd.DataFrame(rows).groupby(["mark", "sites"]).agg(_select_largest_magnitude)
    print_table(worst_changes.reset_index())


def _read_mouse_fragments(sample, mark):
    """Return the filtered fragments of one mouse library, which all lie on chr1."""
    run = Run.for_subtask("", 1)
    loader = Loader.from_read_options(ReadOptions(), "auto", None, None, run)
    reads = loader.load_reads({"CUT&Tag": MOUSE_DIRECTORY / f"{sample}.{mark}.bam"}, run)
    fragments_by_chrom = {}
    reads["CUT&Tag"].scan_chromosomes(fragments_by_chrom.__setitem__, 1)
    (fragments,) = fragments_by_chrom.values()
    return pd.DataFrame({"chrom": "chr1", "start": fragments.start, "end": fragments.end})


def _find_marked_bins(coverage):
    """Return True for the bins that are near a window in which `coverage` is enriched."""
    smoothed = np.convolve(coverage, np.ones(MARKED_WINDOW_BINS) / MARKED_WINDOW_BINS, "same")
    is_enriched = smoothed > MARKED_MIN_ENRICHMENT * coverage[MOUSE_COVERED_BINS].mean()
    return np.convolve(is_enriched, np.ones(MARKED_DILATION_BINS), "same") > 0


def _evaluate_contamination(sample, fragments, raw_coverage, contaminant_sample):
    """Add 20% of H3K4me3 fragments to `fragments` as bias, and return the errors after correction.

    The added fragments come from `contaminant_sample`, and the accessibility proxy from `sample`.
    `raw_coverage` is the track of `fragments` alone.
    """
    contaminant = _read_mouse_fragments(contaminant_sample, "H3K4me3")
    added_fragments = contaminant.sample(len(fragments) // 5, random_state=0)
    mixture = pd.concat([fragments, added_fragments])
    result = tagclear.correct_bulk(
        mixture, openness=MOUSE_DIRECTORY / f"{sample}.H3K4me3.bam", **MOUSE_OPTIONS
    )
    true_signal = raw_coverage * len(fragments) / result.summary["cuttag"]["kept"]
    added_bias = result.get_track("cuttag") - true_signal
    residual_bias = result.get_track("corrected") - true_signal
    is_marked = _find_marked_bins(raw_coverage)
    return {
        "added, left at unmarked": residual_bias[~is_marked].sum() / added_bias[~is_marked].sum(),
        "marked, over the truth": 1 + residual_bias[is_marked].sum() / true_signal[is_marked].sum(),
    }


@define_case(
    "Real mouse H3K27me3, as it is and with a fifth added from an H3K4me3 library", requires_public_data=True
)
def measure_real_bias():
    """Print the signal retained in each mouse library, and the errors after contaminating it."""
    rows = []
    for sample, next_sample in zip(MOUSE_SAMPLES, np.roll(MOUSE_SAMPLES, -1), strict=True):
        fragments = _read_mouse_fragments(sample, "H3K27me3")
        row = {"library": sample}
        for proxy, file_name in (("H3K4me3", f"{sample}.H3K4me3.bam"), ("brain ATAC", "brain.ATAC.rep1.bam")):
            result = tagclear.correct_bulk(fragments, openness=MOUSE_DIRECTORY / file_name, **MOUSE_OPTIONS)
            raw = result.get_track("cuttag")
            corrected = result.get_track("corrected")
            row[f"kept, by {proxy}"] = corrected.sum() / raw.sum()
            sox17_ratios = _average_by_region(result, corrected, SOX17) / _average_by_region(
                result, raw, SOX17
            )
            row[f"Sox17, by {proxy}"] = sox17_ratios[0]
        rows.append(row | _evaluate_contamination(sample, fragments, raw, next_sample))
    print_table(pd.DataFrame(rows))


CASES = [measure_bias_removed, measure_bias_scenarios, measure_accessibility_alone, measure_real_bias]
