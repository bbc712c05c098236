"""Literal, case-blind search of text, and of JSON text as if it were decoded."""

import json

import polars as pl

from agentlab.errors import InputError
from agentlab.records.payload import clean_text
from agentlab.records.span import PAYLOADS

MAX_SEARCH = 1000
_UNESCAPED = r"(?:^|[^\\])(?:\\\\)*"


def checked(text: object) -> str:
    if not isinstance(text, str) or len(text) > MAX_SEARCH:
        raise InputError(f"Cannot search for {text!r:.60}; give text of at most {MAX_SEARCH:,} characters.")
    return clean_text(text)


def in_text(text: str, *columns: str) -> pl.Expr:
    return pl.any_horizontal(pl.col(*columns).str.contains("(?i)" + pl.escape_regex(text))).fill_null(False)


def in_spans(spans: pl.LazyFrame, text: str) -> pl.LazyFrame:
    """The spans whose name, error or payloads hold the text."""
    pattern = "".join(map(_spellings, text))

    def holds(prefix: str) -> pl.Expr:
        in_payloads = pl.any_horizontal(pl.col(*PAYLOADS).str.contains(f"(?i){prefix}{pattern}"))
        return in_payloads | in_text(text, "name", "error")

    found = spans.filter(holds(""))
    # The `n` of `\n` is not a letter of the text. Ruling that out is slow, so only hits are checked.
    return found.collect().lazy().filter(holds(_UNESCAPED)) if text[0].lower() in "bfnrtu" else found


def _spellings(character: str) -> str:
    """A pattern for one character in JSON text, which may hold further JSON text in its strings."""
    escaped = json.dumps(character)[1:-1]
    literal = pl.escape_regex(character)
    if escaped == character:
        return literal
    if character == "\\":
        return r"(?:\\\\)+"
    return f"(?:{literal}|" + escaped.replace("\\", r"\\+") + ")"
