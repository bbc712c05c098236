"""A plain table, each row a question and its answer, which is also what csv and xlsx exports hold."""

import re
import time
from functools import lru_cache
from typing import Any

from agentlab.errors import InputError
from agentlab.formats.batch import Batch
from agentlab.formats.values import (
    MAX_TAG,
    after,
    count,
    label,
    nanoseconds,
    number,
    stable_id,
    tags_json,
    typed_cell,
)
from agentlab.records.payload import to_json
from agentlab.records.span import LABELS, Span, trace_key
from agentlab.records.summary import STAND_IN
from agentlab.tables import EXPECTED_HEADERS, QUESTION_HEADERS, find_column

_ANSWERS = (
    *("response", "actual_output", "actual_answer", "实际答案", "模型回答", "回复", "completion"),
    *("answer", "答案", "答", "回答", "answers", "output", "outputs", "输出", "a"),
)
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens")
_HEADERS = {
    "question": ("question", "request", *QUESTION_HEADERS),
    "answer": _ANSWERS,
    "expected": tuple(header for header in EXPECTED_HEADERS if header not in _ANSWERS),
    "request_time": ("request_time", "timestamp"),
    **{name: (name,) for name in ("trace_id", "name", "state", "duration_ms", "cost", *_COUNTS, *LABELS)},
}
_FOOTER = re.compile(r"((grand )?total|合计|总计)\W*", re.IGNORECASE)
_UNKNOWN = ("none", "null", "nan", "n/a", "na", "-")
_SERIAL_1970 = 25_569
_DERIVED = ("tokens", "span_count", "error_spans", "incomplete")
_GROUPS = {
    "feedback": ("feedback", "human"),
    "scores": ("feedback", "code"),
    "expectations": ("expectation", "human"),
}


@lru_cache(maxsize=64)
def _roles(columns: tuple[str, ...]) -> dict[str, str]:
    found = {role: find_column(columns, headers) for role, headers in _HEADERS.items()}
    return {role: column for role, column in found.items() if column is not None}


def recognises(columns: tuple[str, ...]) -> bool:
    roles = _roles(columns)
    return "question" in roles and ("answer" in roles or "expected" in roles)


def read_row(row: dict[str, Any], columns: tuple[str, ...], batch: Batch, *, typed: bool) -> None:
    """Read one row. `typed` is false for a spreadsheet, in which every cell is text."""
    rest = {column: value for column, value in row.items() if value is not None and value != ""}
    cells = {role: rest.pop(column) for role, column in _roles(columns).items() if column in rest}
    if not cells.keys() & {"question", "trace_id"}:
        raise InputError("the question is empty")
    if not cells.keys() & {"answer", "expected", "trace_id"} and _FOOTER.fullmatch(str(cells["question"])):
        raise InputError(f"{cells['question']!r} with no answer is a footer, not a question")
    start = _start(cells.get("request_time"))
    duration = _amount(cells, "duration_ms", number)
    state = str(cells.get("state", "")).upper()
    if "trace_id" in cells:
        given = trace_key(cells["trace_id"])
        said = [cells.get("question"), cells.get("answer")]
        trace_id = batch.given_id(given, said) if any(said) else given
        rest |= {} if trace_id == given else {"tags.trace_id": given}
    else:
        trace_id = batch.content_id([cells, sorted(rest.items())])
    span = Span(
        trace_id=trace_id,
        span_id=STAND_IN,
        name=label(cells.get("name")) or "question",
        kind="agent",
        state="ERROR" if state == "ERROR" else "IN_PROGRESS" if state == "IN_PROGRESS" else "OK",
        start_ns=start,
        end_ns=after(start, duration and duration / 1000),
        inputs_json=to_json({"question": cells["question"]}) if "question" in cells else None,
        outputs_json=to_json({"answer": cells["answer"]}) if "answer" in cells else None,
        cost=_amount(cells, "cost", number),
    )
    for field in cells.keys() & _COUNTS:
        setattr(span, field, _amount(cells, field, count))
    for field in cells.keys() & LABELS:
        setattr(span, field, label(cells[field]))
    if state not in ("", span.state):
        rest["state"] = cells["state"]
    if "expected" in cells:
        rest["expectations.expected"] = cells["expected"]
    if rest:
        _read_extras(span, rest, batch, typed)
    batch.spans.append(span)


def _start(cell: Any) -> int:
    days = number(cell)
    if days is not None and _SERIAL_1970 < days < 10**5:  # a spreadsheet's date that lost its format
        return round((days - _SERIAL_1970) * 86_400) * 10**9
    given = nanoseconds(cell)
    return time.time_ns() if given is None else given


def _amount(cells: dict[str, Any], role: str, read: Any) -> Any:
    found = read(cells.get(role))
    if found is None and str(cells.get(role)).lower() not in _UNKNOWN:
        raise InputError(f"`{role}` is {cells[role]!r:.40}; write a plain number, such as 1234")
    return found


def _read_extras(span: Span, cells: dict[str, Any], batch: Batch, typed: bool) -> None:
    for group in (*_GROUPS, "tags"):  # as the struct columns of `lab.traces()`
        if isinstance(cells.get(group), dict):
            cells |= {f"{group}.{name}": v for name, v in cells.pop(group).items() if v is not None}
    tags, attributes = {}, {}
    for column, cell in cells.items():
        prefix, _, name = column.partition(".")
        group = prefix.strip().lower()
        value = cell if typed or group == "expectations" else typed_cell(cell)
        if name and group in _GROUPS:
            kind, source = _GROUPS[group]
            key = stable_id(span.trace_id, column, value)
            batch.summarised.add(key)
            batch.assess(
                trace_id=span.trace_id, name=name, value=value, type=kind, source=source, assessment_id=key
            )
        elif isinstance(value, dict | list) or len(str(value)) > MAX_TAG:
            attributes[column] = value
        elif column not in _DERIVED or (column == "tokens" and span.input_tokens is None):
            tags[name if name and group == "tags" else column] = value
    span.tags_json = tags_json(tags)
    span.attributes_json = to_json(attributes) if attributes else None
