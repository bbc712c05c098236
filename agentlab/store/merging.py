"""Copying everything but spans from one store into another."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from agentlab.store.files import DIGEST
from agentlab.store.handle import PRIVACY, Store
from agentlab.store.tables import append


class Version(NamedTuple):
    """One write of a record. No body is a deletion."""

    group: str | None
    trace_id: str | None
    body: str | None
    written_ns: int


Histories = dict[tuple[str, str], list[Version]]
"""Every version of every record, oldest first, by collection and key."""


class Merged(NamedTuple):
    """Versions copied, and the `(collection, key)` of records that each lab changed in its own way."""

    assessments: int
    records: int
    clashes: list[tuple[str, str]]


def merge_records(
    target: Store, source: Store, choose: Callable[[Histories], Histories] | None = None
) -> Merged:
    """Copy files, assessments, and records with their history. On a clash the target's record stays.

    `choose` is given the target's records, and returns those to copy in place of all the source's.
    """
    target.check_writable()
    for path in source.files.folder.glob("*"):
        if DIGEST.fullmatch(path.name) and not (target.files.folder / path.name).exists():
            target.files.put(path.read_bytes())
    assessments = source.assessments.history()
    with target.transaction():
        ours, copied, clashes = histories(target), 0, []
        for key, versions in (choose(ours) if choose else histories(source)).items():
            held = ours.get(key, [])
            if versions[: len(held)] == held:
                for version in versions[len(held) :]:
                    append(target.catalog, key[0], key[1], *version)
                    copied += 1
            elif held[: len(versions)] != versions and held[-1][:3] != versions[-1][:3]:
                clashes.append(key)
        return Merged(target.assessments.add(assessments), copied, clashes)


def histories(store: Store) -> Histories:
    found = defaultdict(list)
    for collection, key, *version in store.catalog.run(
        "select collection, key, parent, trace_id, body, written_ns from records "
        f"where collection != '{PRIVACY}' order by seq"  # each lab keeps its own
    ):
        found[collection, key].append(Version(*version))
    return dict(found)
