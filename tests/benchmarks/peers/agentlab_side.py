import resource
from contextlib import AbstractContextManager

import agentlab as al
from tests.benchmarks.peers.harness import PAGE, answer, peak_memory


class Side(AbstractContextManager):
    def __init__(self, folder):
        self.folder = folder
        self.lab = al.Lab(folder)
        self.lab.traces("tokens > 0")  # imports are timed apart, as for the others

    def __exit__(self, *exception):
        self.lab.close()

    def load(self, files):
        spans = self.lab.load(files / "otlp.jsonl").spans
        self.loading_peak = peak_memory() + peak_memory(resource.RUSAGE_CHILDREN)  # a child parses the file
        return spans

    def settle(self):
        pass

    def peak_memory(self):
        return max(self.loading_peak, peak_memory())

    def page(self):
        return self.lab.traces(limit=PAGE)["trace_id"].to_list()

    def filtered_page(self):
        return self.lab.traces("state = 'ERROR' and version = 'v2'", limit=PAGE)["trace_id"].to_list()

    def search_requests(self, text):
        return self.lab.traces(search=text, search_in="request", limit=PAGE)["trace_id"].to_list()

    def search_all(self, text):
        return self.lab.traces(search=text, limit=PAGE)["trace_id"].to_list()

    def open(self, trace_id):
        return sorted(span.span_id for span in self.lab.get_trace(trace_id).spans)

    def label(self, trace_id):
        self.lab.add_feedback(trace_id, "helpful", True)

    def all_traces(self):
        return self.lab.traces().height

    def all_spans(self):
        return self.lab.spans().height

    def percentiles(self):
        query = "select quantile_cont(duration_ms, 0.95) from traces group by version order by version"
        return self.lab.sql(query).to_series().round().to_list()

    def start_recording(self):
        self.before = self.lab.traces()["span_count"].sum()
        self.lab.record()
        return lambda function, name, kind: al.trace(function, name=name, kind=kind)

    def wait_until_stored(self, spans):
        self.lab.flush()
        return self.lab.traces()["span_count"].sum() - self.before

    def evaluate(self, rows, name):
        def exact(answer, expected):
            return answer == expected

        def short(answer):
            return len(answer) < 100

        def not_empty(answer):
            return bool(answer)

        scorers = [al.scorer(check) for check in (exact, short, not_empty)]
        return self.lab.evaluate(answer, self.lab.dataset(name, rows), scorers).results["exact"].sum()
