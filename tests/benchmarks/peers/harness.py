"""Times one tool, in that tool's own environment, so it needs only the standard library.

Each tool has a module with a `Side` class. Every method returns its answer in one agreed form.
"""

import importlib
import json
import resource
import statistics
import sys
import time
from itertools import count
from pathlib import Path

from tests.benchmarks import workload

PAGE = 50
RECORDED = 1000
CASES = 500


def replay(decorate):
    """A function that acts out one workload trace through a tool's `decorate(function, name, kind)`."""
    result = {}

    def step(**inputs):
        return result["value"]

    example = workload.trace(0)["spans"][1:]
    steps = {span["name"]: decorate(step, span["name"], span["kind"]) for span in example}

    def agent(question):
        for span in result["spans"][1:]:
            result["value"] = span["outputs"]
            steps[span["name"]](**span["inputs"])
        return result["spans"][0]["outputs"]

    traced = decorate(agent, "agent", "AGENT")

    def run(one):
        result["spans"] = one["spans"]
        traced(**one["spans"][0]["inputs"])

    return run


def answer(question):
    """The evaluated agent: right on two cases in three."""
    number = int(question.split()[0])
    return f"answer {number if number % 3 else 'unknown'}"


def wait_for(stored, wanted, seconds=20):
    """Poll until `stored()` reaches `wanted` or has stood still for a while, and return it."""
    seen, changed = stored(), time.monotonic()
    while seen < wanted and time.monotonic() - changed < seconds:
        time.sleep(0.25)
        if (now := stored()) != seen:
            seen, changed = now, time.monotonic()
    return seen


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def typical(work, arguments=None, budget=3):
    """The median of up to 21 calls after one to warm up; slow work is called less often."""
    arguments = arguments or (lambda: ())
    times = [timed(work, *arguments())[0]]
    while len(times) < 2 or (len(times) < 22 and sum(times) < budget):
        times.append(timed(work, *arguments())[0])
    return statistics.median(times[1:])


def peak_memory(who=resource.RUSAGE_SELF):
    """The most bytes that this process has held, or its largest finished child."""
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Rows(dict):
    """Logs each figure as it is measured, so that a long run which fails late still leaves them."""

    def __setitem__(self, name, row):
        print(name, row[0], flush=True)
        super().__setitem__(name, row)


def measure(side, files, size):
    """Each row as (figure, answer)."""
    rows = Rows()
    seconds, loaded = timed(side.load, files)
    rows["load"] = (seconds / size, loaded)
    assert loaded == 8 * size, f"{loaded:,} spans were loaded of {8 * size:,}"
    side.settle()
    rows["disk"] = (
        sum(path.stat().st_size for path in side.folder.rglob("*") if path.is_file()) / size,
        None,
    )
    for name in ("page", "filtered_page", "all_traces", "percentiles"):
        rows[name] = (typical(getattr(side, name)), getattr(side, name)())
    # A new word each time, so that nothing can be answered from a cache.
    words = (f"absentword{number}" for number in count())
    for name, needle in (
        ("search_requests", workload.REQUEST_NEEDLE),
        ("search_all", workload.PAYLOAD_NEEDLE),
    ):
        work = getattr(side, name)
        rows[name] = (typical(work, lambda: [next(words)]), sorted(work(needle)))
    ids = [workload.trace(number * 37 % min(size, 100_000))["trace_id"] for number in range(50)]
    turn = iter(ids)
    rows["open"] = (typical(side.open, lambda: [next(turn)]), side.open(ids[0]))
    rows["label"] = (typical(side.label, lambda: [next(turn)]), None)
    if hasattr(side, "peak_memory"):
        rows["memory"] = (side.peak_memory(), None)
    if size <= 200_000:  # a million traces' payloads are 10 GB
        rows["all_spans"] = (typical(side.all_spans), side.all_spans())

    traces = [workload.trace(number) for number in range(RECORDED + 1)]
    run = replay(side.start_recording())
    run(traces.pop())
    side.wait_until_stored(8)
    in_caller, _ = timed(lambda: [run(one) for one in traces])
    waited, stored = timed(side.wait_until_stored, 8 * (RECORDED + 1))
    rows["span_in_caller"] = (in_caller / (8 * RECORDED), None)
    rows["span_durable"] = ((in_caller + waited) / (8 * RECORDED), stored)

    side.evaluate(workload.eval_rows(3), "warm-up")
    seconds, passed = timed(side.evaluate, workload.eval_rows(CASES), "timed")
    rows["evaluate"] = (seconds / CASES, passed)
    return rows


if __name__ == "__main__":
    tool, folder, files, size, output = sys.argv[1:]
    with importlib.import_module(f"tests.benchmarks.peers.{tool}_side").Side(Path(folder)) as side:
        Path(output).write_text(json.dumps(measure(side, Path(files), int(size))))
