"""Recording traces, and reading them as frames."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal

lazy import polars as pl

from agentlab.lab.base import LabBase
from agentlab.pricing import own_price
from agentlab.privacy import Privacy
from agentlab.records.trace import Trace
from agentlab.tracing.recording import Recording, record
lazy from agentlab.store.purging import chosen


class TraceMethods(LabBase):
    """Recording traces, and reading them as frames."""

    def record(
        self,
        *,
        version: str | None = None,
        session_id: str | None = None,
        user_id: str | None = None,
        tags: Mapping[str, bool | int | float | str] | None = None,
        source: str | None = None,
        privacy: Privacy | None = None,
    ) -> Recording:
        """Record traced calls into this lab: inside a `with` block, or without one from now on.

        A block adds its labels to those around it. `source` defaults to the running script or notebook.
        """
        return record(
            self.store,
            privacy=privacy,
            version=version,
            session_id=session_id,
            user_id=user_id,
            tags=tags,
            source=source,
        )

    def flush(self) -> None:
        """Make everything recorded so far durable. Reads and exit do this by themselves."""
        self.store.flush()

    def traces(
        self,
        where: str | None = None,
        *,
        search: str | None = None,
        search_in: Literal["all", "request"] = "all",
        sort: str = "request_time",
        descending: bool = True,
        limit: int | None = None,
        offset: int = 0,
    ) -> pl.DataFrame:
        """One row per trace, newest first.

        Args:
            where: A DuckDB condition, such as `"tokens > 500 and scores.safety = false"`.
            search: Literal text to find, in any letter case.
            search_in: Every span's payloads, or only the request.
            sort: A column, or a label such as `"feedback.rating"`. Nulls come last.
            descending: Largest first.
            limit: The most rows to return; all of them by default.
            offset: Rows to skip.
        """
        return self.store.traces(
            where,
            search=search,
            search_in=search_in,
            sort=sort,
            descending=descending,
            limit=limit,
            offset=offset,
        )

    def spans(
        self, where: str | None = None, *, search: str | None = None, limit: int | None = None
    ) -> pl.DataFrame:
        """One row per span. `inputs`, `outputs`, `attributes` and `events` are JSON text."""
        return self.store.spans(where, search=search, limit=limit)

    def sessions(self, where: str | None = None) -> pl.DataFrame:
        """One row per session, with its totals, the most recently active first."""
        return self.store.sessions(where)

    def sql(self, query: str) -> pl.DataFrame:
        """Run DuckDB SQL over `traces`, `spans`, `assessments`, `sessions`, `runs` and the other frames."""
        return self.store.sql(query, self._views())

    def get_trace(self, trace_id: str) -> Trace:
        return self.store.get_trace(trace_id)

    def set_price(
        self,
        model: str,
        *,
        input: float,  # noqa: A002
        output: float,
        cached_input: float | None = None,
        cache_write: float | None = None,
    ) -> None:
        """Give a model's price in US dollars per million tokens.

        It applies to later calls, and to stored calls whose cost is unknown.
        """
        self.store.set_price(str(model), own_price(input, output, cached_input, cache_write))

    def purge(self, where: str | None = None, *, older_than: timedelta | None = None) -> int:
        """Erase traces for good, with their labels, results and history, and return how many.

        Test cases and examples that were made from them go too. With `older_than`, a trace that has such a
        copy is kept instead, and named in a warning. Given both a filter and an age, a trace must meet both.
        To erase everything, pass `"true"`.
        """
        return self.store.purge(chosen(self.store, where, older_than), self._after_purge)
