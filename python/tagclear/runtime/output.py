"""Writes an output directory atomically, without overwriting the user's own files."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.locks import create_staging_directory, lock_directory
from tagclear.runtime.manifest import MANIFEST_FILE, SUMMARY_FILE, OutputManifest, compute_checksum
from tagclear.runtime.messages import USE_FORCE, OptionName
from tagclear.runtime.sources import PathLike, expand_path

STUDY_COMMAND = "run"
# A leading dot or dash, control characters, and what Linux, macOS or Windows reserves in a file name.
_UNSAFE_CHARACTERS = re.compile(r'^[.-]|[\x00-\x1f\ufffe\uffff%/\\<>:"|?*]')
_OUT = OptionName("out")


class Output:
    """The files `names` that a command will write. The constructor checks that it may write them.

    `step` is the command of a study or of one of its tasks. Such a step may replace its own earlier files
    without `force`, provided that they are unchanged.
    """

    def __init__(
        self,
        directory: PathLike,
        names: Iterable[str],
        input_paths: Iterable[str | None],
        force: bool,
        step: str | None = None,
    ) -> None:
        self.directory = expand_path(directory)
        self._names = list(names)
        self._force = force
        self._step = step
        self._input_inodes = {_get_inode(expand_path(path)) for path in input_paths if path is not None} - {
            None
        }
        ancestor = self._find_existing_ancestor()
        if not ancestor.is_dir():
            raise TagclearError(f"cannot write into {directory}: {ancestor} is a file")
        if not os.access(ancestor, os.W_OK):
            raise TagclearError(f"cannot write into {directory}: permission denied")
        self._check_conflicts(self._names, OutputManifest(self.directory), quick=True)

    def _find_existing_ancestor(self) -> Path:
        """Return the output directory if it exists, or else its nearest existing ancestor."""
        return next(path for path in (self.directory, *self.directory.absolute().parents) if path.exists())

    def _check_conflicts(self, names: list[str], manifest: OutputManifest, quick: bool) -> None:
        """Raise TagclearError if writing `names` would replace a file that must be kept."""
        if manifest.command == STUDY_COMMAND and self._step != STUDY_COMMAND:
            raise TagclearError(
                t"{self.directory} holds a study; choose another {_OUT}, such as a subdirectory"
            )
        for path in {(self.directory / name).parent for name in names} - {self.directory}:
            if os.path.lexists(path) and not path.is_dir():
                raise TagclearError(f"cannot write into {self.directory}: {path} is a file")

        existing_names = [name for name in (*names, SUMMARY_FILE) if os.path.lexists(self.directory / name)]
        for name in existing_names:
            path = self.directory / name
            if _get_inode(path) in self._input_inodes:
                raise TagclearError(t"the output {path} would replace an input; choose another {_OUT}")
            if path.is_dir():
                raise TagclearError(t"the output {path} is a directory; choose another {_OUT}")
        if self._force or not existing_names:
            return

        if self._step is None or manifest.command != self._step:
            raise TagclearError(
                t"{self.directory} already holds {format_examples(existing_names)}; "
                t"use {USE_FORCE} to replace them"
            )
        unmanaged_names = [name for name in existing_names if not manifest.is_managed(name, quick)]
        if unmanaged_names:
            raise TagclearError(
                t"{self.directory} holds {format_examples(unmanaged_names)}, changed or not written by this "
                t"study. Move them away, or use {USE_FORCE} to replace them"
            )

    @contextmanager
    def stage_files(self, summary: dict[str, Any], kept_names: Collection[str] = ()) -> Iterator[Path]:
        """Yield a staging directory. On success, move its files to the output directory, summary.json last.

        The files in `kept_names` are already in the output directory, and `summary` has their sizes and
        checksums.
        """
        with (
            convert_write_errors(self.directory),
            create_staging_directory(self._find_existing_ancestor()) as staging,
        ):
            yield staging
            names = sorted(str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_file())
            sizes = {name: summary["outputs"][name] for name in kept_names}
            sizes |= {name: (staging / name).stat().st_size for name in names}
            checksums = {name: summary["checksums"][name] for name in kept_names}
            checksums |= {name: compute_checksum(staging / name) for name in names}
            write_json(staging / SUMMARY_FILE, summary | {"outputs": sizes, "checksums": checksums})
            if self._step:
                shutil.copyfile(staging / SUMMARY_FILE, staging / MANIFEST_FILE)
            if not self._try_rename(staging):
                lock = (
                    nullcontext() if self._step == STUDY_COMMAND else lock_directory(self.directory)
                )  # a study holds it
                with lock:
                    self._move_files(staging, names, kept_names, summary.get("command"))

    def _try_rename(self, staging: Path) -> bool:
        """Rename `staging` to the output directory if that does not exist. Return True on success."""
        if not self.directory.exists():
            self.directory.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # another run may have just created the directory
                staging.rename(self.directory)
                return True
        return False

    def _move_files(
        self, staging: Path, names: list[str], kept_names: Collection[str], command: str | None
    ) -> None:
        """Move the files `names` from `staging` into the existing output directory.

        The manifest lists all of tagclear's files at every point, so a rerun can recover from a kill.
        """
        manifest = OutputManifest(self.directory)
        self._check_conflicts(names, manifest, quick=False)  # files may have appeared since the first check
        shutil.copyfile(staging / SUMMARY_FILE, staging / MANIFEST_FILE)
        for name in names:
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        if manifest.command == command:
            self.remove_previous_outputs({*names, *kept_names})
        for name in (SUMMARY_FILE, *names):
            (self.directory / name).unlink(missing_ok=True)
        for name in (MANIFEST_FILE, *names, SUMMARY_FILE):
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(self.directory / name)
        if not self._step:
            (self.directory / MANIFEST_FILE).unlink()

    def remove_previous_outputs(self, excluded_names: Collection[str] = ()) -> list[Path]:
        """Remove the previous run's files other than `excluded_names`, its summary first.

        Return the paths of the files that the user has modified, which are not removed.
        """
        manifest = OutputManifest(self.directory)
        if not manifest.summary or self._step not in (None, manifest.command):
            return []
        manifest.path = manifest.path.replace(self.directory / MANIFEST_FILE)
        (self.directory / SUMMARY_FILE).unlink(missing_ok=True)

        root = self.directory.resolve()
        modified_paths = []
        for name in manifest.sizes:
            path = self.directory / name
            if name in excluded_names or _get_inode(path) in {None, *self._input_inodes}:
                continue
            if path.resolve().is_relative_to(root) and manifest.is_managed(name):
                path.unlink()
                if path.parent != self.directory:
                    with suppress(OSError):
                        path.parent.rmdir()
            elif name not in self._names:
                modified_paths.append(path)
        return modified_paths


@contextmanager
def convert_write_errors(directory: Path) -> Iterator[None]:
    """Convert an OSError in the block to a TagclearError that names `directory`."""
    try:
        yield
    except OSError as error:
        raise TagclearError(f"cannot write into {directory}: {error.strerror or error}") from None


def _get_inode(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of `path`, or None if it does not exist."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def to_json(content: Any) -> str:
    """Return `content` as indented JSON. NumPy values become lists or numbers, and other objects strings."""

    def convert_value(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.dumps(content, indent=2, default=convert_value)


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(to_json(content) + "\n", "utf-8")


def escape_file_name(name: str) -> str:
    """Return `name` with the characters that are unsafe in a file name percent-encoded."""
    return _UNSAFE_CHARACTERS.sub(lambda match: f"%{ord(match[0]):02X}", name)
