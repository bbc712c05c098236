"""Blocks as plain text."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from agentlab.analysis.steps import shorten
from agentlab.reports.blocks import Block, Explained, Patch, Section, Steps, Table, Text, Tiles, Verdict

WIDTH = 110

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a trace must not steer the terminal


def as_text(blocks: Sequence[Block]) -> str:
    paragraphs = ("\n".join(line.rstrip() for line in _lines(block)) for block in blocks)
    return _CONTROL.sub("\ufffd", "\n\n".join(filter(None, paragraphs)))


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Verdict(headline, detail):
            yield from (*textwrap.wrap(headline, WIDTH), *textwrap.wrap(detail, WIDTH))
        case Text(text, style):
            yield from textwrap.wrap(
                ("Note: " if style == "note" else "") + text, WIDTH, break_on_hyphens=False
            )
        case Tiles(tiles):
            yield from (
                f"{tile.label}: {tile.value}" + (f" ({tile.note})" if tile.note else "") for tile in tiles
            )
        case Table():
            yield from _table(block)
        case Patch(title, lines):
            yield from (title, *lines)
        case Steps():
            yield from _steps(block)
        case Section(title, inner) if inner:
            yield from (title, as_text(inner))


def _table(table: Table) -> Iterator[str]:
    rows = [
        [" ".join((cell if isinstance(cell, str) else cell.text).split()) for cell in row]
        for row in (table.columns, *table.rows)
    ]
    if table.even:  # long text reads better one version under another
        for title, *cells in rows[1:]:
            yield title
            yield from (f"  {name}: {cell}" for name, cell in zip(rows[0][1:], cells, strict=True))
        return
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row, given in zip(rows, (table.columns, *table.rows), strict=True) if table.rows else ():
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        yield "  ".join(
            gaps[at] + cell if at in table.numeric else cell + gaps[at] for at, cell in enumerate(row)
        )
        for at, cell in enumerate(given):
            if isinstance(cell, Explained) and cell.detail:
                yield " " * (sum(widths[:at]) + 2 * at + 2) + shorten(cell.detail, WIDTH - 20)


def _steps(steps: Steps) -> Iterator[str]:
    yield f"      - {steps.labels[0]}   + {steps.labels[-1]}"
    for row in steps.rows:
        start = f"{'>' if row.first else ' '}{row.number or '':>4}"
        if not row.sides:
            yield f"{start}   {row.name}"
        for sign, side in zip("-+" if len(row.sides) > 1 else " ", row.sides, strict=False):
            if side is not None:
                yield f"{start} {sign} {row.name}: {''.join(text for text, _ in side)}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
