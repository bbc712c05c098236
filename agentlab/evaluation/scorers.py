"""The ready-made scorers: `al.scorers`. Those here are code; the judges are re-exported.

Each call makes a scorer. One whose argument is left out reads it from the case, and does not apply
to a case that has none.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

lazy import jsonschema
lazy from referencing import Registry

from agentlab.errors import InputError
from agentlab.evaluation.case import INJECTED, Case
from agentlab.evaluation.judges import *  # noqa: F403
from agentlab.evaluation.score import Score
from agentlab.evaluation.scoring import HASHED, Scorer
from agentlab.privacy import is_hash
from agentlab.records.payload import parse_json, to_json
from agentlab.records.span import Span
from agentlab.records.trace import Trace

_FENCED = re.compile(r"\s*```(?:json)?\s*\n(.*)\n\s*```\s*", re.DOTALL | re.IGNORECASE)


def not_empty(*, name: str = "not_empty") -> Scorer:
    """The answer has more than white space."""
    return _made(lambda answer: bool(answer.strip()), name, not_empty)


def no_error(*, name: str = "no_error") -> Scorer:
    """No step of the trace failed, apart from the faults that the case injected."""

    def score(trace: Trace) -> Score:
        failed = [s for s in trace.spans if s.state == "ERROR" and INJECTED not in s.attributes]
        return _verdict([f"{span.name} failed: {span.error}" for span in failed])

    return _made(score, name, no_error)


def exact(*, ignore_case: bool = False, name: str = "exact") -> Scorer:
    """The answer is the expected one, apart from white space at its ends."""

    def score(answer: str, expected: str) -> bool:
        return _folded(answer, ignore_case).strip() == _folded(expected, ignore_case).strip()

    return _made(score, name, exact, ignore_case)


def contains(*texts: str | Sequence[str], ignore_case: bool = True, name: str = "contains") -> Scorer:
    """The answer holds all of these texts. Without any: the case's facts, else its expected answer."""
    given = _names(texts)

    def score(answer: str, case: Case, expected: str | None) -> Score:
        wanted = given or case.facts or ([expected] if expected else [])
        found = _folded(answer, ignore_case)
        missing = [f"{text!r} is missing." for text in wanted if _folded(text, ignore_case) not in found]
        return _verdict(missing, applies=bool(wanted))

    return _made(score, name, contains, given, ignore_case)


def regex(pattern: str | re.Pattern[str], *, name: str = "regex") -> Scorer:
    """The pattern matches somewhere in the answer."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}.") from None
    return _made(lambda answer: bool(compiled.search(answer)), name, regex, compiled.pattern, compiled.flags)


def json_schema(schema: Mapping[str, Any] | None = None, *, name: str = "json_schema") -> Scorer:
    """The answer is JSON that fits the schema. A Markdown code fence around it is allowed."""
    schema = dict(schema or {})
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InputError(f"That is not a JSON schema: {error.message}.") from None
    validator = kind(schema, registry=Registry())  # the default registry would fetch a remote `$ref`

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    def score(answer: str) -> Score:
        fenced = _FENCED.fullmatch(answer)
        try:
            value = json.loads(fenced[1] if fenced else answer, parse_constant=refuse)
        except ValueError as error:
            return Score(False, f"Not JSON: {error}.")
        return _verdict([f"{error.json_path}: {error.message}." for error in validator.iter_errors(value)])

    return _made(score, name, json_schema, schema)


def max_latency(*, ms: float, name: str = "max_latency") -> Scorer:
    """The trace took at most this many milliseconds."""
    return _made(lambda trace: _within(trace.duration_ms, ms, "ms"), name, max_latency, float(ms))


def max_tokens(limit: int, *, name: str = "max_tokens") -> Scorer:
    """The trace used at most this many tokens, input and output together."""
    return _made(lambda trace: _within(trace.tokens, limit, "tokens"), name, max_tokens, int(limit))


def tools_required(*tools: str | Sequence[str], name: str = "tools_required") -> Scorer:
    """Each of these tools was called. Without any: the case's `required_tools`."""
    given = _names(tools)

    def score(trace: Trace, case: Case) -> Score:
        wanted, called = given or case.required_tools, {span.name for span in _calls(trace)}
        return _verdict(
            [f"{tool} was not called." for tool in wanted if tool not in called], applies=bool(wanted)
        )

    return _made(score, name, tools_required, given)


