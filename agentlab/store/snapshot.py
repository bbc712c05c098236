"""The traces of a lab at one moment. Each snapshot reuses what its predecessor had read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import polars as pl

from agentlab.records.span import Span
from agentlab.records.summary import merge
from agentlab.store import intake
from agentlab.store.catalog import Catalog
from agentlab.store.segments import (
    SUMMARY_SCHEMA,
    Segment,
    readable,
    span_frame,
    spans_of,
    summary_frame,
)

_PLACE = {"trace_id": pl.String, "segment": pl.String, "offset": pl.Int64, "span_count": pl.Int64}
_MAX_CHUNKS = 4  # picking a page out of many more is slow


def among(trace_ids: Collection[str]) -> pl.Expr:
    return pl.col("trace_id").is_in(pl.Series(list(trace_ids), dtype=pl.String).implode())


def _overlaid(rows: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """Trace rows, newest first, with more that come in any order and replace those of the same traces."""
    if newer.is_empty():
        return rows
    if (replaced := rows["trace_id"].is_in(newer["trace_id"].implode())).any():
        rows = rows.filter(~replaced)
    # New traces are nearly always the newest, so only the top of the list needs sorting again.
    overlap = int((rows["start_ns"] >= newer["start_ns"].min()).sum())
    top = pl.concat([newer, rows.head(overlap)], rechunk=False)
    order = top.select(pl.arg_sort_by("start_ns", "trace_id", descending=True)).to_series()
    # `sort`, or picking from chunks, would take twice the memory.
    top = pl.DataFrame([column.rechunk()[order] for column in top])
    return pl.concat([top, rows.slice(overlap)], rechunk=False) if overlap < rows.height else top


class _Listed(NamedTuple):
    """The trace rows of some segments, newest first, each with its `segment`."""

    rows: pl.DataFrame
    segments: frozenset[str]


class Stored:
    """The segments at one revision. One segment owns each trace; older copies are masked."""

    def __init__(self, catalog: Catalog, previous: Stored | None) -> None:
        folder = catalog.path / "segments"
        self.revision = catalog.counter("segments")
        self.segments = [
            Segment(folder, *row) for row in catalog.run("select * from segments order by rowid")
        ]
        self.masks: dict[str, set[str]] = defaultdict(set)
        for name, trace_id in catalog.run("select segment, trace_id from masks"):
            self.masks[name].add(trace_id)
        self.settled = False
        empty = _Listed(pl.DataFrame(schema=SUMMARY_SCHEMA | {"segment": pl.String}), frozenset())
        self._listed: _Listed = previous._listed if previous else empty
        derived = previous.derived if previous else {}
        self.derived: dict[str, dict[object, pl.DataFrame]] = {
            s.name: derived.get(s.name, {}) for s in self.segments
        }

    def places_in(self, segment: Segment) -> pl.DataFrame:
        """Where the spans of each of a segment's traces lie, masked or not. It reads no text."""
        derived, count = self.derived[segment.name], pl.col("span_count")
        if "places" not in derived:
            place = {"segment": pl.lit(segment.name), "offset": count.cum_sum() - count}
            derived["places"] = segment.read(
                lambda scan: scan.with_columns(**place).select(*_PLACE).collect().rechunk(), "traces"
            )
        return derived["places"]

    def _unmasked(self, segment: Segment, rows: pl.DataFrame) -> pl.DataFrame:
        masked = self.masks.get(segment.name)
        return rows.filter(~among(masked)) if masked else rows

    @cached_property
    def places(self) -> pl.DataFrame:
        parts = readable(self.segments, lambda s: self._unmasked(s, self.places_in(s)), settled=self.settled)
        return pl.concat([pl.DataFrame(schema=_PLACE), *parts], rechunk=False)

    @cached_property
    def traces(self) -> pl.DataFrame:
        """One summary row per trace, newest first. Only segments that no predecessor listed are read."""

        def read(segment: Segment) -> tuple[str, pl.DataFrame]:
            rows = segment.read(lambda scan: scan.collect(), "traces")
            return segment.name, self._unmasked(segment, rows).with_columns(segment=pl.lit(segment.name))

        rows, known = self._listed
        if gone := known - {segment.name for segment in self.segments}:
            rows = rows.filter(~pl.col("segment").is_in(list(gone)))
        new = dict(readable((s for s in self.segments if s.name not in known), read, settled=self.settled))
        rows = _overlaid(rows, pl.concat([rows.clear(), *new.values()], rechunk=False))
        if rows.n_chunks() > _MAX_CHUNKS:
            rows = rows.rechunk()
        self._listed = _Listed(rows, (known - gone).union(new))
        return rows.drop("segment")

    def fetch(self, trace_ids: Collection[str]) -> dict[str, tuple[str, list[Span]]]:
        """The segment and the spans of each of these traces that is stored."""
        found: dict[str, tuple[str, list[Span]]] = {}
        if not trace_ids or not self.segments:
            return found
        rows = defaultdict(list)
        for trace_id, name, offset, count in self.places.filter(among(trace_ids)).iter_rows():
            rows[name].append((trace_id, offset, count))
        for segment in self.segments:
            if segment.name in rows:
                for span in self._read(segment, rows[segment.name]):
                    found.setdefault(span.trace_id, (segment.name, []))[1].append(span)
        return found

    @staticmethod
    def _read(segment: Segment, rows: list[tuple[str, int, int]]) -> list[Span]:
        start, end = rows[0][1], rows[-1][1] + rows[-1][2]
        frame = segment.read(lambda scan: scan.slice(start, end - start).collect())
        return spans_of(frame if len(rows) == 1 else frame.filter(among([row[0] for row in rows])))


