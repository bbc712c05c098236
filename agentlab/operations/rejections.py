"""A person's rejection. It is the feedback `accepted = False`, so it has that feedback's history."""

import time
import warnings
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from agentlab.analysis import library
from agentlab.errors import AgentlabWarning, InputError, NotFoundError
from agentlab.evaluation.case import Case, history_of
from agentlab.evaluation.dataset import Dataset
from agentlab.evaluation.production import masked
from agentlab.operations import frames
from agentlab.operations.frames import RUN_COLUMNS, Ledger
from agentlab.operations.records import Entry, record_of
from agentlab.operations.values import Fields, own, required, text
from agentlab.privacy import Privacy, is_hash
from agentlab.records.assessment import Assessment, check_rationale
from agentlab.records.payload import to_json
from agentlab.records.readable import request_text
from agentlab.records.span import Span
from agentlab.records.trace import Trace
from agentlab.store import Store
from agentlab.store.frames import timestamp
from agentlab.store.labelling import current_user

NAME = "accepted"
DATASET = "regression"

_WHERE = f"name = '{NAME}' and value = false and source = 'human' and type = 'feedback' and span_id is null"
_ORIGIN = "rejection"
_DETAILS = ("expected", "dataset", "case_id")
_HASHED = Privacy(hashes_only=True).text


class Rejection(msgspec.Struct, kw_only=True, repr_omit_defaults=True):
    """What a rejection wrote. `case_id` is None if the trace has no readable request to make a case of."""

    trace_id: str
    task_id: str | None = None
    reason: str | None = None
    cause: str | None = None
    expected: str | None = None
    author: str | None = None
    dataset: str | None = None
    case_id: str | None = None
    assessment_id: str
    rejected_ns: int
    fields: str | None = None

    def __repr__(self) -> str:
        return f"Rejection({self.reason!r}, cause={self.cause!r}, dataset={self.dataset!r})"


def reject(
    store: Store,
    target: str,
    reason: str,
    *,
    cause: str | None = None,
    expected: str | None = None,
    task_id: str | None = None,
    question: str | None = None,
    dataset: str = DATASET,
    author: str | None = None,
    fields: Fields | None = None,
) -> Rejection:
    """Write the feedback, the failure and the regression case, or none of them."""
    store.check_writable()
    rationale = check_rationale(required("reason", reason))
    author = current_user() if author is None else str(author)
    trace, span, entry = locate(store, target, task_id)
    case = case_of(trace, span, entry, text(question), text(expected))
    given = {"task_hash": _key(entry), "expected": text(expected), "fields": own(fields)}
    details: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    with store.transaction():
        if case:
            details |= {"dataset": dataset, "case_id": _keep(store, dataset, case)}
        if mine := [a for a in _feedback(trace, entry) if a.author == author]:
            details = mine[-1].metadata | details | {"repeated_ns": time.time_ns()}
            feedback = store.assessments.edit(mine[-1].assessment_id, rationale=rationale, metadata=details)
        else:
            said: dict[str, Any] = {"rationale": rationale, "author": author, "metadata": details}
            feedback = Assessment(trace_id=trace.trace_id, name=NAME, value=False, **said)
            store.assessments.add([feedback])
        # A failure that someone confirmed before keeps its note, and outlasts a withdrawal.
        held = library.table(store).get(trace.trace_id)
        note, origin = (None, None) if held and held.origin != _ORIGIN else (rationale, _ORIGIN)
        failure = library.record(
            store, trace.trace_id, cause or None, note=note, author=author, origin=origin
        )
    if "case_id" not in details:
        warnings.warn(
            "The rejection is saved, but with no regression case: the trace has no readable request. "
            "Reject it again with `question=` to add one.",
            AgentlabWarning,
            stacklevel=3,
        )
    saved = _rejection(store.assessments.get(feedback.assessment_id), failure.cause)
    return replace(saved, task_id=entry.task_id if entry else None)


