"""The rows of a csv file."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

lazy from charset_normalizer import from_bytes

from agentlab.errors import InputError
from agentlab.tables.cells import FORMULA

Row = tuple[int, Sequence[str | None]]
"""A row's number in its file, and its cells."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
_LONG_ASCII = re.compile(rb"([\t-~]{16})(?:[\t-~]{16})++")  # whole blocks, so that UTF-16 stays aligned
_DECLARED = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?:\r\n?|\n)', re.IGNORECASE)


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    if encoding is None:
        # Long stretches of ASCII say nothing about the encoding, and would hide the bytes that do.
        telling = _LONG_ASCII.sub(rb"\1", data)
        matches = from_bytes(telling, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
        # Bytes are hardly ever valid UTF-8 by chance, however unusual the text reads.
        ranked = sorted(matches, key=lambda match: "utf_8" not in match.could_be_from_charset)
        encoding = ranked[0].encoding if ranked else "utf-8"
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{name} is not readable text ({error}); save it as UTF-8 or give `encoding=`."
        ) from None


def csv_rows(text: str, name: str, is_header: Callable[[Sequence[str | None]], bool]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    declared = _DECLARED.match(text)
    delimiter = declared[1] if declared else _delimiter(text, is_header)
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = islice(reader, 1 if declared else 0, None)
    line = 2 if declared else 1
    guarded = "'" in text
    try:
        for cells in rows:
            yield line, [_unguard(cell) for cell in cells] if guarded else cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a quoted cell does not close properly ({error}). "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from None


def _lines(text: str) -> io.TextIOWrapper:
    # StringIO would hold four bytes for each character.
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _delimiter(text: str, is_header: Callable[[Sequence[str | None]], bool]) -> str:
    """The separator that shows a header, and then splits the most rows into as many cells."""

    def fit(delimiter: str) -> tuple[bool, bool, int]:
        rows = list(
            islice(csv.reader(_lines(text[:500_000]), delimiter=delimiter, skipinitialspace=True), 200)
        )
        headers = [row for row in rows if is_header(row)]
        widths = [len(row) for row in rows if len(row) > 1]
        width = len(headers[0]) if headers else max(widths, key=widths.count, default=1)
        return bool(headers), width > 1, widths.count(width)

    return max(",;\t|，", key=fit)
