"""Feedback, scores and expectations on a trace or a span."""

import math
import os
import time
from typing import Any, Literal

import msgspec

from agentlab.errors import InputError
from agentlab.records.payload import clean_text

AssessmentType = Literal["feedback", "expectation"]
Source = Literal["human", "judge", "code"]
Value = bool | int | float | str

MAX_NAME = 100
MAX_VALUE = 500
MAX_RATIONALE = 500


def new_id() -> str:
    return os.urandom(16).hex()


class Assessment(msgspec.Struct, kw_only=True):
    """One judgement. Feedback from a judge or from code is a score.

    Attributes:
        value: Any JSON value, kept in its own type. None when it failed or did not apply.
        error: Why a scorer gave no value.
        author: The person, model or scorer that wrote it.
        run_id: The run whose scoring produced it.
        created_ns: When it was first written.
        updated_ns: When it was last edited or deleted; None if never.
        deleted: True only on the entry in a history that records a deletion.
    """

    trace_id: str
    name: str
    value: Any = None
    type: AssessmentType = "feedback"
    source: Source = "human"
    span_id: str | None = None
    rationale: str | None = None
    error: str | None = None
    author: str | None = None
    run_id: str | None = None
    metadata: dict[str, Any] = {}
    assessment_id: str = msgspec.field(default_factory=new_id)
    created_ns: int = msgspec.field(default_factory=time.time_ns)
    updated_ns: int | None = None
    deleted: bool = False


def check_name(name: object) -> str:
    """Return a name that a filter can refer to, or say why it is not one."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"The name is {name!r}; give some text, such as 'helpful'.")
    name = _check_length("name", name.strip(), MAX_NAME)
    if "." in name:
        raise InputError(f"The name {name!r} has a '.', which filters use as a separator; use '_' instead.")
    return name


def check_value(value: Any) -> Value:
    """Return a value that a person may enter, or say why it is not one."""
    if type(value).__module__ == "numpy" and value.ndim == 0:
        value = value.item()
    if isinstance(value, str):
        return _check_length("value", value, MAX_VALUE)
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(f"The value is {value!r:.80}; give a boolean, a finite number or a string.")


def check_rationale(rationale: object) -> str | None:
    if rationale is not None and not isinstance(rationale, str):
        raise InputError(f"The rationale is {rationale!r:.80}; give text or None.")
    return _check_length("rationale", rationale, MAX_RATIONALE) if rationale else None


def _check_length(what: str, text: str, limit: int) -> str:
    if len(text) > limit:
        raise InputError(f"The {what} has {len(text):,} characters and the limit is {limit}; shorten it.")
    return clean_text(text)
