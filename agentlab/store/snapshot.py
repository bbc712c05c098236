"""The traces of a lab at one moment. Each snapshot reuses what its predecessor had read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import TypeVar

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

T = TypeVar("T")

_PLACE = {"trace_id": pl.String, "segment": pl.String, "offset": pl.Int64, "span_count": pl.Int64}


def among(trace_ids: Collection[str]) -> pl.Expr:
    return pl.col("trace_id").is_in(pl.Series(list(trace_ids), dtype=pl.String).implode())


def _newest_first(summaries: pl.DataFrame) -> pl.DataFrame:
    return summaries.sort("start_ns", "trace_id", descending=True)


class Stored:
    """The segments at one revision. One segment owns each trace; older copies are masked."""

    def __init__(self, catalog: Catalog, previous: "Stored | None") -> None:
        folder = catalog.path / "segments"
        self.revision = catalog.counter("segments")
        self.segments = [
            Segment(folder, *row) for row in catalog.run("select * from segments order by rowid")
        ]
        self.masks: dict[str, set[str]] = defaultdict(set)
        for name, trace_id in catalog.run("select segment, trace_id from masks"):
            self.masks[name].add(trace_id)
        self.settled = False
        known = previous._summaries if previous else {}
        self._summaries: dict[str, pl.DataFrame] = {
            s.name: known[s.name] for s in self.segments if s.name in known
        }
        derived = previous.derived if previous else {}
        self.derived: dict[str, dict[object, pl.DataFrame]] = {
            s.name: derived.get(s.name, {}) for s in self.segments
        }

    def summaries(self, segment: Segment) -> pl.DataFrame:
        """All of a segment's trace rows, masked or not, with where their spans lie."""
        if segment.name not in self._summaries:
            count = pl.col("span_count")
            place = {"segment": pl.lit(segment.name), "offset": count.cum_sum() - count}
            frame = segment.read(lambda scan: scan.with_columns(**place).collect(), "traces")
            self._summaries[segment.name] = frame.rechunk()
        return self._summaries[segment.name]

    def live(self) -> pl.DataFrame:
        def unmasked(segment: Segment) -> pl.DataFrame:
            frame, masked = self.summaries(segment), self.masks.get(segment.name)
            return frame.filter(~among(masked)) if masked else frame

        empty = pl.DataFrame(schema=SUMMARY_SCHEMA | _PLACE)
        return pl.concat([empty, *readable(self.segments, unmasked, settled=self.settled)], rechunk=False)

    @cached_property
    def places(self) -> pl.DataFrame:
        return self.live().select(*_PLACE)

    @cached_property
    def traces(self) -> pl.DataFrame:
        return _newest_first(self.live().select(*SUMMARY_SCHEMA))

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

    def __init__(self, catalog: Catalog, previous: "Snapshot | None") -> None:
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
        stored = self.stored.traces
        if not self.recent:
            return stored
        if self.superseded:
            stored = stored.filter(~among(self.superseded))
        # Recent traces are nearly always the newest, so only the top of the list needs sorting again.
        overlap = int((stored["start_ns"] >= self.recent_summaries["start_ns"].min()).sum())
        top = _newest_first(pl.concat([self.recent_summaries, stored.head(overlap)]))
        return pl.concat([top, stored.slice(overlap)], rechunk=False)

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

    def scan(self, query: Callable[[pl.LazyFrame], T]) -> Iterator[T]:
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
