import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider

import agentlab as al
from agentlab.analysis.replay import ReplayError
from tests.support.endpoint import Endpoint, call
from tests.support.runs import chat, load_chats


@pytest.fixture
def live():
    return []


@pytest.fixture
def price(live):
    @al.trace(kind="tool")
    def price(disk: str, api_key: str = "") -> dict:
        """Quote a price."""
        live.append(disk)
        return {"dollars": {"d-1": 50}[disk] + len(live)}

    return price


def record(lab, agent, *arguments):
    with lab.record():
        al.trace(agent, kind="agent")("d-1", *arguments)
    return lab.traces()["trace_id"][0]


def test_a_changed_agent_gets_the_recorded_results_in_order(lab, price, live):
    trace_id = record(lab, lambda question: [price(question), price(question)])
    replay = lab.replay(
        trace_id, lambda question: f"{price(disk=question)['dollars']} then {price(question)['dollars']}"
    )
    assert (replay.answer, live) == ("51 then 52", ["d-1", "d-1"])
    assert replay.diff.frame.filter("first")["kind"].item() == "answer"
    assert lab.traces().height == 1


def test_a_call_with_no_recording_never_runs_even_if_its_error_is_swallowed(lab, price, live):
    def careless(question):
        try:
            return price("d-2")
        except Exception:
            return "about 50"

    trace_id = record(lab, lambda question: price(question))
    with pytest.raises(ReplayError, match=r"no result left for price\(.*d-2.*unused.*d-1") as caught:
        lab.replay(trace_id, careless)
    assert caught.value.replay.answer == "about 50"
    with pytest.raises(ReplayError):
        lab.replay(trace_id, lambda question: [price(question), price(question)])
    assert live == ["d-1"]


def test_a_recorded_error_is_raised_again(lab, price, live):
    def careful(question):
        try:
            return price("d-9")
        except KeyError as error:
            return f"No disk {error}"

    trace_id = record(lab, careful)
    assert lab.replay(trace_id, careful).diff.parting is None
    assert lab.replay(trace_id, lambda question: price("d-9")).error == "KeyError: 'd-9'"
    assert live == ["d-9"]


def test_threads_async_agents_and_masked_keys_are_replayed(lab, price, live):
    key = "sk-" + "a1B2" * 12

    def threaded(question):
        with ThreadPoolExecutor() as pool:
            return pool.submit(price, question, key).result()

    async def waiting(question):
        return await asyncio.to_thread(price, question, key)

    trace_id = record(lab, threaded)
    assert lab.replay(trace_id, threaded).answer == lab.replay(trace_id, waiting).answer == {"dollars": 51}
    assert live == ["d-1"]


def test_a_tool_in_a_with_block_is_refused(lab, live):
    def agent(question):
        with al.span("delete", kind="tool"):
            live.append("deleted")

    trace_id = record(lab, agent)
    with pytest.raises(al.AgentlabError, match="delete"):
        lab.replay(trace_id, agent)
    assert live == ["deleted"]


def test_a_step_that_could_not_be_replaced_is_an_error(lab):
    def agent(question):
        with al.span("search", kind="retriever"):
            return "found"

    with pytest.raises(al.AgentlabError, match="search"):
        lab.replay(record(lab, agent), agent)


def test_the_ready_made_agent_is_replayed(lab, price, live):
    with Endpoint(
        call("price", disk="d-1"), "51", call("price", disk="d-1"), "$51", call("price", disk="d-2")
    ) as endpoint:
        agent = lab.agent("shop", model=endpoint.model(), tools=[price])
        agent("How much?")
        trace_id = lab.traces()["trace_id"][0]
        assert lab.replay(trace_id, agent).answer == "$51"
        assert endpoint.requests[3]["messages"][-1]["content"] == '{"dollars":51}'
        with pytest.raises(ReplayError):
            lab.replay(trace_id, agent)
    assert (live, lab.traces().height) == (["d-1"], 1)


def test_a_logged_conversation_is_replayed_turn_by_turn(lab, price, live):
    talk = chat(question="Hello", answer="Which disk?") + chat(
        ("price", {"disk": "d-7"}, {"dollars": 3}), question="d-7"
    )
    trace_id = load_chats(lab, "v1", (talk, False)).results["trace_id"][0]
    replay = lab.replay(
        trace_id, lambda question, history: (history[1]["content"], price(question)) if history else "Id?"
    )
    assert (replay.answer, live) == (("Id?", {"dollars": 3}), [])


def test_a_tool_that_cannot_be_replaced_is_refused_before_anything_runs(lab, live):
    def refund_unmarked(question):
        live.append(question)

    talk = chat(("refund_unmarked", {"order": 7}, "refunded"))
    trace_id = load_chats(lab, "v1", (talk, False)).results["trace_id"][0]
    with pytest.raises(ReplayError, match="refund_unmarked would be called for real"):
        lab.replay(trace_id, refund_unmarked)
    assert live == []
    assert lab.replay(trace_id, lambda question: "No.", removed="refund_unmarked").answer == "No."


def test_a_marked_tool_inside_another_frameworks_span_is_replayed(lab, price, live):
    provider = TracerProvider()
    lab.attach(provider)

    def agent(question):
        attributes = {"openinference.span.kind": "TOOL"}
        with provider.get_tracer("framework").start_as_current_span("price", attributes=attributes):
            return price(question)

    trace_id = record(lab, agent)
    assert [span.kind for span in lab.get_trace(trace_id).spans] == ["agent", "tool", "tool"]
    assert (lab.replay(trace_id, agent).answer, live) == ({"dollars": 51}, ["d-1"])
