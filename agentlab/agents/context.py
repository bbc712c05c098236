"""What a running agent can learn about its caller: a case under evaluation, or a person in a chat.

The values travel in the OpenTelemetry context, which tracing carries into threads and pools.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from opentelemetry import context as otel

lazy from agentlab.agents.turn import Turn

_APPROVER = otel.create_key("agentlab-approver")
_CASE = otel.create_key("agentlab-case")
_TURN = otel.create_key("agentlab-turn")


class Stopped(GeneratorExit):
    """Unwinds an agent whose answer was stopped. Like closing a generator, it is no failure."""


def under_evaluation(case_id: str | None, group: str | None = None) -> AbstractContextManager[None]:
    """Inside the block, agents retrieve no example made from this case, its group or a near copy of it."""
    return _holding(_CASE, (case_id, group))


def held_out() -> tuple[str | None, str | None] | None:
    case: Any = otel.get_value(_CASE)
    return case or None


def in_turn(turn: Turn) -> AbstractContextManager[None]:
    return _holding(_TURN, turn)


def check_stopped() -> None:
    turn: Any = otel.get_value(_TURN)
    if turn is not None and turn.state == "stopped":
        raise Stopped


def approvals(approver: Callable[[str, dict[str, Any]], bool]) -> AbstractContextManager[None]:
    """Inside the block, `approver(tool, arguments)` decides on calls that need approval. Only True allows."""
    return _holding(_APPROVER, approver)


def request_approval(tool: str, arguments: dict[str, Any], reason: str | None = None) -> bool | None:
    """Ask the approver, or else the person in the chat, whether a call may run. None if nobody is there."""
    approver: Any = otel.get_value(_APPROVER)
    if approver is not None:
        return approver(tool, arguments) is True
    turn: Any = otel.get_value(_TURN)
    return None if turn is None else bool(turn.ask(tool, arguments, reason))


@contextmanager
def _holding(key: str, value: object) -> Iterator[None]:
    token = otel.attach(otel.set_value(key, value))
    try:
        yield
    finally:
        otel.detach(token)
