"""Phoenix's server on SQLite and loopback, through its client and the queries of its own web page."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import AbstractContextManager, closing, suppress

import httpx
from phoenix.client import Client
from phoenix.client.types.spans import SpanQuery
from phoenix.otel import register

from tests.benchmarks import workload
from tests.benchmarks.peers.harness import PAGE, answer, wait_for

# Its gRPC listener would bind every interface, and has no switch.
SERVE = """
import sys, phoenix.server.grpc_server as grpc
async def off(self, *arguments): pass
grpc.GrpcServer.__aenter__ = grpc.GrpcServer.__aexit__ = off
from phoenix.server.main import main
sys.argv = ["phoenix", "serve"]
main()
"""
ROOTS = "parent_id is None"


def until(condition, seconds=1200):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.25)
    raise TimeoutError


class Side(AbstractContextManager):
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = os.environ["PHOENIX_COLLECTOR_ENDPOINT"] = f"http://127.0.0.1:{port}"
        settings = {"PHOENIX_WORKING_DIR": str(folder), "PHOENIX_PORT": str(port)}
        self.server = subprocess.Popen([sys.executable, "-c", SERVE], env=os.environ | settings)
        self.http = httpx.Client(base_url=self.url, timeout=600)
        self.client = Client(base_url=self.url)

    def __enter__(self):
        until(lambda: self.server.poll() is not None or self.http.get("/healthz").is_success)
        self.project = self.http.get("/v1/projects/default").json()["data"]["id"]
        return self

    def __exit__(self, *exception):
        self.server.terminate()
        self.server.wait()

    def sql(self, statement):
        with closing(sqlite3.connect(self.folder / "phoenix.db", timeout=60)) as database:
            return database.execute(statement).fetchall()

    def stored(self):
        return self.sql("select count(*) from spans")[0][0]

    def graphql(self, fields):
        query = f'{{ node(id: "{self.project}") {{ ... on Project {{ {fields} }} }} }}'
        reply = self.http.post("/graphql", json={"query": query}).json()
        assert "errors" not in reply, reply
        return reply["data"]["node"]

    def load(self, files):
        paths = sorted((files / "requests").iterdir())
        for path in paths:
            body = {"content": path.read_bytes(), "headers": {"content-type": "application/x-protobuf"}}
            until(lambda body=body: self.http.post("/v1/traces", **body).is_success)
        until(lambda: self.stored() >= 8 * int(paths[-1].stem))
        return self.stored()

    def settle(self):
        self.sql("analyze")
        self.sql("pragma wal_checkpoint(truncate)")

    def find(self, condition=ROOTS):
        fields = "context { traceId } name statusCode startTime latencyMs input { value } output { value }"
        arguments = (
            f"first: {PAGE}, sort: {{col: startTime, dir: desc}}, filterCondition: {json.dumps(condition)}"
        )
        edges = self.graphql(f"spans({arguments}) {{ edges {{ node {{ {fields} }} }} }}")["spans"]["edges"]
        return [edge["node"]["context"]["traceId"] for edge in edges]

    def page(self):
        return [
            one["trace_id"] for one in self.client.traces.get_traces(project_identifier="default", limit=PAGE)
        ]

    def filtered_page(self):
        return self.find(f"{ROOTS} and status_code == 'ERROR' and metadata['version'] == 'v2'")

    def search_requests(self, text):
        return self.find(f"{ROOTS} and '{text}' in input.value")

    def search_all(self, text):
        return list(dict.fromkeys(self.find(f"'{text}' in input.value or '{text}' in output.value")))

    def open(self, trace_id):
        spans = self.client.spans.get_spans(project_identifier="default", trace_ids=[trace_id])
        return sorted(span["context"]["span_id"] for span in spans)

    def label(self, trace_id):
        self.client.traces.add_trace_annotation(
            trace_id=trace_id, annotation_name="helpful", score=1, sync=True
        )

    def frame(self, query):
        return self.client.spans.get_spans_dataframe(
            query=query, project_name="default", limit=10**9, timeout=600
        )

    def all_traces(self):
        return len(self.frame(SpanQuery().where(ROOTS)))

    def all_spans(self):
        return len(self.frame(SpanQuery()))

    def percentiles(self):
        fields = " ".join(
            f"{v}: latencyMsQuantile(probability: 0.95, filterCondition: \"metadata['version'] == '{v}'\")"
            for v in workload.VERSIONS
        )
        # It caches these, so a bound that changes nothing makes each call a new question.
        self.asked = getattr(self, "asked", 0) + 1
        fields = fields.replace('")', f' and latency_ms > -{self.asked}")')
        return [round(value) for value in self.graphql(fields).values()]

    def start_recording(self):
        self.before = self.stored()
        os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "100000"  # else a burst is dropped
        self.provider = register(
            endpoint=f"{self.url}/v1/traces",
            protocol="http/protobuf",
            batch=True,
            verbose=False,
            project_name="new",
        )
        tracer = self.provider.get_tracer("benchmark")
        return lambda function, name, kind: (tracer.agent if kind == "AGENT" else tracer.chain)(name=name)(
            function
        )

    def wait_until_stored(self, spans):
        self.provider.force_flush(600_000)
        return wait_for(lambda: self.stored() - self.before, spans)

    def evaluate(self, rows, name):
        def exact(output, expected):
            return output == expected["expected"]

        def short(output):
            return len(output) < 100

        def not_empty(output):
            return bool(output)

        dataset = self.client.datasets.create_dataset(
            name=name,
            inputs=[{"question": row["question"]} for row in rows],
            outputs=[{"expected": row["expected"]} for row in rows],
            timeout=600,
        )
        ran = self.client.experiments.run_experiment(
            dataset=dataset,
            task=lambda input: answer(input["question"]),  # noqa: A006
            evaluators=[exact, short, not_empty],
            print_summary=False,
        )
        return round(sum(run.result["score"] for run in ran["evaluation_runs"] if run.name == "exact"))
