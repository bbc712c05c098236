"""The ways to start a run, and to go on with one."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from agentlab.agents import Agent, AgentConfig, find_config
from agentlab.errors import InputError
from agentlab.evaluation import ledger
from agentlab.evaluation.attempt import name_of
from agentlab.evaluation.case import Case
from agentlab.evaluation.dataset import Dataset, load_rows, save_rows
from agentlab.evaluation.pins import cases_digest, check_label, circumstances, environment_of
from agentlab.evaluation.policy import Policy
from agentlab.evaluation.production import results_of
from agentlab.evaluation.results import Result, RunInfo, number_trials
from agentlab.evaluation.rows import merged, read_cases, select
from agentlab.evaluation.run import Run, Scorers, observed
from agentlab.evaluation.runner import Job, Setup, check_count, execute, unscored
from agentlab.evaluation.runs import list_runs
from agentlab.evaluation.score import Metric
from agentlab.evaluation.scoring import Scorer, as_scorers
from agentlab.fingerprint import digest
from agentlab.store import Store
from agentlab.tracing.decorator import parameters_of

Environment = str | Mapping[str, Any] | None


def evaluate(
    store: Store,
    agent: Callable[..., Any],
    cases: Any,
    scorers: Scorers = None,
    *,
    version: str | None = None,
    name: str | None = None,
    trials: int = 1,
    policy: Policy | None = None,
    environment: Environment = None,
    only: str | Iterable[str] | None = None,
    resume: bool = False,
    **options: Any,
) -> Run:
    """See `Lab.evaluate`. `options` are fields of `Setup`."""
    store.check_writable()
    check_count("trials", trials)
    dataset, chosen = _cases(store, cases, only)
    private = dataset is None and store.privacy is not None
    setup = Setup(_pinned(agent), as_scorers(scorers), unstored_cases=chosen if private else (), **options)
    assert setup.agent
    _check_agent(setup.agent, chosen)
    info = _info(name or version or name_of(agent), version, _metrics(setup.scorers), policy, environment)
    info.trials, info.total = trials, len(chosen) * trials
    _pin(info, chosen, dataset, setup.agent.config if isinstance(setup.agent, Agent) else None)
    if info.agent is None:
        info.recorded["function"] = _named_with_source(agent)
    if resume and (earlier := _unfinished(store, info)):
        _go_on(earlier, setup, retry=False)
        return earlier
    placement = setup.placement()
    if isinstance(setup.agent, Agent) and version is not None:
        setup.agent.tag(version)
    info.case_files = [] if private else save_rows(store, chosen)
    run = Run(store, info)
    jobs = [Job(case, position, trial) for trial in range(trials) for position, case in enumerate(chosen)]
    with _working_on(run):
        ledger.runs_table(store).put(info.run_id, info)
        execute(run, jobs, setup, placement, retry=False)
    return run


def rescore(
    run: Run,
    scorers: Scorers,
    *,
    policy: Policy | None,
    keep: bool,
    name: str | None,
    concurrency: int | None,
) -> Run:
    run.store.check_writable()
    if run.refresh().state != "finished":
        raise InputError(f"Run {run.name!r} is {run.state}; `resume()` it before scoring it again.")
    setup = Setup(None, as_scorers(scorers), concurrency)
    records = run.records
    fresh = _metrics(setup.scorers)
    kept = {metric.name: metric for metric in run.info.metrics if keep}
    metrics = list((kept | {metric.name: metric for metric in fresh}).values())
    carried = kept.keys() - {metric.name for metric in fresh}
    new = _info(name or run.name, run.version, metrics, policy or run.info.policy, run.info.environment)
    changed = {
        field: getattr(new, field) for field in ("run_id", "name", "created_ns", "state", "metrics", "policy")
    }
    info = replace(run.info, parent_id=run.run_id, color=None, totals={}, summary=[], **changed)
    results = [replace(r, scores={key: r.scores[key] for key in r.scores if key in carried}) for r in records]
    return _score(run.store, info, results, setup)


def score_traces(
    store: Store,
    traces: Any,
    scorers: Scorers,
    *,
    cases: Any,
    version: str | None,
    name: str | None,
    policy: Policy | None,
    environment: Environment,
    concurrency: int | None,
) -> Run:
    """See `Lab.evaluate_traces`."""
    store.check_writable()
    setup = Setup(None, as_scorers(scorers), concurrency)
    dataset, known = (None, None) if cases is None else _cases(store, cases, None)
    results, shared = results_of(store, traces, known)
    version = version or shared
    info = _info(name or version or "traces", version, _metrics(setup.scorers), policy, environment)
    info.origin, info.total, info.trials = "traces", len(results), number_trials(results)
    config = find_config(store, shared) if shared else None
    _pin(info, [result.case for result in results], dataset, config)
    return _score(store, info, results, setup)


def proceed(
    run: Run, agent: Callable[..., Any] | None, scorers: Scorers, options: dict[str, Any], *, retry: bool
) -> None:
    """Resume a run, with the arguments that it remembers and those given now."""
    run.store.check_writable()
    given: dict[str, Any] = {"agent": agent and _pinned(agent), "scorers": as_scorers(scorers)}
    setup = dataclasses.replace(
        run._setup or Setup(None, []), **{k: v for k, v in given.items() if v}, **options
    )
    pinned = {(metric.name, metric.version) for metric in run.info.metrics}
    for metric in _metrics(setup.scorers):
        if (metric.name, metric.version) not in pinned:
            raise InputError(
                f"{metric.name!r} is not the scorer that run {run.name!r} started with; use `rescore` for a "
                "new or changed one."
            )
    if agent is not None and run.info.origin == "agent":
        _check_same_agent(run.info, given["agent"])
    _go_on(run, setup, retry=retry)


def _check_same_agent(info: RunInfo, agent: Callable[..., Any]) -> None:
    function = info.recorded.get("function")
    if isinstance(agent, Agent):
        same = agent.config.digest == info.agent_digest
    else:
        same = function in (_named_with_source(agent), name_of(agent))  # the second, if it had no source
    if not same:
        was = f"version {info.agent_version} of {info.agent!r}" if info.agent else f"the function {function}"
        raise InputError(
            f"Run {info.name!r} started with {was}; give that same agent. An edited one needs a new run."
        )


def _go_on(run: Run, setup: Setup, *, retry: bool) -> None:
    with _working_on(run):
        held = {result.key: result for result in run.refresh().records}
        # Answers belong to the run that made them. One that only scores has none to make again.
        answering = run.info.origin == "agent" and run.info.parent_id is None
        cases = setup.unstored_cases or (load_rows(run.store, run.info.case_files) if answering else [])
        crashed = any(result.error is not None for result in held.values())
        if answering and not cases and (len(held) < run.info.total or (retry and crashed)):
            raise InputError(
                f"The cases of run {run.name!r} were not stored, as the lab is private and they are no "
                "dataset; give them to `evaluate` again, with `resume=True` if the run is unfinished."
            )
        jobs = [
            Job(case, position, trial)
            for trial in range(run.info.trials)
            for position, case in enumerate(cases)
            if (case.case_id, trial) not in held or (retry and held[case.case_id, trial].error is not None)
        ]
        if jobs and setup.agent is None:
            raise InputError(
                f"Run {run.name!r} has {len(jobs):,} cases to run; give its agent and scorers again."
            )
        names = {name for scorer in setup.scorers for name in scorer.names}
        for metric in run.info.metrics:
            if metric.name not in names and (
                jobs or any(unscored(r, metric.name, retry=False) for r in held.values())
            ):
                raise InputError(
                    f"Run {run.name!r} still needs its scorer {metric.name!r}; give it in `scorers`."
                )
        if retry and not setup.scorers and any(row["errors"] for row in run.info.summary):
            raise InputError(f"Run {run.name!r} has scores that failed; give their scorers in `scorers`.")
        jobs += [
            Job(result.case, result.position, result.trial, result)
            for result in held.values()
            if any(unscored(result, name, retry=retry) for name in names)
        ]
        placement = setup.placement()
        run.info = ledger.change(run.store, run.run_id, state="running", totals={}, summary=[])
        execute(run, jobs, setup, placement, retry=retry)


def _score(store: Store, info: RunInfo, results: Sequence[Result], setup: Setup) -> Run:
    run = Run(store, info)
    with _working_on(run):
        with store.transaction():
            ledger.runs_table(store).put(info.run_id, info)
            ledger.write(store, info, [ledger.Update(result) for result in results])
        jobs = [Job(result.case, result.position, result.trial, result) for result in results]
        execute(run, jobs if setup.scorers else [], setup, None, retry=False)
    return run


@contextmanager
def _working_on(run: Run) -> Iterator[None]:
    lock = run.store.lock(f"run-{run.run_id}")
    try:
        lock.acquire(timeout=1)  # a listing holds it for an instant
    except TimeoutError:
        raise InputError(
            f"Run {run.name!r} is being worked on elsewhere; wait for it, or stop it there."
        ) from None
    try:
        yield
    finally:
        lock.release()
        run.info = observed(run.store, run.info)


def _info(
    name: str, version: str | None, metrics: list[Metric], policy: Policy | None, environment: Environment
) -> RunInfo:
    if policy is not None and not isinstance(policy, Policy):
        raise InputError(f"`policy` is {policy!r:.80}; give an `al.Policy(...)`.")
    policy = policy or Policy()
    policy.check(metrics)
    return RunInfo(
        version=check_label("version", version),
        name=check_label("name", name) or "",
        metrics=metrics,
        policy=policy,
        environment=environment_of(environment),
        recorded=circumstances(),
    )


def _pin(info: RunInfo, cases: Sequence[Case], dataset: Dataset | None, config: AgentConfig | None) -> None:
    info.cases_digest = cases_digest(cases)
    if dataset is not None:
        info.dataset, info.dataset_version = dataset.name, dataset.version
    if config is not None:
        info.agent, info.agent_version, info.agent_digest = config.name, config.number or None, config.digest
        taught = set(config.taught_cases)
        taught |= {case.cluster for case in (dataset or cases) if case.case_id in taught}
        info.taught = list(
            dict.fromkeys(case.case_id for case in cases if taught & {case.case_id, case.cluster})
        )


def _metrics(scorers: Iterable[Scorer]) -> list[Metric]:
    return [metric for scorer in scorers for metric in scorer.metrics]


def _pinned(agent: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(agent):
        raise InputError(f"The agent is {agent!r:.80}; give a function of the question, or `lab.agent(...)`.")
    return agent.pinned() if isinstance(agent, Agent) else agent


def _named_with_source(agent: Callable[..., Any]) -> str:
    """So that an edited function never finishes the run of the one before."""
    with suppress(OSError, TypeError):  # not every callable has a source
        return f"{name_of(agent)} ({digest(inspect.getsource(agent))[:8]})"
    return name_of(agent)


def _check_agent(agent: Callable[..., Any], cases: Sequence[Case]) -> None:
    if not any(case.history for case in cases):
        return
    if not (agent.takes_history if isinstance(agent, Agent) else "history" in parameters_of(agent)):
        raise InputError(
            f"Some cases have earlier turns; give {name_of(agent)!r} a `history` parameter for them."
        )


def _cases(store: Store, given: Any, only: str | Iterable[str] | None) -> tuple[Dataset | None, list[Case]]:
    if isinstance(given, str) and not given.lower().endswith((".csv", ".tsv", ".xlsx", ".json", ".jsonl")):
        given = Dataset(store, given)
    dataset = given if isinstance(given, Dataset) else None
    cases = merged(read_cases(given, store)) if dataset is None else dataset.cases
    if only is not None:
        cases = select(cases, only)
    if not cases:
        raise InputError("There are no cases to evaluate" + (f" that match {only!r:.200}." if only else "."))
    return dataset, cases


def _unfinished(store: Store, wanted: RunInfo) -> Run | None:
    """The newest run that was started with the same arguments and did not finish."""

    def pins(info: RunInfo) -> list[Any]:
        same = (
            "name",
            "version",
            "agent_digest",
            "cases_digest",
            "trials",
            "policy",
            "environment",
            "parent_id",
        )
        return [
            *(getattr(info, name) for name in same),
            {(m.name, m.version) for m in info.metrics},
            info.recorded.get("function"),
        ]

    infos = (info for info in list_runs(store) if info.state != "finished" and pins(info) == pins(wanted))
    return next((Run(store, info) for info in infos), None)
