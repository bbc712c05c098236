"""What is stored of a run: what it pinned, and one result for each case and trial."""

import time
from typing import Any, Literal

import msgspec

from agentlab.evaluation.case import Case
from agentlab.evaluation.policy import Policy
from agentlab.evaluation.score import Metric, Score
from agentlab.records.assessment import new_id


class Result(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One answer to one case, and its scores.

    Attributes:
        trial: Counted from 0.
        error: Why the agent gave no answer: a crash, a timeout or a lost worker.
        files: The files that the agent produced, each name with the digest of its content.
    """

    case: Case
    trial: int = 0
    trace_id: str
    answer: str | None = None
    error: str | None = None
    scores: dict[str, Score] = {}
    duration_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    session_id: str | None = None
    files: dict[str, str] = {}

    @property
    def key(self) -> tuple[str, int]:
        return self.case.case_id, self.trial


class RunInfo(msgspec.Struct, kw_only=True):
    """A run's labels, and everything that it pinned.

    Attributes:
        version: The tag that `compare` finds it by.
        origin: Whether an agent ran, results were loaded, or stored traces were scored.
        parent_id: The run whose answers this one scored again.
        agent_version: The number of the agent's version; None for a plain callable or an unsaved candidate.
        agent_digest: A hash of the agent's configuration, where it has one.
        dataset: None if the cases were not a named dataset.
        cases_digest: A hash of the cases that ran, expected answers included.
        case_files: Where those cases are stored, for resuming.
        total: The results that the finished run has: cases times trials.
        environment: The user's `label` and settings. Runs compare only where these are equal.
        recorded: The commit and library versions. They never make runs incomparable.
        taught: The ids of the cases that the agent had been taught on, paraphrases included.
    """

    run_id: str = msgspec.field(default_factory=new_id)
    name: str
    version: str | None = None
    state: Literal["running", "interrupted", "finished"] = "running"
    origin: Literal["agent", "loaded", "traces"] = "agent"
    parent_id: str | None = None
    created_ns: int = msgspec.field(default_factory=time.time_ns)
    color: str | None = None
    agent: str | None = None
    agent_version: int | None = None
    agent_digest: str | None = None
    dataset: str | None = None
    dataset_version: int | None = None
    cases_digest: str | None = None
    case_files: list[str] = []
    trials: int = 1
    total: int = 0
    metrics: list[Metric] = []
    policy: Policy = msgspec.field(default_factory=Policy)
    environment: dict[str, Any] = {}
    recorded: dict[str, str] = {}
    taught: list[str] = []
