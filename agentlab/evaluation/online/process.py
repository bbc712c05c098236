"""A lab's saved scorers, joined to the models and functions of this process."""

from collections.abc import Callable, Iterable
from typing import Any

from agentlab.evaluation.judges import Judge
from agentlab.evaluation.online.saved import SavedScorer, SavedScorers
from agentlab.evaluation.online.watcher import Watcher
from agentlab.evaluation.scoring import Scorer, as_scorers
from agentlab.models import Model, Models
from agentlab.store import Store


class OnlineScoring:
    """Remembers what a lab cannot keep: the function of a code scorer, and the model of a judge."""

    def __init__(self, store: Store, models: Models) -> None:
        self.saved = SavedScorers(store)
        self.watcher: Watcher | None = None
        self._store = store
        self._models = models
        self._code: dict[str, Scorer] = {}

    def save(self, scorer: str | Callable[..., Any], **settings: Any) -> SavedScorer:
        given = scorer if isinstance(scorer, str) else as_scorers([scorer])[0]
        model = settings.get("model") or getattr(given, "model", None)
        if isinstance(model, Model):
            settings["model"] = self._name_of(model)
        if not isinstance(given, str | Judge):
            self._code[settings.get("name") or given.name] = given
        return self.saved.save(given, **settings)

    def build(self, name: str) -> Scorer:
        return self.saved.build(self.saved.get(name), self._models, self._code)

    def watch(self, functions: Iterable[Callable[..., Any]], interval: float) -> Watcher:
        self._code.update({scorer.name: scorer for scorer in as_scorers(functions)})
        self.watcher = self.watcher or Watcher(self._store, self._models, self._code)
        return self.watcher.start(interval)

    def stop(self) -> None:
        if self.watcher:
            self.watcher.stop()

    def _name_of(self, model: Model) -> str:
        """The name that the model was added under. Else it is added, without displacing another."""
        names = [name for name, held in self._models.items() if held.identity == model.identity]
        free = (f"{model.name} ({n})" if n > 1 else model.name for n in range(1, len(self._models) + 2))
        name = names[0] if names else next(name for name in free if name not in self._models)
        self._models.add(name, model)
        return name
