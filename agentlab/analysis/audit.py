"""A random sample for people to label, and the pass rate that it corrects."""

import re
from collections import Counter
from dataclasses import dataclass

import msgspec
import polars as pl

from agentlab import stats
from agentlab.analysis.agreement import (
    Agreement,
    compare_stored,
    left_out,
    percent,
    read_labels,
    stored_scores,
    verdict,
)
from agentlab.errors import InputError
from agentlab.evaluation.frames import CRASHED
from agentlab.fingerprint import digest
from agentlab.store import Entry, Store, Table


class Draw(msgspec.Struct):
    """A trace that chance chose for the audit of a scorer."""

    trace_id: str


def _draws(store: Store) -> Table[Draw]:
    return store.table("audits", Draw)


def audited(store: Store, scorer: str | None = None) -> set[str]:
    """The traces in one scorer's audit sample, or in any."""
    return {draw.trace_id for draw in _draws(store).list(group=scorer)}


def audit_sample(store: Store, scorer: str, n: int, where: str | None) -> pl.DataFrame:
    """Draw `n` of the matching traces that the scorer has scored, and remember the draw."""
    if not isinstance(n, int) or n < 1:
        raise InputError(f"The sample size is {n!r}; give a whole number, such as 50.")
    if where and re.search(r"\b(scores|feedback)\b\"?\s*\.", where, re.IGNORECASE):
        raise InputError(
            f"The filter {where!r} chooses by verdict, which would bias the audit; drop that part."
        )
    traces = store.traces(where)
    scores, _ = stored_scores(store, scorer, traces["trace_id"])
    eligible = [
        trace_id
        for trace_id, score in scores.items()
        if score.value is not None and score.reason != CRASHED and not score.details.get("taught")
    ]
    if not eligible:
        raise InputError(f"No matching trace has a score named {scorer!r}; score some traces first.")
    # A hash is a fixed random order: a larger sample holds the smaller, and a repeated call the same traces.
    chosen = sorted(eligible, key=lambda trace_id: digest(["audit", trace_id]))[:n]
    held = audited(store, scorer)
    _draws(store).put_many(Entry(f"{scorer}.{i}", Draw(i), scorer, i) for i in chosen if i not in held)
    sample = pl.DataFrame({"trace_id": chosen}).join(traces, on="trace_id", maintain_order="left")
    return sample.drop("scores")  # a labeller who sees the verdict tends to agree with it


@dataclass(frozen=True, repr=False)
class CorrectedRate:
    """A pass rate with the judge's errors taken out (Rogan and Gladen).

    Attributes:
        judged: The pass rate as the judge gave it.
        audit: The judge's agreement with people on the audit sample.
        excluded: Matching traces with a score that is not in `n`, counted by the reason.
    """

    value: float
    low: float
    high: float
    n: int
    judged: stats.Estimate
    audit: Agreement
    excluded: dict[str, int]

    def __repr__(self) -> str:
        rate = percent(stats.Estimate(self.value, self.low, self.high, self.n))
        return (
            f"CorrectedRate({rate} of {self.n:,} traces{left_out(self.excluded)}; the judge said "
            f"{percent(self.judged)}; audited on {self.audit.n:,} labels)"
        )


def corrected_pass_rate(
    store: Store, scorer: str, *, label: str | None, where: str | None, pass_mark: float | None
) -> CorrectedRate:
    """Correct the pass rate of the matching traces by the errors found on the audit sample alone."""
    sample = audited(store, scorer)
    if not sample:
        raise InputError(
            f"{scorer!r} has no audit sample, and labels that people chose would bias the correction; "
            f"label the traces of `lab.audit_sample({scorer!r})` first."
        )
    matching = set(store.traces(where)["trace_id"])
    scores, older = stored_scores(store, scorer, matching | sample)
    labels, _ = read_labels(store, label or scorer, None)
    labels = [each for each in labels if each.trace.trace_id in sample]
    excluded = +Counter({"nobody has labelled it yet": len(sample) - len(labels)})
    audit = compare_stored(scorer, label or scorer, labels, scores, older, excluded, pass_mark)

    counted = [scores[trace_id] for trace_id in matching & scores.keys()]
    crashes = sum(score.reason == CRASHED and score.value is not None for score in counted)
    verdicts = [verdict(s.value, pass_mark) for s in counted if s.value is not None and s.reason != CRASHED]
    passes, n = verdicts.count(True), len(verdicts) + crashes
    # A crash fails whatever the judge would have said, so only the rest are corrected.
    corrected = stats.rogan_gladen(passes, len(verdicts), **audit.counts)
    value, low, high = ((x or 0.0) * len(verdicts) / n for x in corrected[:3])
    errors = sum(score.error is not None for score in counted)
    unused = {
        "the scorer failed on it": errors,
        "the scorer does not apply to it": len(counted) - n - errors,
        "an earlier version scored it": len(older & matching),
    }
    return CorrectedRate(
        value, low, high, n, stats.wilson(passes, n), audit, {k: v for k, v in unused.items() if v}
    )
