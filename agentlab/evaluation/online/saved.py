"""Scorers as a lab keeps them: settings and words, never code, an address or a key."""

import inspect
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace
lazy import polars as pl

from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation import judges
from agentlab.evaluation.judges import Judge
from agentlab.evaluation.judges.lessons import Lessons
from agentlab.evaluation.scoring import Scorer
from agentlab.memory import Example
from agentlab.models import Model
from agentlab.records.assessment import check_name
from agentlab.records.payload import from_json, to_json
from agentlab.records.span import utc
from agentlab.store import Entry, Store

CODE = "code"
KINDS: dict[str, Callable[..., Judge]] = {
    kind: getattr(judges, kind)
    for kind in dict.fromkeys(("correctness", "relevance", "safety", "guidelines", "judge", *judges.__all__))
    if kind != "Judge"
}
"""The kinds of judge. The first line of each function's docstring says what it judges."""

_SETTINGS = ("description", "model", "enabled", "sample_rate", "where")


class SavedScorer(msgspec.Struct, frozen=True, kw_only=True):
    """A scorer and its settings for online scoring.

    Attributes:
        kind: One of `KINDS`, or `code` for a function that the watching process must supply.
        model: The name under which the watching process must have added a model.
        options: The arguments of its kind, such as `prompt` or `guidelines`.
        enabled: Whether watchers run it.
        since_ns: Traces that started before this are left alone.
        lessons: What it has learnt, but for the examples, which are kept with their traces.
    """

    name: str
    kind: str
    description: str = ""
    model: str | None = None
    options: dict[str, Any] = {}
    enabled: bool = True
    sample_rate: float = 1.0
    where: str | None = None
    since_ns: int = 0
    lessons: Lessons | None = None

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("kind", *_SETTINGS[1:])}
        settings = ", ".join(f"{name}={value!r}" for name, value in shown.items() if value is not None)
        return f"SavedScorer({self.name!r}, {settings})"


