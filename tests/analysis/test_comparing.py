import openpyxl
import pytest

import agentlab as al
from agentlab.analysis.comparison import Comparison
from tests.support.runs import chat, load, load_chats

CASES = [{"question": f"q{at}", "expected": "yes"} for at in range(8)]


def exact(answer, expected):
    return answer == expected


def test_the_summary_has_one_row_for_each_scorer(lab):
    load(lab, "v1", "0" * 8 + "1" * 12)
    load(lab, "v2", "1" * 19 + "0")
    diff = lab.compare("v1", "v2")
    assert (
        " ".join(diff.summary.columns[:11])
        == "scorer baseline candidate delta low high p_value fixed broken n verdict"
    )
    (row,) = diff.summary.to_dicts()
    assert [row[name] for name in ("scorer", "fixed", "broken", "n", "verdict")] == ["ok", 8, 1, 20, "better"]
    assert (row["baseline"], row["candidate"], row["delta"]) == pytest.approx((0.6, 0.95, 0.35))
    assert row["p_adjusted"] == row["p_value"] == pytest.approx(20 / 512)
    assert (diff.verdict, lab.compare("v2", "v1").verdict) == ("better", "worse")
    assert diff.cases["change"].to_list() == ["broken"] + ["fixed"] * 8 + ["still passing"] * 11
    assert diff.broken.select("case_id", "baseline_answer", "candidate_answer").row(0) == (
        "19",
        "v1 says 1",
        "v2 says 0",
    )
    assert "v2 is better than v1" in repr(diff)
    assert "v1 is the run 'v1 run'" in repr(diff)


def test_an_unclear_result_says_what_could_be_detected(lab):
    diff = lab.compare(load(lab, "v1", "0" * 5 + "1" * 45), load(lab, "v2", "1" * 50))
    assert diff.verdict == "unclear"
    assert "With 50 cases, a change of about 15.7 points or more could be detected" in " ".join(
        repr(diff).split()
    )
    assert "even a large change" in " ".join(
        repr(lab.compare(load(lab, "a", "00"), load(lab, "b", "11"))).split()
    )


def test_crashes_count_as_failed(lab):
    diff = lab.compare(load(lab, "v1", "1" * 10), load(lab, "v2", "x" * 7 + "111"))
    assert diff.summary.select("candidate", "broken", "n", "verdict").row(0) == (0.3, 7, 10, "worse")
    assert "crashed on 7 of 10" in repr(diff)


def test_trials_are_averaged_and_flaky_cases_are_named(lab):
    diff = lab.compare(load(lab, "v1", "0110", "0110"), load(lab, "v2", "1010", "1000"))
    assert diff.summary.select("candidate", "fixed", "broken", "flaky", "n").row(0) == (0.375, 1, 1, 1, 4)
    assert diff.flaky.select("case_id", "candidate", "candidate_answer").row(0) == ("2", 0.5, "v2 says 0")
    assert diff.reliability.filter(version="v2", k=2).select("pass_hat_k", "pass_at_k").row(0) == (0.25, 0.5)


def test_cases_of_one_group_count_as_a_cluster(lab):
    options = {"columns": {"talk": "aaaaaabbbbbb"}, "group": "talk"}
    diff = lab.compare(load(lab, "v1", "0" * 12, **options), load(lab, "v2", "1" * 12, **options))
    assert diff.summary.select("p_value", "verdict").row(0) == (0.5, "unclear")


def test_verdicts_allow_for_several_scorers(lab):
    def run(version, marks, other):
        return load(lab, version, marks, columns={"other": other}, scores=["ok", "other"])

    diff = lab.compare(run("v1", "0" * 6 + "1" * 14, [1] * 19 + [0]), run("v2", "1" * 20, [0] + [1] * 19))
    row = diff.summary.row(0, named=True)
    assert (row["p_value"], row["verdict"]) == (0.03125, "unclear")
    assert row["p_adjusted"] > 0.05


def test_a_gain_on_one_scorer_does_not_hide_a_loss_on_another(lab):
    def run(version, marks, grade):
        return load(
            lab,
            version,
            marks,
            columns={"grade": [grade + at % 3 for at in range(20)]},
            scores=["ok", "grade"],
        )

    diff = lab.compare(run("v1", "0" * 20, 80.5), run("v2", "1" * 20, 70))
    assert diff.summary.select("verdict", "fixed").rows() == [("better", 20), ("worse", None)]
    assert diff.verdict == "unclear"
    assert "worse on grade" in " ".join(repr(diff).split())


