"""Parses and validates each row of a sample sheet, independently of the other rows."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tagclear.core.marks import MARKS_WITH_MODELS, find_mark, parse_control_type
from tagclear.core.model import Model
from tagclear.io.lines import is_number
from tagclear.io.stream import is_bigwig
from tagclear.io.tables.sheet import REQUIRED_COLUMNS, resolve_cell_paths
from tagclear.preprocessing.models import MODEL_KINDS, load_model, require_two_channel_linear_model
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import CommandName, OptionName, Text
from tagclear.workflows.study.library import RowSettings, StudyLibrary
from tagclear.workflows.study.sheet.columns import FILE_COLUMNS, KNOWN_COLUMNS
from tagclear.workflows.study.sheet.row_settings import parse_row_settings


@dataclass
class SheetRowParser:
    """Converts rows to libraries. Errors are appended to `errors`, so that all can be reported at once.

    File names are relative to `base_directory`. `has_atac` is True if any row of the sheet provides ATAC.
    """

    base_directory: Path
    default_model: Any
    default_settings: RowSettings
    errors: list[Text]
    has_atac: bool
    _mark_spellings: dict[str, str] = field(default_factory=dict)
    _model_cache: dict[tuple[Any, str], Model | None] = field(default_factory=dict)

    def parse_row(self, row_number: int, cells: dict[str, str], sample: str) -> StudyLibrary:
        """Return the library of `sample` that `cells` describes. It is valid only if no error was added."""
        for column in REQUIRED_COLUMNS:
            if not cells[column]:
                self._add_error(row_number, f"{column} is empty")
        mark = self._mark_spellings.setdefault(cells["mark"].casefold(), find_mark(cells["mark"]).name)
        files = {column: self._parse_files(row_number, column, cells[column]) for column in FILE_COLUMNS}
        self._validate_reads(row_number, files, mark)
        model = None if parse_control_type(mark) else self._resolve_model(row_number, cells["model"], mark)
        scale_factor = self._parse_scale_factor(row_number, cells["scale_factor"])
        settings = self._parse_settings(row_number, cells)
        extra_columns = {
            column: cell
            for column, cell in cells.items()
            if column == "replicate" or column not in KNOWN_COLUMNS
        }
        return StudyLibrary(
            row_number=row_number,
            sample=sample,
            mark=mark,
            condition=cells["condition"],
            reads=files["reads"],
            atac=files["atac"],
            igg=files["igg"],
            model=model,
            scale_factor=scale_factor,
            settings=settings,
            openness=files["openness"],
            extra_columns=extra_columns,
            spike_in_reads=files["spike_in_reads"],
        )

    def _add_error(self, row_number: int, message: Text) -> None:
        self.errors.append(t"row {row_number}: {message}")

    def _parse_files(self, row_number: int, column: str, cell: str) -> list[Path]:
        """Return the paths in `cell`, and add an error for each file that is missing or empty."""
        paths = []
        for name, path in resolve_cell_paths(cell, self.base_directory):
            if not path.is_file():
                self._add_error(row_number, f"the {column} file {name} does not exist")
            elif path.stat().st_size == 0:
                self._add_error(row_number, f"the {column} file {name} is empty")
            paths.append(path)
        return paths

    def _validate_reads(self, row_number: int, files: dict[str, list[Path]], mark: str) -> None:
        """Add an error if the row's reads are also its control, or are a coverage track of a mark."""
        reads = files["reads"]
        control_columns = [column for column in ("atac", "openness", "igg") if files[column] == reads]
        if reads and control_columns:
            self._add_error(row_number, f"reads and its control {control_columns[0]} are the same files")
        if parse_control_type(mark) != "atac" and any(is_bigwig(path) for path in reads):
            self._add_error(
                row_number,
                t"a study requires reads, but the reads file is a bigWig. For tracks, use "
                t"{CommandName('count')} with {OptionName('sheet')}",
            )

    def _resolve_model(self, row_number: int, cell: str, mark: str) -> Model | None:
        """Return the PATTY model for `mark`, from `cell` or else `default_model`, or None if none applies."""
        if not cell:
            source = self.default_model
        elif cell.casefold() in MODEL_KINDS:
            source = cell.casefold()
        else:
            source = self.base_directory / cell
        key = (getattr(source, "sha256", source), mark)
        if key not in self._model_cache:
            try:
                self._model_cache[key] = self._load_model(source, mark, is_set_by_row=bool(cell))
            except TagclearError as error:
                self._model_cache[key] = None
                self._add_error(row_number, error.message)
        return self._model_cache[key]

    def _load_model(self, source: Any, mark: str, is_set_by_row: bool) -> Model | None:
        """Return the model of `source` for `mark`. Another mark's model applies only if `is_set_by_row`."""
        if source in MODEL_KINDS and not (mark in MARKS_WITH_MODELS and self.has_atac):
            return None
        model = load_model(source, mark)
        require_two_channel_linear_model(model, "a study")
        if is_set_by_row or model.mark.casefold() == mark.casefold():
            return model
        return None

    def _parse_scale_factor(self, row_number: int, cell: str) -> float | None:
        if not cell:
            return None
        if is_number(cell) and 0 < float(cell) < math.inf:
            return float(cell)
        self._add_error(row_number, f"scale_factor must be a positive number; got {cell!r}")
        return 1.0  # a placeholder, so that the cell is not also reported as empty

    def _parse_settings(self, row_number: int, cells: dict[str, str]) -> RowSettings:
        try:
            return parse_row_settings(cells, self.default_settings)
        except TagclearError as error:
            self._add_error(row_number, error.message)
            return self.default_settings
