"""Replies kept in a lab, so that the same request is paid for once."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from agentlab.models.reply import Reply

if TYPE_CHECKING:
    from agentlab.store import Store


class ReplyCache:
    """A view of a lab's cached replies, cheap enough to make for each call.

    Args:
        store: The lab's store. It keeps no reply if it is read-only, or if its privacy would alter the text.
        trace_id: The trace that the requests are about. Purging it erases their replies.
        accept: Says whether a reply is worth keeping. One that it refuses is asked for again next time.
    """

    def __init__(
        self, store: "Store", *, trace_id: str | None = None, accept: Callable[[Reply], bool] | None = None
    ) -> None:
        self._store = store
        self._table = store.table("replies", Reply)
        self._trace_id = trace_id
        self._accept = accept

    def get(self, key: str) -> Reply | None:
        reply: Reply | None = self._table.get(key)
        return reply and msgspec.structs.replace(reply, from_cache=True)

    def put(self, key: str, reply: Reply) -> None:
        privacy = self._store.privacy
        if self._store.read_only or (privacy and privacy.text(reply.text) != reply.text):
            return
        if self._accept is None or self._accept(reply):
            self._table.put(key, reply, trace_id=self._trace_id)
