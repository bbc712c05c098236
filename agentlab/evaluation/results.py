"""What is stored of a run: what it pinned, and one result for each case and trial."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from agentlab.evaluation.case import Case
from agentlab.evaluation.policy import Policy
from agentlab.evaluation.score import Metric, Score
from agentlab.records.assessment import new_id
from agentlab.records.trace import Trace


class Result(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One answer to one case, and its scores.

    Attributes:
        trial: Counted from 0.
        position: The place of the case in its set.
        error: Why the agent gave no answer: a crash, a timeout or a lost worker.
        files: The files that the agent produced: each one's name and the digest of its content.
        masked: Whether the stored answer, case or files differ from those that were scored, for privacy.
    """

    case: Case
    trial: int = 0
    position: int = 0
    trace_id: str
    answer: str | None = None
    error: str | None = None
    scores: dict[str, Score] = {}
    duration_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    session_id: str | None = None
    files: list[tuple[str, str]] = []
    masked: bool = False

    @property
    def key(self) -> tuple[str, int]:
        return self.case.case_id, self.trial


class RunInfo(msgspec.Struct, kw_only=True):
    """A run's labels, and everything that it pinned.

    Attributes:
        version: The tag that `compare` finds it by.
        origin: Whether an agent ran, results were loaded, or stored traces were scored.
        parent_id: The run whose answers this one scored again.
        agent: The name given in `lab.agent`; None for a plain callable.
        agent_version: The number of the agent's version; None for an unsaved candidate.
        agent_digest: A hash of the agent's configuration, where it has one.
        dataset: None if the cases were not a named dataset.
        cases_digest: A hash of the cases that ran, expected answers included.
        case_files: Where those cases are stored, for resuming. A private lab stores only a dataset's.
        total: The results that the finished run has: cases times trials.
        environment: The user's `label` and settings. Runs compare only where these are equal.
        recorded: The commit and library versions. They never make runs incomparable.
        taught: The ids of the cases that the agent had been taught on, paraphrases included.
        totals: `Run.totals` when the run last stopped, so that a list of runs reads no results.
        summary: The rows of `Run.summary` at that time.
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
    totals: dict[str, Any] = {}
    summary: list[dict[str, Any]] = []


def number_trials(results: Sequence[Result]) -> int:
    """Give each result of a case its own trial number, and return the most trials that a case has."""
    cases: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        cases[result.case.case_id].append(result)
    for position, trials in enumerate(cases.values()):
        last = max(result.trial for result in trials)
        taken = set()
        for result in trials:
            if result.trial in taken:
                result.trial = last = last + 1
            taken.add(result.trial)
            result.position = position
    return max(map(len, cases.values()))


def measures(trace: Trace) -> dict[str, Any]:
    """The fields of a result that come from its trace."""
    names = ("trace_id", "duration_ms", "input_tokens", "output_tokens", "cost", "session_id")
    return {name: getattr(trace, name) for name in names}
