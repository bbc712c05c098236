"""Tickets as they stand: all their stretches of work, later updates and rejections taken together."""

import time
from typing import Any

import polars as pl

from agentlab.errors import InputError, NotFoundError
from agentlab.operations import frames, rejections
from agentlab.operations.frames import RUN_COLUMNS, Ledger, Notable
from agentlab.operations.records import Entry, Status
from agentlab.operations.values import Fields, one_of, own, text
from agentlab.records.assessment import new_id
from agentlab.records.payload import to_json
from agentlab.records.span import Span
from agentlab.store import Store
from agentlab.store.frames import timestamp

_LATEST = (
    *("task_type", "status", "agent", "tenant", "trigger", "business_object", "risk", "owner", "plan"),
    *("outcome", "follow_up", "reason"),
)
_COUNTS = ("failed_checks", "skipped_checks", "incomplete_results", "stopped_calls", "risk_rule_hits")
INCOMPLETE = pl.col("missing_fields").list.len() > 0
COLUMNS = (
    *("task_id", *_LATEST, "cost", "unverified", "handed_over", "stopped", "rejected", "needs_review"),
    *(
        *_COUNTS,
        "unmet_checks",
        "opened_at",
        "updated_at",
        "rejected_at",
        "trace_id",
        "trace_ids",
        *RUN_COLUMNS,
        "fields",
    ),
)


def standing(ledger: Ledger, rejected: pl.DataFrame) -> pl.DataFrame:
    """One row for each ticket, newest first. `rejected` is from `rejections.attached`."""
    times = rejected.group_by("ticket").agg(pl.max("rejected_ns"), pl.min("rejected_at"))
    stands = pl.col("rejected_ns") >= pl.col("settled")  # later work or an update takes its place
    return (
        ledger.once(_worked)
        .join(times, "ticket", "left", maintain_order="left")
        .with_columns(
            status=pl.when(stands).then(pl.lit("rejected")).otherwise("status"),
            rejected=pl.col("rejected_ns").is_not_null(),
            updated_at=pl.max_horizontal("updated_at", timestamp("rejected_ns")),
        )
        .select("ticket", *COLUMNS)
    )


def _worked(ledger: Ledger) -> pl.DataFrame:
    """The tickets as their spans leave them."""
    # Objects joined as text, so that a later value of a name wins when they are decoded.
    members = pl.col("fields").str.strip_prefix("{").str.strip_suffix("}").replace("", None)
    joined = pl.col("fields").list.join(",")
    tickets = (
        ledger.entries.lazy()
        .with_columns(
            members,
            spent=pl.sum_horizontal("model_cost", "other_cost"),
            costed=pl.coalesce("model_cost", "other_cost").is_not_null(),
            settled=pl.when(pl.col("status").is_not_null()).then("began"),
        )
        .group_by("ticket")
        .agg(
            pl.col("task_id", "trace_id", *_LATEST, *RUN_COLUMNS, "trace_agent").last(ignore_nulls=True),
            pl.col("handed_over", "stopped", "unpriced", "costed").any(),
            pl.sum("spent"),
            pl.min("began"),
            pl.max("ended", "settled"),
            "fields",
            trace_ids="trace_id",
        )
    )
    return (
        tickets.join(_counts(ledger), "ticket", "left")
        .with_columns(
            pl.col(*_COUNTS).fill_null(0).cast(pl.Int64), pl.col("asked", "needs_review").fill_null(False)
        )
        .with_columns(
            agent=pl.coalesce("agent", "trace_agent"),
            cost=pl.when(pl.col("costed") & ~pl.col("unpriced")).then("spent"),
            unverified=(pl.col("status") == "completed") & pl.col("unmet_checks").is_not_null(),
            handed_over=pl.col("handed_over") | pl.col("asked"),
            stopped=pl.col("stopped") | (pl.col("stopped_calls") > 0),
            opened_at=timestamp("began"),
            updated_at=timestamp("ended"),
            trace_ids=pl.col("trace_ids").list.unique(maintain_order=True),
            fields=pl.when(joined != "").then("{" + joined + "}"),
        )
        .sort("began", "ticket", descending=True)
        .collect()
    )


def _counts(ledger: Ledger) -> pl.LazyFrame:
    """By ticket, what its records have to report."""
    result = pl.col("result")
    unmet = pl.col("check_name").filter(result != "pass").unique(maintain_order=True)
    return (
        ledger.records(Notable)
        .lazy()
        .sort("start_ns")
        .group_by("ticket")
        .agg(
            failed_checks=(result == "fail").sum(),
            skipped_checks=(result == "skipped").sum(),
            unmet_checks=unmet,
            needs_review=pl.col("needs_review").any(),
            incomplete_results=INCOMPLETE.sum(),
            stopped_calls=pl.sum("stopped"),
            asked=pl.col("approval").is_in(["approved", "refused"]).any(),
            risk_rule_hits=pl.col("risk_rules").list.len().sum(),
        )
        .with_columns(pl.when(pl.col("unmet_checks").list.len() > 0).then("unmet_checks"))
    )


def frame(store: Store, where: str | None = None) -> pl.DataFrame:
    rejected = rejections.stored(store)
    found = frames.read(store, lambda ledger: standing(ledger, rejections.attached(rejected, ledger)))
    return frames.public(found.drop("ticket"), where)


def update(
    store: Store, task_id: str, *, status: Status | None, by_person: bool, fields: Fields | None, **said: Any
) -> None:
    """Add an entry to a ticket's latest trace."""
    store.check_writable()
    if status == "rejected":  # type: ignore[comparison-overlap]
        raise InputError("A task is rejected with `lab.reject(task_id, reason)`, which also keeps the case.")
    said = {name: text(value) for name, value in said.items()}
    entry = Entry(
        status=None if status is None else one_of("status", status, Status),
        fields=own(fields),
        update_time=time.time(),
        **said,
    )
    earlier = frames.entries_of(store, task_id)
    if earlier.is_empty():
        raise NotFoundError(f"The lab has no task {task_id!r} outside evaluations; see `lab.tasks()`.")
    last = earlier.select(pl.all().last(ignore_nulls=True)).row(0, named=True)
    entry.task_id = last["task_id"]
    entry.handed_over = (by_person and entry.status == "completed" and last["status"] != "completed") or None
    # The span lies where the work ended, so that an update days later does not stretch the timeline.
    work = earlier.filter(pl.col("update_time").is_null()).row(-1, named=True)
    span = Span(
        trace_id=work["trace_id"],
        span_id=new_id()[:16],
        parent_id=work["span_id"],
        name=f"{last['task_type']} updated",
        kind="task",
        start_ns=work["ended"],
        end_ns=work["ended"],
        attributes_json=to_json(entry.attributes()),
    )
    store.add_spans([span])
