import gzip
import http.client
import json
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import agentlab as al
from agentlab.tracing.receiver import MAX_BODY
from tests.support.wire import TRACE, only_trace, otlp_request, otlp_span, usage

BODY = json.dumps(otlp_request(otlp_span(1, None, {"input.value": "I am ana@example.com"}))).encode()
PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.fixture
def receiver(lab):
    with lab.receive(port=0) as receiver:
        yield receiver


def post(receiver, body=BODY, headers=(), *, method="POST", path="/v1/traces"):
    with closing(http.client.HTTPConnection("127.0.0.1", receiver.port)) as connection:
        connection.request(
            method, path, body, {"Content-Type": "application/json; charset=utf-8", **dict(headers)}
        )
        reply = connection.getresponse()
        return reply.status, reply.read()


@pytest.mark.parametrize("compression", list(Compression))
def test_the_real_exporter(lab, compression):
    with lab.receive(port=0, token="t0ken") as receiver:
        exporter = OTLPSpanExporter(
            receiver.url, headers={"Authorization": "Bearer t0ken"}, compression=compression
        )
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(exporter))
        tracer = provider.get_tracer("app")
        with tracer.start_as_current_span("agent", attributes={"input.value": "多大?"}):
            tracer.start_span("chat", attributes=usage(7, 3)).end()
        provider.shutdown()
    assert (only_trace(lab).request, only_trace(lab).tokens, receiver.spans) == ("多大?", 10, 2)


def test_what_is_acknowledged_is_on_disk_and_a_retry_adds_nothing(lab, receiver):
    assert post(receiver) == post(receiver, iter([BODY[:9], BODY[9:]])) == (200, b"{}")
    count = "import sys, agentlab; print(len(agentlab.Lab(sys.argv[1]).get_trace(sys.argv[2]).spans))"
    assert subprocess.check_output([sys.executable, "-c", count, lab.path, TRACE], text=True).strip() == "1"


def test_a_failed_write_asks_for_a_retry(lab, receiver, monkeypatch):
    def full(*spans, **options):
        raise al.StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(lab.store, "add_spans", full)
        assert post(receiver)[0] == 503
    assert (post(receiver)[0], lab.traces().height) == (200, 1)


def test_bad_spans_are_a_partial_success(lab, receiver):
    status, reply = post(receiver, json.dumps(otlp_request(otlp_span(1), otlp_span(2, traceId=""))))
    assert (status, json.loads(reply)["partialSuccess"]["rejectedSpans"], lab.spans().height) == (200, "1", 1)


def test_ids_of_zeros_are_rejected_and_counted(lab, receiver):
    post(receiver, json.dumps(otlp_request(otlp_span(1), otlp_span(0), otlp_span(2, trace="0" * 32))))
    assert (lab.spans().height, receiver.rejected) == (1, 2)
    assert repr(receiver).endswith("1 span received, 2 rejected.")


def test_a_compressed_body_that_is_cut_off_is_not_acknowledged(receiver):
    assert post(receiver, zlib.compress(b"x" * 99)[:3], PROTOBUF | {"Content-Encoding": "deflate"})[0] == 400


def test_an_empty_request_is_a_success(receiver):
    assert (post(receiver, b"{}"), post(receiver, b"", PROTOBUF)) == ((200, b"{}"), (200, b""))


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"body": b"{oops"}, 400),
        ({"body": b"[1]"}, 400),
        ({"body": b'{"resourceSpans": 7}'}, 400),
        ({"headers": {"Content-Encoding": "gzip"}}, 400),
        ({"headers": {"Content-Length": "-5"}}, 400),
        ({"headers": {"Host": "site.example"}}, 403),
        ({"path": "/v1/metrics"}, 404),
        ({"method": "GET"}, 405),
        ({"headers": {"Content-Length": str(MAX_BODY + 1)}}, 413),
        ({"body": gzip.compress(b" " * 2**20, mtime=0) * 1024, "headers": {"Content-Encoding": "gzip"}}, 413),
        ({"headers": {"Content-Type": "text/plain"}}, 415),
        ({"headers": {"Content-Encoding": "br"}}, 415),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refusals_say_why(lab, receiver, options, status):
    found, reply = post(receiver, **options)
    assert (found, lab.traces().height) == (status, 0)
    assert json.loads(reply)["message"]


def test_a_protobuf_refusal_is_a_status_message(receiver):
    status, reply = post(receiver, b"\xff\xff", PROTOBUF)
    assert status == 400
    assert "not a valid OTLP" in Status.FromString(reply).message


def test_a_token_is_checked_and_is_needed_beyond_loopback(lab):
    with pytest.raises(al.InputError, match="give `token=`"):
        lab.receive(host="0.0.0.0", port=0)
    with lab.receive(port=0, token="right", privacy=al.Privacy()) as receiver:
        given = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer right"}]
        assert [post(receiver, headers=headers)[0] for headers in given] == [401, 401, 200]
        assert "right" not in repr(receiver)
    assert only_trace(lab).request == "I am [EMAIL]"


def test_many_senders_at_once(lab, receiver):
    bodies = [json.dumps(otlp_request(otlp_span(n, 1 if n > 1 else None, usage(1)))) for n in range(1, 41)]
    with ThreadPoolExecutor(8) as pool:
        assert {status for status, _ in pool.map(lambda body: post(receiver, body), bodies * 2)} == {200}
    assert (len(only_trace(lab).spans), only_trace(lab).tokens, receiver.spans) == (40, 39, 80)


def test_running_the_cell_again_replaces_the_receiver(lab, receiver, tmp_path):
    with al.Lab(tmp_path / "other") as other, pytest.raises(al.InputError, match="another port"):
        other.receive(port=receiver.port)
    with lab.receive(port=receiver.port) as again:
        assert (receiver.running, post(again)[0]) == (False, 200)
