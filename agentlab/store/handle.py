"""The store: one object over the catalog, the segments and the files."""

import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

lazy import polars as pl
lazy from filelock import BaseFileLock, FileLock

from agentlab import privacy as masking
from agentlab.errors import InputError, NotFoundError, StoreError
from agentlab.pricing import Price
from agentlab.records.payload import map_json
from agentlab.records.span import Span, trace_key
from agentlab.records.trace import Trace
from agentlab.store import intake
from agentlab.store.assessments import Assessments
from agentlab.store.catalog import Catalog
from agentlab.store.files import Files
from agentlab.store.tables import Table
from agentlab.store.writer import Writer
lazy from agentlab.store import purging, upkeep
lazy from agentlab.store.reader import Reader

PRIVACY = "privacy"
ROLL_BYTES = 4 << 20
"""The tail becomes a segment at this size."""
_SEGMENT_SPANS = 2000  # a smaller load goes to the tail

_log = logging.getLogger("agentlab")
_stores: weakref.WeakSet[Store] = weakref.WeakSet()
_registry_lock = threading.Lock()


class Added(NamedTuple):
    """New traces, new or newly finished spans, and spans that were already held."""

    traces: int
    spans: int
    skipped: int


class Page(NamedTuple):
    """Some traces, and how many match in all."""

    frame: "pl.DataFrame"  # noqa: UP037 (a named tuple would import it at once)
    total: int