class SavedScorers:
    """A lab's saved scorers. No method calls a model, so all are safe inside a transaction."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._table = store.table("scorers", SavedScorer, mask=False)
        self._examples = store.table("scorer_examples", Example, mask=False)

    def list(self) -> list[SavedScorer]:
        return self._table.list()

    def find(self, name: str) -> SavedScorer | None:
        return self._table.get(name)

    def get(self, name: str) -> SavedScorer:
        if saved := self.find(name):
            return saved
        raise NotFoundError(
            f"No scorer is saved as {name!r}; there are {[s.name for s in self.list()] or 'none'}."
        )

    def save(
        self, scorer: str | Scorer, *, name: str | None = None, since: datetime | None = None, **given: Any
    ) -> SavedScorer:
        """Save a scorer, or replace the one of its name. Settings that are not given stay as they were."""
        settings = {key: given.pop(key) for key in _SETTINGS if key in given}
        lessons = Lessons()
        if isinstance(scorer, Judge):
            kind, given, lessons = scorer.recipe[0], scorer.recipe[1] | given, scorer.lessons
        elif isinstance(scorer, Scorer):
            kind, given = CODE, {"function": scorer.name} | given
        else:
            kind = scorer
        name = check_name((kind if isinstance(scorer, str) else scorer.name) if name is None else name)
        with self._store.transaction():
            held = self.find(name)
            base = held or SavedScorer(name=name, kind=kind, description=getattr(scorer, "description", ""))
            if isinstance(scorer, Judge) and base.model is None:
                settings.setdefault("model", scorer.model.name)
            kept = replace(lessons, examples=()) if lessons.seen else None
            new = replace(base, kind=kind, options=from_json(to_json(given)), lessons=kept, **settings)
            return self._put(held, new, since, lessons.examples)

    def edit(self, name: str, *, since: datetime | None = None, **changes: Any) -> SavedScorer:
        """Change settings, the `kind`, or options of the kind. An option set to None is removed."""
        settings = {key: changes.pop(key) for key in (*_SETTINGS, "kind") if key in changes}
        with self._store.transaction():
            held = self.get(name)
            new, examples = replace(held, **settings), tuple(self._examples.list(group=name))
            if new.kind != held.kind:
                new, examples = replace(new, options={}, lessons=None), ()
            options = from_json(to_json(new.options | changes))
            new = replace(new, options={key: value for key, value in options.items() if value is not None})
            if new.lessons and (new.model, new.options) != (held.model, held.options):
                new = replace(new, lessons=replace(new.lessons, cut=None))  # it was fitted to those
            return self._put(held, new, since, examples)

    def delete(self, name: str) -> None:
        """Remove a scorer. The scores that it gave stay."""
        with self._store.transaction():
            self._put_examples(self.get(name).name, ())
            self._table.delete(name)

    def build(self, saved: SavedScorer, models: Mapping[str, Model], code: Mapping[str, Scorer]) -> Scorer:
        """The working scorer, from the models and functions of this process."""
        if saved.kind != CODE:
            examples = tuple(self._examples.list(group=saved.name))
            judge = KINDS[saved.kind](models[saved.model or ""], name=saved.name, **saved.options)
            return judge.taught(replace(saved.lessons, examples=examples)) if saved.lessons else judge
        function = saved.options["function"]
        if not (found := code.get(saved.name) or code.get(function)):
            raise NotFoundError(
                f"This process has no function named {function!r}, and a lab keeps no code; pass it in "
                "`lab.watch(scorers=[...])` or `agentlab watch --scorers`."
            )
        return found

    def frame(self) -> pl.DataFrame:
        texts = dict.fromkeys(("name", "kind", "description", "model"), pl.String)
        schema = texts | {"enabled": pl.Boolean, "sample_rate": pl.Float64, "where": pl.String}
        rows = [
            (
                *(getattr(s, column) for column in schema),
                utc(s.since_ns),
                len(s.lessons.seen) if s.lessons else 0,
            )
            for s in self.list()
        ]
        return pl.DataFrame(
            rows, {**schema, "since": pl.Datetime("us", "UTC"), "taught": pl.Int64}, orient="row"
        )

    def _put(
        self,
        held: SavedScorer | None,
        new: SavedScorer,
        since: datetime | None,
        examples: tuple[Example, ...],
    ) -> SavedScorer:
        reworded = held and (held.kind, held.options) != (new.kind, new.options)
        if held and reworded and new.description == self._checked(replace(held, description="")).description:
            new = replace(new, description="")  # it was the old judge's own, not a person's
        new = self._checked(new)
        # A wider scope starts now. Reaching back by itself could send a month of traces to a paid model.
        if since is not None:
            if not isinstance(since, datetime):
                raise InputError(f"`since` is {since!r:.80}; give a datetime.")
            new = replace(new, since_ns=round(since.timestamp() * 1e6) * 1000)
        elif held is None or _widens(held, new):
            new = replace(new, since_ns=time.time_ns())
        self._put_examples(new.name, examples)
        if new != held:
            self._table.put(new.name, new)
        return new

    def _put_examples(self, name: str, examples: tuple[Example, ...]) -> None:
        held = self._examples.list(group=name)
        if held != [*examples]:
            self._examples.delete(*(f"{name}.{example.trace_id}" for example in held))
            self._examples.put_many(Entry(f"{name}.{e.trace_id}", e, name, e.trace_id) for e in examples)

    def _checked(self, saved: SavedScorer) -> SavedScorer:
        rate = saved.sample_rate
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
            raise InputError(f"The sample rate is {rate!r}; give a share from 0 to 1, such as 0.1 for 10%.")
        if not isinstance(saved.enabled, bool) or not isinstance(saved.description, str):
            raise InputError(f"Give `enabled` as True or False and `description` as text, in {saved!r}.")
        self._store.traces(saved.where, limit=0)
        saved = replace(saved, sample_rate=float(rate), where=(saved.where or "").strip() or None)
        if saved.kind == CODE and saved.options.keys() == {"function"}:
            return replace(saved, model=None)
        if saved.kind not in KINDS:
            raise InputError(
                f"The kind is {saved.kind!r:.80}; give one of {', '.join(KINDS)}, or a function alone."
            )
        if not isinstance(saved.model, str) or not saved.model.strip():
            raise InputError(f"The model is {saved.model!r}; give the name that you pass to `lab.add_model`.")
        make = KINDS[saved.kind]
        try:
            inspect.signature(make).bind(None, **saved.options)
        except TypeError as error:
            raise InputError(f"The options do not fit a {saved.kind!r} judge: {error}.") from None
        # The model may exist only in the watcher's process. This one is never called.
        judge = make(Model(saved.model, base_url="http://localhost"), name=saved.name, **saved.options)
        return replace(saved, description=saved.description or judge.description)


def _widens(held: SavedScorer, new: SavedScorer) -> bool:
    return new.enabled > held.enabled or new.sample_rate > held.sample_rate or new.where != held.where
