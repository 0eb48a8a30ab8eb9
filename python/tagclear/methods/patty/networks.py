"""The four neural networks of the PATTY paper: CNN, MLP, LSTM and GRU."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.core.model import STEPS_PER_WINDOW, Model
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import InstallCommand

try:
    import torch
    from torch import nn
except ImportError:
    raise TagclearError(t"neural networks require the deep extra: {InstallCommand('torch')}") from None

# The architecture. Saved models depend on the layer sizes.
_BRANCH_UNITS = 32  # convolution filters, or recurrent units
_KERNEL_SIZE = 5
_POOL_SIZE = 2
_FIRST_DENSE_UNITS = 128
_SECOND_DENSE_UNITS = 64
_DROPOUT_RATE = 0.3
_BASE_COUNT = 4  # A, C, G and T

_PREDICTION_BATCH_SIZE = 1000  # bounds the memory of the activations


class _InputShape(NamedTuple):
    """The shape of one bin's input to a branch."""

    length: int
    channel_count: int


class _NetworkLayers(NamedTuple):
    """One branch per input, and the head that maps their concatenated outputs to a logit."""

    branches: list[nn.Module]
    head: nn.Module


def _make_cnn_layers(shapes: list[_InputShape]) -> _NetworkLayers:
    branches: list[nn.Module] = [
        nn.Sequential(
            nn.Conv1d(shape.channel_count, _BRANCH_UNITS, _KERNEL_SIZE),
            nn.ReLU(),
            nn.MaxPool1d(_POOL_SIZE),
            nn.Flatten(),
        )
        for shape in shapes
    ]
    feature_count = sum(_BRANCH_UNITS * ((shape.length - _KERNEL_SIZE + 1) // _POOL_SIZE) for shape in shapes)
    head = nn.Sequential(
        nn.Linear(feature_count, _FIRST_DENSE_UNITS),
        nn.ReLU(),
        nn.Dropout(_DROPOUT_RATE),
        nn.Linear(_FIRST_DENSE_UNITS, 1),
    )
    return _NetworkLayers(branches, head)


def _make_mlp_layers(shapes: list[_InputShape]) -> _NetworkLayers:
    feature_count = sum(shape.length * shape.channel_count for shape in shapes)
    head = nn.Sequential(
        nn.Linear(feature_count, _FIRST_DENSE_UNITS),
        nn.ReLU(),
        nn.Linear(_FIRST_DENSE_UNITS, _SECOND_DENSE_UNITS),
        nn.ReLU(),
        nn.Linear(_SECOND_DENSE_UNITS, 1),
    )
    return _NetworkLayers([nn.Flatten() for _ in shapes], head)


def _make_recurrent_layers(shapes: list[_InputShape], family: str) -> _NetworkLayers:
    layer_class = nn.LSTM if family == "lstm" else nn.GRU
    branches: list[nn.Module] = [
        layer_class(shape.channel_count, _BRANCH_UNITS, batch_first=True) for shape in shapes
    ]
    return _NetworkLayers(branches, nn.Sequential(nn.Linear(_BRANCH_UNITS * len(shapes), 1)))


class Network(nn.Module):
    """A network of `family` with one branch for the coverage `channels`, and one for sequence if present.

    The buffer "spread" holds the standard deviation of each coverage channel, by which its input is divided.
    That name, `branches` and `head` are keys in saved models.
    """

    def __init__(self, family: str, channels: tuple[str, ...]) -> None:
        super().__init__()
        self.family = family
        self.coverage_channels = [channel for channel in channels if channel != "sequence"]
        self.has_sequence = "sequence" in channels
        self.register_buffer("spread", torch.ones(len(self.coverage_channels)))
        shapes = [_InputShape(STEPS_PER_WINDOW, len(self.coverage_channels))]
        if self.has_sequence:
            shapes.append(_InputShape(BIN_SIZE, _BASE_COUNT))
        if family == "cnn":
            layers = _make_cnn_layers(shapes)
        elif family == "mlp":
            layers = _make_mlp_layers(shapes)
        else:
            layers = _make_recurrent_layers(shapes, family)
        self.head = layers.head
        self.branches = nn.ModuleList(layers.branches)

    def make_input_tensors(self, features: Mapping[str, np.ndarray]) -> list[torch.Tensor]:
        """Return the input of each branch from `features`, with the shape (bin, position, channel)."""
        arrays = [np.stack([features[channel] for channel in self.coverage_channels], axis=2)]
        if self.has_sequence:
            arrays.append(features["sequence"].reshape(-1, BIN_SIZE, _BASE_COUNT))
        return [torch.as_tensor(array, dtype=torch.float32) for array in arrays]

    def forward(self, signal: torch.Tensor, *sequence: torch.Tensor) -> torch.Tensor:
        """Return one logit per bin, given the input of each branch."""
        inputs = (signal / self.get_buffer("spread"), *sequence)
        outputs = []
        for branch, values in zip(self.branches, inputs, strict=True):
            if self.family in ("lstm", "gru"):
                hidden_states, _ = branch(values)
                outputs.append(hidden_states[:, -1])
            else:
                outputs.append(branch(values.transpose(1, 2)))
        return self.head(torch.cat(outputs, dim=1))[:, 0]


def make_network_predictor(model: Model, threads: int) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
    """Return a function that maps features to one probability per bin, using the network in `model`."""
    torch.set_num_threads(threads)
    network = Network(model.family, model.channels).eval()
    try:
        network.load_state_dict({name: torch.tensor(values) for name, values in model.parameters.items()})
    except RuntimeError:
        raise TagclearError(
            f"{model.source}: the parameter names or shapes do not match a {model.family} network"
        ) from None

    def predict_probabilities(features: Mapping[str, np.ndarray]) -> np.ndarray:
        with torch.no_grad():
            split_inputs = [
                tensor.split(_PREDICTION_BATCH_SIZE) for tensor in network.make_input_tensors(features)
            ]
            logits = [network(*batch) for batch in zip(*split_inputs, strict=True)]
            return torch.cat(logits).sigmoid().numpy()

    return predict_probabilities
