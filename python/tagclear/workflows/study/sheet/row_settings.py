"""Parses the cells with which a row of a sample sheet overrides the study's settings.

Every field of `ReadOptions` is a column, and its declared type determines how a cell is parsed.
"""

from dataclasses import fields, replace
from typing import Any, get_args

from tagclear.io.lines import is_number
from tagclear.options import defaults
from tagclear.options.declaration import list_union_members
from tagclear.options.reads import ReadOptions
from tagclear.runtime.errors import TagclearError, require_choice, require_rate
from tagclear.runtime.messages import ParameterName
from tagclear.workflows.study.library import RowSettings

BOOLEAN_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _list_read_options(*value_types: type) -> tuple[str, ...]:
    """Return the names of the fields of `ReadOptions` that accept one of `value_types`."""
    names = []
    for field in fields(ReadOptions):
        declared_type, _ = get_args(field.type)
        if any(member in value_types for member in list_union_members(declared_type)):
            names.append(field.name)
    return tuple(names)


READ_OPTION_COLUMNS = tuple(field.name for field in fields(ReadOptions))
SETTING_COLUMNS = (*READ_OPTION_COLUMNS, "atac_format", "fdr", "shape")
NUMERIC_SETTING_COLUMNS = (*_list_read_options(int, float), "fdr")
BOOLEAN_SETTING_COLUMNS = _list_read_options(bool)


def parse_row_settings(cells: dict[str, str], default_settings: RowSettings) -> RowSettings:
    """Return `default_settings`, overridden by the non-empty `cells`. Raise TagclearError if invalid."""
    overrides = {
        column: _parse_cell(column, cells[column]) for column in READ_OPTION_COLUMNS if cells[column]
    }
    read_options = replace(default_settings.read_options, **overrides)
    atac_formats = (*defaults.FORMATS, defaults.SITE_LIST_FORMAT)
    atac_format = cells["atac_format"] or default_settings.atac_format
    atac_format = require_choice("atac_format", atac_format, atac_formats)
    fdr = _parse_cell("fdr", cells["fdr"]) if cells["fdr"] else float(default_settings.fdr)
    fdr = require_rate("fdr", fdr)
    shape = require_choice("shape", cells["shape"] or default_settings.shape, defaults.SHAPES)
    return RowSettings(read_options, atac_format, fdr, shape)


def _parse_cell(column: str, cell: str) -> Any:
    """Return `cell` as a bool, a float or a str, according to the type of the setting `column`."""
    if column in BOOLEAN_SETTING_COLUMNS:
        return BOOLEAN_VALUES[require_choice(column, cell, BOOLEAN_VALUES)]
    if column not in NUMERIC_SETTING_COLUMNS:
        return cell
    if not is_number(cell):
        raise TagclearError(t"{ParameterName(column)} must be a number; got {cell!r}")
    return float(cell)
