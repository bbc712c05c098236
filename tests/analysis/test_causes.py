import json

import pytest

import agentlab as al
from agentlab.analysis.symptoms import suggest
from tests.support.endpoint import Endpoint
from tests.support.runs import chat, load_chats, trace

PRICE, DOWN = ("price", {"disk": "d-100"}, 5), ("price", {"disk": "d-100"}, "Error: backend 17 is down")


@pytest.mark.parametrize(
    ("failed", "known", "cause", "step", "group"),
    [
        (trace(DOWN), {}, "tool or data", "price", "price failed: backend … is down"),
        (trace(("price", {}, {"error": "closed"})), {}, "tool or data", "price", "price failed: closed"),
        (
            trace(("price", {"disk": "d-999"}, "Error: no disk")),
            {},
            "model",
            "price",
            "Made up an argument for price",
        ),
        (trace(PRICE, PRICE, PRICE), {}, "prompt or skill", "price", "Looped on price"),
        (trace(("price", {}, [])), {}, "tool or data", "price", "price returned nothing"),
        (
            trace(PRICE, answer="价格是 88.5 元"),
            {},
            "model",
            "answer",
            "Stated a figure that no tool gave it",
        ),
        (
            trace(),
            {"case": al.Case(question="", required_tools=["price"])},
            "prompt or skill",
            "answer",
            "Never called price",
        ),
        (
            trace(PRICE),
            {"case": al.Case(question="", forbidden_tools=["price"])},
            "missing rule",
            "price",
            "Called price, which is forbidden",
        ),
        (
            trace(("price", {"disk": "d-1"}, 2)),
            {"passing": trace(PRICE)},
            "model",
            "price",
            "Called price with other arguments",
        ),
        (
            trace((*PRICE[:2], 7)),
            {"passing": trace(PRICE)},
            "tool or data",
            "price",
            "price gave another result",
        ),
        (trace(), {"passing": trace(PRICE)}, "prompt or skill", "answer", "Left out a call to price"),
        (
            trace(("note", {"text": "so " * 50}, "")),
            {"passing": trace(("note", {"text": "and " * 50}, ""))},
            None,
            "answer",
            "No sign in the trace",
        ),
        (trace(DOWN, PRICE), {}, None, "answer", "No sign in the trace"),
        (trace(DOWN), {"passing": trace(DOWN)}, None, "answer", "No sign in the trace"),
    ],
)
def test_what_the_trace_shows(failed, known, cause, step, group):
    found = suggest(failed, **known)
    assert (found.cause, found.step, found.group) == (cause, step, group)
    assert failed.span(found.span_id)
    assert found.evidence


def test_a_crash_is_followed_to_the_step_that_raised(lab):
    @al.trace(kind="tool")
    def price(disk):
        raise KeyError(disk)

    @al.trace(kind="retriever")
    def search(query):
        return []

    def agent(question):
        return price(question) if question.startswith("d-") else str(search(question))

    run = lab.evaluate(
        agent, [{"question": text} for text in ("d-1", "d-22", "docs")], [al.scorer(lambda: False, name="ok")]
    )
    assert lab.causes(run).groups.select("group", "cause", "n").rows() == [
        ("Crash: price: KeyError: …", "tool or data", 2),
        ("search retrieved nothing", "knowledge", 1),
    ]


def test_a_skipped_check_and_a_missing_field_are_signs(lab):
    for kind, attributes in (
        ("tool", {"agentlab.missing_fields": ["frozen"]}),
        ("validation", {"agentlab.result": "skipped"}),
    ):
        with (
            lab.record(),
            al.span("buy", kind="agent") as root,
            al.span("supplier", kind=kind, attributes=attributes),
        ):
            root.outputs = "Bought"
    assert lab.causes(where="true").cases["cause"].to_list() == ["missing rule", "tool or data"]


def test_without_a_run_failures_are_errors_and_bad_marks(lab):
    traces = [trace(), trace(error="HTTP 429: slow down"), trace(DOWN)]
    lab.store.add_spans([span for one in traces for span in one.spans])
    lab.add_feedback(traces[0].trace_id, "helpful", True)
    lab.add_feedback(traces[2].trace_id, "helpful", False)
    found = dict(lab.causes().cases.select("trace_id", "cause").rows())
    assert found == {traces[1].trace_id: "harness", traces[2].trace_id: "tool or data"}


def test_a_persons_cause_is_kept_and_teaches_like_cases(lab):
    load_chats(
        lab,
        "v1",
        (chat(DOWN), False),
        (chat(DOWN, answer="Sorry"), False),
        (chat(), False),
        (chat(answer="?"), False),
    )
    found = lab.causes("v1")
    first, _, third, _ = found.cases["trace_id"]
    assert found.confirm(first).cause == "tool or data"
    lab.confirm_cause(first, "One off", note="机房停电", author="ana")
    with pytest.raises(al.InputError, match="No cause was suggested"):
        found.confirm(third)
    found.confirm(third, "misuse")
    with al.Lab(lab.path, read_only=True) as again:
        assert again.causes("v1").cases.select("cause", "basis").rows() == [
            ("one-off", "person"),
            ("one-off", "library"),
            ("misuse", "person"),
            (None, None),
        ]
        kept = again.failures("author = 'ana'").select("trace_id", "note", "suggested_cause", "step")
        assert kept.rows() == [(first, "机房停电", "tool or data", "price")]
    lab.withdraw_cause(third)
    assert lab.sql("select count(*) from failures").item() == 1
    lab.purge("true")
    assert lab.failures().is_empty()


def test_a_cause_must_be_on_the_list(lab):
    trace_id = load_chats(lab, "v1", (chat(), False)).results["trace_id"][0]
    with pytest.raises(al.InputError, match="give one of: knowledge, prompt or skill"):
        lab.confirm_cause(trace_id, "gremlins")
    assert lab.failures().is_empty()


def test_a_model_is_asked_only_where_the_trace_is_not_clear(lab):
    load_chats(lab, "v1", (chat(DOWN), False), (chat(PRICE), False), (chat(), True))
    with Endpoint({"evidence": "It gave no price.", "step": 3, "cause": "model"}) as endpoint, lab.record():
        found = lab.causes("v1", model=endpoint.model()).cases
        assert lab.causes("v1", model=endpoint.model()).cases.equals(found)
        (request,) = endpoint.requests
    assert found.select("basis", "cause", "step").rows() == [
        ("trace", "tool or data", "price"),
        ("model", "model", "answer"),
    ]
    assert json.loads(request["messages"][1]["content"])["steps"]["2"] == 'price({"disk":"d-100"}) → 5'
    assert lab.traces().height == 3


@pytest.mark.parametrize(
    "reply", ['{"evidence": "cut', {"evidence": "", "step": 9, "cause": "model"}, "model"]
)
def test_an_unusable_opinion_is_an_error_and_no_cause(lab, reply):
    load_chats(lab, "v1", (chat(PRICE), False))
    with Endpoint(reply) as endpoint:
        found = lab.causes("v1", model=endpoint.model())
    assert found.cases["cause"].item() is None
    assert "The model gave no opinion on 1" in repr(found)
