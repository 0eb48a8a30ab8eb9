"""Checks the packages of a Python that an R user chose. It imports only the standard library."""

import re
from importlib.metadata import PackageNotFoundError, version


def find_unmet_requirements(requirements: list[str]) -> list[str]:
    """Return those of `requirements`, each written name>=version, that this Python does not satisfy."""
    unmet = []
    for requirement in requirements:
        name, minimum_version = requirement.split(">=")
        try:
            if _parse_version(version(name)) < _parse_version(minimum_version):
                unmet.append(requirement)
        except PackageNotFoundError:
            unmet.append(requirement)
    return unmet


def _parse_version(text: str) -> list[int]:
    """Return the major, minor and patch numbers of the version `text`."""
    return [int(part) for part in re.findall(r"\d+", text)[:3]]
