"""Tests of downloading, loading and validating PATTY models."""

import functools
import hashlib
import http.server
import json
import socket
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import tagclear
from support import ROOT, SHARED, needs_shared
from tagclear import TagclearError
from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.io import models


class ModelServer(NamedTuple):
    """The patched model `registry`, and the file that the server returns for H3K27ac."""

    registry: dict
    model_path: Path


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server with a synthetic file in the published layout, and an empty cache."""
    registry = models.read_registry()
    content = bytes(registry["weights_at_byte"]) + np.arange(230.0).tobytes()
    served_directory = tmp_path / "served"
    served_directory.mkdir()
    model_path = served_directory / registry["file"].format(mark="H3K27ac")
    model_path.write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served_directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        registry["url"] = f"http://127.0.0.1:{http_server.server_port}/"
        registry["sha256"]["H3K27ac"] = hashlib.sha256(content).hexdigest()
        monkeypatch.setattr(models, "read_registry", lambda: registry)
        monkeypatch.setenv("TAGCLEAR_MODELS", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield ModelServer(registry, model_path)
        http_server.shutdown()


def test_downloaded_model_is_cached(server):
    assert tagclear.load_model(mark="H3K27ac").weights["atac"][:2].tolist() == [1, 3]
    server.model_path.unlink()
    assert tagclear.load_model(mark="H3K27ac").source == "published"


def test_download_is_retried_after_503_and_file_is_world_readable(server, monkeypatch):
    serve_file = http.server.SimpleHTTPRequestHandler.do_GET
    pending_errors = [503]

    def handle_request(handler):
        if pending_errors:
            handler.send_error(pending_errors.pop())
        else:
            serve_file(handler)

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", handle_request)
    path = models.get_published_path("H3K27ac")
    path.parent.mkdir(0o755)
    assert tagclear.load_model(mark="H3K27ac").source == "published"
    assert not pending_errors
    file_mode = path.stat().st_mode & 0o777
    assert file_mode == path.parent.stat().st_mode & 0o666
    assert file_mode != 0o600


def test_unwritable_cache_directory_is_named_in_error(server, monkeypatch):
    monkeypatch.setattr(models.os, "access", lambda *_: False)  # permissions do not restrict root
    with pytest.raises(TagclearError, match="cache cannot be written"):
        tagclear.load_model(mark="H3K27ac")


def test_download_with_wrong_checksum_is_rejected_and_not_cached(server):
    server.model_path.write_bytes(b"something else")
    with pytest.raises(TagclearError, match="wrong checksum"):
        tagclear.load_model(mark="H3K27ac")
    assert not models.get_published_path("H3K27ac").exists()


def test_download_timeout_suggests_both_alternatives(server, monkeypatch):
    monkeypatch.setattr(models, "_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket:
        server.registry["url"] = f"http://127.0.0.1:{unresponsive_socket.getsockname()[1]}/"
        with pytest.raises(TagclearError, match=r'tagclear models download.*model="builtin"'):
            tagclear.load_model(mark="H3K27ac")


@needs_shared
@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("mark", MARKS_WITH_MODELS)
def test_published_weights_equal_pickled_coefficients(mark):
    import joblib

    model = tagclear.load_model("published", mark)  # verifies the checksum before the file is unpickled
    estimator = joblib.load(SHARED / "published-models" / f"{mark}_LR_CnTATAC_model.joblib")
    interleaved_weights = np.column_stack(list(model.weights.values())).ravel()
    np.testing.assert_array_equal(interleaved_weights, estimator.coef_[0])
    assert model.intercept == estimator.intercept_[0]


def test_retrained_model_agrees_with_builtin_model():
    """Compare predictions rather than weights, because NumPy's random streams may change between versions."""
    from tagclear.methods.patty.predict import make_predictor
    from tagclear.workflows.training.builtin import (
        HELD_OUT_SETTINGS,
        simulate_pooled_windows,
        train_builtin_model,
    )

    builtin_model = tagclear.load_model("builtin", "H3K27me3")
    retrained_model = train_builtin_model("H3K27me3")
    features, _ = simulate_pooled_windows("H3K27me3", HELD_OUT_SETTINGS[::5], seed=9)
    builtin_predictions = make_predictor(builtin_model, 1)(features) >= 0.5
    retrained_predictions = make_predictor(retrained_model, 1)(features) >= 0.5
    assert 0.3 < builtin_predictions.mean() < 0.7
    assert (builtin_predictions == retrained_predictions).mean() > 0.99
    for weights in builtin_model.weights.values():
        np.testing.assert_array_equal(weights, weights[::-1])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format_version": 99}, "newer"),
        ({"bin": 100}, "geometry"),
        ({"weights": {}}, "lacks"),
        ({"intercept": None}, "usable"),
    ],
)
def test_invalid_model_file_is_rejected(write, overrides, message):
    content = json.loads((ROOT / "inst/models/H3K27ac.json").read_text()) | overrides
    with pytest.raises(TagclearError, match=message):
        tagclear.load_model(write("model.json", json.dumps(content)))
