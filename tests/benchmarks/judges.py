"""Balanced accuracy of three judges on the embedded model, beside MLflow's built-in judges.

    python -m tests.benchmarks.judges FOLDER --mlflow-python PATH/TO/VENV/bin/python

It takes about an hour on two idle cores. Every reply is kept in FOLDER, so it can be stopped and run again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import agentlab as al
from tests.benchmarks.judge_rows import TASKS, split

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
UNFINISHED = 3


def kept(path):
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {row["id"]: row for row in map(json.loads, lines)}


def ask_mlflow(folder, model, python, deadline):
    path = folder / "mlflow.jsonl"
    done = kept(path)
    rows = [row for task in TASKS for row in split(task).reported if row["id"] not in done]
    command = [python, "-P", Path(__file__).with_name("judge_mlflow.py"), "embedded"]
    env = os.environ | OFFLINE | {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": model.api_key}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, cwd=folder, **pipes) as peer:
        for row in rows:
            if time.monotonic() > deadline:
                sys.exit(UNFINISHED)
            print(json.dumps(row), file=peer.stdin, flush=True)
            reply = json.loads(peer.stdout.readline())
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps({"id": row["id"], **reply}), file=file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mlflow-python", help="an interpreter that has MLflow; without it that arm is left")
    parser.add_argument(
        "--minutes", type=float, default=float("inf"), help="stop after this long, with code 3"
    )
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + options.minutes * 60
    ask_mlflow(options.folder, al.Model.local(), options.mlflow_python, deadline)


if __name__ == "__main__":
    main()