def withdraw(store: Store, target: str, *, task_id: str | None = None) -> None:
    """Take back a rejection with what it added. Each of the three keeps its history."""
    trace, _, entry = locate(store, target, task_id)
    by_task = not store.has_trace(target)
    trace_ids = frames.entries_of(store, target)["trace_id"].unique() if by_task else [trace.trace_id]
    with store.transaction():
        traces = list(store.get_traces(trace_ids))
        if not (withdrawn := [feedback for trace in traces for feedback in _feedback(trace, entry)]):
            raise NotFoundError(f"{target!r} has not been rejected; see `lab.rejections()`.")
        for feedback in withdrawn:
            store.assessments.delete(feedback.assessment_id)
        for trace in traces:
            failure = library.table(store).get(trace.trace_id)
            if failure and failure.origin == _ORIGIN and not _feedback(trace, None):
                library.forget(store, trace.trace_id)
        added = {(a.metadata.get("dataset"), a.metadata.get("case_id", "")) for a in withdrawn}
        for name, case_id in added - set(stored(store).select("dataset", "case_id").iter_rows()):
            cases = opened(store, name)
            if cases and case_id in cases and cases[case_id].tags.get("origin") == _ORIGIN:
                cases.remove(case_id)


def locate(store: Store, target: str, task_id: str | None = None) -> tuple[Trace, Span | None, Entry | None]:
    """The trace that a trace id or a task id names, with its ticket if it has one."""
    if not isinstance(target, str):
        raise InputError(f"Got {target!r:.80}; give a trace id or a task id.")
    if not store.has_trace(target):
        entries = frames.entries_of(store, target)
        if entries.is_empty():
            raise NotFoundError(
                f"The lab has no trace or task {target!r}; see `lab.traces()` and `lab.tasks()`."
            )
        target, task_id = entries.select("trace_id", "task_id").row(-1)
    trace = store.get_trace(target)
    held = tickets_of(trace)
    chosen = (
        [t for t in held if t[1].task_id in (task_id, _HASHED(task_id))]
        if task_id
        else _outermost(trace, held)
    )
    if (task_id and not chosen) or len({entry.task_id for _, entry in chosen}) > 1:
        ids = list(dict.fromkeys(entry.task_id for _, entry in held))
        raise InputError(f"Trace {trace.trace_id} has the tasks {ids!r:.300}; say which by its task id.")
    return (trace, *chosen[0]) if chosen else (trace, None, None)


def tickets_of(trace: Trace) -> list[tuple[Span, Entry]]:
    return [(span, entry) for span in trace.find(kind="task") if isinstance(entry := record_of(span), Entry)]


def _outermost(trace: Trace, held: list[tuple[Span, Entry]]) -> list[tuple[Span, Entry]]:
    entries, found, level = {span.span_id: entry for span, entry in held}, [], None
    for span, depth, _ in trace.walk():
        if level is None or depth <= level:
            level = depth if span.span_id in entries else None
            found += [] if level is None else [(span, entries[span.span_id])]
    return found


def case_of(
    trace: Trace, span: Span | None, entry: Entry | None, question: str | None, expected: str | None
) -> Case | None:
    """The regression case, with personal data masked. None if only a hash of the request was kept."""
    case = Case.from_trace(trace)
    case = replace(case, expected=expected or case.expected, tags=case.tags | {"origin": _ORIGIN})
    if span and entry:
        about = {name: value for name in ("task_type", "tenant") if (value := getattr(entry, name))}
        # The request of a trace that holds several tasks is that of the batch.
        several = len({other.task_id for _, other in tickets_of(trace)}) > 1
        near = [span, *trace.children(span)] if several else []
        inputs = (s.inputs for s in (*near, *trace.spans) if s.kind in ("task", "agent") or s is trace.root)
        asked = next((value for value in inputs if request_text(value)), None)
        case = replace(
            case,
            question=request_text(asked)
            or case.question
            or f"{entry.task_type} {entry.business_object or ''}".strip(),
            history=history_of(asked),
            tags=case.tags | about,
        )
    question = question or case.question
    return masked(replace(case, question=question)) if question.strip() and not is_hash(question) else None


def opened(store: Store, name: str | None) -> Dataset | None:
    try:
        return Dataset(store, name) if name else None
    except NotFoundError:
        return None


