"""Converts the sample sheets of other programs to tagclear's columns."""

from tagclear.io.tables.sheet import NumberedSheetRow, detect_sheet_format
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.sheet.diffbind import convert_diffbind_rows
from tagclear.workflows.study.sheet.nf_core import SheetLocation, convert_nf_core_rows


def convert_to_native_format(
    columns: list[str], rows: list[NumberedSheetRow], location: SheetLocation, reporter: Reporter
) -> tuple[list[str], list[NumberedSheetRow]]:
    """Return the `columns` and `rows` of a sheet, converted if they are DiffBind's or nf-core/cutandrun's."""
    sheet_format = detect_sheet_format(columns)
    if location.results_directory and sheet_format != "nf-core":
        raise TagclearError(
            t"{OptionName('results')} requires a sheet of nf-core/cutandrun, with the columns group, "
            t"replicate and fastq_1"
        )
    if sheet_format == "own" or not rows:
        return columns, rows
    if sheet_format == "nf-core":
        converted_rows = convert_nf_core_rows(rows, location, reporter)
    else:
        converted_rows = convert_diffbind_rows(rows, reporter)
    converted_columns = dict.fromkeys(column for _, cells in converted_rows for column in cells)
    return list(converted_columns), converted_rows
