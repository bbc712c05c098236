"""The tool gateway: a permission policy in front of a tool, and a record of each call."""

import copy
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, overload
lazy import asyncio

from agentlab.analysis.steps import decoded
from agentlab.errors import AgentlabError, InputError
from agentlab.operations import payloads
from agentlab.operations.hashing import Keyed
from agentlab.operations.records import DENIED, NOT_APPROVED, Approval, Permission, ToolCall
from agentlab.operations.tasks import current_task, current_task_id
from agentlab.operations.values import Fields, Texts, one_of, own, text, texts
from agentlab.records.payload import from_json, to_json
from agentlab.tracing.decorator import Arguments, Keywords, Target, parameters_of, wrap
from agentlab.tracing.live import LiveSpan, open_span
from agentlab.tracing.scope import Scope
lazy from agentlab import agents

Policy = Permission | Callable[[Keywords], Permission]
Approver = Callable[[str, Keywords], Any]


class NotPermittedError(AgentlabError, PermissionError):
    """A tool call that the gateway stopped. The tool did not run."""


@overload
def gateway[F: Callable[..., Any]](function: F, /, **options: Any) -> F: ...
@overload
def gateway[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def gateway(  # type: ignore[misc]
    function: Any = None,
    /,
    *,
    name: str | None = None,
    version: str | int | None = None,
    schema_version: str | int | None = None,
    returns: Texts = None,
    permission: Policy = "allow",
    approver: Approver | None = None,
    raw: bool = True,
    key: str | bytes | None = None,
    fields: Fields | None = None,
) -> Any:
    """Put a tool behind a permission policy, and record each call. It also works as a decorator.

    The policy holds whether or not anything is being recorded. A stopped call raises `NotPermittedError`.

    Args:
        function: Sync, async or a generator; or a `Tool`, such as one of an MCP server.
        name: The function's own by default.
        version: The tool's version.
        schema_version: The version of its parameters and result.
        returns: Fields that a successful result must have, such as `"status"` or `"bank.account"`.
        permission: `allow`, `deny` or `require_approval`, or a function that gives one of them from
            the dict of arguments.
        approver: Called as `approver(tool, arguments)`; only True approves. By default the person in
            the chat is asked, and with nobody there the call is stopped.
        raw: False leaves out the values of parameters, results and error messages.
        key: The secret for the parameters' hash; by default `AGENTLAB_HASH_KEY`, else one that lasts
            as long as the process.
        fields: Your own names and values.
    """
    rules = _Rules(
        permission if callable(permission) else one_of("permission", permission, Permission),
        approver,
        texts(returns) or (),
        raw,
        Keyed(key),
    )
    if approver is not None and not callable(approver):
        raise InputError(
            f"The approver is {approver!r:.80}; give a function of the tool's name and arguments."
        )
    template = ToolCall(
        tool="", tool_version=text(version), schema_version=text(schema_version), fields=own(fields)
    )

    def guard(function: Any, name: str | None = name) -> Any:
        if not callable(function):
            raise InputError(
                f"The tool {function!r:.80} is not callable; give a function. A name goes in `name=`."
            )
        tools = sys.modules.get("agentlab.agents.tools")  # importing it is slow, and then no Tool exists
        if tools and isinstance(function, tools.Tool):
            tool = copy.copy(function)
            tool.name = name or tool.name
            tool.function = guard(tool.function, tool.name)
            return tool
        # A bound method or another decorator shows the `span_target` of what it wraps, and must stay.
        traced = vars(function).get("span_target") if inspect.isfunction(function) else None
        if type(traced) is Target and traced.function is vars(function)["__wrapped__"]:
            function, name = traced.function, name or traced.name  # its own span would hold the raw values
        inner = getattr(function, "func", function)
        guarded = wrap(_Gateway(function, name or getattr(inner, "__name__", None), rules, template))
        if rules.permission != "allow" or rules.returns:
            guarded.versioned_settings = (rules.permission, tuple(rules.returns))  # read by `Fingerprint`
        if isinstance(function, functools.partial):  # what it has bound stays hidden from a model
            vars(guarded).update(keywords=function.keywords)
            guarded.__name__, guarded.__doc__ = guarded.span_target.name, inner.__doc__
        return guarded

    return guard if function is None else guard(function)


@dataclasses.dataclass(frozen=True, repr=False)
class _Rules:
    permission: Policy
    approver: Approver | None
    returns: Sequence[str]
    raw: bool
    hash: Keyed


class _Call(LiveSpan):
    """The span of one call, which completes its record as it ends."""

    __slots__ = ("_began", "_result", "_rules", "call")

    def __init__(self, scope: Scope, call: ToolCall, rules: _Rules, inputs: Keywords) -> None:
        self.call, self._rules, self._result = call, rules, "null"
        super().__init__(scope, call.tool, "tool", (inputs or None) if rules.raw else None, call.attributes())
        self._began = perf_counter()

    @property
    def outputs(self) -> Any:
        return from_json(self._result)

    @outputs.setter
    def outputs(self, value: Any) -> None:
        if self._record:
            self._result = to_json(value)
            self._record.outputs_json = self._result if self._rules.raw and value is not None else None

    def end(self, error: BaseException | None = None) -> None:
        call, rules = self.call, self._rules
        if not self.is_open:
            return
        if not call.stopped:
            call.latency_ms = (perf_counter() - self._began) * 1000 - (call.approval_ms or 0)
        if error is None:
            result = decoded(self.outputs)
            call.response = payloads.summary(result, values=rules.raw)
            call.error_code = payloads.reported_code(result)
            if rules.returns and call.error_code is None:
                call.missing_fields = payloads.missing(result, rules.returns)
        elif not isinstance(error, GeneratorExit):
            call.error_code = call.error_code or payloads.raised_code(error)
            if not (rules.raw or call.stopped):
                self.set_error(type(error).__name__)  # its message and stack may quote the values
                error = None
        self.set_attributes(call.attributes())
        super().end(error)


class _Gateway(Target):
    def __init__(self, function: Any, name: str | None, rules: _Rules, template: ToolCall) -> None:
        super().__init__(function, name, "tool")
        self._rules, self._template = rules, template
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        parameters = parameters_of(function).values()
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}

    def start(self, scope: Scope, args: Arguments, kwargs: Keywords) -> LiveSpan:
        call, inputs = copy.copy(self._template), self.inputs(args, kwargs)
        call.tool, call.task_id = self.name, current_task_id()
        if scope.sink is not None:
            call.parameters = payloads.parameters(inputs, values=self._rules.raw)
            call.parameters_hash = self._rules.hash(self._defaults | inputs)
        return _Call(scope, call, self._rules, inputs)

    def call(self, scope: Scope, args: Arguments, kwargs: Keywords) -> Any:
        live = None if scope.sink is None else open_span()
        call = live.call if isinstance(live, _Call) else ToolCall(tool=self.name)
        arguments, policy = self._defaults | self.inputs(args, kwargs), self._rules.permission
        call.permission = (
            one_of("permission", policy(dict(arguments)), Permission) if callable(policy) else policy
        )
        if call.permission == "deny":
            raise _stopped(call, DENIED, "its policy denies it")
        if call.permission == "allow":
            return super().call(scope, args, kwargs)

        def ask(name: str, inputs: Keywords, proceed: Callable[[], Any]) -> Any:
            if self._is_async:
                return self._ask_then(call, arguments, proceed)
            self._ask(call, arguments)
            return proceed()

        # Innermost, so that nobody is asked about a call that a replay or an injected fault answers.
        return super().call(dataclasses.replace(scope, interceptors=(ask, *scope.interceptors)), args, kwargs)

    async def _ask_then(self, call: ToolCall, arguments: Keywords, proceed: Callable[[], Any]) -> Any:
        approver, loop = self._rules.approver, asyncio.get_running_loop()
        # The answer may take minutes, so the wait is on a thread; an async approver stays on its loop.
        await asyncio.to_thread(self._ask, call, arguments, loop if approver else None)
        return await proceed()

    def _ask(self, call: ToolCall, arguments: Keywords, loop: Any = None) -> None:
        began = perf_counter()
        call.approval = "unanswered"
        try:
            call.approval = self._answer(dict(arguments), loop)
        except BaseException:
            _stopped(call, NOT_APPROVED, "asking for approval failed")
            raise
        finally:
            call.approval_ms = (perf_counter() - began) * 1000
        if call.approval == "refused":
            raise _stopped(call, NOT_APPROVED, "it needs approval, which was refused")
        if call.approval == "unanswered":
            raise _stopped(call, NOT_APPROVED, "it needs approval, and nobody was there to give it")

    def _answer(self, arguments: Keywords, loop: Any) -> Approval:
        answer = (self._rules.approver or agents.request_approval)(self.name, arguments)
        if inspect.iscoroutine(answer):
            answer = asyncio.run_coroutine_threadsafe(answer, loop).result() if loop else agents.wait(answer)
        return "approved" if answer is True else "unanswered" if answer is None else "refused"


def _stopped(call: ToolCall, code: str, why: str) -> NotPermittedError:
    call.stopped, call.error_code = True, code
    message = f"The call to {call.tool} did not run: {why}."
    if ticket := current_task():
        ticket.note_refusal(message)
    return NotPermittedError(message)
