"""Converts a sample sheet of DiffBind."""

from tagclear.core.marks import parse_control_type
from tagclear.io.tables.sheet import NumberedSheetRow
from tagclear.runtime.progress import Reporter

RENAMED_COLUMNS = {
    "sampleid": "sample",
    "factor": "mark",
    "bamreads": "reads",
    "bamcontrol": "igg",
    "spikein": "spike_in_reads",
}
IGNORED_COLUMNS = ("controlid", "peaks", "peakcaller", "peakformat", "scorecol", "lowerbetter", "counts")


def convert_diffbind_rows(rows: list[NumberedSheetRow], reporter: Reporter) -> list[NumberedSheetRow]:
    """Return `rows` with tagclear's column names, and a condition made of the design columns that vary."""
    condition_columns = _find_condition_columns(rows)
    if condition_columns:
        description = f"the condition is {' with '.join(column.title() for column in condition_columns)}"
    else:
        description = "there is one condition"
    reporter.record_decision(f"The sheet is in DiffBind's format: Factor is the mark, and {description}.")

    converted_rows = []
    for row_number, cells in rows:
        converted_cells = {
            RENAMED_COLUMNS.get(column, column): cell
            for column, cell in cells.items()
            if column not in IGNORED_COLUMNS
        }
        if condition_columns:
            condition = "_".join(cells[column] for column in condition_columns if cells.get(column))
        else:
            condition = cells.get("condition") or "all"
        converted_rows.append((row_number, converted_cells | {"condition": condition}))
    return converted_rows


def _find_condition_columns(rows: list[NumberedSheetRow]) -> list[str]:
    """Return those of Condition and Treatment that vary among the non-control `rows`, or else Tissue."""
    mark_rows = [cells for _, cells in rows if not parse_control_type(cells.get("factor", ""))]

    def select_varying_columns(*columns: str) -> list[str]:
        return [column for column in columns if len({cells.get(column) for cells in mark_rows}) > 1]

    return select_varying_columns("condition", "treatment") or select_varying_columns("tissue")
