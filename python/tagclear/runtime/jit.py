"""The numba settings that all kernels share."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

int64 = cast(Callable[[Any], int], np.int64)  # widens an integer inside a kernel


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Return `function` compiled by numba, cached on disk and releasing the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
