"""How far a scorer agrees with people."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from msgspec.structs import replace

from agentlab import stats
from agentlab.analysis.shown import Shown
from agentlab.analysis.steps import shorten
from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.evaluation.frames import CRASHED
from agentlab.evaluation.judges.learning import Label, score_labelled
from agentlab.evaluation.ledger import read_results
from agentlab.evaluation.results import Result
from agentlab.evaluation.score import Score, verdict_of
from agentlab.evaluation.scoring import Scorer
from agentlab.records.assessment import Assessment, Value
from agentlab.records.trace import Trace
from agentlab.store import Store
lazy from agentlab.reports.blocks import Block, Table, Text, Verdict

TAUGHT = "the judge was taught on it"

_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Agreement(Shown):
    """A scorer's verdicts beside people's.

    Attributes:
        pairs: One row for each trace with both: `trace_id request response human judge human_reason
            judge_reason`.
        excluded: Labels that are not among the pairs, counted by the reason. A judge's error is one.
    """

    scorer: str
    label: str
    pairs: pl.DataFrame
    excluded: dict[str, int]

    @property
    def n(self) -> int:
        return self.pairs.height

    @property
    def accuracy(self) -> stats.Estimate:
        return stats.wilson(self.n - self.disagreements.height, self.n)

    @property
    def balanced_accuracy(self) -> stats.Estimate:
        """The mean of the shares of people's passes and of their fails that the scorer got right."""
        return stats.balanced_accuracy(**self.counts)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa: 0 is what chance would give, and 1 is full agreement."""
        return stats.kappa(self.pairs["human"].to_list(), self.pairs["judge"].to_list())

    @property
    def disagreements(self) -> pl.DataFrame:
        return self.pairs.filter(pl.col("human") != pl.col("judge"))

    @property
    def matrix(self) -> pl.DataFrame:
        """The confusion matrix: a row for each verdict of people, and a column for each of the scorer."""
        named = {value for pair in self._cells for value in pair}
        values = [True, False] if self.pairs["human"].dtype == pl.Boolean else sorted(named)
        columns = {f"judge: {said}": [self._cells[human, said] for human in values] for said in values}
        return pl.DataFrame({"human": values, **columns})

    @property
    def counts(self) -> dict[str, int]:
        """The four cells of a pass/fail matrix. `false_pass` is a pass that a person failed."""
        cells = {"true_pass": (True, True), "false_fail": (True, False)}
        cells |= {"true_fail": (False, False), "false_pass": (False, True)}
        return {name: self._cells[cell] for name, cell in cells.items()}

    @cached_property
    def _cells(self) -> Counter[tuple[Any, ...]]:
        return Counter(self.pairs.select("human", "judge").rows())

    def __str__(self) -> str:
        shares = {"agree": self.accuracy, "balanced": self.balanced_accuracy}
        parts = [
            f"{self.n:,} labels",
            *(f"{k} {percent(v)}" for k, v in shares.items() if v.value is not None),
        ]
        if (kappa := self.kappa) is not None:
            parts.append(f"kappa {kappa:.2f}")
        return ", ".join(parts) + left_out(self.excluded)

    def _blocks(self) -> list[Block]:
        values = self.matrix["human"].to_list()
        cells = [[_word(human), *(f"{n:,}" for n in counts)] for human, *counts in self.matrix.iter_rows()]
        blocks: list[Block] = [
            Verdict(f"The scorer {self.scorer!r} beside the feedback {self.label!r}", f"{self}."),
            Table(
                ["People", *(f"Scorer: {_word(said)}" for said in values)], cells, range(1, len(values) + 1)
            ),
        ]
        wrong = self.disagreements
        if wrong.height:
            shown = wrong.head(_SHOWN).select("request", "response", "human", "judge", "judge_reason")
            rows = [[_word(value) for value in row] for row in shown.iter_rows()]
            blocks += [
                Text(f"{shown.height:,} of the {wrong.height:,} in `.disagreements`", "heading"),
                Table(["Request", "Response", "People", "Scorer", "Its reason"], rows),
            ]
        return blocks


def _word(value: bool | str | None) -> str:
    return ("pass" if value else "fail") if isinstance(value, bool) else shorten(value or "", 200)


def percent(estimate: stats.Estimate) -> str:
    return f"{estimate.value:.1%} [{estimate.low:.1%}, {estimate.high:.1%}]"


def left_out(excluded: dict[str, int]) -> str:
    counts = "; ".join(f"{count:,} as {reason}" for reason, count in excluded.items())
    return f" (left out: {counts})" if counts else ""


def agreement(
    store: Store,
    scorer: str | Scorer,
    *,
    label: str | None = None,
    where: str | None = None,
    pass_mark: float | None = None,
) -> Agreement:
    """Compare people's labels with the stored scores of a name, or with a scorer's own fresh ones."""
    if isinstance(scorer, str):
        labels, excluded = read_labels(store, label or scorer, where)
        stored, older = stored_scores(store, scorer, [each.trace.trace_id for each in labels])
        return compare_stored(scorer, label or scorer, labels, stored, older, excluded, pass_mark)
    if len(scorer.names) > 1:
        raise InputError(f"{scorer.name!r} gives several scores; name one of {scorer.names} to compare it.")
    labels, excluded = read_labels(store, label or scorer.name, where)
    pairs = zip(labels, score_labelled(scorer, labels), strict=True)
    mark = scorer.pass_mark if pass_mark is None else pass_mark
    return compare(scorer.name, label or scorer.name, pairs, excluded, mark)


def read_labels(store: Store, name: str, where: str | None) -> tuple[list[Label], Counter[str]]:
    """People's newest label of a name on each matching trace, and a count of those that cannot be used."""
    feedback = store.assessment_frame("source = 'human' and type = 'feedback'")
    matching = pl.col("trace_id").is_in(store.traces(where)["trace_id"].implode())
    ids = feedback.filter(matching, name=name)["trace_id"].unique().sort()
    if ids.is_empty():
        raise InputError(
            f"No {'matching ' * bool(where)}trace has a person's feedback named {name!r}; pass `label=` (the "
            f"lab has {sorted(set(feedback['name'])) or 'none'}), or add some with `lab.add_feedback`."
        )
    newest = {
        each.trace_id: each
        for each in _by_age(store.assessments.of_traces(ids), name)
        if each.source == "human" and isinstance(each.value, int | float | str)
    }
    chosen = sorted(newest.values(), key=lambda each: (each.created_ns, each.trace_id))
    if {each.value for each in chosen} == {0, 1}:  # fail and pass, also beside a score from 0 to 100
        chosen = [replace(each, value=bool(each.value)) for each in chosen]
    traces = list(store.get_traces(each.trace_id for each in chosen))
    runs = {trace.run_id for trace in traces if trace.run_id}
    results = {result.trace_id: result for run_id in runs for result in read_results(store, run_id)}
    labels = [_label(store, t, a, results.get(t.trace_id)) for t, a in zip(traces, chosen, strict=True)]
    return labels, +Counter({"it is no verdict on the whole trace": len(ids) - len(labels)})


