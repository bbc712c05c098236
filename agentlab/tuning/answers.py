"""The agent's answers to the pairs, prepared on background threads."""

import threading
from collections.abc import Sequence

from agentlab.agents import Agent
from agentlab.evaluation.attempt import Request, attempt
from agentlab.evaluation.case import Case
from agentlab.progress import progress
from agentlab.tuning.records import Answer, Ledger

_Job = tuple[int, str]  # the agent's version and the case's identity


class Answers:
    """A case is answered as under evaluation, so the reviewer never sees its own example repeated back."""

    def __init__(self, ledger: Ledger, agent: Agent, threads: int) -> None:
        self._ledger, self._agent, self._threads = ledger, agent, threads
        self._changed = threading.Condition()
        self._queue: dict[_Job, tuple[Agent, Case]] = {}
        self._running: set[_Job] = set()
        self._finished: set[_Job] = set()
        self._workers = 0
        self._failure: BaseException | None = None

    def held(self, cases: Sequence[Case], version: int | None = None) -> dict[str, Answer]:
        """By case id, the newest answers that the current version has given."""
        found = self._ledger.answers.all(str(version or self._agent.config.number))
        newest = {(answer.case_id, answer.question_id): answer for answer in found}
        return {case.case_id: a for case in cases if (a := newest.get((case.case_id, case.identity)))}

    def request(self, cases: Sequence[Case], *, retry: bool = False) -> set[_Job]:
        """Put the cases that need an answer at the head of the queue, and return at once.

        A crash is tried again once after a restart, and whenever `retry` is set.
        """
        agent = self._agent.pinned()
        version = agent.config.number
        with self._changed:
            held = self.held(cases, version)
            wanted = {
                job: (agent, case)
                for case in cases
                for job, answer in [((version, case.identity), held.get(case.case_id))]
                if answer is None or (answer.error and (retry or job not in self._finished))
            }
            waiting = {job: work for job, work in self._queue.items() if job[0] == version}
            self._queue = {job: work for job, work in (wanted | waiting).items() if job not in self._running}
            for _ in range(min(self._threads - self._workers, len(self._queue))):
                self._workers += 1
                threading.Thread(target=self._serve, name="agentlab-answers", daemon=True).start()
        return set(wanted)

    def wait(self, cases: Sequence[Case]) -> dict[str, Answer]:
        """Answer the cases, crashed ones again. An interrupt keeps the answers so far."""
        jobs = self.request(cases, retry=True)
        try:
            with progress("Answering", total=len(jobs), unit="case") as bar, self._changed:
                while left := sum(job in self._queue or job in self._running for job in jobs):
                    bar.update(len(jobs) - left - bar.n)
                    self._changed.wait(0.5)
        except BaseException:
            self.stop()
            raise
        self.raise_failure()
        return self.held(cases)

    def raise_failure(self) -> None:
        """Raise what stopped the background work, such as a full disk."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def stop(self, *, wait: bool = False) -> None:
        """Drop what has not started."""
        with self._changed:
            self._queue.clear()
            self._changed.notify_all()
            self._changed.wait_for(lambda: not (wait and self._workers))

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._queue:
                    self._workers -= 1
                    self._changed.notify_all()
                    return
                job = next(iter(self._queue))
                agent, case = self._queue.pop(job)
                self._running.add(job)
            try:
                self._answer(agent, case)
            except BaseException as error:
                self._failure = error
                self.stop()
            with self._changed:
                self._running.remove(job)
                self._finished.add(job)
                self._changed.notify_all()

    def _answer(self, agent: Agent, case: Case) -> None:
        done = attempt(agent, Request(case, {"source": "review"}))
        trace_id, store = done.spans[0].trace_id, self._ledger.store
        answer = Answer(
            trace_id=trace_id,
            case_id=case.case_id,
            question_id=case.identity,
            answer=None if done.error else done.answer or "",
            error=done.error,
        )
        with store.transaction():
            store.add_spans(done.spans)
            self._ledger.answers.put(trace_id, answer, trace_id=trace_id, part=str(agent.config.number))
