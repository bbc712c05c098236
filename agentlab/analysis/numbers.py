"""Numbers as people read them. What is unknown shows as a dash."""

import math
from collections.abc import Callable

UNKNOWN = "–"

Format = Callable[[float | None], str]


def percent(share: float | None) -> str:
    """A share as a percentage, never rounded to none or all."""
    return UNKNOWN if share is None else f"{_hundredths(share)}%"


def points(change: float | None) -> str:
    """A change in a share, in percentage points."""
    return (
        UNKNOWN if change is None else f"{_hundredths(change)} {'point' if abs(change) == 0.01 else 'points'}"
    )


def number(value: float | None) -> str:
    """Three significant digits, and every digit before the point."""
    if value is None:
        return UNKNOWN
    decimals = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    return _trimmed(f"{value:,.{decimals}f}")


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    return f"{number(ms)} ms" if abs(ms) < 1000 else f"{number(ms / 1000)} s"


def dollars(cost: float | None) -> str:
    if cost is None:
        return UNKNOWN
    return ("−" if cost < 0 else "") + "$" + (f"{abs(cost):,.2f}" if abs(cost) >= 0.1 else number(abs(cost)))


def signed(change: float | None, show: Format = number) -> str:
    return ("+" if change and change > 0 else "") + show(change)


def span(low: float | None, high: float | None, show: Format = percent) -> str:
    """An interval."""
    return UNKNOWN if low is None or high is None else f"{show(low)} to {show(high)}"


def change_span(low: float | None, high: float | None, show: Format = points) -> str:
    """The interval of a change."""
    start, to, end = span(low, high, lambda value: signed(value, show)).partition(" to ")
    return start.removesuffix(" points").removesuffix(" point") + to + end


def p_value(p: float | None) -> str:
    if p is None:
        return UNKNOWN
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def count(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def _hundredths(share: float) -> str:
    margin = min(abs(share), abs(1 - abs(share))) * 100
    decimals = min(-math.floor(math.log10(margin)), 6) if 1e-7 < margin < 0.1 else 1
    return _trimmed(f"{share * 100:.{decimals}f}")


def _trimmed(text: str) -> str:
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return "0" if text == "-0" else text.replace("-", "−")
