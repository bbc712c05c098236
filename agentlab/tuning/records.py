"""What tuning keeps in the lab, for one agent."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec

from agentlab.errors import InputError
from agentlab.evaluation.case import Case, as_text
from agentlab.memory import Similarity
from agentlab.privacy import mask_credentials
from agentlab.records.assessment import new_id
from agentlab.records.payload import clean_text
from agentlab.store import Store

Verdict = Literal["good", "bad", "skip"]
Why = Literal["varied", "uncovered", "low_confidence", "skipped", "undone"]

MAX_TEXT = 20_000


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """What one version of the agent said to a pair. `question_id` is the identity of what it was asked."""

    trace_id: str
    case_id: str
    question_id: str
    answer: str | None = None
    error: str | None = None


class Review(msgspec.Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """A person's verdict on one answer.

    Attributes:
        case: The pair as it stood, or for a trace outside the set its question with personal data masked.
        paired: Whether it was one of the pairs.
        tools: The tools that the agent called.
    """

    review_id: str = msgspec.field(default_factory=new_id)
    verdict: Verdict
    trace_id: str
    case: Case
    answer: str | None = None
    reason: str | None = None
    expected: str | None = None
    paired: bool = True
    tools: tuple[str, ...] = ()
    author: str | None = None
    created_ns: int = msgspec.field(default_factory=time.time_ns)

    @property
    def case_id(self) -> str:
        return self.case.case_id

    def __repr__(self) -> str:
        return f"Review({self.verdict!r}, question={self.case.question!r:.60}, review_id={self.review_id!r})"


class Rule(msgspec.Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """A guideline, and what has become of it.

    Attributes:
        tool: The tool whose description also gets it.
        sources: Ids of the reviews behind it.
        own: A person wrote or edited it, so it stands even if those reviews are withdrawn.
        shown: Ids of the pairs that it was drafted from, which can no longer check it.
        drafted: The text that it first had, if it was edited.
        contradicts: Guidelines that the model found it to contradict; None until the model has looked.
    """

    guideline_id: str
    text: str
    scope: str | None = None
    state: Literal["proposed", "accepted", "rejected", "deleted"] = "proposed"
    tool: str | None = None
    sources: tuple[str, ...] = ()
    own: bool = False
    shown: tuple[str, ...] = ()
    drafted: str | None = None
    contradicts: tuple[str, ...] | None = None


class Correction(msgspec.Struct, frozen=True):
    """The rows of one case before tuning changed them (none, if it added the case), and after."""

    before: list[Case]
    after: list[Case]


class Update(msgspec.Struct, frozen=True, kw_only=True):
    """An update that is in force. `corrections` holds those of the updates before it too."""

    update_id: str = msgspec.field(default_factory=new_id)
    before: int
    after: int
    dataset: str
    corrections: dict[str, Correction]
    message: str
    created_ns: int = msgspec.field(default_factory=time.time_ns)


class Round(msgspec.Struct, kw_only=True):
    """The cards dealt together, each with why it was chosen. Any review but the `earlier` takes one out."""

    cards: dict[str, Why]
    cold: bool
    basis: str
    earlier: list[str]


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    """One person's unsaved changes to the pairs. Rows are kept in files, as a dataset's are.

    Attributes:
        replacement: The rows that are to take the place of the whole set.
        edited: The rows that were added or rewritten.
        removed: Case ids.
    """

    replacement: list[str] = []
    edited: list[str] = []
    removed: list[str] = []


class Settings(msgspec.Struct, kw_only=True):
    """The rest of a tuning's state.

    Attributes:
        reserved: The clusters of cases that are kept for checking.
        edits: The goal and the style, where they were edited and are not applied yet.
        locked: `goal`, `style`, or passages of either.
    """

    dataset: str = ""
    similarity: Similarity | None = None
    reserved: list[str] = []
    edits: dict[str, str] = {}
    locked: list[str] = []


class Shelf[T]:
    """One agent's records in a table."""

    def __init__(self, store: Store, name: str, kind: type[T], agent: str, *, mask: bool = False) -> None:
        self._table, self._agent = store.table(f"tuning_{name}", kind, mask=mask), agent

    def put(self, key: str, record: T, *, trace_id: str | None = None, part: str = "") -> None:
        self._table.put(f"{self._agent}/{key}", record, group=f"{self._agent}/{part}", trace_id=trace_id)

    def get(self, key: str) -> T | None:
        return self._table.get(f"{self._agent}/{key}")

    def all(self, part: str = "") -> list[T]:
        return self._table.list(group=f"{self._agent}/{part}")

    def on(self, trace_id: str) -> list[T]:
        return self._table.list(group=f"{self._agent}/", trace_id=trace_id)

    def delete(self, key: str) -> None:
        self._table.delete(f"{self._agent}/{key}")


class Ledger:
    """Every record of one agent's tuning."""

    def __init__(self, store: Store, agent: str) -> None:
        self.store = store
        self.answers = Shelf(store, "answers", Answer, agent, mask=True)
        self.reviews = Shelf(store, "reviews", Review, agent)
        self.rules = Shelf(store, "guidelines", Rule, agent)
        self.drafted = Shelf(store, "drafted", str, agent)
        self.previews = Shelf(store, "previews", Preview, agent)
        self.rounds = Shelf(store, "rounds", Round, agent)
        self.trials = Shelf(store, "trials", str, agent)
        self.updates = Shelf(store, "updates", Update, agent)
        self._settings = Shelf(store, "settings", Settings, agent)

    @property
    def settings(self) -> Settings:
        return self._settings.get("") or Settings()

    @contextmanager
    def changing_settings(self) -> Iterator[Settings]:
        with self.store.transaction():
            settings = self.settings
            yield settings
            if settings != self.settings:
                self._settings.put("", settings)


def typed(what: str, value: object) -> str | None:
    """Something that a person typed, fit to be stored; None if it is blank."""
    text = as_text(value) or ""
    if len(text) > MAX_TEXT:
        raise InputError(
            f"The {what} has {len(text):,} characters and the limit is {MAX_TEXT:,}; shorten it."
        )
    return mask_credentials(clean_text(text)).strip() or None
