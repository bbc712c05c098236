import pytest
from playwright.sync_api import expect

import agentlab as al
from tests.widgets.samples import many, resize, trace_id

FIRST = trace_id(1)


@pytest.fixture
def editor(lab, notebook):
    lab.store.add_spans(resize())
    return lambda: notebook.show(f"al.widgets.Assessments(lab.get_trace({FIRST!r}), author='ana')")


def stored(lab, number=1):
    return [
        (a.type, a.name, a.value, a.rationale, a.author) for a in lab.get_trace(trace_id(number)).assessments
    ]


def start(widget, button, name, kind=None, value=None):
    widget.get_by_role("button", name=button, exact=True).click()
    widget.get_by_label("Name", exact=True).fill(name)
    if kind:
        widget.get_by_role("radio", name=kind).click()
        widget.get_by_role("textbox", name="Value").fill(value)


def save(widget):
    widget.get_by_role("button", name="Save").click()
    expect(widget.locator("form")).to_have_count(0)


def test_each_type_of_value_is_saved_as_itself(lab, editor):
    widget = editor()
    start(widget, "Feedback", "helpful")
    widget.get_by_role("radio", name="No").click()
    widget.get_by_label("Rationale").fill("没有报价")
    save(widget)
    for name, kind, value in [
        ("order", "Number", str(2**70 + 1)),
        ("price", "Number", "7.0"),
        ("code", "String", "007"),
    ]:
        start(widget, "Expectation", name, kind, value)
        save(widget)
    assert repr(stored(lab)) == repr(
        [
            ("feedback", "helpful", False, "没有报价", "ana"),
            ("expectation", "order", 2**70 + 1, None, "ana"),
            ("expectation", "price", 7.0, None, "ana"),
            ("expectation", "code", "007", None, "ana"),
        ]
    )
    expect(widget.locator(".assessment .badge")).to_have_text(["No", str(2**70 + 1), "7.0", "007"])


def test_limits_are_checked_while_typing(lab, editor):
    widget = editor()
    start(widget, "Feedback", "a.b", "Number", "1,5")
    widget.get_by_label("Rationale").fill("好" * 502)
    problems = widget.locator(".problem:not(:empty)")
    expect(problems).to_have_text(
        ["A name cannot contain “.”", "Enter a number", "2 over the limit of 500 characters"]
    )
    widget.get_by_label("Name", exact=True).fill("n" * 101)
    widget.get_by_role("radio", name="String").click()
    widget.get_by_label("Rationale").fill("😀" * 500)
    widget.get_by_role("button", name="Save").click()
    expect(problems).to_have_text(["1 over the limit of 100 characters", "Required"])
    widget.get_by_label("Name", exact=True).fill("n" * 100)
    widget.get_by_role("textbox", name="Value").fill("v" * 501)
    expect(problems).to_have_text(["1 over the limit of 500 characters"])
    assert stored(lab) == []
    widget.get_by_role("textbox", name="Value").press("Backspace")
    save(widget)
    assert stored(lab) == [("feedback", "n" * 100, "v" * 500, "😀" * 500, "ana")]


def test_cards_expand_edit_and_delete_and_name_their_writer(lab, editor):
    mine = lab.add_feedback(FIRST, "rating", 3, rationale="No price", author="bo")
    lab.add_feedback(FIRST, "safety", True, source="judge", author="small")
    widget = editor()
    cards = widget.locator(".assessment")
    expect(cards).to_have_text(["rating3bo", "safetyYesJudge · small"])
    for _ in range(2):
        cards.first.locator("summary").click()
        expect(widget.get_by_text("No price")).to_be_visible()
        cards.first.locator("summary").click()
        expect(widget.get_by_text("No price")).to_be_hidden()
    cards.last.locator("summary").click()
    expect(cards.last.get_by_label("Delete")).to_be_visible()
    expect(cards.last.get_by_label("Edit")).to_have_count(0)

    cards.first.locator("summary").click()
    cards.first.get_by_label("Edit").click()
    widget.get_by_role("textbox", name="Value").fill("4")
    save(widget)
    expect(cards.first).to_contain_text("Edited · ana")
    cards.first.get_by_label("Delete").click()
    widget.get_by_role("button", name="Cancel").click()
    assert stored(lab)[0] == ("feedback", "rating", 4, "No price", "bo")
    cards.first.get_by_label("Delete").click()
    widget.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(cards).to_have_count(1)
    history = lab.assessment_history(mine.assessment_id)
    assert len(history) == 3


