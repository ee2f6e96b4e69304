"""A workbook's longest sheet, as lines of text."""

import csv
import io
from pathlib import Path

from oddwatch.common.errors import OddwatchError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LARGEST = 50 * 10**6  # bytes; a sheet is held in memory whole


def read_sheet(path: Path, notes: list[str]) -> io.StringIO:
    import python_calamine

    if path.stat().st_size > LARGEST:
        raise OddwatchError(f"it is a workbook of over {LARGEST // 10**6} MB. Save the sheet as CSV.")
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as workbook:
            filled = [sheet for sheet in map(workbook.get_sheet_by_name, workbook.sheet_names) if sheet.height]
    except python_calamine.CalamineError as error:
        raise OddwatchError(f"it cannot be read as a workbook ({error}). Save the sheet as CSV.") from None
    text = io.StringIO()
    if filled:
        sheet = max(filled, key=lambda sheet: sheet.height)
        if len(filled) > 1:
            notes.append(f"only the longest of its {len(filled)} sheets is read, {sheet.name!r}")
        rows = (
            [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
            for row in sheet.to_python()
        )
        csv.writer(text, lineterminator="\n").writerows(rows)
        text.seek(0)
    return text
