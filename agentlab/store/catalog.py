"""The lab folder and its SQLite catalog: opening, the schema and transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentlab.errors import InputError, NotFoundError, ReadOnlyError, StoreError

FORMAT_VERSION = 1
BUSY_SECONDS = 120

_OWN = ("catalog.sqlite", "catalog.sqlite-journal", "segments", "files", "locks", ".gitignore")
_SCHEMA = """
create table counters (name text primary key, value integer not null) without rowid;
insert into counters values ('segments', 0), ('purges', 0);
create table segments (name text primary key, traces integer not null, bytes integer not null);
create table masks (segment text, trace_id text, primary key (segment, trace_id)) without rowid;
create table tail (id integer primary key autoincrement, spans blob not null);
create table assessments (
    seq integer primary key autoincrement, live integer not null,
    trace_id text not null, name text not null, value text not null, type text not null, source text not null,
    span_id text, rationale text, error text, author text, run_id text, metadata text,
    assessment_id text not null, created_ns integer not null, updated_ns integer, deleted integer not null
);
create index assessments_by_id on assessments (assessment_id);
create index assessments_by_trace on assessments (trace_id);
create index assessments_by_run on assessments (run_id) where run_id is not null;
create table records (
    seq integer primary key autoincrement, live integer not null, position integer not null,
    collection text not null, key text not null, parent text, trace_id text,
    written_ns integer not null, body text
);
create index records_by_key on records (collection, key);
create index records_by_parent on records (collection, parent) where live;
create index records_by_trace on records (trace_id) where trace_id is not null
"""


class Catalog:
    """One connection, shared by the threads of a process under `lock`."""

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self.path = path
        self.file = path / "catalog.sqlite"
        self.lock = threading.RLock()
        self.rollbacks = 0  # a cache filled during a transaction that was then undone is stale
        self._owner: int | None = None
        self._connection: sqlite3.Connection | None = None
        self._inherited: list[sqlite3.Connection | None] = []
        self.refusal = _why_read_only(path, self.file, read_only)
        if not self.file.exists():
            self._make_folder()
        if self._format_version() == 0:
            self._create_schema()

    def check_writable(self) -> None:
        if self.refusal:
            raise ReadOnlyError(f"Cannot write to the lab at {self.path}: {self.refusal}.")

    @property
    def in_transaction(self) -> bool:
        return self._owner == threading.get_ident()

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run one statement and fetch every row, as a half-read cursor would block all writers."""
        with self.lock:
            try:
                return self._connect().execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            try:
                self._connect().executemany(sql, rows)
            except sqlite3.Error as error:
                raise self._failure(error) from error

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """All or nothing, and durable on exit. Inside another transaction it is part of that one."""
        if write:
            self.check_writable()
        with self.lock:
            if self.in_transaction:
                yield
                return
            changes = None
            try:
                self.run("begin immediate" if write else "begin")
                changes = self._connect().total_changes
                self._owner = threading.get_ident()
                yield
                self.run("commit")
            except BaseException:
                if self._connection:
                    self.rollbacks += changes not in (None, self._connection.total_changes)
                    self._connection.rollback()
                raise
            finally:
                self._owner = None

    def counter(self, name: str) -> int:
        return int(self.run("select value from counters where name = ?", [name])[0][0])

    def bump(self, name: str) -> None:
        self.run("update counters set value = value + 1 where name = ?", [name])

    def close(self) -> None:
        """Release the file; the next call opens it again."""
        with self.lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    __del__ = close

    def after_fork(self) -> None:
        # Closing the parent's connection here could undo a transaction that the parent is in.
        self._inherited.append(self._connection)
        self._connection = self._owner = None
        self.lock = threading.RLock()

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(
                f"{self.file.as_uri()}?mode={'ro' if self.refusal else 'rw'}",
                uri=True,
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            # No WAL, which is unsafe on network file systems. Deleted rows are zeroed so a purge is real.
            for pragma in ("journal_mode = truncate", "secure_delete = on", "trusted_schema = off"):
                self._connection.execute(f"pragma {pragma}").fetchall()
        return self._connection

    def _failure(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"Cannot use {self.file}: {error}.")

    def _format_version(self) -> int:
        version = int(self.run("pragma user_version")[0][0])
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The lab at {self.path} has format version {version}, written by a newer agentlab; "
                f"this one reads up to version {FORMAT_VERSION}. Upgrade agentlab to open it."
            )
        return version

    def _make_folder(self) -> None:
        if self.refusal:
            raise NotFoundError(f"There is no lab at {self.path}, and none can be made: {self.refusal}.")
        try:
            for folder in ("segments", "files", "locks"):
                (self.path / folder).mkdir(parents=True, exist_ok=True)
            # In a folder that holds the user's own files, only ours are hidden from git.
            shared = any(entry.name not in _OWN for entry in self.path.iterdir())
            if not (ignore := self.path / ".gitignore").exists():
                ignore.write_text("".join(f"/{name}\n" for name in _OWN) if shared else "*\n")
            # Only here is the file made, so a handle on a deleted lab fails and leaves no empty one behind.
            sqlite3.connect(self.file).close()
        except OSError as error:
            raise StoreError(f"Cannot make a lab at {self.path}: {error.strerror}.") from error

    def _create_schema(self) -> None:
        self.check_writable()
        self.run("pragma auto_vacuum = incremental")
        with self.transaction():
            if self._format_version() == 0:  # another process may have got there first
                for statement in _SCHEMA.split(";"):
                    self.run(statement)
                self.run(f"pragma user_version = {FORMAT_VERSION}")


def _why_read_only(folder: Path, catalog: Path, asked: bool) -> str | None:
    if folder.is_file():
        raise InputError(
            f"{folder} is a file, and a lab is a folder. To read traces from it, use `lab.load`."
        )
    if asked:
        return "it was opened with read_only=True"
    for path in (folder, catalog):
        # The mode bits count too, as os.access always says yes to root.
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            return f"there is no write permission on {path}"
    return None
