"""A trace as the flat list of what was said and done."""

import re
from collections import deque
from typing import Any, NamedTuple

import msgspec

from agentlab.records.messages import Message, as_messages
from agentlab.records.payload import from_json, parse_json, to_text
from agentlab.records.readable import response_text, turns
from agentlab.records.span import Span
from agentlab.records.trace import Trace
from agentlab.store import Store

CALLS: tuple[str, ...] = ("tool", "retriever")

_REPORTED = re.compile(r"\s*(error|exception|错误)\s*[:：]|Traceback \(most recent", re.IGNORECASE)
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Step(NamedTuple):
    """One call or message.

    Attributes:
        kind: `user`, `reply` (a model's words), `answer` (the final one), or the kind of its span.
        arguments: Canonical text, so that equal values compare equal. Likewise `result`.
        prompt: The inputs of the model call that led to it, as JSON text.
    """

    span_id: str
    kind: str
    name: str
    arguments: str = ""
    result: str = ""
    error: str | None = None
    prompt: str | None = None

    @property
    def call(self) -> tuple[str, str]:
        return self.name, self.arguments

    @property
    def spoken(self) -> bool:
        return self.kind in ("user", "reply", "answer")

    def text(self, limit: int = 200) -> str:
        """The step on one line, with each payload cut to `limit` characters."""
        outcome = shorten(self.result if self.error is None else f"failed: {self.error}", limit)
        if self.spoken:
            return f"{self.kind}: {outcome}"
        return f"{self.name}({shorten(self.arguments, limit)})" + (f" → {outcome}" if outcome else "")

    def __repr__(self) -> str:
        return f"Step({self.text(60)!r}, span_id={self.span_id!r})"


def as_trace(store: Store, trace: Trace | str) -> Trace:
    return trace if isinstance(trace, Trace) else store.get_trace(trace)


def shorten(text: str, limit: int) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit and len(text) <= 4 * limit else line[: limit - 1].rstrip() + "…"


def canonical(value: Any) -> str:
    """Text that is the same for equal JSON values, whatever the order of their keys."""
    if value is None or isinstance(value, str):
        return value or ""
    return _sorted_json(value).decode()


def conversation(trace: Trace) -> tuple[list[Message], list[Message]]:
    """What was said before the request, and from the request on."""
    said = turns(trace)
    asked = [at for at, turn in enumerate(said) if turn.role == "user" and turn.content == trace.request]
    whole_log = isinstance(outputs := trace.root.outputs, dict) and "conversation" in outputs
    start = asked[0 if whole_log else -1] if asked else len(said)
    return said[:start], said[start:]


def steps(trace: Trace) -> list[Step]:
    """The user's turns, the calls and the model's words in order, then the answer.

    Spans that only group others are left out, and so is a model call that only asks for tools.
    """
    root = trace.root
    found = [Step(root.span_id, "user", "user", result=trace.request)] if trace.request else []
    said = deque(conversation(trace)[1][1:])
    prompt = None
    for span in trace.spans:
        if span.kind == "llm":
            prompt = span.inputs_json or prompt
            words = _words(span)
            if words or span.state == "ERROR":
                found.append(Step(span.span_id, "reply", "reply", "", words, _raised(span), prompt))
            if said and said[0].content == words:
                said.popleft()
                while said and said[0].role == "user":
                    found.append(Step(root.span_id, "user", "user", result=said.popleft().content))
        elif span.kind in CALLS or (span is not root and (span.kind == "agent" or not trace.children(span))):
            result = span.outputs
            error = _raised(span) or (reported_error(result) if span.kind in CALLS else None)
            arguments = canonical(span.inputs)
            found.append(
                Step(span.span_id, span.kind, span.name, arguments, canonical(result), error, prompt)
            )
    answer = Step(root.span_id, "answer", "answer", "", trace.response or "", _raised(root), prompt)
    last = max((at for at, step in enumerate(found) if step.kind == "reply"), default=None)
    if last is None or answer.error or found[last].error or found[last].result != answer.result:
        return [*found, answer]
    found[last] = found[last]._replace(kind="answer", name="answer")
    return found


def _words(span: Span) -> str:
    outputs = from_json(span.outputs_json)
    chat = as_messages(outputs)
    return (chat[-1].content if chat else response_text(outputs)) or ""


def _raised(span: Span) -> str | None:
    return (span.error or "It ended in an error with no message.") if span.state == "ERROR" else None


def decoded(result: Any) -> Any:
    """Many tools return their JSON as text."""
    return parse_json(result) if isinstance(result, str) and result.lstrip()[:1] in ("{", "[") else result


def reported_error(result: Any) -> str | None:
    """What a tool's result says, if it reports a failure instead of raising one."""
    result = decoded(result)
    if isinstance(result, dict):
        flagged = result.get("isError") is True or result.get("is_error") is True
        return to_text(result.get("error") or result) if result.get("error") or flagged else None
    return result if isinstance(result, str) and _REPORTED.match(result) else None
