"""The list of runs, for `list.js`."""

from collections.abc import Sequence
from typing import Any

from agentlab.evaluation import Run
from agentlab.evaluation.results import RunInfo
from agentlab.records.span import utc
from agentlab.store import Store


def describe_run(run: Run, *, stored: bool = False) -> dict[str, Any]:
    """A run's labels and figures. With `stored`, a finished run's are those of `lab.runs`."""
    done = run.info.total if stored and run.state == "finished" else len(run.records)
    totals: dict[str, Any] = {}
    summary: list[dict[str, Any]] = []
    if stored and run.state == "finished":
        totals, summary = run.info.totals, run.info.summary
    elif run.state != "running":  # while it runs, an answer that awaits its judge would count as an error
        totals, summary = run.totals, run.summary.to_dicts()
    info = run.info
    metrics = {metric.name: {"kind": metric.kind, "version": metric.version} for metric in info.metrics}
    labels = ("run_id", "name", "version", "state", "color", "agent", "dataset", "dataset_version")
    return {name: getattr(info, name) for name in (*labels, "trials", "total")} | {
        "created": utc(info.created_ns),
        "rescored": info.parent_id is not None,
        "done": done,
        "totals": totals,
        "scores": [row | metrics.get(row["scorer"], {}) for row in summary],
    }


def page_of(store: Store, infos: Sequence[RunInfo], offset: int, size: int) -> list[dict[str, Any]]:
    return [describe_run(Run(store, info), stored=True) for info in infos[offset : offset + size]]


def in_order(infos: Sequence[RunInfo], key: str, *, descending: bool) -> list[RunInfo]:
    """Runs sorted by a column of the list. Those with no value in it come last."""

    def value(info: RunInfo) -> Any:
        if key.startswith("scores."):
            return next((row["mean"] for row in info.summary if f"scores.{row['scorer']}" == key), None)
        return info.totals.get(key) if key == "pass_rate" else getattr(info, key)

    known = sorted((info for info in infos if value(info) is not None), key=value, reverse=descending)
    return known + [info for info in infos if value(info) is None]


def figure_text(score: dict[str, Any]) -> str:
    """A scorer's result on one line, for the static view."""
    form = "{:.1%}" if score.get("kind") == "boolean" else "{:,.6g}"
    mean, low, high = (
        None if score[key] is None else form.format(score[key]) for key in ("mean", "low", "high")
    )
    parts = (mean, low and f"[{low}, {high}]", f"n={score['n']:,}", f"errors={score['errors']:,}")
    return " ".join(filter(None, parts))
