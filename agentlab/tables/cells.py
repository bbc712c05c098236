"""Single values, and the frames that hold them."""

import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from agentlab.records.payload import to_text

FORMULA = re.compile(r"'*(?![+-]?[\d.]+(?:[eE][+-]?\d+)?\Z)[=+@\t\r-]")
"""Text that a spreadsheet would run on opening a csv file. An apostrophe before it keeps it text."""


def is_frame(value: Any) -> bool:
    """Whether a value is a Polars, pandas or Arrow table, without importing any of them."""
    library = type(value).__module__.partition(".")[0]
    return library in ("polars", "pandas", "pyarrow") and type(value).__name__.endswith(("Frame", "Table"))


def frame_rows(frame: Any) -> list[dict[str, Any]]:
    """A frame's rows, with None for everything that is missing."""
    library = type(frame).__module__.partition(".")[0]
    if library == "pandas":
        frame = frame.reset_index(drop=not any(frame.index.names))
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    else:
        rows = frame.lazy().collect().to_dicts() if library == "polars" else frame.to_pylist()
    return list(rows)


def cell_text(value: Any) -> str | None:
    """A value as a spreadsheet shows it; None for an empty cell."""
    if value is None or isinstance(value, str):
        return to_text(value) if value else None
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return str(value.date())
    return str(value) if isinstance(value, date | time | timedelta | Decimal) else to_text(value)
