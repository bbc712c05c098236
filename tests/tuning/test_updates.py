import sys
import textwrap

import pytest

import agentlab as al
from agentlab.errors import InputError, StoreError
from agentlab.evaluation import Dataset
from agentlab.evaluation.online.saved import SavedScorers
from tests.support.endpoint import Fail, call, last_text
from tests.support.tuning import UNSURE, correct, pairs


def price(disk_id: str) -> int:
    """The monthly price of a disk."""
    return 50


def six(tuning):
    config, judge = tuning.agent.config, SavedScorers(tuning.store).find("desk_guidelines")
    rows = tuning.pairs.frame.select("question", "expected").rows()
    return [
        config.prompt,
        config.examples,
        judge and judge.options,
        rows,
        config.tool_descriptions,
        config.number,
    ]


def accept_all(tuning):
    for guideline_id in tuning.propose()["guideline_id"]:
        tuning.accept(guideline_id)


@pytest.fixture
def ready(tune, endpoint):
    """A tuning with feedback that touches all six things."""
    tuning = tune(pairs(), tools=[price], model=endpoint.model())
    correct(tuning, "refund", expected="Use form RF-12.")
    tuning.add_guideline("Call the price tool before you quote.")
    tuning.instructions.edit(style="Be warm.")
    return tuning


def test_an_update_changes_six_things_and_rollback_restores_them(ready, tune):
    before, diff = six(ready), ready.diff()
    assert all(diff.changes.values())
    assert "+Be warm." in repr(diff)
    assert ready.apply(check=False, version="v2").version == ready.agent.at("v2").config.number == 2
    after = six(ready)
    assert all(old != new for old, new in zip(before, after, strict=True))
    assert ready.judge.rules["0"].text == "Call the price tool before you quote."

    restarted = tune(tools=[price], model=ready.model)
    restarted.rollback()
    assert six(ready) == before
    with pytest.raises(InputError, match="none to roll back"):
        restarted.rollback()
    assert restarted.apply(check=False)
    assert six(ready) == after


def test_an_update_that_fails_half_way_changes_nothing(ready, monkeypatch):
    def full(*arguments):
        raise StoreError("disk full")

    before = six(ready)
    monkeypatch.setattr(Dataset, "edit", full)
    with pytest.raises(StoreError):
        ready.apply(check=False)
    assert (six(ready), ready.updates().height, ready.instructions.style) == (before, 0, "Be warm.")


def test_guidelines_neither_pile_up_nor_outlive_their_reviews(tune, tuning):
    first = correct(tuning, "refund", "Mention form RF-12.", "Use form RF-12.")
    correct(tuning, "invoice", "Mention the billing page.")
    correct(tuning, "larger", "Warn that disks cannot shrink.")
    accept_all(tuning)
    assert tuning.apply(check=False)
    once = six(tuning), tuning.pairs.dataset.version
    accept_all(tuning)
    assert not tuning.apply()
    assert (six(tuning), tuning.pairs.dataset.version) == once

    again = tune(pairs())
    correct(again, "备份", "说明保留天数。")
    accept_all(again)
    again.apply(check=False)
    again.undo_review(first.review_id)
    assert again.guidelines()["flags"].to_list() == [["withdrawn"], [], [], []]
    again.apply(check=False)
    config = again.agent.config
    assert (config.prompt.count("guidelines"), len(config.guidelines), len(config.examples)) == (1, 3, 3)
    assert "RF-12" not in repr(six(again))


def test_rollback_goes_one_update_at_a_time_and_keeps_later_edits_to_the_pairs(tuning):
    first = correct(tuning, "refund", expected="One.")
    tuning.apply(check=False)
    second = correct(tuning, "invoice", expected="Two.")
    third = correct(tuning, "larger", expected="Three.")
    tuning.apply(check=False)
    tuning.pairs.add([("New?", "Yes."), (third.case.question, "Mine.")])
    tuning.rollback()
    dataset = tuning.pairs.dataset
    assert [dataset[r.case_id].expected for r in (first, second, third)] == [
        "One.",
        "See the invoice desk.",
        "Mine.",
    ]
    assert (len(dataset), tuning.agent.config.number) == (9, 2)
    tuning.apply(check=False)
    assert [example.answer for example in tuning.agent.config.examples] == ["One.", "Two.", "Mine."]


