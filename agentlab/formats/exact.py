"""Two attributes that make export then load the identity, by carrying what a format has no place for.

Other tools read the standard attributes beside them, and ignore these.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from agentlab.formats.batch import Batch
from agentlab.formats.values import MAX_TIME, checked_json
from agentlab.records.assessment import Assessment
from agentlab.records.payload import to_json
from agentlab.records.span import Span

SPAN = "agentlab.span"
ASSESSMENTS = "agentlab.assessments"


class _Event(msgspec.Struct):
    name: str
    time_ns: int | None = None
    attributes: dict[str, Any] = {}


class _Carried(msgspec.Struct, array_like=True):
    """`added` names the attributes that were written for other tools."""

    span: Span
    added: list[str]


def attributes(
    span: Span,
    standard: dict[str, Any],
    assessments: Sequence[Assessment] = (),
    survives: Callable[[Any], bool] = lambda value: True,
) -> dict[str, Any]:
    """The attributes to write: the span's own, the format's `standard` ones, and what is carried.

    Args:
        span: The span to write.
        standard: Attributes for other tools. Those that are None are left out.
        assessments: To be carried on this span.
        survives: Whether the format gives a value back unchanged.
    """
    own = span.attributes
    added = {key: value for key, value in standard.items() if value is not None}
    intact = bool(own) and not _clashes(own, added) and all(map(survives, own.values()))
    rest = replace(
        span, inputs_json=None, outputs_json=None, attributes_json=None if intact else span.attributes_json
    )
    for field in ("inputs_json", "outputs_json"):
        if getattr(span, field) == "null":  # which readers take for no payload
            setattr(rest, field, "null")
    added[SPAN] = to_json(_Carried(rest, list(added)))
    if assessments:
        added[ASSESSMENTS] = to_json(assessments)
    return own | added


def _clashes(own: Collection[str], added: Collection[str]) -> bool:
    return any(key in added or key.startswith(("mlflow.", SPAN, ASSESSMENTS)) for key in own)


def restore(span: Span, found: dict[str, Any], batch: Batch) -> bool:
    """Make a span what it was when exported. False, changing nothing, if what it carries is not usable."""
    try:
        carried = msgspec.json.decode(found[SPAN], type=_Carried)
        assessments = msgspec.json.decode(found.get(ASSESSMENTS, "[]"), type=list[Assessment])
        was = checked(carried.span)
    except ValueError, TypeError, RecursionError:
        return False
    for side in ("input", "output"):
        field = f"{side}s_json"
        if f"{side}.value" in carried.added and isinstance(text := found.get(f"{side}.value"), str):
            is_json = found.get(f"{side}.mime_type") == "application/json"
            setattr(was, field, checked_json(text) if is_json else to_json(text))
        elif getattr(was, field) is None:
            setattr(was, field, getattr(span, field))
    left_out = {*carried.added, SPAN, ASSESSMENTS}
    if was.attributes_json is None and (own := {k: v for k, v in found.items() if k not in left_out}):
        was.attributes_json = to_json(own)
    for field in Span.__struct_fields__:
        setattr(span, field, getattr(was, field))
    batch.assessments += map(checked_assessment, assessments)
    return True


def checked(span: Span) -> Span:
    """A span from one of our own exports, which may since have been edited or damaged."""
    span.inputs_json = span.inputs_json and checked_json(span.inputs_json)
    span.outputs_json = span.outputs_json and checked_json(span.outputs_json)
    if span.attributes_json is not None:
        msgspec.json.decode(span.attributes_json, type=dict[str, Any])
    if span.events_json is not None:
        msgspec.json.decode(span.events_json, type=list[_Event])
    if span.tags_json is not None:
        msgspec.json.decode(span.tags_json, type=dict[str, bool | int | float | str | None])
    return span


def checked_assessment(assessment: Assessment) -> Assessment:
    if not all(0 <= (time or 0) <= MAX_TIME for time in (assessment.created_ns, assessment.updated_ns)):
        raise ValueError(f"a time of the assessment {assessment.name!r} is out of range")
    return assessment
