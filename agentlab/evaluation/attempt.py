"""Putting one case to an agent. Nothing here needs the lab, so it can run on any worker."""

import contextvars
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from agentlab import tracing
from agentlab.agents import Agent, call_agent, under_evaluation
from agentlab.errors import InputError
from agentlab.evaluation.case import INJECTED, Case, Fault, as_text
from agentlab.evaluation.scoring import describe
from agentlab.evaluation.workspace import Workspace
from agentlab.records.assessment import new_id
from agentlab.records.messages import as_messages
from agentlab.records.payload import clean_text, from_json, to_json
from agentlab.records.readable import response_text
from agentlab.records.span import Span


class InjectedError(RuntimeError):
    """What a tool raises when a case's fault has an `error`."""


class Request(msgspec.Struct):
    """A case, the labels for its trace, and the seconds that it may take."""

    case: Case
    labels: dict[str, Any]
    timeout: float | None = None


class Attempt(msgspec.Struct):
    """What came of it. The first span is the root of the answer's trace."""

    spans: list[Span]
    answer: str | None = None
    error: str | None = None
    files: dict[str, bytes] = {}


def attempt(agent: Callable[..., Any], request: Request, folder: Path | None = None) -> Attempt:
    """Run the case. A crash or a timeout is part of the result; only an interrupt is raised."""
    started = time.time_ns()
    workspace = Workspace(folder)
    spans: dict[str, Span] = {}
    outcome: list[tuple[str | None, BaseException | None]] = []

    def work() -> None:
        workspace.activate()
        try:
            outcome.append((_answer(agent, request, spans), None))
        except BaseException as error:
            outcome.append((None, error))

    if request.timeout is None:
        contextvars.copy_context().run(work)
    else:
        # A thread cannot be stopped, so a late one is left behind.
        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
        thread.start()
        thread.join(request.timeout)
    answer, raised = outcome[0] if outcome else (None, timed_out(request))
    if isinstance(raised, KeyboardInterrupt):
        raise raised
    files: dict[str, bytes] = {}
    try:
        files = workspace.collect()
    except (InputError, OSError) as error:
        raised = raised or error
    message = describe(raised) if raised else None
    if not spans:
        return replace(failed(request, message, started), answer=answer, files=files)
    ordered = sorted(list(spans.values()), key=lambda span: (span.parent_id is not None, span.start_ns))  # noqa: C414
    return Attempt([_closed(span, message) for span in ordered], answer, message, files)


def timed_out(request: Request) -> TimeoutError:
    return TimeoutError(f"The agent gave no answer within {request.timeout:g} s.")


def failed(request: Request, error: str | None, started_ns: int) -> Attempt:
    """An attempt that left no spans of its own."""
    root = Span(
        trace_id=new_id(),
        span_id=new_id()[:16],
        name="agent",
        kind="agent",
        state="IN_PROGRESS",
        start_ns=started_ns,
        inputs_json=to_json(_inputs(request.case)),
        **request.labels,
    )
    return Attempt([_closed(root, error)], error=error)


def _closed(span: Span, error: str | None) -> Span:
    if span.state != "IN_PROGRESS":
        return span
    return replace(span, state="ERROR" if error else "OK", error=error, end_ns=time.time_ns())


def _inputs(case: Case) -> dict[str, Any]:
    return {"question": case.question} | ({"history": case.history} if case.history else {})


def _answer(agent: Callable[..., Any], request: Request, spans: dict[str, Span]) -> str | None:
    """Call the agent, keeping `spans` up to date, so that a timeout shows where it was stuck."""
    case = request.case

    def keep(span: Span) -> None:
        spans[span.span_id] = span

    captured: list[Span] = []
    try:
        with ExitStack() as stack:
            captured = stack.enter_context(tracing.capture(**request.labels))
            stack.enter_context(under_evaluation(case.case_id, case.cluster))
            if request.timeout is not None:
                stack.enter_context(tracing.listen(keep))
            if case.faults:
                stack.enter_context(tracing.intercept_tools(_injector(case.faults)))
            if getattr(agent, "span_kind", None) == "agent":
                return _text(call_agent(agent, case.question, case.history))
            with tracing.span(name_of(agent), kind="agent", inputs=_inputs(case)) as root:
                root.outputs = answer = call_agent(agent, case.question, case.history)
            return _text(answer)
    finally:
        spans.update((span.span_id, span) for span in captured[:])


def _text(answer: Any) -> str | None:
    """A framework's chat message or state is read as its text; other values stay whole, as JSON."""
    if isinstance(answer, str):
        return clean_text(answer)
    plain = from_json(to_json(answer))
    return response_text(plain) if as_messages(plain) else as_text(answer)


def name_of(agent: Callable[..., Any]) -> str:
    name = agent.name if isinstance(agent, Agent) else getattr(agent, "__name__", type(agent).__name__)
    return "agent" if name == "<lambda>" else str(name)


def _injector(faults: Sequence[Fault]) -> Callable[[str, dict[str, Any], Callable[[], Any]], Any]:
    used: Counter[int] = Counter()
    lock = threading.Lock()

    def intercept(name: str, arguments: dict[str, Any], proceed: Callable[[], Any]) -> Any:
        with lock:
            due = [at for at, fault in enumerate(faults) if fault.tool == name and used[at] != fault.times]
            used.update(due[:1])
        if not due:
            return proceed()
        tracing.current_span().set_attribute(INJECTED, True)
        fault = faults[due[0]]
        if fault.error is not None:
            raise InjectedError(fault.error)
        return msgspec.to_builtins(fault.result)  # a copy, which the agent may change

    return intercept
