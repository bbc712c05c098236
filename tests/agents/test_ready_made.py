import asyncio
import datetime
import functools
import subprocess
import sys
from typing import Annotated, Literal

import cloudpickle
import pydantic
import pytest

import agentlab as al
from agentlab import tracing
from agentlab.agents import HaltError, Tool
from tests.support.endpoint import Fail, Say, call, last_text


def price(disk_id: str, gib: int = 100) -> dict:
    """Quote a price."""
    return {"disk_id": disk_id, "usd": gib / 2}


def only_trace(lab):
    (trace_id,) = lab.traces()["trace_id"]
    return lab.get_trace(trace_id)


@pytest.mark.parametrize("tool", [price, al.trace(price, kind="tool")], ids=["plain", "traced"])
def test_an_answer_through_a_tool_is_one_trace_with_each_step_once(lab, endpoint, tool):
    endpoint.queue(
        Say(tool_calls=[("price", {"disk_id": "云盘", "gib": "10"})], usage=(5, 1)), Say("5", usage=(7, 2))
    )
    agent = lab.agent("storage", model=endpoint.model(), instructions="Be brief.", tools=[tool])
    assert agent("How much?") == "5"
    trace = only_trace(lab)
    assert [span.kind for span in trace.spans] == ["agent", "llm", "tool", "llm"]
    assert (trace.request, trace.response, trace.tokens, trace.version) == ("How much?", "5", 15, "storage@1")
    assert endpoint.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert last_text(endpoint.requests[1]) == '{"disk_id":"云盘","usd":5.0}'


def test_a_signature_becomes_a_schema_and_arguments_get_their_types():
    def book(
        day: datetime.date,
        schema: Literal["a", "b"],
        note: Annotated[str, pydantic.Field(description="Why")] = "",
        *,
        user: str,
    ):
        """Book a day."""

    tool = Tool(functools.partial(book, user="ana"))
    assert (tool.name, tool.description, tool.parameters["required"]) == (
        "book",
        "Book a day.",
        ["day", "schema"],
    )
    assert tool.parameters["properties"]["note"]["description"] == "Why"
    assert tool.parse('{"day": "2026-01-02", "schema": "a"}') == {
        "day": datetime.date(2026, 1, 2),
        "schema": "a",
    }
    with pytest.raises(ValueError, match="user: Extra"):
        tool.parse('{"day": "2026-01-02", "schema": "a", "user": "bo"}')


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (("prices", {}), "no tool 'prices'"),
        (("price", {}), "disk_id: Field required"),
        (("price", '{"disk_id": '), "Expecting value"),
        (("price", "[1]"), "JSON object"),
        (("broken", {}), "division by zero"),
    ],
)
def test_a_failed_call_is_recorded_and_shown_to_the_model(lab, endpoint, made, told):
    def broken():
        return 1 / 0

    endpoint.queue(Say(tool_calls=[made]), "Sorry")
    assert lab.agent("a", model=endpoint.model(), tools=[price, broken])("Hi") == "Sorry"
    assert told in last_text(endpoint.requests[1])
    trace = only_trace(lab)
    assert (trace.state, [span.state for span in trace.find(kind="tool")]) == ("OK", ["ERROR"])


def test_async_and_generator_tools_give_their_results(lab, endpoint):
    async def slow():
        await asyncio.sleep(0)
        return "done"

    def rows():
        yield from (1, 2)

    endpoint.queue(Say(tool_calls=[("slow", ""), ("rows", {})]))
    lab.agent("a", model=endpoint.model(), tools=[slow, rows])("Hi")
    assert [message["content"] for message in endpoint.requests[1]["messages"][-2:]] == ["done", "[1,2]"]
    assert [span.outputs for span in only_trace(lab).find(kind="tool")] == ["done", [1, 2]]


def test_an_agent_can_be_a_tool(lab, endpoint):
    billing = lab.agent("billing desk", model=endpoint.model(), tools=[price], description="Knows prices.")
    front = lab.agent("front", model=endpoint.model(), tools=[billing])
    endpoint.queue(
        call("billing_desk", question="d-1?"), call("price", disk_id="d-1"), "Fifty", "It is fifty"
    )
    assert front("How much?") == "It is fifty"
    assert endpoint.requests[0]["tools"][0]["function"]["description"] == "Knows prices."
    trace = only_trace(lab)
    steps = [(node.depth, node.span.name) for node in trace.walk() if node.span.kind != "llm"]
    assert (steps, trace.version) == ([(0, "front"), (1, "billing desk"), (2, "price")], "front@1")


def test_a_sub_agents_model_failure_is_not_passed_off_as_an_answer(lab, endpoint):
    front = lab.agent("front", model=endpoint.model(), tools=[lab.agent("back", model=endpoint.model())])
    endpoint.queue(call("back", question="Hi"), Fail(401))
    with pytest.raises(al.ModelError):
        front("Hi")


def test_a_loop_of_tool_calls_ends_in_an_error(lab, endpoint):
    endpoint.respond = call("price", disk_id="d-1")
    with pytest.raises(HaltError, match="after 3 model calls"):
        lab.agent("a", model=endpoint.model(), tools=[price], max_steps=3)("Hi")
    assert only_trace(lab).state == "ERROR"


def test_an_interceptor_stands_in_for_a_tool_or_halts_the_answer(lab, endpoint):
    agent = lab.agent("a", model=endpoint.model(), tools=[price])
    endpoint.queue(call("price", disk_id="d-1"))
    with tracing.intercept_tools(lambda name, arguments, proceed: f"{name} of {arguments['disk_id']}"):
        assert agent("Hi") == "The tool says: price of d-1"

    def refuse(name, arguments, proceed):
        raise HaltError("no recording")

    endpoint.queue(call("price", disk_id="d-1"))
    with tracing.intercept_tools(refuse), pytest.raises(HaltError):
        agent("Hi")


def test_an_agent_runs_in_a_process_without_its_lab(lab, endpoint):
    def double(n: int):
        return 2 * n

    back = lab.agent("back", model=endpoint.model(), tools=[double])
    front = lab.agent("front", model=endpoint.model(), tools=[back])
    sent = cloudpickle.dumps(front)
    assert str(lab.path).encode() not in sent
    endpoint.queue(call("back", question="2?"), call("double", n=2), "Four", "It is four")
    code = (
        "import pickle, sys; from agentlab import tracing; agent = pickle.load(sys.stdin.buffer)\n"
        "with tracing.capture() as spans: print(agent('Hi'), len(spans), spans[-1].version)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert done.stdout.decode().strip() == "It is four 7 front@1", done.stderr.decode()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": None, "instructions": "Hi"}, "model= or a function"),
        ({"model": "judge"}, "add_model"),
        ({"tools": [price, price]}, "Two tools"),
        ({"tools": ["price"]}, "not callable"),
        ({"tools": [lambda: 1]}, "name="),
        ({"instructions": ["Hi"]}, "instructions"),
    ],
)
def test_bad_arguments_are_refused_and_store_nothing(lab, endpoint, options, message):
    with pytest.raises(al.InputError, match=message):
        lab.agent("a", **{"model": endpoint.model(), **options})
    assert lab.agents().is_empty()
