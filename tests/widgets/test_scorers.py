import subprocess
import sys

import pytest
from playwright.sync_api import expect

import agentlab as al
from agentlab.evaluation.online import SavedScorers
from tests.support.endpoint import Endpoint, Fail
from tests.widgets.samples import span

MARKUP = "<b>bold</b><img src=x onerror='window.ran=1'>"
WATCHER = """
import sys, time, agentlab as al
watcher = al.Lab(sys.argv[1]).watch([al.scorers.not_empty()])
time.sleep(600)
"""


@pytest.fixture
def endpoint(notebook):
    with Endpoint() as endpoint:
        model = f"al.Model('scripted', base_url={endpoint.model().base_url!r}, api_key='test')"
        notebook.run(f"lab.add_model('judge', {model})")
        yield endpoint
        notebook.run("lab.close()")


def button(widget, name):
    return widget.get_by_role("button", name=name, exact=True)


def tab(widget, name):
    return widget.get_by_role("tab", name=name)


def status(widget, name):
    return widget.get_by_role("article", name=name).get_by_role("status")


def ask(lab, question):
    with lab.record():
        al.trace(lambda question: "Fine.", name="agent")(question)


@pytest.mark.usefixtures("endpoint")
def test_a_scorer_is_created_in_three_tabs(lab, notebook):
    lab.store.add_spans([span(n, "chat", inputs="q", version=f"v{n}") for n in range(3)])
    widget, keys = notebook.show("al.widgets.Scorers(lab)"), notebook.page.keyboard
    expect(widget.get_by_text("No scorers yet")).to_be_visible()
    button(widget, "New scorer").click()
    expect(widget.get_by_label("Name")).to_be_focused()
    keys.type("polite")
    keys.press("Tab")
    keys.type(MARKUP)
    tab(widget, "Judge").click()
    widget.get_by_label("Kind of judge").select_option("judge")
    tab(widget, "Judge").press("ArrowRight")
    widget.get_by_label("Sampling rate").fill("150")
    expect(widget).to_contain_text("Enter a number from 0 to 100")
    widget.get_by_label("Share of traces").press("Home")
    expect(widget.get_by_label("Sampling rate")).to_have_value("0")
    widget.get_by_label("Sampling rate").fill("7%")
    widget.get_by_label("Filter").fill("versoin = 'v1'")
    expect(widget).to_contain_text("there is no column 'versoin'")

    button(widget, "Create").click()
    expect(widget.get_by_label("Prompt")).to_be_focused()
    keys.type("Is it polite?\nBe strict.")
    keys.press("Control+Enter")
    expect(widget.get_by_role("alert")).to_contain_text("Not saved. Cannot use the filter")
    assert lab.scorers().is_empty()
    tab(widget, "Automatic scoring").click()
    widget.get_by_label("Filter").fill("version = 'v1'")
    expect(widget).to_contain_text("Matches 1 of the 3 traces")
    keys.press("Enter")

    card = widget.get_by_role("article", name="polite")
    expect(card.locator(".badge")).to_have_text("Own prompt")
    expect(card.locator("dd")).to_have_text(["On", "7%", "judge", "version = 'v1'"])
    expect(card).to_contain_text(MARKUP)
    expect(card.locator("b, img")).to_have_count(0)
    assert lab.scorers().row(0)[:7] == ("polite", "judge", MARKUP, "judge", True, 0.07, "version = 'v1'")
    assert SavedScorers(lab.store).get("polite").options == {"prompt": "Is it polite?\nBe strict."}


@pytest.mark.usefixtures("endpoint")
def test_a_judge_is_given_a_range_and_a_pass_mark_then_labels(lab, notebook):
    widget = notebook.show("al.widgets.Scorers(lab)")
    button(widget, "New scorer").click()
    widget.get_by_label("Name").fill("tone")
    tab(widget, "Judge").click()
    widget.get_by_label("Kind of judge").select_option("judge")
    widget.get_by_label("Prompt").fill("How warm is it?")
    widget.get_by_role("radio", name="A number").click()
    widget.get_by_label("Pass mark").fill("6")
    button(widget, "Create").click()
    expect(widget).to_contain_text("Must be from 1 to 5")
    widget.get_by_label("Highest").fill("10")
    button(widget, "Create").click()
    card, saved = widget.get_by_role("article", name="tone"), SavedScorers(lab.store)
    expect(card).to_contain_text("1 – 10")
    assert saved.get("tone").options == {"prompt": "How warm is it?", "range": [1, 10], "pass_mark": 6}

    button(widget, "Edit tone").click()
    tab(widget, "Judge").click()
    expect(widget.get_by_label("Pass mark")).to_have_value("6")
    widget.get_by_role("radio", name="A label").click()
    widget.get_by_label("Labels, one on each line").fill("warm\n cold\n")
    button(widget, "Save").click()
    expect(card).to_contain_text("warm, cold")
    assert saved.get("tone").options == {"prompt": "How warm is it?", "labels": ["warm", "cold"]}

    button(widget, "Edit tone").click()
    tab(widget, "Judge").click()
    widget.get_by_label("Kind of judge").select_option("clarity")
    widget.get_by_label("Pass mark").fill("80")
    button(widget, "Save").click()
    expect(card).to_contain_text("Pass mark80")
    assert saved.get("tone").options == {"pass_mark": 80}


