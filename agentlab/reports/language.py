"""The language of the report that is being written, and the words that depend on it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from agentlab.analysis import numbers
from agentlab.errors import InputError
from agentlab.reports import chinese

Language = Literal["en", "zh"]

_language: ContextVar[Language] = ContextVar("language", default="en")
_SLOT = re.compile(r"\{(\d)(!?)\}")
_LONGEST = 2000  # a longer text is somebody's data, and slow to match


@contextmanager
def written_in(language: Language) -> Iterator[None]:
    if language not in ("en", "zh"):
        raise InputError(f"The language is {language!r:.40}; give 'en' or 'zh'.")
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def t(english: str, translation: str) -> str:
    return translation if _language.get() == "zh" else english


def said(text: str) -> str:
    """A word or a sentence that the analysis wrote in English."""
    return translate(text, chinese.PHRASES) if _language.get() == "zh" else text


def figure(text: str) -> str:
    """A change or an interval from `numbers`."""
    return t(text, re.sub(" points?", " 个百分点", text).replace(" to ", " 至 "))


def count(n: int, noun: str, translation: str) -> str:
    return t(numbers.count(n, noun), f"{n:,} {translation}")


def translate(text: str, phrases: Mapping[str, str]) -> str:
    """The translation of the first phrase that a text fits, else the text.

    A phrase has `{}` for what varies. Its translation has `{0}` for the first such part as it is, or
    `{0!}` for that part translated in turn.
    """
    if text in phrases or len(text) > _LONGEST:
        return phrases.get(text, text)
    fits = (
        (re.fullmatch("(.*?)".join(map(re.escape, phrase.split("{}"))), text, re.DOTALL), translation)
        for phrase, translation in phrases.items()
        if "{}" in phrase
    )
    parts, translation = next(((found.groups(), to) for found, to in fits if found), ((), ""))

    def part(slot: re.Match[str]) -> str:
        return translate(parts[int(slot[1])], phrases) if slot[2] else parts[int(slot[1])]

    return _SLOT.sub(part, translation) or text
