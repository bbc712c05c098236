"""Calls any agent or tool, sync, async or a generator, and blocks until it is done."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, closing, nullcontext
from typing import Any

from agentlab import tracing
from agentlab.agents.config import AgentConfig, History
from agentlab.agents.context import check_stopped
from agentlab.errors import InputError
from agentlab.models import Delta
from agentlab.tracing.decorator import parameters_of

OnText = Callable[[str], object] | None

_loops: dict[tuple[int, int], asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()
_depth = contextvars.ContextVar("agentlab_loop_depth", default=0)


def call_agent(
    agent: Callable[..., Any],
    question: str,
    history: History = (),
    *,
    agent_config: AgentConfig | None = None,
    on_text: OnText = None,
) -> Any:
    """Return an agent's answer. It is given `history` and `agent_config` only if it names them."""
    offered = {"history": [dict(turn) for turn in history], "agent_config": agent_config}
    parameters = parameters_of(agent)
    given = {name: value for name, value in offered.items() if name in parameters and value is not None}
    wanted = parameters.get("agent_config")
    if wanted and agent_config is None and wanted.default is wanted.empty:
        raise InputError("This agent takes `agent_config`; give it one with lab.agent(name, function).")
    return resolve(agent(question, **given), on_text)


def resolve(result: Any, on_text: OnText = None) -> Any:
    """Await an awaitable and drain an iterator. Pieces of text are joined, and other pieces listed."""
    if inspect.isawaitable(result):
        result = wait(result)
    pieces: list[Any] = []

    def keep(piece: Any) -> None:
        check_stopped()
        piece = piece.text if isinstance(piece, Delta) else piece
        if piece is not None:
            pieces.append(piece)
        if on_text and piece and isinstance(piece, str):
            on_text(piece)

    async def drain() -> None:
        async with aclosing(result) if isinstance(result, AsyncGenerator) else nullcontext():
            async for piece in result:
                keep(piece)

    if isinstance(result, AsyncIterator):
        wait(drain())
    elif isinstance(result, Iterator):
        with closing(result) if isinstance(result, Generator) else nullcontext():
            for piece in result:
                keep(piece)
    else:
        return result
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


def wait[T](awaitable: Awaitable[T]) -> T:
    """Block until an awaitable is done, whether or not this thread has a running event loop.

    Everything runs on one lasting background loop, because async clients and locks belong to the
    loop that first used them. Work that such a task itself blocks on goes to a second loop.
    """
    depth = _depth.get()

    async def run() -> tuple[Any, BaseException | None]:
        _depth.set(depth + 1)
        try:
            return await awaitable, None
        except BaseException as error:  # SystemExit would otherwise end the shared loop
            return None, error

    future = tracing.in_context(asyncio.run_coroutine_threadsafe)(run(), _loop(depth))
    try:
        while not concurrent.futures.wait([future], timeout=0.05).done:
            check_stopped()
    finally:
        future.cancel()
    value: T
    value, error = future.result()
    if error is not None:
        raise error
    return value


def _loop(depth: int) -> asyncio.AbstractEventLoop:
    key = (os.getpid(), depth)
    with _starting:
        if key not in _loops:
            _loops[key] = asyncio.new_event_loop()
            thread = threading.Thread(target=_loops[key].run_forever, name="agentlab-async", daemon=True)
            contextvars.Context().run(thread.start)  # or it would stay in its first caller's recording
        return _loops[key]
