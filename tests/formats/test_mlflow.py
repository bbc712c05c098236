import json
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest

import agentlab as al
from tests.support.spans import T0
from tests.support.wire import (
    TRACE,
    mlflow_assessment,
    mlflow_trace,
    only_trace,
    otlp_request,
    otlp_span,
    write_lines,
)


def test_version_3_with_its_labels(lab):
    facts = {"serialized_value": {"serialization_format": "JSON_FORMAT", "value": '["greets"]'}}
    assessments = [
        mlflow_assessment(
            "helpful", feedback={"value": False}, rationale="x" * 900, span_id="0000000000000001"
        ),
        mlflow_assessment("safety", "LLM_JUDGE", feedback={"value": "yes"}),
        mlflow_assessment("broken", "CODE", feedback={"value": None, "error": {"error_message": "timeout"}}),
        mlflow_assessment("overridden", feedback={"value": True}, valid=False),
        mlflow_assessment("expected_facts", expectation=facts),
        mlflow_assessment("expected_response", expectation={"value": "yes"}),
    ]
    metadata = {"mlflow.trace.session": "s1", "mlflow.trace.user": "ana"}
    lab.load(
        [mlflow_trace(assessments=assessments, trace_metadata=metadata, tags={"version": "v1", "env": "dev"})]
    )
    trace = lab.get_trace(f"tr-{TRACE}")
    assert (trace.session_id, trace.user_id, trace.version, trace.tags["env"]) == ("s1", "ana", "v1", "dev")
    assert {a.name: (a.source, a.value, a.error) for a in trace.assessments} == {
        "helpful": ("human", False, None),
        "safety": ("judge", True, None),
        "broken": ("code", None, "timeout"),
        "expected_facts": ("human", ["greets"], None),
        "expected_response": ("human", "yes", None),
    }
    assert lab.traces("feedback.helpful = false and scores.safety").height == 1
    assert len(lab.assessments("name = 'helpful'")["rationale"][0]) == 900


