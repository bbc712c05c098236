"""What happens to a span before it reaches the disk: checks, masking, media and cost."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from agentlab import privacy
from agentlab.errors import InputError
from agentlab.pricing import Price, cost_of
from agentlab.records.payload import clean_text, map_json
from agentlab.records.span import MAX_PAYLOAD, PAYLOADS, Span
from agentlab.store.files import BARE_MEDIA, Files

_JSON_FIELDS = (*PAYLOADS, "tags_json")
_TEXT_FIELDS = ("name", "error")
_MEDIA_MARKER = ";base64,"
_MANY = 1000
_texts = attrgetter(*_JSON_FIELDS, *_TEXT_FIELDS)

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(list[Span]).decode


def checked(spans: Sequence[Span]) -> list[Span]:
    """Copies of the spans that are sure to read back: one bad value on disk would spoil the lab."""
    try:
        return decode(encode(spans))
    except (ValueError, TypeError, OverflowError):
        return [_repaired(span) for span in spans]


def blobs(spans: Sequence[Span]) -> list[bytes]:
    """The spans as rows of the tail, each far below SQLite's limit of a gigabyte."""
    blob = encode(spans)
    if len(blob) <= 64 << 20 or len(spans) == 1:
        return [blob]
    return blobs(spans[: len(spans) // 2]) + blobs(spans[len(spans) // 2 :])


def _repaired(span: Span) -> Span:
    try:
        return decode(encode([[clean_text(v) if isinstance(v, str) else v for v in astuple(span)]]))[0]
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"Span {span.span_id!r} of trace {span.trace_id!r} is not valid: {error}.") from None


def prepare(
    spans: Sequence[Span],
    *,
    files: Files,
    prices: Mapping[str, Price],
    policy: privacy.Privacy | None,
    can_use_polars: bool,
) -> list[Span]:
    """Copies of the spans as they are stored."""
    ready = checked(spans)
    if policy and policy.hashes_only:
        ready = [policy.apply(span) for span in ready]  # first, so that no media is kept
    for index in _suspects_vectorised(ready) if can_use_polars and len(ready) >= _MANY else _suspects(ready):
        ready[index] = _scrubbed(ready[index], files)
    if policy and not policy.hashes_only:
        ready = [policy.apply(span) for span in ready]
    for span in ready:
        if span.model is not None and span.cost is None:
            span.cost = cost_of(span, prices)
    return ready


def _suspects(spans: list[Span]) -> list[int]:
    texts = ("\n".join(filter(None, _texts(span))) for span in spans)
    return [
        index
        for index, text in enumerate(texts)
        if len(text) >= BARE_MEDIA or _MEDIA_MARKER in text or privacy.may_hold_credentials(text)
    ]


def _suspects_vectorised(spans: list[Span]) -> list[int]:
    import polars as pl

    frame = pl.DataFrame(
        [pl.Series(str(n), c, pl.String) for n, c in enumerate(zip(*map(_texts, spans), strict=True))]
    )
    marked = pl.all().str.contains(f"{privacy.CLUE}|{_MEDIA_MARKER}")
    suspect = pl.any_horizontal(marked | (pl.all().str.len_bytes() >= BARE_MEDIA))
    return frame.select(suspect).to_series().arg_true().to_list()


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
