"""Keeps a process's picture of a lab current, and runs reads against it."""

from collections.abc import Callable, Mapping

import polars as pl

from agentlab.store.assessment_frame import AssessmentFrame
from agentlab.store.catalog import Catalog
from agentlab.store.frames import Frames, sessions_of
from agentlab.store.labels import Newest
from agentlab.store.query import Source, filter_frame, run_sql
from agentlab.store.segments import SegmentGoneError
from agentlab.store.snapshot import Snapshot


class Reader:
    """Reads take no lock on segments: one that finds a file merged away starts again."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._snapshot: Snapshot | None = None
        self._rollbacks = catalog.rollbacks
        self._frames: Frames | None = None
        self._newest = Newest(catalog)
        self.assessments = AssessmentFrame(catalog)

    @property
    def tail_bytes(self) -> int:
        """The size of the tail when it was last read."""
        return self._snapshot.tail_bytes if self._snapshot else 0

    def read[T](self, work: Callable[[Snapshot], T]) -> T:
        while True:
            snapshot = None
            try:
                with self._catalog.lock:
                    snapshot = self._latest()
                    snapshot.read_tail()
                    self._snapshot = snapshot
                return work(snapshot)
            except SegmentGoneError:
                assert snapshot is not None
                if snapshot.stored.revision == self._catalog.counter("segments"):
                    if snapshot.stored.settled:
                        raise
                    snapshot.stored.settled = True  # nothing replaced the file, so it is really lost

    def _latest(self) -> Snapshot:
        if self._rollbacks != self._catalog.rollbacks:
            self._snapshot, self._rollbacks = None, self._catalog.rollbacks
        [(revision, tail_id)] = self._catalog.run(
            "select value, (select coalesce(max(id), 0) from tail) from counters where name = 'segments'"
        )
        held = self._snapshot
        if held and (held.stored.revision, held.tail_id) == (revision, tail_id):
            return held
        return Snapshot(self._catalog, held)

    def query[T](self, work: Callable[[Frames], T]) -> T:
        def on_frames(snapshot: Snapshot) -> T:
            self._newest.expire()
            frames = self._frames
            if frames is None or frames.snapshot is not snapshot:
                frames = self._frames = Frames(snapshot, self._newest)
            return work(frames)

        return self.read(on_frames)

    def sessions(self, where: str | None) -> pl.DataFrame:
        return filter_frame(self.query(lambda frames: sessions_of(frames.plain)), where)

    def sql(self, query: str, extra: Mapping[str, Callable[[], pl.DataFrame]]) -> pl.DataFrame:
        def whole(make: Callable[[], pl.DataFrame]) -> Source:
            return lambda wanted: make()

        def run(frames: Frames) -> pl.DataFrame:
            sources: dict[str, Source] = {
                "traces": lambda wanted: frames.traces(wanted=wanted),
                "spans": lambda wanted: frames.spans(wanted=wanted),
                "assessments": whole(self.assessments.current),
                "sessions": lambda wanted: sessions_of(frames.plain),
            }
            return run_sql(query, sources | {name: whole(make) for name, make in extra.items()}, frames)

        return self.query(run)
