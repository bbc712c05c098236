import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest

import agentlab as al
from agentlab import operations as ops
from agentlab import tracing
from tests.support.operations import add_tasks, mixed, work


def ticket(lab, task_id, *columns):
    [row] = lab.tasks(f"task_id = '{task_id}' and run_id is null").select(columns).rows()
    return row


def model_call(cost, **usage):
    with al.span("chat", kind="llm") as span:
        span.set_usage(model="own", input_tokens=10, cost=cost, **usage)


def test_a_ticket_is_there_before_its_work_ends(lab):
    details = {"agent": "buyer", "tenant": "acme", "trigger": "schedule", "business_object": "PO-7"}
    details |= {"risk": "high", "owner": "ana", "plan": ["read", "choose"]}
    with lab.task("reorder", task_id="T", **details) as task:
        assert ticket(lab, "T", "status", *details) == ("running", *details.values())
        task.update(plan=["read"], risk="medium")
        task.complete({"supplier": "S-2"}, follow_up="confirm the date")
    assert ticket(lab, "T", "status", "plan", "risk", "outcome", "follow_up") == (
        *("completed", ["read"], "medium", '{"supplier":"S-2"}', "confirm the date"),
    )


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("alone", ("completed", False, False, False)),
        ("skipped", ("completed", True, False, False)),
        ("handed", ("blocked", False, True, True)),
        ("denied", ("blocked", False, False, True)),
        ("crashed", ("blocked", False, False, False)),
    ],
)
def test_how_a_task_ends(lab, ending, expected):
    with lab.record():
        work(ending, "T")
    assert ticket(lab, "T", "status", "unverified", "handed_over", "stopped") == expected


def test_a_task_whose_call_was_stopped_is_not_completed_by_default(lab):
    with lab.task("pay", task_id="T"), suppress(ops.NotPermittedError):
        ops.gateway(lambda: 1, name="pay", permission="require_approval")()
    status, reason, handed_over = ticket(lab, "T", "status", "reason", "handed_over")
    assert (status, handed_over) == ("blocked", False)
    assert "nobody was there" in reason


def test_a_failed_check_stands_out_only_on_a_completed_task(lab):
    for task_id in ("done", "held"):
        with lab.task("fix", task_id=task_id) as task:
            ops.validation("test", "unit tests", False)
            if task_id == "held":
                task.block("still red")
    assert lab.tasks("unverified").select("task_id", "unmet_checks").rows() == [("done", ["unit tests"])]


def test_an_exception_passes_through_unchanged(lab):
    error = KeyError("x")
    with pytest.raises(KeyError) as raised, lab.task("job", task_id="T") as task:  # noqa: PT012
        task.complete("nearly")
        raise error
    assert raised.value is error
    assert ticket(lab, "T", "status", "reason") == ("blocked", "Ended by KeyError")
    assert ops.current_task() is None


def test_a_ticket_spans_traces_and_changes_later(lab):
    with lab.task("reorder", task_id="T", tenant="acme", fields={"a": 1, "b": 1}) as first:
        model_call(0.25)
        first.block("waiting for a quote")
    with lab.task("reorder", task_id="T", fields={"b": 2}) as second:
        model_call(0.5)
        second.add_cost(1)
        second.hand_over("too dear", to="ana")
    duration = lab.get_trace(second.trace_id).duration_ms
    assert ticket(lab, "T", "status", "tenant", "owner", "cost") == ("blocked", "acme", "ana", 1.75)

    lab.update_task("T", status="completed", outcome="Bought by hand", fields={"c": 3})
    lab.update_task("T", follow_up="Check the invoice")
    assert ticket(lab, "T", "status", "outcome", "follow_up", "fields", "trace_ids") == (
        *("completed", "Bought by hand", "Check the invoice", {"a": 1, "b": 2, "c": 3}),
        [first.trace_id, second.trace_id],
    )
    assert lab.traces().height == 2
    assert lab.get_trace(second.trace_id).duration_ms == duration


@pytest.mark.parametrize("by_person", [True, False])
def test_a_task_that_a_person_finishes_was_not_completed_alone(lab, by_person):
    add_tasks(lab, "a", 1, crashed=1)
    lab.update_task("a-crashed-0", status="completed", by_person=by_person)
    assert ticket(lab, "a-crashed-0", "status", "handed_over") == ("completed", by_person)


