"""Turning a function into a scorer."""

import functools
import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, Literal, overload

from msgspec.structs import replace

from agentlab import tracing
from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.evaluation.score import KINDS, Kind, Metric, Score
from agentlab.fingerprint import Fingerprint, digest
from agentlab.privacy import is_hash
from agentlab.records.assessment import check_name
from agentlab.records.payload import clean_text, from_json, to_json, to_text
from agentlab.records.trace import Trace
lazy from agentlab.agents import wait

INPUTS = ("question", "answer", "expected", "trace", "case", "files")
RESERVED = ("case_id", "trial", "trace_id", "question", "answer", "state", "passed")
"""Columns that every run's results have, and so no scorer may be named."""

HASHED = "The lab keeps only a hash of this trace's content, so there is nothing to score."

_ANNOTATED = {each.__name__: kind for each, kind in KINDS.items()}


class Scorer:
    """A function that judges an answer. Calling the scorer calls the function.

    The function takes any of `question`, `answer`, `expected`, `trace`, `case` and `files`, by name.
    It returns a boolean, a number, a label, a `(value, reason)` pair, a `Score`, or None for "not
    applicable". If it needs `expected`, it does not apply to a case that has none; where a case has
    alternatives, the best of their scores counts.

    Args:
        names: The scores that one call gives, when there are several. The function then returns a
            dict by those names, or one `Score` that stands for them all, such as an error.
        kind: Read from the return annotation, else from the first value, unless given.
        content: What the version is a hash of, in place of the function's code.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        names: Sequence[str] | None = None,
        kind: Kind | None = None,
        range: tuple[float, float] | None = None,  # noqa: A002
        pass_mark: float | None = None,
        source: Literal["code", "judge"] = "code",
        description: str | None = None,
        content: Any = None,
    ) -> None:
        if not callable(function):
            raise InputError(
                f"The scorer is {function!r:.80}; give a function, such as `al.scorers.exact()`."
            )
        named = function.func if isinstance(function, functools.partial) else function
        self.function = function
        self.name = check_name(name or getattr(named, "__name__", type(named).__name__).strip("<>"))
        self.names = tuple(map(check_name, names)) if names else (self.name,)
        self.range = None if range is None else (float(range[0]), float(range[1]))
        self.pass_mark = None if pass_mark is None else float(pass_mark)
        self.source = source
        self.description = description or (inspect.getdoc(named) or "").partition("\n")[0]
        self._several = bool(names)
        self._content = Fingerprint(function) if content is None else functools.partial(digest, content)

        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        annotation = signature.return_annotation
        returns = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        if returns in ("Scorer", "Judge"):
            raise InputError(f"{self.name!r} makes a scorer; call it: `al.scorers.{self.name}(...)`.")
        self.inputs = self._inputs(signature)
        expected = signature.parameters.get("expected")
        self._needs_expected = (
            expected is not None
            and expected.default is expected.empty
            and not any(word in str(expected.annotation) for word in ("None", "Optional"))
        )
        numeric = range is not None or pass_mark is not None
        self.kind = kind or ("number" if numeric else _ANNOTATED.get(returns.removesuffix(" | None")))
        self._check()

    @property
    def version(self) -> str:
        return digest([self._content(), self.range, self.pass_mark])[:12]

    @property
    def metrics(self) -> list[Metric]:
        shared: dict[str, Any] = {"version": self.version, "source": self.source, "kind": self.kind}
        return [
            Metric(name=name, range=self.range, pass_mark=self.pass_mark, **shared) for name in self.names
        ]

    def applies(self, case: Case) -> bool:
        return case.expected is not None or not self._needs_expected

    def score(
        self,
        case: Case,
        answer: str | None,
        trace: Trace | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> dict[str, Score]:
        """Score one answer, by name of score. A failure of the function is returned, never raised."""
        if not self.applies(case):
            return dict.fromkeys(self.names, Score(reason="The case has no expected answer."))
        # Only in a trace whose content was hashed is the question unreadable too.
        if is_hash(answer) and (is_hash(case.question) or not case.question) and "answer" in self.inputs:
            return dict.fromkeys(self.names, Score(error=HASHED))
        given: dict[str, Any] = {
            "question": case.question,
            "answer": answer or "",
            "trace": trace,
            "case": case,
        }
        given |= {"files": files or {}, "expected": case.expected}
        scores = self._call(given)
        for alternative in case.alternatives if "expected" in self.inputs else ():
            if all(score.value is True for score in scores.values()):
                break
            others = self._call(given | {"expected": alternative})
            scores = {name: _better(score, others[name]) for name, score in scores.items()}
        return scores

    def score_trace(self, trace: Trace) -> dict[str, Score]:
        """Score a trace's response, against the expectations saved on it."""
        return self.score(Case.from_trace(trace), trace.response, trace)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Scorer({self.name!r}, source={self.source!r}, version={self.version!r})"

    def _inputs(self, signature: inspect.Signature) -> tuple[str, ...]:
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                return INPUTS
            optional = parameter.default is not parameter.empty or parameter.kind is parameter.VAR_POSITIONAL
            if not optional and (name not in INPUTS or parameter.kind is parameter.POSITIONAL_ONLY):
                raise InputError(
                    f"The scorer {self.name!r} has a parameter {name!r}; it can take, by name, any of "
                    f"{', '.join(INPUTS)}. Your own columns are in `case[...]`."
                )
        return tuple(name for name in signature.parameters if name in INPUTS)

    def _check(self) -> None:
        for name in set(self.names) & set(RESERVED):
            raise InputError(f"{name!r} is a column of every run; give the scorer another `name=`.")
        low, high = self.range or (-math.inf, math.inf)
        if not low < high:
            raise InputError(f"The range of {self.name!r} is {self.range}; give (lowest, highest).")
        if self.pass_mark is not None and not low <= self.pass_mark <= high:
            raise InputError(f"The pass mark of {self.name!r}, {self.pass_mark}, is outside {self.range}.")

    def _call(self, given: dict[str, Any]) -> dict[str, Score]:
        try:
            with tracing.untraced():
                returned = self.function(**{name: given[name] for name in self.inputs})
                if inspect.isawaitable(returned):
                    returned = wait(returned)
            if self._several and isinstance(returned, Mapping):
                missing = Score(error="The scorer gave no score of this name.")
                return {name: self.read(returned.get(name, missing)) for name in self.names}
            score = self.read(returned)
        except (Exception, SystemExit) as error:
            score = Score(error=describe(error))
        if not self._several:
            return {self.name: score}
        unbilled = replace(score, input_tokens=None, output_tokens=None, cost=None)
        return dict.fromkeys(self.names, unbilled) | {self.names[0]: score}

    def read(self, returned: Any) -> Score:
        """What the function returned as a checked score; a value that does not fit becomes an error."""
        if type(returned) is bool and self.kind in (None, "boolean"):
            return Score(returned)
        if isinstance(returned, tuple) and len(returned) == 2:
            returned = Score(*returned)
        score = returned if isinstance(returned, Score) else Score(returned)
        texts = {
            field: to_text(text)
            for field in ("reason", "error", "raw")
            if (text := getattr(score, field)) is not None
        }
        score = replace(score, **texts, details=from_json(to_json(score.details)) if score.details else {})
        try:
            return replace(score, value=None if score.error else self._value(score.value))
        except InputError as error:
            return replace(score, value=None, error=str(error))

    def _value(self, value: Any) -> Any:
        if type(value).__module__ == "numpy" and value.ndim == 0:
            value = value.item()
        if value is None:
            return None
        if isinstance(value, Decimal | Fraction):
            value = float(value)
        if isinstance(value, Enum):
            value = value.value
        if type(value) not in KINDS:
            raise InputError(f"The scorer returned {value!r:.80}; expected a boolean, a number or a label.")
        if isinstance(value, str):
            value = clean_text(value)
        elif not math.isfinite(value):
            raise InputError(f"The scorer returned {value}, which is not a score.")
        elif self.kind == "number" and isinstance(value, bool):
            value = int(value)
        if self.kind not in (None, KINDS[type(value)]):
            raise InputError(f"The scorer returned {value!r:.80}; expected a {self.kind}.")
        if self.range and not self.range[0] <= float(value) <= self.range[1]:
            raise InputError(f"The scorer returned {value}, outside its range {self.range}.")
        return value


