"""Simulated changes between conditions, and metrics of their recovery, for tests and benchmarks."""

import numpy as np
import pandas as pd

import tagclear


def simulate_binned_rpm(
    seed, lost=0.1, gained=0.1, fold=5, replicates=1, bins=60_000, reads=1.5, efficiency=0.0
):
    """Return simulated control and treated samples of three marks in 5 kb bins, and the true changes.

    The samples map a name to a table of human-scale RPM with the shape (bin, mark). The truth table has the
    `domain` index and log2 `change` of each mappable bin in an H3K27me3 domain. In the treated condition, the
    fractions `lost` and `gained` of those domains are divided and multiplied by `fold`, respectively.

    Domains differ in strength, 8% of the genome is unmappable, and `reads` is the mean count of a background
    bin. Libraries differ in depth, and in antibody efficiency by a log-normal factor with log SD
    `efficiency`.
    """
    rng = np.random.default_rng(seed)
    segment = np.cumsum(rng.random(bins) < 0.1)
    count = segment[-1] + 1
    state = rng.choice(4, count, p=[0.66, 0.16, 0.08, 0.1])
    strength = rng.lognormal(0, 0.3, count)
    mappable = (rng.random(count) > 0.08)[segment] * rng.lognormal(0, 0.15, bins)
    peaks = (state[segment] == 3) * (rng.random(bins) < 0.4) * rng.lognormal(0, 0.7, bins)
    draw = rng.random(count)
    change = np.select([draw < lost, draw > 1 - gained], [1 / fold, fold], 1)
    ids = pd.Index([f"chr1:{start}-{start + 5000}" for start in range(0, bins * 5000, 5000)], name="region")
    samples = {}
    for condition, factor in (("control", 1), ("treated", change)):
        domains = ((state == 1) * strength * factor)[segment], ((state == 2) * strength)[segment]
        signal = np.array([20 * domains[0], 60 * peaks, 6 * domains[1]])
        for replicate in range(replicates):
            rates = (signal * rng.lognormal(0, efficiency, (3, 1)) + 1) * mappable
            counts = rng.poisson(rates * reads * rng.uniform(0.6, 1.4, (3, 1)))
            rpm = counts / counts.mean(axis=1, keepdims=True) * 146e6 / 3.1e9
            samples[f"{condition}_{replicate + 1}"] = pd.DataFrame(
                rpm.T, ids, ["H3K27me3", "H3K27ac", "H3K9me3"]
            )
    truth = pd.DataFrame({"domain": segment, "change": np.log2(change)[segment]}, ids)
    return samples, truth[(state[segment] == 1) & (mappable > 0)]


def get_conditions(samples):
    """Return a mapping from each sample name to its condition, which is the prefix before "_"."""
    return {name: name.split("_")[0] for name in samples}


def compute_domain_changes(samples, truth):
    """Return each domain's true (`change`) and estimated (`found`) log2 ratio of treated to control."""
    values = pd.DataFrame({name: table.H3K27me3[truth.index] for name, table in samples.items()})
    sums = values.T.groupby(get_conditions(samples)).mean().T.groupby(truth.domain).sum() + 1e-9
    return pd.DataFrame(
        {"change": truth.groupby("domain").change.first(), "found": np.log2(sums.treated / sums.control)}
    )


def find_study_domains(inputs, regions):
    """Return the `domain` index and true log2 `change` of the `regions` inside an H3K27me3 domain.

    `inputs` is the directory of a simulated study. A region is included only if it lies within one domain in
    both conditions, and entirely inside or outside the lost intervals.
    """

    def compute_overlap(name):
        """Return the fraction of each region that the intervals of the truth file `name` cover."""
        steps = pd.read_csv(inputs / f"truth/{name}.bed", sep="\t", header=None).assign(value=0.5)
        return tagclear.count_regions({"x": steps}, regions, format="bedgraph", quiet=True).table.x * 2

    control = pd.read_csv(inputs / "truth/control_H3K27me3.bed", sep="\t", header=None)
    numbered = control.assign(value=np.arange(len(control)) + 0.5)
    domain = tagclear.count_regions({"x": numbered}, regions, format="bedgraph", quiet=True).table.x
    lost = compute_overlap("lost")
    is_contained = (compute_overlap("control_H3K27me3") == 1) & (compute_overlap("treated_H3K27me3") == 1)
    return pd.DataFrame({"domain": domain // 1, "change": -2 * lost})[
        is_contained & (domain % 1 == 0.5) & lost.isin((0, 1))
    ]
