import asyncio
import dataclasses
import datetime
import decimal
import enum
import inspect
import json
import random

import numpy as np
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace as otel

import agentlab as al
from agentlab import tracing


@al.trace(kind="tool")
def tool(value=None):
    return value


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_a_call_becomes_a_trace_with_its_labels(lab, only):
    class Agent:
        @al.trace(kind="agent", name="ask")
        def __call__(self, question, *more, loud=False):
            with al.span("plan", inputs={"n": 1}) as span:
                span.outputs = tool("price")
            return {"answer": "8"}

    with lab.record(version="v1", tags={"env": "dev"}), lab.record(session_id=7, tags={"n": 2}):
        assert Agent()("How much?", 1, loud=True) == {"answer": "8"}
    trace = only()
    assert (trace.request, trace.response, trace.state) == ("How much?", "8", "OK")
    assert (trace.version, trace.session_id, trace.tags) == ("v1", "7", {"env": "dev", "n": 2})
    assert [(s.name, s.kind) for s in trace.spans] == [("ask", "agent"), ("plan", "chain"), ("tool", "tool")]
    assert trace.root.inputs == {"question": "How much?", "more": [1], "loud": True}


def test_nothing_is_recorded_outside_a_recording(lab):
    with lab.record(), tracing.untraced():
        tool()
    with al.span("idle") as span:
        span.outputs = tool(1)
    assert (span.trace_id, lab.traces().height) == (None, 0)


def test_a_recording_without_with_lasts_until_it_is_replaced_or_stopped(lab):
    lab.record(version="v1", user_id="u")
    tool()
    with lab.record(session_id="s"):
        tool()
    recording = lab.record(version="v2")
    tool()
    recording.stop()
    tool()
    labels = lab.traces().reverse()["version", "user_id", "session_id"].rows()
    assert labels == [("v1", "u", None), ("v1", "u", "s"), ("v2", None, None)]


def test_an_exception_passes_through_and_becomes_an_event(lab, only):
    error = KeyError("d-9")

    @al.trace
    async def look_up():
        raise error

    with lab.record(), pytest.raises(KeyError) as raised:
        asyncio.run(look_up())
    assert raised.value is error
    [event] = only().root.events
    assert (only().state, only().root.error) == ("ERROR", "KeyError: 'd-9'")
    assert "raise error" in event["attributes"]["exception.stacktrace"]


def test_an_unfinished_trace_shows_as_in_progress(lab, only):
    with lab.record(), al.span("slow", inputs="Still there?"):
        tool()
        assert (only().state, only().request, only().duration_ms) == ("IN_PROGRESS", "Still there?", None)
    assert (only().state, len(only().spans)) == ("OK", 2)


def test_payloads_are_captured_as_they_were(lab, only):
    @al.trace
    def grow(items, lazy):
        items.append(2)
        return items

    lazy = iter([1])
    with lab.record():
        grow([1], lazy).append(3)
    assert (only().root.inputs["items"], only().root.outputs, list(lazy)) == ([1], [1, 2], [1])


class Colour(enum.Enum):
    RED = "red"


class Disk(pydantic.BaseModel):
    size: float


@dataclasses.dataclass
class Quote:
    price: float


class Hostile:
    def __repr__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise RuntimeError


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("ok\ud83d", "ok\ufffd"),
        ("a\x00b", "a\x00b"),
        ([float("nan"), float("inf"), -float("inf"), None], ["NaN", "Infinity", "-Infinity", None]),
        ({"order": 2**53 + 1, "x": 2**70, "code": "007"}, {"order": 2**53 + 1, "x": 2**70, "code": "007"}),
        ({(1, 2): Colour.RED}, {"(1, 2)": "red"}),
        ([Disk(size=1), Quote(float("nan"))], [{"size": 1}, {"price": "NaN"}]),
        ([np.arange(2), np.float32("nan"), np.str_("a")], [[0, 1], "NaN", "a"]),
        ([decimal.Decimal("1.10"), datetime.date(2026, 1, 2), b"ab"], ["1.10", "2026-01-02", "YWI="]),
        ([Hostile()], ["<Hostile>"]),
        (circular(), ["<circular reference>"]),
    ],
    ids=range(10),
)
def test_awkward_values_are_returned_untouched_and_stored_as_strict_json(lab, value, stored):
    with lab.record():
        tool("before")
        assert tool(value) is value
        tool("after")
    assert [strictly(text) for text in lab.spans()["outputs"]] == ["before", stored, "after"]
    assert lab.traces().height == 3


def test_very_deep_and_very_large_values_do_not_break_reading(lab):
    for depth in (300, 900, 5000):
        value = "password=abc123"
        for _ in range(depth):
            value = [value]
        with lab.record():
            tool(value)
    with lab.record():
        tool(10**5000)
    assert lab.traces().height == 4
    assert lab.traces(search="abc123").is_empty()


def test_any_value_records_and_reads_back(lab):
    text = st.text().filter(lambda text: "password" not in text.lower())
    plain = (
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text
    )
    odd = (
        st.floats() | st.binary() | st.decimals() | st.datetimes() | st.fractions() | st.text(st.characters())
    )

    def nested(leaves, keys):
        return st.recursive(
            leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8
        )

    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(nested(plain, text), nested(plain | odd, plain | st.binary()))
    def check(json_value, any_value):
        with lab.record(), al.span("any", inputs=any_value) as span:
            span.outputs = json_value
        root = lab.get_trace(span.trace_id).root
        strictly(root.inputs_json or "null")
        assert repr(root.outputs) == repr(json_value)

    check()


def test_tracing_leaves_seeded_random_numbers_alone(lab):
    draws = []
    for _ in range(2):
        random.seed(1)
        with lab.record():
            tool()
        draws.append(random.random())
    assert draws == [random.Random(1).random()] * 2
    assert lab.traces().height == 2


def test_what_is_set_through_opentelemetry_is_kept(lab, only):
    with lab.record(), al.span("step"):
        for number in range(200):
            otel.get_current_span().set_attribute(f"a{number}", number)
    assert len(only().root.attributes) == 200


def test_a_traced_function_keeps_its_shape():
    async def stream(question: str):
        """Doc."""
        yield question

    traced = al.trace(stream)
    assert inspect.isasyncgenfunction(traced)
    assert (inspect.signature(traced), traced.__doc__) == (inspect.signature(stream), "Doc.")


def test_interceptors_stand_in_for_tools_innermost_first(lab, only):
    with (
        lab.record(),
        tracing.intercept_tools(lambda name, arguments, proceed: f"{name} {arguments}"),
        tracing.intercept_tools(lambda name, arguments, proceed: proceed() + "!"),
    ):
        assert tool(1) == "tool {'value': 1}!"
        with pytest.raises(al.InputError, match="cannot stand in"):
            al.span("live", kind="tool")
    assert only().response == "tool {'value': 1}!"