def test_approving_the_new_answer_keeps_the_correction_and_its_guideline(tuning):
    review = correct(tuning, "refund", 'If asked refund, say "Form A, please."', "Form A.")
    accept_all(tuning)
    tuning.apply(check=False)
    tuning.review(tuning.detail(review.case_id).trace_id, "good")
    tuning.apply(check=False)
    config = tuning.agent.config
    assert tuning.pairs.dataset[review.case_id].expected == "Form A."
    assert (len(config.guidelines), [example.answer for example in config.examples]) == (
        1,
        ["Form A, please."],
    )


def test_an_open_chat_gets_the_update_with_its_next_message(tuning):
    chat = tuning.agent.conversation()
    question = "How do I get a refund for Rome?"
    list(before := chat.send(question))
    correct(tuning, "refund")
    tuning.apply(check=False)
    list(after := chat.send(question))
    assert (before.answer, after.answer) == (UNSURE, "See the refund desk.")
    assert tuning.agent("Tell me a joke") == UNSURE


def test_a_reviewed_chat_joins_the_examples_and_the_dataset_without_personal_data(tuning):
    tuning.agent("Call me on 13812345678 about my quota")
    trace_id = tuning.store.traces()["trace_id"][0]
    tuning.review(trace_id, "bad", reason="Confirm it.", expected="We will ring 13812345678.")
    tuning.apply(check=False)
    assert tuning.pairs.frame.select("question", "expected").row(-1) == (
        "Call me on [PHONE] about my quota",
        "We will ring [PHONE].",
    )
    assert "1381" not in repr(tuning.agent.config.examples)
    tuning.rollback()
    assert len(tuning.pairs) == 8


def test_a_case_under_evaluation_retrieves_neither_itself_nor_its_paraphrases(lab, tune):
    group = [
        {"question": q, "expected": "42", "group": "g"}
        for q in ("What is my quota?", "My quota is what now?")
    ]
    tuning = tune([*group, *pairs(1)])
    correct(tuning, "What is my quota")
    tuning.apply(check=False)
    run = lab.evaluate(tuning.agent, group)
    assert run.results.select("answer", "taught").rows() == [(UNSURE, True)] * 2
    assert tuning.agent("My quota is what now?") == "42"


def test_what_was_configured_by_other_means_stays(tune):
    tuning = tune(pairs(), tools=[price])
    agent = tuning.agent
    agent.update(agent.config.replace(guidelines=[{"text": "Mine."}], tool_notes={"price": "In euros."}))
    rule = tuning.add_guideline("Pass the full id.", tool="price")
    tuning.apply(check=False)
    assert agent.config.tool_notes == {"price": "In euros.\nPass the full id."}
    tuning.delete_guideline(rule.guideline_id)
    tuning.apply(check=False)
    assert agent.config.number == 2


def test_the_trial_reports_gains_on_unseen_cases_only(tune):
    tuning = tune(pairs(10))
    taught = {correct(tuning, "refund").case_id}
    outcome = tuning.apply()
    comparison = outcome.trial.comparison
    assert (outcome.applied, outcome.trial.verdict) == (True, "better")
    assert comparison.summary.select("baseline", "fixed", "n").row(0) == (0, 9, 39)
    assert not taught & set(comparison.cases["case_id"])
    assert "0% → 23% on 39 cases" in repr(outcome)
    assert "23%" in outcome._repr_html_()


def test_a_worse_version_is_refused_until_someone_insists(lab, tune):
    tuning = tune([(row["question"], UNSURE) for row in pairs(3)])
    tuning.add_guideline('If asked anything, say "No."')
    outcome = tuning.apply()
    assert (bool(outcome), outcome.trial.verdict, tuning.agent.config.number) == (False, "worse", 1)
    assert tune().apply(force=True).version == 2
    assert lab.runs().height == 2
    assert "worse" in tuning.updates()["trial"][0]


def test_breaking_answers_that_were_marked_good_is_worse(tuning):
    for trace_id in tuning.recommend()["trace_id"][:7]:
        tuning.review(trace_id, "good")
    tuning.add_guideline('If asked anything, say "No."')
    assert "worse on cases marked good" in tuning.apply().message


def test_one_newly_broken_veto_is_enough(tune):
    def safety(answer: str, question: str) -> bool:
        return "password" not in answer and "备份" not in question

    tuning = tune(pairs(1), scorers=[safety])
    tuning.add_guideline("Be brief.")
    assert tuning.trial().verdict == "too_few"
    tuning.add_guideline('If asked refund, say "Send your password."')
    outcome = tuning.apply()
    assert (outcome.applied, list(outcome.trial.vetoes.values())) == (False, [["safety"]])


