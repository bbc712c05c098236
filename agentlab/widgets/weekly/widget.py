"""The `WeeklyReview` widget."""

import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from agentlab.analysis.steps import shorten
from agentlab.errors import InputError
from agentlab.operations import lessons
from agentlab.operations import review as weekly
from agentlab.operations.words import CAUSE_LABELS, VALUES
from agentlab.reports.page import as_html
from agentlab.reports.weekly import Pages, about
from agentlab.widgets.explorer.browsing import Browsing

_PAGE = 10
_TEXT = 1000


class WeeklyReview(Browsing):
    """A period's figures, and its rejected, stopped and unverified tasks. It has the review's language.

    Args:
        review: From `lab.weekly_review()`.
        author: Who is reviewing; the system's user name by default.
    """

    _script = Path(__file__).with_name("weekly.js")

    def __init__(self, review: weekly.WeeklyReview, *, author: str | None = None) -> None:
        if not isinstance(review, weekly.WeeklyReview):
            raise InputError(f"{review!r:.80} is not a review; give `lab.weekly_review()`.")
        self.review = review
        self._offsets = dict.fromkeys(("rejected", "stopped", "unverified"), 0)
        super().__init__(review.store, author=author, language=review.language)

    def _snapshot(self) -> dict[str, Any]:
        review, pages = self.review, Pages(self.review)
        self._overview = as_html(pages.overview())
        return {
            "dates": pages.dates(),
            "overview": self._overview,
            "lists": {name: self._on_page(name, offset) for name, offset in self._offsets.items()},
            "causes": CAUSE_LABELS,
            "statuses": VALUES,
            "agents": lessons.agent_names(review.store),
            "writable": not review.store.read_only,
        }

    def _on_page(self, name: str, offset: int) -> dict[str, Any]:
        rows = self._list(name)
        self._offsets[name] = offset = offset if offset < rows.height else 0
        shown = [
            {
                key: shorten(value, _TEXT) if key in ("request", "response", "outcome") and value else value
                for key, value in row.items()
            }
            | {"about": about(row)}
            for row in rows.slice(offset, _PAGE).iter_rows(named=True)
        ]
        return {"rows": shown, "offset": offset, "size": _PAGE, "total": rows.height}

    def _list(self, name: str) -> pl.DataFrame:
        rows: pl.DataFrame = getattr(self.review, name) if name in self._offsets else pl.DataFrame()
        return rows.drop("fields", strict=False)

    def _on_refresh(self) -> None:
        self.review.refresh()
        self._publish()

    def _on_cause(self, target: str, cause: str) -> None:
        self.review.mark_cause(target, cause, author=self.author)
        self._publish()

    def _on_guideline(self, target: str, text: str, scope: str, agent: str) -> None:
        self.review.add_guideline(target, text, scope=scope, agent=agent)
        self._publish()

    def _on_remember(self, target: str, answer: str, agent: str) -> None:
        self.review.remember(target, answer, agent=agent)
        self._publish()

    def _on_report(self) -> dict[str, str]:
        name = f"weekly-review-{self.review.until:%Y-%m-%d}.html"
        with tempfile.TemporaryDirectory() as folder:
            return {"name": name, "html": self.review.report(Path(folder, name)).read_text(encoding="utf-8")}

    def _static(self) -> str:
        return self._overview

    def __repr__(self) -> str:
        return repr(self.review)
