"""Two traces, step against step."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

import polars as pl
from rapidfuzz.distance import LCSseq

from agentlab.analysis.shown import Shown
from agentlab.analysis.steps import CALLS, Step, steps
from agentlab.records.trace import Trace
lazy from agentlab.reports import cases
lazy from agentlab.reports.blocks import Block

Change = Literal["same", "not called", "extra call", "other arguments", "another result", "other words"]
_Key = Callable[[Step], Hashable]

# Calls are matched first, so that differently worded messages cannot pull them out of line.
_KEYS: tuple[_Key, ...] = (
    lambda step: step.call if step.kind in CALLS else object(),
    lambda step: step.name if step.kind in CALLS else object(),
    lambda step: (step.kind, step.name),
)


class Pair(NamedTuple):
    """Steps that play the same part in the two traces. One is None when the other has no counterpart."""

    baseline: Step | None
    candidate: Step | None

    @property
    def step(self) -> Step:
        step = self.candidate or self.baseline
        assert step is not None
        return step

    @property
    def change(self) -> Change:
        before, after = self
        if before and after and before[3:6] == after[3:6]:
            return "same"
        if self.step.spoken:
            return "another result" if any(step and step.error for step in self) else "other words"
        if before is None or after is None:
            return "not called" if before else "extra call"
        return "other arguments" if before.arguments != after.arguments else "another result"


class TraceDiff(Shown):
    """The aligned steps of two traces, and the first place where they part.

    Attributes:
        pairs: Every step of both traces, in order.
        parting: The position in `pairs` of the first call that differs; failing that, of the first other
            step that does. None when the traces did the same.
    """

    def __init__(
        self, baseline: Trace, candidate: Trace, labels: Sequence[str] = ("baseline", "candidate")
    ) -> None:
        self.baseline, self.candidate, self.labels = baseline, candidate, tuple(labels)
        self.pairs = list(_align(steps(baseline), steps(candidate), _KEYS))
        changed = [at for at, pair in enumerate(self.pairs) if pair.change != "same"]
        self.parting = min(changed, key=lambda at: self._rank(self.pairs[at]), default=None)

    def _rank(self, pair: Pair) -> int:
        """Wording varies from run to run, so it tells the least."""
        if pair.candidate and pair.candidate.error and pair.step.kind == "answer":
            return 1 if len(self.candidate.spans) > 1 else -1  # with no steps, the crash is all there is
        return 0 if pair.step.kind in CALLS else 3 if pair.step.kind == "user" else 2

    @property
    def summary(self) -> str:
        """Where the traces part, in a sentence."""
        if self.parting is None:
            return "The two traces take the same steps and give the same answer."
        pair, who = self.pairs[self.parting], self.labels[1]
        if self._rank(pair) < 0:
            return f"{who} crashed, and recorded no steps."
        name, start = pair.step.name, f"They part at step {self.parting + 1}:"
        if pair.candidate and pair.candidate.error and pair.change == "another result":
            return (
                f"{start} {who} crashed."
                if pair.step.kind == "answer"
                else f"{start} {name} failed in {who}."
            )
        what = {
            "not called": f"{who} did not call {name} here",
            "extra call": f"only {who} called {name} here",
            "other arguments": f"{who} called {name} with other arguments",
            "another result": f"{name} gave {who} another result",
            "other words": "the calls are the same, but the words differ",
        }
        return f"{start} {what[pair.change]}."

    @property
    def frame(self) -> pl.DataFrame:
        """One row for each pair of steps, with whole payloads. `first` marks the parting."""
        fields = ("span_id", "arguments", "result", "error")
        columns = {
            "kind": [pair.step.kind for pair in self.pairs],
            "name": [pair.step.name for pair in self.pairs],
            "change": [pair.change for pair in self.pairs],
            **{
                f"{side}_{field}": [getattr(pair[at], field, None) for pair in self.pairs]
                for field in fields
                for at, side in enumerate(Pair._fields)
            },
        }
        frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).with_row_index("step", 1)
        first = pl.col("step") == (0 if self.parting is None else self.parting + 1)
        return frame.insert_column(4, first.alias("first"))

    def _blocks(self) -> list[Block]:
        return cases.trace_diff(self)


def _align(before: Sequence[Step], after: Sequence[Step], keys: Sequence[_Key]) -> Iterator[Pair]:
    """Pair the longest common subsequence under the first key, and what lies between under the others."""
    if not keys or not before or not after:
        yield from (Pair(step, None) for step in before)
        yield from (Pair(None, step) for step in after)
        return
    numbers: dict[Hashable, int] = {}
    sides = ([numbers.setdefault(keys[0](step), len(numbers)) for step in side] for side in (before, after))
    left = right = 0
    for a, b, size in LCSseq.opcodes(*sides).as_matching_blocks():
        yield from _align(before[left:a], after[right:b], keys[1:])
        left, right = a + size, b + size
        yield from map(Pair, before[a:left], after[b:right], strict=True)
