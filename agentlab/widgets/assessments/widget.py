"""The `Assessments` widget."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy import polars as pl

from agentlab.errors import InputError
from agentlab.records.assessment import check_name
from agentlab.records.trace import Trace
from agentlab.store import Store
from agentlab.widgets.base import Language, static
from agentlab.widgets.explorer import tree
from agentlab.widgets.explorer.browsing import Browsing
lazy from agentlab.lab import Lab


class Assessments(Browsing):
    """Add, edit and delete the assessments of a trace, or step through several as a labelling pass.

    Args:
        traces: A trace, a list of traces or of their ids, or a frame with a `trace_id` column. Of a
            comparison's cases, such as `diff.broken`, it takes the candidate's traces.
        lab: The lab that holds them. It is needed with ids or a frame.
        name: The feedback that the keys Y and N set in a pass, and that its progress counts.
        author: Who is labelling; the system's user name by default.
        language: `"en"` or `"zh"`; by default the browser's.

    Attributes:
        trace_ids: The traces of the pass, in order.
    """

    _script = Path(__file__).with_name("assessments.js")

    def __init__(
        self,
        traces: Trace | Iterable[Trace | str] | pl.DataFrame | pd.DataFrame,
        lab: Lab | None = None,
        *,
        name: str = "helpful",
        author: str | None = None,
        language: Language | None = None,
    ) -> None:
        store, self.trace_ids = _resolve(traces, lab)
        self._name = check_name(name)
        self._position: int | None = None
        self._labelled: set[str] | None = None
        super().__init__(store, author=author, language=language)

    @property
    def trace(self) -> Trace:
        """The trace on show."""
        return self._trace(self.trace_ids[self._here()])

    @property
    def frame(self) -> pl.DataFrame:
        """Everyone's current assessments of these traces, as `lab.assessments()` gives them."""
        frame = self._store.assessment_frame()
        return frame.filter(frame["trace_id"].is_in(self.trace_ids))

    def _done(self) -> set[str]:
        if self._labelled is None:
            held = self._store.assessments.of_traces(self.trace_ids)
            self._labelled = {a.trace_id for a in held if self._is_own(a, self._name)}
        return self._labelled

    def _next_open(self, start: int) -> int | None:
        size, done = len(self.trace_ids), self._done()
        return next(
            (at % size for at in range(start, start + size) if self.trace_ids[at % size] not in done), None
        )

    def _here(self) -> int:
        if self._position is None:  # a pass that is opened again goes on where it stopped
            self._position = self._next_open(0) or 0
        return self._position

    def _snapshot(self) -> dict[str, Any]:
        trace = self.trace
        vote = self._own_feedback(trace.trace_id, self._name)
        (self._done().add if vote else self._done().discard)(trace.trace_id)
        return {
            "position": self._here(),
            "total": len(self.trace_ids),
            "labelled": len(self._done()),
            "name": self._name,
            "vote": vote and vote.value,
            "exchange": self._exchange(trace),
            "spans": tree.columns(trace),
            "assessments": self._on_assessments(trace.trace_id),
        }

    def _go(self, position: int) -> None:
        self._position = min(max(position, 0), len(self.trace_ids) - 1)
        self._publish()

    def _on_step(self, by: int) -> None:
        self._go(self._here() + by)

    def _on_next_unlabelled(self) -> None:
        found = self._next_open(self._here() + 1)
        self._go(self._here() if found is None else found)

    def _on_vote(self, trace_id: str, value: bool, advance: bool) -> None:
        self._vote(trace_id, self._name, value)
        self._done().add(trace_id)
        self._go(self.trace_ids.index(trace_id) + advance)

    def _on_sign(self, trace_id: str, author: str) -> dict[str, Any]:
        self._labelled = None
        return super()._on_sign(trace_id, author)

    def _static(self) -> str:
        t, trace = self._t, self.trace
        place = f"{self._here() + 1:,} / {len(self.trace_ids):,} · " if len(self.trace_ids) > 1 else ""
        return (
            static.heading(t("Assessments", "评估"), place + trace.trace_id)
            + static.facts([(t("Request", "请求"), trace.request), (t("Response", "响应"), trace.response)])
            + self._static_assessments(trace.assessments)
        )

    def __repr__(self) -> str:
        return f"Assessments(traces={len(self.trace_ids)})"


def _resolve(traces: Any, lab: Lab | None) -> tuple[Store, list[str]]:
    if hasattr(traces, "columns"):
        column = next((name for name in ("trace_id", "candidate_trace_id") if name in traces.columns), None)
        if column is None:
            raise InputError("The frame has no `trace_id` column; give one such as `lab.traces()` returns.")
        traces = traces[column].to_list()
    given = list(traces) if isinstance(traces, Iterable) and not isinstance(traces, str) else [traces]
    if not given:
        raise InputError("There are no traces to label; give at least one.")
    for item in given:
        if not isinstance(item, Trace | str):
            raise InputError(f"{item!r:.80} is not a trace; give traces, their ids, or a frame of traces.")
    stores = {item.store.path: item.store for item in given if isinstance(item, Trace) and item.store}
    if lab is None and len(stores) != 1:
        raise InputError("Say which lab holds these traces: `Assessments(traces, lab)`.")
    ids = dict.fromkeys(item if isinstance(item, str) else item.trace_id for item in given)
    return lab.store if lab else next(iter(stores.values())), list(ids)
