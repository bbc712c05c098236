"""A trace's records as cards for people to read, with labels in English and Chinese."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict

from agentlab.analysis import numbers
from agentlab.operations import rejections, tickets
from agentlab.operations.frames import Ledger
from agentlab.operations.records import AnyRecord, Decision, Snapshot, ToolCall, Validation, record_of
from agentlab.operations.words import CAUSE_LABELS, FIELDS, KINDS, VALUES, Label
from agentlab.records.payload import from_json, to_text
from agentlab.records.span import Span
from agentlab.records.trace import Trace

__all__ = ["CAUSE_LABELS", "Card", "Mark", "cards"]

Tone = Literal["good", "bad", "warn", "plain"]

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("completed", "pass", "approved"), "good"),
    **dict.fromkeys(("rejected", "fail"), "bad"),
    **dict.fromkeys(("blocked", "skipped", "refused", "unanswered", "deny"), "warn"),
}
_FORMATS = {
    "cost": numbers.dollars,
    "confidence": numbers.percent,
    "latency_ms": numbers.duration,
    "approval_ms": numbers.duration,
}
_REVIEW = ("A person must review this", "需要人工复核")


class Mark(msgspec.Struct):
    """A few words, and whether they are good news."""

    tone: Tone
    text: Label


class Card(msgspec.Struct, kw_only=True):
    """One record. `alerts` are what stands out about it."""

    kind: str
    span_id: str | None
    task_id: str | None
    heading: Label
    title: str
    badge: Mark | None
    alerts: list[Mark]
    fields: list[tuple[Label, str | list[str]]]


def cards(trace: Trace) -> list[Card]:
    """The tickets as this trace leaves them, then the other records in order, then the rejections."""
    records = [(span, record) for span in trace.spans if (record := record_of(span))]
    ledger = Ledger.of_trace(trace)
    rejected = rejections.attached(rejections.stored(trace.store, trace.trace_id), ledger)
    found = []
    if spans := {entry.task_id: span for span, entry in reversed(rejections.tickets_of(trace))}:
        rows = tickets.standing(ledger, rejected).reverse().iter_rows(named=True)
        found += [_ticket(row, spans[row["task_id"]]) for row in rows if row["task_id"] in spans]
    found += [card for span, record in records if (card := _step(span, record))]
    return found + [_rejection(row) for row in rejected.reverse().iter_rows(named=True)]


def _card(
    kind: str,
    span: Span | None,
    values: Mapping[str, Any],
    title: str,
    badge: Mark | None,
    alerts: list[Mark],
    *left_out: str,
) -> Card:
    fields: list[tuple[Label, str | list[str]]] = [
        (FIELDS[name], _FORMATS[name](value) if name in _FORMATS else value)
        for name, value in values.items()
        if name in FIELDS and name not in (*left_out, "trace_id") and value not in (None, "", [])
    ]
    own = from_json(values["fields"]) if isinstance(values["fields"], str) else values["fields"] or {}
    fields += [((name, name), to_text(value)) for name, value in own.items() if value is not None]
    span_id = span.span_id if span else None
    return Card(
        kind=kind,
        span_id=span_id,
        task_id=values["task_id"],
        heading=KINDS[kind],
        title=title,
        badge=badge,
        alerts=alerts,
        fields=fields,
    )


def _mark(value: str | None) -> Mark | None:
    return Mark(_TONES.get(value, "plain"), VALUES[value]) if value and value in VALUES else None


def _ticket(row: dict[str, Any], span: Span) -> Card:
    title = " · ".join(filter(None, (row["task_type"], row["business_object"])))
    return _card(
        "task",
        span,
        row,
        title,
        _mark(row["status"]),
        list(_ticket_alerts(row)),
        "task_type",
        "business_object",
    )


def _ticket_alerts(row: dict[str, Any]) -> Iterator[Mark]:
    for column, english, chinese in (
        ("failed_checks", "failed", "未通过"),
        ("skipped_checks", "skipped", "被跳过"),
    ):
        if (n := row[column]) and row["unverified"]:
            yield Mark(
                "bad",
                (
                    f"Completed with {numbers.count(n, f'{english} check')}",
                    f"已完成，但有 {n} 项校验{chinese}",
                ),
            )
    if n := row["incomplete_results"]:
        yield Mark(
            "warn",
            (f"{numbers.count(n, 'tool result')} lacked declared fields", f"{n} 个工具结果缺少声明的字段"),
        )
    if n := row["stopped_calls"]:
        yield Mark("warn", (f"The gateway stopped {numbers.count(n, 'call')}", f"网关拦截了 {n} 次调用"))
    if row["needs_review"]:
        yield Mark("warn", _REVIEW)
    if row["handed_over"]:
        yield Mark("plain", ("Handed to a person", "已转交人工"))


def _step(span: Span, record: AnyRecord) -> Card | None:
    badge, alerts, left_out = None, [], ["task_id", "tool", "check_name", "action"]
    if isinstance(record, Snapshot):
        title = f"{record.source_type} {record.source_id}"
        if record.quality and record.quality.lower() != "ok":
            alerts.append(Mark("warn", (f"Data quality: {record.quality}", f"数据质量：{record.quality}")))
            left_out.append("quality")
    elif isinstance(record, ToolCall):
        title, badge = record.tool, _mark(record.approval or record.permission)
        if record.stopped:
            alerts.append(Mark("warn", ("The call did not run", "该调用未执行")))
        elif record.error_code:
            badge = Mark("bad", ("Failed", "失败"))
        if missing := ", ".join(record.missing_fields or ()):
            alerts.append(Mark("bad", (f"Missing from the result: {missing}", f"结果缺少字段：{missing}")))
    elif isinstance(record, Decision):
        title = str(record)
        alerts += [
            Mark("warn", (f"Risk rule hit: {rule}", f"命中风险规则：{rule}"))
            for rule in record.risk_rules or ()
        ]
    elif isinstance(record, Validation):
        title, badge = record.check_name, _mark(record.result)
        if record.result == "skipped":
            alerts.append(Mark("warn", (f"Skipped: {record.reason}", f"已跳过：{record.reason}")))
            left_out.append("reason")
        alerts += [Mark("warn", _REVIEW)] if record.needs_review else []
    else:
        return None
    return _card(record.kind, span, asdict(record), title, badge, alerts, *left_out)


def _rejection(row: dict[str, Any]) -> Card:
    badge = Mark("bad", CAUSE_LABELS.get(row["cause"], ("Cause not marked", "未标注原因")))
    lost = ("No regression case: the trace has no readable request", "未生成回归用例：该追踪没有可读的请求")
    alerts = [Mark("warn", lost)] if row["case_id"] is None else []
    return _card(
        "rejection", None, row, row["reason"] or "", badge, alerts, "reason", "task_id", "request", "response"
    )
