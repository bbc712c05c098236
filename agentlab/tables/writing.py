"""Writing frames as csv or xlsx, so that a spreadsheet shows text as text and runs none of it."""

import csv
import math
import os
from collections.abc import Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any

lazy import polars as pl
lazy from xlsxwriter import Workbook

from agentlab.errors import InputError
from agentlab.tables.cells import FORMULA, cell_text

MAX_CELL = 32_767
MAX_ROWS = 1_048_575
_CUT = "… [cut to fit a cell]"


def write(
    frames: pl.DataFrame | Mapping[str, pl.DataFrame], path: str | os.PathLike[str], *, cut: bool = False
) -> Path:
    """Write a frame as csv or xlsx, by the path's ending, or several as the sheets of one xlsx file.

    Lists and structs become JSON. The file appears whole or not at all. Text too long for an xlsx cell
    is refused or, with `cut`, shortened with a mark.
    """
    path = Path(path).expanduser()
    named = dict(frames) if isinstance(frames, Mapping) else {"Sheet1": frames}
    suffix = path.suffix.lower()
    if suffix != ".xlsx" and (suffix != ".csv" or len(named) > 1):
        raise InputError(f"Cannot write {path.name!r}; end its name in .xlsx or, for one table, .csv.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        if suffix == ".csv":
            _write_csv(next(iter(named.values())), partial)
        else:
            _write_xlsx(named, partial, cut)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path


def _write_csv(frame: pl.DataFrame, path: Path) -> None:
    def guarded(value: Any) -> Any:
        text = repr(value) if isinstance(value, float) and math.isfinite(value) else cell_text(value)
        return "'" + text if text and FORMULA.match(text) else text

    # Without the byte-order mark, Excel garbles Chinese.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(guarded, frame.columns))
        writer.writerows(map(guarded, row) for row in frame.iter_rows())


def _write_xlsx(frames: dict[str, pl.DataFrame], path: Path, cut: bool) -> None:
    for frame in frames.values():
        if frame.height > MAX_ROWS:
            raise InputError(
                f"The table has {frame.height:,} rows and a sheet holds {MAX_ROWS:,}; write csv."
            )
    with Workbook(path, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
        bold, text_format = book.add_format({"bold": True}), book.add_format({"num_format": "@"})
        times = {
            date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for title, frame in frames.items():
            sheet = book.add_worksheet(title)
            sheet.freeze_panes(1, 0)
            for x, (column, dtype) in enumerate(frame.schema.items()):
                # In a column formatted as text, what people type later stays as typed too.
                sheet.set_column(x, x, *((32, text_format) if dtype == pl.String else (20,)))
                sheet.write_string(0, x, column, bold)
            for y, row in enumerate(frame.iter_rows(), 1):
                for x, value in enumerate(row):
                    if type(value) is bool:
                        sheet.write_boolean(y, x, value)
                    elif isinstance(value, int | float) and abs(value) < 1e15:  # Excel keeps 15 digits
                        sheet.write_number(y, x, value)
                    elif type(value) in times:
                        sheet.write_datetime(y, x, value, times[type(value)])
                    elif text := cell_text(value):
                        _write_text(sheet, y, x, _fitted(text, y, frame, x, cut))


def _write_text(sheet: Any, y: int, x: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(y, x, text[:1], text[1:2], text[2:])  # else it goes in as raw XML
    else:
        sheet.write_string(y, x, text)


def _fitted(text: str, y: int, frame: pl.DataFrame, x: int, cut: bool) -> str:
    if len(text) <= MAX_CELL:
        return text
    if cut:
        return text[: MAX_CELL - len(_CUT)] + _CUT
    raise InputError(
        f"Row {y}, column {frame.columns[x]!r} has {len(text):,} characters and an xlsx cell holds "
        f"{MAX_CELL:,}; write csv."
    )