def tools_forbidden(*tools: str | Sequence[str], name: str = "tools_forbidden") -> Scorer:
    """None of these tools was called, not even in vain. Without any: the case's `forbidden_tools`."""
    given = _names(tools)

    def score(trace: Trace, case: Case) -> Score:
        banned, called = given or case.forbidden_tools, {span.name for span in _calls(trace)}
        return _verdict([f"{tool} was called." for tool in banned if tool in called], applies=bool(banned))

    return _made(score, name, tools_forbidden, given)


def tools_in_order(*tools: str | Sequence[str], name: str = "tools_in_order") -> Scorer:
    """These tools were called in this order, others aside. Without any: the case's `tool_order`."""
    given = _names(tools)

    def score(trace: Trace, case: Case) -> Score:
        wanted, called = given or case.tool_order, [span.name for span in _calls(trace)]
        remaining = iter(called)
        in_order = all(tool in remaining for tool in wanted)
        return _verdict([] if in_order else [f"The calls were {called}, not {wanted}."], applies=bool(wanted))

    return _made(score, name, tools_in_order, given)


def tool_arguments(
    calls: Mapping[str, Mapping[str, Any]] | None = None, *, name: str = "tool_arguments"
) -> Scorer:
    """Each tool was called at least once with these arguments. Without any: the case's `tool_arguments`."""
    given = parse_json(to_json(calls or {}))
    if not isinstance(given, dict) or not all(isinstance(arguments, dict) for arguments in given.values()):
        raise InputError(f"The calls are {calls!r:.80}; give them like {{'price': {{'disk_id': 'd-1'}}}}.")

    def score(trace: Trace, case: Case) -> Score:
        wanted, faults = given or case.tool_arguments, []
        for tool, arguments in wanted.items():
            spans = [span for span in _calls(trace) if span.name == tool]
            if any(isinstance(span.inputs, str) and is_hash(span.inputs) for span in spans):
                return Score(error=HASHED)
            made = [_arguments(span) for span in spans]
            if not any(
                all(key in call and _same(call[key], arguments[key]) for key in arguments) for call in made
            ):
                faults.append(
                    f"{tool} was not called with {to_json(arguments)}; its calls had {to_json(made)}."
                )
        return _verdict(faults, applies=bool(wanted))

    return _made(score, name, tool_arguments, given)


def _made(function: Callable[..., Any], name: str, factory: Callable[..., Scorer], *settings: Any) -> Scorer:
    description = (factory.__doc__ or "").partition("\n")[0]
    return Scorer(
        function, name=name, kind="boolean", description=description, content=[factory.__name__, *settings]
    )


def _verdict(faults: list[str], *, applies: bool = True) -> Score:
    return Score(not faults, " ".join(faults) or None) if applies else Score(reason="The case asks for none.")


def _within(used: float | None, limit: float, unit: str) -> Score:
    if used is None:
        return Score(error=f"The trace does not say how many {unit} it took.")
    return Score(used <= limit, f"{used:,.0f} {unit} of {limit:,g}.")


def _folded(text: str, ignore_case: bool) -> str:
    text = unicodedata.normalize("NFC", text)
    return text.casefold() if ignore_case else text


def _names(given: Sequence[str | Sequence[str]]) -> list[str]:
    return [name for item in given for name in ([item] if isinstance(item, str) else item)]


def _calls(trace: Trace) -> list[Span]:
    """Tool calls in the order made. A retriever or another agent is a tool to the one that calls it."""
    return [
        s
        for s in trace.spans
        if s.kind in ("tool", "retriever") or (s.kind == "agent" and s is not trace.root)
    ]


def _arguments(span: Span) -> dict[str, Any]:
    inputs = parse_json(span.inputs) if isinstance(span.inputs, str) else span.inputs
    return inputs if isinstance(inputs, dict) else {}


def _same(left: Any, right: Any) -> bool:
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)
