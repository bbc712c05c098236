"""The files that come with the demo, and a lab filled from them."""

import os
from pathlib import Path

import msgspec

from agentlab.agents import AgentConfig
from agentlab.agents.versions import Versions
from agentlab.demo.checks import scorers
from agentlab.lab import Lab


def bundled(folder: str) -> Path:
    """`datasets` or `notebooks`: beside this file in a wheel, and at the top of a checkout."""
    here = Path(__file__).parent
    return here / folder if (here / folder).is_dir() else here.parents[1] / folder


def questions() -> Path:
    """The storage assistant's Q&A file."""
    return bundled("datasets") / "storage_questions.csv"


def lab(path: str | os.PathLike[str] = "demo-lab") -> Lab:
    """A lab with the dataset `storage`, the recorded traces, and scored runs tagged `v1` and `v2`.

    It needs no model and no network. What a folder already holds is kept.
    """
    filled = Lab(path)
    cases = filled.dataset("storage", questions())
    stored = (bundled("datasets") / "storage_agents.json").read_bytes()
    scored = set(filled.runs().filter(state="finished")["name"])
    for tag, config in msgspec.json.decode(stored, type=dict[str, AgentConfig]).items():
        if (name := f"recorded {tag}") not in scored:
            versions = Versions(filled.store, config.name)
            versions.tag(versions.put(config, "Recorded on the embedded model"), tag)
            filled.load(bundled("datasets") / f"storage_{tag}.jsonl")
            recorded = f"version = '{tag}' and source = 'record.py'"
            filled.evaluate_traces(recorded, scorers(), cases=cases, name=name)
    return filled
