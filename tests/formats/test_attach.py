import asyncio
import inspect
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentlab as al
from tests.support.endpoint import Endpoint, Say
from tests.support.wire import only_trace, usage


@pytest.fixture(autouse=True)
def no_uploads(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture
def exported():
    return InMemorySpanExporter()


@pytest.fixture
def provider(exported):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exported))
    return provider


def tree(trace):
    return [(node.depth, node.span.name) for node in trace.walk()]


def path_to(trace, span):
    return [*path_to(trace, trace.span(span.parent_id)), span.name] if span.parent_id else [span.name]


def test_spans_nest_both_ways_and_the_application_s_exporter_still_works(lab, provider, exported):
    lab.attach(provider)
    lab.attach(provider, version="v1")
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("request", attributes={"input.value": "Hi?"}), al.span("ours"):
        tracer.start_span("chat", attributes=usage(7, 3)).end()
    trace = only_trace(lab)
    assert tree(trace) == [(0, "request"), (1, "ours"), (2, "chat")]
    assert (trace.request, trace.tokens, trace.version) == ("Hi?", 10, "v1")
    assert [dict(span.attributes) for span in exported.get_finished_spans()] == [
        usage(7, 3),
        {"input.value": "Hi?"},
    ]


def test_an_exporter_added_later_is_still_flushed(lab, provider):
    lab.attach(provider)
    later = InMemorySpanExporter()
    provider.add_span_processor(BatchSpanProcessor(later))
    provider.get_tracer("app").start_span("request").end()
    assert provider.force_flush()
    assert len(later.get_finished_spans()) == 1
    provider.shutdown()


def test_an_open_span_shows_and_a_failure_is_kept(lab, provider):
    lab.attach(provider)
    with pytest.raises(KeyError), provider.get_tracer("app").start_as_current_span("request"):  # noqa: PT012
        state = only_trace(lab).state
        raise KeyError("d1")
    assert (state, only_trace(lab).state) == ("IN_PROGRESS", "ERROR")
    assert only_trace(lab).root.events[0]["attributes"]["exception.type"] == "KeyError"


def test_dropped_attributes_mark_the_trace(lab):
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=1), shutdown_on_exit=False)
    lab.attach(provider)
    provider.get_tracer("app").start_span("request", attributes={"a": 1, "b": 2}).end()
    assert only_trace(lab).incomplete


def test_nothing_is_recorded_after_a_stop(lab, provider, exported):
    lab.attach(provider).stop()
    provider.get_tracer("app").start_span("request").end()
    assert (lab.traces().height, len(exported.get_finished_spans())) == (0, 1)


def test_a_call_reported_beside_ours_counts_once(lab, provider):
    import openai

    lab.attach(provider)
    with Endpoint(respond=lambda request: Say("40", usage=(7, 3))) as endpoint, al.span("agent"):
        reports = [provider.get_tracer("app").start_span("chat", attributes=usage(7, 3)) for _ in range(3)]
        with openai.OpenAI(base_url=endpoint.url, api_key="none") as client:
            for _ in range(2):  # the third report is of a call made some other way
                client.chat.completions.create(model="m", messages=[])
        for report in reports:
            report.end()
    assert only_trace(lab).tokens == 30


