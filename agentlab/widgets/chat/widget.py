"""The `Chat` widget."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentlab.agents import Agent, Turn
from agentlab.agents.registry import Agents
from agentlab.errors import InputError
from agentlab.store import open_stores
from agentlab.widgets.base import Language, static
from agentlab.widgets.base.values import preview
from agentlab.widgets.chat.turns import turn_view
from agentlab.widgets.explorer.browsing import Browsing
lazy from agentlab.lab import Lab

FEEDBACK = "helpful"
"""The name under which thumbs are saved."""

_PAUSE = 0.05  # seconds between updates; Jupyter drops messages that come much faster
_CONVERSATIONS = 100


class Chat(Browsing):
    """Talk to an agent and watch it work. Every turn is a trace in the agent's lab.

    Args:
        agent: From `lab.agent(...)`, or any callable that takes the question.
        lab: Where a plain callable's traces go. It is needed only if several labs are open.
        conversation_id: An earlier conversation to go on with; see `agent.conversations()`.
        author: Whose thumbs they are; the system's user name by default.
        language: `"en"` or `"zh"`; by default the browser's.

    Attributes:
        conversation: The conversation on show.
    """

    _script = Path(__file__).with_name("chat.js")

    def __init__(
        self,
        agent: Callable[..., Any],
        lab: Lab | None = None,
        *,
        conversation_id: str | None = None,
        author: str | None = None,
        language: Language | None = None,
    ) -> None:
        self.agent = agent = agent if isinstance(agent, Agent) else _registered(agent, lab)
        self.conversation = agent.conversation(conversation_id)
        super().__init__(agent.store, author=author, language=language)

    def ask(self, question: str) -> Turn:
        """Ask as if the question had been typed. It returns at once; `turn.wait()` waits for the answer."""
        with self._guard:
            turn = self.conversation.send(question)
            self._publish()
        threading.Thread(target=self._follow, args=(turn,), name="agentlab-chat", daemon=True).start()
        return turn

    def _follow(self, turn: Turn) -> None:
        sent = None
        for _event in turn:
            progress = (turn.answer, turn.steps, turn.approval)
            if turn.state != "running":
                break
            if progress != sent:
                sent, started = progress, time.thread_time()
                with self._guard:
                    if turn.approval:  # a view that opens later must be able to answer
                        self._publish()
                    if self.conversation.turns[-1:] == [turn]:
                        self._emit("turn", turn_view(turn, self._values))
                # A long answer takes longer to render, and must leave the agent most of the processor.
                time.sleep(max(_PAUSE, 4 * (time.thread_time() - started)))
        self._publish()

    def _snapshot(self) -> dict[str, Any]:
        config, turns = self.agent.config, self.conversation.turns
        labels = self._store.assessments.of_traces(turn.trace_id for turn in turns if turn.trace_id)
        votes = {each.trace_id: each.value for each in labels if self._is_own(each, FEEDBACK)}
        return {
            "id": self.conversation.conversation_id,
            "name": config.name,
            "description": config.description,
            "greeting": config.greeting,
            "suggestions": config.suggested_questions,
            "turns": [
                turn_view(turn, self._values) | {"vote": votes.get(turn.trace_id or "")} for turn in turns
            ],
        }

    def _on_send(self, question: str) -> None:
        self.ask(question)

    def _on_stop(self) -> None:
        for turn in self.conversation.turns[-1:]:
            turn.stop()

    def _on_approve(self, approval_id: int, approved: bool) -> None:
        self.conversation.turns[-1].approve(approved, approval_id)
        self._publish()

    def _on_thumb(self, trace_id: str, value: bool | None) -> None:
        self._vote(trace_id, FEEDBACK, value)
        self._publish()

    def _on_refresh(self) -> None:
        self._publish()

    def _on_step(self, step_id: str) -> dict[str, Any]:
        steps = {step.step_id: step for turn in self.conversation.turns for step in turn.steps}
        payloads = {"inputs": steps[step_id].inputs, "outputs": steps[step_id].outputs}
        return {name: None if value is None else self._values.show(value) for name, value in payloads.items()}

    def _on_conversations(self) -> list[dict[str, Any]]:
        rows = self.agent.conversations().head(_CONVERSATIONS).to_dicts()
        return [row | {"title": preview(row["title"] or "", 120)} for row in rows]

    def _on_open_conversation(self, conversation_id: str | None) -> None:
        self.conversation = self.agent.conversation(conversation_id)
        self._publish()

    def _static(self) -> str:
        config, you = self.agent.config, self._t("You", "你")
        lines = [(config.name, config.greeting or None)]
        for turn in self.conversation.turns:
            lines += [(you, turn.question), (config.name, turn.answer or turn.error)]
        suggested = [] if self.conversation.turns else [[question] for question in config.suggested_questions]
        return (
            static.heading(config.name, config.description)
            + static.facts(lines)
            + static.table([self._t("Suggested questions", "推荐问题")], suggested)
        )

    def __repr__(self) -> str:
        return f"Chat({self.agent.name!r}, turns={len(self.conversation.turns)})"


def _registered(function: Callable[..., Any], lab: Lab | None) -> Agent:
    if not callable(function):
        raise InputError(
            f"The agent is {function!r:.80}; give a function of the question, or `lab.agent(...)`."
        )
    stores = {store.path: store for store in ([lab.store] if lab else open_stores()) if not store.read_only}
    if len(stores) != 1:
        raise InputError("Say which lab, open for writing, is to keep the traces: `Chat(function, lab)`.")
    # The brackets keep it from becoming a new version of a `lab.agent` that has the function's name.
    name = f"{getattr(function, '__name__', type(function).__name__)}()"
    return Agents(*stores.values()).declare(name, function, None, ())
