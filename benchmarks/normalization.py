"""The cases that measure the technical variation that normalization removes, and the changes it retains."""

import sys
from itertools import product

import numpy as np
import pandas as pd

import tagclear
from cases import define_case, print_table
from inputs import prepare_input
from paths import OUTPUT_DIRECTORY, PUBLIC_DATA_DIRECTORY, TEST_HELPER_DIRECTORY, WORK_DIRECTORY
from tagclear.core.genome import Genome
from tagclear.workflows.study.simulated_study import simulate_study

sys.path.append(str(TEST_HELPER_DIRECTORY))
import planted

ROADMAP_DIRECTORY = PUBLIC_DATA_DIRECTORY / "jmnorm/roadmap"
HELA_DIRECTORY = PUBLIC_DATA_DIRECTORY / "jmnorm/hela"
MOUSE_DIRECTORY = PUBLIC_DATA_DIRECTORY / "mouse-cuttag"
# The fractions of the domains that are lost and that are gained, and the number of replicates.
CHANGE_SETTINGS = ((0.1, 0.1, 1), (0.1, 0.1, 2), (0.3, 0.1, 1), (0.6, 0, 2))


@define_case(
    "Every normalization on the Roadmap cell types, then on the HeLa replicates", requires_public_data=True
)
def measure_normalizations():
    """Print the metrics of `compare_normalizations` for the two real data sets."""
    options = {"out": WORK_DIRECTORY / "compared", "force": True, "quiet": True}
    roadmap_samples = sorted(ROADMAP_DIRECTORY.glob("E???.tsv.gz"))
    roadmap = tagclear.compare_normalizations(
        roadmap_samples, ROADMAP_DIRECTORY / "reference.tsv.gz", **options
    )
    print_table(roadmap.metrics, digits=4)
    print()
    groups = {"rep1": "HeLa", "rep2": "HeLa"}
    hela = tagclear.compare_normalizations(sorted(HELA_DIRECTORY.iterdir()), groups=groups, **options)
    print_table(hela.metrics, digits=4)


def _count_mouse_samples(bin_size):
    """Return a bin × mark table for each mouse sample, over the 7 Mb that the libraries cover."""
    starts = np.arange(3_000_000, 10_000_000, bin_size)
    bins = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + bin_size})
    tables = {}
    for sample in ("C1", "C2", "T1", "T2"):
        paths_by_mark = {path.name.split(".")[1]: path for path in MOUSE_DIRECTORY.glob(f"{sample}.*.bam")}
        tables[sample] = tagclear.count_regions(paths_by_mark, bins, quiet=True).table
    return tables


def _compute_replicate_agreement(tables, groups):
    """Return the R², the correlations between replicates, and the fraction of zeros, keyed by column name.

    The replicates of a group `G` of `groups` are `tables["G1"]` and `tables["G2"]`.
    """
    evaluation = tagclear.evaluate_normalization(dict(tables), groups=groups, quiet=True)
    metrics = {"R²": evaluation.metrics.replicate_r2[0]}
    pairs = [(tables[f"{group}1"], tables[f"{group}2"]) for group in set(groups.values())]
    for method in ("Spearman", "Pearson"):
        correlations = [first.corrwith(second, method=method.lower()).mean() for first, second in pairs]
        metrics[method] = np.mean(correlations)
    metrics["zeros"] = np.mean([(table == 0).mean(axis=None) for table in tables.values()])
    return metrics


@define_case(
    "Agreement of real replicates: mouse CUT&Tag in bins, and HeLa; the mean over marks and pairs",
    requires_public_data=True,
)
def measure_replicates():
    """Print the agreement between replicates before normalization, and after each protocol."""
    hela_samples = {
        f"H{number}": pd.read_table(HELA_DIRECTORY / f"rep{number}.tsv.gz", index_col=0) for number in (1, 2)
    }
    data_sets = {
        "HeLa, 1 kb": hela_samples,
        "mouse, 1 kb": _count_mouse_samples(1000),
        "mouse, 5 kb": _count_mouse_samples(5000),
    }
    rows = []
    for label, samples in data_sets.items():
        groups = {sample: sample[0] for sample in samples}
        tables_by_protocol = {
            "input": samples,
            "default": tagclear.normalize_marks(samples, groups=groups, quiet=True),
            "paper": tagclear.normalize_marks(samples, groups=groups, protocol="paper", quiet=True),
        }
        for protocol, tables in tables_by_protocol.items():
            rows.append({"data": label, "protocol": protocol} | _compute_replicate_agreement(tables, groups))
    print_table(pd.DataFrame(rows))


