import pytest

import agentlab as al
from agentlab import operations as ops
from agentlab.analysis import library
from agentlab.analysis.symptoms import CAUSES
from agentlab.operations.cards import CAUSE_LABELS, cards
from tests.support.operations import add_tasks, work


@pytest.fixture
def task_id(lab):
    add_tasks(lab, "a", 1, skipped=1)
    return "a-skipped-0"


def written(lab):
    cases = lab.datasets()["cases"].sum()
    return lab.traces("feedback.accepted = false").height, lab.failures().height, cases


def test_one_call_writes_the_trace_the_library_and_the_dataset(lab, task_id):
    rejection = lab.reject(task_id, "It is frozen", cause="Tool or data", expected="Lakeside", author="ana")
    assert written(lab) == (1, 1, 1)
    assert lab.failures().select("cause", "note", "origin").row(0) == (
        "tool or data",
        "It is frozen",
        "rejection",
    )
    case = lab.dataset("regression")[rejection.case_id]
    assert (case.question, case.expected) == (f"Find a supplier for order {task_id}", "Lakeside")
    assert (case.trace_id, case.tags["tenant"]) == (rejection.trace_id, "acme")
    assert lab.sql("select task_id, reason, cause, author from rejections").rows() == [
        (task_id, "It is frozen", "tool or data", "ana")
    ]
    assert lab.tasks().select("status", "unverified").row(0) == ("rejected", True)


