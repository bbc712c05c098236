import pytest

import agentlab as al
from agentlab.agents import find_config
from agentlab.memory import Guideline

RULE = Guideline(text="Say please.")


def echo(question, agent_config):
    return agent_config.prompt


def test_running_the_cell_again_keeps_the_version_and_its_tuning(lab):
    agent = lab.agent("a", echo, instructions="One")
    agent.update(agent.config.replace(guidelines=[RULE], instructions="Edited"))
    with al.Lab(lab.path, read_only=True) as restarted:
        again = restarted.agent("a", echo, instructions="One").config
    assert (again.number, again.instructions, again.guidelines) == (2, "Edited", (RULE,))


def test_changed_arguments_make_a_version_that_keeps_the_tuning(lab):
    agent = lab.agent("a", echo, instructions="One")
    agent.update(agent.config.replace(guidelines=[RULE], instructions="Edited"))
    greeted = lab.agent("a", echo, instructions="One", greeting="Hi").config
    assert (greeted.number, greeted.instructions, greeted.guidelines) == (3, "Edited", (RULE,))
    with pytest.warns(al.AgentlabWarning, match=r"agent\.at\(3\)"):
        rewritten = lab.agent("a", echo, instructions="Two").config
    assert (rewritten.instructions, rewritten.guidelines) == ("Two", (RULE,))


def test_a_notebook_that_makes_two_versions_can_run_twice(lab):
    for _ in range(2):
        first, second = (lab.agent("a", echo, instructions=text) for text in ("One", "Two"))
        assert (first.tag("v1").number, second.tag("v2").number) == (1, 2)
        assert (first("?"), second("?"), second.at("v1")("?"), lab.agent("a")("?")) == (
            "One",
            "Two",
            "One",
            "Two",
        )
    assert lab.agents().select("number", "tags", "current").rows() == [(1, ["v1"], False), (2, ["v2"], True)]
    assert lab.traces(descending=False)["version"].to_list()[:3] == ["v1", "v2", "v1"]


def test_a_tag_is_never_moved(lab):
    lab.agent("a", echo, instructions="One").tag("v1")
    agent = lab.agent("a", echo, instructions="Two")
    with pytest.raises(al.InputError, match="'v1' names version 1"):
        agent.tag("v1")
    with pytest.raises(al.NotFoundError, match=r"1 to 2.*v1"):
        agent.at("v9")


def test_changed_code_is_a_version_and_changed_data_is_not(lab):
    seen = []

    def old(question):
        seen.append(question)
        return "old"

    lab.agent("a", old)("?")
    assert lab.agent("a", old).config.number == 1
    agent = lab.agent("a", lambda question: "new")
    assert (agent("?"), agent.at(1)("?")) == ("new", "old")
    with al.Lab(lab.path) as restarted, pytest.raises(al.InputError, match="stores no code"):
        restarted.agent("a", lambda question: "new").at(1)("?")


def test_a_candidate_is_tried_without_becoming_current(lab):
    agent = lab.agent("a", echo, instructions="One")
    assert agent.trying(agent.config.replace(style="Brief"))("?") == "One\n\nBrief"
    assert (agent("?"), lab.agents().height) == ("One", 1)
    assert lab.traces()["version"].to_list() == ["a@1", "a@candidate"]


def test_an_update_reaches_other_handles_but_not_pinned_ones_and_can_be_undone(lab):
    agent = lab.agent("a", echo, instructions="One")
    pinned = agent.pinned()
    with al.Lab(lab.path) as elsewhere:
        other = elsewhere.agent("a")
        candidate = other.config.replace(style="Brief")
        assert other.update(candidate).number == other.update(candidate).number == 2
    assert (agent("?"), pinned("?")) == ("One\n\nBrief", "One")
    assert (agent.rollback(1).number, agent("?")) == (1, "One")


def test_an_aborted_transaction_leaves_no_version(lab):
    agent = lab.agent("a", echo)

    def fail():
        with lab.store.transaction():
            agent.update(agent.config.replace(style="Lost"))
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert agent("?") == ""
    assert (agent.update(agent.config.replace(style="Kept")).number, agent("?")) == (2, "Kept")


def test_declared_fields_and_callables_without_a_config_cannot_be_tuned(lab):
    agent = lab.agent("a", echo)
    assert (agent.tunable, lab.agent("b", len).tunable) == (True, False)
    with pytest.raises(al.InputError, match="cannot be tuned"):
        agent.config.replace(model=None)


def test_a_label_finds_its_configuration_unless_it_is_ambiguous(lab):
    for name in "ab":
        lab.agent(name, echo, instructions=name).tag("v1")
    assert find_config(lab.store, "v1") is None
    assert find_config(lab.store, "1", "a") is None
    assert find_config(lab.store, "v1", "b").prompt == find_config(lab.store, "b@1").prompt == "b"


def test_a_purge_takes_an_example_out_and_leaves_every_version_its_number(lab):
    def mine(question, agent_config):
        return "Yes."

    agent = lab.agent("mine", mine)
    agent("Is it secret?")
    example = {"question": "Is it secret?", "answer": "Yes.", "trace_id": lab.traces()["trace_id"].item()}
    agent.update(agent.config.replace(examples=[example]))
    agent.tag("v2")
    lab.purge("name = 'mine'")
    assert (agent.config.number, agent.config.examples) == (2, ())
    assert (agent.tag("v2").number, agent.at(1).tag("v1").number) == (2, 1)
    assert lab.agents().select("number", "examples").rows() == [(1, 0), (2, 0)]
