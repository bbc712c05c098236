"""The operational record and its weekly review."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal

lazy import polars as pl

from agentlab.lab.base import LabBase
lazy from agentlab.analysis.trends import Moment
lazy from agentlab.operations import Task, frames, rejections, task, tickets
lazy from agentlab.operations.records import Status
lazy from agentlab.operations.rejections import Rejection, reject, withdraw
lazy from agentlab.operations.review import WeeklyReview
lazy from agentlab.operations.values import Fields


class OperationMethods(LabBase):
    """The operational record. Its frames are newest first, and `lab.sql` has them under the same names."""

    def task(self, task_type: str, **details: Any) -> Task:
        """Open a ticket as `al.operations.task` does, and record its `with` block into this lab."""
        return task(task_type, **details).into(self.store)

    def update_task(
        self,
        task_id: str,
        *,
        status: Status | None = None,
        outcome: str | None = None,
        follow_up: str | None = None,
        reason: str | None = None,
        owner: str | None = None,
        by_person: bool = True,
        fields: Fields | None = None,
    ) -> None:
        """Change a ticket after its work. What is not given stays as it was.

        A task that is completed here counts as handed to a person, unless `by_person` is False.
        """
        said = {"outcome": outcome, "follow_up": follow_up, "reason": reason, "owner": owner}
        tickets.update(self.store, task_id, status=status, by_person=by_person, fields=fields, **said)

    def reject(
        self,
        target: str,
        reason: str,
        *,
        cause: str | None = None,
        expected: str | None = None,
        question: str | None = None,
        dataset: str = "regression",
        author: str | None = None,
        fields: Fields | None = None,
    ) -> Rejection:
        """Reject some work, all at once in its trace, the failure library and the regression dataset.

        Args:
            target: A task id or a trace id.
            reason: Why, in at most 500 characters.
            cause: One of the causes of failure, such as `tool or data`. It can be marked later.
            expected: What the agent should have answered.
            question: The case's question, in place of the trace's request.
            dataset: The dataset that gets the case; it is made if need be.
            author: Who rejected; the logged-in user by default.
            fields: Your own names and values.
        """
        case = {"expected": expected, "question": question, "dataset": dataset}
        return reject(self.store, target, reason, cause=cause, author=author, fields=fields, **case)  # type: ignore[arg-type]

    def withdraw_rejection(self, target: str) -> None:
        """Take back the rejection of a task or a trace, with the failure and the case that it added."""
        withdraw(self.store, target)

    def tasks(self, where: str | None = None) -> pl.DataFrame:
        """One row per ticket. `unverified` marks one that completed with a failed or skipped check."""
        return tickets.frame(self.store, where)

    def contexts(self, where: str | None = None) -> pl.DataFrame:
        """One row per context snapshot."""
        return self._records("contexts", where)

    def tool_calls(self, where: str | None = None) -> pl.DataFrame:
        """One row per call through the gateway."""
        return self._records("tool_calls", where)

    def decisions(self, where: str | None = None) -> pl.DataFrame:
        return self._records("decisions", where)

    def validations(self, where: str | None = None) -> pl.DataFrame:
        return self._records("validations", where)

    def rejections(self, where: str | None = None) -> pl.DataFrame:
        return rejections.frame(self.store, where)

    def weekly_review(
        self,
        until: Moment | None = None,
        *,
        period: timedelta = timedelta(days=7),
        where: str | None = None,
        language: Literal["en", "zh"] = "en",
    ) -> WeeklyReview:
        """The tasks opened in a period against those of the period before. Evaluations are left out.

        Args:
            until: The end of the period, which is not part of it; now by default.
            period: Its length.
            where: A filter over the columns of `tasks`, such as `tenant = 'acme'`.
            language: That of the view and the report.
        """
        return WeeklyReview(self.store, until, period=period, where=where, language=language)

    def _records(self, view: str, where: str | None) -> pl.DataFrame:
        return frames.frame(self.store, view, where)

    def _views(self) -> dict[str, Callable[[], pl.DataFrame]]:
        names = ("tasks", "contexts", "tool_calls", "decisions", "validations", "rejections")
        return super()._views() | {name: getattr(self, name) for name in names}
