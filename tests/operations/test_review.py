from datetime import timedelta

import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

import agentlab as al
from agentlab.operations.measures import OUTCOMES
from tests.support.operations import UNTIL, add_tasks


def measure(frame, name, *columns):
    return frame.filter(measure=name).select(columns).row(0)


@pytest.fixture
def review(lab):
    add_tasks(lab, "old", 8, alone=36, handed=2, skipped=2)
    add_tasks(lab, "now", 1, alone=10, handed=14, skipped=3, denied=2, crashed=1)
    add_tasks(lab, "zh", 7, task_type="对账", tenant="华东", alone=4, handed=6)
    add_tasks(lab, "outside", 0, alone=1)
    add_tasks(lab, "older", 14.5, alone=1)
    lab.reject("now-skipped-0", "It is frozen", cause="tool or data", expected="Order from Lakeside")
    lab.reject("now-handed-0", "<script>alert(1)</script>")
    return lab.weekly_review(UNTIL)


def test_the_figures(review):
    counts = {
        name: tuple(row)
        for name, *row in review.summary.select("measure", "count", "n", "previous_count").rows()
    }
    assert counts == {
        "completed_alone": (16, 40, 38),
        "handed_over": (19, 40, 2),
        "rejected": (2, 40, 0),
        "blocked": (3, 40, 0),
        "running": (0, 40, 0),
        "high_risk_stopped": (2, 3, 0),
        "missing_fields": (3, 40, 2),
        "skipped_checks": (3, 40, 2),
        "unverified": (3, 40, 2),
        "cost_per_task": (None, 40, None),
    }
    assert sum(counts[name][0] for name in OUTCOMES) == review.tasks.height
    wilson = binomtest(19, 40).proportion_ci(method="wilson")
    assert measure(review.summary, "handed_over", "low", "high") == pytest.approx(tuple(wilson))
    assert measure(review.summary, "cost_per_task", "value", "verdict") == (pytest.approx(0.02), "unclear")
    assert review.missing_fields.rows() == [("get_supplier", "frozen", 3, 3, 2)]
    assert review.skipped_checks.rows() == [
        ("supplier is not frozen", 3, 3, 2, "the result has no such field")
    ]
    assert review.causes.rows() == [("tool or data", 1), (None, 1)]
    assert sorted(review.stopped["task_id"]) == ["now-denied-0", "now-denied-1"]


def test_by_task_type_and_tenant(lab, review):
    groups = review.by("task_type", "tenant").filter(measure="handed_over")
    assert groups.select("task_type", "tenant", "count", "n", "previous_n", "verdict").rows() == [
        ("reorder", "acme", 13, 30, 40, "up"),
        ("对账", "华东", 6, 10, 0, None),
    ]
    one = lab.weekly_review(UNTIL, where="tenant = '华东' and fields.region = 'east'")
    assert (one.tasks.height, one.rejected.height, one.missing_fields.height) == (10, 0, 0)
    with pytest.raises(al.InputError, match="task_type, tenant"):
        review.by("colour")


def test_a_rise_in_hand_overs_is_no_failure(review):
    verdicts = dict(review.summary.select("measure", "verdict").rows())
    assert (verdicts["handed_over"], verdicts["completed_alone"]) == ("up", "down")
    assert "worse" not in repr(review).lower()
    assert "That is no failure" in repr(review)


def test_a_rise_in_skipped_checks_is_one(lab):
    add_tasks(lab, "old", 8, alone=20)
    add_tasks(lab, "now", 1, alone=10, skipped=10)
    review = lab.weekly_review(UNTIL)
    assert measure(review.summary, "skipped_checks", "verdict") == ("worse",)
    assert "Worse than in the previous period: missing fields, skipped checks" in repr(review)


@pytest.mark.parametrize(("days_ago", "verdict"), [(0, "unclear"), (8, "better")])
def test_fewer_rejections_are_better_only_for_tasks_of_the_same_age(lab, days_ago, verdict):
    add_tasks(lab, "old", 8, alone=8)
    add_tasks(lab, "now", 1, alone=8)
    feedback = [
        al.Assessment(trace_id=key, name="accepted", value=False) for key in lab.tasks()["trace_id"][8:]
    ]
    lab.store.assessments.add(
        replace(a, created_ns=a.created_ns - days_ago * 86_400 * 10**9) for a in feedback
    )
    summary = lab.weekly_review(UNTIL).summary
    assert measure(summary, "rejected", "previous_count", "verdict") == (8, verdict)


