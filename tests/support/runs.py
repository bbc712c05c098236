"""Small runs and traces, written in a line."""

import json
from datetime import UTC, datetime
from itertools import count

import agentlab as al
from agentlab.formats.chat import chat_spans

START = int(datetime(2026, 3, 2, tzinfo=UTC).timestamp()) * 10**9
DAY = 86_400 * 10**9
_ids = count()


def load(lab, version, *trials, scorer="ok", columns=None, **options):
    """A run from one string per trial, a character per case: 1 passes, 0 fails and x crashes."""
    extra = columns or {}
    rows = [
        {"id": case, "trial": trial, "question": f"Question {case}", "answer": f"{version} says {mark}"}
        | {scorer: mark == "1", "error": "boom" if mark == "x" else None}
        | {name: values[case] for name, values in extra.items()}
        for trial, marks in enumerate(trials)
        for case, mark in enumerate(marks)
    ]
    options = {"scores": [scorer], "error": "error" if "x" in "".join(trials) else None, **options}
    names = {"case": "id", "trial": "trial", "question": "question", "answer": "answer"}
    return lab.load_run(rows, version=version, name=f"{version} run", **names, **options)


def chat(*calls, question="How much is disk d-100?", answer="It is cheap."):
    """A conversation in which the agent makes each (tool, arguments, result) call, then answers."""
    messages = [{"role": "user", "content": question}]
    for at, (name, arguments, result) in enumerate(calls):
        call = {"id": str(at), "function": {"name": name, "arguments": json.dumps(arguments)}}
        content = result if isinstance(result, str) else json.dumps(result)
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": str(at), "content": content})
    return [*messages, {"role": "assistant", "content": answer}]


def trace(*calls, error=None, **said):
    return al.Trace(chat_spans(chat(*calls, **said), trace_id=f"{next(_ids):032x}", error=error))


def load_chats(lab, version, *outcomes):
    """A run from a (conversation, passed) pair for each case."""
    rows = [{"id": at, "talk": talk, "ok": passed} for at, (talk, passed) in enumerate(outcomes)]
    return lab.load_run(rows, version=version, case="id", messages="talk", scores=["ok"])


def add_traffic(lab):
    """Ten traces on each of two days. On the second, two fail at once and one has no price."""
    for day in (0, 1):
        for at in range(10):
            failed, start = day and at < 2, START + day * DAY + at
            span = al.Span(
                trace_id=f"{day}{at:031}",
                span_id="1",
                name="chat",
                kind="llm",
                version=f"v{9 + day}",
                start_ns=start,
                end_ns=start + (0 if failed else (at + 1) * 10**8),
                input_tokens=10,
                state="ERROR" if failed else "OK",
                error="Error code: 429" if failed else None,
                cost=None if day and at == 9 else 0.5,
                tags_json=f'{{"tenant": "{"ab"[at % 2]}"}}',
            )
            lab.store.add_spans([span])
            lab.add_feedback(span.trace_id, "helpful", at > 0, source="judge")
    lab.add_feedback(span.trace_id, "helpful", False)
