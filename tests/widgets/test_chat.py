import re
import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect

import agentlab as al
from tests.support.endpoint import Endpoint, Fail, Say, call

AGENT = """
import threading
from agentlab.agents import request_approval

go, deleted = threading.Event(), []

def lookup(disk: str) -> dict:
    "Look a disk up."
    go.wait()
    if disk == "none":
        raise LookupError("no such disk")
    return {"size": 2**53 + 1}

def delete(disk: str) -> str:
    "Delete a disk."
    if request_approval("delete", {"disk": disk}, "It cannot be undone."):
        deleted.append(disk)
    return "ok"

model = al.Model("scripted", base_url=URL, api_key="none", retries=0)
billing = lab.agent("billing", model=model, tools=[lookup], description="Quotes prices")
agent = lab.agent(
    "storage", model=model, tools=[lookup, delete, billing],
    greeting="Hello, I look after disks.", suggested_questions=["How big is d-7?", "云盘能扩容吗？"],
)
(chat := al.widgets.Chat(agent, author="ana"))
"""


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def open_chat(notebook, endpoint):
    return lambda: notebook.show(AGENT.replace("URL", repr(endpoint.url)))


@pytest.fixture
def chat(open_chat):
    return open_chat()


def ask(chat, question):
    chat.get_by_role("textbox").fill(question)
    chat.get_by_role("textbox").press("Enter")


def finished(chat, turns=1):
    expect(chat.locator(".turn-actions")).to_have_count(turns)
    return chat.locator(".turn").last


def said(request):
    return [message["content"] for message in request["messages"] if message["role"] != "system"]


def test_a_suggested_question_is_asked_by_a_click(chat, endpoint):
    endpoint.queue("可以。")
    expect(chat.get_by_text("Hello, I look after disks.")).to_be_visible()
    chat.get_by_role("button", name="云盘能扩容吗？").click()
    expect(finished(chat).locator(".answer")).to_have_text("可以。")
    assert said(endpoint.requests[0]) == ["云盘能扩容吗？"]
    expect(chat.get_by_role("button", name="How big")).to_have_count(0)


def test_enter_sends_but_not_with_shift_or_while_composing(notebook, chat, endpoint):
    box, keys = chat.get_by_role("textbox"), notebook.page.keyboard
    box.click()
    for key in ("Enter", "a", "Shift+Enter"):
        keys.press(key)
    browser = notebook.page.context.new_cdp_session(notebook.page)
    enter = {"type": "rawKeyDown", "key": "Enter", "code": "Enter"}
    browser.send("Input.imeSetComposition", {"text": "kuorong", "selectionStart": 7, "selectionEnd": 7})
    browser.send("Input.dispatchKeyEvent", enter | {"windowsVirtualKeyCode": 13})
    browser.send("Input.insertText", {"text": "扩容"})
    browser.send("Input.dispatchKeyEvent", enter | {"windowsVirtualKeyCode": 229})  # as Safari reports it
    browser.detach()
    expect(box).to_have_value("a\n扩容")
    expect(chat.locator(".turn")).to_have_count(0)
    keys.press("Enter")
    finished(chat)
    expect(box).to_have_value("")
    assert [said(request) for request in endpoint.requests] == [["a\n扩容"]]


def test_thinking_then_reasoning_then_streamed_markdown(notebook, chat, endpoint):
    start, rest = threading.Event(), threading.Event()
    parts = ["- one\n- two\n\n", "| a | b |\n|---|---|\n| 1 | 2 |\n\n", "```python\nimport os\n```"]
    endpoint.queue(lambda request: start.wait() and Say(parts, reasoning="Listing", hold=rest, after=2))
    ask(chat, "Show me")
    expect(chat.get_by_text("Thinking…")).to_be_visible()
    start.set()
    expect(chat.get_by_role("listitem")).to_have_text(["one", "two"])
    expect(chat.get_by_text("Listing")).to_be_visible()
    expect(chat.get_by_text("Thinking…")).to_have_count(0)
    ask(chat, "Too soon")
    expect(chat.get_by_role("button", name="Send")).to_have_count(0)
    rest.set()
    turn = finished(chat)
    expect(chat.get_by_role("textbox")).to_have_value("Too soon")
    expect(turn.get_by_role("cell")).to_have_text(["1", "2"])
    expect(turn.locator("pre")).to_have_text("import os")
    turn.get_by_label("Copy the answer").click()
    assert notebook.clipboard() == "".join(parts)
    assert len(endpoint.requests) == 1


