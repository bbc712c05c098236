"""A chat with an agent. Its traces are its only record, and share its id as their session."""

import threading
from typing import Any

lazy import polars as pl

from agentlab import tracing
from agentlab.agents.turn import Turn
from agentlab.errors import InputError, NotFoundError
from agentlab.records.assessment import new_id
lazy from agentlab.agents.agent import Agent

SOURCE = "chat"


class Conversation:
    """Get one from `agent.conversation()`. Each message goes to the agent's version of that moment."""

    def __init__(self, agent: Agent, conversation_id: str | None = None) -> None:
        self.agent = agent
        self.conversation_id = conversation_id or f"chat-{new_id()[:12]}"
        self.turns: list[Turn] = []
        self._sending = threading.Lock()
        if conversation_id:
            found = _traces(agent, session_id=conversation_id)["trace_id"]
            self.turns = [Turn.of(trace) for trace in agent.store.get_traces(found)]
            if not self.turns:
                raise NotFoundError(
                    f"Agent {agent.name!r} has no conversation {conversation_id!r}; "
                    "see agent.conversations()."
                )

    @property
    def history(self) -> list[dict[str, str]]:
        """The turns that the agent is reminded of: those with an answer, failed ones left out."""
        return [
            {"role": role, "content": content}
            for turn in self.turns
            if turn.answer and turn.state in ("done", "stopped")
            for role, content in (("user", turn.question), ("assistant", turn.answer))
        ]

    def send(self, question: str) -> Turn:
        """Start answering in the background, and return at once. A failure ends up in `turn.error`."""
        if not isinstance(question, str) or not question.strip():
            raise InputError(f"The question is {question!r:.80}; give some text.")
        self.agent.store.check_writable()
        with self._sending:
            if self.turns and self.turns[-1].state == "running":
                raise InputError("The last question is still being answered; wait() for it or stop() it.")
            turn, history = Turn(question), self.history
            self.turns.append(turn)
        labels = tracing.labels() | {"session_id": self.conversation_id, "source": SOURCE}
        threading.Thread(target=self._answer, args=(turn, history, labels), daemon=True).start()
        return turn

    def _answer(self, turn: Turn, history: list[dict[str, str]], labels: dict[str, Any]) -> None:
        try:
            with tracing.into(self.agent.store, **labels):
                self.agent.respond(turn.question, history, turn)
        except BaseException as error:
            turn.finish("error", f"{type(error).__name__}: {error}")

    def __repr__(self) -> str:
        return f"Conversation({self.conversation_id!r}, agent={self.agent.name!r}, turns={len(self.turns)})"


def conversation_frame(agent: Agent) -> pl.DataFrame:
    return (
        _traces(agent)
        .group_by(conversation_id="session_id")
        .agg(title=pl.col("request").first(), turns=pl.len(), updated_at=pl.col("request_time").max())
        .sort("updated_at", descending=True)
    )


def _traces(agent: Agent, **more: str) -> pl.DataFrame:
    wanted = {"name": agent.name, "source": SOURCE, **more}
    where = " and ".join("{} = '{}'".format(name, text.replace("'", "''")) for name, text in wanted.items())
    return agent.store.traces(where, descending=False)
