"""How much an agent on the embedded model learns from 16 and 32 reviews, beside pasted feedback and DSPy.

    python -m tests.benchmarks.learning FOLDER --dspy-python PATH/TO/VENV/bin/python

It takes hours on two cores. Replies and results are kept in FOLDER, so it can be stopped and run again.
Seed by seed, the arms that decide the goal run first. The plot is written to FOLDER/learning.html.
"""

import argparse
import json
import time
from pathlib import Path

import polars as pl

from tests.benchmarks.learning import baselines, figures, tasks
from tests.benchmarks.learning.house import house
from tests.benchmarks.learning.replies import Replies
from tests.benchmarks.learning.tuned import tuned

TASKS = {"banking": tasks.banking, "house": house, "crosswoz": tasks.crosswoz}
DECISIVE = [("agentlab", 16), ("pasted", 32), ("dspy-few-shot", 32)]
OTHERS = [("agentlab", 32), ("pasted", 16), ("dspy-few-shot", 16)]


def schedule(names):
    for seed in (1, 2, 3):
        for arms in (DECISIVE, OTHERS):
            for name in names:
                yield name, 0, "untuned", 0
                yield from ((name, seed, arm, count) for arm, count in arms)
        if seed == 1 and "banking" in names:
            yield "banking", seed, "dspy-gepa", 32


def run_arm(replies, task, seed, arm, count, options):
    replies.calls, prompt = 0, None
    if arm == "untuned":
        reviews, answers = [], baselines.untuned(replies, task)
    elif arm == "agentlab":
        reviews, answers, prompt = tuned(replies, task, seed, count, options.folder / "lab")
    elif arm == "pasted":
        reviews = baselines.random_reviews(replies, task, seed, count)
        answers = baselines.pasted(replies, task, reviews)
    else:
        reviews = baselines.random_reviews(replies, task, seed, count)
        answers = baselines.dspy(replies, task, reviews, arm.removeprefix("dspy-"), options.dspy_python)
    corrected = {said.item.topic for said in reviews if not said.good}
    return {
        "right": list(map(task.is_right, task.test, answers)),
        "unrelated": [item.topic not in corrected for item in task.test],
        "calls": replies.calls - len(task.test),
        "answers": answers,
        "prompt": prompt,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dspy-python", help="an interpreter that has DSPy; without it those arms are left")
    parser.add_argument(
        "--tasks", nargs="*", choices=list(TASKS), default=list(TASKS), help="none: only report"
    )
    parser.add_argument(
        "--minutes", type=float, default=float("inf"), help="stop after this long, with code 3"
    )
    options = parser.parse_args()
    deadline = time.monotonic() + options.minutes * 60
    options.folder.mkdir(parents=True, exist_ok=True)
    path = options.folder / "results.jsonl"
    results = list(map(json.loads, path.read_text(encoding="utf-8").splitlines())) if path.exists() else []

    replies = None
    for name, seed, arm, count in schedule(options.tasks):
        key = {"task": name, "seed": seed, "arm": arm, "reviews": count}
        if any(key.items() <= row.items() for row in results) or ("dspy" in arm and not options.dspy_python):
            continue
        replies = replies or Replies(options.folder / "replies.jsonl", deadline)
        results.append(key | run_arm(replies, TASKS[name](), seed, arm, count, options))
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(results[-1]), file=file)
        print(key, f"{sum(results[-1]['right'])} of {tasks.TEST} right", flush=True)

    if results:
        answers = figures.outcomes(results)
        with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3):
            print(figures.table(answers), figures.goal(answers), sep="\n")
        figures.plot(figures.table(answers)).write_html(options.folder / "learning.html")


if __name__ == "__main__":
    main()
