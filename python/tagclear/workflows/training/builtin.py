"""The training of the built-in models on the simulator's ground truth."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from itertools import cycle, product

import numpy as np

from tagclear.core.genome import BIN_SIZE, Genome, Intervals
from tagclear.core.model import BIAS_SCORE_THRESHOLD, HUMAN_GENOME_SIZE, Model
from tagclear.methods.patty.features import WindowFeatureExtractor
from tagclear.methods.patty.predict import make_predictor
from tagclear.methods.simulation.landscape import make_landscape
from tagclear.methods.simulation.libraries import draw_fragments, make_library_sources
from tagclear.workflows.training.logistic import fit_smooth_weights

_CHROMOSOME_SIZE = 30_000_000
_GENOME = Genome({"chr1": _CHROMOSOME_SIZE})

# Per setting, the larger class is truncated to the size of the smaller one, but not below the minimum.
_MAX_BINS_PER_CLASS = 600
_MIN_TRUNCATED_BINS = 20

_TRAINING_SEED = 1
_HELD_OUT_SEED = 2
_WEIGHT_DECIMALS = 6
_METRIC_DECIMALS = 4

LabelledWindows = tuple[dict[str, np.ndarray], np.ndarray]  # features by channel, and boolean labels


@dataclass(frozen=True)
class SimulationSetting:
    """The parameters of one simulated pair of libraries. The field names are keys in the model files.

    Depths are fragment counts on a human genome, `bias` is a multiple of that in the PATTY paper, and
    `domain_size` is a mean in bp.
    """

    cuttag_depth: int
    atac_depth: int
    bias: float
    domain_size: int


def _make_setting_grid(
    cuttag_depths: Iterable[int],
    biases: Iterable[float],
    domain_sizes: Iterable[int],
    atac_depths: Iterable[int],
) -> list[SimulationSetting]:
    """Return every combination of `cuttag_depths`, `biases` and `domain_sizes`, cycling `atac_depths`."""
    combinations = product(cuttag_depths, biases, domain_sizes)
    return [
        SimulationSetting(cuttag_depth, atac_depth, bias, domain_size)
        for (cuttag_depth, bias, domain_size), atac_depth in zip(combinations, cycle(atac_depths))
    ]


TRAINING_SETTINGS = _make_setting_grid(
    # The lowest depth is that of a meta-cell: eleven cells of 5,000 fragments.
    cuttag_depths=(55_000, 500_000, 2_000_000, 10_000_000, 50_000_000),
    biases=(0.5, 2, 8),
    domain_sizes=(10_000, 40_000, 160_000),
    atac_depths=(10_000_000, 50_000_000),
)
HELD_OUT_SETTINGS = _make_setting_grid(
    cuttag_depths=(200_000, 1_000_000, 5_000_000, 25_000_000),
    biases=(1, 4, 12),
    domain_sizes=(20_000, 80_000),
    atac_depths=(5_000_000, 25_000_000, 100_000_000, 25_000_000, 5_000_000),
)


def simulate_labelled_windows(
    mark: str, setting: SimulationSetting, rng: np.random.Generator
) -> LabelledWindows:
    """Return RPM windows at bins with CUT&Tag reads, labelled True if marked and False if bias only."""
    landscape = make_landscape(_GENOME, rng, setting.domain_size)
    genome_fraction = _CHROMOSOME_SIZE / HUMAN_GENOME_SIZE
    cuttag_sources = make_library_sources(landscape, mark, setting.bias)
    atac_sources = make_library_sources(landscape, "ATAC")
    (cuttag,) = draw_fragments(cuttag_sources, _GENOME, round(setting.cuttag_depth * genome_fraction), rng)
    (atac,) = draw_fragments(
        atac_sources, _GENOME, round(setting.atac_depth * genome_fraction), rng, is_atac=True
    )

    nonzero_bins = np.unique(cuttag.compute_centres(_CHROMOSOME_SIZE) // BIN_SIZE)
    marked_bins = _sample_bins(nonzero_bins, landscape.find_marked_regions(mark), rng)
    bias_only_bins = _sample_bins(nonzero_bins, landscape.find_bias_only_regions(mark), rng)
    true_bins = marked_bins[: max(len(bias_only_bins), _MIN_TRUNCATED_BINS)]
    false_bins = bias_only_bins[: max(len(marked_bins), _MIN_TRUNCATED_BINS)]
    bins = np.sort(np.concatenate([true_bins, false_bins]))
    windows = {
        "cuttag": WindowFeatureExtractor(cuttag, _CHROMOSOME_SIZE).compute_features(bins)
        * (1e6 / setting.cuttag_depth),
        "atac": WindowFeatureExtractor(atac, _CHROMOSOME_SIZE).compute_features(bins)
        * (1e6 / setting.atac_depth),
    }
    return windows, np.isin(bins, true_bins)


def _sample_bins(bins: np.ndarray, regions: Intervals, rng: np.random.Generator) -> np.ndarray:
    """Return up to `_MAX_BINS_PER_CLASS` of the `bins` whose centres are in `regions`, in random order."""
    centres = bins * BIN_SIZE + BIN_SIZE // 2
    is_in_region = regions.flag_chrom_overlaps(0, centres, centres + 1)
    return rng.permutation(bins[is_in_region])[:_MAX_BINS_PER_CLASS]


def simulate_pooled_windows(mark: str, settings: list[SimulationSetting], seed: int) -> LabelledWindows:
    """Return the concatenated windows and labels of one simulation of `mark` for each of `settings`."""
    rng = np.random.default_rng(seed)
    simulations = [simulate_labelled_windows(mark, setting, rng) for setting in settings]
    window_blocks, label_blocks = zip(*simulations, strict=True)
    windows = {
        channel: np.vstack([block[channel] for block in window_blocks]) for channel in window_blocks[0]
    }
    return windows, np.concatenate(label_blocks)


def compute_separation_metrics(
    model: Model, windows: dict[str, np.ndarray], labels: np.ndarray
) -> dict[str, float]:
    """Return the AUROC and the balanced accuracy of `model` on `windows` with the true `labels`."""
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    scores = make_predictor(model, 1)(windows)
    metrics = {
        "auroc": roc_auc_score(labels, scores),
        "balanced_accuracy": balanced_accuracy_score(labels, scores >= BIAS_SCORE_THRESHOLD),
    }
    return {name: round(float(value), _METRIC_DECIMALS) for name, value in metrics.items()}


def _list_parameter_values(settings: list[SimulationSetting]) -> dict[str, list[float]]:
    """Return the sorted distinct values of each parameter among `settings`."""
    names = [field.name for field in fields(SimulationSetting)]
    return {name: sorted({getattr(setting, name) for setting in settings}) for name in names}


def train_builtin_model(mark: str) -> Model:
    """Return the built-in model for `mark`, with its settings and held-out metrics as provenance."""
    windows, labels = simulate_pooled_windows(mark, TRAINING_SETTINGS, _TRAINING_SEED)
    weights, intercept = fit_smooth_weights(windows, labels)
    rounded_weights = {channel: values.round(_WEIGHT_DECIMALS) for channel, values in weights.items()}
    model = Model(mark, rounded_weights, round(intercept, _WEIGHT_DECIMALS))
    model.provenance.update(
        trained_on="simulation",
        validation="No real library has validated this model.",
        labels="the simulator's truth: bins with reads in planted regions, "
        "against those in bias-only open sites",
        windows=len(labels),
        settings=_list_parameter_values(TRAINING_SETTINGS),
        held_out_settings=_list_parameter_values(HELD_OUT_SETTINGS),
        held_out=compute_separation_metrics(
            model, *simulate_pooled_windows(mark, HELD_OUT_SETTINGS, _HELD_OUT_SEED)
        ),
        command="make models",
        numpy=np.__version__,
    )
    return model
