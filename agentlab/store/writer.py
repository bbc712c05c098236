"""Takes recorded spans off the traced program's hands and writes them in batches."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from agentlab.errors import InputError
from agentlab.records.span import Span
lazy from agentlab.store.handle import Store

BATCH_SECONDS = 0.1
MAX_QUEUED_BYTES = 32 << 20
"""Past this, the traced program waits for the disk."""
MAX_UNWRITABLE_BYTES = 512 << 20
"""While the disk refuses writes, spans wait in memory up to this much; later ones are lost."""

_log = logging.getLogger("agentlab")


def _size(span: Span) -> int:
    return 300 + len(span.inputs_json or "") + len(span.outputs_json or "") + len(span.attributes_json or "")


class Writer:
    """A queue with a thread that lives only while there is work.

    The thread is not a daemon, so the interpreter waits for the last batch at exit.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue: deque[Span] = deque()
        self._unfinished: dict[object, Callable[[], Span]] = {}
        self._bytes = 0
        self._lost = 0
        self._failing = False
        self._waking = threading.Lock()  # held from the thread's start until it takes a batch

    def started(self, key: object, snapshot: Callable[[], Span]) -> None:
        """Note a span that began. It is written as unfinished if it is still open at the next batch."""
        self._unfinished[key] = snapshot
        self._wake()

    def finished(self, key: object, span: Span, *, wait: bool = False) -> None:
        """Queue a span, never raising. With `wait`, write it before returning."""
        self._unfinished.pop(key, None)
        if self._bytes > MAX_UNWRITABLE_BYTES:
            if not self._lost:
                _log.warning("agentlab is now losing spans: too many are waiting for %s.", self._store.path)
            self._lost += 1
        else:
            self._queue.append(span)
            self._bytes += _size(span)
        if wait or (self._bytes > MAX_QUEUED_BYTES and not self._failing):
            self._write()
        else:
            self._wake()

    def flush(self) -> None:
        """Write everything queued. On a failure it stays queued, and the error is raised."""
        with self._store.catalog.lock:
            # Spans written in the caller's transaction would be lost if that were undone.
            if not (self._queue or self._unfinished) or self._store.catalog.in_transaction:
                return
            unfinished = self._unfinished.copy()
            count, self._bytes = len(self._queue), 0
            batch = [self._queue.popleft() for _ in range(count)]
            try:
                self._append([*(snapshot() for snapshot in unfinished.values()), *batch])
            except BaseException:
                self._queue.extendleft(reversed(batch))
                self._bytes += sum(map(_size, batch))
                raise
            for key in unfinished:
                self._unfinished.pop(key, None)
            if self._lost:
                _log.warning("agentlab lost %d spans while it could not write.", self._lost)
            self._failing, self._lost = False, 0

    def _append(self, spans: list[Span]) -> None:
        try:
            self._store.append(spans)
        except InputError as error:  # one span that can never be stored must not hold up the rest
            if len(spans) == 1:
                _log.warning("agentlab left out a span: %s", error)
            else:
                self._append(spans[: len(spans) // 2])
                self._append(spans[len(spans) // 2 :])

    def _wake(self, *, or_write: bool = True) -> None:
        if self._waking.locked() or not self._waking.acquire(blocking=False):
            return
        try:
            if not threading.main_thread().is_alive():
                raise RuntimeError("the interpreter is exiting and would not wait for a new thread")
            threading.Thread(target=self._work, name="agentlab-writer", daemon=False).start()
        except RuntimeError:
            self._waking.release()
            if or_write:
                self._write()

    def _work(self) -> None:
        # Joining the main thread is a sleep that ends early when the interpreter exits.
        threading.main_thread().join(BATCH_SECONDS * (30 if self._failing else 1))
        with self._store.catalog.lock:
            self._waking.release()
        self._write()

    def _write(self) -> None:
        try:
            self.flush()
        except Exception as error:
            if not self._failing:
                _log.warning("agentlab cannot save spans and keeps them in memory to try again: %s", error)
            self._failing = True
            self._wake(or_write=False)
        else:
            self._store.tidy()
