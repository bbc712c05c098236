import shutil

import pytest

import agentlab as al
from agentlab.agents import find_config


def answer(question, agent_config):
    return agent_config.prompt


def work(lab, instructions, question=None, version=None):
    """Declare the agent, perhaps add a case, and run the one on the other."""
    cases = lab.dataset("cases", [("Hi?", "Hello.")])
    if question:
        cases.add([(question, "Yes.")])
    return lab.evaluate(lab.agent("mine", answer, instructions=instructions), cases, [], version=version)


@pytest.fixture(params=["copied", "made apart"])
def labs(request, tmp_path):
    """Two labs with the same first versions."""
    with al.Lab(tmp_path / "team") as lab:
        work(lab, "First", version="v1")
    if request.param == "copied":
        shutil.copytree(tmp_path / "team", tmp_path / "ana")
    with al.Lab(tmp_path / "team") as team, al.Lab(tmp_path / "ana") as ana:
        if request.param == "made apart":
            work(ana, "First", version="v1")
        yield team, ana


def merge_warned(team, ana):
    with pytest.warns(al.AgentlabWarning, match="the other's is '(mine|cases) \\(ana\\)' here"):
        return team.merge(ana)


def test_further_versions_extend_the_one_history(labs):
    team, ana = labs
    work(ana, "Second", "Hers?", version="v2")
    assert not team.merge(ana).problems
    assert team.agents().select("number", "tags", "current").rows() == [(1, ["v1"], False), (2, ["v2"], True)]
    assert (team.dataset("cases").version, team.merge(ana).records) == (2, 0)


@pytest.mark.parametrize("version", ["v2", None])
def test_versions_that_differ_are_all_kept_and_each_run_keeps_its_own(labs, version):
    team, ana = labs
    ours = work(team, "Ours", "Ours?", version=version)
    on_shared_cases = work(ana, "Hers", version=version)
    hers = work(ana, "Hers", "Hers?", version=version)
    assert not merge_warned(team, ana).problems

    assert (team.agent("mine").config.prompt, team.dataset("cases").version) == ("Ours", 2)
    for made, prompt, last in (
        (ours, "Ours", "Ours?"),
        (hers, "Hers", "Hers?"),
        (on_shared_cases, "Hers", "Hi?"),
    ):
        run = team.get_run(made.run_id)
        config = team.agent(run.info.agent).at(run.info.agent_version).config
        assert (config.prompt, config.digest) == (prompt, run.info.agent_digest)
        assert run.dataset.cases[-1].question == last
        trace = team.get_trace(run.results["trace_id"][0])
        assert find_config(team.store, trace.version, trace.root.name).prompt == prompt
    assert team.get_run(on_shared_cases.run_id).info.dataset == "cases"

    assert merge_warned(team, ana).records == 0
    work(ana, "Her third")
    merge_warned(team, ana)
    assert team.agents().filter(agent="mine (ana)")["prompt"].to_list() == ["First", "Hers", "Her third"]
    assert team.agent("mine (ana)", answer, instructions="Her third").config.number == 3


def test_tuning_goes_with_its_agent(labs):
    team, ana = labs
    work(team, "Ours", "Ours?")
    tuning = ana.tune(
        ana.agent("mine", answer, instructions="First"),
        ana.dataset("cases").add([("Hers?", "No."), ("Sure?", "Yes.")]),
    )
    tuning.add_guideline("Be brief.")
    tuning.apply(check=False)
    merge_warned(team, ana)
    moved = team.tune(team.agent("mine (ana)", answer, instructions="First"), team.dataset("cases (ana)"))
    assert "Be brief." in moved.agent("Hi?")
    assert moved.rollback().number == 1
    assert team.agent("mine").config.prompt == "Ours"


def test_a_private_lab_takes_no_unmasked_runs(labs, tmp_path):
    with al.Lab(tmp_path / "private", privacy=al.Privacy()) as private:
        with pytest.raises(al.InputError, match="privacy="):
            private.merge(labs[1])
        assert private.traces().is_empty()
