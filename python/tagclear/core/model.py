"""The PATTY model type, and the geometry and scale of its features."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

STEP_SIZE = 10  # the width of one feature, in bp
STEPS_PER_WINDOW = 100  # the number of features per channel
WINDOW_SIZE = STEP_SIZE * STEPS_PER_WINDOW  # in bp
HUMAN_GENOME_SIZE = 3_100_000_000  # in bp
CHANNELS = ("cuttag", "atac", "igg", "sequence")
TREE_FAMILIES = ("forest", "boosting")
NETWORK_FAMILIES = ("cnn", "mlp", "lstm", "gru")
MIN_RECOMMENDED_ATAC_DEPTH = 2_000_000  # the ATAC depth below which a library is reported as shallow
BIAS_SCORE_THRESHOLD = 0.5  # the score below which a bin's reads count as bias

# Features are rescaled only if the genome size differs from that in training by more than this factor.
_MAX_UNSCALED_SIZE_RATIO = 2


@dataclass(frozen=True)
class Model:
    """A model that scores a bin from each channel's mean RPM in the 100 steps of the bin's window.

    Attributes
    ----------
    mark, family, source : str
        The mark that the model was trained for, the model type, and where the model was loaded from.
    weights : dict
        The coefficients of each channel, for a model that is linear in the reads and uses the fast path.
    inputs, parameters
        The channel names and the parameter arrays of a nonlinear model.
    intercept, genome_size, provenance, sha256
        The intercept, the training genome's size in bp, the training metadata, and the file's checksum.
    """

    mark: str
    weights: dict[str, np.ndarray] = field(repr=False)
    intercept: float
    genome_size: int = HUMAN_GENOME_SIZE
    provenance: dict[str, Any] = field(default_factory=dict)
    source: str = "in memory"
    sha256: str | None = None
    family: str = "logistic"
    inputs: tuple[str, ...] = ()
    parameters: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the input channels."""
        return tuple(self.weights) or self.inputs

    def to_summary(self) -> dict[str, Any]:
        """Return the model's entry in summary.json."""
        return {
            "source": self.source,
            "mark": self.mark,
            "family": self.family,
            "sha256": self.sha256,
            "trained_on": self.provenance.get("trained_on"),
        }


def compute_genome_size_ratio(span: int, genome_size: int) -> float:
    """Return the factor that scales the RPM of reads spanning `span` bp to the training `genome_size`."""
    ratio = span / genome_size
    is_rescaled = 0 < ratio < 1 / _MAX_UNSCALED_SIZE_RATIO or ratio > _MAX_UNSCALED_SIZE_RATIO
    return ratio if is_rescaled else 1.0


def apply_logistic_function(logit: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + exp(−`logit`)), computed in place in `logit`."""
    np.negative(logit, out=logit)
    with np.errstate(over="ignore"):
        np.exp(logit, out=logit)
    logit += 1
    return np.reciprocal(logit, out=logit)
