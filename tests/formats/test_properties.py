import copy
import json
import random
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import agentlab as al
from agentlab.formats.collecting import Collector
from agentlab.records.assessment import Assessment
from agentlab.records.messages import as_messages
from agentlab.records.payload import to_json
from agentlab.records.readable import request_text, response_text
from agentlab.records.span import Span
from tests.benchmarks import workload
from tests.support.spans import make_traces
from tests.support.wire import (
    contents,
    mlflow_assessment,
    mlflow_trace,
    otlp_request,
    otlp_span,
    pairs,
    usage,
)

WORDS = (
    "role content type user assistant tool text messages parts tool_calls function answer args kwargs data id"
)
RESERVED = ["input.value", "session.id", "metadata", "mlflow.spanType", "agentlab.span", "links", "resource"]

text = st.text(max_size=8) | st.sampled_from(["null", '{"a": 1}', "007", "yes", "\\u4e91", "a/b", "NaN"])
scalars = (
    st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False) | text
)
values = st.recursive(
    st.none() | scalars,
    lambda v: st.lists(v, max_size=2) | st.dictionaries(text, v, max_size=2),
    max_leaves=4,
)
objects = st.dictionaries(text | st.sampled_from(RESERVED), values, min_size=1, max_size=3)
times = st.integers(0, 2**63 - 1)
ids = st.sampled_from(["a", "B=", "0" * 15 + "1", "ab" * 16, "会话"])


def optional(strategy):
    return st.none() | strategy


events = st.fixed_dictionaries({"name": text, "time_ns": times, "attributes": objects})
spans = st.builds(
    Span,
    trace_id=ids,
    span_id=ids,
    parent_id=optional(ids),
    name=text,
    kind=st.sampled_from(["llm", "tool", "chain", "decision"]),
    state=st.sampled_from(["OK", "ERROR", "IN_PROGRESS"]),
    start_ns=times,
    end_ns=optional(times),
    inputs_json=optional(values.map(to_json)),
    outputs_json=optional(values.map(to_json)),
    attributes_json=optional(objects.map(to_json)),
    events_json=optional(st.lists(events, min_size=1, max_size=2).map(to_json)),
    tags_json=optional(st.dictionaries(text, scalars, min_size=1, max_size=2).map(to_json)),
    input_tokens=optional(st.integers(0, 999)),
    cached_tokens=optional(st.integers(0, 999)),
    cost=optional(st.floats(0, 10)),
    dropped=st.integers(0, 2),
    **dict.fromkeys(("error", "model", "session_id", "version", "run_name"), optional(text)),
)
assessments = st.builds(
    Assessment,
    trace_id=st.just(""),
    name=st.sampled_from(["helpful", "评分"]),
    value=values,
    type=st.sampled_from(["feedback", "expectation"]),
    source=st.sampled_from(["human", "judge", "code"]),
    rationale=optional(text),
    created_ns=times,
)


# No shrinking: each example makes five labs.
@settings(
    max_examples=25,
    phases=[Phase.generate],
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(spans, min_size=1, max_size=6), st.lists(assessments, max_size=3))
def test_export_then_load_is_the_identity(stored, labels):
    with tempfile.TemporaryDirectory() as folder, al.Lab(Path(folder, "lab")) as lab:
        lab.store.add_spans(stored)
        for label in labels:
            label.trace_id = stored[0].trace_id
        lab.store.assessments.add(labels)
        for name, kind in (("m.jsonl", "mlflow"), ("o.jsonl", "otlp"), ("o.pb", None), ("p.parquet", None)):
            with al.Lab(Path(folder, f"{name}.lab")) as other:
                other.load(lab.export(Path(folder, name), format=kind))
                assert contents(other) == contents(lab), name


word = st.sampled_from(WORDS.split())


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.recursive(
        st.none() | st.integers() | word,
        lambda v: st.lists(v, max_size=3) | st.dictionaries(word, v, max_size=4),
    )
)
def test_any_payload_has_a_reading(payload):
    assert all(isinstance(message.content, str) for message in as_messages(payload) or ())
    assert isinstance(request_text(payload), str | None)
    assert isinstance(response_text(payload), str | None)


