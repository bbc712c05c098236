"""Which watchers are at work on a lab, in any process."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
lazy from filelock import BaseFileLock

from agentlab.fingerprint import digest
from agentlab.records.assessment import new_id
from agentlab.store import Store
from agentlab.store.tables import Table


class _Notice(msgspec.Struct, frozen=True):
    watcher_id: str
    problems: dict[str, str]


class Presence:
    """One watcher's sign of life: a notice, which counts only while its lock is held. So a kill ends it."""

    def __init__(self, store: Store) -> None:
        self.watcher_id = new_id()
        self._store = store
        self._lock = _lock(store, self.watcher_id)
        self._told: dict[str, str] | None = None

    def arrive(self) -> None:
        """Begin in this thread, unless it has, and clear away what killed watchers left."""
        if not self._lock.is_locked:
            self._lock.acquire()
            for notice in _notices(self._store).list():
                if not _alive(self._store, notice.watcher_id):
                    _remove(self._store, notice.watcher_id)

    def tell(self, problems: Mapping[str, str]) -> None:
        """Publish why some scorers cannot run. It does nothing outside the thread that arrived."""
        if self._lock.is_locked and problems != self._told:
            _notices(self._store).put(self.watcher_id, _Notice(self.watcher_id, dict(problems)))
            self._told = dict(problems)

    def leave(self) -> None:
        self._lock.release()
        self._told = None
        _remove(self._store, self.watcher_id)


def watchers(store: Store) -> dict[str, dict[str, str]] | None:
    """Each running watcher's problems, by its id. None where a read-only lab cannot tell."""
    notices = _notices(store).list()
    if notices and store.read_only:
        return None
    return {each.watcher_id: each.problems for each in notices if _alive(store, each.watcher_id)}


def _notices(store: Store) -> Table[_Notice]:
    return store.table("watchers", _Notice)


def _lock(store: Store, watcher_id: str) -> BaseFileLock:
    return store.lock(f"watcher-{digest(watcher_id)}")


def _alive(store: Store, watcher_id: str) -> bool:
    try:
        with _lock(store, watcher_id).acquire(blocking=False):
            return False
    except TimeoutError:
        return True


def _remove(store: Store, watcher_id: str) -> None:
    _notices(store).delete(watcher_id)
    Path(_lock(store, watcher_id).lock_file).unlink(missing_ok=True)
