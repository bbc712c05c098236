"""The kernel's side of `view.js` and `card.js`."""

from typing import Any

from agentlab.errors import InputError
from agentlab.records.payload import to_text
from agentlab.tuning import Card, Tuning
from agentlab.tuning.records import MAX_TEXT, Verdict
from agentlab.widgets.base import Language, in_background, markdown, static
from agentlab.widgets.base.errors import in_both
from agentlab.widgets.base.values import preview
from agentlab.widgets.explorer.browsing import Browsing

_TURNS = 6


class Reviewing(Browsing):
    """A widget that shows cards and records reviews.

    Attributes:
        tuning: What it is a view of.
    """

    def __init__(
        self, tuning: Tuning, *, author: str | None = None, language: Language | None = None
    ) -> None:
        if not isinstance(tuning, Tuning):
            raise InputError(f"Got {tuning!r:.80}; give what `lab.tune(agent, cases)` returns.")
        self.tuning = tuning
        super().__init__(tuning.store, author=author, language=language)

    def _on_deck(self, pinned: str | None = None) -> dict[str, Any]:
        """The card on top. The one with the trace `pinned` stays there, although the order may change."""
        deck = self.tuning.deck
        cards = sorted(deck.cards(), key=lambda card: pinned is None or card.trace_id != pinned)
        return {
            "card": card_view(cards[0]) if cards else None,
            "remaining": len(cards),
            "size": deck.size,
            "pairs": len(self.tuning.pairs),
            "undoable": self.author in self.tuning.reviews()["author"].to_list(),
        }

    def _on_review(
        self, trace_id: str, verdict: Verdict, reason: str | None = None, expected: str | None = None
    ) -> None:
        self.tuning.review(trace_id, verdict, reason=reason, expected=expected, author=self.author)

    def _on_undo(self) -> dict[str, Any]:
        review = self.tuning.undo_review(author=self.author)
        kept = {name: getattr(review, name) for name in ("trace_id", "reason", "expected")}
        return kept | {"question": preview(review.case.question, 80)}

    def _on_deal(self) -> int:
        return self.tuning.deck.deal()

    @in_background
    def _on_answer_again(self, case_id: str) -> None:
        self.tuning.detail(case_id)

    def _static_deck(self) -> str:
        rows = self.tuning.reviews().select("question", "verdict", "reason").head(10).rows()
        headers = [self._t("Question", "问题"), self._t("Review", "评审"), self._t("Reason", "原因")]
        left = self.tuning.deck.remaining
        note = self._t(f"{left} left to review", f"还剩 {left} 条待评审")
        return static.heading(self.tuning.agent.name, note) + static.table(headers, rows)


def card_view(card: Card) -> dict[str, Any]:
    def html(text: str | None) -> str | None:
        return None if text is None else markdown.to_html(preview(text, MAX_TEXT))

    turns = [(turn.get("role"), to_text(turn.get("content") or "")) for turn in card.history[-_TURNS:]]
    return {
        "caseId": card.case_id,
        "traceId": card.trace_id,
        "question": preview(card.question, MAX_TEXT),
        "history": [{"role": role, "text": preview(text, 500)} for role, text in turns if text],
        "expected": card.expected if len(card.expected or "") <= MAX_TEXT else None,
        "expectedHtml": html(card.expected),
        "answerHtml": html(card.answer),
        "error": in_both(card.error and preview(card.error, 2000)),
        "why": card.why,
        "limit": MAX_TEXT,
        "reviews": [
            {name: getattr(review, name) for name in ("verdict", "reason", "expected", "author")}
            | {"at": review.created_ns // 10**6}
            for review in card.reviews
        ],
    }
