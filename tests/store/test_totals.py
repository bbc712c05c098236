import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentlab as al
from agentlab.store import handle
from tests.support.spans import make_span

pytestmark = pytest.mark.usefixtures("place")


def row(lab):
    return lab.traces().row(0, named=True)


def tree():
    return [
        make_span("t", "agent", input_tokens=70, ms=100),
        make_span("t", "step", "agent", at=1),
        make_span("t", "a", "step", at=2, kind="llm", input_tokens=20, output_tokens=10),
        make_span("t", "b", "step", at=3, kind="llm", input_tokens=25, output_tokens=15),
    ]


@pytest.mark.parametrize("batches", [[tree()], [[span] for span in reversed(tree())]])
def test_a_parent_that_repeats_its_descendants_usage_is_not_counted(lab, batches):
    for batch in batches:
        lab.store.add_spans(batch, bulk=True)
    assert row(lab)["tokens"] == lab.get_trace("t").tokens == 70


def test_tokens_and_cost_are_summed_over_the_same_spans(lab):
    call = {"kind": "llm", "model": "gpt-4o-mini", "output_tokens": 0}
    lab.store.add_spans(
        [
            make_span("t", input_tokens=50),
            make_span("t", "a", "root", input_tokens=50, **call),
            make_span("t", "b", "root", input_tokens=20, **call),
        ]
    )
    assert (row(lab)["tokens"], row(lab)["cost"]) == (70, pytest.approx(70 * 0.15e-6))


def test_one_unpriced_call_leaves_the_cost_unknown_until_it_has_a_price(lab):
    usage = {"input_tokens": 1000, "output_tokens": 100, "session_id": "s"}
    lab.store.add_spans([make_span("t", model="ours", **usage), make_span("t", "b", cost=1.0, **usage)])
    assert row(lab)["cost"] is None
    assert lab.sessions()["cost"].to_list() == [None]
    lab.set_price("ours", input=2, output=10)
    assert row(lab)["cost"] == pytest.approx(1.003)
    reopened = al.Lab(lab.path)
    reopened.store.add_spans([make_span("u", model="ours", **usage)])
    assert reopened.get_trace("u").cost == pytest.approx(0.003)


def test_no_usage_is_null_and_not_zero(lab):
    lab.store.add_spans([make_span("t", session_id="s")])
    assert (row(lab)["tokens"], row(lab)["cost"], lab.sessions()["tokens"][0]) == (None, None, None)


def test_a_late_parent_takes_in_its_detached_child(lab):
    def shape():
        assert lab.traces().height == 1
        return [(node.span.name, node.depth, node.detached) for node in lab.get_trace("t").walk()]

    lab.store.add_spans([make_span("t", "C", "B", at=2, input_tokens=5)], bulk=True)
    assert shape() == [("C", 0, True)]
    lab.store.add_spans([make_span("t", "A", ms=50)], bulk=True)
    assert shape() == [("A", 0, False), ("C", 0, True)]
    lab.store.add_spans([make_span("t", "B", "A", at=1, input_tokens=5)])
    assert shape() == [("A", 0, False), ("B", 1, False), ("C", 2, False)]
    assert (row(lab)["name"], row(lab)["tokens"], row(lab)["duration_ms"]) == ("A", 5, 50)
    assert lab.spans().height == 3


def test_repeated_spans_change_nothing_and_a_reused_span_id_is_another_span(lab):
    assert lab.store.add_spans(tree(), bulk=True) == (1, 4, 0)
    lab.add_feedback("t", "helpful", True)
    assert lab.store.add_spans(tree(), bulk=True) == (0, 0, 4)
    lab.store.add_spans([*tree(), make_span("other", "a", at=9)])
    assert lab.traces()["trace_id", "tokens", "feedback"].rows() == [
        ("other", None, {"helpful": None}),
        ("t", 70, {"helpful": True}),
    ]
    assert lab.spans().height == 5


def test_a_finished_span_beats_an_unfinished_copy_that_arrives_later(lab):
    states = []
    for state in ("IN_PROGRESS", "OK", "IN_PROGRESS"):
        lab.store.add_spans([make_span("t", state=state)])
        states.append(row(lab)["state"])
    assert states == ["IN_PROGRESS", "OK", "OK"]


def test_deep_and_circular_trees_are_walked_whole(lab):
    deep = [make_span("deep", str(i), str(i - 1) if i else None, at=i, input_tokens=1) for i in range(2000)]
    lab.store.add_spans([*deep, make_span("loop", "a", "b"), make_span("loop", "b", "a")])
    assert [node.depth for node in lab.get_trace("deep").walk()] == list(range(2000))
    assert lab.get_trace("deep").tokens == 1
    assert len(list(lab.get_trace("loop").walk())) == 2


def test_any_order_and_repetition_of_spans_gives_the_same_trace(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(handle, "_SEGMENT_SPANS", 2)
    spans = [*tree(), make_span("t", "step", "agent", at=1, state="IN_PROGRESS")]

    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(
        st.lists(st.lists(st.sampled_from(spans), min_size=1, max_size=3), max_size=3), st.permutations(spans)
    )
    def check(repeats, order):
        with al.Lab(tmp_path_factory.mktemp("lab")) as lab:
            for number, batch in enumerate([order[:2], *repeats, order[2:]]):
                lab.store.add_spans(batch, bulk=number % 2 == 0)
            assert lab.get_trace("t").spans == tree()
            assert lab.traces()["tokens", "span_count"].rows() == [(70, 4)]
            assert lab.spans().height == 4

    check()


def test_a_call_with_no_usage_makes_the_cost_unknown_unless_a_span_above_speaks_for_it(lab):
    call = {"kind": "llm", "model": "gpt-4o-mini", "inputs": "Hi"}
    usage = {"input_tokens": 10, "output_tokens": 5}
    for name, root, other in (("partial", {}, usage), ("whole", usage | {"cost": 0.5}, {})):
        children = [make_span(name, "a", "root", **call), make_span(name, "b", "root", **call, **other)]
        lab.store.add_spans([make_span(name, session_id=name, **root), *children])
    found = lab.traces(sort="trace_id").select("trace_id", "tokens", "cost", "incomplete")
    assert found.rows() == [("whole", 15, 0.5, False), ("partial", 15, None, True)]
    assert lab.sessions("session_id = 'partial'")["cost"].to_list() == [None]
