"""Ids, times, counts and payloads as other tools spell them."""

import binascii
import hashlib
import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
lazy from dateutil import parser

from agentlab.errors import InputError
from agentlab.records.payload import parse_json, to_json, to_text

MAX_COUNT = 2**40
MAX_TIME = 2**63 - 1
MAX_TAG = 200
"""Characters up to which an extra field of a log or a table becomes a tag."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEX = re.compile("[0-9a-f]+")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][+-]?\d\d?)?")
_SUB_MICROSECOND = re.compile(r"\.\d{6}(\d{1,3})")
_VERDICTS = {"yes": True, "no": False, "true": True, "false": False}
_decode = msgspec.json.Decoder().decode


def hex_id(text: str) -> str:
    """An OpenTelemetry id as lower-case hex. Hex is also valid base64, so the padding decides."""
    if text[-1:] != "=":
        return text.lower().removeprefix("0x")
    try:
        return binascii.a2b_base64(text.replace("-", "+").replace("_", "/")).hex()
    except ValueError:
        raise InputError(f"the id {text!r:.60} is neither hex nor base64") from None


def wire_id(text: str, digits: int) -> str:
    """An id of the fixed size that OpenTelemetry demands: itself if it fits, else its hash."""
    fits = len(text) == digits and _HEX.fullmatch(text) and text.strip("0")
    return text if fits else stable_id(text)[:digits]


def stable_id(*parts: Any) -> str:
    """The same id for the same content, which is what makes loading twice change nothing."""
    return hashlib.blake2b(to_json(parts).encode(), digest_size=16).hexdigest()


def checked_json(text: str) -> str:
    """JSON text from outside as a stored payload, untouched if it can be. Other text becomes a string."""
    # Escaped characters would be hidden from search. The first test is much the faster.
    if "\\" not in text or ("\\u" not in text and "\\/" not in text):
        try:
            _decode(text)
        except ValueError, RecursionError:
            pass
        else:
            return text
    return to_json(parse_json(text))


def payload(value: Any) -> str | None:
    """A payload from a source that does not say whether a string is JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        return checked_json(value)
    return None if value is None else to_json(value)


def decoded(value: Any) -> Any:
    """`payload`, as Python values."""
    return loads(value) if isinstance(value, str) and value.startswith(("{", "[", '"')) else value


def loads(text: str) -> Any:
    try:
        return _decode(text)
    except ValueError, RecursionError:
        return parse_json(text)


def mapping(value: Any) -> dict[str, Any]:
    found = decoded(value)
    return found if isinstance(found, dict) else {}


def sequence(value: Any) -> list[Any]:
    found = decoded(value.tolist() if hasattr(value, "tolist") else value)
    return list(found) if isinstance(found, list | tuple) else []


def label(value: Any) -> str | None:
    return None if value is None or value == "" else to_text(value)


def number(value: Any) -> float | None:
    """A finite number that is not negative, or None."""
    if isinstance(value, str):
        value = float(value) if _NUMBER.fullmatch(value.strip()) else None
    usable = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < MAX_COUNT
    return float(value) if usable else None


def count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < MAX_COUNT else None
    found = number(value)
    return int(found) if found is not None and found.is_integer() else None


def verdict(value: Any) -> Any:
    """Yes and no as booleans; anything else as it is."""
    return _VERDICTS.get(value.strip().lower(), value) if isinstance(value, str) else value


def typed_cell(value: Any) -> Any:
    """A spreadsheet's text as the boolean or number that it spells. `007` stays text."""
    return loads(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else verdict(value)


def tags_json(tags: dict[str, Any]) -> str | None:
    """Tags hold booleans, numbers and strings; other values become their JSON text."""
    kept = {
        key: value if isinstance(value, str | int | float) else to_json(value)
        for key, value in tags.items()
        if value is not None
    }
    return to_json(kept) if kept else None


def nanoseconds(value: Any) -> int | None:
    """A moment, given as a date or as seconds, milliseconds, microseconds or nanoseconds since 1970."""
    if value is None or value == "":
        return None
    given = value
    if isinstance(value, str):
        value = loads(value) if _NUMBER.fullmatch(value) else _moment(value)
    if isinstance(value, datetime):
        aware = value if value.tzinfo else value.replace(tzinfo=UTC)
        finer = _SUB_MICROSECOND.search(given) if isinstance(given, str) else None
        extra = int(finer[1].ljust(3, "0")) if finer else getattr(value, "nanosecond", 0)
        value = (aware - _EPOCH) // timedelta(microseconds=1) * 1000 + extra
    elif isinstance(value, int | float) and 0 <= value < math.inf:
        value = int(value * next((10**power for power in (9, 6, 3) if value < 10 ** (20 - power)), 1))
    if not isinstance(value, int) or not 0 <= value <= MAX_TIME:
        raise InputError(f"the time {given!r:.60} is not a date between 1970 and 2262")
    return value


def after(start_ns: int, seconds: float | None) -> int | None:
    """The end of something that took so long."""
    if seconds is not None and start_ns + round(seconds * 1e9) > MAX_TIME:
        raise InputError(f"a duration of {seconds:,.0f} seconds ends after the year 2262")
    return None if seconds is None else start_ns + round(seconds * 1e9)


def iso(time_ns: int) -> str:
    moment = _EPOCH + timedelta(microseconds=time_ns // 1000)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        pass
    spelled = re.sub("[年月]", "-", text).replace("日", " ")
    year_first = bool(re.match(r"\s*\d{4}\D", spelled))
    try:
        # Two readings that differ in the order of day and month, and in what fills a missing part.
        readings: set[datetime] = {
            parser.parse(spelled, dayfirst=False, default=_EPOCH),
            parser.parse(spelled, dayfirst=not year_first, default=_EPOCH + timedelta(days=400)),
        }
    except ValueError, OverflowError:
        readings = set()
    if len(readings) != 1:
        problem = "can be read in more than one way" if readings else "is not a date"
        raise InputError(f"the time {text!r:.60} {problem}; write it as 2026-01-31 14:30")
    return readings.pop()
