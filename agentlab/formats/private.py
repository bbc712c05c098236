"""Privacy for what travels with spans: assessments, and the rows of the trace list."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from agentlab.privacy import Privacy
from agentlab.records.assessment import Assessment
from agentlab.records.payload import map_leaves
from agentlab.records.span import Span

if TYPE_CHECKING:
    import polars as pl


def private_assessment(assessment: Assessment, privacy: Privacy) -> Assessment:
    def leaf(key: str, value: Any) -> Any:
        return privacy.text(value) if isinstance(value, str) else privacy.leaf(key, value)

    return replace(
        assessment,
        value=map_leaves(assessment.value, leaf),
        rationale=leaf("", assessment.rationale),
        error=leaf("", assessment.error),
        metadata=map_leaves(assessment.metadata, leaf),
        author=assessment.author and _person(assessment.author, privacy),
    )


def private_frame(frame: "pl.DataFrame", privacy: Privacy) -> "pl.DataFrame":
    """The trace list, with a column for each label, as it may be shared."""
    import polars as pl

    def changed(column: pl.Series) -> pl.Series:
        name, values = column.name, column.to_list()
        if name in ("user_id", "session_id"):
            kept = [value and _person(value, privacy) for value in values]
        elif column.dtype == pl.String and name != "name" and not name.startswith("tags."):
            kept = [value and privacy.text(value) for value in values]
        else:
            kept = [privacy.leaf(name, value) for value in values]
        return column if kept == values else pl.Series(name, kept, pl.String, strict=False)

    named = ("request", "response", "name", "user_id", "session_id")
    return frame.with_columns(changed(frame[name]) for name in frame.columns if name in named or "." in name)


def _person(name: str, privacy: Privacy) -> str | None:
    """A name as `Privacy` keeps a user's, so that two people stay two."""
    return privacy.apply(Span(trace_id="", span_id="", name="", start_ns=0, user_id=name)).user_id
