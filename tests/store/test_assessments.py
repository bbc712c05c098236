import numpy as np
import pytest

import agentlab as al
from agentlab.store.merging import merge_records
from tests.support.spans import make_traces


@pytest.fixture(autouse=True)
def traces(lab):
    lab.store.add_spans(make_traces(2))


def test_values_keep_their_type(lab):
    values = [7, 7.5, "7", False, 0, "", 2**70]
    for number, value in enumerate(values):
        lab.add_expectation("t0", f"e{number}", value)
    other = al.Lab(lab.path)
    assert repr([a.value for a in other.get_trace("t0").assessments]) == repr(values)
    assert repr(other.assessments()["value"].to_list()[::-1]) == repr(values)
    assert repr(list(other.traces()["expectations"][1].values())[:6]) == repr(values[:6])
    assert other.assessments("value = false")["name"].to_list() == ["e3"]
    assert other.assessments("name = 'e0'")["value"].sum() == 7


def test_numpy_values_are_taken_as_python_values(lab):
    assert lab.add_feedback("t0", "ok", np.bool_(True)).value is True


def test_edits_and_deletions_keep_history(lab):
    first = lab.add_feedback("t0", "helpful", True, rationale="Clear", author="a")
    second = lab.add_feedback("t0", "helpful", False, author="b")

    def newest():
        return lab.traces("trace_id = 't0'")["feedback"][0]

    assert newest() == {"helpful": False}
    lab.edit_assessment(first.assessment_id, value="partly", rationale=None)
    assert newest() == {"helpful": "partly"}
    lab.delete_assessment(first.assessment_id)
    assert newest() == {"helpful": False}
    lab.edit_assessment(second.assessment_id, name="useful")
    assert newest() == {"useful": False}
    assert lab.assessments()["name", "author"].rows() == [("useful", "b")]
    assert [(a.value, a.rationale, a.deleted) for a in lab.assessment_history(first.assessment_id)] == [
        (True, "Clear", False),
        ("partly", None, False),
        ("partly", None, True),
    ]
    assert lab.store.assessments.add([first]) == 0
    with pytest.raises(al.NotFoundError, match="deleted"):
        lab.edit_assessment(first.assessment_id, value=True)


def test_human_and_machine_values_stay_apart(lab):
    lab.add_feedback("t0", "correct", True)
    score = lab.add_feedback("t0", "correct", False, source="judge")
    lab.add_feedback("t0", "correct", False, span_id="llm")
    assert lab.traces("feedback.correct and not scores.correct")["trace_id"].to_list() == ["t0"]
    with pytest.raises(al.InputError, match="Add feedback"):
        lab.edit_assessment(score.assessment_id, value=True)


def test_limits_count_characters(lab):
    assert lab.add_feedback("t0", "名" * 100, "值" * 500, rationale="因" * 500).value == "值" * 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "x" * 101}, "101 characters and the limit is 100"),
        ({"name": "a.b"}, "has a '.'"),
        ({"name": " "}, "give some text"),
        ({"value": "x" * 501}, "value has 501"),
        ({"value": float("nan")}, "finite"),
        ({"value": None}, "give a boolean"),
        ({"value": [1]}, "give a boolean"),
        ({"rationale": "x" * 501}, "rationale has 501"),
        ({"trace_id": "nope"}, "no trace 'nope'"),
        ({"span_id": "nope"}, "no span 'nope'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_saved(lab, arguments, message):
    with pytest.raises(ValueError, match=message):
        lab.add_feedback(**{"trace_id": "t0", "name": "x", "value": True} | arguments)
    assert lab.assessments().is_empty()


def test_imported_values_past_the_limits_are_kept_and_can_be_edited(lab):
    long = al.Assessment(
        trace_id="t0", name="facts", type="expectation", value=["x" * 900], rationale="y" * 900
    )
    lab.store.assessments.add([long])
    edited = lab.edit_assessment(long.assessment_id, name="fact", value=long.value, rationale=long.rationale)
    assert (edited.name, edited.value) == ("fact", ["x" * 900])


def test_an_undone_transaction_leaves_no_trace_in_frames(lab):
    def work():
        with lab.store.transaction():
            lab.store.add_spans(make_traces(1, first=5))
            lab.add_feedback("t0", "x", True)
            assert lab.traces("feedback.x").height == lab.assessments().height == 1
            raise KeyError

    with pytest.raises(KeyError):
        work()
    lab.store.add_spans(make_traces(1, first=6))
    lab.add_feedback("t1", "y", True)
    assert lab.traces()["trace_id"].to_list() == ["t6", "t1", "t0"]
    assert (lab.traces("feedback.x").height, lab.assessments()["name"].to_list()) == (0, ["y"])


def test_records_keep_their_order_and_history(lab):
    table = lab.store.table("notes", str)
    for key, note in (("a", "1"), ("b", "2"), ("c", "3"), ("a", "4")):
        table.put(key, note, group="g")
    table.delete("b")
    assert (table.list(group="g"), table.get("b"), table.history("a")) == (["4", "3"], None, ["1", "4"])


def test_merging_copies_history_once_and_reports_clashes(lab, tmp_path):
    other = al.Lab(tmp_path / "other")
    label = lab.add_feedback("t0", "x", 1)
    for each, note in ((lab, "theirs"), (other, "ours")):
        each.store.table("notes", str).put("shared", note)
    lab.store.table("notes", str).put("new", "1")
    assert merge_records(other.store, lab.store) == (1, 1, [("notes", "shared")])
    lab.edit_assessment(label.assessment_id, value=2)
    lab.store.table("notes", str).put("new", "2")
    assert merge_records(other.store, lab.store)[:2] == (1, 1)
    assert merge_records(other.store, lab.store)[:2] == (0, 0)
    assert other.store.table("notes", str).list() == ["ours", "2"]
    assert [a.value for a in other.assessment_history(label.assessment_id)] == [1, 2]
    assert other.assessments()["value"].to_list() == [2]


def test_people_who_share_an_account_on_a_hub_sign_with_their_own_names(lab, monkeypatch):
    lab.store.add_spans(make_traces(1))
    monkeypatch.setenv("JUPYTERHUB_USER", "ana")
    assert lab.add_feedback("t0", "ok", True).author == "ana"


def test_assessments_are_read_in_parts_with_their_edits(lab, monkeypatch):
    monkeypatch.setattr("agentlab.store.assessment_frame._PART", 2)
    lab.store.add_spans(make_traces(1))
    labels = [lab.add_feedback("t0", f"n{number}", 1) for number in range(5)]
    assert lab.assessments().height == lab.traces("feedback.n0 = 1").height * 5
    lab.edit_assessment(labels[0].assessment_id, value=True)
    lab.edit_assessment(labels[1].assessment_id, value=2)
    lab.delete_assessment(labels[1].assessment_id)
    for reader in (lab, al.Lab(lab.path)):
        assert sorted(reader.assessments()["name"]) == ["n0", "n2", "n3", "n4"]
        assert reader.traces("feedback.n0 = true and feedback.n1 is null").height == 1
