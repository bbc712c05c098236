"""Plain HTML for saved and exported notebooks. It reads well with no style sheet, and escapes all text."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from html import escape
from typing import Any

from agentlab.records.payload import to_text
from agentlab.widgets.base.values import preview

_STYLE = "text-align:left;vertical-align:top;white-space:pre-wrap"
_SENTENCE = 40  # characters from which a cell needs room, or a wide table squeezes it to a word a line


def heading(title: str, note: str = "") -> str:
    return f"<p><b>{escape(title)}</b> {escape(note)}</p>"


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, limit: int = 200) -> str:
    """A table whose cells are cut to `limit` characters; nothing if there are no rows."""
    body = "".join(f"<tr>{''.join(_cell('td', value, limit) for value in row)}</tr>" for row in rows)
    head = "".join(_cell("th", header, limit) for header in headers)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if body else ""


def facts(pairs: Iterable[tuple[str, Any]], *, limit: int = 2_000) -> str:
    """Names beside their values. A pair whose value is None is left out."""
    rows = (
        _cell("th", name, limit) + _cell("td", value, limit) for name, value in pairs if value is not None
    )
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _cell(tag: str, value: Any, limit: int) -> str:
    if isinstance(value, datetime):
        value = f"{value:%Y-%m-%d %H:%M:%S %Z}"
    text = "" if value is None else preview(to_text(value), limit)
    room = ";min-width:16em" if len(text) > _SENTENCE else ""
    return f'<{tag} style="{_STYLE}{room}">{escape(text)}</{tag}>'
