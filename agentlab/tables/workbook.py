"""The sheets of an xlsx file."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import Any

lazy import openpyxl
lazy from openpyxl.utils.escape import unescape
lazy from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

from agentlab.errors import InputError
from agentlab.tables.cells import cell_text
from agentlab.tables.delimited import Row

MAX_UNPACKED = 4 * 1024**3
MAX_RATIO = 200
"""How much larger than its file a workbook may unpack. Real ones stay under 50."""

_ZEROS = re.compile(r"0{2,}")
_PERCENT = re.compile(r"[#,]*0(?:\.(0+))?%")
# Calamine is ten times as fast as openpyxl, but it cannot see how a number is shown or that a formula
# was never calculated, and it allocates the whole rectangle up to the farthest cell.
_SHOWN_DIFFERENTLY = re.compile(
    rb'<(?:\w+:)?xf [^>]*numFmtId="(?:9|10)"|formatCode="(?:0{2,}|[#,]*0(?:\.0+)?%)"'
)
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_FAR_CELL = re.compile(rb' r="(?:[A-Z]{3}|[A-Z]{2}\d{5}|[A-Z]\d{7})\d')
_CELL = re.compile(rb' r="([A-Z]+)(\d+)"')
_MAX_SPARSENESS = 10


def sheets(data: bytes, name: str) -> Iterator[tuple[str, Iterator[Row]]]:
    """Each visible sheet's title and rows."""
    try:
        plain = _inspect(data, name)
        yield from _quickly(data, name) if plain else _carefully(data, name)
    except InputError:
        raise
    except Exception as error:  # each library has its own ways of saying that a file is damaged
        raise _damaged(name, error) from None


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} is not a readable xlsx workbook ({error}); save it again as xlsx or csv.")


def _inspect(data: bytes, name: str) -> bool:
    """Refuse a workbook that unpacks too far, and say whether its values alone tell the whole story."""
    plain = True
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limit = min(MAX_UNPACKED, max(MAX_RATIO * len(data), 64 * 1024**2))
        if size > limit:
            raise InputError(
                f"{name} unpacks to {size / 1024**2:,.0f} MB, and the limit for a file of its size is "
                f"{limit / 1024**2:,.0f} MB; save the sheet as csv."
            )
        # Reading each member to its end also proves that its stated size is true.
        for member in archive.infolist():
            is_styles, far = "styles" in member.filename, False
            for chunk in _chunks(archive, member):
                found = (
                    _SHOWN_DIFFERENTLY.search(_in_use(chunk)) if is_styles else _UNCALCULATED.search(chunk)
                )
                plain = plain and not found
                far = far or bool(plain and _FAR_CELL.search(chunk))
            plain = plain and not (far and _is_sparse(_chunks(archive, member)))
    return plain


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member in pieces that overlap, so that a tag is whole in one of them."""
    with archive.open(member) as stream:
        tail = b""
        while chunk := stream.read(1 << 22):
            yield tail + chunk
            tail = chunk[-200:]


def _in_use(styles: bytes) -> bytes:
    """Without the named styles, among which many a program lists "Percent" whether or not a cell has it."""
    before, _, named = styles.partition(b"<cellStyleXfs")
    return before + (named.partition(b"</cellStyleXfs>")[2] or named)


def _is_sparse(sheet: Iterator[bytes]) -> bool:
    """Whether the rectangle up to the farthest cell is mostly empty, as it is not in a large table."""
    cells, height, columns = 0, 0, {b"A"}
    for found in filter(None, map(_CELL.findall, sheet)):
        letters, numbers = zip(*found, strict=True)
        cells, height = cells + len(found), max(height, *map(int, set(numbers)))
        columns.update(letters)
    width: int = max(reduce(lambda left, letter: left * 26 + letter - 64, name, 0) for name in columns)
    return width * height > _MAX_SPARSENESS * cells


def _quickly(data: bytes, name: str) -> Iterator[tuple[str, Iterator[Row]]]:
    def rows(sheet: Any) -> Iterator[Row]:
        for number, cells in enumerate(sheet.iter_rows(preserve_errors=True) if sheet.height else (), 1):
            yield number, [cell if type(cell) is str else _value_text(cell) for cell in cells]

    book = load_workbook(io.BytesIO(data))
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
            yield sheet.name, rows(book.get_sheet_by_name(sheet.name, load_merged_cells=False))


def _value_text(value: Any) -> str | None:
    return str(value) if type(value).__name__ == "CellError" else cell_text(value)


def _carefully(data: bytes, name: str) -> Iterator[tuple[str, Iterator[Row]]]:
    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # writers often state them wrongly
        formulas = None
        try:
            for number, cells in enumerate(sheet.iter_rows(), 1):
                for cell in cells:
                    if cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate"):
                        formulas = _formulas(data, sheet.title) if formulas is None else formulas
                        if cell.coordinate in formulas:
                            raise InputError(
                                f"{name}, cell {cell.coordinate}: its formula was never calculated. "
                                "Open the file in a spreadsheet and save it again."
                            )
                yield number, [_shown(cell) for cell in cells]
        except InputError:
            raise
        except Exception as error:
            raise _damaged(name, error) from None

    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            yield sheet.title, rows(sheet)


def _formulas(data: bytes, title: str) -> set[str]:
    sheet: Any = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[title]
    sheet.reset_dimensions()
    return {cell.coordinate for cells in sheet.iter_rows() for cell in cells if cell.data_type == "f"}


def _shown(cell: Any) -> str | None:
    """A cell as it was typed: `007` and `15%`, not 7 and 0.15."""
    value = cell.value
    if isinstance(value, str):
        return cell_text(unescape(value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        if _PERCENT.fullmatch(cell.number_format):
            return f"{value * 100:.13g}%"
        if _ZEROS.fullmatch(cell.number_format) and value == int(value):
            return f"{int(value):0{len(cell.number_format)}}"
    return cell_text(value)
