"""The failure library: causes that a person has confirmed."""

import time
from typing import Any

import msgspec
import polars as pl

from agentlab.analysis.symptoms import Finding, check_cause, suggest
from agentlab.errors import NotFoundError
from agentlab.records.assessment import check_rationale
from agentlab.records.span import utc
from agentlab.store import Store
from agentlab.store.labelling import current_user
from agentlab.store.tables import Table

SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("trace_id", "cause", "note", "author", "origin", "question", "version"), pl.String),
    **dict.fromkeys(("span_id", "step", "group", "evidence", "suggested_cause"), pl.String),
    "confirmed_at": pl.Datetime("us", "UTC"),
}


class Failure(msgspec.Struct, kw_only=True):
    """A failed trace and its cause. A later entry for the trace replaces it, and the history is kept.

    Attributes:
        cause: None for a failure, such as a rejection, whose cause nobody has marked yet.
        origin: How it came here: `review`, or a word of the caller's such as `rejection`.
        group: The sort of failure that the trace shows. None if it shows none.
    """

    trace_id: str
    cause: str | None
    note: str | None = None
    author: str | None = None
    origin: str = "review"
    question: str | None = None
    version: str | None = None
    span_id: str | None = None
    step: str | None = None
    group: str | None = None
    evidence: str | None = None
    suggested_cause: str | None = None
    confirmed_ns: int = msgspec.field(default_factory=time.time_ns)


def table(store: Store) -> Table[Failure]:
    return store.table("failures", Failure)


def record(
    store: Store,
    trace_id: str,
    cause: str | None,
    *,
    note: str | None = None,
    span_id: str | None = None,
    author: str | None = None,
    origin: str | None = None,
    finding: Finding | None = None,
) -> Failure:
    """Keep a trace in the library. What is not given stays as it was, or comes from the trace."""
    store.check_writable()
    trace = store.get_trace(trace_id)
    entry = table(store).get(trace.trace_id)
    if entry is None:
        found = finding or suggest(trace)
        entry = Failure(trace_id=trace.trace_id, cause=None, question=trace.request, version=trace.version)
        if found.cause is not None:
            shown = {name: getattr(found, name) for name in ("span_id", "step", "group", "evidence")}
            entry = msgspec.structs.replace(entry, suggested_cause=found.cause, **shown)
    note = check_rationale(note)
    changes = {
        "cause": None if cause is None else check_cause(cause),
        "note": store.privacy.text(note) if store.privacy and note else note,
        "span_id": span_id,
        "step": None if span_id is None else trace.span(span_id).name,
        "origin": origin,
        "author": current_user() if author is None else author,
        "confirmed_ns": time.time_ns(),
    }
    entry = msgspec.structs.replace(
        entry, **{name: value for name, value in changes.items() if value is not None}
    )
    table(store).put(trace.trace_id, entry, trace_id=trace.trace_id)
    return entry


def forget(store: Store, trace_id: str) -> None:
    if table(store).get(trace_id) is None:
        raise NotFoundError(f"The failure library has no trace {trace_id!r}; see `lab.failures()`.")
    table(store).delete(trace_id)


def frame(store: Store) -> pl.DataFrame:
    """One row for each failure, the most recently confirmed first."""
    entries = sorted(table(store).list(), key=lambda entry: -entry.confirmed_ns)
    rows = [[*(getattr(e, name) for name in list(SCHEMA)[:-1]), utc(e.confirmed_ns)] for e in entries]
    return pl.DataFrame(rows, SCHEMA, orient="row")
