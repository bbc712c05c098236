"""Labs as they grow in use: with a million assessments, and from thousands of small recordings.

    python -m tests.benchmarks.growth [--assessments 1000000] [--recordings 5000]

Each lab is read by a new process, so the first call of each kind pays for what it has to load.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path

import agentlab as al
from agentlab.records.assessment import Assessment
from tests.benchmarks import workload
from tests.benchmarks.peers.harness import peak_memory, replay, timed, typical
from tests.support.spans import make_traces

PER_TRACE = 10
BATCH = 5000


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def assessments_of(number):
    """Five scores that pass or fail, three numbers, a person's yes or no, and an expected answer."""
    scored = {"trace_id": f"t{number}", "source": "judge", "metadata": {"scorer_version": "0123456789abcdef"}}
    reason = f"Answer {number} quotes the price list, and it names the right disk and the right region."
    return [
        *(
            Assessment(name=f"check{k}", value=number % (k + 2) > 0, rationale=reason, **scored)
            for k in range(5)
        ),
        *(Assessment(name=f"rating{k}", value=number % 97 / 97, **scored) for k in range(3)),
        Assessment(trace_id=f"t{number}", name="helpful", value=number % 4 > 0, author="ana"),
        Assessment(trace_id=f"t{number}", name="answer", value=f"answer {number}", type="expectation"),
    ]


def write_assessments(folder, traces):
    with al.Lab(folder) as lab:
        seconds = 0
        for first in range(0, traces, BATCH):
            numbers = range(first, min(first + BATCH, traces))
            lab.store.add_spans(make_traces(len(numbers), first), bulk=True)
            seconds += timed(lab.store.assessments.add, [a for n in numbers for a in assessments_of(n)])[0]
    return {"Writing them all": seconds}


def read_assessments(folder, traces):
    lab, turns = al.Lab(folder), count()

    def label():
        lab.add_feedback(f"t{next(turns) % traces}", "seen", True)

    def failing():
        return lab.traces("not scores.check0 and feedback.helpful", limit=50)

    def rate():
        return lab.sql("select avg(scores.check0) from traces").item()

    rows = {
        "First page, with imports": timed(lambda: lab.traces(limit=50))[0],
        "A page": typical(lambda: lab.traces(limit=50)),
        "A page filtered by labels": typical(failing),
        "A score's mean in SQL": typical(rate),
        "Saving a label": typical(label),
        "Saving a label, then a filtered page": typical(lambda: (label(), failing())),
        "Opening a trace with its assessments": typical(lambda: lab.get_trace("t7").assessments),
        "All traces with their labels": typical(lab.traces),
        "All assessments, the first time": timed(lab.assessments)[0],
        "All assessments": typical(lab.assessments),
        "Saving a label, then those of one name": typical(
            lambda: (label(), lab.assessments("name = 'seen'"))
        ),
    }
    assert rate() == traces // 2 / traces
    assert lab.assessments("name != 'seen'").height == traces * PER_TRACE
    return rows | {"Peak memory": f"{peak_memory() / 1e9:.2f} GB"}


def record_one_by_one(folder, recordings):
    """Each recording opens the lab, records one trace and closes it, as a short script would."""
    run = replay(lambda function, name, kind: al.trace(function, name=name, kind=kind))

    def once(one):
        with al.Lab(folder) as lab, lab.record(version=one["version"]):
            run(one)

    times = [timed(once, workload.trace(number))[0] for number in range(recordings)]
    tenth = max(recordings // 10, 1)
    return {
        "A recording, in the first tenth": sum(times[1 : tenth + 1]) / tenth,
        "A recording, in the last tenth": sum(times[-tenth:]) / tenth,
    }


def copy_in_bulk(source, folder):
    with al.Lab(folder) as lab:
        lab.load(al.Lab(source).export(folder.with_suffix(".parquet")).path)


def browse(folder):
    lab, words = al.Lab(folder), (f"absentword{number}" for number in count())
    first, page = timed(lambda: lab.traces(limit=50))
    ids = iter(lab.traces()["trace_id"].sample(30, with_replacement=True, seed=0))
    rows = {
        "First page, with imports": first,
        "A page": typical(lambda: lab.traces(limit=50)),
        "A filtered page": typical(lambda: lab.traces("version = 'v2'", limit=50)),
        "Opening a trace": typical(lambda: lab.get_trace(next(ids))),
        "Searching every payload": typical(lambda: lab.traces(search=next(words))),
        "All spans": typical(lab.spans),
        "Disk": f"{sum(path.stat().st_size for path in folder.rglob('*') if path.is_file()) / 1e6:.1f} MB",
    }
    return rows, (page["trace_id"].to_list(), lab.spans().height)


def show(header, *columns):
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for name in columns[0]:
        figures = [column.get(name, "") for column in columns]
        cells = [figure if isinstance(figure, str) else f"{figure * 1e3:,.1f} ms" for figure in figures]
        print(f"| {name} | " + " | ".join(cells) + " |")
    print(flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--assessments", type=int, default=1_000_000, help="0 leaves this part out")
    parser.add_argument("--recordings", type=int, default=5000, help="0 leaves this part out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        labelled, small, bulk = (Path(name, part) for part in ("labelled", "small", "bulk"))
        if traces := options.assessments // PER_TRACE:
            rows = apart(write_assessments, labelled, traces) | apart(read_assessments, labelled, traces)
            show(["Work", f"{traces * PER_TRACE:,} assessments on {traces:,} traces"], rows)
        if options.recordings:
            writing = apart(record_one_by_one, small, options.recordings)
            apart(copy_in_bulk, small, bulk)
            (recorded, answers), (loaded, bulk_answers) = apart(browse, small), apart(browse, bulk)
            assert answers == bulk_answers
            assert answers[1] == 8 * options.recordings
            show(["Work", f"{options.recordings:,} recordings", "One load"], recorded | writing, loaded)
