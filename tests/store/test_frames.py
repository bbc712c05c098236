import json
from datetime import UTC, datetime

import polars as pl
import pytest

import agentlab as al
from tests.support.spans import make_span, make_traces


def ids(frame):
    return frame["trace_id"].to_list()


def test_an_empty_lab_has_empty_frames_with_their_columns(lab):
    assert {"request", "tokens", "feedback"} <= set(lab.traces("scores.x = true", search="x").columns)
    assert {"inputs", "kind"} <= set(lab.spans("kind = 'tool'").columns)
    assert lab.assessments("value = true").height == lab.sessions().height == 0
    assert lab.sql("select count(*) from traces, spans, assessments, sessions").item() == 0


def test_frames_hold_every_row_newest_first(lab):
    lab.store.add_spans(make_traces(1400, first=100), bulk=True)
    lab.store.add_spans(make_traces(100) + make_traces(1, first=1500))
    assert ids(lab.traces()) == [f"t{i}" for i in range(1500, -1, -1)]
    assert lab.spans().height == 3002
    assert lab.spans("kind = 'llm'", limit=1450).height == 1450
    page = lab.store.page("tokens = 10", limit=2, offset=3)
    assert (ids(page.frame), page.total) == (["t1497", "t1496"], 1501)
    assert lab.traces(offset=5000).is_empty()
    assert lab.traces(limit=1)["request_time"][0] == datetime(2026, 9, 21, 14, 13, 21, 500_000, UTC)


@pytest.mark.usefixtures("place")
@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("扩容", {"literal", "nested"}),
        ("100%", {"percent"}),
        ("1.0", set()),
        ("ÉCOLE", {"accent"}),
        ('say "hi"', {"quote"}),
        ("one\ntwo", {"lines"}),
        ("ntwo", set()),
        (r"C:\new", {"path"}),
        ("\x00b", {"nul"}),
        ("😀", {"emoji"}),
    ],
)
def test_search_is_literal_case_blind_and_on_decoded_text(lab, search, expected):
    payloads = {
        "literal": "云盘扩容",
        "nested": {"arguments": json.dumps({"q": "云盘扩容"})},
        "percent": "100% of 1000",
        "accent": "une école",
        "quote": 'I say "hi"',
        "lines": "one\ntwo",
        "path": r"C:\new",
        "nul": "a\x00b",
        "emoji": json.dumps("😀"),
    }
    for name, payload in payloads.items():
        lab.store.add_spans([make_span(name, inputs="q"), make_span(name, "t", "root", outputs=payload)])
    assert set(ids(lab.traces(search=search))) == set(ids(lab.spans(search=search))) == expected
    assert lab.traces(search=search, search_in="request").is_empty()


@pytest.fixture
def labelled(lab):
    lab.store.add_spans(make_traces(6))
    for number, value in enumerate([7, 7.5, "7", False, 0]):
        lab.add_feedback(f"t{number}", "x", value)
    return lab


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("feedback.x = 7", ["t0"]),
        ("7 < feedback.x", ["t1"]),
        ("feedback.x = '7'", ["t2"]),
        ("feedback.x = false", ["t3"]),
        ("not feedback.x", ["t3"]),
        ("feedback.x is false", ["t3"]),
        ("feedback.x = 0", ["t4"]),
        ("feedback.x != 0", ["t1", "t0"]),
        ("feedback.x > -1 and feedback.x < 1e0", ["t4"]),
        ("feedback.x in (0, 7)", ["t4", "t0"]),
        ("feedback.x between 7 and 8", ["t1", "t0"]),
        ("feedback.x * 2 = 15", ["t1"]),
        ("feedback.x like '7%'", ["t2"]),
        ("feedback.x is null", ["t5"]),
        ("FEEDBACK.X = 7", ["t0"]),
        ("feedback['x'] = 0", ["t4"]),
        ("scores.x = 7 or tags.x = 'a' or expectations.x", []),
    ],
)
def test_labels_compare_in_their_own_type(labelled, where, expected):
    assert ids(labelled.traces(where)) == expected
    assert ids(labelled.sql(f"select trace_id from traces where {where} order by 1 desc")) == expected
    assert ids(labelled.sql(f"select * from traces where {where} order by request_time desc")) == expected


