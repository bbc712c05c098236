"""Listing, finding and deleting runs."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation.ledger import runs_table
from agentlab.evaluation.results import RunInfo
from agentlab.evaluation.run import Run, observed
from agentlab.records.span import utc
from agentlab.store import Store
from agentlab.store.query import filter_frame

_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("run_id", "name", "version", "state", "dataset"), pl.String),
    "dataset_version": pl.Int64,
    "agent": pl.String,
    "agent_version": pl.Int64,
    "created_at": pl.Datetime("us", "UTC"),
    **dict.fromkeys(("cases", "trials", "crashes", "undecided"), pl.Int64),
    **dict.fromkeys(("pass_rate", "low", "high"), pl.Float64),
    **dict.fromkeys(("environment", "origin", "parent_id", "color"), pl.String),
}


def list_runs(store: Store) -> list[RunInfo]:
    """Every run, newest first."""
    infos = [observed(store, info) for info in reversed(runs_table(store).list())]
    return sorted(infos, key=lambda info: -info.created_ns)


def runs_frame(store: Store, where: str | None = None) -> pl.DataFrame:
    infos = list_runs(store)
    rows = [
        {name: getattr(info, name, None) for name in _SCHEMA}
        | info.totals
        | {"created_at": utc(info.created_ns), "environment": info.environment.get("label")}
        for info in infos
    ]
    means = [{row["scorer"]: row["mean"] for row in info.summary} for info in infos]
    names = dict.fromkeys(name for mean in means for name in mean)
    scores = [pl.Series(name, [mean.get(name) for mean in means], pl.Float64) for name in names]
    frame = pl.DataFrame([[row[name] for name in _SCHEMA] for row in rows], _SCHEMA, orient="row")
    frame = frame.with_columns(scores=pl.DataFrame(scores).to_struct() if scores else pl.lit(None))
    return filter_frame(frame, where)


def get_run(store: Store, key: str) -> Run:
    """The run with this id, else the newest with this name, else the newest with this version tag."""
    if info := runs_table(store).get(key):
        return Run(store, observed(store, info))
    infos = list_runs(store)
    for field in ("name", "version"):
        for info in infos:
            if getattr(info, field) == key:
                return Run(store, info)
    tags = list(dict.fromkeys(info.version for info in infos if info.version))
    raise NotFoundError(
        f"No run has the version tag, name or id {key!r}. The tags are {tags}; see `lab.runs()`."
    )


def delete_runs(store: Store, runs: Iterable[Run | str] | Run | str) -> None:
    keys = [runs] if isinstance(runs, Run | str) else list(runs)
    ids = [key.run_id if isinstance(key, Run) else key for key in keys]
    states = {info.run_id: info.state for info in list_runs(store)}
    for run_id in ids:
        if run_id not in states:
            raise NotFoundError(f"There is no run with the id {run_id!r}; see `lab.runs()`.")
        if states[run_id] == "running":
            raise InputError(f"Run {run_id} is still running; stop it first.")
    runs_table(store).delete(*ids)


def resolve_runs(
    store: Store, wanted: Sequence[Run | str], *, agent: str | None = None, dataset: str | None = None
) -> list[Run]:
    """The run that each tag means: its newest finished one, on a dataset that all of them share.

    A run stands for itself, and so does a run's id or name.
    """
    infos = list_runs(store)
    choices = [_choices(store, infos, key, agent, dataset) for key in wanted]
    shared = set.intersection(*({_cases_of(info) for info in options} for options in choices))
    if len(shared) > 1:
        raise InputError(
            f"{_listed(wanted)} were run on several datasets: {sorted(shared)}. Choose one with `dataset=`."
        )
    if shared:
        choices = [[info for info in options if _cases_of(info) in shared] for options in choices]
    elif any(
        isinstance(key, str) and key == options[0].version
        for key, options in zip(wanted, choices, strict=True)
    ):
        _check_overlap(wanted, choices)
    for key, options in zip(wanted, choices, strict=True):
        agents = sorted({info.agent or "(a plain function)" for info in options})
        if len(agents) > 1:
            raise InputError(
                f"{key!r} tags runs of several agents: {agents}. Choose with `agent=`, or give runs."
            )
    return [
        key if isinstance(key, Run) else Run(store, options[0])
        for key, options in zip(wanted, choices, strict=True)
    ]


def _cases_of(info: RunInfo) -> str:
    return info.dataset or f"unnamed-{(info.cases_digest or '')[:8]}"


def _listed(wanted: Sequence[Run | str]) -> str:
    return " and ".join(repr(key.name if isinstance(key, Run) else key) for key in wanted)


def _check_overlap(wanted: Sequence[Run | str], choices: list[list[RunInfo]]) -> None:
    """Cases with no name may still overlap with others, as long as there is nothing to choose between."""
    held = [sorted({_cases_of(info) for info in options}) for options in choices]
    named = {info.dataset for options in choices for info in options if info.dataset}
    if len(named) > 1 or any(len(names) > 1 for names in held):
        each = "; ".join(f"{_listed([key])} on {names}" for key, names in zip(wanted, held, strict=True))
        raise InputError(f"These share no dataset: {each}. Evaluate them on the same one, or give the runs.")


def _choices(
    store: Store, infos: list[RunInfo], key: Run | str, agent: str | None, dataset: str | None
) -> list[RunInfo]:
    if isinstance(key, Run):
        return [key.info]
    if not isinstance(key, str):
        raise InputError(f"Expected a version tag or a run, not {key!r:.80}.")
    tagged = [info for info in infos if info.version == key]
    if not tagged:
        return [get_run(store, key).info]
    matching = [info for info in tagged if agent in (None, info.agent) and dataset in (None, _cases_of(info))]
    if not matching:
        held = list(
            dict.fromkeys(f"{info.agent or 'a plain function'} on {_cases_of(info)}" for info in tagged)
        )
        raise NotFoundError(f"{key!r} has no run of agent={agent!r} on dataset={dataset!r}; it has {held}.")
    finished = [info for info in matching if info.state == "finished"]
    if not finished:
        raise NotFoundError(f"{key!r} has no finished run; go on with `lab.evaluate(..., resume=True)`.")
    return finished
