"""What a judge has learnt from people's labels."""

from functools import cached_property

import msgspec

from agentlab.evaluation.judges.evidence import Evidence
from agentlab.fingerprint import digest
from agentlab.memory import Example, Index, normalise, similarity
from agentlab.memory.examples import PARAPHRASE

SHOWN = 8
"""The most taught examples in one prompt. Of more than this, the nearest are shown."""


def content_key(evidence: Evidence) -> str:
    """The same for every trace with this question and answer."""
    return digest([normalise(evidence["question"]), normalise(evidence["answer"])])


class Lessons(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """The result of teaching.

    Attributes:
        examples: Labelled cases that the judge's prompt shows.
        cut: The chance of "yes" from which the verdict is yes, for a model that reports its chances.
        seen: The `content_key` of every label that teaching looked at. None of them may measure the judge.
    """

    examples: tuple[Example, ...] = ()
    cut: float | None = None
    seen: frozenset[str] = frozenset()

    def cover(self, evidence: Evidence) -> bool:
        """Whether the judge was taught on this case, or is shown one in nearly the same words."""
        if not self.seen:
            return False
        return content_key(evidence) in self.seen or any(
            similarity(example.question, evidence["question"]) >= PARAPHRASE
            and similarity(example.answer, evidence["answer"]) >= PARAPHRASE
            for example in self._nearest(evidence)
        )

    def for_case(self, needs: tuple[str, ...], evidence: Evidence) -> list[Example]:
        """The examples to show, among those that have one of the parts that the criterion needs."""
        return [
            e for e in self._nearest(evidence) if not needs or not set(needs).isdisjoint(dict(e.evidence))
        ]

    def _nearest(self, evidence: Evidence) -> list[Example]:
        if len(self.examples) <= SHOWN:
            return list(self.examples)  # a prompt that starts the same every time is cached by the endpoint
        scores = self._index.similarities([f"{evidence['question']}\n{evidence['answer']}"])[0]
        return [self.examples[at] for at in sorted((-scores).argsort(kind="stable")[:SHOWN])]

    @cached_property
    def _index(self) -> Index:
        return Index([f"{example.question}\n{example.answer}" for example in self.examples])
