"""The calls with which an agent notes what it saw, chose and checked."""

from typing import Any

from agentlab.errors import InputError
from agentlab.operations import hashing
from agentlab.operations.records import Decision, Record, Result, Snapshot, Validation
from agentlab.operations.tasks import current_task_id
from agentlab.operations.values import Fields, Texts, amount, one_of, own, required, text, texts
from agentlab.tracing.live import LiveSpan
from agentlab.tracing.scope import current_scope


def context(
    source_type: str,
    source_id: str,
    *,
    version: str | int | None = None,
    scope: str | None = None,
    reason: str | None = None,
    quality: str | None = None,
    content: Any = None,
    content_hash: str | None = None,
    keep_content: bool = False,
    fields: Fields | None = None,
) -> Snapshot:
    """Note something that the agent saw. The result can be given as `evidence`.

    Args:
        source_type: The sort of source, such as `erp` or `wiki`.
        source_id: The document or row.
        version: Its version or date.
        scope: The permission under which it was read.
        reason: Why it was retrieved.
        quality: `ok`, or a word for what is wrong with it, such as `stale`.
        content: Text, bytes or a JSON value, of which only the hash is stored.
        content_hash: A hash that you already have, in place of `content`.
        keep_content: Store the content too.
        fields: Your own names and values.
    """
    if content is not None and content_hash is not None:
        raise InputError("Both `content` and `content_hash` were given; give one of them.")
    record = Snapshot(
        source_type=required("source_type", source_type),
        source_id=required("source_id", source_id),
        source_version=text(version),
        scope=text(scope),
        reason=text(reason),
        quality=text(quality),
        content_hash=text(content_hash) if content is None else hashing.content_hash(content),
    )
    return _note(
        record, f"{record.source_type} {record.source_id}", content if keep_content else None, fields
    )


def decision(
    decision_type: str,
    action: Any,
    *,
    evidence: Texts = None,
    rules: Texts = None,
    risk_rules: Texts = None,
    confidence: float | None = None,
    alternatives: Texts = None,
    why_no_person: str | None = None,
    fields: Fields | None = None,
) -> Decision:
    """Note a choice that the agent made.

    Args:
        decision_type: The sort of choice, such as `choose supplier`.
        action: What it chose.
        evidence: What the choice rests on: texts, or records made earlier.
        rules: The names of the business rules that applied.
        risk_rules: The names of the risk rules that were hit. Any makes the task high-risk in the review.
        confidence: From 0 to 1.
        alternatives: What else it considered.
        why_no_person: Why it did not ask a person.
        fields: Your own names and values.
    """
    record = Decision(
        decision_type=required("decision_type", decision_type),
        action=required("action", action),
        evidence=texts(evidence),
        rules=texts(rules),
        risk_rules=texts(risk_rules),
        confidence=None
        if confidence is None
        else amount("confidence", confidence, 1, "a number from 0 to 1"),
        alternatives=texts(alternatives),
        why_no_person=text(why_no_person),
    )
    return _note(record, record.decision_type, record.action, fields)


def validation(
    validation_type: str,
    check: str,
    result: Result | bool,
    *,
    evidence: Texts = None,
    needs_review: bool = False,
    reason: str | None = None,
    fields: Fields | None = None,
) -> Validation:
    """Note a check on the agent's work, or that one was not made.

    Args:
        validation_type: The sort of check, such as `business rule` or `test`.
        check: Its name.
        result: `pass`, `fail` or `skipped`. True is a pass and False a failure.
        evidence: What shows the result: texts, or records made earlier.
        needs_review: Whether a person must look at it.
        reason: Why; a skipped check must have one.
        fields: Your own names and values.
    """
    if type(result).__name__ == "bool":  # NumPy's too
        result = "pass" if result else "fail"
    record = Validation(
        validation_type=required("validation_type", validation_type),
        check_name=required("check", check),
        result=one_of("result", result, Result),
        evidence=texts(evidence),
        needs_review=bool(needs_review),
        reason=text(reason),
    )
    if record.result == "skipped" and record.reason is None:
        raise InputError(f"The check {record.check_name!r} was skipped with no reason; say why in `reason=`.")
    return _note(record, record.check_name, record.result, fields)


def _note[R: Record](record: R, name: str, outputs: Any, fields: Fields | None) -> R:
    record.task_id, record.fields = current_task_id(), own(fields)
    live = LiveSpan(current_scope(), name, record.kind, None, record.attributes())
    live.outputs = outputs
    live.end()
    return record
