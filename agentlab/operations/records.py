"""The five records that an agent makes, and how each lies in the attributes of its span.

Ids, codes and flags are named `agentlab.*`, which the hashes-only mode keeps. Free text is named
`record.*`, which it hashes value by value.
"""

from typing import Any, ClassVar, Literal

import msgspec

from agentlab.records.span import Span
from agentlab.records.trace import Trace

Risk = Literal["low", "medium", "high"]
Status = Literal["running", "blocked", "completed"]
Result = Literal["pass", "fail", "skipped"]
Permission = Literal["allow", "deny", "require_approval"]
Approval = Literal["approved", "refused", "unanswered"]

MARKER = "agentlab.record"
"""The attribute that tells a record from another library's span of the same kind."""

DENIED, NOT_APPROVED = "denied", "not_approved"

_FREE_TEXT = frozenset(
    (
        *("plan", "outcome", "follow_up", "reason", "action", "evidence", "alternatives", "why_no_person"),
        *("parameters", "response", "fields"),
    )
)


def attribute(field: str) -> str:
    if field == "stopped":  # tracing has `agentlab.stopped` for a generator that was closed early
        return "agentlab.halted"
    return f"record.{field}" if field in _FREE_TEXT else f"agentlab.{field}"


class Record(msgspec.Struct, kw_only=True, omit_defaults=True, rename=attribute, tag_field=MARKER):
    """What all records have: the ticket that they belong to, and the user's own fields."""

    kind: ClassVar[str]
    task_id: str | None = None
    fields: dict[str, Any] | None = None

    def attributes(self) -> dict[str, Any]:
        given = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return {MARKER: self.kind} | {name: value for name, value in given if value is not None}

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in msgspec.structs.asdict(self).items() if v is not None)
        return f"{type(self).__name__}({', '.join(given)})"


class Entry(Record, kw_only=True, tag="task"):
    """What one stretch of work, or one later update, says about a ticket. None leaves a field as it was."""

    kind = "task"
    task_type: str | None = None
    status: Status | None = None
    agent: str | None = None
    tenant: str | None = None
    trigger: str | None = None
    business_object: str | None = None
    risk: Risk | None = None
    owner: str | None = None
    plan: list[str] | None = None
    outcome: str | None = None
    follow_up: str | None = None
    reason: str | None = None
    handed_over: bool | None = None
    stopped: bool | None = None
    other_cost: float | None = None
    update_time: float | None = None


class Snapshot(Record, kw_only=True, tag="context"):
    """Something that the agent saw."""

    kind = "context"
    source_type: str
    source_id: str
    source_version: str | None = None
    scope: str | None = None
    reason: str | None = None
    quality: str | None = None
    content_hash: str | None = None

    def __str__(self) -> str:
        version = f", version {self.source_version}" if self.source_version else ""
        return f"{self.source_type} {self.source_id}{version}"


class ToolCall(Record, kw_only=True, tag="tool"):
    """One call through the gateway."""

    kind = "tool"
    tool: str
    tool_version: str | None = None
    schema_version: str | None = None
    permission: Permission | None = None
    approval: Approval | None = None
    approval_ms: float | None = None
    parameters: str | None = None
    parameters_hash: str | None = None
    response: str | None = None
    latency_ms: float | None = None
    error_code: str | None = None
    stopped: bool | None = None
    missing_fields: list[str] | None = None


class Decision(Record, kw_only=True, tag="decision"):
    """A choice that the agent made, and why."""

    kind = "decision"
    decision_type: str
    action: str
    evidence: list[str] | None = None
    rules: list[str] | None = None
    risk_rules: list[str] | None = None
    confidence: float | None = None
    alternatives: list[str] | None = None
    why_no_person: str | None = None

    def __str__(self) -> str:
        return f"{self.decision_type}: {self.action}"


class Validation(Record, kw_only=True, tag="validation"):
    """A check on the agent's work."""

    kind = "validation"
    validation_type: str
    # `check` alone is a reserved word in SQL.
    check_name: str
    result: Result
    evidence: list[str] | None = None
    needs_review: bool | None = None
    reason: str | None = None

    def __str__(self) -> str:
        return f"{self.check_name}: {self.result}"


KINDS = ("task", "context", "tool", "decision", "validation")
AnyRecord = Entry | Snapshot | ToolCall | Decision | Validation
_decode = msgspec.json.Decoder(AnyRecord).decode


def record_of(span: Span) -> AnyRecord | None:
    """The record that a span holds, if it holds one."""
    if span.kind not in KINDS or MARKER not in (span.attributes_json or ""):
        return None
    try:
        return _decode(span.attributes_json or "")
    except msgspec.ValidationError:
        return None


def records_of(trace: Trace) -> list[AnyRecord]:
    """The records in a trace, in order, for a scorer to read. Each has a `kind` and its frame's columns."""
    return [record for span in trace.spans if (record := record_of(span))]
