"""The `Traces` widget."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import traitlets

from agentlab.errors import InputError
from agentlab.store.labels import GROUPS
from agentlab.widgets.base import Language, static
from agentlab.widgets.explorer.browsing import Browsing
from agentlab.widgets.traces.listing import Listing, Query
lazy from agentlab.lab import Lab
lazy from agentlab.widgets.traces.versions import describe_version

_BEFORE_LABELS = (
    "trace_id",
    "request",
    "response",
    "state",
    "duration_ms",
    "tokens",
    "request_time",
    "version",
)
_AFTER_LABELS = ("session_id", "user_id", "name", "run_name", "source")
_LABELS = 12  # shown until the user chooses columns
_MAX_PAGE = 500


class Traces(Browsing):
    """A lab's traces as a table to filter, search, sort and open. Only one page travels to the browser.

    Args:
        lab: The lab.
        where: The filter to start with, as in `lab.traces`.
        search: The text to search for at the start.
        columns: Columns of `lab.traces()`, and labels such as `"feedback.helpful"`.
        group_by_session: Keep each session's traces together.
        page_size: Rows on a page.
        author: Who is labelling; the system's user name by default.
        language: `"en"` or `"zh"`; by default the browser's.

    Attributes:
        selected_ids: The ids of the ticked traces. It can be set, and followed with `observe`.
    """

    _script = Path(__file__).with_name("traces.js")
    selected_ids: traitlets.List[str] = traitlets.List(traitlets.Unicode())

    def __init__(
        self,
        lab: Lab,
        where: str | None = None,
        *,
        search: str | None = None,
        columns: Sequence[str] | None = None,
        group_by_session: bool = False,
        page_size: int = 25,
        author: str | None = None,
        language: Language | None = None,
    ) -> None:
        if not hasattr(lab, "get_trace"):
            raise InputError(f"{type(lab).__name__} is not a lab; give `Traces(lab, where=...)`.")
        if not isinstance(page_size, int) or not 1 <= page_size <= _MAX_PAGE:
            raise InputError(f"`page_size` is {page_size!r}; give a whole number from 1 to {_MAX_PAGE}.")
        query = Query(where=where or "", search=search or "", grouped=group_by_session, size=page_size)
        self._listing = Listing(lab.store, query)
        self._chosen = None if columns is None else self._checked(columns)
        super().__init__(lab.store, author=author, language=language)
        self.observe(lambda _change: self._publish(), "selected_ids")

    @property
    def frame(self) -> pl.DataFrame:
        """Every trace that matches the filter and the search, on all pages, in the order shown."""
        return self._listing.query.frame(self._store)

    @property
    def selected(self) -> pl.DataFrame:
        """The ticked traces, newest first, whatever the filter is now."""
        return self._store.traces().filter(pl.col("trace_id").is_in(self.selected_ids))

    @property
    def where(self) -> str | None:
        """The typed filter and the picked conditions as one expression, for `lab.traces` or `lab.export`."""
        return self._listing.query.filter

    def refresh(self) -> None:
        """Read the page again."""
        self._on_query()

    def _checked(self, columns: Sequence[str]) -> list[str]:
        for column in columns:
            group, _, name = column.partition(".")
            if column not in self._listing.fields and not (name and group in GROUPS):
                raise InputError(
                    f"There is no column {column!r}; give some of {', '.join(self._listing.fields)}."
                )
        return list(dict.fromkeys(["trace_id", *columns]))

    @property
    def _columns(self) -> list[str]:
        labels = [key for key in self._listing.fields if "." in key and not key.startswith("tags.")]
        return self._chosen or [*_BEFORE_LABELS, *labels[:_LABELS], *_AFTER_LABELS]

    def _snapshot(self) -> dict[str, Any]:
        listing = self._listing
        return {
            "query": listing.query,
            "total": listing.total,
            "fields": listing.fields,
            "columns": self._columns,
            "rows": listing.rows([*self._columns, "session_id", "name"]),
            "sessions": listing.sessions,
            "selected": list(set(listing.frame["trace_id"]).intersection(self.selected_ids)),
            "selectedCount": len(self.selected_ids),
        }

    def _on_query(self, **changes: Any) -> None:
        self._listing = Listing(self._store, replace(self._listing.query, **changes))
        self._publish()

    def _on_columns(self, columns: list[str] | None) -> None:
        self._chosen = None if columns is None else self._checked(columns)
        self._publish()

    def _on_select(self, ids: list[str] | None, selected: bool) -> None:
        changed = set(self.selected_ids if ids is None else ids)
        kept = [each for each in self.selected_ids if each not in changed]
        self.selected_ids = [*kept, *ids] if selected and ids else kept

    def _on_version(self, version: str, name: str) -> dict[str, Any] | None:
        return describe_version(self._store, version, name, self._values)

    def _static(self) -> str:
        listing = self._listing
        rows = [row | {"trace_id": row["trace_id"][:8]} for row in listing.rows(self._columns)]
        columns = [column for column in self._columns if any(row[column] is not None for row in rows)]
        note = self._t(f"{len(rows):,} of {listing.total:,}", f"{len(rows):,} 条，共 {listing.total:,} 条")
        title = static.heading(
            self._t("Traces", "追踪"), " · ".join(filter(None, (note, self.where, listing.query.search)))
        )
        return title + static.table(columns, ([row[column] for column in columns] for row in rows), limit=80)

    def __repr__(self) -> str:
        return f"Traces(total={self._listing.total})"