def test_a_failure_half_way_writes_nothing(lab, task_id, monkeypatch):
    with pytest.raises(al.InputError, match="one-off"):
        lab.reject(task_id, "Wrong", cause="bad luck")
    assert written(lab) == (0, 0, 0)
    monkeypatch.setattr(library, "record", lambda *args, **kwargs: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lab.reject(task_id, "Wrong")
    assert written(lab) == (0, 0, 0)


@pytest.mark.parametrize(
    ("target", "reason", "message"),
    [
        ("a-skipped-0", " ", "`reason`"),
        ("a-skipped-0", "长" * 501, "limit is 500"),
        ("b", "x", "no trace or task 'b'"),
    ],
)
def test_bad_input_is_refused(lab, task_id, target, reason, message):
    with pytest.raises(al.InputError, match=message):
        lab.reject(target, reason)


def test_rejecting_again_edits_and_each_person_has_their_own(lab, task_id):
    first = lab.reject(task_id, "Wrong", author="ana", cause="model", expected="Lakeside")
    lab.reject(first.trace_id, "Frozen", author="ana")
    lab.reject(task_id, "Too dear", author="li")
    assert lab.rejections().select("author", "reason", "cause", "expected").rows() == [
        ("li", "Too dear", "model", None),
        ("ana", "Frozen", "model", "Lakeside"),
    ]
    assert [version.rationale for version in lab.assessment_history(first.assessment_id)] == [
        "Wrong",
        "Frozen",
    ]
    assert written(lab) == (1, 1, 1)


def test_a_case_that_the_dataset_holds_keeps_its_id_and_constraints(lab, task_id):
    own = {"case_id": "c1", "question": f"Find a supplier for order {task_id}", "expected": "Old"}
    lab.dataset("regression", [own | {"forbidden_tools": "pay"}])
    assert lab.reject(task_id, "Wrong").case_id == "c1"
    assert lab.dataset("regression").version == 1
    lab.reject(task_id, "Wrong", expected="New")
    lab.withdraw_rejection(task_id)
    [case] = lab.dataset("regression")
    assert (case.case_id, case.expected, case.forbidden_tools) == ("c1", "New", ["pay"])


def test_withdrawing_takes_back_all_three(lab, task_id):
    lab.reject(task_id, "By mistake")
    lab.withdraw_rejection(task_id)
    assert written(lab) == (0, 0, 0)
    assert lab.tasks().select("status", "rejected").row(0) == ("completed", False)
    with pytest.raises(al.NotFoundError, match="has not been rejected"):
        lab.withdraw_rejection(task_id)


def test_rework_completes_a_rejected_task_which_can_be_rejected_again(lab, task_id):
    lab.reject(task_id, "Frozen")
    with lab.record():
        work("alone", task_id)
    assert lab.tasks().select("status", "rejected").row(0) == ("completed", True)
    lab.reject(task_id, "Still frozen")
    assert lab.tasks()["status"].item() == "rejected"
    lab.update_task(task_id, status="running")
    lab.reject(task_id, "And again")
    assert lab.tasks()["status"].item() == "rejected"


def test_a_rejection_of_earlier_work_can_be_withdrawn_by_its_task(lab, task_id):
    lab.reject(task_id, "Frozen")
    with lab.record():
        work("alone", task_id)
    lab.withdraw_rejection(task_id)
    assert written(lab) == (0, 0, 0)


def test_one_of_several_tasks_in_a_trace(lab):
    with lab.record(), al.span("nightly", inputs="all orders") as root:
        work("alone", "A")
        work("alone", "B")
    with pytest.raises(al.InputError, match=r"\['A', 'B'\]"):
        lab.reject(root.trace_id, "Wrong")
    lab.reject("B", "Wrong")
    assert dict(lab.tasks().select("task_id", "status").rows()) == {"A": "completed", "B": "rejected"}
    assert lab.dataset("regression").frame["question"].item() == "Find a supplier for order B"


def test_the_case_has_the_earlier_turns_and_no_personal_data(lab):
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    with lab.task("reply") as task:
        lab.agent("helper", lambda question: "No")("Write to ana@example.com", history)
    lab.reject(task.task_id, "Rude")
    [case] = lab.dataset("regression")
    assert (case.question, case.history) == ("Write to [EMAIL]", history)


def test_a_trace_needs_no_ticket_and_a_ticket_no_request(lab):
    lab.agent("helper", lambda question: "No")("Can you help?")
    lab.reject(lab.traces()["trace_id"].item(), "Rude", dataset="tone")
    with lab.task("reorder", business_object="PO-7") as task:
        pass
    lab.reject(task.trace_id, "Late", dataset="tone")
    assert lab.dataset("tone").frame["question"].to_list() == ["Can you help?", "reorder PO-7"]
    assert lab.rejections()["task_id"].to_list() == [task.task_id, None]


def test_a_hashed_request_makes_no_case_unless_the_question_is_given(tmp_path):
    with al.Lab(tmp_path / "lab", privacy=al.Privacy(hashes_only=True)) as lab:
        add_tasks(lab, "a", 1, alone=1)
        with pytest.warns(al.AgentlabWarning, match="question="):
            assert lab.reject("a-alone-0", "Wrong").case_id is None
        assert written(lab) == (1, 1, 0)
        lab.reject("a-alone-0", "Wrong", question="Who sells bolts?")
        assert written(lab) == (1, 1, 1)


def test_the_cards_say_what_stands_out(lab, task_id):
    found = cards(lab.get_trace(lab.reject(task_id, "Frozen", cause="model").trace_id))
    assert [(c.kind, c.title, c.badge and c.badge.text[0], [a.text[0] for a in c.alerts]) for c in found] == [
        (
            *("task", f"reorder · order {task_id}", "Rejected"),
            ["Completed with 1 skipped check", "1 tool result lacked declared fields"],
        ),
        ("context", f"erp order/{task_id}", None, []),
        ("tool", "get_supplier", None, ["Missing from the result: frozen"]),
        ("decision", "choose supplier: S-17", None, []),
        ("validation", "supplier is not frozen", "Skipped", ["Skipped: the result has no such field"]),
        ("rejection", "Frozen", "Model", []),
    ]
    shown = dict(found[0].fields)
    assert (shown["Cost", "费用"], shown["region", "region"]) == ("$0.02", "east")
    assert list(CAUSE_LABELS) == list(CAUSES)


def test_cards_of_a_trace_that_is_not_stored():
    with al.tracing.capture() as spans, ops.task("job"):
        ops.decision("pick", "a", confidence=0, risk_rules="large")
    ticket, decision = cards(al.Trace(spans))
    assert ticket.badge.text == ("Completed", "已完成")
    assert (decision.fields, decision.alerts[0].text[0]) == (
        [(("Confidence", "置信度"), "0%")],
        "Risk rule hit: large",
    )
