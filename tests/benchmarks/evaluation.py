"""Evaluation, end to end: `python -m tests.benchmarks.evaluation`."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import agentlab as al

SERVER = """
import sys
from tests.support.endpoint import Endpoint
with Endpoint(respond=lambda request: {"reason": "It agrees.", "verdict": "yes"}, delay=0.1) as endpoint:
    print(endpoint.url, flush=True)
    sys.stdin.read()
"""


@contextmanager
def timed(label, count, unit, goal=""):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label:<46}{count / wall:>10,.0f} {unit}/s  {wall:6.2f} s  (CPU {cpu:5.2f} s)  {goal}")


def agent(question):
    return question.upper()


def questions(lab, count, name):
    asked = [f"{name}: how much is {n} GiB more on disk d-{n % 97}?" for n in range(count)]
    return lab.dataset(name, [(question, question.upper()) for question in asked])


def code_scorers(lab):
    scorers = [al.scorers.exact(), al.scorers.not_empty(), al.scorers.regex(r"\d+ GIB")]
    with timed("First evaluation in a process, 10 cases", 10, "cases"):
        lab.evaluate(agent, questions(lab, 10, "first"), scorers)
    for count in (500, 10_000):
        cases = questions(lab, count, f"code-{count}")
        with timed(f"Three code scorers, {count:,} cases", count, "cases", "goal 1,000"):
            run = lab.evaluate(agent, cases, scorers)
        assert run.results["passed"].sum() == count
    with timed("Rescoring them", count, "cases"):
        run.rescore(scorers)
    with timed("Reading that run's results and summary", count, "cases"):
        opened = lab.get_run(run.run_id)
        assert opened.results.height == opened.summary["n"][0] == count


def judged(lab):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
        model = al.Model("scripted", base_url=server.stdout.readline().strip(), concurrency=16)
        judge = al.scorers.correctness(model)
        lab.evaluate(agent, questions(lab, 16, "warm"), judge, concurrency=16)
        for count in (200, 1000):
            cases = questions(lab, count, f"judged-{count}")
            with timed(
                f"One judge at 100 ms, 16 at once, {count:,} cases", count, "cases", "goal 140 of 160"
            ):
                run = lab.evaluate(agent, cases, judge, concurrency=16)
            assert run.results["passed"].sum() == count


def main():
    with tempfile.TemporaryDirectory() as folder, al.Lab(Path(folder) / "lab") as lab:
        code_scorers(lab)
        judged(lab)


if __name__ == "__main__":
    main()
