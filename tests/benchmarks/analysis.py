"""The speed of comparisons, reports, trends and trace diffs.

Run as `python -m tests.benchmarks.analysis [CASES]`.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import agentlab as al
from agentlab.records.payload import to_json


def timed(name, work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"{name:<58}{time.perf_counter() - wall:7.2f} s  ({time.process_time() - cpu:.2f} s of CPU)")
    return result


def load_runs(lab, cases):
    rng = random.Random(0)
    for version, rate in (("v1", 0.80), ("v2", 0.78)):
        rows = [
            {
                "id": case,
                "question": f"How much does it cost to grow disk d-{case} by {case % 500} GiB?",
                "answer": f"About {rng.randrange(900)} dollars a month, charged by the hour from the change.",
                "intent": f"intent {case % 8}",
                "talk": case // 3,
                "correct": rng.random() < rate,
                "safety": rng.random() < 0.99,
                "grade": rng.uniform(40, 100),
            }
            for case in range(cases)
        ]
        columns = {"case": "id", "question": "question", "answer": "answer", "group": "talk"}
        lab.load_run(rows, version=version, scores=["correct", "safety", "grade"], tags=["intent"], **columns)


def long_trace(steps, seed):
    """Calls of a few tools, one in twenty of them with other arguments than in the next seed's trace."""
    rng = random.Random(seed)
    root = al.Span(trace_id=str(seed), span_id="root", name="agent", kind="agent", start_ns=0)
    calls = (
        al.Span(
            trace_id=root.trace_id,
            span_id=str(at),
            parent_id="root",
            name=f"tool_{at % 5}",
            kind="tool",
            start_ns=at + 1,
            inputs_json=to_json({"page": at % 40 if rng.random() < 0.95 else rng.random()}),
            outputs_json=to_json({"rows": [at % 40] * 20}),
        )
        for at in range(steps)
    )
    return al.Trace([root, *calls])


def main(cases=10_000):
    with tempfile.TemporaryDirectory() as folder:
        with al.Lab(Path(folder, "lab")) as lab:
            load_runs(lab, cases)
        with al.Lab(Path(folder, "lab")) as lab:
            timed(
                f"compare two runs of {cases:,} cases, imports included",
                lambda: lab.compare("v1", "v2").summary,
            )
            timed("the same again, read afresh", lambda: lab.compare("v1", "v2").summary)
            diff = lab.compare("v1", "v2")
            timed("its cases", lambda: diff.cases)
            timed("its printed form", lambda: repr(diff))
            timed("a breakdown by tag", lambda: diff.by("intent"))
            timed("the causes of its failures", diff.causes)
            path = timed("its report", lambda: diff.report(Path(folder, "report.html")))
            print(f"{'the size of the report':<58}{path.stat().st_size / 1e6:7.1f} MB")
            timed("its tables as xlsx", lambda: diff.export(Path(folder, "tables.xlsx")))
            timed("trends by version", lambda: repr(lab.trends()))
            for steps in (200, 2_000, 20_000):
                traces = long_trace(steps, 1), long_trace(steps, 2)
                timed(
                    f"diff and show two traces of {steps:,} steps", lambda t=traces: repr(lab.diff_traces(*t))
                )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
