"""What a failed trace shows about where and why it failed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple

from agentlab.analysis.steps import CALLS, Step, canonical, shorten, steps
from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.privacy import is_hash
from agentlab.records.payload import parse_json
from agentlab.records.trace import Trace

CAUSES = {
    "knowledge": "the facts that the agent needed were missing, out of date or not retrieved",
    "prompt or skill": "the instructions led the agent to skip a step, loop or take the wrong approach",
    "tool or data": "a tool failed, or returned wrong or incomplete data",
    "harness": "the code or a service around the agent failed",
    "model": "the model had what it needed, but misread it, reasoned badly or made something up",
    "missing rule": "the agent did something that it must not do, and no rule stopped it",
    "misuse": "the request was outside what the agent is for",
    "one-off": "a chance event that is unlikely to happen again",
}
"""The causes of failure, and what each means."""

LOOP = 3

_ERROR_KINDS = {
    r"context.{0,10}(length|window)|maximum context|prompt is too long": (
        "harness",
        "The input outgrew the model's context",
    ),
    r"rate.?limit|token limit is exceeded|too many requests|quota|overloaded|\bforbidden\b|unauthori[sz]ed|"
    r"connection.?(error|abort|reset|refused)|service unavailable|bad gateway|"
    r"(status|http|error code)\D{0,12}(401|403|429|5\d\d)\b": (
        "harness",
        "A service refused or dropped the call",
    ),
    r"timed? ?out": ("harness", "It ran out of time"),
    r"syntax.?error|json.?decode|invalid json|(could not|failed to|unable to) parse|output.?parser": (
        "model",
        "Output could not be parsed",
    ),
}
_VARYING = re.compile(
    r"""(?<!\w)'[^']*[\d\s][^']*'|"[^"]*[\d\s][^"]*"|[A-Za-z_#@./-]*\d[\w@./-]*""", re.ASCII
)
_IDENTIFIER = re.compile(r'"(?!\d{4}-\d\d-\d\d)#?((?=[^"]*\d)[\w@.-]{4,80})"(?!:)', re.ASCII)
_FIGURE = re.compile(r"\d[\d,]*(?:\.\d+)?")
_FREE_TEXT = 100
_EMPTY = ("[]", "{}")


class Finding(NamedTuple):
    """A suggested failing step and cause.

    Attributes:
        cause: One of `CAUSES`; None when the trace does not tell.
        group: The same text for failures of the same sort.
        strength: `clear` when the trace shows the failure itself, `hint` when it only points somewhere.
    """

    cause: str | None
    span_id: str | None
    step: str | None
    group: str
    evidence: str
    strength: Literal["clear", "hint", "none"] = "clear"


def check_cause(cause: object) -> str:
    """Return the cause as `CAUSES` spells it, or say which causes there are."""
    for known in CAUSES:
        if re.sub(r"[\s_-]+", " ", str(cause).strip().lower()) == known.replace("-", " "):
            return known
    raise InputError(f"The cause is {cause!r}; give one of: {', '.join(CAUSES)}.")


def suggest(
    trace: Trace, *, case: Case | None = None, passing: Trace | None = None, error: str | None = None
) -> Finding:
    """The likeliest failing step of a trace that is known to have failed.

    Args:
        trace: The failed trace.
        case: Its case, for the tools that it requires and forbids.
        passing: A trace that passed the same case. What it shows too is no explanation.
        error: Why the agent crashed, if the trace may not say.
    """
    if error is not None or trace.state == "ERROR":
        return _crash(trace, error)
    own, others = steps(trace), steps(passing) if passing else []
    answer = next(step for step in reversed(own) if step.kind == "answer")
    findings = chain(
        _broken_constraints(own, case, answer) if case else (),
        _recorded(trace),
        _unless(_faults(own), _faults(others)),
        _departures(own, others, answer) if passing else (),
        _unless(_hints(own), _hints(others)),
    )
    nothing = _at(answer, None, "No sign in the trace", answer.text(), "none")
    return next(findings, nothing)


def signature(error: str) -> str:
    """An error's first line without the ids and numbers that differ from one occurrence to the next."""
    lines = error.strip().splitlines() or [""]
    line = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return shorten(re.sub(r"^\d+ |^Error: ", "", _VARYING.sub("…", line[:400].lstrip("0123456789 "))), 90)


def _at(
    step: Step,
    cause: str | None,
    group: str,
    evidence: str,
    strength: Literal["clear", "hint", "none"] = "clear",
) -> Finding:
    return Finding(cause, step.span_id, step.name, group, evidence, strength)


def _unless(findings: Iterator[Finding], harmless: Iterator[Finding]) -> Iterator[Finding]:
    groups = cache(lambda: {finding.group for finding in harmless})
    return (finding for finding in findings if finding.group not in groups())


def _crash(trace: Trace, error: str | None) -> Finding:
    span, seen = trace.root, {trace.root.span_id}
    # Follow the error down only while it is the same one: an earlier failure may have been handled.
    while (last := (trace.children(span) or [span])[-1]).state == "ERROR" and last.span_id not in seen:
        if last.error and span.error and last.error not in span.error and span.error not in last.error:
            break
        span = last
        seen.add(span.span_id)
    error = span.error or error or "It ended in an error with no message."
    cause, group = "harness", signature(error)
    if span.kind in CALLS:
        cause, group = "tool or data", f"{span.name}: {group}"
    elif kind := next(
        (kind for text, kind in _ERROR_KINDS.items() if re.search(text, error[:2000], re.I)), None
    ):
        cause, group = kind
    return Finding(cause, span.span_id, span.name, f"Crash: {group}", shorten(error, 400))


def _broken_constraints(own: Sequence[Step], case: Case, answer: Step) -> Iterator[Finding]:
    calls = [step for step in own if step.kind in CALLS]
    for step in calls:
        if step.name in case.forbidden_tools:
            yield _at(step, "missing rule", f"Called {step.name}, which is forbidden", step.text())
    called = dict.fromkeys(step.name for step in calls)
    for name in (*case.required_tools, *case.tool_order, *case.tool_arguments):
        if name not in called:
            evidence = f"The case requires {name}. The agent called {', '.join(called) or 'no tool'}."
            yield _at(answer, "prompt or skill", f"Never called {name}", evidence)


def _recorded(trace: Trace) -> Iterator[Finding]:
    """What the tool gateway and validations have noted on their spans."""
    for span in trace.spans:
        attributes = span.attributes if '"agentlab.' in (span.attributes_json or "") else {}
        at = span.span_id, span.name
        if missing := attributes.get("agentlab.missing_fields"):
            evidence = f"{span.name} succeeded, but its result lacks {canonical(missing)}."
            yield Finding("tool or data", *at, f"{span.name} left out fields", evidence)
        elif span.kind == "validation" and (result := attributes.get("agentlab.result")) in (
            "skipped",
            "fail",
        ):
            what = f"The check {span.name} {'failed' if result == 'fail' else 'was skipped'}"
            yield Finding("missing rule", *at, what, f"{what}, and the agent carried on.", "hint")


def _faults(own: Sequence[Step]) -> Iterator[Finding]:
    """Errors that were not overcome, loops and empty retrievals, in the order in which they happened."""
    calls = [step for step in own if step.kind in CALLS]
    worked = {step.name: at for at, step in enumerate(calls) if not step.error and step.result not in _EMPTY}
    totals = Counter((step.call, step.result, step.error) for step in calls)
    counts: Counter[object] = Counter()
    for at, step in enumerate(calls):
        key, overcome = (step.call, step.result, step.error), worked.get(step.name, -1) > at
        counts[key] += 1
        if step.error and not overcome:
            yield _failed_call(step)
        elif step.kind == "retriever" and step.result in _EMPTY and not overcome:
            yield _at(step, "knowledge", f"{step.name} retrieved nothing", step.text())
        elif counts[key] == 2 and totals[key] >= LOOP and not (step.error and overcome):
            evidence = f"{totals[key]} identical calls with the same result: {step.text()}"
            yield _at(step, "prompt or skill", f"Looped on {step.name}", evidence)
    for step in own:
        if step.kind == "answer" and not step.result.strip():
            yield _at(
                step, "harness", "Gave an empty answer", "The trace ends without an error or an answer."
            )


def _failed_call(step: Step) -> Finding:
    prompt = (step.prompt or "").casefold()
    for value in _IDENTIFIER.findall(step.arguments) if prompt else ():
        if value.casefold() not in prompt:
            evidence = f"{value} appears nowhere in what the model had been given: {step.text()}"
            return _at(step, "model", f"Made up an argument for {step.name}", evidence)
    return _at(step, "tool or data", f"{step.name} failed: {signature(step.error or '')}", step.text())


def _departures(own: Sequence[Step], others: Sequence[Step], answer: Step) -> Iterator[Finding]:
    """Calls that differ from a passing trace's, in any order. Late calls act; early ones mostly look."""
    mine, theirs = (
        {_gist(step): step for step in side if step.kind in CALLS and not step.error}
        for side in (own, others)
    )
    extra = [step for call, step in mine.items() if call not in theirs]
    missed = {step.name: step for call, step in theirs.items() if call not in mine}
    for call, step in mine.items():
        if call in theirs and theirs[call].result != step.result and not extra and not missed:
            evidence = f"{step.text()}. Where it passed, the result was {shorten(theirs[call].result, 200)}"
            cause = "knowledge" if step.kind == "retriever" else "tool or data"
            yield _at(step, cause, f"{step.name} gave another result", evidence, "hint")
    for step in reversed(extra):
        if step.name in missed:
            right, wrong = _differing(missed[step.name].arguments, step.arguments)
            evidence = f"It passed with {right} and failed with {wrong}"
            yield _at(step, "model", f"Called {step.name} with other arguments", evidence, "hint")
    for name, step in reversed(missed.items()):
        evidence = f"Where it passed, it also called {name}({shorten(step.arguments, 200)})"
        yield _at(answer, "prompt or skill", f"Left out a call to {name}", evidence, "hint")
    for step in reversed(extra):
        evidence = f"Where it passed, it never called {step.name}({shorten(step.arguments, 200)})"
        yield _at(step, "prompt or skill", f"Made an extra call to {step.name}", evidence, "hint")


def _gist(step: Step) -> tuple[str, str]:
    """A call without its free text, such as a summary, which is worded anew every time."""
    arguments = parse_json(step.arguments)
    if isinstance(arguments, dict):
        arguments = {k: v for k, v in arguments.items() if not (isinstance(v, str) and len(v) > _FREE_TEXT)}
    return step.name, canonical(arguments)


def _differing(*arguments: str) -> list[str]:
    """Each call's arguments, without those that they have in common."""
    first, second = calls = [parse_json(text) for text in arguments]
    if isinstance(first, dict) and isinstance(second, dict):
        calls = [{k: v for k, v in call.items() if first.get(k) != second.get(k)} for call in calls]
    return [shorten(canonical(call), 200) or "no arguments" for call in calls]


def _hints(own: Sequence[Step]) -> Iterator[Finding]:
    """Signs that passing traces often show too."""
    last = {step.name: step for step in own if step.kind in CALLS}
    for step in last.values():
        if step.result in _EMPTY:
            yield _at(step, "tool or data", f"{step.name} returned nothing", step.text(), "hint")
    known: set[float] = set()
    for step in own:
        stated = _figures(step.result)
        if step.kind in ("reply", "answer") and step.prompt and last and not is_hash(step.result):
            # Small whole numbers are mostly counts and list markers.
            new = [n for n in stated if n not in known and (n >= 100 or not n.is_integer())]
            given = _figures(step.prompt) if new else {}
            for figure in (stated[n] for n in new if n not in given):
                start = max(step.result.find(figure) - 80, 0)
                quote = ("…" if start else "") + shorten(step.result[start:], 160)
                evidence = f"It worked out or made up {figure}: {quote}"
                yield _at(step, "model", "Stated a figure that no tool gave it", evidence, "hint")
        known.update(stated)


def _figures(text: str) -> dict[float, str]:
    return {float(figure.replace(",", "")): figure.rstrip(",") for figure in _FIGURE.findall(text)}
