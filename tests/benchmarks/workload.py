"""The benchmark workload: `trace(i)` is always the same support-agent trace of eight spans and about 10 KB.

It needs only the standard library, so that other tools' environments can import it. To write a file:

    python -m tests.benchmarks.workload otlp|otlp-proto|mlflow PATH COUNT
"""

import base64
import json
import struct
import sys
from datetime import UTC, datetime
from itertools import accumulate, islice, product
from pathlib import Path
from random import Random

VERSIONS = ("v1", "v2", "v3")
MODEL = "gpt-4o-mini"
REQUEST_NEEDLE = "marmalade"  # in 1 request in 200
PAYLOAD_NEEDLE = "periwinkle"  # in one tool output of 1 trace in 200
CHINESE_NEEDLE = "扩容进度"  # in 1 request in 10
FIRST_START_NS = 1_790_000_000_000_000_000
FAILURE = "the service did not answer in time"
INSTRUCTIONS = "You help customers of a storage service. Check with the tools, quote sources, be brief."
TOOLS = ("find_disk", "check_quota", "open_ticket")


def _vocabulary():
    draw = Random("vocabulary")
    syllables = list(map("".join, product("bdfgjklmnprstvyz", "aeiou")))
    return ["".join(draw.choices(syllables, k=draw.randrange(1, 5))) for _ in range(8000)]


# Words follow Zipf's law, so the text compresses about as well as prose.
_ENGLISH = _vocabulary()
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_ENGLISH) + 1)))
_CHINESE = (
    "云盘 快照 备份 账单 容量 价格 地域 实例 挂载 删除 恢复 权限 配额 工单 故障 麻烦 可以 多长时间 需要 您好"
)


def _prose(draw, length, chinese=False):
    if chinese:
        return "".join(draw.choices(_CHINESE.split(), k=length)) + "。"
    return " ".join(draw.choices(_ENGLISH, cum_weights=_WEIGHTS, k=length))


def _steps(draw, number, question, chinese, failed):
    """Each step as (name, kind, typical milliseconds, inputs, outputs)."""
    documents = [
        {
            "id": f"doc-{draw.randrange(5000)}",
            "page_content": _prose(draw, 80, chinese),
            "metadata": {"score": draw.randrange(1000) / 1000},
        }
        for _ in range(3)
    ]
    yield "retrieve", "RETRIEVER", 60, {"query": question}, documents
    chat = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    for turn, tool in enumerate(TOOLS):
        said = {"role": "assistant", "content": _prose(draw, 54, chinese)}
        read, written = draw.randrange(200, 901), draw.randrange(30, 201)
        completion = {
            "object": "chat.completion",
            "model": MODEL,
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
            "choices": [{"index": 0, "message": said, "finish_reason": "stop"}],
        }
        yield "chat", "LLM", 500, {"model": MODEL, "messages": list(chat)}, completion
        found = _prose(draw, 45, chinese) + f" {PAYLOAD_NEEDLE}" * (turn == 1 and number % 200 == 11)
        outputs = None if failed and tool == TOOLS[-1] else {"result": found}
        yield tool, "TOOL", 90, {"disk_id": draw.randrange(1_000_000)}, outputs
        chat += [said, {"role": "tool", "tool_call_id": f"call_{turn}", "content": found}]


def trace(number):
    """A dict of `trace_id`, `version`, `session`, `error` and `spans` (root first). One in 20 fails."""
    draw = Random(number)
    chinese, failed = number % 10 == 3, draw.random() < 0.05
    question = (
        _prose(draw, 24, chinese) + CHINESE_NEEDLE * chinese + f" {REQUEST_NEEDLE}" * (number % 200 == 7)
    )
    start = now = FIRST_START_NS + number * 1_000_000_000
    spans = []

    def span(name, kind, start_ns, end_ns, inputs, outputs):
        return {
            "span_id": draw.randbytes(8).hex(),
            "parent_id": None,
            "name": name,
            "kind": kind,
            "start_ns": start_ns,
            "end_ns": end_ns,
            "inputs": inputs,
            "outputs": outputs,
            "usage": outputs["usage"] if kind == "LLM" else None,
            "error": FAILURE if outputs is None else None,
        }

    for name, kind, typical, inputs, outputs in _steps(draw, number, question, chinese, failed):
        began, now = now, now + int(typical * draw.lognormvariate(0, 0.5)) * 1_000_000
        spans.append(span(name, kind, began, now, inputs, outputs))
    answer = None if failed else {"answer": spans[-2]["outputs"]["choices"][0]["message"]["content"]}
    root = span("agent", "AGENT", start, now, {"question": question}, answer)
    return {
        "trace_id": draw.randbytes(16).hex(),
        "version": VERSIONS[number % len(VERSIONS)],
        "session": f"session-{number // 4}",
        "error": failed,
        "spans": [root, *({**child, "parent_id": root["span_id"]} for child in spans)],
    }


def truth(traces):
    """The right totals for these traces."""
    rows = [
        (
            1,
            len(one["spans"]),
            one["error"],
            sum(span["error"] is not None for span in one["spans"]),
            sum(span["usage"]["prompt_tokens"] for span in one["spans"] if span["usage"]),
            sum(span["usage"]["completion_tokens"] for span in one["spans"] if span["usage"]),
        )
        for one in traces
    ]
    names = ("traces", "spans", "error_traces", "error_spans", "input_tokens", "output_tokens")
    return dict(zip(names, map(sum, zip(*rows, strict=True)), strict=True))


