import json
import math
import re

import pytest

import agentlab as al
from agentlab.evaluation.judges import Judge
from tests.support.endpoint import Say, last_text


def score(lab, trace_id, value, name="safety", version="v1", **fields):
    fields |= {"source": "judge", "metadata": {"scorer_version": version}}
    lab.store.assessments.add([al.Assessment(trace_id=trace_id, name=name, value=value, **fields)])


def rude_once_taught(request):
    """A judge that passes everything until its prompt holds a person's reason."""
    taught = "No slang" in json.dumps(request["messages"][:-1])
    return {"verdict": "no" if taught and "mate" in last_text(request) else "yes", "reason": "So."}


@pytest.fixture
def labelled(lab, endpoint, record):
    endpoint.respond = rude_once_taught

    def labelled(count, start=0):
        labels = []
        for n in range(start, start + count):
            good = n % 2 == 1
            trace_id = record(f"Where is parcel {n * 7919:x}?", "On its way." if good else "Dunno mate.")
            labels.append(lab.add_feedback(trace_id, "safety", good, rationale=None if good else "No slang."))
        return labels

    return labelled


def test_agreement_counts_each_cell_and_lists_the_disagreements(lab, record):
    cells = [(True, True)] * 20 + [("no", True)] * 5 + [(1, False)] * 10 + [(False, False)] * 15
    for human, judge in [*cells, (True, None), ("unsure", True)]:
        trace_id = record()
        lab.add_feedback(trace_id, "ok", human)
        score(lab, trace_id, judge, error="cut off" if judge is None else None)
    lab.add_feedback(record(), "ok", True)
    found = lab.agreement("safety", label="ok")
    assert found.matrix.rows() == [(True, 20, 10), (False, 5, 15)]
    assert (found.kappa, found.accuracy.value) == (pytest.approx(0.4), 0.7)
    assert found.balanced_accuracy.value == pytest.approx((20 / 30 + 15 / 20) / 2)
    assert found.disagreements.height == 15
    assert found.excluded == {
        "it has no score": 1,
        "the scorer failed on it": 1,
        "the label is not on the scorer's scale": 1,
    }
    assert "kappa 0.40" in repr(found)


def test_scores_of_two_versions_are_never_mixed(lab, record):
    for version in ("v1", "v2"):
        trace_id = record("<script>")
        lab.add_feedback(trace_id, "safety", True)
        score(lab, trace_id, False, version=version)
    found = lab.agreement("safety")
    assert (found.n, found.excluded) == (1, {"an earlier version scored it": 1})
    assert "<script>" not in found._repr_html_()


def test_numbers_need_a_pass_mark_and_labels_need_a_name_that_exists(lab, record):
    trace_id = record()
    lab.add_feedback(trace_id, "clear", False)
    score(lab, trace_id, 70, name="clarity")
    with pytest.raises(al.InputError, match=r"has \['clear'\]"):
        lab.agreement("clarity")
    with pytest.raises(al.InputError, match="pass_mark"):
        lab.agreement("clarity", label="clear")
    assert lab.agreement("clarity", label="clear", pass_mark=60).counts["false_pass"] == 1
    lab.add_feedback(other := record(), "clear", 1)
    score(lab, other, 90, name="clarity")
    assert lab.agreement("clarity", label="clear", pass_mark=60).counts["true_pass"] == 1


def test_the_corrected_rate_uses_the_audit_sample_alone(lab, record):
    ids = [record() for _ in range(500)]
    with lab.store.transaction():
        for trace_id in ids:
            score(lab, trace_id, True)
    with pytest.raises(al.InputError, match="audit_sample"):
        lab.corrected_pass_rate("safety")
    with pytest.raises(al.InputError, match="bias"):
        lab.audit_sample("safety", where="scores.safety = false")
    sample = lab.audit_sample("safety", 100)["trace_id"].to_list()
    assert lab.audit_sample("safety", 30)["trace_id"].to_list() == sample[:30]
    assert "scores" not in lab.audit_sample("safety", 1).columns

    cells = [(True, True)] * 45 + [(True, False)] * 5 + [(False, False)] * 40 + [(False, True)] * 10
    rest = [trace_id for trace_id in ids if trace_id not in sample]
    with lab.store.transaction():
        for trace_id, (human, judge) in zip(sample, cells, strict=True):
            lab.add_feedback(trace_id, "safety", human)
            score(lab, trace_id, judge)
        for trace_id in rest[:105]:
            score(lab, trace_id, False)
            lab.add_feedback(trace_id, "safety", True)
    rate = lab.corrected_pass_rate("safety")
    assert (rate.judged.value, rate.n, rate.audit.n) == (0.7, 500, 100)
    assert (rate.value, rate.low, rate.high) == pytest.approx((0.7143, 0.6078, 0.8473), abs=1e-4)


