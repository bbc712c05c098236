import base64
import struct
import zlib

import pytest
from playwright.sync_api import expect

import agentlab as al
from agentlab.widgets.base.wire import encode
from tests.widgets.samples import deep, resize, span, trace_id, wide


@pytest.fixture
def explore(lab, notebook):
    def show(spans, *, details=False):
        lab.store.add_spans(spans, bulk=True)
        explorer = notebook.show(
            f"explorer = al.widgets.Explorer(lab.get_trace({spans[0].trace_id!r})); explorer"
        )
        if details:
            explorer.get_by_role("tab", name="Details and timeline").click()
        return explorer

    return show


def names(explorer):
    return explorer.get_by_role("treeitem").locator(".span-name")


def open_span(explorer, name, tab):
    names(explorer).get_by_text(name, exact=True).click()
    pane = explorer.locator(".span-pane")
    expect(pane.get_by_role("heading").first).to_have_text(name)
    pane.get_by_role("tab", name=tab).click()
    return pane.get_by_role("tabpanel")


def picture(size):
    """A one-pixel PNG as a data URI, padded to about `size` bytes."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    body = chunk(b"paDd", bytes(size)) + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + header + body).decode()


def test_the_overview(lab, notebook):
    lab.store.add_spans(resize())
    lab.add_feedback(trace_id(1), "helpful", False)
    explorer = notebook.show(f"lab.get_trace({trace_id(1)!r})")
    head = explorer.locator(".explorer-head")
    for fact in ("OK", trace_id(1), "2,100", "$0.0024", "Duration2 s"):
        expect(head).to_contain_text(fact)
    explorer.get_by_label("Copy the trace id").click()
    assert notebook.clipboard() == trace_id(1)

    explorer.get_by_text("Context: 3 messages").click()
    context = explorer.get_by_role("region", name="Input").locator(".message")
    expect(context).to_have_text(["SystemNever invent a price.", "UserHello", "AssistantWhich disk?"])
    expect(explorer.get_by_role("region", name="Output").locator("strong")).to_have_text("200 GiB")
    explorer.get_by_role("region", name="Output").get_by_label("Show the exact text").click()
    expect(explorer.get_by_role("region", name="Output")).to_contain_text("**200 GiB**")
    labels = explorer.get_by_role("region", name="Assessments")
    expect(labels).to_contain_text("helpfulNo")
    expect(labels.get_by_role("button")).to_have_count(0)

    steps = explorer.locator(".step")
    expect(steps).to_have_text(
        ["plan300 ms", "lookup100 ms", "billing1 stepError inside1.2 s", "reply400 ms"]
    )
    steps.nth(1).click()
    expect(steps.nth(1).get_by_role("region", name="Input")).to_contain_text('disk:"d-7"')
    expect(steps.nth(1).get_by_role("region", name="Output")).to_contain_text("华东")
    expect(steps.nth(1)).to_contain_text("Duration100 ms")
    steps.nth(2).click()
    explorer.get_by_text("quote").click()
    expect(explorer.get_by_role("alert")).to_have_text("TimeoutError: no reply")


def test_the_call_chain_looks_through_a_frameworks_plumbing(explore):
    plumbing = [span(1, f"queue-{n}", parent="request") for n in range(20)]
    calls = [span(1, "model", parent="queue-3", kind="llm"), span(1, "send", parent="queue-7", state="ERROR")]
    explorer = explore([span(1, "request"), *plumbing, *calls])
    expect(explorer.locator(".step")).to_have_text(["model10 ms", "sendError10 ms"])


def test_the_timeline_marks_kinds_errors_and_the_slowest_path(notebook, explore):
    explorer = explore(resize(), details=True)
    rows = explorer.get_by_role("treeitem")
    expect(names(explorer)).to_have_text(["storage", "plan", "lookup", "billing", "quote", "reply"])
    expect(rows.nth(1).get_by_role("img", name="llm")).to_be_visible()
    expect(rows.filter(has=notebook.page.get_by_role("img", name="Error"))).to_have_text(["quote1 s"])
    expect(rows.get_by_role("img", name="On the slowest path")).to_have_count(3)
    whole, billing = (rows.nth(at).locator(".bar").bounding_box() for at in (0, 3))
    assert (billing["x"] - whole["x"]) / whole["width"] == pytest.approx(0.2, abs=0.01)
    assert billing["width"] / whole["width"] == pytest.approx(0.6, abs=0.01)
    explorer.get_by_role("button", name="Slowest path").click()
    expect(names(explorer)).to_have_text(["storage", "billing", "quote"])
    assert notebook.value("[span.name for span in explorer.slowest_path]") == ["storage", "billing", "quote"]
    explorer.get_by_role("button", name="Slowest path").click()
    explorer.get_by_role("button", name="Errors (1)").click()
    expect(explorer.locator(".span-pane").get_by_role("alert")).to_have_text("TimeoutError: no reply")
    assert explorer.get_by_role("complementary").bounding_box()["x"] > whole["x"] + whole["width"]


def test_a_keyword_filters_the_tree_by_anything_in_a_span(explore):
    explorer = explore(resize(), details=True)
    for keyword, found in [
        ("warm-replica", ["storage", "lookup"]),
        ('File "billing.py"', ["storage", "billing", "quote"]),
        ("华东", ["storage", "lookup"]),
        ("nTimeout", []),
        ("", ["storage", "plan", "lookup", "billing", "quote", "reply"]),
    ]:
        explorer.get_by_label("Filter spans").fill(keyword)
        expect(names(explorer)).to_have_text(found)


def test_each_tab_of_a_span(explore):
    explorer = explore(resize(), details=True)
    messages = [
        "SystemNever invent a price.",
        "UserGrow d-7",
        'Assistantlookupdisk:"d-7"',
        "Toollookupsize:100",
        "AssistantIt can grow to 200 GiB.",
    ]
    expect(open_span(explorer, "reply", "Chat").locator(".message")).to_have_text(messages)
    panel = open_span(explorer, "lookup", "Inputs and outputs")
    expect(explorer.get_by_role("tab", name="Chat")).to_have_count(0)
    expect(panel.get_by_text("华东")).to_be_visible()
    panel.get_by_text("zone:").click()
    expect(panel.get_by_text("华东")).to_be_hidden()
    expect(open_span(explorer, "lookup", "Attributes")).to_contain_text('cache:"Warm-Replica"')
    events = open_span(explorer, "quote", "Events")
    expect(events).to_contain_text("exception+1 s")
    expect(events.locator("pre")).to_contain_text('File "billing.py", line 7')


def test_the_tree_works_by_keyboard(notebook, explore):
    explorer = explore(resize())
    keys = notebook.page.keyboard
    explorer.get_by_role("tab", name="Overview").focus()
    for key in ("ArrowRight", "Tab", "Tab", "Tab", "Tab", "End", "ArrowUp", "ArrowLeft", "ArrowLeft"):
        keys.press(key)
    expect(names(explorer)).to_have_text(["storage", "plan", "lookup", "billing", "reply"])
    keys.press("ArrowRight")
    keys.press("ArrowRight")
    expect(explorer.locator(".span-pane").get_by_role("heading").first).to_have_text("quote")
    assert notebook.value("explorer.span.name") == "quote"


def test_a_detached_span_finds_its_late_parent_on_refresh(lab, explore):
    explorer = explore(
        [span(1, "a", ms=None, state="IN_PROGRESS"), span(1, "c", parent="b", at=2, dropped=9)], details=True
    )
    expect(explorer.get_by_role("treeitem").last).to_contain_text("Detached")
    expect(explorer.locator(".explorer-head")).to_contain_text("In progressIncomplete")
    lab.store.add_spans([span(1, "b", parent="a", at=1)])
    explorer.get_by_label("Refresh").click()
    expect(names(explorer)).to_have_text(["a", "b", "c"])
    expect(explorer.get_by_text("Detached")).to_have_count(0)


def test_twenty_thousand_siblings_are_drawn_on_demand(notebook, explore):
    explorer = explore(wide(1, 20_000))
    explorer.get_by_role("button", name="Show more steps (19,992 left)").click()
    expect(explorer.locator(".step")).to_have_count(108)
    explorer.get_by_role("tab", name="Details and timeline").click()
    expect(names(explorer)).to_have_count(50)
    explorer.get_by_role("tree").hover()
    notebook.page.mouse.wheel(0, 28 * 10_000)
    expect(names(explorer).get_by_text("step-10003")).to_be_in_viewport()
    explorer.get_by_role("tree").press("End")
    expect(explorer.locator(".span-pane")).to_contain_text("item 19999.")
    explorer.get_by_label("Filter spans").fill("item 12345.")
    expect(names(explorer)).to_have_text(["root", "step-12345"])


def test_a_trace_two_thousand_deep(explore):
    explorer = explore(deep(1, 2000), details=True)
    explorer.get_by_role("tree").press("End")
    expect(explorer.get_by_role("treeitem").last).to_have_attribute("aria-level", "2000")
    expect(names(explorer).get_by_text("level-1999")).to_be_in_viewport(ratio=0.9)


def test_awkward_values_are_shown_exactly(notebook, explore):
    outputs = {
        "order": 2**53 + 1,
        "x": 2**70,
        "code": "007",
        "2": 1.0,
        "1": float("nan"),
        "most": float("inf"),
    }
    spans = [
        span(1, "root", inputs="ok\ud83d", tags={"order": 2**53 + 1}),
        span(1, "tool", parent="root", outputs=outputs),
    ]
    explorer = explore(spans)
    expect(explorer.get_by_role("region", name="Input")).to_contain_text("ok\ufffd")
    expect(explorer.get_by_role("region", name="Tags")).to_contain_text("order9007199254740993")
    explorer.locator(".step").click()
    lines = [
        "order:9007199254740993",
        "x:1180591620717411303424",
        'code:"007"',
        "2:1.0",
        '1:"NaN"',
        'most:"Infinity"',
    ]
    expect(explorer.locator(".json-line")).to_have_text(lines)
    explorer.locator(".step").get_by_label("Copy").click()
    assert '"x": 1180591620717411303424' in notebook.clipboard()
    table = notebook.show("al.widgets.Traces(lab, columns=['request', 'tags.order'])")
    expect(table.locator("tbody td")).to_have_text(["", "00000001", "ok\ufffd", "9007199254740993"])


def test_large_payloads_come_in_parts(notebook, explore):
    nested = "bottom"
    for _ in range(14):
        nested = {"in": nested}
    chat = [{"role": "user", "content": f"turn {n}"} for n in range(35)]
    outputs = {"text": "😀" * 2000 + "the end", "nested": nested, "rows": list(range(150))}
    explorer = explore(
        [span(1, "root"), span(1, "big", parent="root", inputs=chat, outputs=outputs)], details=True
    )
    panel = open_span(explorer, "big", "Chat")
    panel.get_by_role("button", name="Show earlier messages (5)").click()
    expect(panel.locator(".message")).to_have_text([f"Userturn {n}" for n in range(35)])
    panel.get_by_role("button", name="7 more characters").click()
    expect(panel.get_by_text("the end")).to_be_visible()
    panel.get_by_text("in:").last.click()
    expect(panel.get_by_text("bottom")).to_be_visible()
    panel.get_by_text("[150 items]").click()
    panel.get_by_role("button", name="Show more (50 left)").click()
    expect(panel.locator(".json-line").last).to_have_text("149:149")


def test_a_picture_travels_only_when_asked_for(notebook, explore):
    image = {"type": "image_url", "image_url": {"url": picture(4_000_000)}}
    chat = [{"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}] * 10
    explorer = explore(
        [span(1, "look", kind="llm", inputs={"messages": chat}, outputs="A dot.")], details=True
    )
    buttons = open_span(explorer, "look", "Chat").get_by_role("button", name="Show image/png")
    expect(buttons).to_have_count(10)
    assert notebook.value("len(explorer._state)") < 20_000
    buttons.first.click()
    expect(explorer.locator("img")).to_have_js_property("naturalWidth", 1)
    assert notebook.save().stat().st_size < 20_000


def test_a_trace_that_is_in_no_lab_keeps_its_pictures_in_the_kernel():
    trace = al.Trace(
        [span(1, "draw", inputs={"question": "Draw", "image": picture(500_000)}, outputs=picture(500_000))]
    )
    explorer = al.widgets.Explorer(trace)
    assert len(explorer._state + explorer._static()) < 5000
    assert '"writable":false' in explorer._state


def test_search_reads_json_inside_strings():
    trace = al.Trace([span(1, "root"), span(1, "tool", parent="root", inputs='{"q": "\\u6269\\u5bb9"}')])
    assert [found.name for found in al.widgets.Explorer(trace).search("扩容")] == ["tool"]


def test_every_span_of_the_public_traces_opens(lab, public_data):
    for folder in (public_data / "traces").iterdir():
        if folder.is_dir():
            lab.load(folder)
    table = al.widgets.Traces(lab)
    sizes = [
        len(encode(table._on_span(trace_id, span_id)))
        for trace_id in table.frame["trace_id"]
        for span_id in table._on_open_trace(trace_id)["spans"]["id"]
    ]
    assert len(sizes) == lab.spans().height > 500
    assert max(sizes) < 1_000_000
