"""Locks and staging directories for runs that share an output directory.

All locks are flock locks, so the kernel releases those of a killed process.
"""

import errno
import fcntl
import os
import shutil
import socket
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName

LOCK_FILE = ".tagclear-lock"
# Some cluster file systems have no locks. A run then proceeds without one.
LOCKING_UNSUPPORTED_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)
# A host removes only its own abandoned directories: a shared file system may hide other hosts' locks.
_HOST_HASH = zlib.crc32(socket.gethostname().encode())
STAGING_PREFIX = f".tagclear-partial-{_HOST_HASH:08x}-"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its lock. Raise TagclearError if another run holds it.

    On exit, remove the lock file, and the directories created here if they are still empty.
    """
    from filelock import FileLock, Timeout

    lock_path = directory / LOCK_FILE
    created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise TagclearError(
            t"another run is writing into {directory}; wait for it, or choose another {OptionName('out')}"
        ) from None
    except OSError as error:
        if error.errno not in LOCKING_UNSUPPORTED_ERRORS:
            raise
    try:
        yield
    finally:
        lock_path.unlink(missing_ok=True)  # before the release; filelock rejects an unlinked inode
        lock.release()
        with suppress(OSError):
            for path in created_directories:
                path.rmdir()


def remove_stale_lock(directory: Path) -> None:
    """Remove the lock file in `directory`, unless a live run holds it."""
    if (directory / LOCK_FILE).exists():
        with suppress(TagclearError, OSError), lock_directory(directory):
            pass


@contextmanager
def create_staging_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a hidden, locked directory in `parent_directory`, and remove it on exit."""
    remove_abandoned_staging(parent_directory)
    staging_directory = parent_directory / f"{STAGING_PREFIX}{uuid.uuid4().hex}"
    staging_directory.mkdir()
    descriptor = os.open(staging_directory, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
        os.close(descriptor)


def remove_abandoned_staging(parent_directory: Path) -> None:
    """Remove the staging directories in `parent_directory` that no live run has locked."""
    for staging_directory in parent_directory.glob(f"{STAGING_PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(staging_directory, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if any(staging_directory.iterdir()):  # an empty one may be about to be locked
                    shutil.rmtree(staging_directory)
            finally:
                os.close(descriptor)
