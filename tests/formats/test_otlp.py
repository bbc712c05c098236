import base64
import json

import pytest

import agentlab as al
from agentlab.formats import jsonstream
from agentlab.records.messages import as_messages
from tests.benchmarks import workload
from tests.support.spans import T0
from tests.support.wire import TRACE, contents, only_trace, otlp_request, otlp_span, pairs, usage, write_lines


@pytest.fixture
def load(lab, tmp_path):
    return lambda *spans, **options: lab.load(
        write_lines(tmp_path / "t.jsonl", otlp_request(*spans, **options))
    )


@pytest.mark.parametrize("children_first", [False, True])
def test_a_parent_that_repeats_its_descendants_usage_is_not_counted(lab, load, children_first):
    top = [otlp_span(1, None, usage(70, model=None)), otlp_span(2, 1)]
    calls = [otlp_span(3, 2, usage(30)), otlp_span(4, 2, usage(40))]
    for spans in [calls, top] if children_first else [top + calls]:
        load(*spans)
    assert lab.traces()["tokens"].to_list() == [70]


@pytest.mark.parametrize(("model", "cost"), [("priced", pytest.approx(70e-6)), ("unlisted", None)])
def test_tokens_and_cost_come_from_the_same_spans(lab, load, model, cost):
    lab.set_price("priced", input=1, output=1)
    calls = otlp_span(2, 1, usage(50, model="priced")), otlp_span(3, 1, usage(20, model=model))
    load(otlp_span(1, None, usage(50, model=None)), *calls)
    assert lab.traces().select("tokens", "cost").row(0) == (70, cost)


def test_a_paid_tool_adds_its_cost_and_a_wrapper_s_total_does_not(lab, load):
    def paid(cost):
        return {"llm.cost.total": cost}

    load(otlp_span(1, None, paid(0.75)), otlp_span(2, 1, usage(50) | paid(0.5)), otlp_span(3, 2, paid(0.25)))
    assert lab.traces().select("tokens", "cost").row(0) == (50, 0.75)


def anthropic_reply(fresh):
    counts = {"input_tokens": fresh, "cache_read_input_tokens": 1000 - fresh, "output_tokens": 5}
    return {"openinference.span.kind": "LLM", "output.value": json.dumps({"usage": counts})}


@pytest.mark.parametrize(
    ("attributes", "cached"),
    [
        (usage(1000) | {"gen_ai.usage.cache_read.input_tokens": 900}, 900),
        (usage(100) | {"gen_ai.usage.cache_read_input_tokens": 900}, 900),
        (anthropic_reply(100), 900),
        (anthropic_reply(800) | {"llm.token_count.prompt": 800}, 200),
        (anthropic_reply(100) | {"llm.token_count.prompt": 1000}, 900),
        ({"mlflow.chat.tokenUsage": {"input_tokens": 1000, "cache_read_input_tokens": 900}}, 900),
        ({"langfuse.observation.usage_details": '{"input": 800, "input_cached_tokens": 200}'}, 200),
    ],
)
def test_cached_tokens_count_once_inside_the_input(lab, load, attributes, cached):
    load(otlp_span(1, None, attributes))
    assert lab.traces().select("input_tokens", "cached_tokens").row(0) == (1000, cached)


def test_a_late_parent_adopts_its_child(lab, load):
    def tree():
        return [(node.span.name[-1], node.depth, node.detached) for node in only_trace(lab).walk()]

    load(otlp_span(3, 2, usage(5)))
    assert tree() == [("3", 0, True)]
    load(otlp_span(1, None, usage(5)))
    assert tree() == [("1", 0, False), ("3", 0, True)]
    load(otlp_span(2, 1))
    assert tree() == [("1", 0, False), ("2", 1, False), ("3", 2, False)]
    assert only_trace(lab).tokens == 5


def test_loading_twice_changes_nothing_and_span_ids_belong_to_their_trace(lab, load):
    spans = otlp_span(1), otlp_span(2, 1, usage(5)), otlp_span(3, 1, usage(6))
    assert repr(load(*spans)) == "Added 1 trace, 3 spans, 0 assessments."
    lab.add_feedback(TRACE, "helpful", True)
    assert repr(load(*spans)) == "Added 0 traces, 0 spans, 0 assessments. Skipped 3 spans already held."
    assert load(otlp_span(2, trace="cd" * 16)).traces == 1
    assert lab.traces("feedback.helpful")["tokens"].to_list() == [11]


@pytest.mark.parametrize("key", ["gen_ai.prompt.{}.{}", "llm.input_messages.{}.message.{}"])
def test_indexed_messages_with_gaps_are_in_numeric_order_and_marked_incomplete(lab, load, key):
    attributes = {}
    for index in (10, 0, 10**12, 2):
        attributes |= {key.format(index, "role"): "user", key.format(index, "content"): f"m{index}"}
    load(otlp_span(1, None, attributes, droppedAttributesCount=9))
    trace = only_trace(lab)
    assert [m.content for m in as_messages(trace.root.inputs)] == ["m0", "m2", "m10", f"m{10**12}"]
    assert trace.incomplete


