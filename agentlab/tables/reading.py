"""Reading a table from a file, an upload, a frame or a list of dicts."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.errors import InputError
from agentlab.tables.cells import frame_rows, is_frame
from agentlab.tables.delimited import Row, csv_rows, decode
from agentlab.tables.headers import header_key
from agentlab.tables.workbook import sheets

MAX_BYTES = 200 * 1024**2

_HEADER_WITHIN = 30
_STARTS_AS_JSON = re.compile(r'\s*(?:\[\s*[{\]]|\{\s*")')
_SPACE = re.compile(r"\s*")
_OPENING_FENCE = re.compile(r"(\s*)```\w*(?=[ \t]*[\r\n])")


class Table(NamedTuple):
    """Rows by column name. A cell of a csv or xlsx file is text, and is left out where it is empty.

    Attributes:
        name: What to call the source in a message.
        lines: Each row's line or row number in the source, from 1.
    """

    name: str
    columns: list[str]
    rows: list[dict[str, Any]]
    lines: Sequence[int]


def read(
    source: Any, *, headers: Iterable[str] = (), sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a path, a file's bytes, a frame or dicts. A file's format is found from its content.

    `headers` are names of which the header has one: they find it below a title, and choose the sheet.
    """
    if is_frame(source):
        return _from_records("The frame", frame_rows(source))
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not os.path.isfile(path):  # noqa: PTH113 - `is_file` raises on long text that is no path
            raise InputError(f"There is no file {str(path)[:200]!r}; the current folder is {Path.cwd()}.")
        _check_size(path.name, path.stat().st_size)
        return _from_bytes(path.name, path.read_bytes(), headers, sheet, encoding)
    if isinstance(source, bytes | bytearray | memoryview):
        _check_size("The file", len(source))
        return _from_bytes("The file", bytes(source), headers, sheet, encoding)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"The table is {source!r:.80}; give a file, a frame or a list of dicts.")
    return _from_records("The list", list(source))


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} has {size / 1024**2:,.1f} MB and the limit is 200 MB; split it.")


def _from_bytes(
    name: str, data: bytes, headers: Iterable[str], sheet: str | None, encoding: str | None
) -> Table:
    keys = set(map(header_key, headers))

    def is_header(cells: Sequence[str | None]) -> bool:
        return any(cell and len(cell) < 100 and header_key(cell) in keys for cell in cells)

    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or password-protected Excel file; save it as plain xlsx or csv.")
    if not data.startswith(b"PK\x03\x04"):
        text = _unfenced(decode(data, name, encoding))
        if _STARTS_AS_JSON.match(text):
            return _from_json(name, text)
        return _from_rows(name, *_find_header(csv_rows(text, name, is_header), is_header), delimited=True)

    found = {
        title: _find_header(rows, is_header) for title, rows in sheets(data, name) if sheet in (None, title)
    }
    if sheet is not None and not found:
        raise InputError(
            f"{name} has no sheet {sheet!r}; it has {[title for title, _ in sheets(data, name)]}."
        )
    filled = [title for title, (header, _) in found.items() if header]
    fitting = [title for title in filled if is_header(found[title][0])]
    if len(fitting) > 1:
        raise InputError(f"{name} has a table on each of the sheets {fitting}; choose one with `sheet=`.")
    return _from_rows(name, *found[(fitting or filled)[0]]) if filled else Table(name, [], [], [])


def _unfenced(text: str) -> str:
    """Text without the Markdown fence that it was copied with. Its lines keep their numbers."""
    if opening := _OPENING_FENCE.match(text):
        text = opening[1] + text[opening.end() :]
    return text[: text.rindex("```")] if text[-100:].rstrip().endswith("\n```") else text


def _find_header(rows: Iterator[Row], is_header: Any) -> tuple[Sequence[str | None], Iterator[Row]]:
    """The header's cells, and the rows below it."""

    def width(row: Row) -> int:
        return sum(1 for cell in row[1] if cell and not cell.isspace())

    top = list(islice(filter(width, rows), _HEADER_WITHIN))
    if not top:
        return [], rows
    # A title is narrower than the table, even if it reads "Questions".
    narrowest = min(2, sorted(map(width, top))[len(top) // 2])
    named = [row for row in top if is_header(row[1])]
    wide = [row for row in named or top if width(row) >= narrowest]
    header = (wide or named)[0]
    return header[1], chain(top[top.index(header) + 1 :], rows)


def _from_rows(
    name: str, header: Sequence[str | None], body: Iterator[Row], *, delimited: bool = False
) -> Table:
    labels = [(cell or "").strip() for cell in header]
    columns: list[str] = []
    for position, label in enumerate(labels, 1):
        columns.append(f"{label} ({position})" if label in columns else label or f"column_{position}")
    rows, lines = [], []
    for line, cells in body:
        if cells == ["```"] and delimited:
            raise InputError(f"{name}, line {line}: text follows the closing ```; keep only the table.")
        if len(cells) > len(columns) and any(cell and cell.strip() for cell in cells[len(columns) :]):
            if delimited:
                raise InputError(
                    f"{name}, line {line}: {len(cells)} cells under a header of {len(labels)}. "
                    "Put quotes around a cell that has the separator in it."
                )
            columns += [f"column_{position + 1}" for position in range(len(columns), len(cells))]
        row = {
            column: text
            for column, cell in zip(columns, cells, strict=False)
            if cell and (text := cell.strip().replace("\r\n", "\n"))
        }
        if row and cells != header:
            rows.append(row)
            lines.append(line)
    unnamed = set(columns) - set(labels)
    empty = {column for column in unnamed if not any(column in row for row in rows)}
    return Table(name, [column for column in columns if column not in empty], rows, lines)


def _from_json(name: str, text: str) -> Table:
    """One array of objects, or objects one after another."""
    records, lines = [], []
    decoder, position, line = json.JSONDecoder(), 0, 1
    counted = 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, position)
        counted = position
        try:
            record, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON from line {line}: {error}.") from None
        records.append(record)
        lines.append(line)
    if len(records) == 1 and isinstance(records[0], list):
        return _from_records(name, records[0])
    return _from_records(name, records, lines)


def _from_records(name: str, records: list[Any], lines: Sequence[int] | None = None) -> Table:
    lines = lines or range(1, len(records) + 1)
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, Mapping):
            raise InputError(f"{name}, row {line}: {record!r:.80} is not a dict of columns.")
    rows = [{str(key): value for key, value in record.items()} for record in records]
    return Table(name, list(dict.fromkeys(chain.from_iterable(rows))), rows, lines)
