"""What a run pinned, and whether two runs can be compared."""

from itertools import pairwise, starmap
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from agentlab.evaluation.policy import Policy
from agentlab.evaluation.results import RunInfo
from agentlab.evaluation.run import Run
from agentlab.evaluation.score import Metric
from agentlab.memory.similarity import similarity
from agentlab.records.payload import to_text
from agentlab.records.span import utc

_DEMANDS = attrgetter(
    *("question", "expected", "alternatives", "history", "facts", "faults"),
    *("required_tools", "forbidden_tools", "tool_order", "tool_arguments"),
)


class Match(NamedTuple):
    """How far two runs were measured in the same way.

    Attributes:
        scorers: The names of the scorers that are the same in both.
        passing: Whether "passed" means the same in both.
        differences: A sentence for each thing that does not match.
    """

    scorers: set[str]
    passing: bool
    environment: bool
    differences: list[str]


def metrics(run: Run) -> dict[str, Metric]:
    run.records  # noqa: B018 (reading the results settles each scorer's kind)
    return {metric.name: metric for metric in run.info.metrics}


def pinned(run: Run) -> dict[str, str]:
    """What the run pinned and recorded, as text."""
    info = run.info
    return {
        "Run": info.name,
        "Run id": info.run_id,
        "Started": f"{utc(info.created_ns):%Y-%m-%d %H:%M} UTC",
        "Agent": _numbered(info.agent, info.agent_version)
        or ("loaded results" if info.origin == "loaded" else ""),
        "Dataset": _dataset(info),
        "Trials": str(info.trials),
        **{f"Scorer {metric.name}": metric.version for metric in info.metrics},
        "Policy": _policy(run),
        "Environment": _environment(info),
        **info.recorded,
    }


def match(baseline: Run, candidate: Run, labels: tuple[str, str]) -> Match:
    before, after = metrics(baseline), metrics(candidate)
    same = {name for name in before.keys() & after.keys() if _same(before[name], after[name])}
    notes = [
        f"{label} is {run.state}, with {len(run.records):,} of {run.info.total:,} results."
        for label, run in zip(labels, (baseline, candidate), strict=True)
        if run.state != "finished"
    ]

    def differs(what: str, first: str, second: str, consequence: str = "") -> None:
        notes.append(f"The {what} differs: {first} in {labels[0]}, {second} in {labels[1]}.{consequence}")

    if _dataset(baseline.info) != _dataset(candidate.info):
        differs("dataset", _dataset(baseline.info), _dataset(candidate.info))
    counts = False
    for name in [name for name in before | after if name not in same]:
        sides = [side.get(name) for side in (before, after)]
        counts |= any(metric and (metric.pass_fail or metric.range or not metric.kind) for metric in sides)
        stale = baseline if name in after else candidate
        mend = f" It gets no verdict; to mend that, call lab.get_run({stale.run_id!r}).rescore([{name}])."
        first, second = (f"version {m.version} ({m.kind or 'no values'})" if m else "absent" for m in sides)
        differs(f"scorer {name!r}", first, second, mend)
    policies = _policy(baseline), _policy(candidate)
    same_policy = _rules(baseline.info.policy, before, same) == _rules(candidate.info.policy, after, same)
    if not same_policy:
        call = f"lab.get_run({baseline.run_id!r}).rescore(policy=...)"
        mend = f" Cases passed gets no verdict; to mend that, call {call}."
        differs("pass policy", *policies, mend)
    same_place = baseline.info.environment == candidate.info.environment
    if not same_place:
        why = " A change could come from that, so there is no verdict; evaluate both in one environment."
        differs("environment", _environment(baseline.info), _environment(candidate.info), why)
    return Match(same, same_policy and not counts, same_place, notes)


def rewritten(baseline: Run, candidate: Run) -> set[str]:
    """The cases that kept their id, but ask or expect something else."""
    ran_here = baseline.info.origin == candidate.info.origin == "agent"
    if ran_here and baseline.info.cases_digest == candidate.info.cases_digest:
        return set()
    before = {result.case.case_id: result.case for result in baseline.records}
    pairs = [(before[r.case.case_id], r.case) for r in candidate.records if r.case.case_id in before]
    if ran_here:
        return {old.case_id for old, new in pairs if _DEMANDS(old) != _DEMANDS(new)}
    # In results made elsewhere, a simulated user words the same task anew each time.
    questions = {
        old.case_id: (old.question, new.question) for old, new in pairs if old.question and new.question
    }
    if _unrelated(list(questions.values())[:100]):
        return {old.case_id for old, _ in pairs}
    return {
        old.case_id for old, new in pairs if old.expected and new.expected and old.expected != new.expected
    }


def _unrelated(pairs: list[tuple[str, str]]) -> bool:
    """Whether ids match only by accident, as when two benchmarks both number their tasks from 0.

    Two wordings of one task are at least as alike as two different tasks of one run.
    """
    if len(pairs) < 10 or all(old == new for old, new in pairs):
        return False
    across = fmean(starmap(similarity, pairs))
    within = min(fmean(starmap(similarity, pairwise(side))) for side in zip(*pairs, strict=True))
    return across < 0.8 * within


def _same(first: Metric, second: Metric) -> bool:
    kinds = {first.kind, second.kind} - {None}
    fields = attrgetter("version", "range", "pass_mark")
    return len(kinds) < 2 and fields(first) == fields(second)


def _rules(policy: Policy, known: dict[str, Metric], shared: set[str]) -> object:
    vetoes = shared.intersection(policy.vetoes_among(list(known.values())))
    return policy.threshold, vetoes, {name: policy.weights.get(name, 1) for name in shared}


def _numbered(name: str | None, number: int | None) -> str | None:
    return name and (name if number is None else f"{name}, version {number}")


def _dataset(info: RunInfo) -> str:
    return _numbered(info.dataset, info.dataset_version) or "unnamed cases"


def _environment(info: RunInfo) -> str:
    return ", ".join(f"{key}={to_text(value)}" for key, value in info.environment.items()) or "none given"


def _policy(run: Run) -> str:
    policy = run.info.policy
    parts = [
        "every scorer must pass" if policy.threshold is None else f"overall score of {policy.threshold:g}"
    ]
    parts += [f"{name} weighs {weight:g}" for name, weight in policy.weights.items()]
    return ", ".join(
        parts + [f"{name} is a veto" for name in policy.vetoes_among(list(metrics(run).values()))]
    )