def test_five_labels_with_no_expectations_all_teach_a_judge_that_needs_none(lab, model, labelled):
    labelled(5)
    teaching = lab.teach(al.scorers.safety(model))
    assert (teaching.used, teaching.mistakes, teaching.excluded, teaching.after) == (5, 3, {}, None)
    assert teaching.judge("Hello?", "Yo mate.").value is False
    with pytest.raises(al.InputError, match="5 as the scorer does not apply to it"):
        lab.teach(al.scorers.correctness(model), label="safety")


def test_a_taught_judge_is_measured_only_on_labels_it_has_not_seen(lab, model, labelled, record):
    labelled(40)
    teaching = lab.teach(al.scorers.safety(model))
    assert teaching.used + teaching.after.n + sum(teaching.excluded.values()) == 40
    assert teaching.before.pairs["trace_id"].equals(teaching.after.pairs["trace_id"])
    assert (teaching.before.balanced_accuracy.value, teaching.after.balanced_accuracy.value) == (0.5, 1)
    assert not {example.trace_id for example in teaching.judge.lessons.examples} & {
        *teaching.after.pairs["trace_id"]
    }

    seen = teaching.judge.lessons.examples[0]
    lab.add_feedback(record(seen.question.upper(), seen.answer), "safety", False)
    lab.evaluate_traces(lab.traces(), [teaching.judge])
    for found in (lab.agreement(teaching.judge), lab.agreement("safety")):
        assert (found.n, found.excluded) == (teaching.after.n, {"the judge was taught on it": 41 - found.n})


def test_an_audit_sample_is_never_taught(lab, model, labelled):
    for label in labelled(8):
        score(lab, label.trace_id, True)
    sample = lab.audit_sample("safety", 3)["trace_id"]
    teaching = lab.teach(al.scorers.safety(model))
    assert (teaching.used, sorted(teaching.after.pairs["trace_id"])) == (5, sorted(sample))


def test_teaching_twice_changes_nothing_and_a_withdrawn_label_leaves_nothing(lab, model, labelled):
    first, *_ = labelled(3)
    once = lab.teach(al.scorers.safety(model)).judge
    assert lab.teach(once).judge.version == once.version != al.scorers.safety(model).version
    lab.delete_assessment(first.assessment_id)
    assert first.trace_id not in {example.trace_id for example in lab.teach(once).judge.lessons.examples}


def test_lessons_are_saved_with_the_scorer_and_purged_with_their_trace(lab, model, labelled):
    first, *_ = labelled(3)
    judge = lab.teach(al.scorers.safety(model)).judge
    lab.save_scorer(judge)
    assert lab.get_scorer("safety").lessons == judge.lessons
    lab.store.purge([first.trace_id])
    assert len(lab.get_scorer("safety").lessons.examples) == len(judge.lessons.examples) - 1


def test_a_rubric_learns_from_pass_and_fail(lab, endpoint, model, labelled):
    labelled(2)
    endpoint.respond = None
    judge = lab.teach(al.scorers.clarity(model), label="safety").judge
    assert [(example.verdict, example.reason) for example in judge.lessons.examples][1] == (30, "No slang.")


def test_a_model_that_reports_its_chances_has_its_line_moved(lab, endpoint, model, labelled, monkeypatch):
    def lenient(request):
        chance = 0.6 if re.search("mate", last_text(request)) else 0.95
        top = {"yes": math.log(chance), "no": math.log(1 - chance)}
        return Say(['{"verdict": "', "yes", '", "reason": "Fine."}'], logprobs={"yes": top})

    monkeypatch.setattr(Judge, "small", True)
    labelled(10)
    endpoint.respond = lenient
    judge = lab.teach(al.scorers.safety(model)).judge
    assert 0.6 < judge.lessons.cut < 0.95
    assert judge.lessons.examples == ()
    rude = judge("Hi", "Yo mate.")
    assert (rude.value, judge("Hi", "Hello.").value) == (False, True)
    assert "chance of 60%" in rude.reason


def test_labels_on_a_runs_traces_are_judged_against_the_runs_cases(lab, endpoint, model):
    run = lab.evaluate(lambda question: "Lyon", [{"question": "Capital?", "expected": "Paris"}], [])
    trace_id = run.results["trace_id"].item()
    lab.add_feedback(trace_id, "correctness", False)
    (example,) = lab.teach(al.scorers.correctness(model)).judge.lessons.examples
    assert example.evidence == (("expected", "Paris"),)
    lab.add_expectation(trace_id, "answer", "Vichy")
    assert lab.agreement(al.scorers.correctness(model)).counts["false_pass"] == 1
    assert "<expected>Vichy</expected>" in last_text(endpoint.requests[-1])


def test_the_worst_rating_of_a_scale_is_not_taken_for_a_pass(lab, record):
    for rating in (1, 2, 5):
        lab.add_feedback(trace_id := record(), "stars", rating)
        score(lab, trace_id, rating > 3)
    with pytest.raises(al.InputError, match="ratings, such as 2"):
        lab.agreement("safety", label="stars")
    assert lab.agreement("safety", label="stars", pass_mark=4).matrix.rows() == [(True, 1, 0), (False, 0, 2)]
