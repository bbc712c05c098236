"""The models that a lab offers by name."""

from collections.abc import Iterator, Mapping

from agentlab.errors import InputError, NotFoundError
from agentlab.models.model import Model


class Models(Mapping[str, Model]):
    """Named models, held in this process alone.

    A lab's records refer to a model by name only. So opening someone else's lab never sends a
    request, or a key, to an endpoint of their choosing.
    """

    def __init__(self) -> None:
        self._models: dict[str, Model] = {}

    def add(self, name: str, model: Model) -> None:
        if not isinstance(name, str) or not name.strip() or not isinstance(model, Model):
            raise InputError(f"Got {name!r:.80} and a {type(model).__name__}; give a name and an `al.Model`.")
        self._models[name] = model

    def __getitem__(self, name: str) -> Model:
        if name not in self._models:
            raise NotFoundError(
                f"This process has no model named {name!r} (it has {list(self._models) or 'none'}); "
                f"call lab.add_model({name!r}, al.Model(...))."
            )
        return self._models[name]

    def get(self, name: str, default: Model | None = None) -> Model | None:  # type: ignore[override]
        return self._models.get(name, default)

    def __contains__(self, name: object) -> bool:
        return name in self._models

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        return f"Models({self._models!r})"
