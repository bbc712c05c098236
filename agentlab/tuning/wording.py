"""What the wording of guidelines shows: repeats, contradictions and memorised cases. No model is asked."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from agentlab.memory import normalise, similarity

_WIDE = "\u2e80-\u9fff\uac00-\ud7af"
CHINESE = re.compile("[\u4e00-\u9fff]")
_WORD = re.compile(f"[{_WIDE}]|[^\\s{_WIDE}]+")
_TOKEN = re.compile(r"[a-z0-9]+(?:[-_./@:,][a-z0-9]+)*")
_CODE = re.compile(r"[\d_@/]|\.[a-z]{2}")
_ID = re.compile(r"\d{5}|(?=.*[a-z])(?=.*\d).*[-_]|[a-z]+\d{3}")
_ITEM = re.compile(r"(?:订单|工单|单号|账[号户]|\b(?:order|ticket)(?: id| number)?)号?\s*#?[a-z]*-?\d{4,}")
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[。！？\n]")
_QUOTED = re.compile(r'"([^"\n]+)"|“([^”\n]+)”|「([^」\n]+)」|`([^`\n]+)`')
_NEGATION = re.compile(
    r"\b(?:not|never|no|cannot|avoid|without|\w+n t)\b|不|(?<![识区分类级特个性告])别|勿|禁止|严禁|避免"
)
_FILLER = frozenset(
    [
        *("a", "an", "the", "to", "of", "and", "is", "are", "be", "do", "does", "it", "its", "that", "their"),
        *("you", "your", "please", "must", "should", "always", "make", "sure", "every", "all", "any", "each"),
        *"的了请要应该须必需一律都总是务得能可以",
    ]
)
_COPIED_WORDS, _COPIED_WIDE = 7, 10
_SAME_SCOPE = 0.6


class _Parsed(NamedTuple):
    words: tuple[str, ...]
    details: frozenset[str]
    negations: int


def details(text: str) -> frozenset[str]:
    """The figures, codes and addresses in a text, which rewording must not change."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    return frozenset(token.replace(",", "") for token in tokens if _CODE.search(token))


def quotations(text: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTED.findall(text)]


@lru_cache(maxsize=4096)
def _parse(text: str) -> _Parsed:
    folded = unicodedata.normalize("NFKC", text).casefold()
    plain = normalise(_TOKEN.sub(lambda token: " " if _CODE.search(token[0]) else token[0], folded))
    rest, negations = _NEGATION.subn(" ", plain)
    words = tuple(word.removesuffix("s") for word in _WORD.findall(rest) if word not in _FILLER)
    return _Parsed(words, details(text), negations)


def repeats(a: str, b: str) -> bool:
    """Whether two rules say the same. One other word, figure or "not" keeps them apart."""
    return _parse(a) == _parse(b)


def opposes(a: str, b: str) -> bool:
    """Whether two rules are alike but for a negation or a figure."""
    first, second = _parse(a), _parse(b)
    shorter, longer = sorted([set(first.words), set(second.words)], key=len)
    if not shorter or not shorter <= longer:
        return False
    if bool(first.negations) != bool(second.negations):
        return first.details == second.details and len(shorter) * 2 >= len(longer)
    # With two figures changed, one is usually the condition: "plan 1 costs 5" and "plan 2 costs 9".
    one_changed = len(first.details - second.details) == len(second.details - first.details) == 1
    return one_changed and not first.negations and shorter == longer


def overlap(a: str | None, b: str | None) -> bool:
    """Whether two scopes may hold at once."""
    return a is None or b is None or (similarity(a, b) >= _SAME_SCOPE and details(a) == details(b))


def joined(a: str | None, b: str | None) -> str | None:
    """A scope that holds wherever either does."""
    if a is None or b is None:
        return None
    parts = a.split("; ")
    return "; ".join(parts + [new for new in b.split("; ") if not any(repeats(new, old) for old in parts)])


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def padded(questions: Iterable[str]) -> pl.Series:
    """Normalised, with a space at each end, so that a search can match whole words."""
    return pl.Series([f" {normalise(question)} " for question in questions], dtype=pl.String)


def memorises(rule: str, questions: pl.Series, clusters: pl.Series) -> bool:
    """Whether a rule names one order or ticket, or copies an id or a passage that only one question has.

    `questions` are `padded`. Those of one cluster count as one.
    """
    folded, plain = unicodedata.normalize("NFKC", rule).casefold(), normalise(rule)
    if _ITEM.search(folded):
        return True
    codes = [re.escape(normalise(code)) for code in _TOKEN.findall(folded) if _ID.match(code)]
    tests = [questions.str.contains(f"[^a-z0-9]{code}[^a-z0-9]") for code in codes]
    words = plain.split()
    runs = (words[at : at + _COPIED_WORDS] for at in range(len(words) - _COPIED_WORDS + 1))
    pieces = (plain[at : at + _COPIED_WIDE] for at in range(len(plain)))
    passages = [f" {' '.join(run)} " for run in runs]
    passages += [piece for piece in pieces if len(CHINESE.findall(piece)) >= _COPIED_WIDE - 2]
    if passages:
        tests.append(questions.str.contains_any(passages))
    return any(clusters.filter(found).n_unique() == 1 for found in tests)
