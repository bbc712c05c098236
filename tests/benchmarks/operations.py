"""Recording the operational record, and its frames and weekly review over many tasks.

Run: python -m tests.benchmarks.operations [TASKS]
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

import agentlab as al
from tests.support.operations import UNTIL, mixed, work

DISTINCT = 2000


@contextmanager
def timed(what, per=1):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = (
        (now - then) * 1000 / per for now, then in ((time.perf_counter(), wall), (time.process_time(), cpu))
    )
    print(f"{what:<46}{wall:>10.2f} ms {cpu:>10.2f} ms of CPU", flush=True)


def fill(lab, count):
    """Copies of `DISTINCT` tasks under ids of their own, which is faster than recording them all."""
    originals, batch = [span for spans in mixed(DISTINCT) for span in spans], []
    for copy in range(count // DISTINCT):
        batch += [
            replace(
                span,
                trace_id=f"{copy:04x}{span.trace_id[4:]}",
                attributes_json=span.attributes_json and span.attributes_json.replace("PO-", f"PO{copy}-"),
            )
            for span in originals
        ]
        if len(batch) > 40_000:
            lab.store.add_spans(batch, bulk=True)
            batch = []
    lab.store.add_spans(batch, bulk=True)


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lab")
        with (
            al.Lab(Path(folder, "recorded")) as lab,
            lab.record(),
            timed("record and save a task of 6 spans", 500),
        ):
            for i in range(500):
                work("alone", str(i))
            lab.flush()
        with al.Lab(path) as lab:
            fill(lab, count)
            for task_id in lab.tasks("unverified")["task_id"][:100]:
                lab.reject(task_id, "The supplier is frozen")
        print(f"{count:,} tasks, each one trace of 6 or 7 spans")
        for name in ("tasks", "contexts", "tool_calls", "decisions", "validations", "rejections"):
            with al.Lab(path) as lab:
                for when in ("newly opened lab", "again"):
                    with timed(f"lab.{name}(), {when}"):
                        getattr(lab, name)()
        with al.Lab(path) as lab:
            with timed("weekly review, newly opened lab"):
                review = lab.weekly_review(UNTIL)
                repr(review)
            with timed("its report"):
                review.report(Path(folder, "review.html"))
            with lab.record():
                work("alone", "new")
            with timed("lab.tasks() after one more task"):
                assert lab.tasks().height == count + 1
            with timed("SQL join of tasks and validations"):
                lab.sql(
                    "select tenant, result, count(*) from tasks join validations using (task_id) group by all"
                )
            with timed("lab.reject"):
                lab.reject("PO0-1", "Too dear")
            with timed("lab.update_task"):
                lab.update_task("PO0-2", follow_up="Call the supplier")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
