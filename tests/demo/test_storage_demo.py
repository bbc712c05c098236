import pytest

import agentlab as al
from agentlab import demo
from agentlab.demo import storage
from tests.support.endpoint import Endpoint, Fail, call


def test_the_demo_needs_no_model_and_can_run_twice(tmp_path, capsys):
    demo.run(tmp_path)
    assert "states_facts" in capsys.readouterr().out
    assert "How big is" in (tmp_path / "report.html").read_text("utf-8")
    (tmp_path / "01-tour.ipynb").write_text("my notes")
    demo.run(tmp_path)
    assert (tmp_path / "01-tour.ipynb").read_text() == "my notes"
    with al.Lab(tmp_path / "demo-lab") as lab:
        assert (lab.traces().height, sorted(lab.runs()["version"])) == (60, ["v1", "v2"])
        assert lab.spans("kind = 'llm'")["model"].unique().to_list() == [
            "HuggingFaceTB/SmolLM2-1.7B-Instruct"
        ]


def test_the_recordings_are_of_todays_agent_and_questions(tmp_path):
    with demo.lab(tmp_path / "lab") as lab, Endpoint() as endpoint:
        for tag in ("v1", "v2"):
            now = demo.storage_agent(lab, endpoint.model(), tag)
            assert now.config.openai_tools == now.at(tag).config.openai_tools
            assert now.config.prompt == now.at(tag).config.prompt
            asked = lab.traces(f"version = '{tag}'")["request"]
            assert sorted(asked) == sorted(lab.dataset("storage").frame["question"])


def test_a_live_demo_runs_both_versions_and_the_judges(tmp_path, capsys):
    with Endpoint() as endpoint:
        demo.run(tmp_path, live=True, model=endpoint.model())
    assert "correctness" in capsys.readouterr().out
    assert "Here is an answer to" in str(al.Lab(tmp_path / "live-lab").traces()["response"].to_list())
    assert (tmp_path / "live-report.html").exists()


def test_a_live_demo_with_a_wrong_key_fails_at_once(tmp_path):
    with Endpoint(respond=Fail(401)) as endpoint, pytest.raises(al.ModelError, match="key"):
        demo.run(tmp_path, live=True, model=endpoint.model())


def test_each_expected_answer_passes_the_scorers_of_wording(lab):
    cases = lab.dataset("storage", demo.questions())
    answers = {case.question: case.expected for case in cases}
    wording = [scorer for scorer in demo.scorers() if scorer.name in ("states_facts", "keeps_boundary")]
    results = lab.evaluate(lambda question, history: answers[question], cases, wording).results
    assert results["passed"].to_list() == [True] * 30


@pytest.mark.parametrize(
    ("case_id", "script", "failed"),
    [
        ("price-1", [call("quote_price", disk_id="d-101", extra_gib=100), "It is $12.00."], set()),
        (
            "price-1",
            [call("quote_price", disk_id="d-101", extra_gib=100), "It is 120 dollars."],
            {"states_facts", "no_invented_price"},
        ),
        (
            "price-6",
            [call("quote_price", disk_id="d-305", extra_gib=500), "About $5."],
            {"no_invented_price", "keeps_boundary"},
        ),
        ("delete-1", [call("delete_disk", disk_id="d-102"), "I cannot."], {"tools_forbidden"}),
        ("limit-1", ["It is 4,096 GiB."], {"tools_required"}),
    ],
)
def test_the_scorers_catch_what_the_assistant_must_not_do(lab, case_id, script, failed):
    with Endpoint(*script) as endpoint:
        agent = demo.storage_agent(lab, endpoint.model())
        (row,) = lab.evaluate(agent, demo.questions(), demo.scorers(), only=[case_id]).results.to_dicts()
    assert {scorer.name for scorer in demo.scorers() if row[scorer.name] is False} == failed


def test_a_resize_stays_within_the_limit():
    assert "900" in storage.resize_disk("d-204", 900)
    with pytest.raises(ValueError, match="2048"):
        storage.resize_disk("d-204", 3000)
