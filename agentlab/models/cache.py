"""Replies kept in a lab, so that the same request is paid for once."""

from collections.abc import Callable
from contextvars import ContextVar

import msgspec

from agentlab.models.reply import Reply
from agentlab.store import Store
from agentlab.store.tables import Entry

_batch: ContextVar[ReplyBatch | None] = ContextVar("agentlab_reply_batch", default=None)


class ReplyBatch:
    """Replies that wait to be written together, as a commit for each would hold up every other call."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.waiting: dict[str, Entry] = {}

    def activate(self) -> None:
        """Collect the replies that are cached in the current context from now on."""
        _batch.set(self)

    def write(self) -> None:
        entries = list(self.waiting.copy().values())
        if entries:
            self.store.table("replies", Reply).put_many(entries)
        for entry in entries:
            self.waiting.pop(entry.key, None)


class ReplyCache:
    """A view of a lab's cached replies, cheap enough to make for each call.

    Args:
        store: The lab's store. It keeps no reply if it is read-only, or if its privacy would alter the text.
        trace_id: The trace that the requests are about. Purging it erases their replies.
        accept: Says whether a reply is worth keeping. One that it refuses is asked for again next time.
    """

    def __init__(
        self, store: Store, *, trace_id: str | None = None, accept: Callable[[Reply], bool] | None = None
    ) -> None:
        self._store = store
        self._table = store.table("replies", Reply)
        self._trace_id = trace_id
        self._accept = accept

    def get(self, key: str) -> Reply | None:
        batch = self._batch()
        waiting = batch.waiting.get(key) if batch else None
        reply: Reply | None = waiting.record if waiting else self._table.get(key)
        return reply and msgspec.structs.replace(reply, from_cache=True)

    def put(self, key: str, reply: Reply) -> None:
        privacy = self._store.privacy
        if self._store.read_only or (privacy and privacy.text(reply.text) != reply.text):
            return
        if self._accept is None or self._accept(reply):
            entry = Entry(key, reply, trace_id=self._trace_id)
            if batch := self._batch():
                batch.waiting[key] = entry
            else:
                self._table.put_many([entry])

    def _batch(self) -> ReplyBatch | None:
        batch = _batch.get()
        return batch if batch and batch.store is self._store else None
