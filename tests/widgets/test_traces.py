import re

import pytest
from playwright.sync_api import expect

import agentlab as al
from tests.widgets.samples import many, resize, span, trace_id


@pytest.fixture
def table(lab, notebook):
    lab.store.add_spans(many(60))
    lab.add_feedback(trace_id(58), "helpful", False)
    lab.add_feedback(trace_id(57), 'it\'s "fine"', 4)
    lab.add_feedback(trace_id(58), "safety", True, source="judge")
    lab.add_expectation(trace_id(58), "answer", "fifty")
    return notebook.show("table = al.widgets.Traces(lab); table")


def ids(table):
    return table.locator("tbody td:nth-child(2)")


def shows(table, *numbers):
    expect(ids(table)).to_have_text([trace_id(number)[:8] for number in numbers])


def type_filter(table, text):
    table.get_by_label("Filter expression").fill(text)
    table.get_by_label("Filter expression").press("Enter")


def pick(table, field, operator, value=None):
    table.get_by_role("button", name="Add filter").click()
    menu = table.get_by_role("dialog")
    menu.get_by_label("Field").select_option(field)
    menu.get_by_label("Operator").select_option(operator)
    if value is not None:
        menu.get_by_label("Value").fill(value)
    menu.get_by_role("button", name="Apply").click()


def test_columns_are_shown_and_chosen(table):
    expect(table.locator("th")).to_have_text(
        [
            *(
                "",
                "Trace id",
                "Request",
                "Response",
                "State",
                "Execution time",
                "Tokens",
                "Request time",
                "Version",
            ),
            *("helpful", 'it\'s "fine"', "safety", "answer", "Session", "User", "Name", "Run name", "Source"),
        ]
    )
    expect(table.locator("tbody tr").nth(1).locator("td")).to_have_text(
        [
            *("", "00000058", "question 58", "answer 58", "OK", "158 ms", "580", "2026-01-01 00:58:00", "v1"),
            *("No", "–", "Yes", "fifty", "s1", "ana", "assistant", "–", "shop.py"),
        ]
    )
    table.get_by_role("button", name="Columns").click()
    table.get_by_role("checkbox", name="Response").uncheck()
    table.get_by_role("checkbox", name="Cost").check()
    expect(table.get_by_role("columnheader", name="Cost")).to_be_attached()
    expect(table.get_by_role("columnheader", name="Response")).to_have_count(0)
    table.get_by_role("button", name="Reset").click()
    expect(table.get_by_role("columnheader", name="Response")).to_be_visible()


def test_paging_sorting_and_refresh(lab, table):
    expect(table.get_by_text("1–25 of 60")).to_be_visible()
    expect(table.get_by_label("Previous page")).to_be_disabled()
    table.get_by_label("Next page").click()
    shows(table, *range(34, 9, -1))
    table.get_by_role("textbox", name="Page").fill("99")
    table.get_by_role("textbox", name="Page").press("Enter")
    shows(table, *range(9, -1, -1))
    table.get_by_label("Rows on a page").select_option("10")
    shows(table, *range(59, 49, -1))
    table.get_by_role("button", name="Tokens").click()
    expect(table.get_by_role("columnheader", name="Tokens")).to_have_attribute("aria-sort", "descending")
    table.get_by_role("button", name="Tokens").click()
    shows(table, *range(10))
    table.get_by_role("button", name="helpful").click()
    expect(ids(table).first).to_have_text("00000058")
    lab.store.add_spans(resize(70))
    table.get_by_label("Refresh").click()
    expect(table.get_by_text("1–10 of 61")).to_be_visible()


def test_a_typed_filter_and_its_mistakes(notebook, table):
    type_filter(table, "tokens > 500 and feedback.helpful = false")
    shows(table, 58)
    type_filter(table, "tokns > 500")
    expect(table.get_by_role("alert")).to_contain_text("there is no column 'tokns'")
    expect(table.get_by_label("Filter expression")).to_have_value("tokns > 500")
    shows(table, 58)
    type_filter(table, "tokens > 9000")
    expect(table.get_by_text("No trace matches")).to_be_visible()
    expect(table.get_by_role("alert")).to_have_count(0)
    type_filter(table, "state = 'ERROR' or tokens = 10 -- a note")
    pick(table, "tokens", "<", "150")
    shows(table, 10, 1, 0)
    assert notebook.value("table.frame['tokens'].to_list()") == [100, 10, 0]
    assert notebook.value("lab.traces(table.where).height") == 3


def test_picked_conditions(table):
    pick(table, "state", "=")
    shows(table, 50, 40, 30, 20, 10, 0)
    pick(table, "request_time", ">=", "2026-01-01T00:30")
    shows(table, 50, 40, 30)
    pick(table, "request", "contains", "ION 4")
    shows(table, 40)
    for condition in ("State = Error", "Request time", "Request contains"):
        table.get_by_role("button", name=f"Remove {condition}").click()
        expect(table.get_by_role("button", name=f"Remove {condition}")).to_have_count(0)
    pick(table, 'feedback.it\'s "fine"', "is not null")
    shows(table, 57)
    pick(table, "tokens", ">", "many")
    expect(table.get_by_text("Enter a number")).to_be_visible()


