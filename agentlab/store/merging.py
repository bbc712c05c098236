"""Copying everything but spans from one store into another."""

from collections import defaultdict
from typing import Any, NamedTuple

from agentlab.store.catalog import Catalog
from agentlab.store.files import DIGEST
from agentlab.store.handle import Store
from agentlab.store.tables import append


class Merged(NamedTuple):
    """Versions copied, and the `(collection, key)` of records that each lab changed in its own way."""

    assessments: int
    records: int
    clashes: list[tuple[str, str]]


def merge_records(target: Store, source: Store) -> Merged:
    """Copy files, assessments and records with their history. On a clash the target's record stays."""
    target.check_writable()
    for path in source.files.folder.glob("*"):
        if DIGEST.fullmatch(path.name) and not (target.files.folder / path.name).exists():
            target.files.put(path.read_bytes())
    with source.catalog.transaction(write=False):
        assessments, theirs = source.assessments.history(), _histories(source.catalog)
    with target.transaction():
        ours, copied, clashes = _histories(target.catalog), 0, []
        for key, versions in theirs.items():
            held = ours.get(key, [])
            if versions[: len(held)] == held:
                for version in versions[len(held) :]:
                    append(target.catalog, *key, *version)
                    copied += 1
            elif held[: len(versions)] != versions and held[-1][:3] != versions[-1][:3]:
                clashes.append(key)
        return Merged(target.assessments.add(assessments), copied, clashes)


def _histories(catalog: Catalog) -> dict[tuple[str, str], list[tuple[Any, ...]]]:
    histories = defaultdict(list)
    for row in catalog.run(
        "select collection, key, parent, trace_id, body, written_ns from records order by seq"
    ):
        histories[row[:2]].append(row[2:])
    return histories
