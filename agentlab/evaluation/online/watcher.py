"""Scoring new traces in the background."""

import hashlib
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import polars as pl
from msgspec.structs import replace

from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.evaluation.frames import crash_score
from agentlab.evaluation.judges import Judge
from agentlab.evaluation.online.presence import Presence
from agentlab.evaluation.online.saved import SavedScorer, SavedScorers
from agentlab.evaluation.production import IS_PRODUCTION
from agentlab.evaluation.scoring import Scorer, describe
from agentlab.fingerprint import digest
from agentlab.models import Model
from agentlab.records.assessment import Assessment
from agentlab.records.span import utc
from agentlab.records.trace import Trace
from agentlab.store import Store

RETRY_AFTER = (60, 600, 6000)
"""Seconds from each failure to score a trace until the next try."""
WAIT_FOR_ROOT = 60
"""Seconds that a trace waits for its root span, which an exporter sends last."""

_log = logging.getLogger("agentlab")


def sampled(trace_id: str, rate: float) -> bool:
    """The same in every process, and true at every higher rate."""
    return int.from_bytes(hashlib.sha256(trace_id.encode()).digest()[:6]) < rate * 2**48


@dataclass
class _Job:
    """One saved scorer's progress. It only saves work: the scores in the lab say what is done."""

    saved: SavedScorer
    scorer: Scorer
    version: str
    queue: deque[str] = field(default_factory=deque)
    met: set[str] = field(default_factory=set)
    later: dict[str, float] = field(default_factory=dict)

    @property
    def author(self) -> str:
        return f"online:{self.saved.name}"


class Watcher:
    """Scores new traces with a lab's saved scorers. Any number may watch one lab.

    Attributes:
        scored: Scores that this watcher has written.
        errors: Times that a scorer failed on a trace.
        problems: For each scorer that cannot run here, the reason. Its traces wait.
        presence: How other processes see it while it runs.
    """

    def __init__(self, store: Store, models: Mapping[str, Model], code: Mapping[str, Scorer]) -> None:
        store.check_writable()
        self.scored = 0
        self.errors = 0
        self.problems: dict[str, str] = {}
        self.presence = Presence(store)
        self._store, self._models, self._code = store, models, code
        self._saved = SavedScorers(store)
        self._jobs: dict[str, _Job] = {}
        self._polling = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, interval: float = 1.0) -> Self:
        """Poll in a background thread, with `interval` seconds between rounds."""
        if not interval > 0:
            raise InputError(f"The interval is {interval!r}; give a number of seconds above 0.")
        self.stop()
        self._thread = threading.Thread(
            target=self._run, args=(interval,), name="agentlab-watch", daemon=True
        )
        self._thread.start()
        return self

    def stop(self) -> None:
        """Start no more calls, and wait for those under way, whose scores are kept."""
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._stopping.clear()

    def poll(self) -> None:
        """Score everything that is due, and return when it is done."""
        with self._polling:
            busy = True
            while busy and not self._stopping.is_set():
                enabled = [saved for saved in self._saved.list() if saved.enabled]
                names = {saved.name for saved in enabled}
                self.problems = {name: text for name, text in self.problems.items() if name in names}
                self.presence.tell(self.problems)
                busy = False
                for saved in enabled:
                    busy |= self._take_turn(saved)
                    self.presence.tell(self.problems)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        problems = f", problems={self.problems!r}" if self.problems else ""
        return f"Watcher(running={self.running}, scored={self.scored}, errors={self.errors}{problems})"

    def _run(self, interval: float) -> None:
        last = None
        while not self._stopping.is_set():
            try:
                self.presence.arrive()
                self.poll()
            except Exception as error:  # such as a network folder that is away for a moment
                if last != (last := describe(error)):
                    _log.warning("agentlab cannot read the saved scorers, and will try again: %s", last)
            self._stopping.wait(interval)
        with suppress(Exception):  # the lock goes first, and without it a notice left behind does not count
            self.presence.leave()

    def _take_turn(self, saved: SavedScorer) -> bool:
        """Work on one batch, so that no scorer's backlog holds up the rest. True if there was one."""
        try:
            job = self._job(saved)
            if busy := bool(job.queue or self._refill(job)):
                # Judging under the lock keeps two watchers from paying for the same trace.
                lock = self._store.lock(f"scorer-{digest(saved.name)}")
                with suppress(TimeoutError), lock.acquire(timeout=0.2):
                    self._score_batch(job)
        except Exception as error:
            self._jobs.pop(saved.name, None)
            if self.problems.get(saved.name) != str(error):
                _log.warning("agentlab cannot run the scorer %r: %s", saved.name, error)
            self.problems = self.problems | {saved.name: str(error)}
            return False
        self.problems = {name: text for name, text in self.problems.items() if name != saved.name}
        return busy

    def _job(self, saved: SavedScorer) -> _Job:
        scorer = self._saved.build(saved, self._models, self._code)
        job, version = self._jobs.get(saved.name), scorer.version
        if job is None or (job.saved, job.version) != (saved, version):
            job = self._jobs[saved.name] = _Job(saved, scorer, version)
        job.scorer = scorer  # its model may have a new key or address
        return job

    def _refill(self, job: _Job) -> deque[str]:
        wanted = (pl.col("request_time") >= utc(job.saved.since_ns)) & (pl.col("state") != "IN_PROGRESS")
        frame = self._store.traces(job.saved.where).select(
            "trace_id", "request_time", "state", "run_id", "source"
        )
        ids = frame.filter(wanted, IS_PRODUCTION)["trace_id"].reverse().to_list()
        new = [trace_id for trace_id in ids if trace_id not in job.met]
        job.met.update(new)
        job.queue += [trace_id for trace_id in new if sampled(trace_id, job.saved.sample_rate)]
        now = time.time()
        job.queue += [trace_id for trace_id, due in job.later.items() if due <= now]
        job.later = {trace_id: due for trace_id, due in job.later.items() if due > now}
        return job.queue

    def _score_batch(self, job: _Job) -> None:
        workers = job.scorer.model.concurrency if isinstance(job.scorer, Judge) else 0
        ids = [job.queue.popleft() for _ in range(min(len(job.queue), 4 * workers or 500))]
        held: dict[str, list[Assessment]] = {trace_id: [] for trace_id in ids}
        for assessment in self._store.assessments.of_traces(ids):
            if assessment.author == job.author:
                held[assessment.trace_id].append(assessment)
        traces = self._store.get_traces(i for i in ids if self._is_due(job, i, _next_try(job, held[i])))
        ready = [trace for trace in traces if self._is_due(job, trace.trace_id, _whole_at(trace))]

        def score(trace: Trace) -> list[Assessment]:
            if self._stopping.is_set() or (workers and self._saved.find(job.saved.name) != job.saved):
                job.met.discard(trace.trace_id)
                return []
            return _assess(job, trace, held[trace.trace_id])

        with ThreadPoolExecutor(workers or 1) as pool:
            written = [each for found in (pool.map if workers else map)(score, ready) for each in found]
        if workers:  # a trace may have been purged during the call
            written = [each for each in written if self._store.has_trace(each.trace_id)]
        self._store.assessments.add(written)
        failed = [each for each in written if each.error]
        job.later |= {each.trace_id: _next_try(job, [each]) for each in failed}
        self.scored += len(written) - len(failed)
        self.errors += len(failed)

    def _is_due(self, job: _Job, trace_id: str, due: float) -> bool:
        now = time.time()
        if now < due < math.inf:
            job.later[trace_id] = due
        return due <= now


