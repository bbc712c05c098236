"""Small made-up traces for the widget tests."""

from agentlab.records.payload import to_json
from agentlab.records.span import Span

START = 1_767_225_600 * 10**9  # 2026-01-01 00:00:00 UTC
MS = 10**6
STACK = 'Traceback (most recent call last):\n  File "billing.py", line 7, in quote\nTimeoutError: no reply'


def trace_id(number):
    return f"{number:08d}".ljust(32, "a")


def span(number, name, *, parent=None, at=0, ms=10, **fields):
    """A span of trace `number` whose id is its name. `at` is in ms, and traces start a minute apart."""
    for payload in ("inputs", "outputs", "attributes", "events", "tags"):
        if payload in fields:
            fields[f"{payload}_json"] = to_json(fields.pop(payload))
    start = START + (number * 60_000 + at) * MS
    end = None if ms is None else start + ms * MS
    return Span(
        trace_id=trace_id(number),
        span_id=name,
        parent_id=parent,
        name=name,
        start_ns=start,
        end_ns=end,
        **fields,
    )


def many(size):
    """Traces 0 to size - 1 in three sessions. Every tenth failed, and trace n has 10 n tokens."""
    return [
        span(
            n,
            "assistant",
            ms=100 + n,
            kind="llm",
            inputs={"question": f"question {n}"},
            outputs=f"answer {n}",
            input_tokens=10 * n,
            state="OK" if n % 10 else "ERROR",
            session_id=f"s{n % 3}",
            user_id="ana",
            version=f"v{n % 2 + 1}",
            source="shop.py",
        )
        for n in range(size)
    ]


def resize(number=1):
    """An agent that plans, looks a disk up, asks a sub-agent whose tool fails, and answers."""
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Which disk?"}]
    asked = [{"role": "system", "content": "Never invent a price."}, {"role": "user", "content": "Grow d-7"}]
    function = {"name": "lookup", "arguments": '{"disk": "d-7"}'}
    calling = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    result = {"role": "tool", "tool_call_id": "c1", "content": '{"size": 100}'}
    answer = "It can grow to **200 GiB**."
    failure = {
        "exception.type": "TimeoutError",
        "exception.message": "no reply",
        "exception.stacktrace": STACK,
    }
    usage = {"kind": "llm", "model": "small", "input_tokens": 1000, "output_tokens": 50, "cost": 0.0012}
    disk = {"disk": {"size": 100, "zone": {"name": "华东"}}}
    return [
        span(
            number,
            "storage",
            ms=2000,
            kind="agent",
            inputs={"question": "Grow d-7", "history": history},
            outputs=answer,
        ),
        span(number, "plan", parent="storage", ms=300, inputs={"messages": asked}, outputs=calling, **usage),
        span(
            number,
            "lookup",
            parent="storage",
            at=300,
            ms=100,
            kind="tool",
            inputs={"disk": "d-7"},
            outputs=disk,
            attributes={"cache": "Warm-Replica"},
        ),
        span(number, "billing", parent="storage", at=400, ms=1200, kind="agent", inputs="Price of 200 GiB"),
        span(
            number,
            "quote",
            parent="billing",
            at=500,
            ms=1000,
            kind="tool",
            state="ERROR",
            error="TimeoutError: no reply",
            events=[
                {"name": "exception", "time_ns": START + (number * 60_000 + 1500) * MS, "attributes": failure}
            ],
        ),
        span(
            number,
            "reply",
            parent="storage",
            at=1600,
            ms=400,
            inputs={"messages": [*asked, calling, result]},
            outputs={"role": "assistant", "content": answer},
            **usage,
        ),
    ]


def wide(number, size):
    """A root with `size` children."""
    steps = [
        span(number, f"step-{n}", parent="root", at=n, ms=1, kind="tool", outputs=f"item {n}.")
        for n in range(size)
    ]
    return [span(number, "root", ms=size, kind="agent", inputs="Walk"), *steps]


def deep(number, depth):
    """A chain of `depth` spans, each inside the last."""
    return [
        span(number, f"level-{n}", parent=f"level-{n - 1}" if n else None, at=n, ms=2 * (depth - n))
        for n in range(depth)
    ]
