"""Reads and writes models: tagclear's JSON files, and the published PATTY models, which it downloads."""

import base64
import hashlib
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.core.model import CHANNELS, STEP_SIZE, STEPS_PER_WINDOW, TREE_FAMILIES, WINDOW_SIZE, Model
from tagclear.core.reads import READ_LENGTH
from tagclear.options.defaults import FAMILIES
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName, ParameterName
from tagclear.runtime.output import write_json
from tagclear.runtime.resources import find_resource
from tagclear.runtime.sources import expand_path

MODEL_FILE = "model.json"
FORMAT_VERSION = 1

_GEOMETRY = {"bin": BIN_SIZE, "window": WINDOW_SIZE, "step": STEP_SIZE, "read_length": READ_LENGTH}
_DTYPES: dict[str, np.dtype] = {
    "int32": np.dtype("<i4"),
    "float32": np.dtype("<f4"),
    "float64": np.dtype("<f8"),
}

# These bound how long a machine without network access waits for the error message.
_TIMEOUT_SECONDS = 5
_MAX_RETRIES = 2
_READ_WRITE_PERMISSIONS = 0o666
_DOWNLOAD_COMMAND = "`tagclear models download`"  # run on another machine, so the same in every interface
_USE_BUILTIN_MODEL = t"use {OptionName('model', 'builtin')}, which is trained on simulated data"


def write_model(path: Path, model: Model) -> None:
    """Write `model` to `path` as JSON."""
    content = {
        "format": "tagclear model",
        "format_version": FORMAT_VERSION,
        "mark": model.mark,
        **_GEOMETRY,
        "family": model.family,
        "channels": model.channels,
        "genome_size": model.genome_size,
        "provenance": model.provenance,
        "intercept": model.intercept,
        "weights": model.weights,
        "parameters": {name: _encode_array(values) for name, values in model.parameters.items()},
    }
    write_json(path, content)


def read_model(path: Path, source: str) -> Model:
    """Return the validated model in the JSON file at `path`. `source` is its label in summaries."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TagclearError(
            t"{ParameterName('model')} must be published, builtin or a model file; {path}: {error.strerror}"
        ) from None
    try:
        model = _parse_model(data, source)
        _validate_model(model)
    except (ValueError, KeyError, TypeError, IndexError, OverflowError, RecursionError) as error:
        problem = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise TagclearError(f"{path} is not a usable tagclear model: {problem}") from None
    return model


def _parse_model(data: bytes, source: str) -> Model:
    """Return the model in the JSON document `data`, after checking its format version and geometry."""
    content = json.loads(data)
    version = content["format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"format_version is {version}, which is newer than the supported {FORMAT_VERSION}. "
            "Upgrade tagclear"
        )
    geometry = {key: content[key] for key in _GEOMETRY}
    if geometry != _GEOMETRY:
        raise ValueError(f"its geometry is {geometry}; expected {_GEOMETRY}")
    encoded_parameters = dict(content.get("parameters") or {})
    weights = {}
    if not encoded_parameters:
        for channel in content["channels"]:
            weights[channel] = np.array(content["weights"][channel], float).reshape(STEPS_PER_WINDOW)
    return Model(
        str(content["mark"]),
        weights,
        float(content["intercept"]),
        int(content["genome_size"]),
        dict(content["provenance"]),
        source,
        hashlib.sha256(data).hexdigest(),
        content["family"],
        tuple(content["channels"]),
        {name: _decode_array(encoded) for name, encoded in encoded_parameters.items()},
    )


def _encode_array(values: np.ndarray) -> dict[str, Any]:
    """Return the dtype name, the shape and the base64-encoded bytes of `values`."""
    dtype_name = next(name for name, dtype in _DTYPES.items() if values.dtype == dtype)
    return {"type": dtype_name, "shape": values.shape, "base64": base64.b64encode(values.tobytes()).decode()}


def _decode_array(encoded: dict[str, Any]) -> np.ndarray:
    """Return the writable array that `_encode_array` serialized."""
    values = np.frombuffer(base64.b64decode(encoded["base64"]), _DTYPES[encoded["type"]])
    return values.reshape(encoded["shape"]).copy()


def _validate_model(model: Model) -> None:
    """Raise ValueError if the fields of `model` are invalid or inconsistent."""
    if "cuttag" not in model.channels or not set(model.channels) <= set(CHANNELS):
        raise ValueError(
            f"its channels must be cuttag and any of {', '.join(CHANNELS[1:])}; got {list(model.channels)}"
        )
    if "sequence" in model.weights:
        raise ValueError("the sequence channel requires parameters, but the file has only weights")
    if model.family not in FAMILIES:
        raise ValueError(f"its family must be one of {', '.join(FAMILIES)}; got {model.family!r}")
    if model.weights and model.family != "logistic":
        raise ValueError(f"the family {model.family} requires parameters, but the file has only weights")
    if model.genome_size < 1:
        raise ValueError(f"its genome_size must be positive; got {model.genome_size}")
    if not math.isfinite(model.intercept):
        raise ValueError(f"its intercept must be finite; got {model.intercept}")

    arrays = model.weights or model.parameters
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise ValueError(f"its array {name} contains NaN or infinity")

    feature_counts = {
        channel: 4 * BIN_SIZE if channel == "sequence" else STEPS_PER_WINDOW for channel in model.channels
    }
    if model.family == "logistic":
        for channel, count in feature_counts.items():
            shape = arrays[channel].shape
            if shape != (count,):
                raise ValueError(f"the weights of {channel} have the shape {shape}; expected ({count},)")
    if model.family in TREE_FAMILIES and not _has_valid_trees(model, sum(feature_counts.values())):
        raise ValueError("its trees are damaged: roots, links or numbers has an invalid shape or index")


def _has_valid_trees(model: Model, feature_count: int) -> bool:
    """Return True if traversal of the trees terminates and stays in bounds. The kernel checks neither."""
    roots = model.parameters["roots"]
    links = model.parameters["links"]
    node_values = model.parameters["numbers"]
    split_features = links[:, 0]
    children = links[:, 1:]
    internal_nodes = np.flatnonzero(split_features >= 0)
    return bool(
        roots.dtype == links.dtype == np.int32
        and roots.ndim == node_values.ndim == 1
        and links.shape == (len(node_values), 3)
        and roots.min() >= 0
        and max(roots.max(), children.max()) < len(links)
        and (children[internal_nodes] > internal_nodes[:, None]).all()
        and split_features.max() < feature_count
    )


def read_builtin_model(mark: str) -> Model:
    """Return the model for `mark` that is bundled with the package."""
    return read_model(find_resource("models") / f"{mark}.json", "builtin")


def read_registry() -> dict[str, Any]:
    """Return the URL, file name pattern, checksums and byte offsets of the published models."""
    return dict(json.loads((find_resource("models") / "registry.json").read_bytes()))


def get_published_path(mark: str) -> Path:
    """Return the path of the published model for `mark`, in TAGCLEAR_MODELS or else the user's cache."""
    directory = os.environ.get("TAGCLEAR_MODELS")
    if not directory:
        from platformdirs import user_cache_dir

        directory = user_cache_dir("tagclear")
    return expand_path(directory) / str(read_registry()["file"]).format(mark=mark)


