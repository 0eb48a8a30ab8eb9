"""Provides numba and Matplotlib with cache directories when the user's is read-only, as in a container."""

import os
import stat
import tempfile
from pathlib import Path

CACHE_VARIABLES = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")


def provide_caches() -> None:
    """Set each unset member of `CACHE_VARIABLES` if the user's cache directory is not writable.

    Call this before importing numba or Matplotlib.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    if _is_writable(Path(user_cache).absolute()):
        return
    for name in CACHE_VARIABLES:
        if name not in os.environ:
            os.environ[name] = str(_make_private_directory() / name.casefold())


def _is_writable(directory: Path) -> bool:
    """Return True if `directory`, or else its nearest existing ancestor, is writable."""
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    return os.access(existing, os.W_OK)


def _make_private_directory() -> Path:
    """Return a per-user directory that persists between runs, or a new one if others can access that.

    numba executes what it finds in its cache, so no other user may be able to write there.
    """
    directory = Path(tempfile.gettempdir(), f"tagclear-{os.getuid()}")
    directory.mkdir(stat.S_IRWXU, exist_ok=True)
    status = directory.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return directory if is_private else Path(tempfile.mkdtemp())
