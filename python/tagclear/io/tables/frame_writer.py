"""Writes small tables as TSV files that are safe to open in a spreadsheet program."""

import re
from pathlib import Path
from typing import Any

# A sign followed by plain text, as in +dox or -/-, is not matched: it cannot call a function or refer to
# another file or program.
_FORMULA_PATTERN = re.compile(r"\s*(?:[=@]|[+-](?:[\d.]+[-+/]\d|.*[^\w .,+/-]))", re.DOTALL)


def escape_formula(value: Any) -> Any:
    """Return `value`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA_PATTERN.match(value) else value


def unescape_formula(text: str) -> str:
    """Return `text` without the apostrophe that `escape_formula` added, if any."""
    return text[1:] if text.startswith("'") and _FORMULA_PATTERN.match(text, 1) else text


def write_frame(path: Path, frame: Any, preamble: str = "", digits: int = 6) -> None:
    """Write `preamble` and then `frame` to `path` as TSV, with `digits` significant digits.

    Formulas in cells and column names are escaped.
    """
    escaped_frame = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        escaped_frame[name] = frame[name].map(escape_formula)
    escaped_frame = escaped_frame.rename(columns=escape_formula)
    content = escaped_frame.to_csv(sep="\t", index=False, float_format=f"%.{digits}g")
    path.write_text(preamble + content, "utf-8")
