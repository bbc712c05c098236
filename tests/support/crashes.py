"""Several processes share one lab while they are killed at random.

Each worker prints an id once its write is acknowledged. Afterwards each of those must be there, once.
"""

import random
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import agentlab as al
from agentlab.store import handle, upkeep
from tests.support.spans import make_span

ROLES = ["recorder"] * 4 + ["labeller"] * 2 + ["reader", "loader", "updater"]


def recorder(lab, name):
    step = al.trace(lambda text: text, name="step")
    with lab.record(), al.span("agent", inputs=name) as span:
        step(name * 200)
        lab.flush()  # the rest arrives late, and may meet this part in a segment
        step(name)
    lab.flush()
    return f"trace {span.trace_id}"


def loader(lab, name):
    ids = [f"{name}-{number}" for number in range(20)]
    spans = [make_span(i, part, None if part == "a" else "a", inputs=name) for i in ids for part in "abc"]
    lab.store.add_spans(spans, bulk=True)
    return "\n".join(f"trace {trace_id}" for trace_id in ids)


def labeller(lab, name):
    label = lab.add_feedback("first", name, 0)
    lab.edit_assessment(label.assessment_id, value=1)
    return f"label {name}"


def updater(lab, name):
    """Tunes an agent, which changes its version, its dataset and its judge together."""
    agent = lab.agent("tuned", echo, instructions="Answer.")
    tuning = lab.tune(agent, [{"question": word, "expected": word} for word in ("red", "green", "blue")])
    tuning.add_guideline(f"Mention {name}.")
    tuning.apply(check=False)
    return f"guideline {name}"


def echo(question, agent_config):
    return question


def reader(lab, name):
    traces, spans = lab.traces(), lab.spans()
    assert traces["trace_id"].is_unique().all()
    assert not spans["trace_id", "span_id"].is_duplicated().any()
    assert spans.height >= traces["span_count"].sum()
    assert len(lab.get_trace(traces["trace_id"][-1]).spans) >= traces["span_count"][-1]
    return f"read {name}"


def work(folder, role, number):
    # Small sizes, so that most kills land in a roll, a merge or a load.
    handle.ROLL_BYTES, handle._SEGMENT_SPANS, upkeep.MERGE_AT = 8000, 50, 3
    lab = al.Lab(folder)
    for turn in count():
        sys.stdout.write(globals()[role](lab, f"w{number}n{turn}") + "\n")
        sys.stdout.flush()
        time.sleep(0.03)


def survive(folder, kills, seed=0):
    """Run the workers, kill one that many times, check the lab and return what was acknowledged."""
    draw, numbers = random.Random(seed), count()
    lab = al.Lab(folder / "lab")
    lab.store.add_spans([make_span("first", at=-1)])

    def start(role):
        number = next(numbers)
        command = [sys.executable, "-W", "error", "-m", __name__, str(lab.path), role, str(number)]
        with (log := folder / f"{number}.out").open("w") as out, log.with_suffix(".err").open("w") as errors:
            return subprocess.Popen(command, stdout=out, stderr=errors, cwd=Path(__file__).parents[2]), log

    def wait_until_at_work(process, log):
        deadline = time.monotonic() + 120
        while not log.stat().st_size and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        assert process.poll() is None, log.with_suffix(".err").read_text()
        assert log.stat().st_size, "a worker made no progress"

    workers = [start(role) for role in ROLES]
    try:
        turns = [index for _ in range(kills) for index in draw.sample(range(len(ROLES)), len(ROLES))]
        for index in turns[:kills]:
            wait_until_at_work(*workers[index])
            time.sleep(draw.uniform(0, 0.3))
            workers[index][0].kill()
            workers[index][0].wait()
            workers[index] = start(ROLES[index])
    finally:
        for process, _ in workers:
            process.kill()
            process.wait()
    assert [text for path in folder.glob("*.err") if (text := path.read_text())] == []
    acknowledged = {kind: set() for kind in ("trace", "label", "guideline", "read")}
    for path in folder.glob("*.out"):
        for line in path.read_text().split("\n")[:-1]:
            acknowledged[line.split()[0]].add(line.split()[1])
    check(al.Lab(lab.path), acknowledged)
    return {kind: len(ids) for kind, ids in acknowledged.items()}


def check(lab, acknowledged):
    reader(lab, "")
    assert acknowledged["trace"] <= set(lab.traces("span_count = 3 and state = 'OK'")["trace_id"])
    assert lab.spans().height == lab.traces()["span_count"].sum()
    assert acknowledged["label"] <= set(lab.assessments("value = 1")["name"])
    assert lab.assessments()["name"].is_unique().all()
    rules = [rule.text for rule in lab.agent("tuned", echo, instructions="Answer.").config.guidelines]
    assert {f"Mention {name}." for name in acknowledged["guideline"]} <= set(rules)
    assert len(rules) == len(set(rules))


if __name__ == "__main__":
    work(*sys.argv[1:])
