import re

import pytest
from playwright.sync_api import expect

import agentlab as al
from tests.widgets.samples import span, trace_id

MARKUP = "<b>bold</b><img src=x onerror='window.ran=1'>"


def double(question):
    if question == "3":
        raise ValueError("no threes")
    return 2 * int(question)


@al.scorer
def small(answer: str) -> bool:
    if answer == "4":
        raise RuntimeError("the judge is away")
    return int(answer) < 20


@pytest.fixture
def runs(lab):
    cases = lab.dataset("doubles", [(str(n), str(2 * n + (n == 5))) for n in range(30)])
    first = lab.evaluate(double, cases, [al.scorers.exact(), small], name="first", version="v1")
    cases.add([("100", "200")])
    rows = [{"question": MARKUP, "answer": MARKUP, "ok": 1}]
    return first, lab.load_run(rows, name=MARKUP, scores=["ok"])


def show(notebook):
    return notebook.show("widget = al.widgets.Runs(lab); widget")


def button(widget, name):
    return widget.get_by_role("button", name=name, exact=True)


def names(widget):
    return widget.locator(".run-name .link")


def answers(widget, number):
    return widget.locator(f".answer-rows td:nth-child({number})")


def test_the_list_gives_each_scorers_result_and_opens_the_pinned_dataset(runs, notebook):
    widget = show(notebook)
    expect(names(widget)).to_have_text([MARKUP, "first"])
    expect(widget.locator("b, img")).to_have_count(0)
    loaded, first = (row.locator("td") for row in widget.locator("tbody tr").all())
    expect(loaded.nth(4)).to_have_text("-")
    expect(first.nth(2)).to_have_text(re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"))
    expect(widget.locator("th")).to_contain_text(["Passed", "ok", "exact", "small"])
    # The Wilson intervals of 28 in 30 and of 8 in 29.
    expect(first.nth(7)).to_have_text("93.3% 78.7–98.2%n = 300 errors")
    expect(first.nth(8)).to_have_text("27.6% 14.7–45.7%n = 291 error")
    expect(first.nth(5)).to_contain_text("1 crashed1 undecided")

    button(widget, "exact").click()
    expect(names(widget)).to_have_text(["first", MARKUP])
    assert notebook.value("widget.frame['name'].to_list()") == ["first", MARKUP]

    button(widget, "doubles #1").click()
    dialog = widget.get_by_role("dialog")
    expect(dialog).to_contain_text("The dataset is now at version 2.")
    button(dialog, "Next page").click()
    expect(dialog.locator("td:nth-child(2)")).to_have_text(["25", "26", "27", "28", "29"])
    notebook.page.keyboard.press("Escape")
    button(widget, "Unnamed").click()
    expect(dialog.locator("td:nth-child(2)")).to_have_text([MARKUP])
    notebook.page.keyboard.press("Escape")
    button(widget, "v1").click()
    expect(dialog).to_contain_text("Version v1")
    notebook.page.keyboard.press("Escape")


def test_a_colour_is_set_and_runs_are_deleted_after_confirming(lab, runs, notebook):
    widget, keys = show(notebook), notebook.page.keyboard
    button(widget, "Colour of first").click()
    button(widget, "Red").click()
    dot = button(widget, "Colour of first").locator(".run-dot")
    expect(dot).to_have_css("background-color", "rgb(220, 61, 67)")
    assert lab.get_run("first").info.color == "#dc3d43"
    button(widget, "Colour of first").click()
    button(widget, "No colour").click()
    expect(dot).to_have_class(re.compile("unset"))

    lab.load_run([{"question": "q", "answer": "a"}], name="late")
    button(widget, "Refresh").click()
    button(widget, "Delete late").click()
    keys.press("Enter")  # the focus is on Cancel
    expect(widget.get_by_role("dialog")).to_have_count(0)
    assert lab.runs().height == 3
    button(widget, "Delete late").click()
    button(widget, "Delete").click()
    expect(names(widget)).to_have_count(2)

    widget.locator("tbody tr").first.focus()
    for key in (" ", "ArrowDown", " "):
        keys.press(key)
    expect(widget).to_contain_text("2 selected")
    assert notebook.value("widget.selected['name'].to_list()") == [MARKUP, "first"]
    button(widget, "Delete selected").click()
    expect(widget.get_by_role("dialog", name="Delete 2 runs?").locator("li")).to_have_text([MARKUP, "first"])
    button(widget, "Delete").click()
    expect(widget).to_contain_text("No runs yet")
    assert (lab.runs().height, lab.traces().height, notebook.value("widget.selected_ids")) == (0, 32, [])


def test_a_run_opens_to_its_traces_with_its_own_scores(lab, runs, notebook):
    first, _ = runs
    first.rescore(al.scorer(lambda answer: False, name="exact"), name="again")
    widget, keys = show(notebook), notebook.page.keyboard
    button(widget, "first").press("Enter")
    expect(widget.locator(".answer-rows th")).to_have_text(
        ["Trace id", "Request", "Response", "Time (ms)", "State", "Result", "exact", "small", "expected"]
    )
    rows = widget.locator(".answer-rows tbody tr")
    ids = first.results["trace_id"]
    expect(rows.nth(2).locator("td")).to_have_text(
        [ids[2][:8], "2", "4", re.compile(r"^[\d,.]+$"), "OK", "–", "Yes", "Error", "4"]
    )
    expect(rows.nth(2).get_by_title("the judge is away")).to_be_visible()
    expect(rows.nth(3)).to_contain_text("no threes")
    assert notebook.value("widget.run.run_id") == first.run_id
    button(widget, "Next page").click()
    expect(answers(widget, 2)).to_have_text(["25", "26", "27", "28", "29"])

    search = widget.get_by_role("searchbox")
    search.press_sequentially(ids[7][2:20].upper())
    expect(answers(widget, 2)).to_have_text(["7"])
    assert notebook.value("widget.frame['response'].to_list()") == ["14"]
    rows.first.press("Enter")
    expect(widget.get_by_role("tab", name="Overview")).to_be_visible()
    lab.add_expectation(ids[7], "tone", "calm")
    widget.locator(".explorer-head").get_by_role("button").first.click()
    expect(rows.first.locator("td").last).to_have_text("calm")
    expect(rows.first).to_be_focused()
    keys.press("Escape")
    expect(widget.locator(".run-rows tbody tr").last).to_be_focused()

    button(widget, "again").click()
    expect(answers(widget, 7)).to_have_text(["No"] * 25)


def test_a_runs_traces_are_grouped_and_searched_and_their_columns_chosen(lab, notebook):
    talk = [
        ("apple", "red", "s1"),
        ("pear", "green", "s2"),
        ("plum", "like an Apple", "s1"),
        ("fig", "-", None),
    ]
    lab.store.add_spans(
        [span(n, "chat", inputs=q, outputs=a, session_id=s) for n, (q, a, s) in enumerate(talk)]
    )
    for name in ("e1", "e2", "e3", "e4"):
        lab.add_expectation(trace_id(0), name, "x")
    scorers = [al.scorer(lambda answer: len(answer), name=f"s{n}") for n in (1, 2, 3, 4)]
    lab.evaluate_traces([trace_id(n) for n in range(4)], scorers, name="stored")
    notebook.set_width(700)
    widget = notebook.show("al.widgets.Runs(lab, language='zh')")
    button(widget, "stored").click()
    fixed, headers = ["追踪 ID", "请求", "响应", "耗时 (ms)", "状态"], widget.locator(".answer-rows th")
    expect(headers).to_have_text([*fixed, "s1", "s2", "s3", "e1", "e2", "e3"])
    assert widget.bounding_box()["width"] == 700

    button(widget, "列").click()
    for label in ("s4", "e1", "e4", "会话"):
        widget.get_by_role("checkbox", name=label, exact=True).click()
    expect(headers).to_have_text([*fixed, "会话", "s1", "s2", "s3", "s4", "e2", "e3", "e4"])
    button(widget, "恢复默认").click()
    expect(headers).to_have_count(11)

    button(widget, "s1").click()
    expect(answers(widget, 2)).to_have_text(["plum", "pear", "apple", "fig"])
    button(widget, "按会话分组").click()
    expect(widget.locator("tr.heading")).to_have_text(["s12 条追踪", "s21 条追踪", "无会话"])
    expect(answers(widget, 2)).to_have_text(["plum", "apple", "pear", "fig"])
    widget.get_by_role("searchbox").fill("apple")
    expect(answers(widget, 2)).to_have_text(["plum", "apple"])
    widget.get_by_role("searchbox").fill("(")
    expect(widget).to_contain_text("没有匹配的追踪")


def test_a_run_under_way_shows_its_progress_and_no_figures(lab, notebook):
    notebook.run(
        """
        import threading
        started, finish = threading.Event(), threading.Event()
        def slow(question):
            started.set()
            return finish.wait()
        work = threading.Thread(target=lab.evaluate, args=(slow, ["a", "b"], al.scorers.not_empty()))
        work.start(); started.wait()
        """
    )
    try:
        widget = show(notebook)
        expect(widget).to_contain_text("Running 0 / 2")
        expect(button(widget, "Delete slow")).to_be_disabled()
        button(widget, "slow").click()
        expect(widget).to_contain_text("This run has no traces")
    finally:
        notebook.run("finish.set(); work.join()")
    button(widget, "Refresh").click()
    expect(answers(widget, 2)).to_have_text(["a", "b"])
    expect(widget.locator(".run-head")).to_contain_text("n = 2")

    lab.delete_runs(lab.runs()["run_id"])
    button(widget, "Refresh").click()
    expect(widget.get_by_text("No runs yet")).to_be_visible()


def test_the_static_view_has_the_figures(lab, runs):
    shown = al.widgets.Runs(lab)._repr_mimebundle_()[0]
    assert shown["text/plain"] == "Runs(total=2)"
    assert "27.6% [14.7%, 45.7%] n=29 errors=1" in shown["text/html"]
    assert "&lt;b&gt;bold" in shown["text/html"]
    with pytest.raises(al.InputError, match="Run is not a lab"):
        al.widgets.Runs(runs[0])
