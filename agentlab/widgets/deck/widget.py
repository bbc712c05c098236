"""The `ReviewDeck` widget."""

from pathlib import Path
from typing import Any

from agentlab.widgets.deck.reviewing import Reviewing


class ReviewDeck(Reviewing):
    """Judge an agent's answers one card at a time. G is good, B bad, S skips, U undoes and T opens the trace.

    Args:
        tuning: From `lab.tune(...)`.
        author: Whose reviews they are; the system's user name by default.
        language: `"en"` or `"zh"`; by default the browser's.
    """

    _script = Path(__file__).with_name("deck.js")

    def _snapshot(self) -> dict[str, Any]:
        return self._on_deck()

    def _static(self) -> str:
        return self._static_deck()

    def __repr__(self) -> str:
        return f"ReviewDeck({self.tuning.agent.name!r}, remaining={self.tuning.deck.remaining})"