def test_stop_keeps_the_text_and_the_trace_of_a_users_async_generator(notebook):
    chat = notebook.show("""
        import asyncio

        @al.trace(kind="tool")
        def measure():
            return 7

        async def mine(question):
            measure()
            yield "甲"
            await asyncio.sleep(3600)
            yield "乙"

        al.widgets.Chat(lab.agent("mine", mine))
    """)
    ask(chat, "Go")
    expect(chat.locator(".answer")).to_have_text("甲")
    chat.get_by_role("button", name="Stop").click()
    turn = finished(chat)
    expect(turn.get_by_text("Stopped")).to_be_visible()
    expect(turn.locator(".answer")).to_have_text("甲")
    turn.get_by_role("button", name="Open trace").click()
    expect(chat.get_by_role("region", name="Output")).to_have_text("Output甲")
    expect(chat.get_by_role("region", name="Call chain")).to_contain_text("measure")
    assert notebook.value("lab.traces().select('response', 'state').rows()") == [["甲", "OK"]]


def test_a_flood_of_tokens_arrives_whole(notebook):
    chat = notebook.show("""
        def count(question):
            yield from (f"{n} " for n in range(5000))
            yield "ok\\ud83d"

        al.widgets.Chat(lab.agent("count", count))
    """)
    ask(chat, "Go")
    expect(finished(chat).locator(".answer")).to_have_text(" ".join(map(str, range(5000))) + " ok\ufffd")


def test_tool_and_sub_agent_calls(notebook, chat, endpoint):
    endpoint.queue(
        call("lookup", disk="d-7"),
        call("billing", question="Price?"),
        call("lookup", disk="none"),
        "Unknown.",
        "Done.",
    )
    ask(chat, "Grow d-7")
    tool = chat.locator(".tool-call").first
    expect(tool.get_by_role("img", name="Running")).to_be_visible()
    tool.click()
    expect(tool.get_by_role("region", name="Input")).to_contain_text('disk:"d-7"')
    notebook.run("go.set()")
    expect(finished(chat).locator(".answer")).to_have_text("Done.")
    expect(tool.get_by_role("img", name="Done")).to_be_visible()
    expect(tool.locator(".status")).to_have_text(re.compile(r"[\d.]+ m?s"))
    expect(tool.get_by_role("region", name="Output")).to_contain_text("size:9007199254740993")
    expect(tool).to_contain_text("Duration")

    agent = chat.locator(".sub-agent")
    expect(agent).to_contain_text("Sub-agentbilling")
    colour = "(element) => getComputedStyle(element).backgroundColor"
    assert agent.evaluate(colour) != tool.evaluate(colour)
    agent.click()
    expect(agent.locator(".tool-call .status")).to_contain_text("no such disk")
    expect(agent.get_by_role("region", name="Output")).to_contain_text("Unknown.")


def test_a_call_waits_for_approval(notebook, chat, endpoint):
    endpoint.queue(call("delete", disk="d-1"), call("delete", disk="d-2"), "Done.")
    ask(chat, "Delete both")
    request = chat.get_by_role("alertdialog")
    expect(request).to_contain_text('deleteIt cannot be undone.disk:"d-1"')
    request.get_by_role("button", name="Deny").dblclick(delay=100)
    expect(request).to_contain_text("d-2")
    assert notebook.value("deleted") == []
    request.get_by_role("button", name="Approve").click()
    finished(chat)
    assert notebook.value("deleted") == ["d-2"]


def test_stop_leaves_a_gateway_call_unapproved(notebook):
    chat = notebook.show("""
        paid = []

        @al.operations.gateway(permission="require_approval")
        def pay(amount):
            paid.append(amount)

        al.widgets.Chat(lab.agent("payer", lambda question: pay(int(question)) or "Paid."))
    """)
    ask(chat, "5")
    expect(chat.get_by_role("alertdialog")).to_contain_text("amount:5")
    chat.get_by_role("button", name="Stop").click()
    finished(chat)
    ask(chat, "7")
    chat.get_by_role("button", name="Approve").click()
    expect(finished(chat, 2).locator(".answer")).to_have_text("Paid.")
    assert notebook.value("paid") == [7]


