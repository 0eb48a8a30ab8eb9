"""Parses the numbers in tables, with a decimal point or comma and optional thousands separators."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

MISSING_VALUES = {"", "na", "nan", "n/a", "#n/a", "null", "none", "inf"}

# The keys of these dictionaries are decimal separators.
_OPPOSITE_SEPARATORS = {".": ",", ",": "."}
_THOUSANDS_PATTERNS = {
    decimal: re.compile(f"[{opposite} '\u00a0\u202f\u2019]")
    for decimal, opposite in _OPPOSITE_SEPARATORS.items()
}
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}({thousands.pattern}\d{{3}})+|\d+)([{decimal}]\d*)?|[{decimal}]\d+)"
        r"([eE][+-]?\d+)?"
    )
    for decimal, thousands in _THOUSANDS_PATTERNS.items()
}


class DecimalFormat(NamedTuple):
    """An inferred decimal `separator`, and an `ambiguous_cell` whose value remains undetermined, if any."""

    separator: str
    ambiguous_cell: str | None = None


def is_numeric(cell: str) -> bool:
    """Return True if `cell` is a number with either decimal separator."""
    return bool(_NUMBER_PATTERNS["."].fullmatch(cell) or _NUMBER_PATTERNS[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Return True if `cell` is empty or a missing-value marker such as NA."""
    return cell.casefold() in MISSING_VALUES


def is_mostly_numeric(cells: Iterable[str]) -> bool:
    """Return True if there are non-missing `cells`, and at least half of them are numbers."""
    present_cells = [cell for cell in cells if not is_missing(cell)]
    return 0 < len(present_cells) <= 2 * sum(map(is_numeric, present_cells))


def parse_number(cell: str, decimal: str = ".") -> float:
    """Return the value of `cell` with the decimal separator `decimal`, or NaN if it is not a number."""
    if not _NUMBER_PATTERNS[decimal].fullmatch(cell):
        return math.nan
    return float(_THOUSANDS_PATTERNS[decimal].sub("", cell).replace(",", "."))


def infer_decimal_format(cells: Iterable[str], field_separator: str, expects_integers: bool) -> DecimalFormat:
    """Return the decimal format that `cells` imply, defaulting to the convention for `field_separator`.

    A cell such as 1,250 is valid with either decimal separator. Its comma is read as a thousands separator
    only if another cell is like 1,250.5, or if `expects_integers` is True.
    """
    punctuated_cells = [cell for cell in dict.fromkeys(cells) if "," in cell or "." in cell]
    valid_cells = {
        decimal: set(filter(pattern.fullmatch, punctuated_cells))
        for decimal, pattern in _NUMBER_PATTERNS.items()
    }
    ambiguous_cells = valid_cells["."] & valid_cells[","]
    if expects_integers and any("," in cell for cell in ambiguous_cells):
        return DecimalFormat(".")
    decimal = "," if field_separator == ";" else "."
    if valid_cells[_OPPOSITE_SEPARATORS[decimal]] > valid_cells[decimal]:
        decimal = _OPPOSITE_SEPARATORS[decimal]
    thousands = _OPPOSITE_SEPARATORS[decimal]
    grouped_cells = [cell for cell in punctuated_cells if thousands in cell and cell in valid_cells[decimal]]
    if grouped_cells and ambiguous_cells.issuperset(grouped_cells):
        return DecimalFormat(decimal, grouped_cells[0])
    return DecimalFormat(decimal)