def test_search_in_requests_or_everything(lab, notebook, table):
    lab.store.add_spans(resize(70))
    table.get_by_role("searchbox", name="Search").press_sequentially("华东")
    shows(table, 70)
    table.get_by_label("Search in").select_option("request")
    expect(table.get_by_text("No trace matches")).to_be_visible()
    table.get_by_role("searchbox", name="Search").fill("QUESTION 42")
    shows(table, 42)
    assert notebook.value("table.frame['trace_id'].to_list()") == [trace_id(42)]


def test_grouping_by_session(lab, notebook):
    lab.store.add_spans([*many(5), span(9, "alone")])
    table = notebook.show("table = al.widgets.Traces(lab); table")
    table.get_by_role("button", name="Group by session").click()
    shows(table, 1, 4, 0, 3, 2, 9)
    headings = [
        "s12 traces · 50 tokens · 205 ms",
        "s02 traces · 30 tokens · 203 ms1 error",
        re.compile("s21 trace "),
        "No session",
    ]
    expect(table.locator("tr.heading")).to_have_text(headings)
    assert notebook.value("table.frame['session_id'].to_list()") == ["s1", "s1", "s0", "s0", "s2", None]
    table.get_by_role("button", name="s0").click()
    shows(table, 0, 3)


def test_the_selection_spans_pages_and_returns_as_a_frame(notebook, table):
    table.get_by_label(f"Select {trace_id(57)}").check()
    table.get_by_label("Next page").click()
    table.get_by_label(f"Select {trace_id(30)}").check()
    expect(table.get_by_text("2 selected")).to_be_visible()
    assert notebook.value("table.selected['request'].to_list()") == ["question 57", "question 30"]
    table.get_by_label("Select this page").check()
    expect(table.get_by_text("26 selected")).to_be_visible()
    table.get_by_role("button", name="Clear").click()
    expect(table.get_by_label(f"Select {trace_id(30)}")).not_to_be_checked()
    assert notebook.value("table.selected.height") == 0
    notebook.run(f"table.selected_ids = [{trace_id(31)!r}]")
    expect(table.get_by_label(f"Select {trace_id(31)}")).to_be_checked()


def test_a_trace_id_opens_the_explorer_and_a_new_label_reaches_the_table(notebook, table):
    table.get_by_role("button", name="00000059").click()
    expect(table.get_by_role("region", name="Output")).to_contain_text("answer 59")
    table.get_by_role("button", name="Feedback").click()
    notebook.page.keyboard.type("polite\n")
    expect(table.locator(".assessment")).to_contain_text("polite")
    table.get_by_label("Back", exact=True).click()
    expect(table.get_by_role("columnheader", name="polite")).to_be_attached()


def test_the_table_works_by_keyboard(notebook, table):
    keys = notebook.page.keyboard
    table.locator("tbody tr").first.focus()
    for key in ("ArrowDown", "ArrowDown", "Space", "ArrowUp", "Enter"):
        keys.press(key)
    expect(table.get_by_role("region", name="Input")).to_contain_text("question 58")
    keys.press("Escape")
    expect(table.locator("tbody tr").nth(1)).to_be_focused()
    assert notebook.value("table.selected_ids") == [trace_id(57)]


def test_a_version_opens_its_configuration(lab, notebook, table):
    lab.agent("assistant", lambda question: "", instructions="Answer in one line.").tag("v1")
    table.get_by_role("button", name="v1").first.click()
    expect(table.get_by_role("dialog")).to_contain_text("Answer in one line.")
    notebook.page.keyboard.press("Escape")
    table.get_by_role("button", name="v2").first.click()
    expect(table.get_by_role("dialog")).to_contain_text("No stored configuration")
    table.get_by_role("button", name="Show only this version").click()
    expect(table.get_by_text("1–25 of 30")).to_be_visible()


def test_only_one_page_travels(lab):
    lab.store.add_spans([*many(2000), span(5000, "long", inputs="word " * 100_000)], bulk=True)
    table = al.widgets.Traces(lab)
    assert len(table._state) < 20_000
    assert (repr(table), table.frame.height) == ("Traces(total=2001)", 2001)


def test_an_empty_lab_says_how_to_fill_it(notebook):
    table = notebook.show("al.widgets.Traces(lab, group_by_session=True)")
    expect(table.get_by_text("lab.load()")).to_be_visible()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "nope > 1"}, "no column 'nope'"),
        ({"columns": ["nope"]}, "no column 'nope'"),
        ({"page_size": 0}, "page_size"),
        ({"language": "fr"}, "'en', 'zh'"),
    ],
)
def test_bad_arguments_are_refused(lab, options, cause):
    with pytest.raises(al.InputError, match=cause):
        al.widgets.Traces(lab, **options)