def test_genai_messages_tools_labels_and_errors(lab, load):
    def said(role, text):
        return [{"role": role, "parts": [{"type": "text", "content": text}]}]

    root = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.conversation.id": "s1",
        "gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]',
        "gen_ai.input.messages": said("user", "多大?"),
        "gen_ai.output.messages": json.dumps(said("assistant", "四十")),
        "retries": 0,
    }
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "size",
        "gen_ai.tool.call.arguments": "{}",
    }
    crash = {"name": "exception", "timeUnixNano": T0, "attributes": pairs({"exception.message": "no disk"})}
    failed = otlp_span(2, 1, tool, name="execute_tool size", status={"code": 2}, events=[crash])
    load(otlp_span(1, None, root), failed, resource={"service.name": "shop", "service.version": "2"})
    trace = only_trace(lab)
    assert (trace.request, trace.response) == ("多大?", "四十")
    assert (trace.session_id, trace.source, trace.version, trace.duration_ms) == ("s1", "shop", "2", 5)
    assert as_messages(trace.root.inputs)[0].content == "Be brief."
    assert trace.root.attributes["retries"] == 0
    assert [(s.name, s.state, s.error) for s in trace.find(kind="tool")] == [("size", "ERROR", "no disk")]


def test_messages_and_scores_in_events(lab, load):
    events = {
        "gen_ai.user.message": {"content": "How big?"},
        "gen_ai.choice": {"message": '{"content": "40"}'},
        "gen_ai.evaluation.result": {
            "gen_ai.evaluation.name": "safe",
            "gen_ai.evaluation.score.label": "yes",
        },
    }
    load(
        otlp_span(1, events=[{"name": name, "attributes": pairs(fields)} for name, fields in events.items()])
    )
    assert lab.traces("scores.safe").select("request", "response").rows() == [("How big?", "40")]


def test_plain_text_that_looks_like_json_stays_text(lab, load):
    load(otlp_span(1, None, {"input.value": "[1]", "input.mime_type": "text/plain", "output.value": "007"}))
    assert (only_trace(lab).root.inputs, only_trace(lab).root.outputs) == ("[1]", "007")


def test_mlflow_attributes_as_json_text(lab, load):
    attributes = {"mlflow.traceRequestId": '"tr-1"', "mlflow.spanType": '"TOOL"', "mlflow.spanInputs": '"hi"'}
    load(otlp_span(1, None, attributes))
    assert (only_trace(lab).root.kind, only_trace(lab).request) == ("tool", "hi")


def test_looser_spellings(lab):
    span = {
        "trace_id": base64.b64encode(bytes.fromhex(TRACE)).decode(),
        "span_id": "00000000000000AB",
        "parent_span_id": None,
        "start_time_unix_nano": {"high": T0 >> 32, "low": (T0 + 1) % 2**32},
        "end_time_unix_nano": T0 + 9,
        "status": {"code": "STATUS_CODE_ERROR"},
        "attributes": [{"key": "ratio", "value": {"double_value": "NaN"}}],
    }
    lab.load({"batches": [{"instrumentation_library_spans": [{"spans": [span]}]}]})
    root = lab.get_trace(TRACE).root
    assert (root.span_id, root.start_ns, root.state) == ("00000000000000ab", T0 + 1, "ERROR")
    assert root.attributes == {"ratio": "NaN"}


def test_a_bad_span_does_not_lose_its_request(lab, load):
    with pytest.warns(al.AgentlabWarning, match=r"t\.jsonl, line 1: span 2: .*startTimeUnixNano"):
        loaded = load(otlp_span(1), otlp_span(2, 1, startTimeUnixNano="soon"), otlp_span(3, 1))
    assert (loaded.spans, loaded.failed) == (2, 1)


def framed(traces):
    return b"".join(len(data).to_bytes(4) + data for data in (workload.otlp_proto([one]) for one in traces))


@pytest.mark.parametrize("window", [2**23, 5000, 130_000])
@pytest.mark.parametrize(
    "encode",
    [workload.otlp_proto, framed, lambda traces: json.dumps(workload.otlp_json(traces), indent=1).encode()],
)
def test_every_encoding_gives_the_same_spans_however_it_is_cut(lab, tmp_path, monkeypatch, encode, window):
    traces = [workload.trace(number) for number in range(14)]
    with al.Lab(tmp_path / "reference") as reference:
        reference.load(workload.write_otlp_json(tmp_path / "lines", traces))
        monkeypatch.setattr(jsonstream, "WINDOW", window)
        (tmp_path / "file").write_bytes(encode(traces))
        assert lab.load(tmp_path / "file").spans == 112
        assert contents(lab) == contents(reference)
