"""Cases taken from real traffic."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

from agentlab import tables
from agentlab.errors import InputError
from agentlab.evaluation.case import Case, as_text
from agentlab.fingerprint import digest
from agentlab.memory import near_duplicates
from agentlab.privacy import mask_personal
from agentlab.records.payload import map_json, to_json
from agentlab.store import Store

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
    if not isinstance(given, Mapping):
        table = tables.read(given, headers=["trace_id"])
        if not {"trace_id", "expected"} <= set(table.columns):
            raise InputError(f"{table.name} has the columns {table.columns}; it needs trace_id and expected.")
        given = {row.get("trace_id"): row.get("expected") for row in table.rows}
    answers = {
        trace_id: text for trace_id, value in given.items() if (text := as_text(value)) and text.strip()
    }
    if not answers:
        raise InputError("No trace has an expected answer yet; fill in `expected` for those to add.")
    cases = (Case.from_trace(trace) for trace in store.get_traces(answers))
    return [masked(msgspec.structs.replace(case, expected=answers[case.trace_id])) for case in cases]


def masked(case: Case) -> Case:
    """The case without personal data, with the id of its masked question."""

    def leaf(key: str, value: Any) -> Any:
        return mask_personal(value) if isinstance(value, str) and key != "trace_id" else value

    fields = msgspec.to_builtins(case) | {"case_id": ""}
    if case.group and mask_personal(case.group) != case.group:
        fields["group"] = "session-" + digest(case.group)  # a mask would merge everyone into one group
    return msgspec.json.decode(map_json(to_json(fields), leaf), type=Case)
