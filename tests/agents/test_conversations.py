import asyncio
import json
import threading

import pytest

import agentlab as al
from agentlab.agents import approvals, request_approval
from tests.support.endpoint import Fail, Say, call


@al.trace(kind="tool")
def size(disk_id: str):
    return {"gib": 200, "api_key": "sk-" + "a1B2" * 10}


def until(turn, kind):
    return next(event for event in turn if event.type == kind)


def test_a_turn_streams_reasoning_steps_and_text_and_reopens_the_same(lab, endpoint):
    back = lab.agent("back", model=endpoint.model(), tools=[size])
    agent = lab.agent("front's", model=endpoint.model(), tools=[back])
    endpoint.queue(
        Say("Let me ask.", reasoning="Needs a look", tool_calls=[("back", {"question": "d-1?"})]),
        call("size", disk_id="d-1"),
        "Not for the user",
        "It is 200",
    )
    chat = agent.conversation()
    turn = chat.send("How big?")
    events = list(turn)
    kinds = [event.type for event in events]
    assert "".join(event.text for event in events[kinds.index("clear") :]) == turn.answer == "It is 200"
    assert (
        "".join(event.text for event in events if event.type == "reasoning")
        == turn.reasoning
        == "Needs a look"
    )
    calls = [(e.step.kind, e.step.state) for e in events if e.step and e.step.kind != "llm"]
    assert calls == [("agent", "running"), ("tool", "running"), ("tool", "done"), ("agent", "done")]
    first, sub, _, tool, *_ = turn.steps
    assert (first.text, sub.parent_id, tool.parent_id) == ("Let me ask.", None, sub.step_id)
    assert (tool.inputs, tool.outputs["gib"]) == ({"disk_id": "d-1"}, 200)
    assert "a1B2" not in json.dumps(turn.to_dict())
    lab.flush()
    with al.Lab(lab.path) as restarted:
        again = restarted.agent("front's")
        assert again.conversations().rows()[0][:3] == (chat.conversation_id, "How big?", 1)
        assert again.conversation(chat.conversation_id).turns[0].to_dict() == turn.to_dict()


def test_context_carries_on_and_a_new_version_applies_to_the_next_message(lab, endpoint):
    agent = lab.agent("a", model=endpoint.model(), instructions="One")
    chat = agent.conversation()
    endpoint.queue("First", Fail(401, "Bad key"))
    chat.send("1").wait()
    failed = chat.send("2").wait()
    assert (failed.state, failed.question, "Bad key" in failed.error) == ("error", "2", True)
    agent.update(agent.config.replace(instructions="Two"))
    chat.send("3").wait()
    assert [message["content"] for message in endpoint.requests[-1]["messages"]] == ["Two", "1", "First", "3"]
    assert [turn.state for turn in agent.conversation(chat.conversation_id).turns] == [
        "done",
        "error",
        "done",
    ]


def test_stop_is_prompt_on_a_silent_model_and_keeps_text_and_trace(lab, endpoint):
    release = threading.Event()
    endpoint.queue(Say("甲乙", after=1, hold=release))
    agent = lab.agent("a", model=endpoint.model(concurrency=1))
    chat = agent.conversation()
    turn = chat.send("Hi")
    until(turn, "text")
    with pytest.raises(al.InputError, match="still being answered"):
        chat.send("More")
    turn.stop()
    trace = lab.get_trace(turn.trace_id)
    assert (turn.state, trace.state, trace.response) == ("stopped", "OK", "甲")
    release.set()
    assert chat.send("Next").wait().state == "done"
    reopened = agent.conversation(chat.conversation_id).turns[0]
    assert (turn.answer, reopened.answer, reopened.state) == ("甲", "甲", "stopped")


def test_stop_cancels_an_async_agent_and_shows_its_own_tools(lab):
    closed = threading.Event()

    @al.trace(kind="agent")
    async def mine(question):
        try:
            size("d-1")
            yield "甲"
            await asyncio.sleep(60)
        finally:
            closed.set()

    turn = lab.agent("a", mine).conversation().send("Hi")
    until(turn, "text")
    turn.stop()
    assert closed.wait(10)
    assert [(step.name, step.parent_id, step.state) for step in turn.steps] == [("size", None, "done")]


def test_a_broken_stream_keeps_what_was_written(lab, endpoint):
    endpoint.queue(Say("甲乙", after=1, drop=True))
    turn = lab.agent("a", model=endpoint.model()).conversation().send("Hi").wait()
    assert (turn.state, turn.answer, lab.get_trace(turn.trace_id).response) == ("error", "甲", "甲")


def test_a_structured_answer_is_shown_as_its_text(lab):
    turn = lab.agent("a", lambda question: {"answer": "Yes", "sources": [1]}).conversation().send("Hi").wait()
    assert (turn.answer, lab.get_trace(turn.trace_id).root.outputs["sources"]) == ("Yes", [1])


@pytest.mark.parametrize("action", ["allow", "deny", "stop"])
def test_a_tool_waits_for_the_persons_approval(lab, endpoint, action):
    answers, answered = [], threading.Event()

    def wipe(disk_id: str):
        answers.append(request_approval("wipe", {"disk_id": disk_id}))
        answered.set()

    endpoint.queue(call("wipe", disk_id="d-1"))
    turn = lab.agent("a", model=endpoint.model(), tools=[wipe]).conversation().send("Wipe it").wait()
    assert (turn.state, turn.approval.arguments, answers) == ("running", {"disk_id": "d-1"}, [])
    with pytest.raises(al.InputError):
        turn.approve(True, turn.approval.approval_id + 1)
    turn.stop() if action == "stop" else turn.approve(action == "allow")
    assert answered.wait(10)
    assert (answers, turn.wait().approval) == ([action == "allow"], None)


def test_outside_a_chat_only_an_approver_can_allow():
    assert request_approval("wipe", {}) is None
    with approvals(lambda tool, arguments: arguments["answer"]):
        assert [request_approval("wipe", {"answer": answer}) for answer in (True, "no")] == [True, False]
