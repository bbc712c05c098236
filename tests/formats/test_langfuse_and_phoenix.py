import json
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import agentlab as al
from tests.support.wire import only_trace

GENERATION = {
    "id": "o1",
    "traceId": "t1",
    "parentObservationId": None,
    "type": "GENERATION",
    "name": "answer",
    "model": "unlisted",
    "startTime": "2026-01-01T00:00:00.000Z",
    "endTime": "2026-01-01T00:00:00.250Z",
    "input": '[{"role": "user", "content": "你好"}]',
    "output": "您好",
    "sessionId": "s1",
    "usageDetails": {"input": 2, "input_cached_tokens": 10, "output": 3, "output_reasoning": 4, "total": 19},
    "totalCost": 0,
}
SCORE = {
    "id": "s1",
    "traceId": "t1",
    "name": "helpful",
    "dataType": "BOOLEAN",
    "value": 0,
    "source": "ANNOTATION",
}
TRACE = {"id": "t1", "timestamp": "2026-01-01T00:00:00Z", "projectId": "p", "name": "chat"}


def snake(record):
    return {"".join(f"_{c.lower()}" if c.isupper() else c for c in key): v for key, v in record.items()}


SHAPES = {
    "download": [{"trace": TRACE | {"scores": [SCORE]}, "observations": [GENERATION]}],
    "download without a trace": [{"observations": [GENERATION], "scores": [SCORE]}],
    "api": [TRACE | {"observations": [GENERATION], "scores": [SCORE]}],
    "sdk": [snake(TRACE) | {"observations": [snake(GENERATION)], "scores": [snake(SCORE)]}],
    "pages": [{"data": [SCORE | {"observationId": "o1"}]}, {"data": [GENERATION], "meta": {}}],
    "rows": [GENERATION, TRACE | {"input": "cut"}, SCORE],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_langfuse_shapes(lab, shape):
    lab.load(SHAPES[shape])
    columns = (
        "request response session_id input_tokens cached_tokens output_tokens cost duration_ms span_count"
    )
    row = lab.traces("feedback.helpful = false").select(columns.split()).row(0)
    assert row == ("你好", "您好", "s1", 12, 10, 7, None, 250, 1)


def test_a_large_download_keeps_the_scores_after_its_observations(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("agentlab.formats.jsonstream.WINDOW", 1000)
    observations = [GENERATION | {"id": f"o{number}"} for number in range(30)]
    (tmp_path / "t.json").write_text(json.dumps(TRACE | {"observations": observations, "scores": [SCORE]}))
    loaded = lab.load(tmp_path / "t.json")
    assert (loaded.spans, loaded.assessments, only_trace(lab).tokens) == (30, 1, 30 * 19)


def test_langfuse_csv(lab, tmp_path):
    row = GENERATION | {"usageDetails": json.dumps(GENERATION["usageDetails"]), "level": "ERROR"}
    pl.DataFrame([row]).write_csv(tmp_path / "observations.csv")
    pl.DataFrame([SCORE]).write_csv(tmp_path / "scores.csv")
    lab.load(tmp_path / "*.csv")
    assert lab.traces("feedback.helpful = false").select("tokens", "state").row(0) == (19, "ERROR")


def test_a_trace_s_own_input_and_output_are_its_request_and_response(lab):
    lab.load([TRACE | {"input": {"question": "Hi?"}, "output": "Hello.", "observations": [GENERATION]}])
    trace = only_trace(lab)
    assert (trace.request, trace.response, trace.root.outputs) == ("Hi?", "Hello.", "您好")


def test_a_listed_trace_stands_in_until_its_observations_come(lab):
    lab.load([{"data": [TRACE | {"input": "Hi?", "latency": 1.5, "observations": ["o1"], "scores": ["s1"]}]}])
    assert (only_trace(lab).request, only_trace(lab).duration_ms) == ("Hi?", 1500)
    lab.load([GENERATION])
    assert [span.span_id for span in only_trace(lab).spans] == ["o1"]


@pytest.mark.parametrize("order", [1, -1])
def test_bulk_exports_of_traces_and_observations_join(lab, tmp_path, order):
    counts = pa.array([[("input", 2), ("output", 3)]], pa.map_(pa.string(), pa.int64()))
    row = snake(GENERATION | {"startTime": "2026-01-01 00:00:00.000000"})
    table = pa.Table.from_pylist([row]).drop_columns("usage_details").append_column("usage_details", counts)
    pq.write_table(table, tmp_path / "observations.parquet")
    for source in [[snake(TRACE | {"userId": "ana"})], tmp_path / "observations.parquet"][::order] * 2:
        loaded = lab.load(source)
    assert (loaded.spans, len(only_trace(lab).spans)) == (0, 1)
    assert (only_trace(lab).user_id, only_trace(lab).tokens) == ("ana", 5)


def test_an_observation_downloaded_while_running_is_completed_later(lab):
    lab.load([GENERATION | {"endTime": None, "usageDetails": {}}])
    lab.load([GENERATION])
    assert (only_trace(lab).duration_ms, only_trace(lab).tokens) == (250, 19)


def test_langfuse_score_types(lab):
    scores = [
        SCORE
        | {"id": "a", "name": "tone", "dataType": "CATEGORICAL", "stringValue": "rude", "source": "EVAL"},
        SCORE | {"id": "b", "name": "length", "dataType": "NUMERIC", "value": 0.5, "source": "API"},
        SCORE | {"id": "c", "name": "output", "dataType": "CORRECTION", "stringValue": "no"},
        SCORE | {"id": "d", "traceId": None, "sessionId": "s1"},
    ]
    with pytest.warns(al.AgentlabWarning, match="score 4: the score 'helpful' is on a session"):
        lab.load([{"observations": [GENERATION], "scores": scores}])
    assert [(a.type, a.source, a.value) for a in only_trace(lab).assessments] == [
        ("feedback", "judge", "rude"),
        ("feedback", "code", 0.5),
        ("expectation", "human", "no"),
    ]


def phoenix_spans():
    start = pd.Timestamp(datetime(2026, 1, 1, tzinfo=UTC)) + pd.Timedelta(7, "ns")
    shared = {"context.trace_id": "t1", "start_time": start, "end_time": start + pd.Timedelta(1, "s")}
    root = {
        "context.span_id": "a",
        "name": "agent",
        "span_kind": "AGENT",
        "attributes.metadata": {"version": "v1"},
    }
    call = {
        "context.span_id": "b",
        "parent_id": "a",
        "name": "chat",
        "span_kind": "LLM",
        "attributes.llm.token_count.prompt": 9,
        "attributes.llm.input_messages": [{"message.role": "user", "message.content": "Hi?"}],
        "attributes.output.value": "Hello.",
    }
    return pd.DataFrame([shared | root, shared | call]).set_index("context.span_id", drop=False)


def phoenix_annotations():
    rows = [
        {"span_id": "a", "annotation_name": "correct", "annotator_kind": "HUMAN", "result.label": "True"},
        {"span_id": "b", "annotation_name": "relevance", "annotator_kind": "LLM", "result.score": 0.0},
    ]
    return pd.DataFrame(rows).set_index("span_id")


@pytest.mark.parametrize("as_files", [False, True])
def test_phoenix_spans_and_annotations(lab, tmp_path, as_files):
    source = [phoenix_annotations(), phoenix_spans()]
    if as_files:
        for number, frame in enumerate(source):
            frame.to_parquet(tmp_path / f"{number}.parquet")
        source = tmp_path / "*.parquet"
    assert (lab.load(source).assessments, lab.load(source).assessments) == (2, 0)
    trace = only_trace(lab)
    assert (trace.request, trace.response, trace.version, trace.tokens) == ("Hi?", "Hello.", "v1", 9)
    assert trace.root.start_ns % 1000 == 7
    found = {(a.name, a.span_id, a.source, a.value) for a in trace.assessments}
    assert found == {("correct", None, "human", True), ("relevance", "b", "judge", 0.0)}


def test_objects_that_the_phoenix_api_flattened_are_put_together(lab):
    attributes = {"metadata.version": "v1", "metadata.team": "billing", "tool.parameters.disk.type": "string"}
    times = dict.fromkeys(("start_time", "end_time"), "2026-03-01T00:00:00Z")
    lab.load([{"context": {"trace_id": "t", "span_id": "a"}, "attributes": attributes, **times}])
    trace = only_trace(lab)
    assert (trace.version, trace.tags["team"]) == ("v1", "billing")
    assert trace.root.attributes["tool.parameters"] == {"disk": {"type": "string"}}


def test_annotations_without_their_spans_are_reported(lab):
    with pytest.raises(al.InputError, match="load the spans first"):
        lab.load(phoenix_annotations())


def test_scores_that_name_their_subject(lab):
    subjects = {
        "a": {"kind": "trace", "id": "t1"},
        "b": {"kind": "observation", "id": "o2", "traceId": "t1"},
        "c": {"kind": "observation", "id": "o2"},
    }
    bare = {"dataType": "BOOLEAN", "value": False, "source": "EVAL"}
    scores = [bare | {"id": name, "name": name, "subject": subject} for name, subject in subjects.items()]
    lab.load([{"data": scores}, GENERATION, GENERATION | {"id": "o2", "parentObservationId": "o1"}])
    found = sorted((a.name, a.span_id, a.value) for a in only_trace(lab).assessments)
    assert found == [("a", None, False), ("b", "o2", False), ("c", "o2", False)]


def test_a_bulk_export_s_empty_strings_are_no_payloads(lab):
    root = GENERATION | {"id": "o0", "type": "SPAN", "input": "", "output": "", "usageDetails": {}}
    lab.load([snake(root | {"parentObservationId": ""}), snake(GENERATION | {"parentObservationId": "o0"})])
    assert (only_trace(lab).request, only_trace(lab).response) == ("你好", "您好")


@pytest.mark.parametrize(
    ("buckets", "tokens"),
    [
        ({"input": 2, "cached_tokens": 10, "output": 3, "reasoning_tokens": 4, "total": 19}, (12, 7)),
        ({"input": 12, "cached_tokens": 10, "output": 7, "reasoning_tokens": 4, "total": 19}, (12, 7)),
        ({"input": 0, "output": 0, "total": 0}, (None, None)),
    ],
)
def test_usage_buckets_add_up_to_langfuse_s_total(lab, buckets, tokens):
    lab.load([GENERATION | {"usageDetails": buckets}])
    assert lab.traces().select("input_tokens", "output_tokens").row(0) == tokens


def test_a_phoenix_annotation_on_a_session_says_so(lab):
    with pytest.raises(al.InputError, match="'tone' is on a session"):
        lab.load([{"name": "tone", "annotator_kind": "HUMAN", "session_id": "s1", "result": {"score": 1}}])
