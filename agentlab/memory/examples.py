"""The examples worth showing for a question."""

from collections.abc import Iterable

from msgspec.structs import replace

from agentlab.memory.records import Example
from agentlab.memory.similarity import Index, Similarity, similarity

RELATED = 0.2
"""The similarity above which an example is taken to be about the same thing as the question."""

CLOSE = 0.3
"""The similarity above which its answer is likely to be the one that the question needs."""

PARAPHRASE = 0.85

_NEARLY_AS_GOOD = 0.85  # of the best similarity; examples that fit much less than the best only distract


class ExampleIndex:
    """Examples, searched by their questions. Build it once for a set of examples; it is safe in threads."""

    def __init__(self, examples: Iterable[Example], by: Similarity = "wording") -> None:
        self.examples = tuple(examples)
        self._index = Index([example.question for example in self.examples], by)

    def __len__(self) -> int:
        return len(self.examples)

    def __repr__(self) -> str:
        return f"ExampleIndex({len(self):,} examples)"

    def nearest(
        self,
        question: str,
        k: int = 4,
        *,
        threshold: float = RELATED,
        held_out: bool = False,
        case_id: str | None = None,
        group: str | None = None,
    ) -> list[Example]:
        """Up to `k` examples that are similar enough, and nearly as similar as the best, best first.

        Args:
            question: What is being asked.
            k: The most to return.
            threshold: The similarity that an example must exceed.
            held_out: The question is under evaluation: leave out examples of nearly the same wording.
            case_id: Leave out the examples that came from this case.
            group: Leave out the examples that came from this paraphrase group.
        """
        found: list[Example] = []
        for match in self._index.nearest(question, len(self), threshold=threshold):
            if len(found) == k or (found and match.similarity < _NEARLY_AS_GOOD * (found[0].similarity or 0)):
                break
            example = self.examples[match.position]
            own = (case_id and example.case_id == case_id) or (group and example.group == group)
            if not own and not (held_out and similarity(question, example.question) >= PARAPHRASE):
                found.append(replace(example, similarity=match.similarity))
        return found
