"""The public frames of one snapshot: traces, spans and sessions."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Literal

import polars as pl

from agentlab.errors import InputError
from agentlab.store import search as searching
from agentlab.store.labels import GROUPS, Kind, Label, Newest, find, tag_labels
from agentlab.store.query import parse_filter
from agentlab.store.snapshot import Snapshot

SearchIn = Literal["all", "request"]

_FEW = 5000  # up to this many rows, looking labels up costs less than keeping a whole column


def timestamp(column: str) -> pl.Expr:
    return (pl.col(column) // 1000).cast(pl.Datetime("us", "UTC"))


_TOKENS = pl.coalesce(pl.col("input_tokens") + pl.col("output_tokens"), "input_tokens", "output_tokens")
_TRACE_COLUMNS = [
    *("trace_id", "request", "response", "session_id", "user_id", "name", "version"),
    *(_TOKENS.alias("tokens"), "input_tokens", "output_tokens", "cached_tokens", "cost", "duration_ms"),
    *(timestamp("start_ns").alias("request_time"), "run_name", "run_id", "source", "state"),
    *("span_count", "error_spans", "incomplete"),
]
_SPAN_COLUMNS = [
    *("trace_id", "span_id", "parent_id", "name", "kind", "state"),
    *(timestamp("start_ns").alias("start_time"), timestamp("end_ns").alias("end_time")),
    ((pl.col("end_ns") - pl.col("start_ns")) / 1e6).alias("duration_ms"),
    *(pl.col(f"{name}_json").alias(name) for name in ("inputs", "outputs", "attributes", "events")),
    *("model", "input_tokens", "output_tokens", "cached_tokens", "cost", "error", "start_ns", "end_ns"),
    (pl.col("dropped") > 0).alias("incomplete"),
]


def check_window(limit: int | None, offset: int = 0) -> None:
    for name, number in (("limit", limit), ("offset", offset)):
        if number is not None and (not hasattr(number, "__index__") or number < 0):
            raise InputError(f"`{name}` is {number!r}; give a whole number, 0 or more.")


class Frames:
    """Answers queries about one snapshot, and keeps what is worth reusing until the next."""

    def __init__(self, snapshot: Snapshot, newest: Newest) -> None:
        self.snapshot = snapshot
        self._newest = newest
        self._columns: dict[tuple[str, str, Kind | None], tuple[Label, int, pl.Series]] = {}
        self._hits = lru_cache(maxsize=8)(self._search)  # paging through a search scans once

    @cached_property
    def plain(self) -> pl.DataFrame:
        """Every trace, without its labels."""
        return self.snapshot.traces.select(_TRACE_COLUMNS)

    @cached_property
    def _trace_ids(self) -> list[str]:
        return self.plain["trace_id"].to_list()

    @cached_property
    def _tag_sets(self) -> pl.Series:
        return self.snapshot.traces["tags_json"]

    @cached_property
    def _tags(self) -> dict[str, Label]:
        return tag_labels(self._tag_sets.drop_nulls().unique())

    def _group(self, group: str) -> dict[str, Label]:
        return self._tags if group == "tags" else self._newest.group(group)

    def label(self, names: list[str]) -> tuple[str, str] | None:
        return (names[-2].lower(), names[-1]) if len(names) > 1 and names[-2].lower() in GROUPS else None

    def kind(self, group: str, name: str) -> Kind:
        return find(self._group(group), name).kind

    def column(self, group: str, name: str, kind: Kind | None) -> pl.Series:
        """One label's value on every trace."""
        label = find(self._group(group), name)
        version, held = label.version, self._columns.get((group, name, kind))
        if held is None or held[:2] != (label, version):
            keys = self._tag_sets.to_list() if group == "tags" else self._trace_ids
            held = self._columns[group, name, kind] = (label, version, label.column(keys, kind))
        return held[2]

    def matching(self, where: str | None, search: str | None, search_in: SearchIn) -> pl.Series | None:
        """The positions of the traces that match, or None for all."""
        if search_in not in ("all", "request"):
            raise InputError(f"`search_in` is {search_in!r}; give 'all' or 'request'.")
        condition = parse_filter(where)
        mask = condition.mask(self.plain, self) if condition else None
        if search:
            hits = self._hits(searching.checked(search), search_in)
            mask = hits if mask is None else mask & hits
        return None if mask is None else mask.arg_true()

    def _search(self, text: str, search_in: SearchIn) -> pl.Series:
        if search_in == "request":
            return self.plain.select(searching.in_text(text, "request")).to_series()
        found = self.snapshot.scan(lambda spans: searching.in_spans(spans, text).select("trace_id").collect())
        in_spans = pl.col("trace_id").is_in(pl.concat(found)["trace_id"].unique().implode())
        named = pl.col("trace_id") == text.lower().removeprefix("tr-")
        return self.plain.select(
            in_spans | named | searching.in_text(text, "request", "response")
        ).to_series()

    def page(
        self, rows: pl.Series | None, sort: str, descending: bool, limit: int | None, offset: int
    ) -> tuple[pl.DataFrame, int]:
        """A window on some traces, in order, and how many there are in all."""
        check_window(limit, offset)
        total = self.plain.height if rows is None else len(rows)
        if (sort, descending) != ("request_time", True):
            keys = self._sort_keys(sort)
            chosen = pl.DataFrame({"key": keys}).with_row_index("row")
            chosen = chosen if rows is None else chosen[rows]
            order = chosen.lazy().sort("key", "row", descending=[descending, not descending], nulls_last=True)
            rows = order.slice(offset, limit).collect()["row"]
        elif rows is not None:
            rows = rows.slice(offset, limit)
        elif offset or limit is not None:
            end = total if limit is None else min(total, offset + limit)
            rows = pl.int_range(min(offset, end), end, dtype=pl.UInt32, eager=True)
        return self.traces(rows), total

    def _sort_keys(self, sort: str) -> pl.Series:
        group, _, name = sort.partition(".")
        if group in GROUPS and name:
            return self.column(group, name, None)
        if sort not in self.plain.columns:
            raise InputError(
                f"Cannot sort by {sort!r}; give a label or one of {', '.join(self.plain.columns)}."
            )
        return self.plain[sort]

    def traces(self, rows: pl.Series | None = None, wanted: Callable[[str], bool] = bool) -> pl.DataFrame:
        """The traces at some positions, or all, with the columns that are `wanted`."""
        frame = self.plain[[name for name in self.plain.columns if name == "trace_id" or wanted(name)]]
        frame = frame if rows is None else frame[rows]
        return frame.hstack([self._struct(group, frame, rows) for group in GROUPS if wanted(group)])

    def _struct(self, group: str, frame: pl.DataFrame, rows: pl.Series | None) -> pl.Series:
        labels = {name: label for name, label in sorted(self._group(group).items()) if label.values}
        if not labels:
            return pl.Series(group, [None]).new_from_index(0, frame.height)
        if rows is not None and len(rows) <= _FEW:
            keys = (self._tag_sets[rows] if group == "tags" else frame["trace_id"]).to_list()
            return pl.DataFrame({name: label.column(keys) for name, label in labels.items()}).to_struct(group)
        fields = pl.DataFrame({name: self.column(group, name, None) for name in labels})
        return (fields if rows is None else fields[rows]).to_struct(group)

    def spans(
        self,
        where: str | None = None,
        search: str | None = None,
        limit: int | None = None,
        wanted: Callable[[str], bool] = bool,
    ) -> pl.DataFrame:
        """Spans, trace by trace in the order stored, and by start time within a trace."""
        check_window(limit)
        condition = parse_filter(where)
        text = searching.checked(search) if search else None

        def read(stored: pl.LazyFrame) -> pl.DataFrame:
            spans = (searching.in_spans(stored, text) if text else stored).select(_SPAN_COLUMNS)
            columns = [name for name in spans.collect_schema() if name == "span_id" or wanted(name)]
            if condition is None:
                return spans.select(columns).slice(0, limit).collect()
            mask = condition.mask(spans)
            return (
                spans.select(columns).collect().filter(mask)
                if mask.any()
                else spans.select(columns).clear().collect()
            )

        parts: list[pl.DataFrame] = []
        for part in self.snapshot.scan(read):
            parts.append(part)
            if limit is not None and sum(map(len, parts)) >= limit:
                break
        return pl.concat(parts, rechunk=False).slice(0, limit)


def sessions_of(traces: pl.DataFrame) -> pl.DataFrame:
    """One row per session, the most recently active first. Traces with no session are left out."""

    def total(name: str) -> pl.Expr:
        return pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()).alias(name)

    unpriced = (pl.col("tokens").is_not_null() & pl.col("cost").is_null()).any()
    return (
        traces.filter(pl.col("session_id").is_not_null())
        .sort("request_time", "trace_id")
        .group_by("session_id")
        .agg(
            pl.col("user_id").drop_nulls().first(),
            pl.len().cast(pl.Int64).alias("traces"),
            (pl.col("state") == "ERROR").sum().cast(pl.Int64).alias("errors"),
            pl.col("request").first(),
            pl.col("response").last(),
            pl.col("version").drop_nulls().last(),
            total("tokens"),
            pl.when(~unpriced).then(total("cost")).alias("cost"),
            total("duration_ms"),
            pl.col("request_time").min().alias("first_time"),
            pl.col("request_time").max().alias("last_time"),
        )
        .sort("last_time", "session_id", descending=True)
    )