def test_creating_never_replaces_a_scorer(lab, notebook):
    notebook.set_width(700)
    widget = notebook.show("al.widgets.Scorers(lab, language='zh')")
    button(widget, "新建评分器").click()
    widget.get_by_label("名称").fill("mine")
    button(widget, "创建").click()
    widget.get_by_label("模型名称").fill("their-model")
    lab.save_scorer("safety", name="mine", model="other")
    button(widget, "创建").click()
    expect(widget.get_by_role("alert")).to_contain_text("已有名为 'mine' 的评分器")
    tab(widget, "基本信息").click()
    widget.get_by_label("名称").fill("相关")
    button(widget, "创建").click()
    expect(widget.get_by_role("article").locator(".badge")).to_have_text(["安全性", "相关性"])
    assert lab.scorers()["model"].to_list() == ["other", "their-model"]
    assert widget.evaluate("(frame) => [frame.offsetWidth, frame.scrollWidth]") == [700, 698]


def test_cards_switch_edit_and_delete(lab, notebook):
    lab.save_scorer("guidelines", name="rules", model="m", guidelines=["Be kind.", "Be brief."])
    lab.save_scorer("guidelines", name="named", model="m", guidelines={"kind": "Be kind."})
    lab.save_scorer(al.scorers.not_empty())
    saved = SavedScorers(lab.store)
    widget, keys = notebook.show("al.widgets.Scorers(lab)"), notebook.page.keyboard
    widget.get_by_role("switch", name="rules").press(" ")
    expect(status(widget, "rules")).to_have_text("Switched off")
    expect(widget.get_by_role("switch", name="rules")).to_be_focused()
    assert not saved.get("rules").enabled

    button(widget, "Edit rules").click()
    tab(widget, "Judge").click()
    expect(widget.get_by_label("Guidelines")).to_have_value("Be kind.\nBe brief.")
    widget.get_by_label("Guidelines").fill("Be kind.")
    lab.edit_scorer("rules", sample_rate=0.5)
    keys.press("Control+Enter")
    expect(widget.get_by_role("dialog")).to_have_count(0)
    assert (saved.get("rules").options, saved.get("rules").sample_rate) == ({"guidelines": "Be kind."}, 0.5)

    button(widget, "Edit rules").click()
    tab(widget, "Judge").click()
    widget.get_by_label("Kind of judge").select_option("grounding")
    button(widget, "Save").click()
    expect(widget.get_by_role("article", name="rules").locator(".badge")).to_have_text("Grounding")
    assert saved.get("rules").description == "How well is the answer backed by the evidence?"

    for name in ("named", "not_empty"):
        before = saved.get(name).options
        button(widget, f"Edit {name}").click()
        widget.get_by_label("Description").fill("Reworded")
        button(widget, "Save").click()
        expect(widget.get_by_role("article", name=name)).to_contain_text("Reworded")
        assert saved.get(name).options == before

    for answer in ("Cancel", "Delete"):
        assert saved.find("named")
        button(widget, "Delete named").click()
        button(widget, answer).click()
    expect(widget.get_by_role("article")).to_have_count(2)
    assert saved.find("named") is None


def test_a_card_says_whether_it_is_really_being_run(lab, notebook, endpoint):
    lab.save_scorer("safety", model="judge")
    lab.save_scorer("relevance", model="absent")
    widget = notebook.show("widget = al.widgets.Scorers(lab); widget")
    expect(status(widget, "safety")).to_contain_text("Not running: nothing is watching")
    expect(status(widget, "relevance")).to_contain_text("lacks the model “absent”")
    button(widget, "Watch here").click()
    expect(status(widget, "safety")).to_have_text("Scoring new traces")
    expect(status(widget, "relevance")).to_contain_text("no watcher can run it")
    expect(status(widget, "relevance")).to_contain_text("no model named 'absent'")

    ask(lab, "Is my disk healthy?")
    expect(widget.get_by_role("article", name="safety")).to_contain_text("1 scored")
    endpoint.respond = lambda request: Fail(401)
    ask(lab, "And now?")
    notebook.run("lab.watch().poll(); widget.refresh()")
    expect(status(widget, "safety")).to_contain_text("its last try failed")
    expect(widget.get_by_role("article", name="safety")).to_contain_text("1 scored · 1 error")

    button(widget, "Stop watching").click()
    expect(status(widget, "safety")).to_contain_text("Not running: nothing is watching")


def test_a_watcher_in_another_process_is_seen_until_it_is_killed(lab, notebook):
    lab.save_scorer(al.scorers.not_empty())
    lab.save_scorer("safety", model="absent")
    with subprocess.Popen([sys.executable, "-c", WATCHER, lab.path], stderr=subprocess.DEVNULL) as process:
        try:
            widget = notebook.show("widget = al.widgets.Scorers(lab); widget")
            expect(widget).to_contain_text("1 watcher elsewhere")
            expect(status(widget, "not_empty")).to_have_text("Scoring new traces")
            expect(status(widget, "safety")).to_contain_text("no model named 'absent'")
        finally:
            process.kill()
    notebook.run("widget.refresh()")
    expect(status(widget, "not_empty")).to_contain_text("nothing is watching")

    widget = notebook.show("al.widgets.Scorers(al.Lab(lab.path, read_only=True))")
    expect(status(widget, "not_empty")).to_have_text("Cannot tell whether it is running")
    expect(button(widget, "New scorer")).to_be_disabled()


def test_the_static_view_lists_the_scorers(lab):
    lab.save_scorer("safety", model="m", description=MARKUP, sample_rate=0.07)
    shown = al.widgets.Scorers(lab)._repr_mimebundle_()[0]
    assert shown["text/plain"] == "Scorers(total=1)"
    assert ">7%<" in shown["text/html"]
    assert "&lt;b&gt;bold" in shown["text/html"]