def test_an_imported_value_past_the_limits_survives_an_edit(lab, editor):
    value = {"facts": ["x" * 600, 2**70]}
    lab.store.assessments.add([al.Assessment(trace_id=FIRST, name="a.b", type="expectation", value=value)])
    widget = editor()
    widget.locator(".assessment summary").click()
    widget.get_by_label("Edit").click()
    widget.get_by_label("Rationale").fill("Checked")
    save(widget)
    assert stored(lab) == [("expectation", "a.b", value, "Checked", None)]


def test_feedback_on_one_span(lab, notebook):
    lab.store.add_spans(resize())
    widget = notebook.show(f"lab.get_trace({FIRST!r})")
    widget.get_by_role("tab", name="Details and timeline").click()
    widget.get_by_role("treeitem").nth(2).click()
    start(widget, "Feedback", "right_tool")
    widget.get_by_label("Applies to").select_option(label="Span: lookup")
    save(widget)
    expect(widget.locator(".assessment")).to_contain_text("lookup")
    assert [a.span_id for a in lab.get_trace(FIRST).assessments] == ["lookup"]


def test_a_failed_save_says_so_and_keeps_what_was_typed(lab, editor):
    widget = editor()
    start(widget, "Feedback", "helpful")
    widget.get_by_label("Rationale").fill("A long thought")
    lab.store.purge([FIRST])
    widget.get_by_role("button", name="Save").click()
    expect(widget.get_by_role("alert")).to_contain_text("Not saved. The lab at")
    expect(widget.get_by_label("Rationale")).to_have_value("A long thought")
    lab.store.add_spans(resize())
    save(widget)
    assert stored(lab) == [("feedback", "helpful", True, "A long thought", "ana")]


def test_a_save_waits_for_a_busy_kernel_and_happens_once(lab, notebook, editor, tmp_path):
    widget = editor()
    start(widget, "Feedback", "helpful")
    flag = tmp_path / "go"
    notebook.start(f"import os, time\nwhile not os.path.exists({str(flag)!r}): time.sleep(0.05)")
    try:
        widget.get_by_label("Rationale").press("Control+Enter")
        widget.get_by_label("Rationale").press("Control+Enter")
        expect(widget.get_by_text("Waiting for the kernel")).to_be_visible()
    finally:
        flag.touch()
    expect(widget.locator(".assessment")).to_have_count(1)
    expect(widget.get_by_text("Waiting for the kernel")).to_be_hidden()
    notebook.run("pass")
    assert len(stored(lab)) == 1


def test_a_read_only_lab_offers_no_changes(lab, notebook):
    lab.store.add_spans(resize())
    lab.add_feedback(FIRST, "helpful", True, rationale="Clear")
    widget = notebook.show(f"al.widgets.Assessments(al.Lab(lab.path, read_only=True).get_trace({FIRST!r}))")
    widget.locator(".assessment summary").click()
    expect(widget.get_by_text("Clear")).to_be_visible()
    expect(widget.get_by_role("complementary").get_by_role("button")).to_have_count(0)