def test_the_global_provider_is_made_if_there_is_none(lab):
    script = (
        "import sys, agentlab; from opentelemetry import trace; tracer = trace.get_tracer('app');"
        "agentlab.Lab(sys.argv[1]).attach(); tracer.start_span('request').end();"
        "assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, lab.path], check=True)
    assert only_trace(lab).name == "request"


@al.trace(kind="tool", name="inventory")
def inventory(disk):
    return 40


def size(disk: str) -> str:
    """Look up a disk's size."""
    return f"{inventory(disk)} GiB"


def respond(request):
    if request["messages"][-1]["role"] == "tool":
        return Say(["It has ", "40 GiB."], usage=(20, 5))
    return Say(tool_calls=[("size", {"disk": "d1"})], usage=(10, 2))


def langchain_model(url):
    from langchain_openai import ChatOpenAI

    # LangChain never closes its HTTP clients, so their connections must not stay open.
    headers = {"Connection": "close"}
    return ChatOpenAI(
        model="gpt-4o-mini", base_url=url, api_key="none", stream_usage=True, default_headers=headers
    )


def langgraph_agent(url, provider, mode):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from openinference.instrumentation.langchain import LangChainInstrumentor

    model = langchain_model(url).bind_tools([size])

    def think(state):
        return {"messages": [model.invoke(state["messages"])]}

    async def think_async(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("think", think_async if mode == "async" else think).add_node("tools", ToolNode([size]))
    graph = (
        graph.add_edge(START, "think")
        .add_conditional_edges("think", tools_condition)
        .add_edge("tools", "think")
        .compile()
    )

    def plain(question):
        return graph.invoke({"messages": [("user", question)]})["messages"][-1].content

    async def awaited(question):
        return (await graph.ainvoke({"messages": [("user", question)]}))["messages"][-1].content

    def streamed(question):
        for chunk, place in graph.stream({"messages": [("user", question)]}, stream_mode="messages"):
            if place["langgraph_node"] == "think":
                yield chunk.content

    instrumentor = LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    return {"sync": plain, "async": awaited, "stream": streamed}[mode], instrumentor


def sdk_agent(url, provider, mode):
    import agents
    import openai
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    async def awaited(question):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            model = agents.OpenAIChatCompletionsModel("gpt-4o-mini", client)
            agent = agents.Agent("storage", model=model, tools=[agents.function_tool(size)])
            return (await agents.Runner.run(agent, question)).final_output

    agents.set_trace_processors([])  # the default one uploads traces
    instrumentor = OpenAIAgentsInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    return awaited, instrumentor


@pytest.fixture(params=["langgraph sync", "langgraph async", "langgraph stream", "sdk async"])
def framework_agent(request, lab, provider):
    framework, mode = request.param.split()
    with Endpoint(respond=respond) as endpoint:
        agent, instrumentor = {"langgraph": langgraph_agent, "sdk": sdk_agent}[framework](
            endpoint.url, provider, mode
        )
        lab.attach(provider)
        yield agent
        instrumentor.uninstrument()


def test_concurrent_bare_model_calls_each_make_one_trace(lab, provider):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    def by_length(request):
        return Say("ok", usage=(len(request["messages"][0]["content"]), 1))

    lab.attach(provider)
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        with Endpoint(respond=by_length) as endpoint:
            model = langchain_model(endpoint.url)
            asyncio.run(model.abatch(["a", "bb", "ccc"]))
    finally:
        LangChainInstrumentor().uninstrument()
    rows = lab.traces().select("request", "input_tokens", "span_count").rows()
    assert sorted(rows) == [("a", 1, 2), ("bb", 2, 2), ("ccc", 3, 2)]


def assert_one_whole_tree(trace, question):
    assert (trace.request, trace.response, trace.state) == (question, "It has 40 GiB.", "OK")
    assert (trace.input_tokens, trace.output_tokens) == (30, 7)
    assert [node.span for node in trace.walk() if node.depth == 0] == [trace.root]
    assert path_to(trace, trace.find(name="inventory")[0])[-2] == "size"
    assert [trace.span(call.parent_id).kind for call in trace.find(name="chat")] == ["llm", "llm"]


def test_a_framework_s_agent_called_directly(lab, framework_agent, exported):
    result = framework_agent("How big is d1?")
    answer = asyncio.run(result) if inspect.iscoroutine(result) else "".join(result)
    assert answer == "It has 40 GiB."
    assert_one_whole_tree(only_trace(lab), "How big is d1?")
    assert "size" in [span.name for span in exported.get_finished_spans()]


def test_a_framework_s_agent_in_evaluate(lab, framework_agent):
    cases = [{"question": f"How big is d{number}?", "expected": "It has 40 GiB."} for number in range(4)]
    exact = al.scorer(lambda answer, expected: answer == expected, name="exact")
    results = lab.evaluate(framework_agent, cases, [exact], concurrency=4).results
    assert (results["passed"].to_list(), lab.traces().height) == ([True] * 4, 4)
    for trace_id, question in results.select("trace_id", "question").rows():
        assert_one_whole_tree(lab.get_trace(trace_id), question)


def test_a_framework_s_agent_in_chat(lab, framework_agent):
    chat = al.widgets.Chat(lab.agent("storage", framework_agent))
    for question in ("How big is d1?", "And d2?"):
        chat.ask(question).wait()
    assert lab.sessions()["traces"].to_list() == [2]
    assert_one_whole_tree(lab.get_trace(lab.traces()["trace_id"][0]), "And d2?")
