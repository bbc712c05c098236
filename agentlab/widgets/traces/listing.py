"""One page of the trace table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from agentlab.records.payload import to_text
from agentlab.store import Store
from agentlab.store.frames import sessions_of
from agentlab.store.labels import GROUPS
from agentlab.widgets.base.values import preview
from agentlab.widgets.traces.conditions import Condition, Kind, expression

_PREVIEW = 300


@dataclass(frozen=True, kw_only=True)
class Query:
    """Which traces to show, in which order."""

    where: str = ""
    conditions: tuple[Condition, ...] = ()
    search: str = ""
    search_in: Literal["all", "request"] = "all"
    sort: str = "request_time"
    descending: bool = True
    grouped: bool = False
    offset: int = 0
    size: int = 25

    @property
    def filter(self) -> str | None:
        return expression(self.where, self.conditions)

    def fetch(self, store: Store, **window: Any) -> tuple[pl.DataFrame, int]:
        order: dict[str, Any] = {"sort": self.sort, "descending": self.descending}
        return store.page(self.filter, search=self.search, search_in=self.search_in, **order, **window)

    def frame(self, store: Store) -> pl.DataFrame:
        """Every matching trace, in the order shown."""
        frame, _ = self.fetch(store)
        return frame[self.by_session(frame)] if self.grouped else frame

    def by_session(self, frame: pl.DataFrame) -> pl.Series:
        """Each session stands where its first trace did. Sorted by time, it reads from its start."""
        rows = frame.select("session_id", "request_time").with_row_index("row")
        session, row = pl.col("session_id"), pl.col("row")
        within = pl.when(session.is_not_null() & (self.sort == "request_time")).then("request_time")
        return rows.sort(session.is_null(), row.min().over(session), within, row)["row"]


class Listing:
    """The page that a query gives now. An offset past the end gives the last page."""

    def __init__(self, store: Store, query: Query) -> None:
        self.sessions: list[dict[str, Any]] = []
        if query.grouped:
            everything, self.total = query.fetch(store)
            self.query = query = self._clamped(query)
            self.frame = everything[query.by_session(everything).slice(query.offset, query.size)]
            shown = everything.filter(pl.col("session_id").is_in(self.frame["session_id"].implode()))
            totals = ("session_id", "traces", "errors", "tokens", "cost", "duration_ms")
            self.sessions = sessions_of(shown).select(totals).to_dicts()
        else:
            self.frame, self.total = query.fetch(store, limit=query.size, offset=query.offset)
            self.query = self._clamped(query)
            if self.query != query:
                self.frame, self.total = query.fetch(store, limit=query.size, offset=self.query.offset)
        self.fields = dict(_fields(self.frame.schema))

    def _clamped(self, query: Query) -> Query:
        return replace(query, offset=min(query.offset, max(self.total - 1, 0)) // query.size * query.size)

    def rows(self, columns: list[str]) -> list[dict[str, Any]]:
        """The page's values in some columns, with long texts cut short."""
        return [{column: _cell(row, column) for column in columns} for row in self.frame.to_dicts()]


def _fields(schema: pl.Schema) -> Iterator[tuple[str, Kind]]:
    for name, dtype in schema.items():
        if name not in GROUPS:
            yield name, _kind(dtype)
        elif isinstance(dtype, pl.Struct):
            yield from ((f"{name}.{field.name}", _kind(field.dtype)) for field in dtype.fields)


def _kind(dtype: Any) -> Kind:
    if dtype == pl.Boolean:
        return "boolean"
    return "number" if dtype.is_numeric() else "time" if dtype.is_temporal() else "text"


def _cell(row: dict[str, Any], column: str) -> Any:
    group, _, name = column.partition(".")
    value = (row[group] or {}).get(name) if name else row[group]
    if isinstance(value, dict | list):
        value = to_text(value)
    # Ids and versions come back in requests, so they stay whole.
    return (
        preview(value, _PREVIEW)
        if isinstance(value, str) and (name or group in ("request", "response"))
        else value
    )