def is_downloaded(mark: str) -> bool:
    """Return True if the published model for `mark` is on disk and matches its checksum."""
    path = get_published_path(mark)
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == read_registry()["sha256"][mark]


def _download_model(mark: str) -> None:
    """Download the published model for `mark`, and verify its checksum."""
    import pooch

    path = get_published_path(mark)
    catalog = read_registry()
    problem = "does not match its checksum" if path.exists() else "is missing"
    pooch.get_logger().setLevel("ERROR")
    existing_ancestor = next(directory for directory in path.absolute().parents if directory.exists())
    if not os.access(existing_ancestor, os.W_OK):
        raise TagclearError(
            t"the published {mark} model {problem}, and {path.parent} cannot be written. Set TAGCLEAR_MODELS "
            t"to a directory that is writable or that contains the models; or {_USE_BUILTIN_MODEL}."
        )
    try:
        checksums = {path.name: catalog["sha256"][mark]}
        cache = pooch.create(path.parent, catalog["url"], registry=checksums, retry_if_failed=_MAX_RETRIES)
        cache.fetch(path.name, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
        # Let all users who can read the directory read the file too.
        path.chmod(path.parent.stat().st_mode & _READ_WRITE_PERMISSIONS)
    except (OSError, ValueError) as error:
        cause = "the download has a wrong checksum" if "hash" in str(error) else type(error).__name__
        raise TagclearError(
            t"the published {mark} model ({path}) {problem}, and could not be downloaded ({cause}). Either "
            t"run {_DOWNLOAD_COMMAND} on a machine with network access, copy its model directory here and "
            t"set TAGCLEAR_MODELS to that path; or {_USE_BUILTIN_MODEL}."
        ) from None


def read_published_model(mark: str) -> Model:
    """Return the published PATTY model for `mark`, downloading it if necessary.

    The file is a pickle, but is never unpickled: its checksum guarantees the byte offsets of its numbers.
    """
    if not is_downloaded(mark):
        _download_model(mark)
    catalog = read_registry()
    data = get_published_path(mark).read_bytes()
    interleaved_weights = np.frombuffer(
        data, "<f8", 2 * STEPS_PER_WINDOW, catalog["weights_at_byte"]
    ).reshape(STEPS_PER_WINDOW, 2)
    weights = {"cuttag": interleaved_weights[:, 0].copy(), "atac": interleaved_weights[:, 1].copy()}
    intercept = float(np.frombuffer(data, "<f8", 1, catalog["intercept_at_byte"])[0])
    provenance = {"trained_on": catalog["trained_on"], "licence": catalog["licence"]}
    checksum = catalog["sha256"][mark]
    return Model(mark, weights, intercept, catalog["genome_size"], provenance, "published", checksum)
