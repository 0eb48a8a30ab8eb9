"""Access to R's cutreeDynamic, through rpy2 or through the callback that the R package registers."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from shutil import which
from typing import Any

import numpy as np

from tagclear.methods.jmnorm.core import TreeCutter
from tagclear.runtime.resources import find_resource

_registered_cutter: TreeCutter | str | None = None


def register_tree_cutter(cutter: TreeCutter | str) -> None:
    """Register the R package's `cutter`: its function, or the reason why it is unavailable."""
    global _registered_cutter
    _registered_cutter = cutter


def get_tree_cutter() -> TreeCutter | str:
    """Return the tree cutter, or the reason why it is unavailable."""
    return _load_rpy2_cutter() if _registered_cutter is None else _registered_cutter


@contextmanager
def _preserve_process_state() -> Iterator[None]:
    """Restore the SIGINT handler and LD_LIBRARY_PATH on exit, since starting R changes both.

    With R's library path, worker processes could load a different libpython.
    """
    interrupt_handler = signal.getsignal(signal.SIGINT)
    library_path = os.environ.get("LD_LIBRARY_PATH", "")
    try:
        yield
    finally:
        os.environ["LD_LIBRARY_PATH"] = library_path
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupt_handler)


@cache
def _load_rpy2_cutter() -> TreeCutter | str:
    """Start R through rpy2, and return the tree cutter or the reason why it is unavailable."""
    if find_spec("rpy2") is None:
        return "rpy2 is not installed"
    if "R_HOME" not in os.environ and which("R") is None:
        return "R was not found"
    logging.getLogger("rpy2").setLevel(logging.ERROR)
    with _preserve_process_state():
        try:
            from rpy2 import rinterface

            if "rpy2.robjects" not in sys.modules:
                rinterface.initr()
        except Exception as error:  # rpy2 raises several exception types when it cannot load R
            return f"rpy2 could not start R ({error}); with R 4.2, install 'rpy2-rinterface<3.6.6'"
    evaluate_r: Callable[[str], Any] = rinterface.evalr
    if not evaluate_r('requireNamespace("dynamicTreeCut", quietly = TRUE)')[0]:
        return "the R package dynamicTreeCut is not installed"
    source_code = find_resource("R/cut_tree.R").read_text("utf-8")
    r_cut_tree = evaluate_r(f"local({{\n{source_code}\n}})")

    def to_r_matrix(values: np.ndarray) -> object:
        vector = rinterface.FloatSexpVector.from_memoryview(values.astype(float).ravel("F").data)
        return rinterface.baseenv["matrix"](vector, len(values))

    def cut_tree(merge: np.ndarray, height: np.ndarray, points: np.ndarray, min_cluster_size: int) -> int:
        result = r_cut_tree(to_r_matrix(merge), to_r_matrix(height), to_r_matrix(points), min_cluster_size)
        return int(result[0])

    return cut_tree
