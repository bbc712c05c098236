"""Copying one lab into another.

Runs, traces and tuning refer to an agent or a dataset by its name and a version number. Where the labs
mean different things by those, the other lab's comes in under a name of its own, and so do its references.
"""

import os
import warnings
from collections.abc import Callable
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from agentlab.agents.config import AgentConfig
from agentlab.errors import AgentlabWarning, InputError
from agentlab.formats.batch import Batch
from agentlab.formats.exporting import id_batches
from agentlab.formats.loading import Loaded, Loader
from agentlab.progress import progress
from agentlab.records.payload import from_json, to_json
from agentlab.records.span import Span
from agentlab.store import Store
from agentlab.store.merging import Histories, Version, histories, merge_records


def merge(target: Store, other: Store | str | os.PathLike[str]) -> Loaded:
    """Add what `target` lacks; see `Lab.merge`."""
    loader = Loader(target)
    source = other if isinstance(other, Store) else Store(other, read_only=True)
    try:
        if source.path == target.path:
            raise InputError(f"{source.path} is this lab; give another one to merge into it.")
        incoming = _Incoming(histories(target), histories(source), source.path.name)
        if target.privacy and incoming.records:
            raise InputError(
                "Runs and datasets are copied as they are, which this lab's `privacy=` forbids. Load an "
                "export of the other lab's traces instead, or merge into a lab without it."
            )
        traces = source.traces(descending=False)
        with progress("Merging", total=traces.height, unit=" traces") as bar:
            for ids in id_batches(traces["trace_id"].to_list(), traces["span_count"].to_list()):
                loader.save(
                    Batch([incoming.span(s) for trace in source.get_traces(ids) for s in trace.spans])
                )
                bar.update(len(ids))
        # After the spans, so that an interrupt leaves no run without its traces.
        merged = merge_records(target, source, incoming.beside)
    finally:
        if source is not other:
            source.close()
    loader.result.assessments, loader.result.records = merged.assessments, merged.records
    clashes = Batch()
    for collection, key in merged.clashes:
        clashes.report(str(source.path), f"{collection} {key!r}", "the labs differ, and this one's is kept")
    loader.save(clashes)
    for kind, names in (("agent", incoming.agents), ("dataset", incoming.datasets)):
        for old, new in names.items():
            message = f"The labs have different versions of the {kind} {old!r}; the other's is {new!r} here."
            warnings.warn(message, AgentlabWarning, stacklevel=3)
    return loader.finish(strict=False)


