"""MLflow on SQLite, in process, on its fastest path for each job."""

import json
import sqlite3
from contextlib import AbstractContextManager, closing
from itertools import islice

import mlflow
from mlflow.entities import Span
from mlflow.entities.trace_metrics import AggregationType, MetricAggregation, MetricViewType
from mlflow.genai.scorers import scorer

from tests.benchmarks import workload
from tests.benchmarks.peers.harness import PAGE, answer, wait_for


class Side(AbstractContextManager):
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        self.experiment = self.new_experiment("loaded")
        self.store = mlflow.MlflowClient()._tracking_client.store

    def __exit__(self, *exception):
        pass

    def new_experiment(self, name):
        experiment = mlflow.create_experiment(name, artifact_location=str(self.folder / name))
        mlflow.set_experiment(experiment_id=experiment)
        return experiment

    def sql(self, statement, rows=((),)):
        with closing(sqlite3.connect(self.folder / "mlflow.db", timeout=60)) as database, database:
            return [database.execute(statement, row).fetchall() for row in rows][-1]

    def load(self, files):
        self.extras = []
        with (files / "mlflow.jsonl").open(encoding="utf-8") as lines:
            while traces := [json.loads(line) for line in islice(lines, 250)]:
                spans = [Span.from_dict(span) for one in traces for span in one["data"]["spans"]]
                self.store.log_spans(self.experiment, spans)
                self.extras += [(one["info"], one["data"]["spans"][0]["attributes"]) for one in traces]
        return self.sql("select count(*) from spans")[0][0]

    def settle(self):
        # `log_spans` leaves out what request search and the version filter need; adding it is not timed.
        self.sql(
            "insert or replace into trace_request_metadata (key, value, request_id) "
            "values ('mlflow.traceInputs', ?, ?)",
            [(root["mlflow.spanInputs"][:250], info["trace_id"]) for info, root in self.extras],
        )
        self.sql(
            "insert or replace into trace_tags (key, value, request_id) values ('version', ?, ?)",
            [(info["tags"]["version"], info["trace_id"]) for info, _ in self.extras],
        )
        self.sql("analyze")

    def find(self, condition=None):
        found, _ = self.store.search_traces(
            locations=[self.experiment],
            filter_string=condition,
            max_results=PAGE,
            order_by=["timestamp_ms DESC"],
        )
        return [info.trace_id.removeprefix("tr-") for info in found]

    page = find

    def filtered_page(self):
        return self.find("trace.status = 'ERROR' AND tags.version = 'v2'")

    def search_requests(self, text):
        return self.find(f"metadata.`mlflow.traceInputs` ILIKE '%{text}%'")

    def search_all(self, text):
        return self.find(f"trace.text LIKE '%{text}%'")

    def open(self, trace_id):
        return sorted(span.span_id for span in mlflow.get_trace(f"tr-{trace_id}").data.spans)

    def label(self, trace_id):
        mlflow.log_feedback(trace_id=f"tr-{trace_id}", name="helpful", value=True)

    def all_traces(self):
        return len(mlflow.search_traces(locations=[self.experiment], include_spans=False))

    def all_spans(self):
        traces = mlflow.search_traces(locations=[self.experiment], return_type="list")
        return sum(len(trace.data.spans) for trace in traces)

    def percentiles(self):
        p95 = [MetricAggregation(AggregationType.PERCENTILE, 95)]
        points = (
            self.store.query_trace_metrics(
                [self.experiment],
                MetricViewType.TRACES,
                "latency",
                p95,
                filters=[f"trace.tag.version = '{version}'"],
            )[0]
            for version in workload.VERSIONS
        )
        return [round(*point.values.values()) for point in points]

    def start_recording(self):
        self.before = self.sql("select count(*) from spans")[0][0]
        self.new_experiment("recorded")
        return lambda function, name, kind: mlflow.trace(function, name=name, span_type=kind)

    def wait_until_stored(self, spans):
        mlflow.flush_trace_async_logging()
        return wait_for(lambda: self.sql("select count(*) from spans")[0][0] - self.before, spans)

    def evaluate(self, rows, name):
        def exact(outputs, expectations):
            return outputs == expectations["expected"]

        def short(outputs):
            return len(outputs) < 100

        def not_empty(outputs):
            return bool(outputs)

        self.new_experiment(name)
        data = [
            {"inputs": {"question": r["question"]}, "expectations": {"expected": r["expected"]}} for r in rows
        ]
        scorers = [scorer(check) for check in (exact, short, not_empty)]
        result = mlflow.genai.evaluate(data=data, predict_fn=answer, scorers=scorers)
        return round(result.metrics["exact/mean"] * len(rows))
