"""The cards that wait for a review."""

from collections.abc import Sequence

import msgspec
import polars as pl

from agentlab.agents import Agent
from agentlab.evaluation.case import Case
from agentlab.tuning import order
from agentlab.tuning.answers import Answers
from agentlab.tuning.pairs import Pairs
from agentlab.tuning.records import Answer, Ledger, Review, Round, Why
from agentlab.tuning.reviews import Reviews

AHEAD = 10
"""Answers prepared ahead in a cold start. Later rounds are answered whole, as their order depends on it."""

REASONS: dict[Why, str] = {
    "varied": "It was chosen for variety.",
    "uncovered": "No guideline covers it.",
    "low_confidence": "The answer has little in common with the expected one.",
    "skipped": "It was skipped earlier.",
    "undone": "Its review was undone.",
}


class Card(msgspec.Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """A pair and the current version's answer to it.

    Attributes:
        trace_id: None until the answer is ready.
        error: Why the agent gave no answer.
        why: The keys of `REASONS` for which the deck chose it.
        reviews: In the Q&A check, its last three reviews, newest first and without skips.
    """

    case_id: str
    question: str
    expected: str | None
    history: list[dict[str, object]] = []
    trace_id: str | None = None
    answer: str | None = None
    error: str | None = None
    confidence: float | None = None
    why: tuple[Why, ...] = ()
    reviews: tuple[Review, ...] = ()

    @classmethod
    def of(cls, case: Case, answer: Answer | None) -> Card:
        card = cls(case_id=case.case_id, question=case.question, expected=case.expected, history=case.history)
        if answer is None:
            return card
        given = {name: getattr(answer, name) for name in ("trace_id", "answer", "error")}
        return msgspec.structs.replace(card, **given, confidence=order.confidence(case, answer))

    @property
    def reason(self) -> str:
        """`why`, in words."""
        return " ".join(REASONS[key] for key in self.why)


class Deck:
    """A round of up to 50 cards. Another is dealt when the agent or the pairs change, or by `deal`."""

    def __init__(
        self, ledger: Ledger, agent: Agent, pairs: Pairs, reviews: Reviews, answers: Answers
    ) -> None:
        self._ledger, self._agent, self._pairs = ledger, agent, pairs
        self._reviews, self._answers = reviews, answers
        self._watched = False

    @property
    def remaining(self) -> int:
        return len(self._left(self._round()))

    @property
    def size(self) -> int:
        """The cards of this round, reviewed or not."""
        return len(self._round().cards)

    @property
    def cold(self) -> bool:
        """Whether this is the first round, which is ordered by variety alone."""
        return self._round().cold

    def cards(self) -> list[Card]:
        """The cards that remain, best first. It returns at once, and has the next answers prepared."""
        self._watched = True
        self._answers.raise_failure()
        dealt = self._round()
        cases = self._left(dealt)
        self._answers.request(cases[:AHEAD] if dealt.cold else cases)
        return _ranked(dealt, cases, self._answers.held(cases))

    def answered(self, limit: int | None = None) -> list[Card]:
        """Like `cards`, but it waits for the answers, and deals again if no card remains."""
        dealt = self._round()
        if not self._left(dealt):
            dealt = self._deal(cold=False)
        cases = self._left(dealt)[: limit if dealt.cold else None]
        ranked = _ranked(dealt, cases, self._answers.wait(cases))
        return [card for card in ranked if card.trace_id][:limit]

    def deal(self) -> int:
        """Start a new round, and return its size. Skipped cards come back after all others."""
        return len(self._deal(cold=False).cards)

    def refresh(self) -> None:
        """Prepare the current version's answers in the background, if someone is using `cards`."""
        if self._watched:
            self.cards()

    def put_back(self, review: Review) -> None:
        """Put the card of a withdrawn review on top."""
        case_id = review.case_id
        if not self._pairs.now.holds(review.case) or review.case.cluster in self._pairs.reserved():
            return
        dealt = self._round()
        if not (left := self._left(dealt)) or left[0].case_id != case_id or not dealt.cold:
            dealt.cards.pop(case_id, None)
            dealt.earlier += [each.review_id for each in self._reviews.all() if each.case_id == case_id]
            dealt.cards = {case_id: "undone", **dealt.cards}
            self._ledger.rounds.put("", dealt)

    def __repr__(self) -> str:
        return f"Deck({self.remaining} of {self.size} cards left)"

    def _basis(self) -> str:
        dataset = self._pairs.now.dataset
        return f"{self._agent.config.number}/{dataset.version}/{dataset.name}"

    def _round(self) -> Round:
        dealt = self._ledger.rounds.get("")
        if dealt and dealt.basis == self._basis():
            return dealt
        return self._deal(cold=not self._ledger.updates.all() and (dealt is None or dealt.cold))

    def _deal(self, *, cold: bool) -> Round:
        basis, reviews = self._basis(), self._reviews.current()
        judged = {review.case_id: review.case.question for review in reviews if review.verdict != "skip"}
        reserved = self._pairs.reserved()
        cards = order.deal(
            [c for c in self._pairs.now.dataset if c.case_id not in judged and c.cluster not in reserved],
            reviewed=list(judged.values()),
            skipped={review.case_id for review in reviews},
            covering=None if cold else self._covering(reviews),
            seed=len(reviews),
            by=self._ledger.settings.similarity or "wording",
        )
        earlier = [review.review_id for review in reviews if review.case_id in cards]
        dealt = Round(cards=cards, cold=cold, basis=basis, earlier=earlier)
        self._ledger.rounds.put("", dealt)
        return dealt

    def _covering(self, reviews: Sequence[Review]) -> list[str]:
        rules = [rule for rule in self._ledger.rules.all() if rule.state == "accepted"]
        sources = {source for rule in rules for source in rule.sources}
        return [
            *(text for rule in rules for text in (rule.text, rule.scope) if text),
            *(review.case.question for review in reviews if review.review_id in sources),
        ]

    def _left(self, dealt: Round) -> list[Case]:
        dataset = self._pairs.now.dataset
        done = {r.case_id for r in self._reviews.current() if r.review_id not in dealt.earlier}
        return [dataset[key] for key in dealt.cards if key not in done and key in dataset]


def _ranked(dealt: Round, cases: Sequence[Case], answers: dict[str, Answer]) -> list[Card]:
    cards = []
    for case in cases:
        card, why = Card.of(case, answers.get(case.case_id)), (dealt.cards[case.case_id],)
        doubtful = not dealt.cold and card.confidence is not None and card.confidence < order.LOW_CONFIDENCE
        cards.append(msgspec.structs.replace(card, why=(*why, "low_confidence") if doubtful else why))
    return cards if dealt.cold else sorted(cards, key=_rank)


def _rank(card: Card) -> tuple[bool, ...]:
    why = card.why
    return ("undone" not in why, not card.trace_id, "skipped" in why, len(why) < 2, "uncovered" not in why)


def cards_frame(cards: Sequence[Card]) -> pl.DataFrame:
    texts = ("case_id", "trace_id", "question", "expected", "answer", "error")
    rows = [(*(getattr(card, name) for name in texts), card.confidence, card.reason) for card in cards]
    schema = dict.fromkeys(texts, pl.String) | {"confidence": pl.Float64, "why": pl.String}
    return pl.DataFrame(rows, schema, orient="row")
