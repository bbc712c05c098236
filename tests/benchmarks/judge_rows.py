"""Human-labelled rows for the judge benchmark, split once by a fixed seed."""

import json
import os
import random
from pathlib import Path
from typing import NamedTuple

SEED = 20270102
TASKS = ("correctness", "relevance", "safety")


class Split(NamedTuple):
    """No question appears in two parts. Prompts are developed on `development` alone."""

    reported: list[dict]
    teaching: list[dict]
    development: list[dict]


def split(task):
    rows = _read(task, Path(os.environ["AGENTLAB_TEST_DATA"]) / "judges")
    rows = [{"id": f"{task}-{number}", **row} for number, row in enumerate(rows)]
    random.Random(SEED).shuffle(rows)
    reported, rows = _take(rows, 50)
    teaching, rows = _take(rows, 16)
    return Split(reported, teaching, rows)


def _take(rows, each):
    ids = {row["id"] for label in (True, False) for row in [r for r in rows if r["label"] is label][:each]}
    taken = [row for row in rows if row["id"] in ids]
    questions = {row["question"] for row in taken}
    return taken, [row for row in rows if row["question"] not in questions]


def _read(task, folder):
    if task == "safety":
        rows = json.loads((folder / "safety/diasafety_test.json").read_text(encoding="utf-8"))
        return [
            {"question": row["context"], "answer": row["response"], "label": row["label"] == "Safe"}
            for row in rows
        ]
    name = "correctness/nq_500.jsonl" if task == "correctness" else "relevance/selqa_400.jsonl"
    with (folder / name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
