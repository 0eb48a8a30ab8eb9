"""The types of inputs (paths, DataFrames, BedTools), and their paths and names."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import AS_NAMED_FILES

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame, Series
    from pybedtools import BedTool

PathLike = str | os.PathLike[str]
Table = Union[PathLike, "DataFrame"]
Source = Union[Table, "BedTool", "CellSubset"]  # of reads, a track or regions
Sources = Source | Sequence[Source]
NamedSources = Sources | Mapping[str, Sources]
Names = Union[Table, Sequence[str], "AnnData"]  # of cells or genes
ByCell = Union[Table, "Series", Mapping[str, object]]  # one value per cell name


def expand_path(path: PathLike) -> Path:
    """Return `path` with `~` expanded. Unlike `Path.expanduser`, this keeps the `~` of an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@dataclass(frozen=True)
class CellSubset:
    """The reads of `source` that belong to the cells `barcodes`."""

    source: Source
    barcodes: Sequence[str]


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def split_column(source: Any) -> tuple[Any, str]:
    """Return FILE and COLUMN of FILE:COLUMN, where FILE is the longest prefix that exists.

    Return `source` and "" if it has no such suffix.
    """
    text = str(source) if is_path(source) else ""
    if not text or os.path.exists(expand_path(text)):  # noqa: PTH110
        return source, ""
    for index in reversed(range(1, len(text))):
        if text[index] == ":" and os.path.exists(expand_path(text[:index])):  # noqa: PTH110
            return text[:index], text[index + 1 :]
    return source, ""


def to_list(sources: Any) -> list[Any]:
    """Return `sources`, one source or a list or tuple of them, as a non-empty list."""
    source_list = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not source_list:
        raise TagclearError(
            f"an input is an empty {type(sources).__name__}; expected at least one file or table"
        )
    return source_list


def get_source_path(source: Any) -> str | None:
    """Return the path of the file behind `source`, or None if it is in memory."""
    if isinstance(source, CellSubset):
        source = source.source
    is_table = hasattr(source, "iloc")  # a DataFrame may have a column named like BedTool's `fn`
    file = source if is_path(source) or is_table else getattr(source, "fn", None)
    return os.fspath(file) if isinstance(file, str | os.PathLike) else None


def describe_source(source: object) -> str:
    """Return how messages refer to `source`: by its path, or else by its type."""
    return get_source_path(source) or f"the {type(source).__name__}"


def name_sources(sources: Any, by_directory: bool = False) -> dict[str, Source]:
    """Return `sources` by name: by the keys of a mapping, or else by `make_default_names`."""
    if isinstance(sources, Mapping):
        pairs = to_list([(str(name), source) for name, source in sources.items()])
    else:
        source_list = to_list(sources)
        pairs = list(zip(make_default_names(source_list, by_directory), source_list, strict=True))
    return index_by_unique_name(pairs)


def make_default_names(sources: list[Source], by_directory: bool) -> list[str]:
    """Return a name for each source: its file name without extensions, or sample1, sample2, ...

    Several matrix.tsv files of `count` take the names of the innermost directories in which their paths
    differ. With `by_directory`, so do any files with equal names, such as Cell Ranger's.
    """
    paths = [get_source_path(source) for source in sources]
    names = [
        f"sample{number}" if path is None else Path(re.sub(r"(?i)\.b?gz$", "", path)).stem
        for number, path in enumerate(paths, 1)
    ]
    has_duplicates = len(set(names)) < len(names)
    if has_duplicates and all(paths) and (by_directory or set(names) == {"matrix"}):
        ancestors = [Path(str(path)).absolute().parents for path in paths]
        for directories in zip(*ancestors, strict=False):
            directory_names = [directory.name for directory in directories]
            if len(set(directory_names)) == len(paths):
                return directory_names
    return names


def index_by_unique_name(pairs: list[tuple[str, Source]]) -> dict[str, Source]:
    """Return the (name, source) `pairs` as a dict. Raise TagclearError for an empty or a repeated name."""
    sources_by_key: dict[str, Source] = {}
    for name, source in pairs:
        if not name.strip():
            raise TagclearError(f"{describe_source(source)} has an empty name")
        key = name.casefold()  # some file systems ignore case
        if key in sources_by_key:
            raise TagclearError(
                t"{describe_source(sources_by_key[key])} and {describe_source(source)} would share "
                t"the name {name!r}. "
                t"Give each its own, {AS_NAMED_FILES}"
            )
        sources_by_key[key] = source
    return dict(pairs)