def _normalize_with_each_protocol(samples):
    """Yield a label and the tables of `samples`: first unnormalized, then under each protocol."""
    yield "input", samples
    yield "paper", tagclear.normalize_marks(samples, protocol="paper", quiet=True)
    yield "default", tagclear.normalize_marks(samples, quiet=True)
    yield "with groups", tagclear.normalize_marks(samples, groups=planted.get_conditions(samples), quiet=True)


@define_case(
    "Median log2 change of fivefold lost, unchanged and gained domains: 620,000 bins of RPM, five seeds"
)
def measure_kept_changes():
    """Print the domains' estimated log2 fold changes under each protocol, for each of `CHANGE_SETTINGS`."""
    rows = []
    for (lost_fraction, gained_fraction, replicate_count), seed in product(CHANGE_SETTINGS, range(401, 406)):
        samples, truth = planted.simulate_binned_rpm(
            seed, lost_fraction, gained_fraction, replicates=replicate_count, bins=620_000, efficiency=0.2
        )
        labels = {
            "lost, gained": f"{lost_fraction:.0%}, {gained_fraction:.0%}",
            "replicates": replicate_count,
        }
        for protocol, tables in _normalize_with_each_protocol(samples):
            medians = planted.compute_domain_changes(tables, truth).groupby("change")["found"].median()
            # The medians are sorted by the true change. There are only two if no domain is gained.
            columns = dict(zip(("lost", "unchanged", "gained"), medians, strict=False))
            rows.append(labels | {"values": protocol} | columns)
    means = pd.DataFrame(rows).groupby(["lost, gained", "replicates", "values"], sort=False).mean()
    print_table(means.reset_index(), digits=2)


def _scale_by_true_factors(study):
    """Return the corrected tables of `study`, multiplied by the H3K27me3 libraries' true scale."""
    tables = {}
    for library in study.libraries.query("mark == 'H3K27me3'").itertuples():
        corrected = pd.read_table(study.folder / f"corrected/{library.sample}.tsv", index_col=0)
        tables[library.sample] = corrected * (library.scale_factor * library.fragments)
    return tables


def _compute_median_error(tables, truth):
    """Return the median absolute error of the domains' log2 fold changes in `tables`."""
    changes = planted.compute_domain_changes(tables, truth)
    return (changes["found"] - changes["change"]).abs().median()


@define_case("`run` with 60% of H3K27me3 domains down fourfold: the median error of a domain's log2 change")
def measure_study_changes():
    """Print the error of a study with and without scale factors, and that of exact scaling."""
    genome = Genome({f"chr{number}": 40_000_000 for number in (1, 2, 3)})
    rows = []
    for seed in range(411, 416):
        simulation = simulate_study(loss=4, seed=seed, genome=genome, depleted_fraction=0.6)
        input_directory = prepare_input(f"loss-{seed}", simulation.save)
        full_sheet = pd.read_table(input_directory / "sheet.tsv")
        sheet_path = input_directory / "variant.csv"
        row = {"seed": seed}
        for label, sheet in (
            ("with factors", full_sheet),
            ("without", full_sheet.drop(columns="scale_factor")),
        ):
            sheet.to_csv(sheet_path, index=False)
            study = tagclear.run_study(sheet_path, OUTPUT_DIRECTORY / "study", force=True, quiet=True)
            truth = planted.find_study_domains(input_directory, study.folder / "regions.bed")
            row[label] = _compute_median_error(study.normalized, truth)
            if "scale_factor" in sheet:
                row["exact scaling"] = _compute_median_error(_scale_by_true_factors(study), truth)
        rows.append(row)
    print_table(pd.DataFrame(rows), digits=2)


CASES = [measure_normalizations, measure_replicates, measure_kept_changes, measure_study_changes]