def _next_try(job: _Job, held: list[Assessment]) -> float:
    """When a trace with these scores is due: never once it is scored, and at once for a mended scorer."""
    failed = next((assessment for assessment in held if assessment.error), None)
    if failed is None:
        return math.inf if held else 0
    if failed.metadata.get("scorer_version") != job.version:
        return 0
    pauses = RETRY_AFTER[failed.metadata.get("tries", 1) - 1 :]
    return float((failed.updated_ns or failed.created_ns) / 1e9 + pauses[0]) if pauses else math.inf


def _whole_at(trace: Trace) -> float:
    if trace.root.parent_id is None:
        return 0
    return max(span.end_ns or span.start_ns for span in trace.spans) / 1e9 + WAIT_FOR_ROOT


def _assess(job: _Job, trace: Trace, held: list[Assessment]) -> list[Assessment]:
    metrics = job.scorer.metrics
    # As in a run, a crash fails. A function that declares no kind of value has to say so itself.
    crashed = trace.state == "ERROR" and job.scorer.kind is not None
    crashed = crashed and job.scorer.applies(Case.from_trace(trace))
    scores = {m.name: crash_score(m) for m in metrics} if crashed else job.scorer.score_trace(trace)
    earlier = {assessment.name: assessment for assessment in held}
    written = []
    for metric in metrics:
        name = metric.name if len(metrics) > 1 else job.saved.name
        key = digest([job.author, name, trace.trace_id])
        new = metric.assessment(scores[metric.name], trace.trace_id, assessment_id=f"online-{key}")
        new = replace(new, name=name, author=job.author)
        if old := earlier.get(name):
            if not old.error:
                continue
            new.created_ns, new.updated_ns = old.created_ns, new.created_ns
            if new.error and old.metadata.get("scorer_version") == job.version:
                new.metadata["tries"] = old.metadata.get("tries", 1) + 1
        written.append(new)
    return written
