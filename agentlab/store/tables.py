"""Small typed records, such as runs and agent versions. Every write keeps the one before it."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from agentlab.records.payload import to_json
from agentlab.store.catalog import Catalog

_List = list  # the name is a method below


class Entry(NamedTuple):
    """A record with its key. `group` is what it belongs to; purging `trace_id` erases it."""

    key: str
    record: Any
    group: str | None = None
    trace_id: str | None = None


class Table[T]:
    """The records of one collection."""

    def __init__(self, catalog: Catalog, name: str, kind: type[T], mask: Callable[[str], str]) -> None:
        self._catalog = catalog
        self._name = name
        self._decode = msgspec.json.Decoder(kind).decode
        self._mask = mask

    def put(self, key: str, record: T, *, group: str | None = None, trace_id: str | None = None) -> None:
        self.put_many([Entry(key, record, group, trace_id)])

    def put_many(self, entries: Iterable[Entry]) -> None:
        rows = [(key, group, trace, self._mask(to_json(record))) for key, record, group, trace in entries]
        with self._catalog.transaction():
            for row in rows:
                append(self._catalog, self._name, *row, time.time_ns())

    def get(self, key: str) -> T | None:
        found = self._select("key = ? and +live", key)
        return found[0] if found else None

    def list(self, *, group: str | None = None, trace_id: str | None = None) -> _List[T]:
        """The current records, in the order in which their keys were first written."""
        wanted = {"parent = ?": group, "trace_id = ?": trace_id}
        given = {test: value for test, value in wanted.items() if value is not None}
        return self._select(" and ".join([*given, "live"]) + " order by position", *given.values())

    def delete(self, *keys: str) -> None:
        """Withdraw records; their history stays."""
        with self._catalog.transaction():
            for key in keys:
                sql = "select parent, trace_id from records where collection = ? and key = ? and +live"
                for group, trace_id in self._catalog.run(sql, [self._name, key]):
                    append(self._catalog, self._name, key, group, trace_id, None, time.time_ns())

    def rewrite(self, change: Callable[[T], T]) -> None:
        """Change every stored version in place, leaving no history. Only a purge may."""
        with self._catalog.transaction():
            sql = "select seq, body from records where collection = ? and body is not null"
            for seq, body in self._catalog.run(sql, [self._name]):
                if (changed := to_json(change(self._decode(body)))) != body:
                    self._catalog.run("update records set body = ? where seq = ?", [changed, seq])

    def history(self, key: str) -> _List[T]:
        """Every version written under a key, oldest first."""
        return self._select("key = ? and body is not null order by seq", key)

    def _select(self, condition: str, *values: str) -> _List[T]:
        sql = f"select body from records where collection = ? and {condition}"
        return [self._decode(body) for (body,) in self._catalog.run(sql, [self._name, *values])]


def append(
    catalog: Catalog,
    collection: str,
    key: str,
    group: str | None,
    trace_id: str | None,
    body: str | None,
    written_ns: int,
) -> None:
    """Make `body` the current version of a key, inside a transaction. No body is a deletion."""
    sql = "select seq, position from records where collection = ? and key = ? order by seq desc limit 1"
    position = None
    for seq, position in catalog.run(sql, [collection, key]):  # noqa: B007
        catalog.run("update records set live = 0 where seq = ?", [seq])
    catalog.run(
        "insert into records (live, position, collection, key, parent, trace_id, written_ns, body) "
        "values (?, coalesce(?, (select max(seq) + 1 from records), 0), ?, ?, ?, ?, ?, ?)",
        [body is not None, position, collection, key, group, trace_id, written_ns, body],
    )
