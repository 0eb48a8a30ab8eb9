"""Hashes of inputs and settings, which determine whether a saved result is up to date."""

import hashlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tagclear.core.genome import Genome
from tagclear.core.model import Model
from tagclear.runtime.output import to_json
from tagclear.runtime.resources import read_version

MODEL_KEY_LENGTH = 16  # hexadecimal digits; the key is an array name in cache.npz


def compute_fingerprint(*values: Any) -> str:
    """Return the SHA-256 digest of `values` and the package version, in hexadecimal.

    A `Path` contributes its name, size and modification time, but not its content.
    """
    serialized = to_json([read_version(), _to_json_value(values)])
    return hashlib.sha256(serialized.encode()).hexdigest()


def compute_model_key(model: Model) -> str:
    """Return a short fingerprint of the parameters of `model`."""
    return compute_fingerprint(model.weights, model.intercept, model.genome_size)[:MODEL_KEY_LENGTH]


def _to_json_value(value: Any) -> Any:
    """Return `value` with its paths, arrays, genomes and dataclasses converted to JSON types."""
    if isinstance(value, Path):
        status = value.stat()
        return [str(value), status.st_size, status.st_mtime_ns]
    if isinstance(value, np.ndarray):
        return hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
    if isinstance(value, Genome):
        return list(value.lengths.items())
    if is_dataclass(value):
        return {field.name: _to_json_value(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return value
