"""An agent's numbered versions and their tags, in the store."""

import time
import warnings

import msgspec
from msgspec.structs import replace
lazy import polars as pl

from agentlab.agents.config import AgentConfig
from agentlab.errors import AgentlabWarning, InputError, NotFoundError
from agentlab.records.span import utc
from agentlab.store import Store


class _Version(msgspec.Struct):
    config: AgentConfig
    note: str | None
    created_ns: int


class _Head(msgspec.Struct):
    """`digests` lists the versions in order, and `latest` the one in force for each origin."""

    name: str
    current: int = 0
    digests: list[str] = []
    latest: dict[str, int] = {}
    tags: dict[str, int] = {}

    def number_of(self, config: AgentConfig) -> int:
        """0 if it is not stored. A purge can leave two versions equal, and then each keeps its own."""
        numbers = [at for at, digest in enumerate(self.digests, 1) if digest == config.digest]
        return next((n for n in (config.number, self.current, *numbers) if n in numbers), 0)


class Versions:
    """A configuration has one number for good: making it current again brings that number back."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        self.name = name
        self._heads = store.table("agents", _Head, mask=False)
        self._versions = store.table("agent_versions", _Version, mask=False)
        self._read: dict[tuple[int, str], AgentConfig] = {}

    def current(self, origin: str | None = None) -> AgentConfig:
        """The version in force, or the last that was for one set of arguments to `lab.agent`."""
        head = self._head()
        if not head.current:
            names = [other.name for other in self._heads.list()]
            raise NotFoundError(
                f"The lab has no agent {self.name!r} (it has {names or 'none'}); "
                "give lab.agent a model= or a function to make one."
            )
        return self._config(head, head.latest.get(origin or "", head.current))

    def find(self, version: str | int) -> AgentConfig | None:
        """The version with a tag, a number, or a label such as `storage@3`."""
        head = self._head()
        number = str(head.tags.get(str(version), version)).removeprefix(f"{self.name}@")
        if number.isdecimal() and 1 <= int(number) <= len(head.digests):
            return self._config(head, int(number))
        return None

    def get(self, version: str | int) -> AgentConfig:
        if config := self.find(version):
            return config
        head = self._head()
        raise NotFoundError(
            f"Agent {self.name!r} has no version {version!r}; give a number from 1 to {len(head.digests)} "
            f"or a tag (it has {list(head.tags) or 'none'})."
        )

    def numbered(self, config: AgentConfig) -> AgentConfig:
        """The stored version that equals a configuration, else the configuration as a candidate."""
        head = self._head()
        number = head.number_of(config)
        return self._config(head, number) if number else replace(config, number=0)

    def label(self, config: AgentConfig) -> str:
        """What traces of a version are labelled with: its newest tag, else its name and number."""
        tags = [tag for tag, number in self._head().tags.items() if number == config.number]
        return tags[-1] if tags else f"{self.name}@{config.number or 'candidate'}"

    def declare(self, declared: AgentConfig) -> None:
        """Put the arguments of `lab.agent` in force, with the tuning of the current version."""
        if self._head().current and self.current().origin == declared.origin:
            return
        with self.store.transaction():
            before = self.current() if self._head().current else declared
            after = self.put(declared.tuned_like(before))
        if before.instructions not in (before.declared_instructions, after.instructions):
            warnings.warn(
                f"The new instructions of {self.name!r} replace those edited in tuning, which are kept in "
                f"agent.at({before.number}).config.instructions.",
                AgentlabWarning,
                stacklevel=4,
            )

    def put(self, config: AgentConfig, note: str | None = None, *, current: bool = True) -> AgentConfig:
        """Store a configuration if it is new, and return it with its number."""
        with self.store.transaction():
            head = self._head()
            if config.digest not in head.digests:
                head.digests.append(config.digest)
                version = _Version(replace(config, number=len(head.digests)), note, time.time_ns())
                self._versions.put(f"{self.name}@{len(head.digests)}", version, group=self.name)
            number = head.number_of(config)
            if current:
                head.current = head.latest[config.origin] = number
            self._save(head)
            return self._config(head, number)

    def tag(self, config: AgentConfig, tag: str) -> AgentConfig:
        if not isinstance(tag, str) or not tag.strip():
            raise InputError(f"The tag is {tag!r}; give text such as 'v1'.")
        with self.store.transaction():
            config = self.put(config, current=False)
            head = self._head()
            if (bound := head.tags.setdefault(tag, config.number)) != config.number:
                raise InputError(
                    f"The tag {tag!r} names version {bound} of agent {self.name!r}, and this is version "
                    f"{config.number}. Choose a new tag, or use agent.at({tag!r}) for that version."
                )
            self._save(head)
        return config

    def _head(self) -> _Head:
        return self._heads.get(self.name) or _Head(self.name)

    def _save(self, head: _Head) -> None:
        if head != self._head():
            self._heads.put(self.name, head)

    def _config(self, head: _Head, number: int) -> AgentConfig:
        # The digest is in the key because an aborted transaction frees a number for other content.
        key = (number, head.digests[number - 1])
        if key not in self._read:
            version = self._versions.get(f"{self.name}@{number}")
            assert version is not None
            self._read[key] = version.config
        return self._read[key]


def find_config(store: Store, version: str | int, agent: str | None = None) -> AgentConfig | None:
    """The configuration behind a trace's or a run's version label, if just one agent has that label."""
    heads = store.table("agents", _Head, mask=False).list()
    # A bare number in a label is the user's own word, unless the caller gave it as a number.
    names = [h.name for h in heads if isinstance(version, int) or version in h.tags or "@" in version]
    if any(head.name == agent for head in heads):
        names = [name for name in names if name == agent]
    found = [config for name in names if (config := Versions(store, name).find(version))]
    return found[0] if len(found) == 1 else None


def renew_digests(store: Store) -> None:
    """Follow a purge, which takes examples out of the stored versions."""
    versions = store.table("agent_versions", _Version, mask=False)

    def renewed(head: _Head) -> _Head:
        stored = versions.list(group=head.name)[: len(head.digests)]
        return replace(head, digests=[version.config.digest for version in stored])

    store.table("agents", _Head, mask=False).rewrite(renewed)


def version_frame(store: Store) -> pl.DataFrame:
    rows = [
        (
            head.name,
            version.config.number,
            [tag for tag, number in head.tags.items() if number == version.config.number],
            version.config.number == head.current,
            utc(version.created_ns),
            version.note,
            (version.config.model or {}).get("name"),
            [tool.name for tool in version.config.tools],
            len(version.config.guidelines),
            len(version.config.examples),
            version.config.prompt,
        )
        for head in store.table("agents", _Head, mask=False).list()
        for version in store.table("agent_versions", _Version, mask=False).list(group=head.name)
    ]
    schema = {
        "agent": pl.String(),
        "number": pl.Int64(),
        "tags": pl.List(pl.String),
        "current": pl.Boolean(),
        "created_at": pl.Datetime("us", "UTC"),
        "note": pl.String(),
        "model": pl.String(),
        "tools": pl.List(pl.String),
        "guidelines": pl.Int64(),
        "examples": pl.Int64(),
        "prompt": pl.String(),
    }
    return pl.DataFrame(rows, schema=schema, orient="row")