def _keep(store: Store, name: str, case: Case) -> str:
    """Add the case. If the dataset has that question, its case stays, and takes only the expected answer."""
    if (cases := opened(store, name)) is None:
        cases = Dataset.declare(store, name, [])
    held = next((other for other in cases if other.identity == case.identity), None)
    if held is None:
        cases.add([case], note="Rejected by a person")
    elif case.expected is not None and case.expected not in held.answers:
        cases.add([replace(held, expected=case.expected, alternatives=[])], note="Corrected by a rejection")
    return (held or case).case_id


def _key(entry: Entry | None) -> str | None:
    """How feedback names its ticket. A hash is the same after any masking of either."""
    return _HASHED(entry.task_id) if entry and entry.task_id else None


def _is_rejection(a: Assessment) -> bool:
    return (a.name, a.source, a.type, a.span_id) == (NAME, "human", "feedback", None) and a.value is False


def _feedback(trace: Trace, entry: Entry | None) -> list[Assessment]:
    found = filter(_is_rejection, trace.assessments)
    return [a for a in found if entry is None or a.metadata.get("task_hash") in (None, _key(entry))]


def _rejection(feedback: Assessment, cause: str | None) -> Rejection:
    fields, repeated = feedback.metadata.get("fields"), feedback.metadata.get("repeated_ns")
    return Rejection(
        trace_id=feedback.trace_id,
        task_id=text(feedback.metadata.get("task_hash")),
        reason=feedback.rationale,
        cause=cause,
        author=feedback.author,
        assessment_id=feedback.assessment_id,
        rejected_ns=repeated if isinstance(repeated, int) else feedback.created_ns,
        fields=to_json(fields) if isinstance(fields, dict) else None,
        **{name: text(feedback.metadata.get(name)) for name in _DETAILS},
    )


def stored(store: Store | None, trace_id: str | None = None) -> pl.DataFrame:
    """The rejections of a lab or of one trace, as `Rejection`'s fields, with hashes for task ids."""
    rows = []
    if store is not None:
        trace_ids = [trace_id] if trace_id else store.assessment_frame(_WHERE)["trace_id"]
        causes = {failure.trace_id: failure.cause for failure in library.table(store).list(trace_id=trace_id)}
        found = filter(_is_rejection, store.assessments.of_traces(trace_ids))
        rows = [msgspec.structs.astuple(_rejection(a, causes.get(a.trace_id))) for a in found]
    schema = dict.fromkeys(Rejection.__struct_fields__, pl.String()) | {"rejected_ns": pl.Int64()}
    return pl.DataFrame(rows, schema, orient="row")


def attached(rejected: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """With the `task_id` and `ticket` of each. Plain feedback goes to the first ticket of its trace."""
    entries = ledger.entries.filter(pl.col("trace_id").is_in(rejected["trace_id"].implode())).sort("began")
    tickets = entries.select("trace_id", "task_id", "ticket").unique(maintain_order=True)
    tickets = tickets.with_columns(key=pl.Series(map(_HASHED, tickets["task_id"]), dtype=pl.String))
    first = tickets.unique("trace_id", keep="first").select("trace_id", first="key")
    return (
        rejected.join(first, "trace_id", "left")
        .with_columns(key=pl.coalesce("task_id", "first"))
        .drop("task_id", "first")
        .join(tickets, ["trace_id", "key"], "left")
        .join(ledger.traces, "trace_id")
        .with_columns(rejected_at=timestamp("rejected_ns"))
        .sort("rejected_ns", "assessment_id", descending=True)
    )


def frame(store: Store, where: str | None = None) -> pl.DataFrame:
    rejected = stored(store)
    found = frames.read(store, lambda ledger: attached(rejected, ledger))
    columns = (
        "task_id",
        "reason",
        "cause",
        "request",
        "response",
        "expected",
        "author",
        "rejected_at",
        "dataset",
    )
    return frames.public(
        found.select(*columns, "case_id", "trace_id", "assessment_id", *RUN_COLUMNS, "fields"), where
    )
