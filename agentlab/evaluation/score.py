"""What a scorer says about one answer, and how to read it."""

from typing import Any, Literal

import msgspec

from agentlab.records.assessment import Assessment, Value

Kind = Literal["boolean", "number", "label"]
KINDS: dict[type, Kind] = {bool: "boolean", int: "number", float: "number", str: "label"}

_VERDICTS = {
    **dict.fromkeys(("true", "yes", "good", "pass", "passed", "是", "对", "好", "通过"), True),
    **dict.fromkeys(("false", "no", "bad", "fail", "failed", "否", "错", "差", "不通过"), False),
}


def verdict_of(word: str) -> bool | None:
    """A pass or a fail as people write it; None for any other text."""
    return _VERDICTS.get(word.strip().casefold())


class Score(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A verdict. With neither a value nor an error, it means "not applicable".

    Attributes:
        value: True and higher numbers always mean good.
        error: Why there is no value. An error is never counted as a "no".
        raw: A judge's reply, as it came.
        details: Any JSON worth keeping, such as a verdict for each guideline.
        input_tokens: What judging used. A call that gives several scores puts its usage on one of them.
    """

    value: Value | None = None
    reason: str | None = None
    error: str | None = None
    raw: str | None = None
    details: dict[str, Any] = {}
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    def billed_with(self, *others: Score) -> Score:
        """This score, with the usage of others added to its own."""
        usage = {
            field: sum(known)
            for field in ("input_tokens", "output_tokens", "cost")
            if (known := [used for each in (self, *others) if (used := getattr(each, field)) is not None])
        }
        return msgspec.structs.replace(self, **usage)

    def __repr__(self) -> str:
        return f"Score({', '.join(f'{k}={v!r}' for k, v in msgspec.to_builtins(self).items())})"


class Metric(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One named score that a scorer gives: a column of a run's results.

    Attributes:
        version: A hash of the scorer's content. Scores compare only within one version.
        kind: None until a first value shows it, for a function that does not declare it.
        pass_mark: A number passes at this value or above.
    """

    name: str
    version: str
    source: Literal["code", "judge"] = "code"
    kind: Kind | None = None
    range: tuple[float, float] | None = None
    pass_mark: float | None = None

    @property
    def pass_fail(self) -> bool:
        return self.kind == "boolean" or self.pass_mark is not None

    def passes(self, value: Value | None) -> bool | None:
        """Whether a value passes; None if there is none, or if the scorer has no pass mark."""
        if value is None or isinstance(value, str):
            return None
        if self.pass_mark is not None:
            return value >= self.pass_mark
        return bool(value) if self.kind == "boolean" else None

    def share(self, value: Value | None) -> float | None:
        """A value on the scale from 0 to 1; None if it has no place there."""
        if value is None or isinstance(value, str):
            return None
        if self.range:
            return (value - self.range[0]) / (self.range[1] - self.range[0])
        passes = self.passes(value)
        return None if passes is None else float(passes)

    def assessment(self, score: Score, trace_id: str, **fields: Any) -> Assessment:
        """The score as a record on its trace. `fields` are further fields of `Assessment`."""
        extra = msgspec.to_builtins(msgspec.structs.replace(score, value=None, reason=None, error=None))
        return Assessment(
            trace_id=trace_id,
            name=self.name,
            value=score.value,
            source=self.source,
            rationale=score.reason,
            error=score.error,
            author=self.name,
            metadata={"scorer_version": self.version, **extra},
            **fields,
        )