class _Incoming:
    """The other lab's records under the names that they will have here.

    Attributes:
        agents: The new name of each agent that needs one; `datasets` likewise.
    """

    def __init__(self, ours: Histories, theirs: Histories, lab: str) -> None:
        self._ours, self._theirs = ours, theirs
        self._digests: dict[str, str] = {}
        agents = [key for collection, key in theirs if collection == "agents"]
        datasets = [versions[-1].group or "" for key, versions in theirs.items() if key[0] == "datasets"]
        self.agents = _new_names(agents, lab, self._is_same_agent)
        self.datasets = _new_names(datasets, lab, self._is_same_dataset)
        self.records = dict(self._renamed(*key, versions) for key, versions in theirs.items())

    def span(self, span: Span) -> Span:
        if not self.agents:
            return span
        name = self.agents.get(span.name, span.name) if span.kind == "agent" else span.name
        return replace(span, name=name, version=self._label(span.version))

    def beside(self, ours: Histories) -> Histories:
        """What to copy. Records that say the same in both labs, but for their times, are left out."""
        wanted = {}
        for (collection, key), versions in self.records.items():
            held = ours.get((collection, key))
            if collection == "agents" and held and versions[: len(held)] != held:
                versions = _joined(held, versions[-1])
            elif collection == "watchers" or (
                held and collection in ("agent_versions", "datasets", "replies")
            ):
                continue
            elif collection == "scorer_examples" and self._keeps_scorer(ours, versions[-1].group):
                continue  # they would teach this lab's judge of the same name
            wanted[collection, key] = versions
        return wanted

    def _keeps_scorer(self, ours: Histories, name: str | None) -> bool:
        key = ("scorers", name or "")
        held = ours.get(key, [])
        return self._theirs.get(key, [])[: len(held)] != held

    def _is_same_agent(self, old: str, new: str) -> bool:
        """Whether each number and each tag that both have means one configuration."""
        configs = [
            msgspec.convert(version["config"], AgentConfig)
            for version in _current(self._theirs, "agent_versions", old)
        ]
        renamed = [replace(config, name=new) for config in configs]
        for config, other in zip(configs, renamed, strict=True):
            self._digests |= {config.digest: other.digest, config.origin: other.origin}
        if ("agents", new) not in self._ours:
            return new == old or ("agents", new) not in self._theirs
        head, tags = _body(self._ours["agents", new][-1]), _body(self._theirs["agents", old][-1])["tags"]
        return all(
            held == config.digest for held, config in zip(head["digests"], renamed, strict=False)
        ) and all(head["tags"].get(tag, number) == number for tag, number in tags.items())

    def _is_same_dataset(self, old: str, new: str) -> bool:
        pairs = zip(
            _current(self._ours, "datasets", new), _current(self._theirs, "datasets", old), strict=False
        )
        taken = new != old and ("datasets", f"{new}/1") in self._theirs
        return not taken and all(held["files"] == other["files"] for held, other in pairs)

    def _renamed(self, collection: str, key: str, versions: list[Version]) -> tuple[Any, list[Version]]:
        if not (self.agents or self.datasets):
            return (collection, key), versions
        group = versions[-1].group or ""
        if collection in ("agents", "agent_versions", "datasets"):
            old = group or key
            new = (self.datasets if collection == "datasets" else self.agents).get(old, old)
        elif collection.startswith("tuning_"):
            old = group.rpartition("/")[0]
            new = self.agents.get(old, old)
        else:
            old = new = ""
        key, group = new + key.removeprefix(old), group and new + group.removeprefix(old)
        if self._ours.get((collection, key), [])[:1] == versions[:1]:  # from before the labs parted
            return (collection, key), versions

        def renamed(version: Version) -> Version:
            if collection in ("results", "replies") or not isinstance(body := _body(version), dict):
                changed = version.body
            else:
                changed = to_json(body | self._changes(collection, body, new))
            return version._replace(group=group or None, body=changed)

        return (collection, key), [renamed(version) for version in versions]

    def _changes(self, collection: str, body: dict[str, Any], name: str) -> dict[str, Any]:
        """The fields of a record that hold an old name, or a hash of something with that name in it."""

        def digest(old: str) -> str:
            return self._digests.get(old, old)

        if collection == "agents":
            latest = {digest(origin): number for origin, number in body["latest"].items()}
            return {"name": name, "digests": [*map(digest, body["digests"])], "latest": latest}
        if collection == "agent_versions":
            return {"config": body["config"] | {"name": name}}
        if collection == "datasets":
            return {"name": name}
        changes = {}
        if collection == "runs":
            changes["version"] = self._label(body["version"])
            changes["agent"] = self.agents.get(body["agent"], body["agent"])
            changes["agent_digest"] = digest(body["agent_digest"])
        if (dataset := body.get("dataset")) in self.datasets:
            key = ("datasets", f"{dataset}/{body.get('dataset_version')}")
            shared = key in self._ours and key in self._theirs
            # A run on a version that both labs have stays comparable with this lab's runs.
            if not (shared and _body(self._ours[key][-1])["files"] == _body(self._theirs[key][-1])["files"]):
                changes["dataset"] = self.datasets[dataset]
        return changes

    def _label(self, version: str | None) -> str | None:
        name, at, number = (version or "").rpartition("@")
        return self.agents[name] + at + number if name in self.agents else version


def _new_names(names: list[str], lab: str, fits: Callable[[str, str], bool]) -> dict[str, str]:
    """For each name that does not fit, the first that does. So a later merge finds the same one."""

    def first(name: str) -> str:
        others = (f"{name} ({lab}{f' {number}' * (number > 1)})" for number in count(1))
        return next(other for other in others if fits(name, other))

    return {name: first(name) for name in dict.fromkeys(names) if not fits(name, name)}


def _joined(held: list[Version], other: Version) -> list[Version]:
    """An agent's history with the other lab's tags, and with its later versions in force if it has any."""
    ours, theirs = _body(held[-1]), _body(other)
    head = theirs if len(theirs["digests"]) > len(ours["digests"]) else ours
    head = head | {"tags": ours["tags"] | theirs["tags"]}
    return held if head == ours else [*held, other._replace(body=to_json(head))]


def _body(version: Version) -> Any:
    return from_json(version.body)


def _current(records: Histories, collection: str, group: str) -> list[Any]:
    found = (versions[-1] for key, versions in records.items() if key[0] == collection)
    return [_body(version) for version in found if version.group == group]