def test_a_labelling_pass_by_keyboard(lab, notebook):
    lab.store.add_spans(many(4))
    code = "(labels := al.widgets.Assessments(lab.traces().reverse(), lab, name='correct', author='ana'))"
    widget = notebook.show(code)
    keys, question = notebook.page.keyboard, widget.get_by_role("region", name="Input")
    question.click()
    for key, number in [("y", 1), ("N", 2), ("ArrowLeft", 1), ("y", 2), ("j", 3), ("k", 2)]:
        keys.press(key)
        expect(question).to_contain_text(f"question {number}")
        expect(widget.get_by_role("group", name="Labelling")).not_to_have_attribute("aria-busy", "true")
    expect(widget.get_by_text("2 of 4 labelled")).to_be_visible()
    assert stored(lab, 1) == [("feedback", "correct", True, None, "ana")]

    keys.press("e")
    keys.type("any key")
    widget.get_by_label("Next trace").click()
    expect(question).to_contain_text("question 3")
    keys.press("u")
    expect(widget.get_by_label("Name", exact=True)).to_have_value("any key")
    widget.get_by_role("textbox", name="Value").fill("yes, no")
    keys.press("Control+Enter")
    expect(widget.locator(".assessment")).to_contain_text("any key")
    keys.press("o")
    expect(widget.get_by_role("tab", name="Overview")).to_be_visible()
    assert notebook.value("[labels.trace.request, labels.frame.height]") == ["question 2", 3]
    assert notebook.cell_count() == 1
    expect(notebook.show(code).get_by_text("3 / 4")).to_be_visible()


def test_a_pass_shows_the_whole_conversation_and_no_score_before_the_answer(lab, notebook):
    said = ["My order?", "Which one?", "The blue lamp", "It has shipped."]
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    for version, reward in (("v1", 1), ("v2", 0)):
        rows = [{"case_id": n, "traj": messages, "reward": reward} for n in range(2)]
        lab.load_run(rows, version=version, messages="traj", scores=["reward"])
    widget = notebook.show("(labels := al.widgets.Assessments(lab.compare('v1', 'v2').broken, lab))")
    expect(widget.locator(".message")).to_contain_text(said[1:])
    expect(widget.get_by_role("region", name="Scores")).to_have_text("ScoresHidden until you answer")
    widget.get_by_role("button", name="Yes").click()
    expect(widget).to_contain_text("2 / 2")
    widget.get_by_label("Previous trace").click()
    expect(widget.get_by_role("region", name="Scores")).to_contain_text("rewardNo")
    assert notebook.value("labels.trace.version") == "v2"


def test_people_who_share_an_account_do_not_replace_each_others_answers(lab, notebook):
    lab.store.add_spans(many(2))
    lab.add_feedback(FIRST, "helpful", True)
    widget = notebook.show(f"al.widgets.Assessments({[trace_id(0), FIRST]}, lab)")
    widget.get_by_label("Next trace").click()
    expect(widget).to_contain_text("2 / 2")
    for answer, values in (("No", [True, False]), ("Yes", [True, True])):
        widget.locator(".footer").get_by_role("button", name=answer).click()
        expect(widget.locator(".footer [aria-pressed=true]")).to_contain_text(answer)
        expect(widget.get_by_role("group", name="Labelling")).not_to_have_attribute("aria-busy", "true")
        assert [value for _, _, value, _, _ in stored(lab)] == values


def test_two_people_label_one_lab_at_once(lab, notebook):
    lab.store.add_spans(many(2))
    widget = notebook.show(f"al.widgets.Assessments({[trace_id(0), FIRST]}, lab)")
    widget.locator(".signature").get_by_role("button").click()
    widget.get_by_label("Your name").fill("ana")
    widget.get_by_label("Your name").press("Enter")
    expect(widget.locator(".signature")).to_have_text("Labelling asana")
    lab.add_feedback(FIRST, "helpful", False, author="bo")  # from another process
    widget.get_by_label("Next trace").click()
    expect(widget.locator(".assessment")).to_have_text(["helpfulNobo"])
    expect(widget.get_by_text("0 of 2 labelled")).to_be_visible()
    widget.get_by_role("button", name="Yes").click()
    expect(widget.locator(".assessment")).to_have_text(["helpfulNobo", "helpfulYesana"])
    assert [(value, author) for _, _, value, _, author in stored(lab)] == [(False, "bo"), (True, "ana")]


@pytest.mark.parametrize(
    ("traces", "cause"), [([], "no traces"), ([FIRST], "which lab"), ([7], "7 is not a trace")]
)
def test_bad_arguments_are_refused(traces, cause):
    with pytest.raises(al.InputError, match=cause):
        al.widgets.Assessments(traces)