class Snapshot:
    """The stored segments, overlaid with the traces that have spans in the tail.

    Attributes:
        recent: The whole of each trace in the tail, merged with its stored copy.
        superseded: The segment that holds that stored copy, by trace id.
    """

    def __init__(self, catalog: Catalog, previous: Snapshot | None) -> None:
        with catalog.transaction(write=False):
            if previous and previous.stored.revision == catalog.counter("segments"):
                self.stored: Stored = previous.stored
            else:
                self.stored, previous = Stored(catalog, previous.stored if previous else None), None
            after = previous.tail_id if previous else 0
            self._rows = catalog.run("select id, spans from tail where id > ? order by id", [after])
        self.tail_id: int = self._rows[-1][0] if self._rows else after
        self.tail_bytes: int = sum(len(blob) for _, blob in self._rows) + (
            previous.tail_bytes if previous else 0
        )
        self._previous = previous
        self.recent: dict[str, list[Span]] = dict(previous.recent) if previous else {}
        self.superseded: dict[str, str] = dict(previous.superseded) if previous else {}
        self._built = False

    def read_tail(self) -> None:
        """Finish building. It reads segments, so it is kept out of the catalog's transaction."""
        if self._built:
            return
        arrived = by_trace([span for _, blob in self._rows for span in intake.decode(blob)])
        for trace_id, (name, spans) in self.stored.fetch(arrived.keys() - self.recent.keys()).items():
            self.superseded[trace_id], self.recent[trace_id] = name, spans
        for trace_id, spans in arrived.items():
            self.recent[trace_id] = merge([*self.recent.get(trace_id, ()), *spans])
        self.recent_summaries: pl.DataFrame = summary_frame(self.recent[trace_id] for trace_id in arrived)
        if self._previous:
            unchanged = self._previous.recent_summaries.filter(~among(arrived))
            self.recent_summaries = pl.concat([unchanged, self.recent_summaries], rechunk=True)
        self._rows, self._previous, self._built = [], None, True

    @cached_property
    def traces(self) -> pl.DataFrame:
        """One summary row per trace, newest first."""
        return _overlaid(self.stored.traces, self.recent_summaries)

    def fetch(self, trace_ids: Collection[str]) -> dict[str, list[Span]]:
        stored = self.stored.fetch([trace_id for trace_id in trace_ids if trace_id not in self.recent])
        recent = {trace_id: self.recent[trace_id] for trace_id in trace_ids if trace_id in self.recent}
        return recent | {trace_id: spans for trace_id, (_, spans) in stored.items()}

    def changes(self, spans: list[Span]) -> tuple[dict[str, list[Span]], list[Span], int]:
        """The whole of each trace that these spans change, the spans that do so, and the new traces."""
        arrived = by_trace(spans)
        held = self.fetch(arrived)
        changed: dict[str, list[Span]] = {}
        fresh: list[Span] = []
        for trace_id, given in arrived.items():
            before = held.get(trace_id, [])
            merged = merge([*before, *given])
            known = set(map(id, before))
            if new := [span for span in merged if id(span) not in known]:
                changed[trace_id] = merged
                fresh += new
        return changed, fresh, len(arrived) - len(held)

    def has(self, trace_id: str) -> bool:
        return trace_id in self.recent or bool((self.stored.places["trace_id"] == trace_id).any())

    def scan[T](self, query: Callable[[pl.LazyFrame], T]) -> Iterator[T]:
        """Run a query over all spans, a segment at a time so that memory stays bounded."""

        def run(segment: Segment) -> T:
            hidden = self._hidden(segment)
            return segment.read(lambda scan: query(scan.filter(~among(hidden)) if hidden else scan))

        yield from readable(self.stored.segments, run, settled=self.stored.settled)
        yield query(self._recent_spans.lazy())

    def scan_cached(self, query: Callable[[pl.LazyFrame], pl.DataFrame]) -> pl.DataFrame:
        """`scan` for a query that works trace by trace and keeps `trace_id`. It runs once on a segment."""

        def run(segment: Segment) -> pl.DataFrame:
            results, hidden = self.stored.derived[segment.name], self._hidden(segment)
            if query not in results:
                results[query] = segment.read(query)
            return results[query].filter(~among(hidden)) if hidden else results[query]

        stored = readable(self.stored.segments, run, settled=self.stored.settled)
        return pl.concat([*stored, query(self._recent_spans.lazy())], rechunk=False)

    def _hidden(self, segment: Segment) -> set[str]:
        superseded = {trace_id for trace_id, name in self.superseded.items() if name == segment.name}
        return superseded | self.stored.masks.get(segment.name, set())

    @cached_property
    def _recent_spans(self) -> pl.DataFrame:
        return span_frame(self.recent.values())


def by_trace(spans: list[Span]) -> dict[str, list[Span]]:
    grouped = defaultdict(list)
    for span in spans:
        grouped[span.trace_id].append(span)
    return grouped
