"""Recording and withdrawing reviews, and which of them count."""

from contextlib import suppress
from typing import Any

import polars as pl

from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation.case import Case
from agentlab.evaluation.production import masked
from agentlab.records.assessment import Assessment
from agentlab.records.span import utc
from agentlab.records.trace import Trace
from agentlab.store.labelling import current_user
from agentlab.tuning.pairs import Pairs
from agentlab.tuning.records import Ledger, Review, Verdict, typed

_TEXTS = ("review_id", "case_id", "trace_id", "verdict", "answer", "reason", "expected", "author")


class Reviews:
    """A review is also the feedback `review` on its trace, and a correction the expectation `answer`."""

    def __init__(self, ledger: Ledger, pairs: Pairs) -> None:
        self._ledger, self._store, self._pairs = ledger, ledger.store, pairs

    def add(
        self, trace_id: str, verdict: Verdict, reason: object, expected: object, author: str | None
    ) -> Review:
        if verdict not in ("good", "bad", "skip"):
            raise InputError(f"The verdict is {verdict!r:.80}; give 'good', 'bad' or 'skip'.")
        reason, expected = typed("reason", reason), typed("expected answer", expected)
        if verdict == "bad" and not (reason and expected):
            missing = " and ".join(
                k for k, v in {"`reason`": reason, "`expected`": expected}.items() if not v
            )
            raise InputError(f"A bad review needs a reason and the expected answer; give {missing}.")
        trace = self._store.get_trace(trace_id)
        case, answer, paired = self._subject(trace)
        if verdict != "bad" and expected:
            if expected not in [text.strip() for text in (*case.answers, answer or "")]:
                raise InputError(f"A new expected answer needs the verdict 'bad', and this is {verdict!r}.")
            expected = None
        if verdict == "good" and not (answer or "").strip():
            raise InputError("The agent gave no answer here, so there is none to approve; mark it 'bad'.")
        review = Review(
            verdict=verdict,
            trace_id=trace.trace_id,
            case=case,
            answer=answer,
            reason=reason,
            expected=expected,
            paired=paired,
            tools=tuple(dict.fromkeys(span.name for span in trace.spans if span.kind == "tool")),
            author=current_user() if author is None else str(author),
        )
        with self._store.transaction():
            earlier = self._ledger.reviews.on(trace.trace_id)
            dealt = self._ledger.rounds.get("")
            # Said twice, it is a double click, unless the card has come back in between.
            again = earlier and dealt and earlier[-1].review_id in dealt.earlier
            if earlier and _said(earlier[-1]) == _said(review) and not again:
                return earlier[-1]
            self._ledger.reviews.put(review.review_id, review, trace_id=review.trace_id)
            self._store.assessments.add(_assessments(review))
        return review

    def withdraw(self, review_id: str | None, author: str | None) -> Review:
        with self._store.transaction():
            if review_id is not None:
                review = self._ledger.reviews.get(review_id)
            else:
                author = current_user() if author is None else str(author)
                review = next((each for each in reversed(self.all()) if each.author == author), None)
            if review is None:
                wanted = f"review {review_id!r}" if review_id else f"review by {author!r}"
                raise NotFoundError(f"There is no {wanted} to undo; see `tuning.reviews()`.")
            self._ledger.reviews.delete(review.review_id)
            for assessment in _assessments(review):
                with suppress(NotFoundError):  # deleted by hand already
                    self._store.assessments.delete(assessment.assessment_id)
        return review

    def all(self) -> list[Review]:
        """Oldest first, skips included."""
        return self._ledger.reviews.all()

    def current(self) -> list[Review]:
        """Those whose pair has not been deleted or reworded since."""
        now = self._pairs.now
        return [review for review in self.all() if not review.paired or now.holds(review.case)]

    def standing(self) -> list[Review]:
        """Those that teach: of the current ones, the newest verdict on each trace."""
        judged = [review for review in self.current() if review.verdict != "skip"]
        newest = {review.trace_id: review for review in judged}
        return [review for review in judged if newest[review.trace_id] is review]

    def frame(self) -> pl.DataFrame:
        standing = {review.review_id for review in self.standing()}
        rows = [
            (
                *(getattr(r, name) for name in _TEXTS),
                r.case.question,
                r.review_id in standing,
                utc(r.created_ns),
            )
            for r in reversed(self.all())
        ]
        others: dict[str, Any] = {
            "question": pl.String,
            "teaches": pl.Boolean,
            "created_at": pl.Datetime("us", "UTC"),
        }
        frame = pl.DataFrame(rows, dict.fromkeys(_TEXTS, pl.String) | others, orient="row")
        return frame.select(*_TEXTS[:3], "question", pl.exclude(*_TEXTS[:3], "question"))

    def _subject(self, trace: Trace) -> tuple[Case, str | None, bool]:
        """The case that a trace answered, its answer, and whether the case is one of the pairs."""
        now, prepared = self._pairs.now, self._ledger.answers.get(trace.trace_id)
        if prepared and prepared.case_id in now.dataset:
            case = now.dataset[prepared.case_id]
            if case.identity == prepared.question_id:
                return case, prepared.answer, True
        if trace.state == "IN_PROGRESS" or not (trace.request or "").strip():
            raise InputError(
                f"Trace {trace.trace_id} is unfinished or has no question, so it cannot be reviewed."
            )
        asked = Case.from_trace(trace)
        hidden = masked(asked)
        pair = now.by_identity.get(asked.identity) or now.by_identity.get(hidden.identity)
        return pair or hidden, trace.response if trace.state == "OK" else None, pair is not None


def _said(review: Review) -> tuple[str | None, ...]:
    return review.verdict, review.reason, review.expected, review.author


def _assessments(review: Review) -> list[Assessment]:
    if review.verdict == "skip":
        return []
    feedback = Assessment(
        trace_id=review.trace_id,
        name="review",
        value=review.verdict == "good",
        rationale=review.reason,
        author=review.author,
        assessment_id=review.review_id,
    )
    expectation = Assessment(
        trace_id=review.trace_id,
        type="expectation",
        name="answer",
        value=review.expected,
        author=review.author,
        assessment_id=review.review_id[::-1],
    )
    return [feedback, expectation] if review.expected else [feedback]