def test_numbers_alone_still_show_which_cases_moved(lab):
    before, after = (
        load(lab, version, "111", columns={"grade": grades}, scores=["grade"])
        for version, grades in (("v1", [2.5, 3, 4]), ("v2", [2.5, 1, 9]))
    )
    assert lab.compare(before, after).cases.select("case_id", "change").rows() == [
        ("1", "lower"),
        ("2", "higher"),
        ("0", "same"),
    ]


def test_different_scorers_get_no_verdict_until_rescored(lab):
    @al.scorer(name="exact")
    def loose(answer, expected):
        return answer.lower() == expected

    old = lab.evaluate(lambda question: "YES", CASES, [exact], version="v1")
    lab.evaluate(lambda question: "YES", CASES, [loose], version="v2")
    diff = lab.compare("v1", "v2")
    assert diff.summary.select("baseline", "candidate", "delta", "verdict").row(0) == (0, 1, None, None)
    assert diff.verdict is None
    assert diff.fixed.is_empty()
    assert f"lab.get_run({old.run_id!r}).rescore([exact])" in diff.differences[0]
    lab.get_run(old.run_id).rescore([loose])
    assert lab.compare("v1", "v2").summary.select("delta", "verdict").row(0) == (0, "unclear")


def test_another_policy_or_environment_is_named(lab):
    before = load(lab, "v1", "0" * 9, environment="staging")
    strict = lab.compare(
        before, load(lab, "v2", "1" * 9, environment="staging", policy=al.Policy(threshold=0.5))
    )
    assert (strict.verdict, strict.overall["verdict"][0], strict.summary["verdict"][0]) == (
        None,
        None,
        "better",
    )
    assert "pass policy differs" in strict.differences[0]
    elsewhere = lab.compare(before, load(lab, "v3", "1" * 9, environment="production"))
    assert elsewhere.summary.select("delta", "verdict").row(0) == (1, None)
    assert "label=staging in v1, label=production in v3" in elsewhere.differences[0]


def test_only_cases_that_ask_the_same_are_compared(lab):
    lab.evaluate(lambda question: "yes", lab.dataset("set", CASES), [exact], version="v1")
    changed = [{"question": "q0", "expected": "no"}, *CASES[1:6], {"question": "new", "expected": "no"}]
    lab.evaluate(lambda question: "yes", lab.dataset("set", changed), [exact], version="v2")
    diff = lab.compare("v1", "v2")
    assert diff.summary.select("n", "broken").row(0) == (5, 0)
    assert "set, version 1 in v1, set, version 2 in v2" in diff.differences[0]
    assert "left out 4 (2 only in v1, 1 only in v2, 1 with another" in diff.differences[1]


def test_a_scorers_error_is_counted_and_is_no_failure(lab):
    def shaky(question, answer) -> bool:
        return 1 / (answer + question != "newq0") > 0

    diff = lab.compare(
        *(lab.evaluate(lambda question, a=a: a, CASES, [shaky], version=a) for a in ("old", "new"))
    )
    assert diff.summary.select("candidate", "n", "errors").row(0) == (1, 7, 1)
    assert diff.cases["change"][0] == "undecided"
    assert "shaky failed to score 1 answer of new" in repr(diff)


def test_taught_cases_are_reported_apart(lab):
    before, after = load(lab, "v1", "0" * 8 + "11"), load(lab, "v2", "1" * 10)
    after.info.taught.extend(map(str, range(8)))
    diff = Comparison([before, after.__class__(lab.store, after.info)])
    assert (diff.verdict, *diff.summary.select("n", "fixed").row(0)) == ("unclear", 2, 0)
    assert diff.taught.filter(scorer="ok").select("n", "fixed", "verdict").row(0) == (8, 8, None)
    assert "taught on" in repr(diff)


def test_breakdown_by_a_tag(lab):
    options = {"columns": {"intent": ["价格"] * 8 + ["resize"] * 4}, "tags": ["intent"]}
    diff = lab.compare(load(lab, "v1", "1" * 12, **options), load(lab, "v2", "0" * 8 + "1111", **options))
    assert diff.by("intent").select("intent", "n", "verdict").rows() == [
        ("resize", 4, "unclear"),
        ("价格", 8, "worse"),
    ]
    with pytest.raises(al.InputError, match=r"They have .*intent"):
        diff.by("intnet")


def test_each_later_version_is_set_against_the_first(lab):
    for version, marks in (("v1", "1" * 10), ("v2", "0" * 10), ("v3", "1" * 10)):
        load(lab, version, marks)
    diff = lab.compare("v1", "v2", "v3")
    assert diff.verdicts == {"v2": "worse", "v3": "unclear"}
    assert diff.summary["version"].to_list() == ["v2", "v3"]
    assert diff.case(0, version="v2").row["change"] == "broken"


