"""A lab written at format 1 opens whole. The fixture is never written again: a later format migrates it."""

import json
import zipfile
from pathlib import Path

import pytest

import agentlab as al

FIXTURE = Path(__file__).with_name("format-1.zip")
FRAMES = (
    *("traces", "spans", "assessments", "sessions", "datasets", "runs", "agents", "scorers", "failures"),
    *("tasks", "contexts", "tool_calls", "decisions", "validations", "rejections"),
)


def contents(lab):
    """Everything that a user can read from the lab, as lists of rows."""
    frames = {name: getattr(lab, name)() for name in FRAMES}
    for run_id in frames["runs"]["run_id"]:
        frames[f"results {run_id}"] = lab.get_run(run_id).results
        frames[f"scores {run_id}"] = lab.get_run(run_id).scores
    frames["cases"] = lab.dataset("faq").frame
    rows = {name: frame.to_dicts() for name, frame in frames.items()}
    rows["history"] = [{"value": a.value, "deleted": a.deleted} for a in lab.store.assessments.history()]
    rows["media"] = [{"inputs": lab.store.files.restore(lab.get_trace("image").root.inputs_json)}]
    return json.loads(json.dumps(rows, default=str))


@pytest.fixture
def folder(tmp_path):
    with zipfile.ZipFile(FIXTURE) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_everything_reads_as_it_did(folder):
    with al.Lab(folder / "lab", read_only=True) as lab:
        now = contents(lab)
    for name, rows in json.loads((folder / "contents.json").read_text("utf-8")).items():
        assert rows, name
        assert [{column: row[column] for column in rows[0]} for row in now[name]] == rows, name


def test_work_goes_on_where_it_was_left(folder):
    with al.Lab(folder / "lab") as lab:
        agent = lab.agent(
            "desk", lambda question, agent_config: agent_config.prompt, instructions="Be brief."
        )
        assert "Name the form RF-12." in agent("How do I get a refund?")
        tuning = lab.tune(agent)
        assert tuning.reviews()["reason"].to_list() == ["It needs the form."]
        assert tuning.guidelines()["state"].to_list() == ["accepted"]
        tuning.rollback()
        tuning.close()
        assert "RF-12" not in agent.config.prompt
        assert lab.compare("v1", "v2").summary["fixed"].to_list() == [2]
        with lab.record(), al.span("call", kind="llm") as span:
            span.set_usage(model="own", input_tokens=1_000_000, output_tokens=0)
        assert lab.get_trace(span.trace_id).cost == 2
