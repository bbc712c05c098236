"""Record both versions of the demo's storage assistant on the embedded model.

    python datasets/record.py WORK_FOLDER

Answers are kept in a lab in WORK_FOLDER, so an interrupted recording goes on where it stopped.
"""

import argparse
import re
import time
from pathlib import Path

import msgspec

import agentlab as al
from agentlab.demo.storage import storage_agent

HERE = Path(__file__).parent


def record(lab: al.Lab, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    model = al.Model.local(max_tokens=120)
    cases = lab.dataset("storage", HERE / "storage_questions.csv")
    configs = {}
    for version in ("v2", "v1"):
        agent = storage_agent(lab, model, version)
        configs[version] = agent.tag(version)
        done = set(lab.traces(f"version = '{version}' and state = 'OK'")["request"])
        for case in (case for case in cases if case.question not in done):
            if time.monotonic() > deadline:
                raise SystemExit("Out of time; run it again to go on.")
            with lab.record(tags={**case.tags, "case_id": case.case_id}):
                print(version, case.case_id, repr(agent(case.question, case.history)), flush=True)
    # Stack traces name the folder of this checkout.
    privacy = al.Privacy(personal=False, patterns=[re.escape(str(HERE.resolve().parent))])
    for version in configs:
        where = f"version = '{version}' and state = 'OK'"
        lab.export(HERE / f"storage_{version}.jsonl", format="mlflow", where=where, privacy=privacy)
    (HERE / "storage_agents.json").write_bytes(
        msgspec.json.format(msgspec.json.encode(dict(sorted(configs.items())))) + b"\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after about this long")
    options = parser.parse_args()
    record(al.Lab(options.folder), options.minutes * 60)
