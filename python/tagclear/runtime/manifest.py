"""The manifest of an output directory, which distinguishes tagclear's files from the user's."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

SUMMARY_FILE = "summary.json"
# A copy of the summary. It exists while files are moved or removed, and always in a study's directories.
MANIFEST_FILE = ".tagclear-receipt.json"
CACHE_FILE = "cache.npz"
CHECKSUM_BLOCK_BYTES = 1 << 20


def compute_checksum(path: Path) -> str:
    """Return the CRC-32 of the file `path`, as eight hexadecimal digits."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(CHECKSUM_BLOCK_BYTES):
            value = crc32(block, value)
    return f"{value:08x}"


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty dict if the file is missing or holds anything else."""
    with suppress(OSError, ValueError, RecursionError):
        content = json.loads(path.read_bytes()) if path.is_file() else None
        if isinstance(content, dict):
            return content
    return {}


class OutputManifest:
    """The files that the last run wrote into a directory, with their sizes and checksums.

    It lists no files if the directory's summary is missing, corrupt or written by another program.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / SUMMARY_FILE
        self.summary: dict[str, Any] = {}
        for path in (directory / MANIFEST_FILE, directory / SUMMARY_FILE):
            content = read_json_object(path)
            if isinstance(content.get("outputs"), dict) and isinstance(content.get("checksums", {}), dict):
                self.path = path
                self.summary = content
                break
        self.command = content.get("command")
        self.sizes: dict[str, int] = self.summary.get("outputs", {})

    def is_unchanged(self, name: str, quick: bool = False) -> bool:
        """Return True if the file `name` has its recorded size and checksum.

        With `quick`, a file that is older than the manifest is not read. Where the manifest has no
        checksum, as in the first release, the modification time decides.
        """
        path = self.directory / name
        expected_checksum = self.summary.get("checksums", {}).get(name)
        with suppress(OSError, ValueError):
            status = path.stat()
            if status.st_size != self.sizes.get(name) or path.is_symlink() or not path.is_file():
                return False
            age_ns = self.path.stat().st_mtime_ns - status.st_mtime_ns
            if expected_checksum is None:
                return age_ns >= 0
            return (quick and age_ns > 0) or compute_checksum(path) == expected_checksum
        return False

    def is_managed(self, name: str, quick: bool = False) -> bool:
        """Return True if replacing the file `name` loses no user data. A cache holds none."""
        if name == SUMMARY_FILE:
            return bool(self.summary) and self._read_summary_text() in ("{}", str(self.summary))
        return name in self.sizes and (name == CACHE_FILE or self.is_unchanged(name, quick))

    def get_completed_summary(self, key: str) -> dict[str, Any]:
        """Return the summary of a study step that completed with `key` and whose files are unchanged.

        Return an empty dict otherwise.
        """
        is_complete = (
            self.path.name == MANIFEST_FILE
            and self.summary.get("key") == key
            and self._read_summary_text() == str(self.summary)
            and all(self.is_unchanged(name, quick=True) for name in self.sizes)
        )
        return self.summary if is_complete else {}

    def _read_summary_text(self) -> str:
        """Return the content of summary.json as a string, in which NaN compares equal to NaN."""
        return str(read_json_object(self.directory / SUMMARY_FILE))
