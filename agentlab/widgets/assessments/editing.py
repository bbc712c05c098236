"""The kernel's side of `panel.js`."""

import re
from typing import Any

import polars as pl

from agentlab.errors import InputError
from agentlab.records.assessment import MAX_NAME, MAX_RATIONALE, MAX_VALUE, Assessment, AssessmentType
from agentlab.records.payload import from_json, to_text
from agentlab.store import Store, labelling
from agentlab.widgets.base import Language, Widget, static

_KINDS = {bool: "boolean", int: "number", float: "number", str: "string", type(None): None}


class Assessing(Widget):
    """A widget that shows and edits assessments.

    Attributes:
        author: The name that new assessments carry.
    """

    def __init__(
        self, store: Store | None, *, author: str | None = None, language: Language | None = None
    ) -> None:
        self._lab_store = store
        self.author = author or labelling.current_user()
        self._named = bool(author)
        self._voted: set[str] = set()
        super().__init__(language=language)

    @property
    def _store(self) -> Store:
        if self._lab_store is None:
            raise InputError("This trace is not in a lab; open it with `lab.get_trace(trace_id)`.")
        return self._lab_store

    def _on_assessments(self, trace_id: str) -> dict[str, Any]:
        store = self._lab_store
        return {
            "traceId": trace_id,
            "cards": [_card(each) for each in store.assessments.of_trace(trace_id)] if store else [],
            "author": self.author,
            "writable": store is not None and not store.read_only,
            "limits": {"name": MAX_NAME, "value": MAX_VALUE, "rationale": MAX_RATIONALE},
        }

    def _on_names(self, group: AssessmentType) -> list[str]:
        """The names that people have used, the commonest first."""
        used = self._store.assessment_frame().filter(pl.col("type") == group, pl.col("source") == "human")
        return used["name"].value_counts(sort=True)["name"].head(50).to_list()

    def _on_assess(self, trace_id: str, draft: dict[str, Any]) -> dict[str, Any]:
        value, rationale = _parse(draft["kind"], draft["text"]), draft["rationale"] or None
        if draft["id"]:
            changes = {"name": draft["name"], "value": value, "rationale": rationale}
            labelling.edit(self._store, draft["id"], changes, self.author)
        else:
            self._add(draft["type"], trace_id, draft["name"], value, rationale, draft["spanId"])
        return self._on_assessments(trace_id)

    def _on_delete_assessment(self, trace_id: str, assessment_id: str) -> dict[str, Any]:
        self._store.assessments.delete(assessment_id)
        return self._on_assessments(trace_id)

    def _on_sign(self, trace_id: str, author: str) -> dict[str, Any]:
        self.author, self._named = author.strip(), True
        return self._on_assessments(trace_id)

    def _on_media(self, reference: str) -> str:
        return self._store.files.media(reference)

    def _add(
        self,
        group: AssessmentType,
        trace_id: str,
        name: str,
        value: Any,
        rationale: str | None,
        span_id: str | None,
    ) -> None:
        labelling.add(
            self._store,
            group,
            trace_id,
            name,
            value,
            rationale=rationale,
            span_id=span_id,
            author=self.author,
            source="human",
        )

    def _is_own(self, a: Assessment, name: str) -> bool:
        """Whether this is feedback of this name that this author gave on a whole trace."""
        return (a.type, a.source, a.name, a.author, a.span_id) == (
            "feedback",
            "human",
            name,
            self.author,
            None,
        )

    def _own_feedback(self, trace_id: str, name: str) -> Assessment | None:
        held = reversed(self._store.assessments.of_trace(trace_id))
        return next((each for each in held if self._is_own(each, name)), None)

    def _vote(self, trace_id: str, name: str, value: bool | None) -> None:
        """Set this author's yes or no, in place of any earlier one. None withdraws it."""
        with self._store.transaction():
            held = self._own_feedback(trace_id, name)
            if held and value is None:
                self._store.assessments.delete(held.assessment_id)
            # People may share an account, so without a name of their own an earlier answer may be another's.
            elif held and held.value is not value and (self._named or trace_id in self._voted):
                labelling.edit(self._store, held.assessment_id, {"value": value}, self.author)
            elif value is not (held and held.value):
                self._add("feedback", trace_id, name, value, None, None)
                self._voted.add(trace_id)

    def _static_assessments(self, assessments: list[Assessment]) -> str:
        t = self._t
        headers = [t("Assessment", "评估"), t("Value", "值"), t("Rationale", "理由"), t("By", "来源")]
        rows = [(a.name, a.error or a.value, a.rationale, a.author or a.source) for a in assessments]
        return static.table(headers, rows, limit=MAX_RATIONALE)


def _card(assessment: Assessment) -> dict[str, Any]:
    return {
        "id": assessment.assessment_id,
        "type": assessment.type,
        "name": assessment.name,
        "kind": _KINDS.get(type(assessment.value), "json"),
        "text": to_text(assessment.value),
        "rationale": assessment.rationale or "",
        "error": assessment.error,
        "source": assessment.source,
        "author": assessment.author,
        "spanId": assessment.span_id,
        "inRun": assessment.run_id is not None,
        "created": assessment.created_ns // 1_000_000,
        "updated": assessment.updated_ns and assessment.updated_ns // 1_000_000,
        "editor": assessment.metadata.get("edited_by"),
    }


def _parse(kind: str, text: str) -> Any:
    """Values travel as text, so that a long integer is never a JavaScript number."""
    if kind == "boolean":
        return text == "true"
    if kind == "number":
        return int(text) if re.fullmatch(r"\s*[+-]?\d+\s*", text) else float(text)
    return from_json(text) if kind == "json" else text