def eval_rows(count):
    return [{"question": f"{n} {_prose(Random(n), 15)}", "expected": f"answer {n}"} for n in range(count)]


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _openinference(one, span):
    attributes = {"openinference.span.kind": span["kind"]}
    for side in ("input", "output"):
        if span[f"{side}s"] is not None:
            attributes |= {f"{side}.value": _json(span[f"{side}s"]), f"{side}.mime_type": "application/json"}
    if span["usage"]:
        attributes["llm.model_name"] = MODEL
        attributes |= {f"llm.token_count.{key.split('_')[0]}": count for key, count in span["usage"].items()}
    if span["parent_id"] is None:
        attributes |= {"session.id": one["session"], "metadata": _json({"version": one["version"]})}
    return attributes


def otlp_json(traces):
    """One OTLP/JSON request, with OpenInference attributes."""
    spans = [
        {
            "traceId": one["trace_id"],
            "spanId": span["span_id"],
            "parentSpanId": span["parent_id"] or "",
            "name": span["name"],
            "kind": 1,
            "startTimeUnixNano": str(span["start_ns"]),
            "endTimeUnixNano": str(span["end_ns"]),
            "attributes": [
                {"key": key, "value": {"stringValue" if isinstance(value, str) else "intValue": str(value)}}
                for key, value in _openinference(one, span).items()
            ],
            "status": {"code": 2, "message": span["error"]} if span["error"] else {"code": 1},
        }
        for one in traces
        for span in one["spans"]
    ]
    return {"resourceSpans": [{"resource": {"attributes": []}, "scopeSpans": [{"spans": spans}]}]}


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, *parts):
    body = b"".join(parts)
    return _varint(number << 3 | 2) + _varint(len(body)) + body


def _proto_span(one, span):
    def any_value(value):
        return _field(1, value.encode()) if isinstance(value, str) else b"\x18" + _varint(value)

    attributes = _openinference(one, span).items()
    return _field(
        2,
        _field(1, bytes.fromhex(one["trace_id"])),
        _field(2, bytes.fromhex(span["span_id"])),
        _field(4, bytes.fromhex(span["parent_id"] or "")),
        _field(5, span["name"].encode()),
        struct.pack("<BBBQBQ", 0x30, 1, 0x39, span["start_ns"], 0x41, span["end_ns"]),
        *(_field(9, _field(1, key.encode()), _field(2, any_value(value))) for key, value in attributes),
        _field(15, _field(2, span["error"].encode()) + b"\x18\x02" if span["error"] else b"\x18\x01"),
    )


def otlp_proto(traces):
    """The same request as protobuf bytes. Requests joined end to end are one valid request."""
    return _field(1, _field(2, *(_proto_span(one, span) for one in traces for span in one["spans"])))


def _mlflow_span(one, span):
    def encoded(hexadecimal):
        return hexadecimal and base64.b64encode(bytes.fromhex(hexadecimal)).decode()

    attributes = {
        "mlflow.traceRequestId": f"tr-{one['trace_id']}",
        "mlflow.spanType": span["kind"],
        "mlflow.spanInputs": span["inputs"],
        "mlflow.spanOutputs": span["outputs"],
    }
    if span["usage"]:
        names = ("input_tokens", "output_tokens", "total_tokens")
        attributes["mlflow.chat.tokenUsage"] = dict(zip(names, span["usage"].values(), strict=True))
        attributes["mlflow.llm.model"] = MODEL
    return {
        "trace_id": encoded(one["trace_id"]),
        "span_id": encoded(span["span_id"]),
        "parent_span_id": encoded(span["parent_id"]),
        "name": span["name"],
        "start_time_unix_nano": span["start_ns"],
        "end_time_unix_nano": span["end_ns"],
        "events": [],
        "status": {
            "code": f"STATUS_CODE_{'ERROR' if span['error'] else 'OK'}",
            "message": span["error"] or "",
        },
        "attributes": {key: _json(value) for key, value in attributes.items() if value is not None},
    }


def mlflow_json(one):
    """One trace as MLflow 3 writes it."""
    root = one["spans"][0]
    info = {
        "trace_id": f"tr-{one['trace_id']}",
        "trace_location": {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}},
        "request_time": f"{datetime.fromtimestamp(root['start_ns'] // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "execution_duration_ms": (root["end_ns"] - root["start_ns"]) // 1_000_000,
        "state": "ERROR" if one["error"] else "OK",
        "request_preview": _json(root["inputs"]),
        "response_preview": _json(root["outputs"]),
        "trace_metadata": {"mlflow.trace_schema.version": "3", "mlflow.trace.session": one["session"]},
        "tags": {"mlflow.traceName": root["name"], "version": one["version"]},
    }
    return {"info": info, "data": {"spans": [_mlflow_span(one, span) for span in one["spans"]]}}


def _requests(traces):
    """As many spans a request as an OpenTelemetry exporter sends."""
    traces = iter(traces)
    return iter(lambda: list(islice(traces, 64)), [])


def _write(path, chunks):
    with Path(path).open("wb") as file:
        file.writelines(chunks)
    return Path(path)


def write_otlp_json(path, traces):
    return _write(path, (_json(otlp_json(request)).encode() + b"\n" for request in _requests(traces)))


def write_otlp_proto(path, traces):
    return _write(path, map(otlp_proto, _requests(traces)))


def write_mlflow(path, traces):
    return _write(path, (_json(mlflow_json(one)).encode() + b"\n" for one in traces))


WRITERS = {"otlp": write_otlp_json, "otlp-proto": write_otlp_proto, "mlflow": write_mlflow}

if __name__ == "__main__":
    kind, target, count = sys.argv[1:]
    WRITERS[kind](target, map(trace, range(int(count))))
