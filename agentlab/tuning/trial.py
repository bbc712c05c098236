"""Trying a candidate beside the current version."""

import random
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from agentlab.agents import Agent, AgentConfig
from agentlab.analysis.comparison import Comparison
from agentlab.analysis.contrast import Row, judged
from agentlab.analysis.shown import Shown
from agentlab.errors import NotFoundError
from agentlab.evaluation import Policy, Run, Scorer
from agentlab.evaluation.case import Case
from agentlab.evaluation.dataset import Dataset
from agentlab.evaluation.runs import get_run
from agentlab.evaluation.starting import evaluate
from agentlab.fingerprint import digest
from agentlab.reports.blocks import Block, Tone, Verdict
from agentlab.tuning.plan import Plan
from agentlab.tuning.records import Ledger, Review

UNSEEN, APPROVED = 50, 25
"""The most cases of each kind in a trial, unless more than that are reserved."""
ENOUGH = 20

Finding = Literal["better", "unclear", "too_few", "worse", "vetoed", "unscored"]
_TONES: dict[Finding, Tone] = {"better": "good", "unclear": "plain", "too_few": "warn"}
_LABELS = ("current", "new")


class Trial(Shown):
    """How the new version did beside the current one.

    Attributes:
        comparison: As from `lab.compare`, with the cases marked good under `taught`. None without cases.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.comparison = Comparison(runs, _LABELS) if runs else None

    @property
    def verdict(self) -> Finding:
        return self._finding[0]

    @property
    def message(self) -> str:
        return self._finding[1]

    @property
    def refused(self) -> bool:
        """Whether the update is refused unless someone insists."""
        return self.verdict not in _TONES

    @cached_property
    def vetoes(self) -> dict[str, list[str]]:
        """By case id, the vetoes that the new version breaks and the current one does not."""
        if self.comparison is None:
            return {}
        before, after = (dict(run.outcomes.select("case_id", "vetoed").iter_rows()) for run in self._runs)
        return {
            key: new for key, names in after.items() if (new := [n for n in names if n not in before[key]])
        }

    @property
    def _runs(self) -> list[Run]:
        return [self.comparison.baseline, *self.comparison.candidates] if self.comparison else []

    @cached_property
    def _finding(self) -> tuple[Finding, str]:
        comparison = self.comparison
        if comparison is None:
            return "too_few", "Too few cases to tell: every pair supplied feedback, and none is marked good."
        if self.vetoes:
            names = ", ".join(sorted({name for names in self.vetoes.values() for name in names}))
            return "vetoed", f"The new version breaks a veto ({names}) on {_cases(len(self.vetoes))}."
        pair = comparison.contrast()
        groups = {
            "unseen cases": comparison.rows,
            "cases marked good": judged(comparison.taught_rows),
            "all cases": judged(
                [pair.test(measure, pair.values(measure)) for measure in comparison.measures]
            ),
        }
        for group, rows in groups.items():
            if worse := next((row for row in rows if row.verdict == "worse"), None):
                return "worse", f"The new version is worse on {group}: {_figures(worse)}."
        if failure := self._failure(groups["all cases"]):
            return "unscored", f"The trial could not be scored. {failure}"
        if better := next((row for row in comparison.rows if row.verdict == "better"), None):
            return "better", f"The new version is better on unseen cases: {_figures(better)}."
        row = next((row for row in comparison.rows if row.change.n), comparison.rows[0])
        figures = f": {_figures(row)}" if row.change.n else ""
        if row.change.n < ENOUGH:
            return (
                "too_few",
                f"Too few unseen cases to tell ({row.change.n}; it takes about {ENOUGH}){figures}.",
            )
        return "unclear", f"No measurable difference on unseen cases{figures}."

    def _failure(self, rows: Sequence[Row]) -> str | None:
        """A check that measured nothing must not pass for one that found no harm."""
        candidate = self._runs[1]
        if all(result.error for result in candidate.records):
            return f"The agent crashed on every case: {candidate.records[0].error}"
        vetoes = candidate.info.policy.vetoes_among(candidate.info.metrics)
        for row in rows:
            name = row.measure.name
            scores = [r.scores[name] for run in self._runs[::-1] for r in run.records if name in r.scores]
            own = any(r.scores[name].error for r in candidate.records if name in r.scores)
            if row.measure.scorer and (row.errors > row.change.n or (own and name in vetoes)):
                return f"{name!r} failed: {next(score.error for score in scores if score.error)}"
        return (
            None
            if any(row.change.n for row in rows if row.measure.scorer)
            else "No scorer applies to these cases."
        )

    def _blocks(self) -> list[Block]:
        found: list[Block] = [Verdict(self.message, tone=_TONES.get(self.verdict, "bad"))]
        details = self.comparison._blocks() if self.comparison else []
        return found + [block for block in details if not isinstance(block, Verdict)]


def trial_cases(
    dataset: Dataset, plan: Plan, standing: Sequence[Review], reserved: Collection[str]
) -> list[Case]:
    """Reserved and other cases that supplied no feedback, and those last marked good."""
    taught = {*plan.before.taught_cases, *plan.after.taught_cases}
    taught |= {dataset[key].cluster for key in taught if key in dataset} | {r.case.cluster for r in standing}
    unseen = [case for case in dataset if case.case_id not in taught and case.cluster not in taught]
    kept = [case for case in unseen if case.cluster in reserved][: 2 * UNSEEN]
    others = [case for case in unseen if case.cluster not in reserved]
    random.Random(0).shuffle(others)
    others.sort(key=lambda case: case.expected is None)
    newest = {review.case_id: review for review in standing}
    good = [review for review in newest.values() if review.verdict == "good"][-APPROVED:]
    return [*kept, *others[: max(UNSEEN - len(kept), 0)], *(_approved(dataset, review) for review in good)]


def _approved(dataset: Dataset, review: Review) -> Case:
    """The case, with the approved answer as right as the expected one."""
    case = review.case
    if case.case_id in dataset:
        case = dataset[case.case_id]
    expected, *alternatives = dict.fromkeys([*case.answers, review.answer or ""])
    return replace(case, expected=expected, alternatives=alternatives)


def run_trial(
    ledger: Ledger,
    agent: Agent,
    plan: Plan,
    cases: list[Case],
    scorers: Sequence[Scorer],
    policy: Policy | None,
) -> Trial:
    """A side that has run with these cases and scorers is not run again, apart from what failed in it."""
    store = ledger.store

    def side(label: str, config: AgentConfig) -> Run:
        key = digest([config.digest, cases, [(s.name, s.version) for s in scorers], policy])
        tried = agent.trying(config)
        try:
            run = get_run(store, ledger.trials.get(key) or key)
        except NotFoundError:
            name = f"{agent.name} trial: {label}"
            run = evaluate(store, tried, cases, scorers, name=name, policy=policy, resume=True)
            ledger.trials.put(key, run.run_id)
            return run
        failed = run.state != "finished" or run.totals["crashes"] or run.summary["errors"].sum()
        return run.retry(tried, scorers) if failed else run

    return Trial(
        [side(*each) for each in zip(_LABELS, (plan.before, plan.after), strict=True)] if cases else []
    )


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"


def _figures(row: Row) -> str:
    form = ".3g" if row.measure.graded else ".0%"
    moved = "" if row.fixed is None else f", {row.fixed} fixed and {row.broken} broken"
    return (
        f"{row.measure.name} {row.baseline:{form}} → {row.candidate:{form}} on {_cases(row.change.n)}{moved}"
    )
