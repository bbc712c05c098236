"""What holds for all four widgets: themes, width, language, keys, markup and the static view."""

import re

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

import agentlab as al
from tests.widgets.samples import resize, span, trace_id

MARKUP = "<b>bold</b><img src=x onerror='window.ran=1'><script>window.ran=1</script>"
TRACE = f"lab.get_trace({trace_id(1)!r})"

BRIGHTNESS = """(frame) => ["backgroundColor", "color"].map((name) => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.fillStyle = getComputedStyle(frame)[name];
    canvas.fillRect(0, 0, 1, 1);
    return canvas.getImageData(0, 0, 1, 1).data[1];
})"""
OVERFLOWING = """(frame) => [...frame.querySelectorAll("button, input, select, textarea")]
    .filter((each) => !each.closest("table"))
    .filter((each) => each.getBoundingClientRect().right > frame.getBoundingClientRect().right)
    .map((each) => each.outerHTML)"""


def show_all(notebook, options=""):
    calls = [
        "Traces(lab",
        f"Explorer({TRACE}",
        "Assessments(lab.traces(), lab",
        "Chat(lab.agent('echo', lambda question: question)",
    ]
    return [notebook.show(f"al.widgets.{call}, {options})", keep=at > 0) for at, call in enumerate(calls)]


def test_they_follow_the_theme(lab, notebook):
    lab.store.add_spans(resize())
    widgets = show_all(notebook)
    light = [widget.evaluate(BRIGHTNESS) for widget in widgets]
    notebook.set_theme("Dark")
    try:
        dark = [widget.evaluate(BRIGHTNESS) for widget in widgets]
    finally:
        notebook.set_theme("Light")
    assert all(background > 230 and text < 70 for background, text in light)
    assert all(background < 40 and text > 200 for background, text in dark)


@pytest.mark.parametrize(
    ("language", "labels"), [("en", "Columns Overview Feedback Send"), ("zh", "按会话分组 概览 反馈 发送")]
)
def test_they_fit_700_pixels_in_either_language(lab, notebook, language, labels):
    lab.store.add_spans([*resize(), span(2, "long" * 100, inputs="unbroken" * 100, session_id="s" * 200)])
    notebook.set_width(700)
    for widget, label in zip(show_all(notebook, f"language={language!r}"), labels.split(), strict=True):
        expect(widget.locator(f"button:has-text('{label}'), button[aria-label='{label}']")).to_be_visible()
        assert widget.bounding_box()["width"] == 700
        assert widget.evaluate(OVERFLOWING) == []


def test_the_language_follows_jupyterlab(notebook):
    notebook.page.evaluate("document.documentElement.lang = 'zh-CN'")
    try:
        expect(notebook.show("al.widgets.Traces(lab)").get_by_text("还没有追踪")).to_be_visible()
    finally:
        notebook.page.evaluate("document.documentElement.lang = 'en'")


def test_keys_stay_in_the_widget(lab, notebook):
    lab.store.add_spans(resize())
    widget = notebook.show(f"runs = globals().get('runs', 0) + 1; {TRACE}")
    runs, keys = notebook.value("runs"), notebook.page.keyboard
    widget.get_by_role("button", name="Feedback").click()
    widget.get_by_label("Rationale").click()
    for key in ("a", "Enter", "b", "Shift+Enter", "c"):
        keys.press(key)
    expect(widget.get_by_label("Rationale")).to_have_value("a\nb\nc")
    keys.press("Escape")
    for key in ("a", "b", "d", "d", "x", "Control+Enter", "Shift+Enter"):
        keys.press(key)
    assert (notebook.cell_count(), notebook.value("runs")) == (1, runs)


def test_markup_shows_as_text_and_nothing_is_fetched(lab, notebook):
    answer = f"{MARKUP} ![chart]({notebook.address}/chart.png) [go](javascript:window.ran=1)"
    lab.store.add_spans(
        [span(1, MARKUP, inputs={MARKUP: MARKUP}, outputs=answer, version=MARKUP, error=MARKUP)]
    )
    lab.add_feedback(trace_id(1), "<i>name</i>", MARKUP, rationale=MARKUP, author=MARKUP)
    *widgets, chat = show_all(notebook)
    chat.get_by_role("textbox").fill(answer)
    chat.get_by_role("textbox").press("Enter")
    expect(chat.get_by_role("link", name="chart")).to_be_visible()
    for widget in (*widgets, chat):
        expect(widget).to_contain_text(MARKUP)
        expect(widget.locator("b, i, img, script, a[href^=javascript]")).to_have_count(0)
    assert notebook.page.evaluate("window.ran") is None


@pytest.mark.filterwarnings("ignore:Python3Lexer is deprecated")  # nbconvert's own use of Pygments
def test_an_exported_notebook_keeps_a_readable_view(lab, notebook):
    lab.store.add_spans([*resize(), span(0, "other", inputs=MARKUP)])
    lab.add_expectation(trace_id(1), "price", "About 50 a month")
    show_all(notebook)
    saved = nbformat.read(notebook.save(), as_version=4)
    views = [
        HTMLExporter(template_name="basic").from_notebook_node(nbformat.v4.new_notebook(cells=[cell]))[0]
        for cell in saved.cells
    ]
    texts = [re.sub("<[^>]+>", " ", view) for view in views]
    assert "Grow d-7" in texts[0]
    assert "&lt;b&gt;bold" in texts[0]
    assert "TimeoutError: no reply" in texts[1]
    assert "About 50 a month" in texts[2]
    assert "echo" in texts[3]
    assert not any(re.search("<(iframe|img|script)", view) for view in views)


def test_their_text_form_is_stable(lab):
    lab.store.add_spans(resize())
    trace = lab.get_trace(trace_id(1))
    agent = lab.agent("echo", lambda question: question)
    widgets = [
        al.widgets.Traces(lab),
        al.widgets.Explorer(trace),
        al.widgets.Assessments(trace),
        al.widgets.Chat(agent),
    ]
    assert [widget._repr_mimebundle_()[0]["text/plain"] for widget in widgets] == [
        "Traces(total=1)",
        "Explorer('storage', spans=6)",
        "Assessments(traces=1)",
        "Chat('echo', turns=0)",
    ]
