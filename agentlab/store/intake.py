"""What happens to a span before it reaches the disk: checks, masking, media and cost."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple, replace
lazy import polars as pl

from agentlab import privacy
from agentlab.errors import InputError
from agentlab.pricing import Price, cost_of
from agentlab.records.payload import clean_text, map_json
from agentlab.records.span import MAX_PAYLOAD, PAYLOADS, Span
from agentlab.store.files import BARE_MEDIA, Files
lazy from agentlab.store.segments import span_frame

_JSON_FIELDS = (*PAYLOADS, "tags_json")
_TEXT_FIELDS = ("name", "error")
_MEDIA_MARKER = ";base64,"
_MANY = 1000
_texts = attrgetter(*_JSON_FIELDS, *_TEXT_FIELDS)

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(list[Span]).decode


class Prepared(NamedTuple):
    """Spans as they are stored. `frame` has a row for each, if one was made on the way and still holds."""

    spans: list[Span]
    frame: "pl.DataFrame | None"  # noqa: UP037 (a named tuple would import it at once)


def blobs(spans: Sequence[Span]) -> list[bytes]:
    """The spans as rows of the tail, each far below SQLite's limit of a gigabyte."""
    blob = encode(spans)
    if len(blob) <= 64 << 20 or len(spans) == 1:
        return [blob]
    return blobs(spans[: len(spans) // 2]) + blobs(spans[len(spans) // 2 :])


def prepare(
    spans: Sequence[Span],
    *,
    files: Files,
    prices: Mapping[str, Price],
    policy: privacy.Privacy | None,
    can_use_polars: bool,
) -> Prepared:
    if policy and policy.hashes_only:
        spans = [policy.apply(_checked(span)) for span in spans]  # first, so that no media is kept
    many = can_use_polars and len(spans) >= _MANY
    try:
        # Copying by type checks them: one bad value on disk would spoil the lab.
        copies = [msgspec.convert(astuple(span), Span) for span in spans] if many else decode(encode(spans))
        ready, frame = _priced(copies, prices, many)
    except ValueError, TypeError, OverflowError:
        ready, frame = _priced([_checked(span) for span in spans], prices, many)
    for index in _suspects(ready) if frame is None else _suspects_in(frame):
        if (scrubbed := _scrubbed(ready[index], files)) != ready[index]:
            ready[index], frame = scrubbed, None
    if policy and not policy.hashes_only:
        return Prepared([policy.apply(span) for span in ready], None)
    return Prepared(ready, frame)


def _checked(span: Span) -> Span:
    try:
        return decode(encode([[clean_text(v) if isinstance(v, str) else v for v in astuple(span)]]))[0]
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"Span {span.span_id!r} of trace {span.trace_id!r} is not valid: {error}.") from None


def _priced(spans: list[Span], prices: Mapping[str, Price], as_frame: bool) -> Prepared:
    for span in spans:
        if span.model is not None and span.cost is None:
            span.cost = cost_of(span, prices)
    if not as_frame:
        return Prepared(spans, None)
    return Prepared(spans, span_frame([spans]))


def _suspects(spans: list[Span]) -> list[int]:
    texts = ("\n".join(filter(None, _texts(span))) for span in spans)
    return [
        index
        for index, text in enumerate(texts)
        if len(text) >= BARE_MEDIA or _MEDIA_MARKER in text or privacy.may_hold_credentials(text)
    ]


def _suspects_in(frame: pl.DataFrame) -> list[int]:
    texts = pl.col(*_JSON_FIELDS, *_TEXT_FIELDS)
    marked = texts.str.contains(f"{privacy.CLUE}|{_MEDIA_MARKER}") | (texts.str.len_bytes() >= BARE_MEDIA)
    return frame.select(pl.any_horizontal(marked)).to_series().arg_true().to_list()


def _scrubbed(span: Span, files: Files) -> Span:
    def leaf(key: str, value: Any) -> Any:
        return privacy.mask_credential_leaf(key, files.extract(value) if isinstance(value, str) else value)

    changes: dict[str, Any] = {
        field: privacy.mask_credentials(text) for field in _TEXT_FIELDS if (text := getattr(span, field))
    }
    for field in _JSON_FIELDS:
        if text := getattr(span, field):
            changes[field] = map_json(text, leaf)
            if len(changes[field]) > MAX_PAYLOAD:
                changes[field] = None
                changes["dropped"] = changes.get("dropped", span.dropped) + 1
    return replace(span, **changes)
