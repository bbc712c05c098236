"""The parts of a report. They hold plain text, which `page` and `terminal` each lay out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

lazy from plotly.graph_objects import Figure

Tone = Literal["good", "bad", "warn", "plain"]

Marked = Sequence[tuple[str, bool]]
"""Text in pieces; a piece marked True differs from the other side."""


class Badge(NamedTuple):
    """A word in a coloured pill."""

    text: str
    tone: Tone = "plain"


class Explained(NamedTuple):
    """A table cell with a line of small print under it."""

    text: str
    detail: str


class Verdict(NamedTuple):
    """The conclusion, and a few sentences of grounds."""

    headline: str
    detail: str = ""
    tone: Tone = "plain"


class Tile(NamedTuple):
    """One figure in large type."""

    label: str
    value: str
    note: str = ""
    tone: Tone = "plain"


class Tiles(NamedTuple):
    """A row of tiles."""

    tiles: Sequence[Tile]


class Text(NamedTuple):
    """A paragraph. A `note` must not be missed, and an `aside` explains what is next to it."""

    text: str
    style: Literal["plain", "note", "aside", "heading"] = "plain"


class Table(NamedTuple):
    """Rows of text. The columns at the positions in `numeric` line up on the right."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | Badge | Explained]]
    numeric: Sequence[int] = ()
    even: bool = False


class Chart(NamedTuple):
    """A figure, drawn only in a report file."""

    figure: "Figure"  # noqa: UP037 (a named tuple would import it at once)


class Patch(NamedTuple):
    """The lines of a unified diff."""

    title: str
    lines: Sequence[str]


class StepRow(NamedTuple):
    """One step, as one side if it is the same in both. With no sides, `name` tells of steps left out."""

    number: int | None
    name: str
    sides: Sequence[Marked | None] = ()
    change: str = ""
    first: bool = False
    spoken: bool = False


class Steps(NamedTuple):
    """A trace, or two side by side."""

    labels: Sequence[str]
    rows: Sequence[StepRow]


class Item(NamedTuple):
    """A line that opens to its blocks."""

    badge: Badge
    key: str
    title: str
    aside: str = ""
    blocks: Sequence[Block] = ()


class Items(NamedTuple):
    """A list of any length, which a report shows a page at a time with a search box."""

    items: Sequence[Item]


class Section(NamedTuple):
    """A heading over blocks. One with no blocks is left out."""

    title: str
    blocks: Sequence[Block]


type Block = Verdict | Tiles | Text | Table | Chart | Patch | Steps | Items | Section
