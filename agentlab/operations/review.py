"""The weekly review: a period's tasks against those of the period before, and what the owner can do."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import polars as pl

from agentlab.analysis import library
from agentlab.analysis.shown import Shown
from agentlab.analysis.symptoms import check_cause
from agentlab.analysis.trends import Moment, moment
from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation.case import Case
from agentlab.operations import frames, lessons, measures, rejections, tickets
from agentlab.operations.frames import Ledger, Notable
from agentlab.reports.blocks import Block
from agentlab.store import Store
lazy from agentlab import widgets
lazy from agentlab.agents import Agent, AgentConfig
lazy from agentlab.reports.weekly import Pages

_ABOUT = ("task_type", "tenant", "business_object", "agent")
_REJECTED = (
    *("task_id", *_ABOUT, "reason", "cause", "request", "response", "expected", "author", "rejected_at"),
    *("guidelines", "example", "dataset", "case_id", "trace_id"),
)


class WeeklyReview(Shown):
    """What `lab.weekly_review` returns. In a notebook it shows as a widget with the owner's actions.

    Attributes:
        since: The start of the period. The previous one, of the same length, ends here.
        until: The end of the period.
        rejected: The rejections that were made in the period, or are of its tasks.
        missing_fields: For each tool and field, the calls that lacked it and the tasks that they were in.
        skipped_checks: For each check, how often it was skipped, with the commonest reason.
    """

    def __init__(
        self,
        store: Store,
        until: Moment | None = None,
        *,
        period: timedelta = timedelta(days=7),
        where: str | None = None,
        language: Literal["en", "zh"] = "en",
    ) -> None:
        if not isinstance(period, timedelta) or not timedelta(0) < period <= timedelta(days=3660):
            raise InputError(
                f"The period is {period!r}; give a length of up to ten years, such as timedelta(days=7)."
            )
        if language not in ("en", "zh"):
            raise InputError(f"The language is {language!r}; give 'en' or 'zh'.")
        self.store, self.where, self.language = store, where, language
        self.until = datetime.now(UTC) if until is None else moment(until)
        self.since = self.until - period
        self.refresh()

    def refresh(self) -> None:
        """Read the records again, for the same period."""
        rejected = rejections.stored(self.store)
        frames.read(self.store, lambda ledger: self._read(ledger, rejections.attached(rejected, ledger)))

    def _read(self, ledger: Ledger, rejected: pl.DataFrame) -> None:
        real = pl.col("ticket") == pl.col("task_id")
        chosen = frames.public(tickets.standing(ledger, rejected).filter(real), self.where)
        opened = pl.col("opened_at")
        both = chosen.filter(opened >= self.since - (self.until - self.since), opened < self.until)
        in_time = pl.col("rejected_at") < datetime.now(UTC) - (self.until - self.since)
        self._both = both = both.with_columns(current=opened >= self.since, rejected_in_time=in_time)
        periods = both.select("ticket", "current")
        lately = pl.col("rejected_at").is_between(self.since, self.until, closed="left")
        self.rejected = (
            rejected.filter("real")
            .join(
                chosen.select("ticket", *_ABOUT),
                "ticket",
                "inner" if self.where else "left",
                maintain_order="left",
            )
            .join(periods, "ticket", "left", maintain_order="left")
            .filter(lately | pl.col("current"))
            .join(lessons.learnt(self.store), "case_id", "left", maintain_order="left")
            .select(_REJECTED)
        )
        calls = (
            ledger.records(Notable, tickets.INCOMPLETE)
            .select("ticket", "tool", field="missing_fields")
            .explode("field")
        )
        self.missing_fields = _tally(calls.join(periods, "ticket"), ["tool", "field"], "calls")
        skips = ledger.records(Notable, pl.col("result") == "skipped").join(periods, "ticket")
        commonest = pl.col("reason").filter("current").mode().sort().first()
        self.skipped_checks = _tally(skips, ["check_name"], "skips", commonest)

    @property
    def tasks(self) -> pl.DataFrame:
        """The tickets that were opened in the period."""
        return self._both.filter("current").drop("ticket", "current", "rejected_in_time")

    @property
    def stopped(self) -> pl.DataFrame:
        """The high-risk tasks that the agent or the gateway stopped."""
        return self.tasks.filter(measures.MEASURES["high_risk_stopped"].counts)

    @property
    def unverified(self) -> pl.DataFrame:
        """The tasks that completed with a failed or skipped check."""
        return self.tasks.filter("unverified")

    @property
    def causes(self) -> pl.DataFrame:
        """How many of the `rejected` cases have each cause; null is not marked yet."""
        cases = self.rejected.unique(["trace_id", "task_id"])
        return (
            cases.group_by("cause")
            .agg(n=pl.len().cast(pl.Int64))
            .sort("n", "cause", descending=[True, False], nulls_last=True)
        )

    @property
    def summary(self) -> pl.DataFrame:
        """One row per measure: `count` of `n` tasks, as a `value` with its interval, and the change.

        The `verdict` is `unclear` while the change's interval includes 0. Else it is `worse` or
        `better` for a fault, and `up` or `down` for the rest, hand-overs among them.
        """
        return self.by()

    def by(self, *columns: str) -> pl.DataFrame:
        """The `summary` of each group, such as `by("task_type")` or `by("task_type", "tenant")`."""
        return measures.rates(self.counted(*columns), columns)

    def counted(self, *columns: str) -> pl.DataFrame:
        """The counts behind `by`, which the pages lay out: a row for each group, the busiest first."""
        known = ["task_type", "tenant", "agent", "trigger", "risk", "owner", "version"]
        if not set(columns) <= set(known) or len(set(columns)) < len(columns):
            raise InputError(f"Cannot group by {columns!r}; give different ones of {', '.join(known)}.")
        return measures.counts(self._both, columns)

    def mark_cause(self, target: str, cause: str, *, author: str | None = None) -> None:
        """Give a rejected task or trace its cause, in the failure library."""
        row = self._rejection(target)
        library.record(self.store, row["trace_id"], check_cause(cause), author=author)
        self.refresh()

    def add_guideline(
        self, target: str, text: str, *, scope: str | None = None, agent: Agent | str | None = None
    ) -> AgentConfig:
        """Make a rule of a rejected case, in a new version of its agent. `agent.rollback` undoes it."""
        row = self._rejection(target)
        config = lessons.add_guideline(self.store, self._agent(row, agent), self._case(row), text, scope)
        self.refresh()
        return config

    def remember(
        self, target: str, answer: str | None = None, *, agent: Agent | str | None = None
    ) -> AgentConfig:
        """Have the agent remember the right answer to a rejected case: by default its `expected`."""
        row = self._rejection(target)
        answer = row["expected"] if answer is None else answer
        config = lessons.add_example(
            self.store, self._agent(row, agent), self._case(row), answer, row["reason"]
        )
        self.refresh()
        return config

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that opens offline."""
        return Pages(self).report().write(path)

    def _rejection(self, target: str) -> dict[str, Any]:
        found = self.rejected.filter((pl.col("task_id") == str(target)) | (pl.col("trace_id") == str(target)))
        if found.is_empty():
            raise NotFoundError(
                f"{target!r} is not a rejected task or trace of this review; see `.rejected`."
            )
        if found["task_id"].n_unique() > 1:
            raise InputError(f"Several tasks of trace {target} were rejected; give the id of one.")
        return found.row(0, named=True)

    def _case(self, row: dict[str, Any]) -> Case | None:
        cases = rejections.opened(self.store, row["dataset"])
        if cases and row["case_id"] in cases:
            return cases[row["case_id"]]
        return rejections.case_of(*rejections.locate(self.store, row["trace_id"], row["task_id"]), None, None)

    def _agent(self, row: dict[str, Any], given: Agent | str | None) -> str:
        name, known = getattr(given, "name", given) or row["agent"], lessons.agent_names(self.store)
        if name not in known:
            raise NotFoundError(
                f"The lab has no agent {name!r} to teach (it has {known or 'none'}); "
                "name one with `agent=`, or give yours versions with `lab.agent`."
            )
        return str(name)

    def _blocks(self) -> list[Block]:
        return Pages(self).overview()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return widgets.WeeklyReview(self)._repr_mimebundle_(**options)


def _tally(rows: pl.DataFrame, by: list[str], name: str, *more: pl.Expr) -> pl.DataFrame:
    now = pl.col("current")
    counts = {
        name: now.sum(),
        "tasks": pl.col("ticket").filter(now).n_unique(),
        f"previous_{name}": (~now).sum(),
    }
    tally = rows.group_by(by).agg(*(count.cast(pl.Int64).alias(key) for key, count in counts.items()), *more)
    return tally.sort(name, *by, descending=[True] + [False] * len(by))