def test_thumbs_are_feedback_on_the_turns_trace(lab, chat):
    ask(chat, "Hello")
    turn = finished(chat)
    for label, pressed, values in [
        ("Good answer", "true", [True]),
        ("Bad answer", "true", [False]),
        ("Bad answer", "false", []),
    ]:
        turn.get_by_label(label).click()
        expect(turn.get_by_label(label)).to_have_attribute("aria-pressed", pressed)
        trace = lab.get_trace(lab.traces()["trace_id"].item())
        assert [(a.name, a.value, a.author) for a in trace.assessments] == [
            ("helpful", v, "ana") for v in values
        ]


def test_a_model_failure_shows_in_place_and_keeps_the_question(chat, endpoint):
    endpoint.queue(Fail(500, "The model is down."), "Back again.")
    ask(chat, "Are you there?")
    turn = finished(chat)
    expect(turn.get_by_role("alert")).to_contain_text("The model is down.")
    expect(turn.locator(".question")).to_have_text("Are you there?")
    turn.get_by_role("button", name="Try again").click()
    expect(finished(chat, 2).locator(".answer")).to_have_text("Back again.")
    assert said(endpoint.requests[1]) == ["Are you there?"]


def test_conversations_carry_context_and_outlive_the_kernel(lab, notebook, open_chat, endpoint):
    endpoint.queue("A1", "A2", "B1", "A3")
    chat = open_chat()
    ask(chat, "Q1")
    finished(chat).get_by_label("Good answer").click()
    ask(chat, "Q2")
    finished(chat, 2)
    chat.get_by_role("button", name="New chat").click()
    expect(chat.locator(".turn")).to_have_count(0)
    ask(chat, "Other")
    finished(chat)
    assert [said(request) for request in endpoint.requests] == [["Q1"], ["Q1", "A1", "Q2"], ["Other"]]

    notebook.restart_kernel()
    ask(chat, "Typed too late")
    expect(chat.get_by_role("alert")).to_have_text("Not sent. The kernel has stopped. Run this cell again.")
    expect(chat.get_by_role("textbox")).to_have_value("Typed too late")

    notebook.run(f"lab = al.Lab({str(lab.path)!r})")
    chat = open_chat()
    chat.get_by_role("button", name="History").click()
    chat.get_by_role("button", name="Q1").click()
    expect(chat.locator(".answer")).to_have_text(["A1", "A2"])
    expect(chat.get_by_label("Good answer").first).to_have_attribute("aria-pressed", "true")
    ask(chat, "Q3")
    finished(chat, 3)
    assert said(endpoint.requests[-1]) == ["Q1", "A1", "Q2", "A2", "Q3"]


def test_python_can_ask_and_the_static_view_holds_the_talk(lab):
    chat = al.widgets.Chat(lab.agent("shout", lambda question: question.upper()))
    assert chat.ask("<b>hi</b>").wait().answer == "<B>HI</B>"
    assert "&lt;B&gt;HI" in chat._repr_mimebundle_()[0]["text/html"]


def test_a_bare_function_is_an_agent_of_its_own(lab, tmp_path):
    def shout(question):
        return question.upper()

    named = lab.agent("shout", shout, instructions="Be loud.")
    assert al.widgets.Chat(shout, lab).ask("hi").wait().answer == "HI"
    assert lab.traces().select("name", "request").rows() == [("shout()", "hi")]
    assert lab.agent("shout").config == named.config
    with al.Lab(tmp_path / "other"), pytest.raises(al.InputError, match=r"Chat\(function, lab\)"):
        al.widgets.Chat(shout)


def test_a_bare_function_finds_the_only_open_lab(tmp_path):
    code = "import agentlab as al; lab = al.Lab('only'); al.widgets.Chat(str.upper).ask('hi').wait()"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    with al.Lab(tmp_path / "only") as lab:
        assert lab.traces()["response"].to_list() == ["HI"]
