"""The `Scorers` widget."""

from pathlib import Path
from typing import Any

import polars as pl

from agentlab.errors import AgentlabError, InputError
from agentlab.evaluation.online import KINDS, SavedScorer, presence
from agentlab.records.assessment import MAX_NAME, check_name
from agentlab.widgets.base import Language, Widget, in_background, static
from agentlab.widgets.scorers.cards import WORDS, activity, card
lazy from agentlab.lab import Lab


class Scorers(Widget):
    """A lab's saved scorers, as cards to create, edit, switch and delete. Each says whether it is being run.

    Args:
        lab: The lab. Its judges are offered the models given to `lab.add_model`.
        language: `"en"` or `"zh"`; by default the browser's.
    """

    _script = Path(__file__).with_name("scorers.js")

    def __init__(self, lab: Lab, *, language: Language | None = None) -> None:
        if not hasattr(lab, "save_scorer"):
            raise InputError(f"{type(lab).__name__} is not a lab; give `Scorers(lab)`.")
        self._lab = lab
        self._online = lab._online
        super().__init__(language=language)

    @property
    def frame(self) -> pl.DataFrame:
        """The scorers, as in `lab.scorers()`."""
        return self._lab.scorers()

    def refresh(self) -> None:
        """Read the scorers again. A widget in view does so by itself every few seconds."""
        self._publish()

    def _snapshot(self) -> dict[str, Any]:
        store, watcher = self._lab.store, self._online.watcher
        scorers, work = self._online.saved.list(), activity(store)
        lacking = {saved.name: problem for saved in scorers if (problem := self._lacks(saved))}
        here = watcher is not None and watcher.running
        others = presence.watchers(store)
        if watcher and others:
            others.pop(watcher.presence.watcher_id, None)
        own = [watcher.problems | lacking] if watcher and here else []
        watchers = None if others is None else [*own, *others.values()]
        return {
            "cards": [
                card(saved, work.get(saved.name), watchers) | {"lacking": saved.name in lacking}
                for saved in scorers
            ],
            "here": here,
            "elsewhere": None if others is None else len(others),
            "writable": not store.read_only,
            "models": list(self._lab.models),
            "kinds": {kind: (make.__doc__ or "").partition("\n")[0] for kind, make in KINDS.items()},
            "nameLimit": MAX_NAME,
        }

    def _lacks(self, saved: SavedScorer) -> str | None:
        """Why this process cannot run a scorer. Its watcher would say so only after its next round."""
        try:
            self._online.build(saved.name)
        except AgentlabError as error:
            return str(error)
        return None

    def _on_refresh(self) -> None:
        self.refresh()

    def _on_create(self, name: str, kind: str, words: str = "", **settings: Any) -> None:
        options = {WORDS[kind]: words} if kind in WORDS else {}
        settings = {key: value for key, value in settings.items() if value is not None}
        with self._lab.store.transaction():
            # Saving replaces a scorer of the same name, and filters do not tell names apart by their case.
            if check_name(name).lower() in (saved.name.lower() for saved in self._online.saved.list()):
                raise InputError(f"There is a scorer named {name!r} already; choose another name.")
            self._lab.save_scorer(kind, name=name, **settings, **options)
        self.refresh()

    def _on_edit(self, name: str, words: str | None = None, **changes: Any) -> None:
        """Only what the user changed arrives, so that other options and other people's edits stay."""
        kind = changes.get("kind") or self._online.saved.get(name).kind
        if words is not None and kind in WORDS:
            changes[WORDS[kind]] = words
        self._lab.edit_scorer(name, **changes)
        self.refresh()

    def _on_delete(self, name: str) -> None:
        self._lab.delete_scorer(name)
        self.refresh()

    def _on_matches(self, where: str) -> dict[str, int]:
        """How many of the traces so far a filter takes, of those that a watcher looks at."""
        matching, everything = (self._lab.store.traces(each)["run_id"].null_count() for each in (where, None))
        return {"matching": matching, "total": everything}

    @in_background
    def _on_watch(self, wanted: bool) -> None:
        if wanted:
            self._lab.watch()
        else:
            self._online.stop()  # waits for the calls under way
        self.refresh()

    def _static(self) -> str:
        labels = self._t(
            "Name,Type,Description,Model,Automatic scoring,Sampling rate,Filter",
            "名称,类型,描述,模型,自动评分,采样率,筛选条件",
        )
        switch = {True: self._t("On", "开"), False: self._t("Off", "关")}
        rows = [
            (s.name, s.kind, s.description, s.model, switch[s.enabled], f"{s.sample_rate * 100:g}%", s.where)
            for s in self._online.saved.list()
        ]
        return static.heading(self._t("Scorers", "评分器"), str(len(rows))) + static.table(
            labels.split(","), rows
        )

    def __repr__(self) -> str:
        return f"Scorers(total={len(self._online.saved.list())})"