def _label(store: Store, trace: Trace, given: Assessment, result: Result | None) -> Label:
    """A run knows more of a case than its trace does, but an expectation put on the trace is newer."""
    case, files = Case.from_trace(trace), {}
    if result:
        case = (
            result.case
            if case.expected is None
            else replace(
                result.case,
                expected=case.expected,
                alternatives=case.alternatives or result.case.alternatives,
            )
        )
        files = {name: store.files.get(key) for name, key in result.files}
    return Label(trace, case, files, given.value, given.rationale, given.assessment_id)


def stored_scores(store: Store, name: str, trace_ids: Iterable[str]) -> tuple[dict[str, Score], set[str]]:
    """Scores by the newest version of a scorer, and the traces that only other versions have scored."""
    found = [each for each in _by_age(store.assessments.of_traces(trace_ids), name) if each.source != "human"]
    version = found[-1].metadata.get("scorer_version") if found else None
    scores = {
        each.trace_id: Score(each.value, each.rationale, each.error, details=each.metadata.get("details", {}))
        for each in found
        if each.metadata.get("scorer_version") == version
    }
    return scores, {each.trace_id for each in found} - scores.keys()


def _by_age(assessments: list[Assessment], name: str) -> list[Assessment]:
    named = (a for a in assessments if (a.name, a.type, a.span_id) == (name, "feedback", None))
    return sorted(named, key=lambda each: each.updated_ns or each.created_ns)


