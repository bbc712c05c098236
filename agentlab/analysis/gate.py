"""A release check that fails unless the run gives grounds to pass."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from agentlab import stats
from agentlab.analysis import measures, numbers, pins
from agentlab.analysis.comparison import Comparison, label
from agentlab.analysis.measures import OVERALL, PASSED
from agentlab.analysis.shown import Shown
from agentlab.errors import AgentlabError, InputError
from agentlab.evaluation.policy import DEFAULT_VETOES
from agentlab.evaluation.results import RunInfo
from agentlab.evaluation.run import Run
from agentlab.evaluation.runs import list_runs, resolve_runs
from agentlab.store import Store
lazy from agentlab.reports.blocks import Badge, Block, Table, Verdict

_ROUNDING = 1e-9


class Check(NamedTuple):
    """One condition of a gate, and what was found."""

    name: str
    passed: bool
    detail: str


class Gate(Shown):
    """The checks of a gate. True only if all of them passed."""

    def __init__(self, run: Run, checks: Sequence[Check]) -> None:
        self.run, self.checks = run, list(checks)
        self.reasons = [f"{check.name}: {check.detail}" for check in self.checks if not check.passed]
        self.passed = not self.reasons

    def __bool__(self) -> bool:
        return self.passed

    def _blocks(self) -> list[Block]:
        headline = f"{label(self.run)} {'passes' if self else 'fails'} the gate"
        marks = {True: Badge("pass", "good"), False: Badge("FAIL", "bad")}
        return [
            Verdict(headline, f"Checked the run {self.run.name!r}.", "good" if self else "bad"),
            Table(["", "Check", "Finding"], [[marks[c.passed], c.name, c.detail] for c in self.checks]),
        ]


class GateError(AgentlabError, AssertionError):
    """A run that failed its gate. `gate` holds every check."""

    def __init__(self, gate: Gate) -> None:
        super().__init__("\n- ".join([f"{label(gate.run)} fails the gate:", *gate.reasons]))
        self.gate = gate


def gate(
    store: Store,
    version: Run | str,
    *,
    baseline: Run | str | None = None,
    min_pass_rate: float | None = None,
    margin: float = 0.0,
    vetoes: Sequence[str] = (),
    confident: bool = False,
    agent: str | None = None,
    dataset: str | None = None,
) -> Gate:
    """Check a run, and raise `GateError` unless it passes. See `Lab.gate`."""
    for name, share in (("min_pass_rate", min_pass_rate), ("margin", margin)):
        if share is not None and not (isinstance(share, int | float) and 0 <= share <= 1):
            raise InputError(f"`{name}` is {share!r}; give a share from 0 to 1, such as 0.05 for 5%.")
    if margin and baseline is None:
        raise InputError("A `margin` needs a `baseline` to be measured from.")
    runs = resolve_runs(
        store, [version] if baseline is None else [baseline, version], agent=agent, dataset=dataset
    )
    run = runs[-1]
    checks = [*_completeness(run, by_tag=version == run.version)]
    if min_pass_rate is not None or baseline is None:
        checks.append(_pass_rate(run, 1.0 if min_pass_rate is None else min_pass_rate, confident))
    checks += [_veto(run, name) for name in _vetoes(run, [vetoes] if isinstance(vetoes, str) else vetoes)]
    if baseline is not None:
        checks += _not_worse(Comparison(runs), margin, confident)
    result = Gate(run, checks)
    if not result:
        raise GateError(result)
    return result


def _completeness(run: Run, *, by_tag: bool) -> Iterator[Check]:
    info = run.info
    if run.state != "finished" or len(run.records) < info.total:
        mend = "the rest were purged, so evaluate again" if run.state == "finished" else "resume it"
        yield Check("Complete run", False, f"it has {len(run.records):,} of {info.total:,} results; {mend}")
    # The tag means its newest finished run, which must not stand in for a later one that broke off, nor for
    # an earlier one on more of the same cases.
    for other in list_runs(run.store) if by_tag else ():
        alike = (other.version, other.agent, other.dataset) == (info.version, info.agent, info.dataset)
        same_cases = info.dataset_version is not None and other.dataset_version == info.dataset_version
        if alike and other.created_ns > info.created_ns and other.state != "finished":
            yield Check(
                "Newest run", False, f"the later run {other.name!r} is {other.state}; resume or delete it"
            )
        elif alike and same_cases and _size(other) > _size(info):
            sizes = (
                f"the newest run has {_size(info):,} cases, and the run {other.run_id} has {_size(other):,}"
            )
            yield Check("All cases", False, f"{sizes}; give the id of the one to check")
    yield from (
        Check(f"Scorer {row['scorer']}", False, f"it scored nothing: {_why_unscored(run, row['scorer'])}")
        for row in run.summary.iter_rows(named=True)
        if row["errors"] and not row["n"]
    )


def _size(info: RunInfo) -> int:
    return int(info.totals.get("cases", 0))


def _worst_case(run: Run) -> pl.DataFrame:
    """Each case's share of passes, where a trial that a scorer's error left undecided counts as failed."""
    unscored = pl.col("trace_id").is_in(run.scores.drop_nulls("error")["trace_id"].implode())
    passed = pl.col("passed").fill_null(pl.when(unscored).then(False))
    counted = run.outcomes.with_columns(counted=passed).drop_nulls("counted")
    return counted.group_by("case_id", maintain_order=True).agg(
        pl.first("cluster", "taught"), worst=pl.mean("counted"), undecided=pl.col("passed").null_count()
    )


def _pass_rate(run: Run, least: float, confident: bool) -> Check:
    cases = _worst_case(run)
    rate = stats.mean_interval(cases["worst"].to_numpy(), clusters=measures.clusters(cases), bounds=(0, 1))
    if rate.value is None or rate.low is None or not run.outcomes["passed"].count():
        return Check("Pass rate", False, "no case has a verdict; evaluate with a scorer that passes or fails")
    detail = (
        f"{numbers.percent(rate.value)} of {numbers.count(rate.n, 'case')} passed "
        f"({numbers.span(rate.low, rate.high)}); the minimum is {numbers.percent(least)}"
    )
    if confident:
        detail += ", for the lower end"
    if undecided := cases["undecided"].sum():
        detail += f"; {undecided:,} that a scorer failed to score count as failed"
    if skipped := run.totals["cases"] - rate.n:
        detail += f"; no scorer applies to {skipped:,} more"
    return Check("Pass rate", (rate.low if confident else rate.value) >= least - _ROUNDING, detail)


def _vetoes(run: Run, extra: Sequence[str]) -> list[str]:
    named, known = run.info.policy.vetoes, pins.metrics(run)
    # A veto that never gave a value has no kind yet, and is the very one to check.
    defaults = [
        name for name in DEFAULT_VETOES if name in known and (known[name].pass_fail or not known[name].kind)
    ]
    return list(dict.fromkeys([*(defaults if named is None else named), *extra]))


def _veto(run: Run, name: str) -> Check:
    title, known = f"Veto {name}", pins.metrics(run)
    if name not in known:
        return Check(title, False, f"the run has no such scorer; it has {list(known)}")
    scores = run.scores.filter(pl.col("scorer") == name)
    failed = scores.filter(~pl.col("passed"))["case_id"].unique(maintain_order=True)
    if failed.len():
        examples = ", ".join(failed.head(5)) + (", …" if failed.len() > 5 else "")
        return Check(title, False, f"it failed on {numbers.count(failed.len(), 'case')} ({examples})")
    if not scores["passed"].count():
        return Check(title, False, f"it gave no verdict: {_why_unscored(run, name)}")
    if scores["error"].count():
        return Check(title, False, f"it could have failed unseen: {_why_unscored(run, name)}")
    return Check(
        title, True, f"it passed {scores['passed'].count():,} of {scores.height:,} answers and failed none"
    )


def _why_unscored(run: Run, name: str) -> str:
    scores = run.scores.filter(pl.col("scorer") == name)
    if (errors := scores["error"].drop_nulls()).len():
        return f"errors on {errors.len():,} of {scores.height:,} answers, such as {errors[0]!r:.200}"
    if scores["value"].count() or scores["label"].count():
        return "it has no pass mark"
    return f"it applied to 0 of {scores.height:,} answers; check its filter and the cases' tags"


def _not_worse(diff: Comparison, margin: float, confident: bool) -> Iterator[Check]:
    pair, title = diff.contrast(), f"Not worse than {diff.labels[0]}"
    if not (pair.match.passing and pair.match.environment) or pair.baseline.state != "finished":
        yield Check(title, False, "the runs cannot be compared. " + " ".join(pair.match.differences))
        return
    # Taught cases can break like any other, but their gains must not hide a loss elsewhere.
    worst = pair.values(PASSED).join(_worst_case(pair.candidate).select("case_id", "worst"), on="case_id")
    after = pl.when("taught").then(pl.min_horizontal("worst", "value")).otherwise("worst")
    row = pair.test(PASSED, worst.with_columns(value_after=after))
    delta, low, high = row.change[:3]
    if delta is None or low is None:
        yield Check(title, False, "no case has a verdict in both runs")
        return
    detail = (
        f"the pass rate went from {numbers.percent(row.baseline)} to {numbers.percent(row.candidate)} on "
        f"{numbers.count(row.change.n, 'case')}, a change of {numbers.signed(delta, numbers.points)} "
        f"({numbers.change_span(low, high)}); the margin is {numbers.points(margin)}"
    )
    detail += ", for the lower end" if confident else ""
    detail += "; gains on cases that it was taught on do not count" if worst["taught"].any() else ""
    detail += f"; {numbers.count(pair.left_out, 'case')} not shared" if pair.left_out else ""
    yield Check(title, (low if confident else delta) >= -margin - _ROUNDING, detail)
    for measure, _, before, now, change, *_, verdict in diff.rows:
        scale = measure.bounds[1] - measure.bounds[0] if measure.bounds else abs(before or 0)
        if (
            measure not in (PASSED, OVERALL)
            and verdict == "worse"
            and (change.delta or 0) < -margin * scale - _ROUNDING
        ):
            show = numbers.number if measure.graded else numbers.percent
            fell = f"it fell from {show(before)} to {show(now)}, beyond chance and the margin"
            yield Check(f"{title} on {measure.name}", False, fell)
