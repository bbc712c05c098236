"""The goal and the style, which a person edits beside the guidelines."""

from agentlab.agents import Agent
from agentlab.errors import InputError
from agentlab.tuning.records import Ledger, Settings, typed

PARTS = {"goal": "instructions", "style": "style"}
"""Each part's field in the agent's configuration."""


class Instructions:
    """An edit is saved at once, and reaches the agent with the next update."""

    def __init__(self, ledger: Ledger, agent: Agent) -> None:
        self._ledger, self._agent = ledger, agent

    @property
    def goal(self) -> str:
        """What the agent is to do: the `instructions` of `lab.agent`, unless they were edited here."""
        return self._texts(self._ledger.settings)["goal"]

    @property
    def style(self) -> str:
        """How the agent is to answer."""
        return self._texts(self._ledger.settings)["style"]

    @property
    def locked(self) -> list[str]:
        """`goal`, `style`, or passages of either."""
        return self._locks(self._ledger.settings)

    @property
    def locked_texts(self) -> list[str]:
        texts = self._texts(self._ledger.settings)
        return [text for lock in self.locked if (text := texts.get(lock, lock))]

    def edit(self, *, goal: str | None = None, style: str | None = None) -> None:
        """Change either part. An edit that touches what is locked is refused."""
        given = {"goal": goal, "style": style}
        with self._ledger.changing_settings() as settings:
            before = self._texts(settings)
            new = {part: typed(part, text) or "" for part, text in given.items() if text is not None}
            after = before | {part: text for part, text in new.items() if text != before[part].strip()}
            for lock in self._locks(settings):
                if after[lock] != before[lock] if lock in PARTS else not _within(lock, after):
                    raise InputError(f"This edit changes {lock!r:.200}, which is locked; unlock it first.")
            config = self._agent.config
            settings.edits = {
                part: text for part, text in after.items() if text != getattr(config, PARTS[part])
            }

    def lock(self, part: str) -> None:
        """Protect `goal`, `style` or a passage from edits. A guideline that opposes it is flagged."""
        with self._ledger.changing_settings() as settings:
            part = typed("passage", part) or ""
            if not part or not (part in PARTS or _within(part, self._texts(settings))):
                raise InputError(
                    f"{part!r:.200} is not in the instructions; give 'goal', 'style' or an exact passage."
                )
            settings.locked = list(dict.fromkeys([*settings.locked, part]))

    def unlock(self, part: str) -> None:
        with self._ledger.changing_settings() as settings:
            if (part := str(part).strip()) not in settings.locked:
                raise InputError(f"{part!r:.200} is not locked; the locks are {self._locks(settings)}.")
            settings.locked.remove(part)

    def __repr__(self) -> str:
        return f"Instructions(goal={self.goal!r}, style={self.style!r}, locked={self.locked})"

    def _texts(self, settings: Settings) -> dict[str, str]:
        config = self._agent.config
        return {part: getattr(config, field) for part, field in PARTS.items()} | settings.edits

    def _locks(self, settings: Settings) -> list[str]:
        # New instructions in the code can take a passage away.
        texts = self._texts(settings)
        return [lock for lock in settings.locked if lock in PARTS or _within(lock, texts)]


def _within(passage: str, texts: dict[str, str]) -> bool:
    return any(passage in text for text in texts.values())
