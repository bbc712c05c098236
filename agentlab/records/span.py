"""One step of an agent's work."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec

from agentlab.records.payload import from_json

State = Literal["OK", "ERROR", "IN_PROGRESS"]
Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]

MAX_PAYLOAD = 128 * 1024 * 1024
"""Characters of JSON in one span's inputs, outputs, attributes or events."""

PAYLOADS = ("inputs_json", "outputs_json", "attributes_json", "events_json")
LABELS = ("session_id", "user_id", "version", "source", "run_id", "run_name")
"""Fields that describe the whole trace. Any span may carry them; the root's value wins."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def trace_key(trace_id: object) -> str:
    """A trace id as it is stored: MLflow's `tr-<hex>` and the same id from OTLP name one trace."""
    text = str(trace_id)
    return text[3:] if len(text) == 35 and text.startswith("tr-") else text


def utc(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


class Span(msgspec.Struct, kw_only=True, array_like=True, gc=False):
    """A span, identified by `(trace_id, span_id)`.

    The `*_json` fields hold text from `to_json`, or None when there is nothing; the properties
    of the same names decode them.

    Attributes:
        kind: Lower case: `agent`, `llm`, `tool`, `retriever`, `chain`, `embedding` or any other word.
        error: The failure in one message, when `state` is `ERROR`.
        events_json: A list of `{"name", "time_ns", "attributes"}`. An exception is the event
            `exception` with `exception.type`, `exception.message` and `exception.stacktrace`.
        input_tokens: All input tokens, cached ones included.
        cached_tokens: The part of the input read from a cache.
        cache_write_tokens: The part of the input written to a cache.
        cost: US dollars. Filled from the price table when the source gives none.
        dropped: Attributes, events or payloads lost before the span was stored.
        tags_json: The trace's tags, an object of booleans, numbers and strings.
    """

    # The order of the fields is part of the storage format.
    trace_id: str
    span_id: str
    parent_id: str | None = None
    name: str
    kind: str = "chain"
    state: State = "OK"
    start_ns: Nanoseconds
    end_ns: Nanoseconds | None = None
    error: str | None = None
    inputs_json: str | None = None
    outputs_json: str | None = None
    attributes_json: str | None = None
    events_json: str | None = None
    model: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cost: float | None = None
    dropped: Count = 0
    session_id: str | None = None
    user_id: str | None = None
    version: str | None = None
    source: str | None = None
    run_id: str | None = None
    run_name: str | None = None
    tags_json: str | None = None

    @property
    def inputs(self) -> Any:
        return from_json(self.inputs_json)

    @property
    def outputs(self) -> Any:
        return from_json(self.outputs_json)

    @property
    def attributes(self) -> dict[str, Any]:
        return from_json(self.attributes_json) or {}

    @property
    def events(self) -> list[dict[str, Any]]:
        return from_json(self.events_json) or []

    @property
    def start_time(self) -> datetime:
        return utc(self.start_ns)

    @property
    def end_time(self) -> datetime | None:
        return None if self.end_ns is None else utc(self.end_ns)

    @property
    def duration_ms(self) -> float | None:
        return None if self.end_ns is None else (self.end_ns - self.start_ns) / 1e6

    def __repr__(self) -> str:
        return f"Span({self.name!r}, kind={self.kind!r}, state={self.state!r}, span_id={self.span_id!r})"
