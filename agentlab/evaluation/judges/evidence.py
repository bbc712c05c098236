"""What a judge is shown of a case, as named parts that their own text cannot break out of."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.records.messages import Message, as_messages
from agentlab.records.payload import to_text
from agentlab.records.readable import earlier_turns
from agentlab.records.span import Span
from agentlab.records.trace import Trace

RECENT_TURNS = 5
"""How many earlier traces of a session are context for a judge of one answer."""

_MEDIA = re.compile(
    r"agentlab-media:[\w.+/-]*;[0-9a-f]{64}"
    r"|data:[\w.+/-]{0,100}(?:;[\w=.-]{1,100}){0,5};base64,[A-Za-z0-9+/=]+"
)
_LONG_WORD = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1024,}={0,2}")
_TEXT_REPORTS = (".md", ".markdown", ".txt", ".rst", ".html", ".htm")
_OTHER_REPORTS = (".pdf", ".docx", ".pptx")


def render(parts: Iterable[tuple[str, str]]) -> str:
    """Each part between tags. No `<` is left inside one, so it can close no tag and forge no chat token."""
    return "\n".join(f"<{name}>{escape(text)}</{name}>" for name, text in parts)


def escape(text: str) -> str:
    return text.replace("<", "&lt;")


def without_media(text: str) -> str:
    def bare(found: re.Match[str]) -> str:
        return "[media]" if len(set(found[0])) > 48 else found[0]  # base64, not digits or a gene

    return _LONG_WORD.sub(bare, _MEDIA.sub("[media]", text))


def in_words(part: str) -> str:
    """What a case must have for a part to have text."""
    return "expected answer" if part in ("expected", "quoted") else part.replace("_", " ")


class Evidence:
    """The parts of one answered case, each worked out when a judge first asks for it."""

    PARTS = (
        *("question", "answer", "expected", "facts", "earlier_turns", "later_turns", "earlier_steps"),
        *("steps", "tool_results", "conversation", "agent_instructions", "environment", "report"),
        "quoted",
    )

    def __init__(
        self, case: Case, answer: str | None, trace: Trace | None, files: Mapping[str, bytes] | None = None
    ) -> None:
        self.case = case
        self.trace = trace
        self._given_answer = answer or ""
        self._files = files or {}
        self._parts: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        """A part, or else one of the case's own columns. Empty where there is none."""
        if name not in self._parts:
            value = getattr(self, f"_{name}")() if name in self.PARTS else self.case.get(name)
            self._parts[name] = "" if value is None else without_media(to_text(value))
        return self._parts[name]

    def parts(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """The parts that have text. An empty answer is shown as such."""
        return [(name, self[name]) for name in names if self[name] or name == "answer"]

    def _question(self) -> str:
        return self.case.question

    def _answer(self) -> str:
        return self._given_answer

    def _expected(self) -> str:
        return "\nOR\n".join(answer for answer in self.case.answers if answer.strip())

    def _quoted(self) -> str:
        """The expected answer that stands in the answer word for word, unless the question has it too."""
        found = (text for text in self.case.answers if _quotes(self["answer"], text))
        return next((text for text in found if not _quotes(self["question"], text)), "")

    def _facts(self) -> str:
        return "\n".join(f"- {fact}" for fact in self.case.facts)

    def _environment(self) -> object:
        return self.case.get("environment") or self.case.get("context")

    def _agent_instructions(self) -> str:
        for span in self.trace.find(kind="llm")[:1] if self.trace else ():
            return "\n".join(m.content for m in as_messages(span.inputs) or () if m.role == "system")
        return ""

    def _earlier_turns(self) -> str:
        return "\n".join(self._earlier(RECENT_TURNS, tools=False))

    def _earlier_steps(self) -> str:
        return "\n".join(self._earlier(RECENT_TURNS, tools=True))

    def _later_turns(self) -> str:
        return "\n".join(_between(self.trace, tools=False))

    def _steps(self) -> str:
        return "\n".join(_between(self.trace, tools=True))

    def _tool_results(self) -> str:
        """The steps, if a tool gave anything to hold the answer against."""
        return self["steps"] if self.trace and any(map(_is_tool, self.trace.spans)) else ""

    def _conversation(self) -> str:
        turn = _turn(self["question"], self.trace, self["answer"], tools=True)
        return "\n".join([*self._earlier(None, tools=True), *turn])

    def _report(self) -> str:
        suffixes = {name: PurePath(name).suffix.lower() for name in self._files}
        if readable := [name for name in suffixes if suffixes[name] in _TEXT_REPORTS]:
            return "\n\n".join(f"{name}:\n{self._files[name].decode(errors='replace')}" for name in readable)
        spans = self.trace.find(kind="report") if self.trace else []
        if texts := [to_text(span.outputs) for span in spans if span.outputs]:
            return "\n\n".join(texts)
        if unreadable := [name for name in suffixes if suffixes[name] in _OTHER_REPORTS]:
            raise InputError(f"A judge cannot read {unreadable[0]}; save the report as Markdown or text too.")
        return self["answer"] if len(re.findall(r"^#{1,6} \S", self["answer"], re.MULTILINE)) > 1 else ""

    def _earlier(self, limit: int | None, *, tools: bool) -> Iterator[str]:
        """A session's traces have the tool calls too, so they are preferred unless the history is longer."""
        trace = self.trace
        history = as_messages(self.case.history) or (earlier_turns(trace.root.inputs) if trace else [])
        ids = _session_before(trace) if trace else []
        if not (trace and trace.store) or len(ids) < max(1, sum(m.role == "user" for m in history)):
            yield from _lines(history, tools=tools)
            return
        shown = ids[-limit:] if limit else ids
        if len(shown) < len(ids):
            yield f"({len(ids) - len(shown)} turns before these are not shown.)"
        for turn in trace.store.get_traces(shown):
            yield from _turn(turn.request or "", turn, turn.response or "", tools=tools)


def _quotes(text: str, part: str) -> bool:
    """As whole words and whole numbers, so that "150" and "1.5" do not quote "5"."""
    words = r"\s+".join(map(re.escape, part.casefold().rstrip(".。").split()))
    return bool(words and re.search(rf"(?<![a-z0-9-])(?<!\d[.,]){words}(?![a-z0-9]|[.,]\d)", text.casefold()))


def _session_before(trace: Trace) -> list[str]:
    if not trace.store or not trace.session_id or trace.run_id:  # a run's cases are independent
        return []
    session = trace.session_id.replace("'", "''")
    frame = trace.store.traces(f"session_id = '{session}'", descending=False)
    return frame.filter(frame["request_time"] < trace.request_time)["trace_id"].to_list()


def _turn(question: str, trace: Trace | None, answer: str, *, tools: bool) -> list[str]:
    return [_line("user", question), *_between(trace, tools=tools), _line("assistant", answer)]


def _between(trace: Trace | None, *, tools: bool) -> Iterator[str]:
    """What happened between a trace's request and its response. A chat log has whole turns there."""
    if trace is None:
        return
    outputs = trace.root.outputs
    if isinstance(outputs, dict) and (chat := as_messages(outputs.get("conversation"))):
        ends = chat[-1].role == "assistant" and not chat[-1].tool_calls
        yield from _lines(chat[:-1] if ends else chat, tools=tools)
    elif tools:
        for span in filter(_is_tool, trace.spans):
            yield _line("tool call", f"{span.name}({span.inputs_json or ''})")
            if span.state == "ERROR":
                yield _line("tool error", span.error or "It failed.")
            else:
                yield _line("tool result", to_text(span.outputs))


def _is_tool(span: Span) -> bool:
    return span.kind in ("tool", "retriever")


def _lines(chat: Iterable[Message], *, tools: bool) -> Iterator[str]:
    for message in chat:
        said = " ".join([message.content, *["[media]"] * len(message.media)]).strip()
        if message.role in ("user", "assistant") and said:
            yield _line(message.role, said)
        if tools:
            yield from (_line("tool call", str(call)) for call in message.tool_calls)
            if message.role == "tool":
                yield _line("tool result", said)


def _line(speaker: str, text: str) -> str:
    # Only a speaker starts a line, so a message cannot pose as a tool result or as someone else's turn.
    return f"{speaker}: " + "\n  ".join(text.splitlines())