@overload
def scorer(function: Callable[..., Any], /, **options: Any) -> Scorer: ...
@overload
def scorer(**options: Any) -> Callable[[Callable[..., Any]], Scorer]: ...
def scorer(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function a scorer: `@scorer`, or `@scorer(name=..., range=(0, 10), pass_mark=7)`.

    The options are those of `Scorer`.
    """
    return functools.partial(Scorer, **options) if function is None else Scorer(function, **options)


def as_scorers(given: Iterable[Callable[..., Any]] | Callable[..., Any] | None) -> list[Scorer]:
    """Scorers from one or many scorers or plain functions, with no name used twice."""
    if isinstance(given, str):
        raise InputError(
            f"The scorers are {given!r}; give a list of functions, such as [al.scorers.exact()]."
        )
    items = [given] if callable(given) else list(given or ())
    scorers = [item if isinstance(item, Scorer) else Scorer(item) for item in items]
    names = [name for item in scorers for name in item.names]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two scorers are named {name!r}; give one of them another `name=`.")
    return scorers


def describe(error: BaseException) -> str:
    return clean_text(f"{type(error).__name__}: {error}".removesuffix(": "))


def _better(first: Score, second: Score) -> Score:
    """The score of the alternative that fits better, with the usage of both."""

    def rank(score: Score) -> tuple[int, float]:
        # An error outranks anything short of a pass: the alternative that it hid may have been right.
        number = score.value if isinstance(score.value, int | float) else -math.inf
        return (2 if score.value is True else 1 if score.error else 0, number)

    best, other = sorted((first, second), key=rank, reverse=True)
    return best.billed_with(other)
