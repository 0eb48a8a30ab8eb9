"""Converts the shell's NAME=VALUE and comma-separated arguments to the values that the Python API takes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tagclear.options.normalization import GROUPS, SCALE_FACTORS
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import expand_path, index_by_unique_name, make_default_names


def split_named_file(argument: str) -> tuple[str | None, str]:
    """Return the name and the file of FILE or NAME=FILE. Either part may itself contain "="."""
    splits = [(argument[:index], argument[index + 1 :]) for index, char in enumerate(argument) if char == "="]
    if not splits or Path(argument).exists():
        return None, argument
    return next(((name, file) for name, file in splits if expand_path(file).is_file()), splits[0])


def parse_named_files(arguments: list[str], by_directory: bool = False) -> dict[str, Any]:
    """Return the files of [NAME=]FILE `arguments` by name. See `make_default_names` for the unnamed files."""
    pairs = [split_named_file(argument) for argument in arguments]
    unnamed_files = [file for name, file in pairs if name is None]
    generated_names = iter(make_default_names(list(unnamed_files), by_directory))
    return index_by_unique_name(
        [(next(generated_names) if name is None else name, file) for name, file in pairs]
    )


def parse_sample_files(arguments: list[str]) -> dict[str, Any]:
    """Return single-cell files by sample name. Files with equal names take their directories' names."""
    return parse_named_files(arguments, by_directory=True)


def parse_atac_files(arguments: list[str]) -> list[str] | dict[Any, list[str]]:
    """Return the files of [NAME=]FILE `arguments`: a list if none is named, otherwise lists by name."""
    files_by_name: dict[str | None, list[str]] = {}
    for name, file in map(split_named_file, arguments):
        files_by_name.setdefault(name, []).append(file)
    if None in files_by_name and len(files_by_name) > 1:
        raise TagclearError(
            t"name every {OptionName('atac')} as NAME=FILE, or none; {files_by_name[None][0]} has no name"
        )
    return files_by_name.get(None, files_by_name)


def parse_groups(arguments: list[str]) -> dict[str, str]:
    """Return the group of each sample, from SAMPLE=GROUP `arguments`."""
    groups: dict[str, str] = {}
    for argument in arguments:
        sample, separator, group = argument.rpartition("=")
        if not separator:
            raise TagclearError(t"{GROUPS} takes SAMPLE=GROUP; got {argument!r}")
        if groups.setdefault(sample, group) != group:
            raise TagclearError(t"{GROUPS} puts {sample} in both {groups[sample]} and {group}")
    return groups


def parse_scale_factors(arguments: list[str]) -> dict[str, Any]:
    """Return each sample's factor, from SAMPLE=FACTOR, or its factors by mark, from SAMPLE=MARK:FACTOR."""
    factors: dict[str, Any] = {}
    for argument in arguments:
        sample, _, value = argument.rpartition("=")
        mark, _, number = value.rpartition(":")
        try:
            factor = float(number if sample else "")
        except ValueError:
            raise TagclearError(
                t"{SCALE_FACTORS} takes SAMPLE=FACTOR or SAMPLE=MARK:FACTOR; got {argument!r}"
            ) from None
        previous = factors.get(sample, {})
        is_new_mark = mark and isinstance(previous, dict) and mark not in previous
        if sample in factors and not is_new_mark:
            raise TagclearError(t"{SCALE_FACTORS} {argument} repeats a factor of {sample}")
        factors[sample] = previous | {mark: factor} if mark else factor
    return factors


def parse_marks(argument: str) -> list[str]:
    return argument.split(",")


_SAMPLE_CONVERTERS: dict[str, Callable[[Any], Any]] = {"samples": parse_named_files, "groups": parse_groups}
_CONVERTERS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "correct-cells": {
        "fragments": parse_sample_files,
        "partner": parse_sample_files,
        "atac": parse_atac_files,
    },
    "count": {"inputs": parse_named_files, "atac": parse_atac_files},
    "differential": {"marks": parse_marks},
    "plot": {"marks": parse_marks},
    "normalize": _SAMPLE_CONVERTERS | {"scale_factors": parse_scale_factors},
    "evaluate": _SAMPLE_CONVERTERS,
    "compare": _SAMPLE_CONVERTERS,
}


def convert_arguments(command: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed `arguments` of `command` as keyword arguments of its function."""
    converters = _CONVERTERS.get(command, {})
    if command == "count" and arguments["groups"] is not None:
        converters = converters | {"inputs": parse_sample_files}
    converted = {
        name: convert(arguments[name]) for name, convert in converters.items() if arguments[name] is not None
    }
    return arguments | converted
