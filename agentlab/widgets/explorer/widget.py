"""The `Explorer` widget."""

from itertools import islice
from pathlib import Path
from typing import Any

from agentlab.errors import InputError
from agentlab.records.span import Span
from agentlab.records.trace import Trace
from agentlab.widgets.base import Language, static
from agentlab.widgets.explorer import tree
from agentlab.widgets.explorer.browsing import Browsing

_STATIC_SPANS = 40


class Explorer(Browsing):
    """One trace: an overview, the span tree with its timeline, and the assessment editor.

    Args:
        trace: From `lab.get_trace(trace_id)`.
        author: Who is labelling; the system's user name by default.
        language: `"en"` or `"zh"`; by default the browser's.

    Attributes:
        span: The span that was last opened; at first the root.
    """

    _script = Path(__file__).with_name("explorer.js")

    def __init__(self, trace: Trace, *, author: str | None = None, language: Language | None = None) -> None:
        if not isinstance(trace, Trace):
            raise InputError(f"{trace!r:.80} is not a trace; give `lab.get_trace(trace_id)`.")
        self.trace = trace
        self.span = trace.root
        super().__init__(trace.store, author=author, language=language)

    @property
    def slowest_path(self) -> list[Span]:
        """The spans that the timeline marks: from the root down, the longest child at each level."""
        return tree.slowest_path(self.trace)

    def search(self, keyword: str) -> list[Span]:
        """The spans that hold a keyword anywhere, in any letter case."""
        return [self.trace.span(span_id) for span_id in self._on_search_spans(self.trace.trace_id, keyword)]

    def _snapshot(self) -> dict[str, Any]:
        return self._explored(self.trace)

    def _on_open_trace(self, trace_id: str) -> dict[str, Any]:
        self.trace = self._store.get_trace(trace_id)
        return self._snapshot()

    def _on_span(self, trace_id: str, span_id: str) -> dict[str, Any]:
        self.span = self.trace.span(span_id)
        return super()._on_span(trace_id, span_id)

    def _static(self) -> str:
        t, trace = self._t, self.trace
        facts = [
            (t("Request", "请求"), trace.request),
            (t("Response", "响应"), trace.response),
            (t("State", "状态"), trace.state),
            (t("Error", "错误"), trace.root.error),
            (t("Tokens", "Token 数"), trace.tokens),
            (t("Cost (USD)", "费用（美元）"), None if trace.cost is None else f"{trace.cost:.6f}"),
        ]
        rows = [
            (
                f"{'· ' * depth}{span.name}",
                span.kind,
                span.error or span.state,
                span.duration_ms and round(span.duration_ms, 1),
            )
            for span, depth, _ in islice(trace.walk(), _STATIC_SPANS)
        ]
        hidden = len(trace.spans) - len(rows)
        return (
            static.heading(trace.name, trace.trace_id)
            + static.facts(facts)
            + static.table([t("Span", "跨度"), t("Kind", "类型"), t("State", "状态"), "ms"], rows)
            + (
                static.heading("", t(f"and {hidden:,} more spans", f"还有 {hidden:,} 个跨度"))
                if hidden
                else ""
            )
            + self._static_assessments(trace.assessments)
        )

    def __repr__(self) -> str:
        return f"Explorer({self.trace.name!r}, spans={len(self.trace.spans)})"
