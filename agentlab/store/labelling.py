"""Assessments that a person enters: checked against the limits, and signed."""

import getpass
import os
from typing import Any

from agentlab.errors import InputError
from agentlab.records.assessment import (
    Assessment,
    AssessmentType,
    Source,
    check_name,
    check_rationale,
    check_value,
)
from agentlab.records.span import trace_key
from agentlab.store.handle import Store

_CHECKS = {"name": check_name, "value": check_value, "rationale": check_rationale}


def current_user() -> str | None:
    """Who is labelling. On a JupyterHub everyone may share one system account, so its name comes first."""
    try:
        return os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    except OSError, KeyError:  # a container whose user has no name
        return None


def add(
    store: Store,
    type: AssessmentType,  # noqa: A002
    trace_id: str,
    name: str,
    value: Any,
    *,
    rationale: str | None,
    span_id: str | None,
    author: str | None,
    source: Source,
) -> Assessment:
    store.check_writable()
    if source not in ("human", "judge", "code"):
        raise InputError(f"The source is {source!r}; give 'human', 'judge' or 'code'.")
    assessment = Assessment(
        trace_id=trace_key(trace_id),
        span_id=span_id,
        type=type,
        source=source,
        name=check_name(name),
        value=check_value(value),
        rationale=check_rationale(rationale),
        author=current_user() if author is None else str(author),
    )
    if span_id is not None:
        store.get_trace(trace_id).span(span_id)
    elif not store.has_trace(trace_id):
        raise store.no_such_trace(trace_id)
    store.assessments.add([assessment])
    return assessment


def edit(store: Store, assessment_id: str, changes: dict[str, Any], author: str | None) -> Assessment:
    with store.transaction():
        held = store.assessments.get(assessment_id)
        if held.source != "human" and held.type == "feedback":
            raise InputError(
                f"{held.name!r} is a score from {held.source}, and an edit would pass a person's view off as "
                "that. Add feedback of the same name instead."
            )
        # What is left as it was is not checked: an imported value may be past the limits.
        fields = {
            field: _CHECKS[field](value)
            for field, value in changes.items()
            if repr(value) != repr(getattr(held, field))
        }
        editor = current_user() if author is None else str(author)
        return store.assessments.edit(assessment_id, **fields, metadata=held.metadata | {"edited_by": editor})
