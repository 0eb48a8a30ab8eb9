"""Opens the directory of a finished study, for the commands that read one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.manifest import SUMMARY_FILE, read_json_object
from tagclear.runtime.messages import CommandName
from tagclear.runtime.output import STUDY_COMMAND
from tagclear.runtime.sources import PathLike, expand_path, is_path

_RUN = CommandName(STUDY_COMMAND)


def open_study(study: PathLike) -> tuple[Path, dict[str, Any]]:
    """Return the directory and the summary of the finished `study`."""
    if not is_path(study):
        raise TagclearError(t"study must be the output directory of {_RUN}; got a {type(study).__name__}")
    directory = expand_path(study)
    summary = read_json_object(directory / SUMMARY_FILE)
    if summary.get("command") != STUDY_COMMAND:
        raise TagclearError(t"{directory} holds no finished study. Make one with {_RUN}")
    if "labels" not in summary:
        raise TagclearError(t"{directory} is of an earlier version. Bring it up to date with {_RUN}")
    return directory, summary


def get_mark_labels(summary: dict[str, Any], marks: str | Sequence[str] | None) -> list[str]:
    """Return the labels under which the study's files name `marks`, or all its marks if that is None."""
    labels = summary["labels"]
    labels_by_key = {name.casefold(): label for mark, label in labels.items() for name in (mark, label)}
    if marks is None:
        marks = list(labels)
    elif isinstance(marks, str):
        marks = [marks]
    unknown_marks = [mark for mark in marks if mark.casefold() not in labels_by_key]
    if unknown_marks:
        raise TagclearError(
            f"there is no mark {format_examples(unknown_marks)}; the study has {format_examples(labels, 20)}"
        )
    return list(dict.fromkeys(labels_by_key[mark.casefold()] for mark in marks))
