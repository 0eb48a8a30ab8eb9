"""Normalization by Harmony's batch correction, with the target and the reference as the two batches."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd

from tagclear.methods.jmnorm.core import apply_rotation, compute_components
from tagclear.methods.jmnorm.prepare import Preparation, compute_units, to_linear, to_log
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import InstallCommand

REFERENCE_COPIES = 5  # weights the reference five to one, so that the correction mainly moves the target


def make_harmony_transform(
    reference: np.ndarray, preparation: Preparation, seed: int
) -> Callable[[np.ndarray, int], np.ndarray]:
    """Return a function of (values, threads) that normalizes a sample to `reference` (mark, region)."""
    try:
        from harmonypy import run_harmony
    except ImportError:
        raise TagclearError(t"harmony requires the harmony extra: {InstallCommand('harmonypy')}") from None
    logging.getLogger("harmonypy").setLevel(logging.ERROR)
    rotation, reference_components = compute_components(reference, preparation)
    reference_copies = [reference_components] * REFERENCE_COPIES
    units = compute_units(reference, preparation)

    def normalize_values(values: np.ndarray, threads: int) -> np.ndarray:
        region_count = values.shape[1]
        points = np.hstack([apply_rotation(rotation, to_log(values, preparation)), *reference_copies]).T
        batch_sizes = [region_count, len(points) - region_count]
        batches = pd.DataFrame({"batch": np.repeat(["target", "reference"], batch_sizes)})
        result = run_harmony(points, batches, ["batch"], random_state=seed, verbose=False)
        corrected = np.asarray(result.Z_corr, float).T
        # Harmony shifts both batches. Subtracting the reference's shift keeps all targets on one scale.
        reference_shift = corrected[:, region_count:].mean(axis=1) - reference_components.mean(axis=1)
        target_components = np.ascontiguousarray(corrected[:, :region_count] - reference_shift[:, None])
        return to_linear(apply_rotation(rotation.T.copy(), target_components), units)

    return normalize_values