def test_usage_stands_beside_quality(lab):
    def agent(tokens):
        def answer(question):
            with al.span("chat", kind="llm") as span:
                span.set_usage(model="unpriced", input_tokens=tokens, output_tokens=5)
            return "yes"

        return answer

    usage = lab.compare(*(lab.evaluate(agent(n), CASES, [exact], version=str(n)) for n in (10, 30))).usage
    assert usage.filter(measure="tokens").select("baseline", "candidate", "delta").row(0) == (15, 35, 20)
    assert usage.filter(measure="cost").select("baseline", "n").row(0) == (None, 0)
    assert usage.filter(measure="duration_ms")["n"].item() == 8


def test_one_case_side_by_side(lab):
    load_chats(lab, "v1", (chat(("price", {"disk": "d-100"}, 5), answer="Five"), True))
    load_chats(lab, "v2", (chat(("price", {"disk": "d-200"}, 9), answer="Nine"), False))
    case = lab.compare("v1", "v2").case(0)
    assert case.scores.select("version", "passed").rows() == [("v1", True), ("v2", False)]
    for text in ("Five", "Nine", "v2 called price with other arguments"):
        assert text in repr(case)
        assert text in case._repr_html_()


def test_prompts_and_tool_descriptions_are_diffed(lab):
    def answer(question, agent_config):
        return "yes"

    def price(disk: str) -> int:
        """Quote a price."""
        return 1

    agent = lab.agent("shop", answer, instructions="Be brief.\nBe kind.", tools=[price])
    lab.evaluate(agent, CASES, [exact], version="v1")
    agent.update(
        agent.config.replace(instructions="Be brief.\nAsk first.", tool_notes={"price": "In dollars."})
    )
    lab.evaluate(agent, CASES, [exact], version="v2")
    changes = lab.compare("v1", "v2").config_diff().changes
    assert list(changes) == ["Prompt", "Tool price"]
    assert changes["Prompt"][1:] == [" Be brief.", "-Be kind.", "+Ask first."]
    assert "+In dollars." in changes["Tool price"]


def test_tables_export_to_xlsx(lab, tmp_path):
    path = lab.compare(load(lab, "v1", "10"), load(lab, "=v2", "11")).export(tmp_path / "diff.xlsx")
    book = openpyxl.load_workbook(path)
    assert {"overall", "summary", "cases", "runs"} <= set(book.sheetnames)
    assert {cell.data_type for row in book["cases"] for cell in row if "=v2" in str(cell.value)} == {"s"}


def test_bad_requests_name_the_cause(lab):
    run = load(lab, "v1", "1")
    with pytest.raises(al.InputError, match="at least two"):
        lab.compare("v1")
    with pytest.raises(al.NotFoundError, match="v9"):
        lab.compare("v1", "v9")
    with pytest.raises(al.InputError, match="share no case"):
        lab.compare(run, lab.evaluate(lambda question: "yes", CASES, [exact]))
    with pytest.raises(al.NotFoundError, match="no case 'nope'"):
        lab.compare(run, run).case("nope")


def test_a_run_that_only_crashed_fails_its_scorers(lab):
    before = lab.evaluate(lambda question: "yes", CASES, [exact], version="v1")
    after = lab.evaluate(lambda question: 1 / 0, CASES, [exact], version="v2")
    assert lab.compare(before, after).summary.select("candidate", "broken", "verdict").row(0) == (
        0,
        8,
        "worse",
    )


def test_crashes_cannot_hide_behind_better_numbers(lab):
    def size(answer):
        return float(len(answer))

    cases = [{"question": "q" * at} for at in range(1, 21)]
    before = lab.evaluate(lambda question: question, cases, [size], version="v1")
    after = lab.evaluate(
        lambda question: question + "!" * (1 // (len(question) % 2)), cases, [size], version="v2"
    )
    diff = lab.compare(before, after)
    assert (diff.summary["verdict"].item(), diff.verdict) == ("better", "unclear")
    assert diff.overall.filter(measure="answered").select("candidate", "verdict").row(0) == (0.5, "worse")
    assert "Answers without a crash went from 100% to 50%" in repr(diff)


def test_ids_that_match_by_accident_are_not_compared(lab):
    def load_tasks(version, wording):
        rows = [{"id": n, "question": wording.format(n * 7919), "answer": "a", "ok": 1} for n in range(12)]
        lab.load_run(rows, version=version, case="id", question="question", answer="answer", scores=["ok"])

    load_tasks("v1", "I want to return order {}.")
    load_tasks("reworded", "Hello, I want to return my order {} please.")
    load_tasks("flights", "Please move my flight to day {:x}.")
    assert lab.compare("v1", "reworded").summary["n"].to_list() == [12]
    with pytest.raises(al.InputError, match="12 with another question"):
        lab.compare("v1", "flights")
