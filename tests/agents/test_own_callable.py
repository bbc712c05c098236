import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

import agentlab as al
from agentlab import tracing
from agentlab.agents import call_agent, under_evaluation, wait
from agentlab.memory import Example, Guideline


@al.trace(kind="tool")
def shout(text):
    return text.upper()


def plain(question):
    return shout(question)


async def awaited(question):
    await asyncio.sleep(0)
    return shout(question)


def generated(question):
    yield from shout(question)


async def streamed(question):
    for letter in shout(question):
        yield letter


class Object:
    async def __call__(self, question):
        return shout(question)


@pytest.mark.parametrize("function", [plain, awaited, generated, streamed, Object(), lambda q: awaited(q)])
def test_every_shape_of_callable_answers_under_a_running_event_loop(lab, function):
    agent = lab.agent("mine", function)

    async def notebook_cell():
        return agent("hi")

    assert asyncio.run(notebook_cell()) == "HI"
    assert lab.traces().select("request", "response", "span_count").rows() == [("hi", "HI", 2)]


def test_async_agents_share_one_loop_and_may_block_on_each_other():
    async def loop_of(question):
        return asyncio.get_running_loop()

    async def outer(question):
        return call_agent(awaited, question)

    assert call_agent(loop_of, "a") is call_agent(loop_of, "b")
    assert call_agent(outer, "hi") == "HI"


def test_an_exit_in_async_code_reaches_the_caller_and_spares_the_loop():
    async def leave():
        sys.exit(3)

    with pytest.raises(SystemExit):
        wait(leave())
    assert wait(awaited("hi")) == "HI"


def test_an_answer_keeps_its_type_and_a_crash_its_exception(lab):
    assert lab.agent("counts", len)("four") == 4
    with pytest.raises(ZeroDivisionError):
        lab.agent("crashes", lambda question: 1 / 0)("hi")
    assert lab.traces("state = 'ERROR'")["name"].to_list() == ["crashes"]


def test_history_is_a_copy_and_goes_only_to_those_that_ask(lab):
    def forgetful(question, **others):
        return others

    def remembers(question, history):
        history.append({"role": "user", "content": question})
        return len(history)

    earlier = [{"role": "user", "content": "a"}]
    assert [lab.agent("a", function).takes_history for function in (forgetful, remembers)] == [False, True]
    assert lab.agent("a", forgetful)("b", earlier) == {}
    assert (lab.agent("b", remembers)("b", earlier), len(earlier)) == (2, 1)


def test_a_label_from_the_user_beats_the_agents_own(lab):
    with lab.record(version="canary"):
        lab.agent("mine", plain)("hi")
    assert lab.traces()["version"].to_list() == ["canary"]


@pytest.fixture
def taught(lab):
    agent = lab.agent(
        "mine", lambda question, agent_config: agent_config, instructions="Help.", tools=[shout]
    )
    examples = [
        Example(question="How much does a bigger disk cost?", answer="own", case_id="c1", group="g"),
        Example(question="What would a bigger disk cost me?", answer="paraphrase", group="g"),
        Example(question="how much does a bigger disk cost", answer="copy"),
        Example(question="How much does a snapshot cost?", answer="related"),
        Example(question="请删除云盘", answer="unrelated"),
    ]
    guidelines = [Guideline(text="Name the currency.", scope="prices")]
    changes = {"examples": examples, "example_count": 9, "tool_notes": {"shout": "Rarely."}}
    agent.update(agent.config.replace(guidelines=guidelines, style="Be brief.", **changes))
    return agent


def test_agent_config_holds_the_prompt_tools_and_similar_examples(taught):
    config = taught("What would a bigger disk cost me?")
    assert (
        config.prompt
        == "Help.\n\nBe brief.\n\nFollow these guidelines:\n- Name the currency. (Applies when: prices)"
    )
    assert config.tool_descriptions == {"shout": "Rarely."}
    assert "unrelated" not in [example.answer for example in config.examples]
    assert [message["content"] for message in config.messages("Q")[-2:]] == ["paraphrase", "Q"]


def test_a_case_under_evaluation_retrieves_nothing_of_its_own_even_from_a_pool(taught):
    with ThreadPoolExecutor(1) as pool, tracing.capture(), under_evaluation("c1", "g"):
        config = pool.submit(taught, "How much does a bigger disk cost?").result()
    assert [example.answer for example in config.examples] == ["related"]


def test_a_bare_function_that_needs_a_config_says_where_to_get_one():
    with pytest.raises(al.InputError, match=r"lab\.agent"):
        call_agent(lambda question, agent_config: "", "hi")


def test_the_model_is_pointed_to_a_close_example_unless_the_answer_may_be_another(taught):
    config = al.AgentConfig(
        name="a", examples=(Example(question="How do I get a refund?", answer="{RF-12}"),)
    )

    def sent(config, question, history=()):
        return config.for_question(question).messages(question, history)[-1]["content"].removeprefix(question)

    assert "the approved answer is: {RF-12}" in sent(config, "Can I get a refund?")
    assert sent(config, "What is a disk?") == ""
    assert sent(config, "Can I get a refund?", [{"role": "user", "content": "Hi"}]) == ""
    assert sent(msgspec.structs.replace(config, tools=taught.config.tools), "Can I get a refund?") == ""
    for answer, reminded in (("{RF-12}", True), ("Call us", False)):
        both = config.replace(
            examples=[*config.examples, Example(question="Where do I get a refund?", answer=answer)]
        )
        assert len(both.for_question("Can I get a refund?").examples) == 2
        assert bool(sent(both, "Can I get a refund?")) is reminded
