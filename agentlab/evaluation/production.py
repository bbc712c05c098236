"""Cases and results taken from stored traces."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

from agentlab import tables
from agentlab.errors import InputError
from agentlab.evaluation.case import INJECTED, Case, as_text
from agentlab.evaluation.results import Result, measures
from agentlab.fingerprint import digest
from agentlab.memory import near_duplicates
from agentlab.privacy import is_hash, mask_personal
from agentlab.records.payload import map_json, to_json
from agentlab.records.trace import Trace
from agentlab.store import Store

IS_PRODUCTION = pl.col("run_id").is_null() & pl.col("source").ne_missing("review")
"""Whether a trace is real traffic: not an evaluation's, nor an answer prepared for the review deck."""

_SCHEMA = {**dict.fromkeys(("trace_id", "question", "response", "expected"), pl.String), "similar": pl.Int64}


def candidates(
    store: Store,
    held: Sequence[Case],
    where: str | None,
    search: str | None,
    limit: int | None,
    similarity: float,
) -> pl.DataFrame:
    """The most often asked first; `similar` counts the traces that each one stands for."""
    traces = store.traces(where, search=search).filter(
        pl.col("request").str.strip_chars() != "", pl.col("state") != "IN_PROGRESS"
    )
    traces = traces.filter(~pl.Series(map(is_hash, traces["request"]), dtype=pl.Boolean))
    # Masked first, so that questions which differ only in a phone number count as one.
    questions = [case.question for case in held] + [mask_personal(text) for text in traces["request"]]
    kept = Counter(
        at - len(held) for at in near_duplicates(questions, similarity)[len(held) :] if at >= len(held)
    )
    chosen = {traces["trace_id"][at]: count for at, count in kept.most_common(limit)}
    rows = []
    for trace in store.get_traces(chosen):
        case = masked(Case.from_trace(trace))
        response = trace.response and mask_personal(trace.response)
        rows.append((trace.trace_id, case.question, response, case.expected, chosen[trace.trace_id]))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def confirmed(store: Store, given: Any) -> list[Case]:
    reworded: dict[Any, str | None] = {}
    if not isinstance(given, Mapping):
        table = tables.read(given, headers=["trace_id"])
        if not {"trace_id", "expected"} <= set(table.columns):
            raise InputError(f"{table.name} has the columns {table.columns}; it needs trace_id and expected.")
        given = {row.get("trace_id"): row.get("expected") for row in table.rows}
        # A person may have taken out what masking cannot recognise, such as a name.
        reworded = {row.get("trace_id"): as_text(row.get("question")) for row in table.rows}
    answers = {
        trace_id: text for trace_id, value in given.items() if (text := as_text(value)) and text.strip()
    }
    if not answers:
        raise InputError("No trace has an expected answer yet; fill in `expected` for those to add.")
    cases = []
    for (trace_id, answer), trace in zip(answers.items(), store.get_traces(answers), strict=True):
        question = reworded.get(trace_id) or trace.request or ""
        if not question.strip() or is_hash(question):
            raise InputError(f"Trace {trace_id} has no readable request; give it in a `question` column.")
        case = msgspec.structs.replace(Case.from_trace(trace), question=question, expected=answer)
        cases.append(masked(case))
    return cases


def results_of(store: Store, traces: Any, cases: Sequence[Case] | None) -> tuple[list[Result], str | None]:
    """Finished traces as unscored results, and the version label that they all have, if there is one."""
    if traces is None or isinstance(traces, str):
        traces = store.traces(traces, descending=False)
    given = (
        traces["trace_id"] if tables.is_frame(traces) else [traces] if isinstance(traces, Trace) else traces
    )
    ids = list(dict.fromkeys(item.trace_id if isinstance(item, Trace) else item for item in given))
    expectations: dict[str, dict[str, Any]] = {trace_id: {} for trace_id in ids}
    for found in store.assessments.of_traces(ids):
        if found.type == "expectation" and found.span_id is None:
            expectations[found.trace_id][found.name] = found.value
    asked: dict[str, list[Case]] = {}
    for case in cases or ():
        asked.setdefault(Case(question=case.question, history=case.history).case_id, []).append(case)
    results, versions = [], set()
    for trace in store.get_traces(ids):
        if trace.state == "IN_PROGRESS":
            continue
        case = Case.from_trace(trace, expectations[trace.trace_id])
        if cases is not None:
            case = _answered(trace, asked.get(case.case_id, []))
        elif trace.request is None:  # else all such traces would be trials of one case
            case = msgspec.structs.replace(case, case_id=trace.trace_id)
        error = (trace.root.error or "The trace ended in an error.") if trace.state == "ERROR" else None
        results.append(Result(case=case, answer=trace.response, error=error, **measures(trace)))
        versions.add(trace.version)
    if not results:
        raise InputError("There are no finished traces to score; see `lab.traces()`.")
    return results, versions.pop() if len(versions) == 1 else None


def _answered(trace: Trace, cases: list[Case]) -> Case:
    """Among the cases with a trace's question, the one whose faults it met."""
    if len(cases) > 1:
        met = {span.name for span in trace.spans if INJECTED in span.attributes}
        cases = [case for case in cases if {fault.tool for fault in case.faults} == met] or cases
    if len(cases) != 1:
        raise InputError(
            f"Trace {trace.trace_id} asks {trace.request!r:.80}, as {len(cases)} of the cases do; give "
            "traces that each answer exactly one."
        )
    return cases[0]


def masked(case: Case) -> Case:
    """The case without personal data, with the id of its masked question."""

    def leaf(key: str, value: Any) -> Any:
        return mask_personal(value) if isinstance(value, str) and key != "trace_id" else value

    fields = msgspec.to_builtins(case) | {"case_id": ""}
    if case.group and mask_personal(case.group) != case.group:
        fields["group"] = "session-" + digest(case.group)  # a mask would merge everyone into one group
    return msgspec.json.decode(map_json(to_json(fields), leaf), type=Case)