def test_a_number_is_not_taken_for_a_boolean(lab):
    lab.store.add_spans(make_traces(1))
    lab.add_feedback("t0", "评分", 1)
    assert ids(lab.traces("feedback.评分 = true")) == []
    assert ids(lab.traces('feedback."评分" = 1')) == ["t0"]
    lab.add_feedback("t0", "ok", True)
    assert ids(lab.traces("feedback.ok = 2 - 1")) == []


def test_sql_names_label_columns_and_averages_booleans(lab):
    lab.store.add_spans(make_traces(4))
    for number in range(3):
        lab.add_feedback(f"t{number}", "ok", number > 0)
    frame = lab.sql("select t.feedback.ok, sum(tokens) as tokens from traces t group by 1 order by 1")
    assert frame.to_dict(as_series=False) == {"ok": [False, True, None], "tokens": [10, 20, 10]}
    assert frame["tokens"].dtype == pl.Int64
    assert lab.sql("select avg(feedback.ok) from traces").item() == pytest.approx(2 / 3)
    assert lab.sql("select count(*) from traces join spans using (trace_id) where kind = 'llm'").item() == 4
    assert {"name", "name_1"} <= set(lab.sql("from traces join spans using (trace_id)").columns)
    assert lab.sql("select count(*) from assessments where value = true").item() == 2


def test_sorting_by_a_label_puts_nulls_last(lab):
    lab.store.add_spans(make_traces(4))
    for trace_id, stars in (("t0", 2), ("t2", 10), ("t1", 9)):
        lab.add_feedback(trace_id, "stars", stars)
    assert ids(lab.traces(sort="feedback.stars")) == ["t2", "t1", "t0", "t3"]
    assert ids(lab.traces("trace_id != 't0'", sort="feedback.stars", descending=False, limit=1)) == ["t1"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ('state = "ERROR"', "single quotes"),
        ("tokns > 1", "no column 'tokns'.*tokens"),
        ("feedback.x in (0, '7')", "of one type"),
        ("tokens >", "syntax error"),
        ("tokens", "not true or false"),
        ("tokens = 'many'", "many"),
        ("exists (select 1 from read_text('notes.txt'))", "one condition"),
        ("true; select 2", "one condition"),
        ("true union select 1", "one condition"),
        ("true limit 1", "one condition"),
        ("max(tokens) > 1", "for each row"),
    ],
)
def test_a_bad_filter_is_explained(labelled, where, message):
    with pytest.raises(al.InputError, match=message):
        labelled.traces(where)


def test_bad_arguments_are_named(lab):
    with pytest.raises(ValueError, match="`limit` is -1"):
        lab.traces(limit=-1)
    with pytest.raises(ValueError, match="Cannot sort by 'size'"):
        lab.traces(sort="size")
    with pytest.raises(ValueError, match="The tables are traces, spans"):
        lab.sql("select * from trace")
    with pytest.raises(ValueError, match="no trace 'nope'"):
        lab.get_trace("nope")


def test_sessions_add_up_their_traces(lab):
    lab.store.add_spans(
        [
            make_span("a", inputs="first", session_id="s", user_id="u", input_tokens=1, cost=0.5),
            make_span("b", at=5, outputs="last", session_id="s", state="ERROR", input_tokens=2, cost=0.25),
            make_span("c", at=9),
        ]
    )
    columns = ("session_id", "user_id", "traces", "errors", "request", "response", "tokens", "cost")
    assert lab.sessions("traces > 1")[columns].rows() == [("s", "u", 2, 1, "first", "last", 3, 0.75)]


def test_frames_convert_and_save(labelled, tmp_path):
    labelled.traces().write_parquet(tmp_path / "traces.parquet")
    assert len(labelled.traces().to_pandas()) == pl.read_parquet(tmp_path / "traces.parquet").height == 6


def test_sql_types_labels_beside_a_whole_group(lab):
    lab.store.add_spans(make_traces(2))
    lab.add_feedback("t0", "ok", True)
    lab.add_feedback("t1", "ok", False)
    assert lab.sql("select feedback from traces where feedback.ok = 1").is_empty()
    assert lab.sql("select feedback from traces where feedback.ok").rows() == [({"ok": True},)]
    named = "with scores as (select 1 as x) select x from traces, scores where feedback.ok = 1"
    assert lab.sql(named + " or scores.x = 2").is_empty()
    inner = "select trace_id from (select trace_id, feedback from traces) where feedback.ok = "
    assert lab.sql(inner + "true").rows() == [("t0",)]
    with pytest.raises(al.InputError, match=r"feedback\.ok is compared.*select \*"):
        lab.sql(inner + "1")
