"""Teaching a judge from a lab's labels, and measuring it on those that it has not seen."""

from collections import Counter
from dataclasses import dataclass

from agentlab.analysis.agreement import Agreement, compare, human_verdict, left_out, read_labels, why_unusable
from agentlab.analysis.audit import audited
from agentlab.errors import InputError
from agentlab.evaluation.judges import Judge
from agentlab.evaluation.judges.learning import Label, is_wrong, learn, score_labelled
from agentlab.evaluation.judges.lessons import Lessons
from agentlab.evaluation.score import Score
from agentlab.fingerprint import digest
from agentlab.memory import normalise
from agentlab.store import Store

ENOUGH = 20
"""With fewer labels than this, none is held out: so few could show nothing."""


@dataclass(frozen=True, repr=False)
class Teaching:
    """A taught judge, and whether it got better.

    Attributes:
        used: The labels that it was taught on.
        mistakes: How many of those it had got wrong.
        excluded: Labels that could neither teach nor be held out, counted by the reason.
        before: The untaught judge on the held-out labels; None if there are none.
        after: The taught judge on the same labels.
    """

    judge: Judge
    used: int
    mistakes: int
    excluded: dict[str, int]
    before: Agreement | None
    after: Agreement | None

    def __repr__(self) -> str:
        head = f"Taught {self.judge.name!r} on {self.used:,} labels; it had got {self.mistakes:,} wrong"
        head += f"{left_out(self.excluded)}."
        if self.before and self.after:
            return f"{head}\nHeld out, before: {self.before}\nHeld out, after:  {self.after}"
        return f"{head}\nNot measured: label more traces, then call `lab.agreement(teaching.judge)`."


def teach(store: Store, judge: Judge, *, label: str | None, where: str | None, hold_out: float) -> Teaching:
    """Teach from the labels as they now stand, so that a withdrawn label leaves nothing behind."""
    if not isinstance(judge, Judge) or judge.recipe[0] == "guidelines":
        raise InputError(
            f"{judge!r:.80} cannot be taught; give a judge with one verdict, such as al.scorers.safety. "
            "A guidelines judge changes by its guidelines."
        )
    if not 0 <= hold_out < 1:
        raise InputError(f"`hold_out` is {hold_out!r}; give a share from 0 up to, but not including, 1.")
    plain, name = judge.taught(Lessons()), label or judge.name
    labels, excluded = read_labels(store, name, where)
    held = _held_out(labels, audited(store), hold_out)
    pairs = list(zip(labels, score_labelled(plain, labels), strict=True))
    usable = _usable(plain, [pair for pair in pairs if pair[0].trace.trace_id not in held], excluded)
    if not usable:
        audit = {"it is held out or in an audit sample": len(held)} if held else {}
        raise InputError(f"No label named {name!r} can teach the judge{left_out(excluded | Counter(audit))}.")
    taught = plain.taught(learn(plain, [each for each, _ in usable], [score for _, score in usable]))

    before = after = None
    tests = [(each, score) for each, score in pairs if each.trace.trace_id in held]
    unseen = [(each, score) for each, score in tests if not taught.lessons.cover(each.evidence)]
    excluded["it repeats a label that was taught"] = len(tests) - len(unseen)
    if unseen:
        again = [each for each, _ in unseen]
        rescored = zip(again, score_labelled(taught, again), strict=True)
        before = compare(judge.name, name, unseen, Counter(), judge.pass_mark)
        after = compare(judge.name, name, rescored, Counter(), judge.pass_mark)
    mistakes = sum(is_wrong(plain, each, score) for each, score in usable)
    return Teaching(taught, len(usable), mistakes, dict(+excluded), before, after)


def _held_out(labels: list[Label], audit: set[str], share: float) -> set[str]:
    """The audit samples, and unless they are large enough, a share of the questions chosen by hash."""
    ids = {each.trace.trace_id: each.trace.request or "" for each in labels}
    held = audit & ids.keys()
    if len(held) >= ENOUGH or len(ids) - len(held) < ENOUGH:
        return held
    return held | {i for i, question in ids.items() if int(digest(normalise(question)), 16) < share * 16**16}


def _usable(
    judge: Judge, pairs: list[tuple[Label, Score]], excluded: Counter[str]
) -> list[tuple[Label, Score]]:
    """The pairs that can teach, with each label put on the judge's scale."""
    usable = []
    for label, score in pairs:
        reason = why_unusable(label, score, judge.pass_mark)
        value = label.value if judge.range else None
        if not reason and not judge.range:
            value = human_verdict(label.value, score.value if isinstance(score.value, str) else True, None)
        if judge.range and isinstance(value, bool) and judge.pass_mark is not None:
            # A bare pass or fail stands for the middle of its side of the pass mark.
            middle = (judge.pass_mark + judge.range[value]) / 2
            value = round(middle) if judge.scale.schema()["type"] == "integer" else middle
        if reason or value is None or judge.scale.write(value) is None:
            excluded[reason or "the label is not on the scorer's scale"] += 1
        else:
            usable.append((label._replace(value=value), score))
    return usable
