"""Locates the data files that ship with the code, in a wheel, a checkout or the installed R package."""

import re
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
_PROJECT_DIRECTORY = _PACKAGE_DIRECTORY.parent.parent
_SEARCH_PATH = (_PACKAGE_DIRECTORY / "bundled", _PROJECT_DIRECTORY, _PROJECT_DIRECTORY / "inst")


def find_resource(name: str) -> Path:
    """Return the path of the bundled file or directory `name`."""
    for directory in _SEARCH_PATH:
        if (directory / name).exists():
            return directory / name
    raise FileNotFoundError(f"{name} is missing from this installation of tagclear; reinstall it")


def read_version() -> str:
    """Return the package version, from the DESCRIPTION file."""
    description = find_resource("DESCRIPTION").read_text("utf-8")
    return re.findall(r"^Version: (\S+)", description, re.MULTILINE)[0]
