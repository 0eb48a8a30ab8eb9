"""Checks and preallocates disk space, for libraries that crash when a write fails."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tagclear.runtime.messages import Message, Text
from tagclear.runtime.progress import console

OUT_OF_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_disk_space(directory: Path, byte_count: int, advice: Text) -> None:
    """Raise OSError, ending with `advice`, unless `directory` has `byte_count` bytes free."""
    free_bytes = shutil.disk_usage(directory).free
    if byte_count > free_bytes:
        message = Message(
            t"the output needs {byte_count / 1e6:,.1f} MB, but the disk has {free_bytes / 1e6:,.1f} MB free. "
            t"{advice}"
        )
        raise OSError(message.render(console.interface))


def preallocate_file(path: Path, byte_count: int) -> None:
    """Extend the file `path` by `byte_count` bytes. If preallocation is unsupported, only check for space."""
    if byte_count > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if not hasattr(os, "posix_fallocate"):
        return
    with path.open("a+b") as file:
        try:
            os.posix_fallocate(file.fileno(), file.tell(), byte_count)
        except OSError as error:
            if error.errno in OUT_OF_SPACE_ERRORS:
                raise


@contextmanager
def write_via_memfd(path: Path, byte_count: int) -> Iterator[Path]:
    """Yield a path at which up to `byte_count` bytes can be written without failing.

    On Linux it is an in-memory file, which is copied to `path` on exit. Elsewhere it is `path`, preallocated.
    """
    if not (hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir()):
        preallocate_file(path, byte_count)
        yield path
        return
    with os.fdopen(os.memfd_create(path.suffix), "rb") as memory_file:
        os.ftruncate(memory_file.fileno(), byte_count)  # allocates nothing, but fails above `ulimit -f`
        memory_path = Path(f"/proc/self/fd/{memory_file.fileno()}")
        yield memory_path
        shutil.copyfile(memory_path, path)