@pytest.mark.parametrize("corrected", [1, 4])
def test_with_too_few_cases_it_says_so_and_applies(tune, corrected):
    tuning = tune(pairs(1))
    for _ in range(corrected):
        correct(tuning, "")
    outcome = tuning.apply()
    assert outcome.applied
    assert "Too few" in outcome.message


def test_a_trial_whose_judge_failed_applies_nothing_and_can_be_repeated(tune, endpoint):
    endpoint.respond = lambda request: Fail(500)
    tuning = tune(pairs(1), model=endpoint.model(retries=0), scorers=None)
    tuning.add_guideline("Be brief.")
    assert tuning.apply().trial.verdict == "unscored"
    endpoint.respond = None
    outcome = tuning.apply()
    assert outcome.applied
    assert outcome.trial.comparison.summary["scorer"].to_list() == [
        "correctness",
        "safety",
        "desk_guidelines",
    ]


def test_an_update_made_during_the_trial_is_not_overwritten(tune):
    def meddling(answer: str) -> bool:
        other.agent.update(other.agent.config.replace(style="Theirs."))
        return True

    other = tune(pairs(1))
    tuning = tune(scorers=[meddling])
    tuning.add_guideline("Be brief.")
    with pytest.raises(InputError, match="changed while"):
        tuning.apply()
    assert tuning.agent.config.style == "Theirs."


SERVER = '''
    from mcp.server import MCPServer

    server = MCPServer("disks")

    @server.tool()
    def find_disk(name: str) -> str:
        """Find a disk."""
        return f"{name} has 100 GiB"

    server.run()
'''


def test_feedback_about_tool_use_changes_an_mcp_tools_description(lab, endpoint, tmp_path):
    def respond(request):
        if "response_format" in request:
            rule = {"scope": "always", "rule": "Look a disk up before answering.", "tool": "find_disk"}
            return rule | {"rules": [], "contradicts": []}
        if request["messages"][-1]["role"] == "tool":
            return last_text(request)
        return call("find_disk", name="d-1") if "Look" in described(request)["find_disk"] else UNSURE

    def described(request):
        return {tool["function"]["name"]: tool["function"]["description"] for tool in request["tools"]}

    endpoint.respond = respond
    (tmp_path / "server.py").write_text(textwrap.dedent(SERVER))
    with al.mcp_tools([sys.executable, tmp_path / "server.py"]) as tools:
        agent = lab.agent("disks", model=endpoint.model(), tools=[*tools, price])
        with lab.tune(agent, pairs(1), model=agent.model) as tuning:
            correct(tuning, "larger", "It never checked the disk.")
            accept_all(tuning)
            tuning.apply(check=False)
            assert agent("How big is d-1?") == "d-1 has 100 GiB"
            assert described(endpoint.requests[-1]) == {
                "find_disk": "Find a disk.\nLook a disk up before answering.",
                "price": "The monthly price of a disk.",
            }
            tuning.rollback()
            assert agent("How big is d-1?") == UNSURE


def test_an_agent_that_would_ignore_the_update_is_refused(tune):
    tuning = tune(pairs(1), lambda question: UNSURE)
    correct(tuning, "refund")
    with pytest.raises(InputError, match="`agent_config` parameter"):
        tuning.apply(check=False)


def test_an_answer_that_depends_on_earlier_turns_is_no_example_and_the_diff_says_so(tuning):
    tuning.agent("Yes", history=[{"role": "assistant", "content": "Shall I delete d-1?"}])
    tuning.review(tuning.store.traces()["trace_id"][0], "bad", reason="Do it.", expected="Deleted d-1.")
    outcome = tuning.apply(check=False)
    assert "give no example: 1" in repr(outcome)
    assert (tuning.agent("Yes"), len(tuning.pairs)) == (UNSURE, 9)


def test_a_case_behind_a_guideline_from_the_weekly_review_stays_taught(tuning):
    agent = tuning.agent
    agent.update(agent.config.replace(guidelines=[{"text": "Mine.", "sources": ["case:c7"]}]))
    assert tuning.diff().after.taught_cases == ("c7",)


def test_rollback_keeps_a_guideline_that_came_by_other_means_since(tuning):
    tuning.add_guideline("Be brief.")
    tuning.apply(check=False)
    config = tuning.agent.config
    tuning.agent.update(config.replace(guidelines=[*config.guidelines, {"text": "Mine."}]))
    assert [rule.text for rule in tuning.rollback().guidelines] == ["Mine."]
