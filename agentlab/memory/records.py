"""What an agent or a judge has been taught."""

import hashlib

import msgspec

from agentlab.errors import InputError
from agentlab.records.assessment import Value


class Example(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A question and an answer to learn from.

    Attributes:
        answer: For an agent, the answer to imitate. For a judge, the answer that was judged.
        reason: What the person said about it.
        verdict: For a judge, the person's label.
        evidence: For a judge, what else it was shown, such as the expected answer, as (name, text) pairs.
        case_id: The case it came from, which must never retrieve it while under evaluation.
        group: That case's paraphrase group, likewise.
        sources: Ids of the reviews or assessments behind it.
        similarity: On a retrieved example, how like the question it is, from 0 to 1.
    """

    question: str
    answer: str
    reason: str | None = None
    verdict: Value | None = None
    evidence: tuple[tuple[str, str], ...] = ()
    case_id: str | None = None
    group: str | None = None
    trace_id: str | None = None
    sources: tuple[str, ...] = ()
    similarity: float | None = None


class Guideline(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A rule that constrains an agent's prompt and is a criterion for its judge.

    Attributes:
        scope: When it applies, in words, such as "the user asks for a price". None means always.
        sources: Ids of the reviews behind it; empty for one that a person wrote.
        guideline_id: Made from the first text and scope, and kept by `msgspec.structs.replace`.
    """

    text: str
    scope: str | None = None
    sources: tuple[str, ...] = ()
    guideline_id: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError(f"The guideline is {self.text!r}; give the rule as text.")
        if not self.guideline_id:
            digest = hashlib.sha256(str(self).encode(errors="replace")).hexdigest()
            msgspec.structs.force_setattr(self, "guideline_id", f"g-{digest[:12]}")

    def __str__(self) -> str:
        """The rule as a prompt states it."""
        return f"{self.text} (Applies when: {self.scope})" if self.scope else self.text
