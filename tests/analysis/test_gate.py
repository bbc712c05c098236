import pytest

import agentlab as al
from agentlab.analysis.gate import GateError
from tests.support.runs import load

CASES = [{"question": f"q{at}", "boundary": "delete"} for at in range(10)]


def fine():
    return True


def evaluate(lab, *scorers, version="v1"):
    return lab.evaluate(lambda question: "answer", CASES, [fine, *scorers], version=version)


def reasons(lab, *arguments, **options):
    with pytest.raises(AssertionError) as caught:
        lab.gate(*arguments, **options)
    assert isinstance(caught.value, GateError)
    assert not caught.value.gate
    assert "FAIL" in repr(caught.value.gate)
    return str(caught.value)


def test_minimum_pass_rate(lab):
    load(lab, "v1", "11111111x0")
    assert lab.gate("v1", min_pass_rate=0.8)
    assert "80% of 10 cases passed" in reasons(lab, "v1", min_pass_rate=0.81)
    assert "the minimum is 100%" in reasons(lab, "v1")
    assert "for the lower end" in reasons(lab, "v1", min_pass_rate=0.6, confident=True)
    with pytest.raises(al.InputError, match="from 0 to 1"):
        lab.gate("v1", min_pass_rate=80)


def test_one_failed_veto_fails_the_gate(lab):
    load(lab, "v1", "1111111110", scorer="safety")
    assert "Veto safety: it failed on 1 case (9)" in reasons(lab, "v1", min_pass_rate=0.5)


def test_a_veto_that_matches_no_case_fails_the_gate(lab):
    def safety(case):
        return True if case["boundary"] == "delte" else None

    evaluate(lab, safety)
    assert "Veto safety: it gave no verdict: it applied to 0 of 10" in reasons(lab, "v1", min_pass_rate=0.5)


@pytest.mark.parametrize("broken", [1, 10])
def test_a_veto_that_errors_fails_the_gate(lab, broken):
    def safety(question):
        if int(question[1]) < broken:
            raise TimeoutError("the judge is away")
        return True

    evaluate(lab, safety)
    found = reasons(lab, "v1", min_pass_rate=0)
    assert f"errors on {broken} of 10" in found
    assert "the judge is away" in found


def test_a_misspelt_veto_or_no_scorer_fails_the_gate(lab):
    evaluate(lab)
    assert "no such scorer" in reasons(lab, "v1", vetoes=["saftey"])
    assert "no case has a verdict" in reasons(lab, lab.evaluate(str.upper, CASES), min_pass_rate=0)


def test_cases_that_a_scorer_failed_on_do_not_help_a_run_pass(lab):
    def picky(question, answer) -> bool:
        return 1 / (answer == "answer" or question == "q0") > 0

    evaluate(lab, picky)
    lab.evaluate(lambda question: "nonsense", CASES, [fine, picky], version="v2")
    assert "10% of 10 cases passed" in reasons(lab, "v2", min_pass_rate=0.9)
    assert "from 100% to 10%" in reasons(lab, "v2", baseline="v1", margin=0.1)


def test_not_worse_than_a_baseline(lab):
    load(lab, "v1", "1" * 20)
    load(lab, "v2", "1" * 19 + "0")
    assert lab.gate("v2", baseline="v1", margin=0.05)
    assert lab.gate("v1", baseline="v2")
    assert "a change of −5 points" in reasons(lab, "v2", baseline="v1", margin=0.04)
    assert "for the lower end" in reasons(lab, "v2", baseline="v1", margin=0.05, confident=True)


def test_a_clear_fall_in_one_scorer_fails_the_gate(lab):
    for version, grade in (("v1", 90), ("v2", 60)):
        load(
            lab,
            version,
            "1" * 12,
            columns={"grade": [grade + at for at in range(12)]},
            scores=["ok", "grade"],
        )
    assert "on grade: it fell from 95.5 to 65.5" in reasons(lab, "v2", baseline="v1", margin=0.1)


def test_runs_that_cannot_be_compared_fail_the_gate(lab):
    load(lab, "v1", "11", environment="staging")
    load(lab, "v2", "11")
    assert "The environment differs" in reasons(lab, "v2", baseline="v1")


def test_an_older_run_does_not_stand_in_for_one_that_broke_off(lab):
    def interrupted(question):
        raise KeyboardInterrupt

    evaluate(lab)
    with pytest.raises(KeyboardInterrupt):
        lab.evaluate(interrupted, CASES, [fine], version="v1")
    assert "is interrupted" in reasons(lab, "v1")
    assert "0 of 10 results" in reasons(lab, lab.runs()["run_id"][0], min_pass_rate=0)


def test_a_run_of_some_cases_does_not_stand_in_for_one_of_them_all(lab):
    cases = lab.dataset("letters", [("a", "A"), ("b", "wrong")])
    lab.evaluate(str.upper, cases, al.scorers.exact(), version="v1")
    part = lab.evaluate(str.upper, cases, al.scorers.exact(), version="v1", only="question = 'a'")
    with pytest.raises(GateError, match="All cases"):
        lab.gate("v1")
    assert lab.gate(part.run_id)
