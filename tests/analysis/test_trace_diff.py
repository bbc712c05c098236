import pytest

import agentlab as al
from agentlab.analysis.tracediff import TraceDiff
from agentlab.formats.chat import chat_spans
from tests.benchmarks.analysis import long_trace
from tests.support.runs import trace

FIND, PRICE, LIMIT = ("find", {"id": 1}, "disk"), ("price", {"gib": 100, "id": 1}, 50), ("limit", {}, 500)


@pytest.mark.parametrize(
    ("calls", "name", "change"),
    [
        ([FIND, PRICE], "limit", "not called"),
        ([FIND, FIND, LIMIT, PRICE], "find", "extra call"),
        ([FIND, LIMIT, ("price", {"gib": 10, "id": 1}, 5)], "price", "other arguments"),
        ([FIND, ("limit", {}, 20), PRICE], "limit", "another result"),
    ],
)
def test_the_first_call_that_differs_is_marked(calls, name, change):
    diff = TraceDiff(trace(FIND, LIMIT, PRICE), trace(*calls, question="Worded otherwise"))
    assert diff.frame.filter("first").select("name", "change").rows() == [(name, change)]
    assert diff.frame.filter(kind="tool", change="same").height == len(calls) - (change != "not called")


def test_the_order_of_keys_makes_no_difference():
    diff = TraceDiff(trace(PRICE), trace(("price", {"id": 1, "gib": 100}, 50)))
    assert diff.parting is None
    assert "same steps" in repr(diff)


def test_with_the_same_calls_they_part_at_the_answer():
    diff = TraceDiff(trace(PRICE, answer="50"), trace(PRICE, answer="五十"))
    assert diff.frame.filter("first").select("kind", "candidate_result").row(0) == ("answer", "五十")


def test_a_crash_is_named():
    assert "candidate crashed" in TraceDiff(trace(PRICE), trace(PRICE, error="boom")).summary


def test_a_difference_deep_in_a_long_result_is_shown():
    before, after = (
        trace(("read", {}, f"{'word ' * 900}{value}{' word' * 900}")) for value in ("alpha", "omega")
    )
    html = TraceDiff(before, after)._repr_html_()
    assert "<mark>alpha</mark>" in html
    assert "<mark>omega</mark>" in html


def test_long_traces_align_and_show_a_window():
    diff = TraceDiff(long_trace(3000, 1), long_trace(3000, 2))
    assert diff.frame.filter(change="same").height > 2600
    assert [pair.baseline.span_id for pair in diff.pairs if pair.baseline][:-1] == list(map(str, range(3000)))
    assert len(repr(diff).splitlines()) < 200
    assert "more steps" in repr(diff)


def test_a_trace_cannot_steer_the_terminal():
    assert "\x1b" not in repr(TraceDiff(trace(), trace(answer="\x1b[2J")))


def test_a_crash_with_no_steps_is_not_said_to_part_at_one():
    crashed = al.Trace(chat_spans([], trace_id="f" * 32, error="boom"))
    assert (
        TraceDiff(trace(("price", {}, "1")), crashed).summary == "candidate crashed, and recorded no steps."
    )
