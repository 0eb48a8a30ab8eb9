"""The columns of a sample sheet: their names, their validation and the normalization of their cells."""

from difflib import get_close_matches

from tagclear.io.lines import normalize_label
from tagclear.io.tables.sheet import find_column_errors
from tagclear.runtime.messages import OptionName, Text
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.sheet.row_settings import NUMERIC_SETTING_COLUMNS, SETTING_COLUMNS

LABEL_COLUMNS = ("sample", "mark", "condition", "replicate")
FILE_COLUMNS = ("reads", "atac", "openness", "igg", "spike_in_reads")
NUMERIC_COLUMNS = ("scale_factor", *NUMERIC_SETTING_COLUMNS)
KNOWN_COLUMNS = (*LABEL_COLUMNS, *FILE_COLUMNS, "model", "scale_factor", *SETTING_COLUMNS)

MISSING_VALUES = ("", "na", "n/a", "-", "none")
COLUMN_SYNONYMS = {
    "condition": ("group", "treatment"),
    "igg": ("control", "input"),
    "scale_factor": ("spike_in", "spikein", "size_factor"),
}

# The difflib similarity at which an unknown column is rejected as a misspelling. Short names resemble each
# other by chance, so their cutoff is higher.
MISSPELLING_CUTOFF = 0.75
SHORT_NAME_MISSPELLING_CUTOFF = 0.85
MAX_SHORT_NAME_LENGTH = 5


def validate_columns(columns: list[str], reporter: Reporter) -> list[Text]:
    """Return the errors in the header `columns`, and report the columns that are only covariates."""
    errors: list[Text] = [*find_column_errors(columns, KNOWN_COLUMNS)]
    absent_columns = sorted(set(KNOWN_COLUMNS) - set(columns))
    for name in sorted(set(columns) - {*KNOWN_COLUMNS, ""}):
        cutoff = MISSPELLING_CUTOFF if len(name) > MAX_SHORT_NAME_LENGTH else SHORT_NAME_MISSPELLING_CUTOFF
        close_matches = get_close_matches(name, absent_columns, 1, cutoff)
        synonyms = [column for column in absent_columns if name in COLUMN_SYNONYMS.get(column, ())]
        usage = t"column {name} is used only as a covariate for {OptionName('design')}."
        if close_matches:
            errors.append(f"the column {name} is unknown; is it {close_matches[0]}?")
        elif synonyms:
            reporter.warn(t"the {usage} If it is the {synonyms[0]}, rename it to {synonyms[0]}.")
        else:
            reporter.record_decision(t"The {usage}")
    return errors


def normalize_cells(row: dict[str, str]) -> dict[str, str]:
    """Return the cells of `row` by column, with "" for each known column that is absent.

    In known columns other than sample and condition, each of `MISSING_VALUES` also becomes "".
    """
    cells = dict.fromkeys(KNOWN_COLUMNS, "")
    for column, cell in row.items():
        if column in KNOWN_COLUMNS:
            is_missing = column not in ("sample", "condition") and cell.casefold() in MISSING_VALUES
            cells[column] = "" if is_missing else cell
        elif column:
            cells[column] = normalize_label(cell)
    for column in LABEL_COLUMNS:
        cells[column] = normalize_label(cells[column])
    return cells