def test_an_older_task_rejected_in_the_period_is_listed(lab, tmp_path):
    add_tasks(lab, "old", 30, alone=1)
    lab.reject("old-alone-0", "Found in the audit")
    review = lab.weekly_review()
    assert (review.tasks.height, review.rejected["task_id"].to_list()) == (0, ["old-alone-0"])
    assert "Found in the audit" in review.report(tmp_path / "review.html").read_text(encoding="utf-8")


def test_an_empty_lab_and_bad_arguments(lab, tmp_path):
    review = lab.weekly_review()
    assert "No task was opened" in repr(review)
    assert review.summary["value"].is_null().all()
    assert review.by("tenant").is_empty()
    assert review.report(tmp_path / "review.html").exists()
    for bad in (
        {"period": 7},
        {"period": timedelta(0)},
        {"until": "soon"},
        {"language": "fr"},
        {"where": "x = 1"},
    ):
        with pytest.raises(al.InputError):
            lab.weekly_review(**bad)


@pytest.mark.parametrize(("language", "title"), [("en", "Rejected, and why"), ("zh", "驳回及原因")])
def test_the_report(lab, review, tmp_path, language, title):
    reader = al.Lab(lab.path, read_only=True)
    page = (
        reader.weekly_review(UNTIL, language=language)
        .report(tmp_path / "review.html")
        .read_text(encoding="utf-8")
    )
    for text in (
        title,
        "华东",
        "It is frozen",
        "now-denied-0",
        "supplier is not frozen",
        "&lt;script&gt;alert(1)",
    ):
        assert text in page
    assert "<script>alert(1)" not in page


def test_the_owner_marks_the_cause_and_teaches_the_agent(lab, review):
    agent = lab.agent("buyer", lambda question, agent_config: (agent_config.prompt, agent_config.examples))
    review.mark_cause("now-handed-0", "missing rule")
    for _ in range(2):
        review.add_guideline("now-skipped-0", "Never pick a frozen supplier.", scope="ordering")
        review.remember("now-skipped-0")

    prompt, [example] = agent("Find a supplier for order now-skipped-9")
    assert "Never pick a frozen supplier. (Applies when: ordering)" in prompt
    assert (example.answer, agent.config.number) == ("Order from Lakeside", 3)
    assert agent.config.taught_cases == (example.case_id,)
    assert set(lab.failures()["cause"]) == {"tool or data", "missing rule"}
    assert review.rejected.select("cause", "guidelines", "example").rows() == [
        ("missing rule", None, None),
        ("tool or data", ["Never pick a frozen supplier. (Applies when: ordering)"], "Order from Lakeside"),
    ]


def test_lessons_outlast_tuning(lab, review):
    agent = lab.agent("buyer", lambda question, agent_config: "x")
    review.add_guideline("now-skipped-0", "Never pick a frozen supplier.")
    review.remember("now-handed-0", "Order from Lakeside")
    taught = agent.config.taught_cases
    with lab.tune(agent) as tuning:
        tuning.add_guideline("Answer in one sentence.")
        tuning.apply(check=False)
    assert (len(agent.config.guidelines), len(agent.config.examples)) == (2, 1)
    assert agent.config.taught_cases == taught


def test_a_lesson_needs_a_rejected_case_an_agent_and_some_text(lab, review):
    with pytest.raises(al.NotFoundError, match="no agent 'buyer'"):
        review.add_guideline("now-skipped-0", "A rule")
    other = lab.agent("other", lambda question: "x")
    with pytest.raises(al.NotFoundError, match="not a rejected task"):
        review.add_guideline("now-alone-0", "A rule", agent=other)
    with pytest.raises(al.InputError, match="`answer`"):
        review.remember("now-handed-0", agent=other)
    assert other.config.number == 1
