"""Feedback and expectations."""

from types import EllipsisType

lazy import polars as pl

from agentlab.lab.base import LabBase
from agentlab.records.assessment import Assessment, Source, Value
from agentlab.store import labelling


class LabelMethods(LabBase):
    """Feedback and expectations. Each write is durable when the call returns."""

    def add_feedback(
        self,
        trace_id: str,
        name: str,
        value: Value,
        *,
        rationale: str | None = None,
        span_id: str | None = None,
        author: str | None = None,
        source: Source = "human",
    ) -> Assessment:
        """Judge a trace, or one of its spans.

        Args:
            trace_id: The trace.
            name: At most 100 characters, with no `.`.
            value: A boolean (True means good), a number, or text of at most 500 characters.
            rationale: Why, in at most 500 characters.
            span_id: The span, if it is about one step.
            author: Who judged; the logged-in user by default.
            source: `judge` or `code` makes it a score instead of human feedback.
        """
        details = {"rationale": rationale, "span_id": span_id, "author": author}
        return labelling.add(self.store, "feedback", trace_id, name, value, source=source, **details)

    def add_expectation(
        self,
        trace_id: str,
        name: str,
        value: Value,
        *,
        rationale: str | None = None,
        span_id: str | None = None,
        author: str | None = None,
    ) -> Assessment:
        """Say what should have happened. The arguments and limits are those of `add_feedback`."""
        details = {"rationale": rationale, "span_id": span_id, "author": author}
        return labelling.add(self.store, "expectation", trace_id, name, value, source="human", **details)

    def edit_assessment(
        self,
        assessment_id: str,
        *,
        name: str | EllipsisType = ...,
        value: Value | EllipsisType = ...,
        rationale: str | EllipsisType | None = ...,
        author: str | None = None,
    ) -> Assessment:
        """Change the fields given. The earlier version stays in the history; `author` is who edited."""
        given = {"name": name, "value": value, "rationale": rationale}
        return labelling.edit(
            self.store, assessment_id, {k: v for k, v in given.items() if v is not ...}, author
        )

    def delete_assessment(self, assessment_id: str) -> None:
        """Withdraw an assessment. It stays in the history."""
        self.store.assessments.delete(assessment_id)

    def assessment_history(self, assessment_id: str) -> list[Assessment]:
        """Every version of an assessment, oldest first; after a deletion the last has `deleted=True`."""
        return self.store.assessments.history(assessment_id)

    def assessments(self, where: str | None = None) -> pl.DataFrame:
        """One row per current assessment, newest first.

        `value` has the type that its values share, and holds Python objects if they differ.
        `value_boolean`, `value_number` and `value_text` always have one type.
        """
        return self.store.assessment_frame(where)