CALL = {"id": "c", "function": {"name": "size", "arguments": "{}"}}
OBSERVATION = {
    "id": "o",
    "traceId": "t",
    "type": "GENERATION",
    "startTime": "2026-01-01",
    "usageDetails": {"input": 1},
}
SCORE = {"id": "s", "traceId": "t", "name": "n", "value": 1, "dataType": "NUMERIC", "source": "API"}
SEEDS = [
    otlp_request(
        otlp_span(
            1, None, usage(3) | {"metadata": '{"a": 1}', "gen_ai.prompt.0.role": "user", "tag.tags": ["a"]}
        ),
        otlp_span(
            2, 1, events=[{"name": "gen_ai.choice", "timeUnixNano": 1, "attributes": pairs({"message": "x"})}]
        ),
        resource={"service.name": "s"},
    ),
    mlflow_trace(
        assessments=[mlflow_assessment("a", feedback={"value": 1}, span_id="01")], tags={"version": "1"}
    ),
    {
        "trace": {"id": "t", "timestamp": 1, "input": "q", "tags": ["a"]},
        "observations": [OBSERVATION],
        "scores": [SCORE],
    },
    {
        "context": {"trace_id": "t", "span_id": "s"},
        "start_time": 1,
        "attributes": {"llm": {"model_name": "m"}},
        "events": [{"name": "e"}],
    },
    {"span_id": "s", "name": "n", "annotator_kind": "LLM", "result": {"label": "x", "score": 1}},
    {
        "messages": [{"role": "user", "content": "q"}, {"role": "assistant", "tool_calls": [CALL]}],
        "usage": {"prompt_tokens": 1},
        "model": "m",
    },
    {
        "question": "q",
        "answer": "a",
        "expected": "e",
        "duration_ms": 1,
        "timestamp": 1,
        "feedback.x": 1,
        "note": "n",
    },
]
ODD = [
    None,
    True,
    -1,
    2**63,
    2**70,
    1e308,
    float("nan"),
    "",
    "x",
    "\ud83d",
    "=",
    "{",
    "[1]",
    "9" * 5000,
    [],
    [None],
    [[]],
    {},
    {"a": {}},
]


def mutated(record, draw):
    record = node = copy.deepcopy(record)
    while True:
        key = draw.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and draw.random() < 0.9):
            break
        node = node[key]
    if draw.random() < 0.15:
        del node[key]
    else:
        node[key] = draw.choice(ODD)
    return record


def assert_all_readable(lab):
    frame = lab.traces()
    assert sum(len(lab.get_trace(trace_id).spans) for trace_id in frame["trace_id"]) == lab.spans().height
    assert lab.assessments().height == lab.sql("select count(*) from assessments").item()
    for name in ("t.jsonl", "t.pb"):
        assert lab.export(lab.path.parent / name).traces == frame.height


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_a_damaged_record_never_spoils_a_load_or_the_lab(lab, tmp_path, seed):
    draw = random.Random(seed)
    lines = [json.dumps(mutated(SEEDS[seed], draw)) for _ in range(300)]
    # Each gets ids of its own, so that none hides behind a copy that is already held.
    lines = [
        line.replace("ab" * 16, f"{n + 1:032x}").replace('"t"', f'"t{n}"') for n, line in enumerate(lines)
    ]
    (tmp_path / "in.jsonl").write_text("\n".join([json.dumps(SEEDS[3]), *lines]))
    with pytest.warns(al.AgentlabWarning):
        assert lab.load(tmp_path / "in.jsonl").traces > 0
    assert_all_readable(lab)


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t.jsonl.gz", "t.pb", "t.parquet", "t.csv", "t.xlsx"])
def test_damaged_bytes_give_a_result_or_a_clear_error(lab, tmp_path, name):
    lab.store.add_spans(make_traces(2))
    lab.load([workload.mlflow_json(workload.trace(1))])
    path, draw = lab.export(tmp_path / f"in.{name}").path, random.Random(name)
    good = path.read_bytes()
    for attempt in range(40):
        at = draw.randrange(len(good))
        path.write_bytes(
            good[:at] + draw.randbytes(draw.randrange(3)) + good[at + draw.choice([1, 2, 99, 10**6]) :]
        )
        if attempt % 8:
            assert all(problem.message for batch in Collector().files([path]) for problem in batch.left_out)
        else:
            with (
                warnings.catch_warnings(action="ignore", category=al.AgentlabWarning),
                suppress(al.InputError),
            ):
                lab.load(path)
    assert_all_readable(lab)
