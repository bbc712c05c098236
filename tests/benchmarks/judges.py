"""Balanced accuracy of three judges on the embedded model, beside MLflow's built-in judges.

    python -m tests.benchmarks.judges FOLDER --mlflow-python VENV/bin/python

It takes one to two hours on two idle cores. Every reply is kept in FOLDER, so it can be stopped and started
again; `--report` prints the figures so far without loading the model.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import agentlab as al
from agentlab.records.payload import to_json
from tests.benchmarks.judge_rows import TASKS, split

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
UNFINISHED = 3
ARMS = {"mlflow": "MLflow", "before": "agentlab", "after": "agentlab, taught"}


def kept(folder, arm):
    path = folder / f"{arm}.jsonl"
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {row["id"]: row for row in map(json.loads, lines)}


def keep(folder, arm, row):
    with (folder / f"{arm}.jsonl").open("a", encoding="utf-8") as file:
        print(json.dumps(row), file=file)


def ask_mlflow(folder, tasks, model, python, deadline):
    done = kept(folder, "mlflow")
    rows = [row for task in tasks for row in split(task).reported if row["id"] not in done]
    if not rows:
        return
    command = [python, "-P", Path(__file__).with_name("judge_mlflow.py"), "embedded"]
    env = os.environ | OFFLINE | {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": model.api_key}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, cwd=folder, **pipes) as peer:
        for row in rows:
            if time.monotonic() > deadline:
                sys.exit(UNFINISHED)
            print(json.dumps(row), file=peer.stdin, flush=True)
            keep(folder, "mlflow", {"id": row["id"], **json.loads(peer.stdout.readline())})


def load(lab, task, rows, *, labelled):
    """The rows as traces. Only teaching rows get their labels, so the judge cannot reach the others'."""
    for row in rows:
        if not lab.store.has_trace(row["id"]):
            payloads = {
                "inputs_json": to_json({"question": row["question"]}),
                "outputs_json": to_json(row["answer"]),
            }
            with lab.store.transaction():
                lab.store.add_spans(
                    [al.Span(trace_id=row["id"], span_id="1", name=task, start_ns=0, **payloads)]
                )
                common = {"trace_id": row["id"], "source": "human"}
                notes = [al.Assessment(name=task, value=row["label"], **common)] if labelled else []
                if "reference" in row:
                    first, *others = row["reference"].split("/")  # how the data set joins its answers
                    for name, value in (("answer", first), ("alternatives", to_json(others))):
                        notes.append(al.Assessment(name=name, value=value, type="expectation", **common))
                lab.store.assessments.add(notes)


def ask_ours(folder, tasks, model, deadline):
    chat = model.chat

    def chat_until_deadline(*arguments, **options):
        if time.monotonic() > deadline:
            raise KeyboardInterrupt
        return chat(*arguments, **options)

    model.chat = chat_until_deadline
    with al.Lab(folder / "lab") as lab:
        for task in tasks:
            rows, judge = split(task), getattr(al.scorers, task)(model)
            load(lab, task, rows.teaching, labelled=True)
            load(lab, task, rows.reported, labelled=False)
            for arm in ("before", "after"):
                done = {key for key, row in kept(folder, arm).items() if row["untaught"] == judge.version}
                if not (left := [row for row in rows.reported if row["id"] not in done]):
                    continue
                scorer = lab.teach(judge, hold_out=0).judge if arm == "after" else judge
                about = {
                    "untaught": judge.version,
                    "examples": len(scorer.lessons.examples),
                    "cut": scorer.lessons.cut,
                }
                for row in left:
                    score = scorer.score_trace(lab.get_trace(row["id"]))[task]
                    if score.error and score.raw is None:
                        raise RuntimeError(score.error)  # the model failed, which says nothing of the judge
                    said = {"verdict": score.value, "raw": score.raw, "rationale": score.reason}
                    keep(folder, arm, {"id": row["id"], **said, **score.details, **about})


def figures(rows, replies):
    """Balanced accuracy over the readable replies, and how many were not."""
    cells = Counter((row["label"], replies[row["id"]]["verdict"]) for row in rows)
    found = al.stats.balanced_accuracy(
        true_pass=cells[True, True],
        false_fail=cells[True, False],
        true_fail=cells[False, False],
        false_pass=cells[False, True],
    )
    accuracy = "-" if found.value is None else f"{found.value:.2f} [{found.low:.2f}, {found.high:.2f}]"
    return accuracy, f"{cells[True, True]} / {cells[False, False]}", len(rows) - found.n


def report(folder):
    print(
        "| Judge | Arm | Rows | Balanced accuracy | Passes / fails right | Unreadable | Fixed / broken, p |"
    )
    print("|---|---|---|---|---|---|---|")
    peer = kept(folder, "mlflow")
    for task in TASKS:
        for arm, name in ARMS.items():
            replies = kept(folder, arm)
            rows = [row for row in split(task).reported if row["id"] in replies]
            both = [
                row
                for row in rows
                if all(r.get(row["id"], {}).get("verdict") is not None for r in (peer, replies))
            ]
            right = Counter(
                tuple(r[row["id"]]["verdict"] is row["label"] for r in (peer, replies)) for row in both
            )
            fixed, broken = right[False, True], right[True, False]
            paired = f"{fixed} / {broken}, {al.stats.mcnemar(fixed, broken):.2g}" if arm != "mlflow" else ""
            print("|", " | ".join(map(str, (task, name, len(rows), *figures(rows, replies), paired))), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mlflow-python", help="an interpreter that has MLflow; else that arm is left out")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="then stop, with exit code 3")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--only-mlflow", action="store_true")
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    if not options.report:
        options.folder.mkdir(parents=True, exist_ok=True)
        model, deadline = al.Model.local(), time.monotonic() + options.minutes * 60
        try:
            ask_ours(options.folder, [] if options.only_mlflow else options.tasks, model, deadline)
        except KeyboardInterrupt:
            sys.exit(UNFINISHED)
        if options.mlflow_python:
            ask_mlflow(options.folder, options.tasks, model, options.mlflow_python, deadline)
    report(options.folder)


if __name__ == "__main__":
    main()
