"""The training of a neural network, with Adam on the binary cross-entropy."""

import numpy as np

from tagclear.methods.patty.networks import Network, torch
from tagclear.methods.patty.predict import Features

_BATCH_SIZE = 128
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 1e-4
_MIN_EPOCHS = 8
_MIN_OPTIMIZER_STEPS = 100  # approximate; a small data set gets additional epochs to reach it
_MIN_INPUT_SD = 1e-6  # prevents division by zero for a constant channel


def fit_network(
    family: str, features: Features, labels: np.ndarray, seed: int, threads: int
) -> dict[str, np.ndarray]:
    """Train a network of `family` on `features` and boolean `labels`, and return its state as arrays."""
    torch.set_num_threads(threads)
    epoch_count = max(_MIN_EPOCHS, _MIN_OPTIMIZER_STEPS * _BATCH_SIZE // max(len(labels), _BATCH_SIZE))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = Network(family, tuple(features))
        inputs = network.make_input_tensors(features)
        targets = torch.as_tensor(labels, dtype=torch.float32)
        channel_sd = inputs[0].std(dim=(0, 1)).clamp(min=_MIN_INPUT_SD)
        network.get_buffer("spread").copy_(channel_sd)
        optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
        for _ in range(epoch_count):
            for batch_rows in torch.randperm(len(labels)).split(_BATCH_SIZE):
                optimizer.zero_grad()
                logits = network(*(tensor[batch_rows] for tensor in inputs))
                loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[batch_rows])
                loss.backward()
                optimizer.step()
    return {name: values.numpy() for name, values in network.state_dict().items()}