def test_version_2(lab):
    span = {
        "name": "agent",
        "context": {"span_id": "0x1112131415161718", "trace_id": "0x01"},
        "parent_id": None,
        "start_time": T0,
        "end_time": T0 + 250_000_000,
        "status_code": "ERROR",
        "status_message": "failed",
        "attributes": {"mlflow.spanType": '"CHAT_MODEL"', "note": "cut {"},
        "events": [{"name": "retry", "timestamp": T0 // 1000, "attributes": {}}],
    }
    info = {"request_id": "5f0c", "status": "ERROR", "request_metadata": {"mlflow.trace.session": "s1"}}
    lab.load([{"info": info, "data": {"request": '{"q": "你好"}', "spans": [span]}}])
    trace = lab.get_trace("5f0c")
    assert (trace.request, trace.state, trace.duration_ms, trace.session_id) == ("你好", "ERROR", 250, "s1")
    assert (trace.root.span_id, trace.root.kind) == ("1112131415161718", "llm")
    assert (trace.root.attributes, trace.root.events[0]["time_ns"]) == ({"note": "cut {"}, T0)


def test_escaped_and_literal_chinese_are_both_found(lab, tmp_path):
    literal, escaped = (
        mlflow_trace("a" * 32, "云盘扩容 100%"),
        mlflow_trace("b" * 32, "云盘扩容", ensure_ascii=True),
    )
    lab.load(write_lines(tmp_path / "t.jsonl", literal, escaped))
    assert lab.traces(search="扩容").height == lab.spans("inputs like '%扩容%'").height == 2
    assert lab.traces(search="100%")["request"].to_list() == ["云盘扩容 100%"]


def test_awkward_values_are_kept_and_exported(lab, tmp_path):
    big = {"order": 2**53 + 1, "x": 2**70, "code": "007"}
    outputs = [big, "a\x00b", "ok\ud83d", [float("nan"), float("inf")]]
    traces = [
        mlflow_trace(f"{n + 1:032x}", outputs=value, ensure_ascii=True) for n, value in enumerate(outputs)
    ]
    assert lab.load(write_lines(tmp_path / "t.jsonl", *traces)).traces == 4
    assert lab.traces(search="\x00b").height == 1
    lines = lab.export(tmp_path / "out.jsonl").path.read_text("utf-8").splitlines()
    spans = [json.loads(line)["data"]["spans"][0] for line in sorted(lines)]
    written = [json.loads(span["attributes"]["mlflow.spanOutputs"]) for span in spans]
    assert written == [big, "a\x00b", "ok\ufffd", ["NaN", "Infinity"]]
    assert spans[0]["start_time_unix_nano"] == T0 + 1


def test_assessment_values_keep_their_type(lab):
    values = [7, 7.5, "7", False, 0]
    lab.load(
        [
            mlflow_trace(
                assessments=[
                    mlflow_assessment(f"e{n}", expectation={"value": v}) for n, v in enumerate(values)
                ]
            )
        ]
    )
    assert repr([assessment.value for assessment in only_trace(lab).assessments]) == repr(values)


def test_the_same_trace_from_otlp_gains_its_session(lab):
    lab.load(otlp_request(otlp_span(1)))
    assert lab.load(mlflow_trace(trace_metadata={"mlflow.trace.session": "s1"})).traces == 0
    assert (len(only_trace(lab).spans), only_trace(lab).session_id) == (1, "s1")


def test_a_later_export_brings_edits(lab):
    lab.load([mlflow_trace(assessments=[mlflow_assessment("helpful", feedback={"value": True})])])
    edited = mlflow_assessment("helpful", feedback={"value": False}, last_update_time="2026-01-02T00:00:00Z")
    assert lab.load([mlflow_trace(assessments=[edited])]).assessments == 1
    assert [version.value for version in lab.assessment_history("a-helpful")] == [True, False]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_the_search_traces_frame(lab, make):
    lab.load(
        make(
            [
                {
                    "trace_id": f"tr-{TRACE}",
                    "trace": json.dumps(mlflow_trace()),
                    "request": "cut",
                    "state": "OK",
                }
            ]
        )
    )
    assert only_trace(lab).request == "hello"


REAL_MLFLOW = """
import json, os, sys
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", MLFLOW_ALLOW_FILE_STORE="true",
                  MLFLOW_ENABLE_ASYNC_TRACE_LOGGING="false", MLFLOW_MODEL_CATALOG_URI="")
import mlflow
from mlflow.entities import Trace
import agentlab as al

uri = (al.Lab("live").path.parent / "mlruns").as_uri()
mlflow.set_tracking_uri(uri)
mlflow.set_experiment("support")
ask = mlflow.trace(lambda question: question.upper(), name="ask")

class Counting(mlflow.MlflowClient):
    fetched = 0
    def get_trace(self, *args, **options):
        self.fetched += 1
        return super().get_trace(*args, **options)
    def search_traces(self, **options):
        page = super().search_traces(**options)
        self.fetched += len(page) * options.get("include_spans", True)
        return page

lab, client, report = al.Lab("live"), Counting(), {}
for number in range(25):
    ask(f"q{number}")
old = mlflow.get_last_active_trace_id()
first = lab.load_mlflow("support", client=client)
client.fetched = 0
ask("扩容")
mlflow.log_feedback(trace_id=old, name="rating", value=7)
second = lab.load_mlflow("support", client=client)
report["live"] = [first.traces, second.traces, second.assessments, client.fetched, lab.traces()["request"][0]]
frame, objects = mlflow.search_traces(), mlflow.search_traces(return_type="list")
sources = [frame, frame.drop(columns="trace"), objects]
report["frames"] = [al.Lab(f"frame{n}").load(source).traces for n, source in enumerate(sources)]

with lab.record(version="v2", session_id="s1"), al.span("agent", inputs={"question": "多大"}) as root:
    with al.span("chat", kind="llm") as call:
        call.set_usage(model="m", input_tokens=7, output_tokens=3)
        call.add_event("retry", {"wait": [1, 2]})
for number, value in enumerate([7, 7.5, "7", False, 0]):
    lab.add_feedback(root.trace_id, f"f{number}", value)
    lab.add_expectation(root.trace_id, f"e{number}", value)
back = Trace.from_json(lab.export("out.jsonl", where="version = 'v2'").path.read_text("utf-8"))
report["read back"] = [
    back.info.trace_id == "tr-" + root.trace_id, back.data.spans[0].inputs, back.data.spans[1].span_type,
    back.data.spans[1].parent_id == root.span_id, back.info.token_usage["total_tokens"],
    back.info.tags["version"], [a.value for a in back.info.assessments],
]
again = al.Lab("again")
again.load([back])
report["there and back"] = [
    again.get_trace(root.trace_id).spans == lab.get_trace(root.trace_id).spans,
    again.get_trace(root.trace_id).assessments == lab.get_trace(root.trace_id).assessments,
]
print(json.dumps(report))
"""


def test_with_mlflow_itself(tmp_path):
    """In a process of its own, as MLflow installs global hooks."""
    done = subprocess.run([sys.executable, "-c", REAL_MLFLOW], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout.splitlines()[-1])
    assert report["live"] == [25, 1, 1, 1, "扩容"]
    assert report["frames"] == [26, 26, 26]
    values = [7, 7, 7.5, 7.5, "7", "7", False, False, 0, 0]
    assert repr(report["read back"]) == repr([True, {"question": "多大"}, "LLM", True, 10, "v2", values])
    assert report["there and back"] == [True, True]


class Page(list):
    token = None


class ServerError(Exception):
    def __init__(self, error_code):
        super().__init__(f"The server said {error_code}.")
        self.error_code = error_code


class Client:
    """MLflow's client over an experiment with one trace a page, of which some fail to download."""

    def __init__(self, **failing):
        self.failing = failing
        self.traces = {f"tr-{letter * 32}": mlflow_trace(letter * 32) for letter in "abc"}

    def get_experiment_by_name(self, name):
        return SimpleNamespace(experiment_id="1")

    def search_traces(self, page_token, **options):
        at = int(page_token or 0)
        page = Page([SimpleNamespace(info=SimpleNamespace(to_dict=[*self.traces.values()][at]["info"].copy))])
        page.token = str(at + 1) if at + 1 < len(self.traces) else ""
        return page

    def get_trace(self, trace_id, display):
        if code := self.failing.get(trace_id[-1]):
            raise ServerError(code)
        return self.traces[trace_id]


def test_a_trace_whose_spans_the_server_has_lost_does_not_stop_the_others(lab):
    for added in (2, 0):
        with pytest.warns(al.AgentlabWarning, match="tr-b+: The server said BAD_REQUEST"):
            assert lab.load_mlflow("support", client=Client(b="BAD_REQUEST")).traces == added


def test_a_lost_connection_keeps_the_pages_before_it(lab):
    with pytest.raises(ServerError):
        lab.load_mlflow("support", client=Client(c="INTERNAL_ERROR"))
    assert lab.traces().height == 2
    assert lab.load_mlflow("support", client=Client()).traces == 1


def test_a_trace_known_only_from_a_table_is_fetched(lab):
    lab.load([{"trace_id": "tr-" + "a" * 32, "question": "hello", "answer": "hi"}])
    lab.load_mlflow("support", client=Client())
    assert lab.get_trace("a" * 32).root.name == "agent"
