"""Region × mark matrices for several cell types, with technical distortions of a known ground truth."""

import numpy as np

MARK_NAMES = ("ATAC", "H3K27ac", "H3K27me3", "H3K36me3", "H3K4me1", "H3K4me3", "H3K9me3")

# One row per chromatin state: its fraction of the regions, then each mark's enrichment over background.
_STATES = np.array(
    [
        [0.52, 0, 0, 0, 0, 0, 0, 0],  # quiescent
        [0.04, 25, 18, 0, 0, 2, 40, 0],  # active promoter
        [0.02, 6, 0, 10, 0, 5, 10, 0],  # bivalent promoter
        [0.06, 12, 14, 0, 0, 12, 2, 0],  # strong enhancer
        [0.08, 3, 1, 0, 0, 7, 0, 0],  # weak enhancer
        [0.11, 0, 0, 0, 6, 0, 0, 0],  # transcribed
        [0.09, 0, 0, 7, 0, 0, 0, 0],  # Polycomb
        [0.05, 0, 0, 0, 1, 0, 0, 6],  # heterochromatin
        [0.03, 14, 0, 0, 0, 1, 0, 0],  # insulator
    ]
)
_RESAMPLED_FRACTION = 0.15  # of the regions, whose state is drawn again for each cell type

# Biological variation: log-scale standard deviations of log-normal multipliers.
_REGION_LOG_SD = 0.5
_REGION_MARK_LOG_SD = 0.3
_REGION_CELL_TYPE_LOG_SD = 0.2
_BACKGROUND_LOG_SD = 0.25

# Technical variation, per mark and experiment.
_EFFICIENCY_LOG_SD = 0.4
_EXPONENT_LOG_SD = 0.12
_DEPTH_LOG_SD = 0.4
_BACKGROUND_COUNT = 8  # the expected read count of a background region, which sets the sampling noise
_OUTPUT_DECIMALS = 3


def make_mark_names(mark_count: int) -> list[str]:
    """Return `mark_count` names: those in `MARK_NAMES`, followed by "mark8", "mark9" and so on."""
    extra_names = [f"mark{index + 1}" for index in range(len(MARK_NAMES), mark_count)]
    return [*MARK_NAMES, *extra_names][:mark_count]


def draw_true_matrices(
    region_count: int, mark_count: int, cell_type_count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return one matrix of shape (`mark_count`, `region_count`) per cell type, with background near 1."""
    enrichment = np.resize(_STATES[:, 1:].T, (mark_count, len(_STATES)))
    shared_states = _draw_states(region_count, rng)
    region_strength = rng.lognormal(0, _REGION_LOG_SD, region_count)
    strength = region_strength * rng.lognormal(0, _REGION_MARK_LOG_SD, (mark_count, region_count))
    background = rng.lognormal(0, _BACKGROUND_LOG_SD, region_count)
    matrices = []
    for _ in range(cell_type_count):
        is_resampled = rng.random(region_count) < _RESAMPLED_FRACTION
        states = np.where(is_resampled, _draw_states(region_count, rng), shared_states)
        cell_type_noise = rng.lognormal(0, _REGION_CELL_TYPE_LOG_SD, region_count)
        matrices.append(background + enrichment[:, states] * strength * cell_type_noise)
    return matrices


def _draw_states(region_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random row index of `_STATES` for each of `region_count` regions."""
    return rng.choice(len(_STATES), region_count, p=_STATES[:, 0])


def draw_observed_matrix(true_matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one experiment's measurement of `true_matrix`, with the same shape (marks, regions).

    Each mark has a random antibody efficiency, response exponent and depth. Gamma noise is then added.
    """
    shape = (len(true_matrix), 1)
    efficiency = rng.lognormal(0, _EFFICIENCY_LOG_SD, shape)
    exponent = rng.lognormal(0, _EXPONENT_LOG_SD, shape)
    depth = rng.lognormal(0, _DEPTH_LOG_SD, shape)
    # The distortion applies only above background: values below 1 are scaled linearly.
    expected_counts = 1 + efficiency * (np.maximum(true_matrix, 1) ** exponent - 1)
    expected_counts *= _BACKGROUND_COUNT * depth
    expected_counts *= np.minimum(true_matrix, 1)
    return np.round(rng.gamma(expected_counts) / _BACKGROUND_COUNT, _OUTPUT_DECIMALS)
