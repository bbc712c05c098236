"""Doing what a run has left to do, and keeping each result as it comes."""

import contextvars
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentlab.agents import Agent
from agentlab.errors import AgentlabWarning, InputError
from agentlab.evaluation import ledger
from agentlab.evaluation.attempt import Request
from agentlab.evaluation.case import INJECTED, Case
from agentlab.evaluation.judges import Judge
from agentlab.evaluation.placement import Placement
from agentlab.evaluation.results import Result, measures
from agentlab.evaluation.run import Run, conclude
from agentlab.evaluation.score import Score
from agentlab.evaluation.scoring import Scorer
from agentlab.models import ReplyBatch
from agentlab.pricing import cost_of
from agentlab.progress import progress
from agentlab.records.trace import Trace

CONCURRENCY = 8

# An answer is made durable before its worker goes on, so that a kill repeats no finished case. In a
# large run, answers that are cheaper to repeat than to wait for are written in batches instead.
_SMALL_RUN = 100
_CHEAP_SECONDS = 0.02
_BATCH_SECONDS = 0.5
_BATCH = 500


@dataclass(frozen=True)
class Setup:
    """The live half of a run, which is never stored."""

    agent: Callable[..., Any] | None
    scorers: Sequence[Scorer]
    concurrency: int | None = None
    timeout: float | None = None
    isolate: bool = False
    executor: Any = None
    unstored_cases: Sequence[Case] = ()

    def __post_init__(self) -> None:
        if self.concurrency is not None:
            check_count("concurrency", self.concurrency)
        if self.timeout is not None and not (
            isinstance(self.timeout, int | float) and 0 < self.timeout < 1e9
        ):
            raise InputError(f"`timeout` is {self.timeout!r}; give seconds above 0, or None.")

    def placement(self) -> Placement | None:
        return Placement(self.agent, isolate=self.isolate, executor=self.executor) if self.agent else None

    def answering(self) -> int:
        """How many cases the agent gets at once."""
        if isinstance(self.agent, Agent) and self.agent.model:
            # More cases than its model takes would only queue, and the wait would count as their latency.
            # In other processes, which do not share the limiter, they would overrun it.
            limit = self.agent.model.concurrency
            away = self.isolate or self.executor is not None
            return min(self.concurrency or limit, limit) if away else self.concurrency or limit
        slots = sum(self.executor.nthreads().values()) if hasattr(self.executor, "nthreads") else 0
        return self.concurrency or max(CONCURRENCY, slots)

    def threads(self) -> int:
        """How many cases are under way at once: by default enough to keep the judges busy too."""
        return max(self.answering(), 0 if self.concurrency else self._judging())

    def spares(self) -> int:
        """Further cases that queue for the judges' endpoint, lest it idle while results are saved."""
        return self._judging() * 3 // 4 if self.threads() == self._judging() else 0

    def _judging(self) -> int:
        limits = [scorer.model.concurrency for scorer in self.scorers if isinstance(scorer, Judge)]
        return min(limits, default=0)


class Job(NamedTuple):
    """A case to run, or with `result` an answer that lacks some scores."""

    case: Case
    position: int
    trial: int
    result: Result | None = None


def check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise InputError(f"`{name}` is {value!r}; give a whole number from 1 up.")


def unscored(result: Result, name: str, *, retry: bool) -> bool:
    score = result.scores.get(name)
    return result.error is None and (score is None or (retry and score.error is not None))


def execute(run: Run, jobs: Sequence[Job], setup: Setup, placement: Placement | None, *, retry: bool) -> None:
    """Work through the jobs. The caller holds the run's lock."""
    run._setup = setup
    try:
        _Runner(run, setup, placement, retry).work(jobs)
    except BaseException as error:
        conclude(run, finished=False)
        error.add_note(
            f"Run {run.name!r} keeps its {len(run.records):,} of {run.info.total:,} results. To go on, "
            f"use `resume=True` in `evaluate`, or `lab.get_run({run.run_id!r}).resume(...)`."
        )
        raise
    conclude(run)
    try:
        run.info.policy.check(run.info.metrics)  # only now is the kind of every scorer known
    except InputError as error:
        warnings.warn(f"Cases are undecided until you `rescore`. {error}", AgentlabWarning, stacklevel=4)


