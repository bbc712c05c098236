"""The forms that a verdict takes, and how to read one without guessing."""

import json
import math
import re
from typing import Any

import msgspec

from agentlab.models import Reply, ReplyError
from agentlab.records.assessment import Value

NOT_APPLICABLE = "not applicable"

_KEYS = ("verdict", "result", "score")
_MAX_OBJECTS = 200


class Scale(msgspec.Struct, frozen=True):
    """What a judge may answer: a number in `range`, else one of `labels`, else yes or no.

    Attributes:
        optional: It may also answer "not applicable".
    """

    range: tuple[float, float] | None = None
    labels: tuple[str, ...] = ()
    optional: bool = False

    @property
    def choices(self) -> dict[str, Value | None]:
        words: dict[str, Value | None] = {label: label for label in self.labels} or {"yes": True, "no": False}
        return words | ({NOT_APPLICABLE: None} if self.optional else {})

    def __str__(self) -> str:
        if self.range:
            return f"a number from {self.range[0]:g} to {self.range[1]:g}"
        return " or ".join(json.dumps(word, ensure_ascii=False) for word in self.choices)

    def schema(self) -> dict[str, Any]:
        if not self.range:
            return {"type": "string", "enum": list(self.choices)}
        low, high = self.range
        if high - low > 1 and low == int(low) and high == int(high):
            return {"type": "integer", "minimum": int(low), "maximum": int(high)}
        return {"type": "number", "minimum": low, "maximum": high}

    def write(self, value: Value | None) -> Value | None:
        """A value as the judge would put it; None if it is not on this scale."""
        if self.range:
            return value if type(value) in (int, float) and self._holds(value) else None
        return next(
            (w for w, meant in self.choices.items() if (meant, type(meant)) == (value, type(value))), None
        )

    def read(self, given: Any) -> Value | None:
        """The value that a judge's word or number stands for. Only case and outer spaces may differ."""
        if self.range:
            if isinstance(given, str) and re.fullmatch(r"\s*-?\d{1,12}(\.\d+)?\s*", given):
                given = json.loads(given)
            if type(given) in (int, float) and self._holds(given):
                return given  # type: ignore[no-any-return]
        elif isinstance(given, bool) and not self.labels:
            return given
        elif isinstance(given, str):
            for word, value in self.choices.items():
                if given.strip().casefold() == word.casefold():
                    return value
        raise ReplyError(f"The judge's verdict is {given!r:.80}; expected {self}.")

    def _holds(self, number: Any) -> bool:
        return bool(self.range and self.range[0] <= number <= self.range[1])


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def own_json(reply: Reply, shown: str) -> Any:
    """The JSON that the judge itself wrote, or else its whole text.

    Among other words, that is the last complete object that is not quoted from what it was `shown`.
    Nothing is taken from a reply with a broken object, as the broken one may have been the verdict.
    """
    text, seen, own, end = reply.text, _squeezed(shown), None, 0
    try:
        whole = reply.json()
    except ReplyError as error:
        if reply.finish_reason == "length":
            raise
        whole, unreadable = text, error
    else:
        unreadable = ReplyError("The judge's reply only repeats what it was shown.")
    if "{" not in text or (isinstance(whole, dict) and _squeezed(text) not in seen):
        return whole
    for _ in range(_MAX_OBJECTS):
        if not (opening := re.compile(r'\{\s*("|$)').search(text, end)):
            if own is not None:
                return own
            break
        try:
            found, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
        except ValueError, RecursionError:
            break
        own = own if _squeezed(text[opening.start() : end]) in seen else found
    raise unreadable


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\\]+", "", text).replace("&lt;", "<")


def read_verdict(written: Any, scale: Scale) -> tuple[Value | None, str | None]:
    """The value and the reason in one verdict."""
    if not isinstance(written, dict):
        return scale.read(written), None
    values = {scale.read(written[key]) for key in _KEYS[: 3 if scale.range else 2] if key in written}
    if len(values) != 1:
        raise ReplyError(f"The judge's reply has {'several verdicts' if values else 'no verdict'}.")
    reason = written.get("reason") or written.get("rationale")
    return values.pop(), str(reason).strip() if reason else None


def chance_of_yes(reply: Reply) -> float | None:
    """How likely "yes" was against "no" where the verdict was written; None without log probabilities."""
    written = ""
    for token in reply.logprobs or ():
        if re.search(r'"verdict"\s*:\s*"$', written):
            yes, no = (
                sum(
                    math.exp(logprob) for other, logprob in token.top.items() if other.strip().lower() == word
                )
                for word in ("yes", "no")
            )
            return yes / (yes + no) if yes + no else None
        written += token.text
    return None
