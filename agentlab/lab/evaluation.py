"""A lab's datasets and runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

lazy import polars as pl

from agentlab.lab.base import LabBase
lazy from agentlab.evaluation import Dataset, Policy, Run
lazy from agentlab.evaluation.dataset import list_datasets
lazy from agentlab.evaluation.loading import load_run
lazy from agentlab.evaluation.purging import recount
lazy from agentlab.evaluation.run import Scorers
lazy from agentlab.evaluation.runs import delete_runs, get_run, runs_frame
lazy from agentlab.evaluation.starting import evaluate, score_traces


class EvaluationMethods(LabBase):
    """A lab's datasets and runs."""

    def dataset(
        self,
        name: str,
        cases: Any = None,
        *,
        question: str | None = None,
        expected: str | Literal[False] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Dataset:
        """Make or update a named set of cases; with the name alone, open its newest version.

        The same cases again change nothing. Other cases make a new version, which keeps what was
        added, edited or removed through the dataset since.

        Args:
            name: The dataset's name.
            cases: An xlsx, csv or JSON-lines file (or its bytes), a frame, the frame of `traces()`, or a
                list of dicts, `Case` objects, traces, `(question, expected)` pairs or questions.
            question: The column of questions, where it has none of the usual headers.
            expected: The same for expected answers; False if there are none.
            sheet: The sheet of a workbook, where several hold a table.
            encoding: The encoding of a text file, where it is not found by itself.
        """
        if cases is None:
            return Dataset(self.store, name)
        return Dataset.declare(
            self.store, name, cases, question=question, expected=expected, sheet=sheet, encoding=encoding
        )

    def datasets(self) -> pl.DataFrame:
        """The newest version of each dataset."""
        return list_datasets(self.store)

    def evaluate(
        self,
        agent: Callable[..., Any],
        cases: Any,
        scorers: Scorers = None,
        *,
        version: str | None = None,
        name: str | None = None,
        trials: int = 1,
        policy: Policy | None = None,
        environment: str | Mapping[str, Any] | None = None,
        only: str | Iterable[str] | None = None,
        resume: bool = False,
        concurrency: int | None = None,
        timeout: float | None = None,
        isolate: bool = False,
        executor: Any = None,
    ) -> Run:
        """Put each case to an agent, score the answers, and keep it all as a run.

        Args:
            agent: Any callable that takes the question: sync, async or a generator of text.
            cases: A dataset or its name, or anything that `dataset` reads.
            scorers: Scorers or plain functions. With none, score later with `Run.rescore`.
            version: A tag for `compare` to find the run by. It labels the agent and never selects one.
            name: The run's name; by default the tag, else the agent's name.
            trials: How many times to run each case.
            policy: When a case passes. By default, when every pass/fail scorer does.
            environment: A label, or a dict of settings with a `label`. Only equal ones compare.
            only: A filter over the cases, such as `intent = 'price'`, or a list of their ids.
            resume: Go on with the newest unfinished run that had these arguments, if there is one.
            concurrency: Cases at once, on threads. By default what the models take; a plain function gets 8.
            timeout: Seconds after which a case fails. Only `isolate` can also stop the agent.
            isolate: Run each case in its own process and working folder. It is no security boundary.
            executor: A Dask `Client` or any `concurrent.futures.Executor` to run the agent on.
        """
        return evaluate(
            self.store,
            agent,
            cases,
            scorers,
            version=version,
            name=name,
            trials=trials,
            policy=policy,
            environment=environment,
            only=only,
            resume=resume,
            concurrency=concurrency,
            timeout=timeout,
            isolate=isolate,
            executor=executor,
        )

    def evaluate_traces(
        self,
        traces: Any,
        scorers: Scorers,
        *,
        cases: Any = None,
        version: str | None = None,
        name: str | None = None,
        policy: Policy | None = None,
        environment: str | Mapping[str, Any] | None = None,
        concurrency: int | None = None,
    ) -> Run:
        """Score stored traces as a run, without calling an agent.

        `traces` is a filter, a frame with `trace_id`, a list of ids or traces, or None for all. Unfinished
        ones are left out, and those with the same question are trials of one case. `version` is by
        default the one that they all share. With `cases`, such as a dataset, each trace is scored as the
        case that has its question and earlier turns.
        """
        return score_traces(
            self.store,
            traces,
            scorers,
            cases=cases,
            version=version,
            name=name,
            policy=policy,
            environment=environment,
            concurrency=concurrency,
        )

    def load_run(
        self,
        source: Any,
        *,
        version: str | None = None,
        name: str | None = None,
        case: str | None = None,
        trial: str | None = None,
        messages: str | None = None,
        question: str | None = None,
        answer: str | None = None,
        expected: str | None = None,
        error: str | None = None,
        group: str | None = None,
        scores: Sequence[str] | Mapping[str, Mapping[str, Any]] = (),
        tags: Sequence[str] = (),
        dataset: str | None = None,
        policy: Policy | None = None,
        environment: str | Mapping[str, Any] | None = None,
    ) -> Run:
        """Load results made elsewhere as a run, with a trace for each row. Loading twice adds nothing.

        The arguments from `case` to `tags` name columns, or paths into a row such as `info.error`.

        Args:
            source: A JSON, JSON-lines, csv or xlsx file, a frame or a list of dicts.
            version: A tag for `compare` to find the run by.
            name: The run's name; by default the file's.
            case: The case's id. Without it, the question identifies the case.
            trial: The trial's number. Without it, a case's rows are numbered in order.
            messages: The conversation, as chat messages. Or give `question` and `answer`.
            question: The question.
            answer: The agent's answer.
            expected: The expected answer.
            error: Why the agent crashed, in the rows where it did. By default a field named `error`
                that has text in a row with no answer.
            group: What related cases have in common.
            scores: The scores. One of only 0 and 1, or yes and no, is boolean. For a number that can
                pass or fail, give a dict: `{"grade": {"range": (0, 10), "pass_mark": 7}}`.
            tags: Labels to break the results down by.
            dataset: A name for the cases, to tell apart runs on different ones that share a tag.
            policy: When a case passes.
            environment: A label, or a dict of settings with a `label`.
        """
        columns = {
            "case": case,
            "trial": trial,
            "messages": messages,
            "question": question,
            "answer": answer,
            "expected": expected,
            "error": error,
            "group": group,
        }
        return load_run(
            self.store,
            source,
            columns,
            scores=scores,
            tags=tags,
            version=version,
            name=name,
            dataset=dataset,
            environment=environment,
            policy=policy,
        )

    def runs(self, where: str | None = None) -> pl.DataFrame:
        """The runs, newest first, with each one's pass rate and, in `scores`, each scorer's mean."""
        return runs_frame(self.store, where)

    def get_run(self, key: str) -> Run:
        """The run with this id, else the newest with this name or version tag."""
        return get_run(self.store, key)

    def delete_runs(self, runs: Iterable[Run | str] | Run | str) -> None:
        """Delete runs, given as objects or ids. Their traces and all that is on them stay."""
        delete_runs(self.store, runs)

    def _after_purge(self) -> None:
        super()._after_purge()
        recount(self.store)

    def _views(self) -> dict[str, Callable[[], pl.DataFrame]]:
        return super()._views() | {"runs": self.runs, "datasets": self.datasets}
