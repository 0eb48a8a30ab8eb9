"""A region × mark matrix with its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagclear.core import strings
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import AS_NAMED_FILES, CommandName, Message, OptionName

_MISSING_MARKS_ADVICE = Message(
    t"Choose marks that every sample has; or normalize the complete samples first, and then each remaining "
    t"sample with the resulting {OptionName('reference')} and its available {OptionName('marks')}"
)
_COLUMN_NAMES_ADVICE = Message(
    t"Columns must be named by mark; {CommandName('count')} takes the names {AS_NAMED_FILES}"
)
_REGIONS_PER_BLOCK = 10_000  # bounds the temporary copy that reordering requires
_MAX_LISTED_MARKS = 20  # bounds the length of an error message


def reorder_marks(values: np.ndarray, marks: list[int] | np.ndarray) -> np.ndarray:
    """Return `values[marks]`, permuting the rows in place because a matrix can occupy gigabytes."""
    if list(marks) != sorted(marks):
        for offset in range(0, values.shape[1], _REGIONS_PER_BLOCK):
            block = slice(offset, offset + _REGIONS_PER_BLOCK)
            values[:, block] = values[marks, block]
    return values


@dataclass(frozen=True)
class Matrix:
    """The signal of several marks in a set of regions. `values` has the shape (mark, region).

    `label` names the matrix in messages. `labels` identifies the regions, with no column, one id column, or
    the columns chrom, start and end. `source_frame` is the DataFrame that the matrix was read from, if any.
    `annotation` holds the unmodified columns that are not marks, including the ids. If it is not empty, it
    is written instead of `labels`.
    """

    label: str
    labels: dict[str, pa.Array]
    marks: list[str]
    values: np.ndarray
    source_frame: Any = field(default=None, repr=False)
    annotation: Sequence[tuple[str, pa.Array]] = field(default=(), repr=False)

    @cached_property
    def ids(self) -> pa.Array:
        """The id of each region: chrom:start-end, the value in the id column, or the 1-based row number."""
        if not self.labels:
            return strings.to_label_array(np.arange(self.values.shape[1]) + 1)
        if len(self.labels) != 3:
            return next(iter(self.labels.values()))
        chrom, start, end = self.labels.values()
        colon, dash = strings.to_label_array([":", "-"])
        return pc.binary_join_element_wise(pc.binary_join_element_wise(chrom, start, colon), end, dash)

    def hash_region_ids(self) -> np.ndarray:
        """Return a 64-bit hash of each region's id, ignoring any "chr" prefix."""
        return strings.hash_strings(pc.ascii_ltrim(self.ids, "CHRchr"))

    def has_duplicate_ids(self) -> bool:
        return not np.diff(np.sort(strings.hash_strings(self.ids))).all()

    def find_mark_indices(self, marks: list[str], source_label: str) -> list[int]:
        """Return the index of each of `marks` in this matrix, ignoring case.

        Raises TagclearError unless the two sets of marks are equal. `source_label` names the source of
        `marks`.
        """
        indices = {mark.casefold(): index for index, mark in enumerate(self.marks)}
        requested_keys = {mark.casefold() for mark in marks}
        missing_marks = [mark for mark in marks if mark.casefold() not in indices]
        extra_marks = [mark for mark in self.marks if mark.casefold() not in requested_keys]
        advice = _format_mismatch_advice([mark for mark in marks if mark.casefold() in indices])
        if missing_marks:
            raise TagclearError(
                t"{self.label} lacks the mark {format_examples(missing_marks)}, which "
                t"{source_label} has. {advice}"
            )
        if extra_marks:
            raise TagclearError(
                t"{source_label} lacks the mark {format_examples(extra_marks)}, which {self.label} "
                t"has. {advice}"
            )
        return [indices[mark.casefold()] for mark in marks]

    def find_region_indices(self, ids: pa.Array) -> np.ndarray | slice | None:
        """Return the region index of each of `ids` in this matrix, or None if the sets of regions differ."""
        if self.ids.equals(ids):
            return slice(None)
        matrix_ids = _remove_chr_prefix(self.ids)
        indices = pc.index_in(_remove_chr_prefix(ids), value_set=matrix_ids)
        if indices.null_count or len(matrix_ids) != len(ids):
            return None
        return indices.to_numpy()

    def find_alignment_indices(self, other: Matrix, advice: str) -> tuple[list[int], np.ndarray | slice]:
        """Return the indices in this matrix of the marks and of the regions of `other`.

        If the regions differ, raises TagclearError with `advice` appended to the message.
        """
        mark_indices = self.find_mark_indices(other.marks, other.label)
        region_indices = self.find_region_indices(other.ids)
        if region_indices is None:
            raise TagclearError(t"{self.label} and {other.label} have different regions; {advice}")
        return mark_indices, region_indices

    def align_values(self, other: Matrix, advice: str) -> np.ndarray:
        """Return the values with marks and regions in the order of `other`.

        If the regions differ, raises TagclearError with `advice` appended to the message.
        """
        mark_indices, region_indices = self.find_alignment_indices(other, advice)
        values = self.values if mark_indices == sorted(mark_indices) else self.values[mark_indices]
        return values[:, region_indices]

    def replace_values(self, values: np.ndarray) -> Matrix:
        """Return a matrix with the same labels and the new `values`."""
        return replace(self, values=values)

    def select_marks(self, marks: Sequence[str]) -> Matrix:
        """Return a copy with only `marks`, which are matched ignoring case and keep this matrix's order."""
        unmatched_marks = {mark.casefold(): mark for mark in marks}
        indices = []
        for index, mark in enumerate(self.marks):
            if unmatched_marks.pop(mark.casefold(), None):
                indices.append(index)
        if unmatched_marks:
            raise TagclearError(
                t"{self.label} lacks the mark {format_examples(unmatched_marks.values())}; it has "
                t"{format_examples(self.marks, _MAX_LISTED_MARKS)}. {_MISSING_MARKS_ADVICE}"
            )
        selected_marks = [self.marks[index] for index in indices]
        frame = self.source_frame
        if frame is not None:
            dropped_marks = set(self.marks) - set(selected_marks)
            frame = frame.loc[:, [str(name) not in dropped_marks for name in frame.columns]]
        return replace(self, marks=selected_marks, values=self.values[indices], source_frame=frame)

    def copy(self) -> Matrix:
        """Return a matrix with the same labels and a copy of the values."""
        return self.replace_values(self.values.copy())

    def to_frame(self) -> Any:
        """Return a region × mark DataFrame, with the index and annotation of any `source_frame`."""
        import pandas as pd

        frame = pd.DataFrame(self.values.T, columns=self.marks, copy=False)
        if self.source_frame is not None:
            return self._restore_source_layout(frame)
        if self.labels:
            index_name = next(iter(self.labels)) if len(self.labels) == 1 else "region"
            frame.index = pd.Index(self.ids.to_pandas(), name=index_name)
        return frame

    def _restore_source_layout(self, frame: Any) -> Any:
        """Return the marks in `frame` with the index, annotation and column order of `source_frame`."""
        import pandas as pd

        is_mark = np.array([str(name) in self.marks for name in self.source_frame.columns])
        frame.index = self.source_frame.index
        frame.columns = self.source_frame.columns[is_mark]
        if is_mark.all():
            return frame
        combined = pd.concat([self.source_frame.loc[:, ~is_mark], frame], axis=1)
        source_indices = np.argsort(is_mark, kind="stable")
        return combined.iloc[:, np.argsort(source_indices)]


def _remove_chr_prefix(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, "^[Cc]hr", "")


def _format_mismatch_advice(common_marks: list[str]) -> Message:
    """Return the remedy for two matrices that have only `common_marks` in common."""
    mark_list = ",".join(common_marks)
    if not mark_list:
        return _COLUMN_NAMES_ADVICE
    return Message(t"These two share {OptionName('marks', mark_list)}. {_MISSING_MARKS_ADVICE}")


def check_marks(marks: list[str], label: str) -> None:
    """Raise TagclearError if `marks` is empty or has a duplicate, ignoring case. `label` names the table."""
    if not marks:
        raise TagclearError(t"{label} has no mark columns")
    keys = [mark.casefold() for mark in marks]
    duplicates = [mark for mark in marks if keys.count(mark.casefold()) > 1]
    if duplicates:
        raise TagclearError(t"{label} has two columns for the mark {duplicates[0]}")
