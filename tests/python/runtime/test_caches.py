"""Cache directories where the user's is read-only, and the package's files."""

import os
import subprocess
import tempfile

import pytest

from support import ROOT
from tagclear.runtime import caches


@pytest.mark.parametrize("is_world_writable", [False, True])
def test_a_read_only_user_cache_is_replaced_by_a_private_directory(is_world_writable, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"MPLCONFIGDIR": "user-choice", "XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    caches.provide_caches()
    assert "NUMBA_CACHE_DIR" not in os.environ
    default_directory = tmp_path / f"tagclear-{os.getuid()}"
    if is_world_writable:
        default_directory.mkdir()
        default_directory.chmod(0o777)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    caches.provide_caches()
    assert os.environ["MPLCONFIGDIR"] == "user-choice"
    assert os.environ["NUMBA_CACHE_DIR"].startswith(str(tmp_path))
    assert os.environ["NUMBA_CACHE_DIR"].startswith(str(default_directory)) != is_world_writable


def test_the_package_contains_no_symbolic_link():
    links = subprocess.check_output(["find", "inst", "python", "R", "man", "-type", "l"], cwd=ROOT)
    assert not links