def compare_stored(
    name: str,
    label: str,
    labels: Sequence[Label],
    scores: dict[str, Score],
    older: set[str],
    excluded: Counter[str],
    pass_mark: float | None,
) -> Agreement:
    if not scores:
        raise InputError(
            f"No labelled trace has a score named {name!r}; pass the scorer itself to score them now."
        )
    for trace_id in (each.trace.trace_id for each in labels if each.trace.trace_id not in scores):
        excluded["an earlier version scored it" if trace_id in older else "it has no score"] += 1
    pairs = [(each, scores[each.trace.trace_id]) for each in labels if each.trace.trace_id in scores]
    return compare(name, label, pairs, excluded, pass_mark)


def compare(
    name: str,
    label: str,
    pairs: Iterable[tuple[Label, Score]],
    excluded: Counter[str],
    pass_mark: float | None,
) -> Agreement:
    rows, excluded = [], excluded.copy()
    for human, score in pairs:
        if reason := why_unusable(human, score, pass_mark):
            excluded[reason] += 1
        else:
            texts = (human.trace.trace_id, human.trace.request, human.trace.response)
            said = verdict(score.value, pass_mark)
            rows.append(
                (*texts, human_verdict(human.value, said, pass_mark), said, human.reason, score.reason)
            )
    kind = pl.String if rows and isinstance(rows[0][4], str) else pl.Boolean
    schema = {
        **dict.fromkeys(("trace_id", "request", "response"), pl.String),
        **dict.fromkeys(("human", "judge"), kind),
        **dict.fromkeys(("human_reason", "judge_reason"), pl.String),
    }
    return Agreement(name, label, pl.DataFrame(rows, schema, orient="row"), dict(excluded))


def why_unusable(label: Label, score: Score, pass_mark: float | None) -> str | None:
    """Why a label says nothing about the scorer; None if it does."""
    if score.error:
        return "the scorer failed on it"
    if score.value is None or score.reason == CRASHED:
        return "the scorer does not apply to it"
    if score.details.get("taught"):
        return TAUGHT
    if human_verdict(label.value, verdict(score.value, pass_mark), pass_mark) is None:
        return "the label is not on the scorer's scale"
    return None


def verdict(value: Any, pass_mark: float | None) -> bool | str:
    if isinstance(value, bool | str):
        return value
    if pass_mark is None:
        raise InputError(f"The scores are numbers, such as {value!r:.40}; give the `pass_mark=` for a pass.")
    return bool(value >= pass_mark)


def human_verdict(value: Value, like: bool | str, pass_mark: float | None) -> bool | str | None:
    """A person's label in the terms of a scorer's verdict `like`; None if it has no place there."""
    if isinstance(like, str):
        if not isinstance(value, str):
            return None
        return like if value.strip().casefold() == like.casefold() else value.strip()
    if isinstance(value, str):
        return verdict_of(value)
    if pass_mark is None and value not in (0, 1):
        # Leaving it out would keep a rating of 1, the worst of a scale, and count that as a pass.
        raise InputError(
            f"People's labels are ratings, such as {value}, and the scorer says yes or no; give the "
            "`pass_mark=` for a pass, or a `label=` that is yes or no."
        )
    return bool(value) if pass_mark is None or isinstance(value, bool) else value >= pass_mark