def test_a_bad_update_is_refused(lab):
    add_tasks(lab, "a", 1, alone=1)
    with pytest.raises(al.NotFoundError, match="no task 'b'"):
        lab.update_task("b", status="completed")
    with pytest.raises(al.InputError, match=r"lab\.reject"):
        lab.update_task("a-alone-0", status="rejected")
    with pytest.raises(al.ReadOnlyError):
        al.Lab(lab.path, read_only=True).update_task("a-alone-0", owner="ana")


def test_each_model_call_counts_once_for_the_nearest_ticket(lab):
    with lab.record(), al.span("batch") as root:
        model_call(8)
        with ops.task("outer", task_id="outer"):
            with al.span("repeats its child's usage") as wrapper, al.span("step"):
                wrapper.set_usage(model="own", input_tokens=10, cost=1)
                model_call(1)
            with ops.task("inner", task_id="inner"):
                model_call(2)
        with ops.task("free", task_id="no calls"):
            pass
    with lab.task("job", task_id="unpriced") as task:
        task.add_cost(1)
        model_call(4)
        model_call(None)
    costs = dict(lab.tasks().select("task_id", "cost").rows())
    assert costs == {"outer": 1, "inner": 2, "no calls": None, "unpriced": None}
    assert lab.get_trace(root.trace_id).cost == 8 + 1 + 2

    lab.set_price("own", input=1e6, output=0)
    assert ticket(lab, "unpriced", "cost") == (15,)


def test_frames_over_segments_agree_with_the_traces_and_follow_changes(lab):
    lab.store.add_spans([span for spans in mixed(400) for span in spans], bulk=True)
    assert list(lab.path.glob("segments/*"))
    both = lab.tasks().join(lab.traces(), "trace_id")
    assert both.height == 400
    assert (both["cost"] == both["cost_right"]).all()
    lab.update_task("PO-3", owner="ana")
    assert lab.tasks("owner = 'ana'")["task_id"].to_list() == ["PO-3"]
    assert lab.tasks()["cost"].sum() == pytest.approx(both["cost"].sum())
    assert lab.validations().height == 400


def test_an_evaluation_does_not_change_the_real_ticket_of_the_same_id(lab):
    with lab.record():
        work("skipped", "T")
    run = lab.evaluate(lambda question: work("handed", "T"), ["again"], trials=2)
    assert ticket(lab, "T", "status", "cost") == ("completed", 0.02)
    assert (
        lab.tasks(f"run_id = '{run.run_id}'").select("status", "skipped_checks").rows()
        == [("blocked", 0)] * 2
    )
    assert lab.weekly_review().tasks.height == 1


def test_a_ticket_around_a_whole_trace_costs_what_the_trace_does(lab):
    draw = random.Random(0)

    def step(depth):
        with al.span("step") as span:
            span.set_usage(input_tokens=draw.choice([None, None, 5]), cost=draw.choice([None, *range(1, 9)]))
            for _ in range(draw.randrange(3) if depth else 0):
                step(depth - 1)

    for _ in range(100):
        with lab.task("job"):
            step(4)
    both = lab.tasks().join(lab.traces(), "trace_id")
    assert 0 < both["cost"].null_count() < 50
    assert both["cost"].to_list() == both["cost_right"].to_list()


def test_a_call_that_reports_no_usage_leaves_the_cost_unknown(lab):
    with lab.task("job", task_id="T"):
        model_call(0.5)
        with al.span("chat", kind="llm", inputs="Hello"):
            pass
    assert ticket(lab, "T", "cost") == (None,)


def test_an_answer_prepared_for_review_is_no_real_work(lab):
    with tracing.capture(source="review") as spans:
        work("alone", "T")
    lab.store.add_spans(spans)
    with lab.record():
        work("handed", "T")
    assert lab.weekly_review().tasks.select("status", "cost").rows() == [("blocked", 0.02)]
    lab.save_scorer(al.scorers.not_empty(), since=datetime(2020, 1, 1, tzinfo=UTC))
    with lab.watch() as watcher:
        watcher.poll()
    assert watcher.scored == 1
