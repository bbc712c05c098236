"""Running an agent again on a trace's recorded tool results."""

import builtins
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from agentlab import tracing
from agentlab.agents import Agent, HaltError, call_agent
from agentlab.analysis.shown import Shown
from agentlab.analysis.steps import CALLS, canonical, conversation, shorten
from agentlab.analysis.tracediff import TraceDiff
from agentlab.errors import AgentlabError, InputError
from agentlab.privacy import mask_credential_leaf
from agentlab.records.payload import from_json, map_json, to_json
from agentlab.records.span import Span
from agentlab.records.trace import Trace
from agentlab.tracing.decorator import interceptable
lazy from agentlab.reports.blocks import Block

_ADVICE = 'Only a function under @al.trace(kind="tool") can be replaced with its recording, by its name.'


class Replay(Shown):
    """What an agent did with recorded tool results. Nothing of it is stored.

    Attributes:
        error: Why the agent crashed, if it did.
        diff: Its steps against the recorded ones.
    """

    def __init__(self, recorded: Trace, trace: Trace, answer: Any) -> None:
        self.trace, self.answer, self.error = trace, answer, trace.root.error
        self.diff = TraceDiff(recorded, trace, ("recorded", "replay"))

    def _blocks(self) -> list[Block]:
        return self.diff._blocks()


class ReplayError(HaltError):
    """A call that cannot be answered from the trace. `replay` shows how far the agent got, if it ran."""

    replay: Replay | None = None


class _Call(NamedTuple):
    name: str
    arguments: str

    def __str__(self) -> str:
        return f"{self.name}({shorten(self.arguments, 200)})"


class _Recording:
    """Gives out each recorded result once, to a call with the same name and arguments."""

    def __init__(self, trace: Trace) -> None:
        self._restore = trace.store.files.restore if trace.store else str
        self._results: defaultdict[_Call, deque[Span]] = defaultdict(deque)
        for span in _calls(trace):
            if span.state != "IN_PROGRESS":
                self._results[_call(span.name, self._restore(span.inputs_json or "null"))].append(span)
        self.asked: Counter[str] = Counter()
        self.missing: ReplayError | None = None

    def __call__(self, name: str, arguments: Any, proceed: Callable[[], Any]) -> Any:
        call = _call(name, to_json(arguments))
        self.asked[name] += 1
        try:
            span = self._results[call].popleft()
        except IndexError:
            left = [str(other) for other, spans in self._results.items() if spans and other.name == name]
            error = ReplayError(
                f"The trace has no result left for {call}, so the tool was not called. "
                f"Its unused calls of {name} are: {'; '.join(left[:5]) or 'none'}."
            )
            self.missing = self.missing or error
            raise error from None
        if span.state == "ERROR" and span.outputs_json is None:
            raise _exception(span.error or "")
        return from_json(self._restore(span.outputs_json or "null"))


def replay(recorded: Trace, agent: Callable[..., Any], removed: Iterable[str] = ()) -> Replay:
    """Put the trace's questions to the agent. See `Lab.replay`."""
    if not callable(agent):
        raise InputError(f"The agent is {agent!r:.80}; give a callable, such as one from `lab.agent`.")
    earlier, later = conversation(recorded)
    questions = [message.content for message in later if message.role == "user"]
    if not questions:
        raise InputError(f"Trace {recorded.trace_id} has no request to replay.")
    _check_tools(recorded, agent, {removed} if isinstance(removed, str) else set(removed))
    history = [{"role": message.role, "content": message.content} for message in earlier]
    recording, answer = _Recording(recorded), None

    def talk(question: str) -> Any:
        for asked in (question, *questions[1:]):
            reply = call_agent(agent, asked, history)
            history.extend([{"role": "user", "content": asked}, {"role": "assistant", "content": reply}])
        return reply

    own_root = len(questions) == 1 and (isinstance(agent, Agent) or hasattr(agent, "span_kind"))
    with tracing.capture() as spans, tracing.intercept_tools(recording):
        try:
            answer = (talk if own_root else tracing.trace(talk, name=recorded.name, kind="agent"))(
                questions[0]
            )
        except Exception as crash:
            # The agent's own crash is a result, and may be the very failure to reproduce.
            if isinstance(crash, AgentlabError) and not isinstance(crash, HaltError):
                raise
    result = Replay(recorded, Trace(spans), answer)
    # Checked here as well, because an agent may swallow the error and answer anyway.
    if error := recording.missing or _ran_live(result.trace, recording.asked):
        error.replay = result
        raise error
    return result


def _calls(trace: Trace) -> list[Span]:
    """The calls of tools. Of a framework's span and ours for one call, the inner one counts."""
    calls = [span for span in trace.spans if span.kind in CALLS]
    wrappers = {(span.parent_id, span.name) for span in calls}
    return [span for span in calls if (span.span_id, span.name) not in wrappers]


def _check_tools(recorded: Trace, agent: Callable[..., Any], removed: set[str]) -> None:
    """Refuse, before anything runs, a trace with a tool that the agent would call for real."""
    if isinstance(agent, Agent) and not agent.config.code:  # the ready-made agent has no other kind
        return
    safe = interceptable | removed
    live, covered = [], set[str | None]()
    for span, _, _ in recorded.walk():
        if span.parent_id in covered or (span.kind in CALLS and span.name in safe):
            covered.add(span.span_id)  # what a replaced tool would have called does not run either
        elif span.kind in CALLS:
            live.append(span.name)
    if live:
        names = list(dict.fromkeys(live))
        raise ReplayError(
            f"Nothing was run, as {', '.join(names)} would be called for real. {_ADVICE} If the agent no "
            f"longer has such a tool, say so with `removed={names}`."
        )


def _call(name: str, arguments_json: str) -> _Call:
    # Stored arguments have their credentials masked.
    return _Call(name, canonical(from_json(map_json(arguments_json, mask_credential_leaf)) or None))


def _exception(error: str) -> Exception:
    """The recorded failure again. Only a built-in class comes back as itself; others keep their name."""
    name, _, message = error.partition(": ")
    if not name.isidentifier():
        return RuntimeError(error)
    kind = getattr(builtins, name, None)
    base = kind if isinstance(kind, type) and issubclass(kind, Exception) else Exception
    methods = {"__init__": Exception.__init__, "__str__": lambda _: message}
    raised: Exception = type(name, (base,), methods)(message)
    return raised


def _ran_live(trace: Trace, asked: Counter[str]) -> ReplayError | None:
    live = Counter(span.name for span in _calls(trace) if span.state == "OK") - asked
    if not live:
        return None
    return ReplayError(f"{', '.join(live)} ran live, so this is no replay. {_ADVICE}")