class Store:
    """A lab's folder. Any number of threads and processes may use it at once."""

    _can_use_polars = True

    def __init__(
        self, path: str | os.PathLike[str], *, read_only: bool = False, privacy: masking.Privacy | None = None
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        if privacy is not None and not isinstance(privacy, masking.Privacy):
            raise InputError(f"`privacy` is {privacy!r:.80}; give `al.Privacy(...)`.")
        self.catalog = Catalog(self.path, read_only=read_only)
        self.privacy = self._keep_privacy(privacy)
        self.assessments = Assessments(self.catalog, self.privacy)
        self.files = Files(self.catalog)
        self.writer = Writer(self)
        self._prices = self.table("prices", tuple[str, Price], mask=False)
        self.opened_ns, self.closed = time.monotonic_ns(), False
        self._tail_grew = False
        self._tidying = threading.Lock()
        with _registry_lock:
            _stores.add(self)

    def _keep_privacy(self, given: masking.Privacy | None) -> masking.Privacy | None:
        """The setting stays with the lab, so that a process which does not repeat it leaks nothing."""
        table = self.table(PRIVACY, tuple[bool, tuple[str, ...], bool], mask=False)
        held = table.get("") or (False, (), False)
        setting = (bool(given.personal), given.patterns, bool(given.hashes_only)) if given else held
        if setting != held and not self.read_only:
            table.put("", setting)
        personal, patterns, hashes_only = setting
        kept = masking.Privacy(personal=personal, patterns=patterns, hashes_only=hashes_only)
        return kept if any(setting) else None

    @property
    def read_only(self) -> bool:
        return self.catalog.refusal is not None

    def check_writable(self) -> None:
        self.catalog.check_writable()

    def table[T](self, name: str, kind: type[T], *, mask: bool = True) -> Table[T]:
        """A collection of small records. `mask=False` is for what users write themselves."""
        return Table(self.catalog, name, kind, self._masked if mask else str)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make writes atomic. It blocks every other writer, so keep it short."""
        self._flush_for_reading()
        with self.catalog.transaction():
            yield
        self.tidy()

    def lock(self, name: str) -> BaseFileLock:
        """A lock across threads and processes, freed when its holder dies."""
        self.check_writable()
        return FileLock(self.path / "locks" / f"{name}.lock")

    def flush(self) -> None:
        """Make everything that this process has recorded in the folder durable."""
        with _registry_lock:
            writers = [store.writer for store in _stores if store.path == self.path]
        if not self.catalog.in_transaction:
            for writer in writers:
                writer.flush()

    def close(self) -> None:
        self.closed = True
        self.writer.flush()
        self.tidy()
        with self._tidying:  # the writer's thread may be at it
            self.catalog.close()

    # Writing spans

    def add_spans(self, spans: Sequence[Span], *, bulk: bool = False) -> Added:
        """Store spans durably, merged by trace id and span id.

        With `bulk`, spans already held are skipped and counted, and a large batch is written straight
        to a segment. Without it nothing is read, so everything counts as new.
        """
        self.check_writable()
        if not bulk:
            self.append(spans)
            self.tidy()
            return Added(len({span.trace_id for span in spans}), len(spans), 0)
        ready = self._prepared(spans)
        self._flush_for_reading()
        if len(spans) < _SEGMENT_SPANS or self.catalog.in_transaction:
            _, fresh, new_traces = self._reader.read(lambda snapshot: snapshot.changes(ready.spans))
            self._append_prepared(fresh)
            self.tidy()
        else:
            with self._changing_segments():
                changed, fresh, new_traces = self._reader.read(lambda snapshot: snapshot.changes(ready.spans))
                if changed:
                    self._reader.read(
                        lambda snapshot: upkeep.add(self.catalog, snapshot, changed, ready=ready)
                    )
        return Added(new_traces, len(fresh), len(spans) - len(fresh))

    def append(self, spans: Sequence[Span]) -> None:
        """Add spans to the tail."""
        self._append_prepared(self._prepared(spans).spans)

    def _prepared(self, spans: Sequence[Span]) -> intake.Prepared:
        return intake.prepare(
            spans,
            files=self.files,
            prices=self.prices(),
            policy=self.privacy,
            can_use_polars=Store._can_use_polars,
        )

    def _append_prepared(self, spans: list[Span]) -> None:
        if spans:
            self.catalog.run_many("insert into tail (spans) values (?)", [(b,) for b in intake.blobs(spans)])
            self._tail_grew = True

    def tidy(self) -> None:
        """Roll a tail that has grown, unless another writer is at work. A failure loses nothing."""
        if not (self._tail_grew and Store._can_use_polars) or self.catalog.in_transaction:
            return
        if not self._tidying.acquire(blocking=False):
            return
        self._tail_grew = False
        try:
            if self.catalog.run("select total(length(spans)) from tail")[0][0] >= ROLL_BYTES:
                with self._changing_segments(blocking=False):
                    self._reader.read(lambda snapshot: upkeep.roll(self.catalog, snapshot))
        except TimeoutError:
            pass
        except Exception as error:
            _log.warning("agentlab could not compact %s and will try again: %s", self.path, error)
        finally:
            self._tidying.release()

    @contextmanager
    def _changing_segments(self, *, blocking: bool = True) -> Iterator[None]:
        with self.lock("segments").acquire(blocking=blocking):
            try:
                yield
                self._reader.read(lambda snapshot: upkeep.merge_small(self.catalog, snapshot.stored))
            finally:
                upkeep.sweep(self.catalog)

    @contextmanager
    def rewriting_segments(self) -> Iterator[None]:
        """Hold the segment lock, with every span so far in a segment."""
        self.flush()
        with self._changing_segments():
            self._reader.read(lambda snapshot: upkeep.roll(self.catalog, snapshot))
            yield

    def purge(self, trace_ids: Collection[str], mend: Callable[[], None] = lambda: None) -> int:
        """Erase traces with their assessments, records, media and copies; see `purging.purge`."""
        return purging.purge(self, set(trace_ids), mend)

    def prices(self) -> dict[str, Price]:
        return dict(self._prices.list())

    def set_price(self, model: str, price: Price) -> None:
        """Price a model from now on, and its stored calls that have no cost yet."""
        self._prices.put(model, (model, price))
        read = self._reader.read
        with self.rewriting_segments():
            for batch in _batches(read(lambda snapshot: upkeep.unpriced(snapshot, model))):
                read(lambda snapshot: upkeep.reprice(self.catalog, snapshot, batch, {model: price}))  # noqa: B023

    def _masked(self, json_text: str) -> str:
        json_text = masking.mask_credentials_in_json(json_text)
        return map_json(json_text, self.privacy.record_leaf) if self.privacy else json_text

    # Reading

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.catalog)

    def _flush_for_reading(self) -> None:
        try:
            self.flush()
        except StoreError as error:  # a full disk must not stop anyone from reading what is there
            _log.warning("agentlab has recorded spans that are not saved or shown yet: %s", error)

    @property
    def reader(self) -> Reader:
        """The reader, once this process's recordings are written."""
        if not Store._can_use_polars:
            raise StoreError(
                "A process that was forked after Polars was loaded can record, but would hang on reading. "
                "Start it with multiprocessing.get_context('spawn')."
            )
        self._flush_for_reading()
        if self._reader.tail_bytes >= ROLL_BYTES and not self.read_only:
            self._tail_grew = True  # its writers are forked children, which cannot roll it
            self.tidy()
        return self._reader

    def has_trace(self, trace_id: str) -> bool:
        return self.reader.read(lambda snapshot: snapshot.has(trace_key(trace_id)))

    def get_trace(self, trace_id: str) -> Trace:
        return next(self.get_traces([trace_id]))

    def get_traces(self, trace_ids: Iterable[str]) -> Iterator[Trace]:
        """Whole traces in the order asked, read a batch at a time."""
        for batch in _batches(map(trace_key, trace_ids)):
            found = self.reader.read(lambda snapshot: snapshot.fetch(batch))  # noqa: B023
            for trace_id in batch:
                if trace_id not in found:
                    raise self.no_such_trace(trace_id)
                yield Trace(found[trace_id], self)

    def no_such_trace(self, trace_id: object) -> NotFoundError:
        return NotFoundError(f"The lab at {self.path} has no trace {trace_id!r}; see `lab.traces()`.")

    def page(
        self,
        where: str | None = None,
        *,
        search: str | None = None,
        search_in: Literal["all", "request"] = "all",
        sort: str = "request_time",
        descending: bool = True,
        limit: int | None = None,
        offset: int = 0,
    ) -> Page:
        found = self.reader.query(
            lambda frames: frames.page(
                frames.matching(where, search, search_in), sort, descending, limit, offset
            )
        )
        return Page(*found)

    def traces(self, where: str | None = None, **options: Any) -> pl.DataFrame:
        """The frame of `page`."""
        return self.page(where, **options).frame

    def spans(
        self, where: str | None = None, *, search: str | None = None, limit: int | None = None
    ) -> pl.DataFrame:
        return self.reader.query(lambda frames: frames.spans(where, search, limit))

    def sessions(self, where: str | None = None) -> pl.DataFrame:
        return self.reader.sessions(where)

    def assessment_frame(self, where: str | None = None) -> pl.DataFrame:
        return self._reader.assessments.matching(where)

    def sql(self, query: str, extra: Mapping[str, Callable[[], pl.DataFrame]] | None = None) -> pl.DataFrame:
        return self.reader.sql(query, extra or {})

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"


def open_stores() -> list[Store]:
    """The stores that this process has opened and not closed, oldest first."""
    with _registry_lock:
        return sorted((store for store in _stores if not store.closed), key=lambda store: store.opened_ns)


def _batches(items: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, 5000)), [])


def _after_fork() -> None:
    global _registry_lock
    _registry_lock = threading.Lock()
    # Polars' threads do not survive a fork, and using it would hang. Another process rolls the tail.
    Store._can_use_polars = "polars" not in sys.modules
    for store in _stores:
        store.catalog.after_fork()
        store._tidying = threading.Lock()
        store.writer = Writer(store)  # what is queued is the parent's to write


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