class _Runner:
    """Worker threads answer and score; the calling thread alone writes, and takes the interrupt."""

    def __init__(self, run: Run, setup: Setup, placement: Placement | None, retry: bool) -> None:
        self._store, self._info = run.store, run.info
        self._setup, self._placement, self._retry = setup, placement, retry
        labels = {"version": run.version, "run_id": run.run_id, "run_name": run.name}
        self._labels = {name: value for name, value in labels.items() if value is not None}
        self._prices = run.store.prices()
        self._updates: queue.SimpleQueue[tuple[ledger.Update, threading.Event | None]] = queue.SimpleQueue()
        self._unwritten: list[tuple[ledger.Update, threading.Event | None]] = []
        self._replies = ReplyBatch(run.store)
        self._wake = threading.Event()
        self._taking = threading.Lock()
        self._answering = threading.Semaphore(setup.answering())
        self._answered = threading.Event()
        self._agent_calls_models = self._stopped = False
        self._failure: BaseException | None = None
        self._done: list[None] = []
        self._not_injected: set[str] = set()

    def work(self, jobs: Sequence[Job]) -> None:
        pending = self._with_traces(jobs)
        roles = [False] * self._setup.threads() + [True] * self._setup.spares()
        threads = [
            threading.Thread(
                target=contextvars.copy_context().run,
                args=[self._serve, pending, len(jobs), spare],
                daemon=True,
            )
            for spare in roles[: len(jobs)]
        ]
        with progress(self._info.name, total=len(jobs), unit="case") as bar:
            try:
                for thread in threads:
                    thread.start()
                shown = 0
                while len(self._done) < len(jobs) and self._failure is None:
                    self._wake.wait(_BATCH_SECONDS)
                    self._wake.clear()
                    self._write()
                    bar.update(-shown + (shown := len(self._done)))
            finally:
                self._stopped = True
                self._answered.set()
                if self._placement:
                    self._placement.stop()
                self._write()
        if self._failure:
            raise self._failure
        if self._not_injected:
            warnings.warn(
                f"In some cases, a fault in {sorted(self._not_injected)} never happened: the tool was not "
                'called, or is neither a tool of `lab.agent` nor a function with `@al.trace(kind="tool")`.',
                AgentlabWarning,
                stacklevel=6,
            )

    def _write(self) -> None:
        while not self._updates.empty():
            self._unwritten.append(self._updates.get())
        if self._unwritten or self._replies.waiting:
            with self._store.transaction():
                ledger.write(self._store, self._info, [update for update, _ in self._unwritten])
                self._replies.write()
            written, self._unwritten = self._unwritten, []
            for _, durable in written:
                if durable:
                    durable.set()

    def _hand_in(self, update: ledger.Update, *, wait: bool) -> None:
        if self._stopped:
            return
        durable = threading.Event() if wait or self._updates.qsize() > _BATCH else None
        self._updates.put((update, durable))
        if durable:
            self._wake.set()
            while not (durable.wait(_BATCH_SECONDS) or self._stopped):
                pass

    def _with_traces(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Trace | None]]:
        # A judge finds the lab's reply cache through the trace.
        needed = any("trace" in scorer.inputs for scorer in self._setup.scorers)
        traces = self._store.get_traces(job.result.trace_id for job in jobs if job.result)
        for job in jobs:
            yield job, next(traces) if needed and job.result else None

    def _serve(self, pending: Iterator[tuple[Job, Trace | None]], total: int, spare: bool) -> None:
        self._replies.activate()
        if spare and self._placement:
            self._answered.wait()
        try:
            # An agent's own calls would join the queue that spares make, and the wait count as its latency.
            while not (self._stopped or self._failure or (spare and self._agent_calls_models)):
                with self._taking:
                    taken = next(pending, None)
                if taken is None:
                    break
                self._do(*taken)
                self._done.append(None)
        except BaseException as error:
            self._failure = self._failure or error
        # A commit for each worker that ends would delay the last.
        if self._failure or len(self._done) == total:
            self._wake.set()

    def _do(self, job: Job, trace: Trace | None) -> None:
        if job.result:
            wanted = any("files" in scorer.inputs for scorer in self._setup.scorers)
            files = {name: self._store.files.get(digest) for name, digest in job.result.files if wanted}
            self._score(ledger.Update(job.result), trace, files, stored=True)
            return
        assert self._placement
        with self._answering:
            if self._stopped:
                return
            started = time.monotonic()
            done = self._placement.run(Request(job.case, self._labels, self._setup.timeout))
        if any(span.kind == "llm" for span in done.spans):
            self._agent_calls_models = True
        self._answered.set()
        careful = self._info.total <= _SMALL_RUN or time.monotonic() - started > _CHEAP_SECONDS
        if self._stopped:
            return
        for span in done.spans:
            if span.model in self._prices:
                span.cost = cost_of(span, self._prices)
        trace = Trace([span for span in done.spans if span.trace_id == done.spans[0].trace_id], self._store)
        injected = {span.name for span in done.spans if INJECTED in (span.attributes_json or "")}
        self._not_injected.update({fault.tool for fault in job.case.faults if not done.error} - injected)
        files = {name: ledger.private_file(data, self._store.privacy) for name, data in done.files.items()}
        result = Result(
            case=job.case,
            trial=job.trial,
            position=job.position,
            answer=done.answer if done.error is None else None,
            error=done.error,
            files=[(name, self._store.files.put(data)) for name, data in files.items()],
            masked=files != done.files,
            **measures(trace),
        )
        update = ledger.Update(result, done.spans)
        if careful and result.error is None and self._setup.scorers:
            self._hand_in(update, wait=True)
            update, careful = ledger.Update(result), False
        self._score(update, trace, done.files, wait=careful)

    def _score(
        self,
        update: ledger.Update,
        trace: Trace | None,
        files: dict[str, bytes],
        *,
        stored: bool = False,
        wait: bool = False,
    ) -> None:
        result = update.result
        fresh: dict[str, Score] = {}
        for scorer in self._setup.scorers:
            names = [name for name in scorer.names if unscored(result, name, retry=self._retry)]
            if self._stopped:
                return
            if names and stored and result.masked:
                fresh |= dict.fromkeys(names, Score(error=ledger.MASKED))
            elif names or not scorer.applies(result.case):
                scores = scorer.score(result.case, result.answer, trace, files)
                fresh |= {name: scores[name] for name in names or scores}
        for name in fresh.keys() & result.scores:  # the try that failed was paid for too
            fresh[name] = fresh[name].billed_with(result.scores[name])
        scored = replace(result, scores=result.scores | fresh)
        self._hand_in(
            update._replace(result=scored, scored=fresh, again=bool(fresh.keys() & result.scores)), wait=wait
        )
