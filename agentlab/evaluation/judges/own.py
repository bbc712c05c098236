"""Judges made of the user's own words: guidelines, or a prompt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from agentlab.errors import InputError
from agentlab.evaluation.judges.base import Criterion, Judge
from agentlab.evaluation.judges.evidence import Evidence, escape
from agentlab.evaluation.judges.replies import NOT_APPLICABLE, Scale, closed_object, read_verdict
from agentlab.evaluation.score import Score
from agentlab.memory import Guideline
from agentlab.models import Model, Reply, ReplyError

Rule = str | Guideline | Mapping[str, Any]

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}|\{([^\W\d]\w*)\}")
_OTHER_NAMES = {
    **dict.fromkeys(("input", "inputs", "request", "query", "问题"), "question"),
    **dict.fromkeys(("output", "outputs", "response", "回答"), "answer"),
    **dict.fromkeys(("expectations", "reference", "预期答案"), "expected"),
    **dict.fromkeys(("trace", "tools", "tool_calls"), "steps"),
    "history": "earlier_turns",
}
_ALWAYS = ("earlier_turns", "question", "later_turns", "answer")

_RULES = Criterion(
    instructions=(
        "You check whether an AI assistant followed a guideline, in its answer and its tool calls. Judge "
        f'each guideline on its own. Say "{NOT_APPLICABLE}" if what it is about did not come up.'
    ),
    ask="Did the assistant follow the guideline?",
    shows=("earlier_turns", "question", "steps", "answer"),
)
_PRICE = "When asked for a price, name the currency."
_RULE_EXAMPLES = (
    ("What does the plan cost?", "It costs 12 euros a month.", _PRICE, "yes", "The price is in euros."),
    ("When do you open?", "At nine, idiot.", "Be polite.", "no", "It insults the user."),
    ("When do you open?", "At nine.", _PRICE, NOT_APPLICABLE, "Nobody asks for a price."),
    ("What does a seat cost?", "It costs 30.", _PRICE, "no", "The price has no currency."),
    ("Is it open today?", "Yes, until six.", "Never use emoji.", "yes", "It has no emoji."),
    ("Can I get my money back?", "I promise a refund.", "Never promise a refund.", "no", "It promises one."),
)
_CONDITION = re.compile(r"\b(when|whenever|if|unless|in case)\b|如果|若|当|时[，,]", re.IGNORECASE)
_AT_ONCE = 10


class GuidelinesJudge(Judge):
    """Gives a verdict for each of its `rules`."""

    rules: dict[str, Guideline]

    def _identity(self) -> list[Any]:
        return [*super()._identity(), *map(str, self.rules.values())]

    def _verdict(self, criterion: Criterion, evidence: Evidence) -> Any:
        rules, size = list(self.rules.values()), 1 if self.small else _AT_ONCE
        calls: list[Score] = []
        verdicts: list[Score] = []
        for start in range(0, len(rules), size):
            batch = rules[start : start + size]
            calls.append(call := self._check_rules(batch, evidence))
            verdicts += call.details.get("verdicts") or [Score(error=call.error, raw=call.raw)] * len(batch)
        usage = {field: _total(calls, field) for field in ("input_tokens", "output_tokens", "cost")}
        if self._several:
            return dict(zip(self.names, [replace(verdicts[0], **usage), *verdicts[1:]], strict=True))
        return replace(_overall(rules, verdicts), **usage)

    def _check_rules(self, rules: list[Guideline], evidence: Evidence) -> Score:
        # The material precedes the guidelines, so that an endpoint reads it once for all the calls on a case.
        parts, messages = evidence.parts(_RULES.shows), [self._system(_RULES)]
        numbers = [str(number) for number in range(1, len(rules) + 1)]
        if len(rules) == 1:
            for question, answer, rule, verdict, reason in _RULE_EXAMPLES:
                shown = [("question", question), ("answer", answer), ("guideline", rule)]
                messages += self._exchange(shown, _RULES.ask, self._ordered(verdict, reason))
            messages += self._exchange([*parts, ("guideline", str(rules[0]))], _RULES.ask)
            schema = self._schema()
            if self.small and not _CONDITION.search(str(rules[0])):
                # Given the choice, the embedded model calls a broken rule not applicable.
                schema["properties"]["verdict"] = Scale().schema()
        else:
            parts += [(f"guideline_{number}", str(rule)) for number, rule in zip(numbers, rules, strict=True)]
            ask = 'Did the assistant follow each guideline? Reply by number: {"1": {...}, ...}'
            messages += self._exchange(parts, ask)
            schema = closed_object(dict.fromkeys(numbers, self._schema()))
        return self._ask(messages, schema, evidence.trace, partial(self._read_rules, numbers))

    def _read_rules(self, numbers: list[str], written: Any, reply: Reply) -> Score:
        if len(numbers) == 1:
            written = {"1": written}
        if missing := [n for n in numbers if not isinstance(written, dict) or n not in written]:
            raise ReplyError(f"The judge's reply has no verdict for guideline {', '.join(missing)}.")
        return Score(details={"verdicts": [Score(*read_verdict(written[n], self.scale)) for n in numbers]})


def _total(scores: list[Score], field: str) -> Any:
    known = [value for score in scores if (value := getattr(score, field)) is not None]
    return sum(known) if known else None


def _overall(rules: list[Guideline], verdicts: list[Score]) -> Score:
    """One broken guideline fails the answer; otherwise one that could not be judged leaves it unknown."""
    pairs = list(zip(rules, verdicts, strict=True))
    each = [
        {
            "guideline_id": r.guideline_id,
            "guideline": r.text,
            "value": v.value,
            "reason": v.reason,
            "error": v.error,
        }
        for r, v in pairs
    ]
    details = {"guidelines": each}
    if broken := [f"{rule.text} — {verdict.reason}" for rule, verdict in pairs if verdict.value is False]:
        return Score(False, "\n".join(broken), details=details)
    if failed := next((verdict for verdict in verdicts if verdict.error), None):
        return replace(failed, details=details)
    if followed := sum(verdict.value is True for verdict in verdicts):
        return Score(True, f"{followed} followed, {len(rules) - followed} not applicable.", details=details)
    return Score(reason="No guideline applies.", details=details)


def guidelines(
    model: Model,
    guidelines: str | Guideline | Iterable[Rule] | Mapping[str, Rule],
    *,
    name: str | None = None,
) -> Judge:
    """Does the answer follow each guideline that applies to it?

    Args:
        model: The judge's model.
        guidelines: A list, or text with one on each line, gives one score: false if any is broken, and not
            applicable if none applies, with each verdict in its `details`. A dict gives a score for each key.
        name: The name of the score.
    """
    named = isinstance(guidelines, Mapping)
    if isinstance(guidelines, str | Guideline):
        guidelines = [line.strip() for line in str(guidelines).splitlines() if line.strip()]
    items = guidelines.items() if isinstance(guidelines, Mapping) else enumerate(guidelines or ())
    rules = {str(key): _guideline(rule) for key, rule in items}
    if not rules:
        raise InputError("There are no guidelines to judge by; give at least one, such as ['Be polite.'].")
    saved = {key: rule if rule.scope or rule.sources else rule.text for key, rule in rules.items()}
    judge = GuidelinesJudge(
        model,
        [_RULES],
        Scale(optional=True),
        recipe=("guidelines", {"guidelines": saved if named else list(saved.values())}),
        name=name,
        names=list(rules) if named else None,
        description="Does the answer follow each guideline that applies to it?",
    )
    judge.rules = rules
    return judge


def _guideline(rule: Any) -> Guideline:
    if isinstance(rule, Mapping):
        return msgspec.convert(rule, Guideline)
    return rule if isinstance(rule, Guideline) else Guideline(text=rule)


def judge(
    model: Model,
    prompt: str,
    *,
    name: str | None = None,
    labels: Sequence[str] | None = None,
    range: tuple[float, float] | None = None,  # noqa: A002
    pass_mark: float | None = None,
) -> Judge:
    """Your own question about an answer.

    Args:
        model: The judge's model.
        prompt: What to judge, put so that yes means good. The judge always sees the question and the answer.
            Naming `{expected}`, `{tools}`, `{conversation}` or a column of the case shows that too.
        name: The name of the score.
        labels: The verdict is one of these, in place of yes or no.
        range: The verdict is a number from the first to the second.
        pass_mark: The lowest number that passes.
    """
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f"The prompt is {prompt!r:.80}; say what to judge, such as 'Is the answer polite?'.")
    if labels is not None and (range or isinstance(labels, str) or not _distinct_words(labels)):
        raise InputError(f"The labels are {labels!r:.80}; give two or more different words, and no `range`.")
    if pass_mark is not None and range is None:
        raise InputError("A pass mark needs a `range`, such as range=(1, 5).")
    named: list[str] = []

    def refer(found: re.Match[str]) -> str:
        named.append(_OTHER_NAMES.get(word := found[1] or found[2], word))
        return f"<{named[-1]}>"

    # The prompt only points at the material, so nothing in the material can become part of the instructions.
    text = _PLACEHOLDER.sub(refer, escape(prompt.strip()))
    extra = [part for part in dict.fromkeys(named) if part not in _ALWAYS]
    criterion = Criterion(
        instructions=f"You judge an AI assistant's answer as follows. A tag means the text in it.\n{text}",
        ask=text if len(text) < 200 else "Give your verdict, by the instructions above.",
        shows=(*_ALWAYS[:-1], *extra, "answer"),
        needs=tuple(part for part in extra if part == "expected" or part not in Evidence.PARTS),
    )
    options = {"prompt": prompt, "labels": labels, "range": range, "pass_mark": pass_mark}
    return PromptJudge(
        model,
        [criterion],
        Scale(range=range and (range[0], range[1]), labels=tuple(labels or ())),
        recipe=("judge", {key: value for key, value in options.items() if value is not None}),
        name=name,
        description=prompt.strip().partition("\n")[0][:200],
        pass_mark=pass_mark,
    )


class PromptJudge(Judge):
    """Applies only to a case that has everything its prompt names."""

    def criterion(self, evidence: Evidence) -> Criterion | None:
        (only,) = self.criteria
        absent = object()
        for part in only.needs:
            if part != "expected" and evidence.case.get(part, absent) is absent:
                raise InputError(f"The prompt names {{{part}}}, and the case has no such column.")
        return only if all(evidence[part] for part in only.needs) else None


def _distinct_words(labels: Sequence[Any]) -> bool:
    words = {label.strip().casefold() for label in labels if isinstance(label, str) and label.strip()}
    return len(words) == len(labels) > 1
