"""Changes to the list of segments: adding, rolling the tail, merging, removing and sweeping.

The caller holds the lab's segment lock, so files that the catalog does not list are left-overs.
Files are written first and one transaction then lists them, so a kill at any point loses nothing.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import polars as pl

from agentlab.errors import StoreError
from agentlab.pricing import Price, cost_of
from agentlab.records.span import Span
from agentlab.store.catalog import Catalog
from agentlab.store.intake import Prepared
from agentlab.store.segments import FILE_NAME, Segment, span_frame, summary_frame
from agentlab.store.snapshot import Snapshot, Stored, among

SMALL_BYTES = 24 << 20
FULL_BYTES = 64 << 20
MERGE_AT = 8


def add(
    catalog: Catalog,
    snapshot: Snapshot,
    traces: Mapping[str, Sequence[Span]],
    tail_id: int = 0,
    ready: Prepared | None = None,
) -> None:
    """Write whole traces as a segment, mask their older copies and drop the tail up to `tail_id`."""
    older = snapshot.stored.places.filter(among(traces)).select("segment", "trace_id").rows()
    summaries = snapshot.recent_summaries if tail_id else summary_frame(traces.values())
    spans = _frame([span for trace_id in summaries["trace_id"].to_list() for span in traces[trace_id]], ready)
    new = [Segment.write(catalog.path / "segments", spans, summaries)] if traces else []
    with catalog.transaction():
        _replace(catalog, snapshot.stored, [], new)
        catalog.run_many("insert into masks values (?, ?)", older)
        catalog.run("delete from tail where id <= ?", [tail_id])


def _frame(spans: list[Span], ready: Prepared | None) -> pl.DataFrame:
    if ready and ready.frame is not None:
        row_of = {id(span): row for row, span in enumerate(ready.spans)}
        rows = [row_of.get(id(span)) for span in spans]
        if None not in rows:
            return ready.frame[pl.Series(rows, dtype=pl.UInt32)]
    return span_frame([spans])


def roll(catalog: Catalog, snapshot: Snapshot) -> None:
    if snapshot.recent:
        add(catalog, snapshot, snapshot.recent, snapshot.tail_id)
        catalog.run("pragma incremental_vacuum")


def merge_small(catalog: Catalog, stored: Stored) -> None:
    """Merge small segments, so that many small recordings read as fast as one bulk load."""

    def live_bytes(segment: Segment) -> float:
        return segment.bytes * (1 - len(stored.masks.get(segment.name, ())) / segment.traces)

    small = sorted((s for s in stored.segments if live_bytes(s) < SMALL_BYTES), key=live_bytes)
    if len(small) >= MERGE_AT:
        parts: dict[Segment, tuple[pl.DataFrame, pl.DataFrame]] = {}
        for segment in small:
            if sum(map(live_bytes, parts)) < FULL_BYTES:
                with suppress(StoreError):  # a damaged one stays as it is, for readers to report
                    parts[segment] = _without(stored, segment, ())
        new = _write(catalog, parts.values())
        with catalog.transaction():
            _replace(catalog, stored, parts, new)


def unpriced(snapshot: Snapshot, model: str) -> list[str]:
    """The traces in which a call to the model has no cost."""
    calls = (pl.col("model") == model) & pl.col("cost").is_null()
    found = pl.concat(snapshot.scan(lambda spans: spans.filter(calls).select("trace_id").collect()))
    return found["trace_id"].unique(maintain_order=True).to_list()


def reprice(catalog: Catalog, snapshot: Snapshot, trace_ids: list[str], prices: Mapping[str, Price]) -> None:
    traces = {trace_id: spans for trace_id, (_, spans) in snapshot.stored.fetch(trace_ids).items()}
    for spans in traces.values():
        for span in spans:
            if span.cost is None:
                span.cost = cost_of(span, prices)
    add(catalog, snapshot, traces)


@contextmanager
def removing(catalog: Catalog, stored: Stored, trace_ids: Collection[str]) -> Iterator[None]:
    """Rewrite the segments that hold these traces. The block is part of the transaction that lists them."""
    held = among(trace_ids).any()
    old = [segment for segment in stored.segments if stored.places_in(segment).select(held).item()]
    new = [made for s in old for made in _write(catalog, [_without(stored, s, trace_ids)])]
    with catalog.transaction():
        _replace(catalog, stored, old, new)
        yield


def sweep(catalog: Catalog) -> None:
    """Delete replaced segments and what killed writers left. A reader that misses a file reads again."""
    listed = {name for (name,) in catalog.run("select name from segments")}
    for path in (catalog.path / "segments").glob("*"):
        if (found := FILE_NAME.fullmatch(path.name)) and found[1] not in listed:
            with suppress(OSError):  # open elsewhere, on Windows; the next sweep takes it
                path.unlink()
    for path in (catalog.path / "files").glob("*.tmp"):
        with suppress(OSError):  # these are written without the lock, so a young one may be in use
            if path.stat().st_mtime < time.time() - 3600:
                path.unlink()


def _without(
    stored: Stored, segment: Segment, trace_ids: Collection[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    kept = ~among({*trace_ids, *stored.masks.get(segment.name, ())})

    def read(scan: pl.LazyFrame) -> pl.DataFrame:
        return scan.filter(kept).collect()

    return segment.read(read), segment.read(read, "traces")


def _write(catalog: Catalog, parts: Collection[tuple[pl.DataFrame, pl.DataFrame]]) -> list[Segment]:
    if not any(spans.height for spans, _ in parts):
        return []
    spans, summaries = (pl.concat(frames) for frames in zip(*parts, strict=True))
    return [Segment.write(catalog.path / "segments", spans, summaries)]


def _replace(catalog: Catalog, seen: Stored, old: Iterable[Segment], new: Iterable[Segment]) -> None:
    if catalog.counter("segments") != seen.revision:
        raise StoreError(
            f"Two processes changed {catalog.path} at once; its file system does not honour locks."
        )
    for segment in old:
        catalog.run("delete from segments where name = ?", [segment.name])
        catalog.run("delete from masks where segment = ?", [segment.name])
    catalog.run_many("insert into segments values (?, ?, ?)", [segment[1:] for segment in new])
    catalog.bump("segments")
