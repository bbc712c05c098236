"""How much an agent on the embedded model learns from 16 and 32 reviews, beside pasted feedback and DSPy.

    python -m tests.benchmarks.learning FOLDER --dspy-python PATH/TO/VENV/bin/python

It takes hours on two cores. Replies and results are kept in FOLDER, so it can be stopped and run again.
Several processes may share FOLDER. The plot is written to FOLDER/results.html.
"""

import argparse
import json
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from tests.benchmarks.learning import baselines, figures, tasks
from tests.benchmarks.learning.house import house
from tests.benchmarks.learning.replies import Replies
from tests.benchmarks.learning.tuned import tuned

TASKS = {"banking": tasks.banking, "house": house, "crosswoz": tasks.crosswoz}
DEVELOPMENT = {"banking-development": lambda: tasks.banking(development=True)}
ARMS = ["agentlab", "pasted", "dspy-few-shot", "dspy-gepa"]
SMOKE_QUESTIONS = 2
GEPA_BUDGET = 200  # scored answers


def schedule(names, seeds, few, many):
    for seed in seeds:
        for name in names:
            yield name, 0, "untuned", 0
            yield from ((name, seed, arm, count) for arm in ARMS[:-1] for count in (few, many))
        if seed == 1 and "banking" in names:
            yield "banking", seed, "dspy-gepa", many


def run_arm(replies, task, seed, arm, count, options):
    replies.calls, prompt = 0, None
    if arm == "untuned":
        reviews, answers = [], baselines.untuned(replies, task)
    elif arm == "agentlab":
        reviews, answers, prompt = tuned(replies, task, seed, count, options.folder / f"{task.name}-{seed}")
    elif arm == "pasted":
        reviews = baselines.random_reviews(replies, task, seed, count)
        answers = baselines.pasted(replies, task, reviews)
    else:
        reviews = baselines.random_reviews(replies, task, seed, count)
        budget = 4 if options.smoke else GEPA_BUDGET
        answers = baselines.dspy(
            replies, task, reviews, arm.removeprefix("dspy-"), budget, options.dspy_python
        )
    corrected = {said.item.topic for said in reviews if not said.good}
    return {
        "right": list(map(task.is_right, task.test, answers, strict=True)),
        "unrelated": [item.topic not in corrected for item in task.test],
        "calls": replies.calls - len(task.test),
        "answers": answers,
        "prompt": prompt,
    }


def finished(path):
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dspy-python", help="an interpreter that has DSPy; without it those arms are left")
    names = [*TASKS, *DEVELOPMENT]
    parser.add_argument("--tasks", nargs="*", choices=names, default=list(TASKS), help="none: only report")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--smoke", action="store_true", help="run every arm on next to nothing, as a check")
    parser.add_argument(
        "--minutes", type=float, default=float("inf"), help="stop after this long, with code 3"
    )
    options = parser.parse_args()
    deadline = time.monotonic() + options.minutes * 60
    options.folder.mkdir(parents=True, exist_ok=True)
    few, many = (1, 2) if options.smoke else (16, 32)
    path = options.folder / ("smoke.jsonl" if options.smoke else "results.jsonl")
    arms = [arm for arm in ("untuned", *options.arms) if options.dspy_python or "dspy" not in arm]

    replies = None
    for name, seed, arm, count in schedule(options.tasks, options.seeds, few, many):
        key = {"task": name, "seed": seed, "arm": arm, "reviews": count}
        # An arm that another process is running is left to it.
        with suppress(Timeout), FileLock(options.folder / f"{name}-{seed}-{arm}.lock", timeout=0):
            if arm not in arms or any(key.items() <= row.items() for row in finished(path)):
                continue
            replies = replies or Replies(options.folder / "replies.jsonl", deadline)
            task = (TASKS | DEVELOPMENT)[name]()
            task.test = task.test[: SMOKE_QUESTIONS if options.smoke else None]
            result = key | run_arm(replies, task, seed, arm, count, options)
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps(result), file=file)
            print(key, f"{sum(result['right'])} of {len(task.test)} right", flush=True)

    if results := finished(path):
        answers = figures.outcomes(results)
        with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3):
            print(figures.table(answers), figures.goal(answers, few, many), sep="\n")
        figures.plot(figures.table(answers)).write_html(
            path.with_suffix(".html"), config={"displayModeBar": False}
        )


if __name__ == "__main__":
    main()
