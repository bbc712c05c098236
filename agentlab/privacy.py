"""Masking of credentials, which is always on, and of personal data, which users choose."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from agentlab.errors import InputError
from agentlab.records.assessment import Assessment
from agentlab.records.payload import clean_text, from_json, map_json, to_json, to_text
from agentlab.records.span import PAYLOADS, Span

MASK = "[REDACTED]"

# Every credential matches one of these in lower case. Each is a literal, which is quick to look for,
# and the pattern around it. Text that matches none skips the slow check.
_CLUES = {
    "sk-": r"(?:^|[^a-z0-9]|\\[nrt])sk-",
    "sk_": "sk_(?:live|test)_",
    "key": "(?:api|access|secret|private|account|subscription)[ _-]?key",
    "token": r"""token[\\"' ]*(?:[:=]|：)""",
    "@": r"://[^\s/]*@",
    "gh": "gh[pos]_",
    "密": "密码|密钥",
    **{word: word for word in ("akia", "ltai", "aiza", "github_pat", "glpat-", "xox", "hf_", "eyj")},
    **{word: word for word in ("bearer ", "authorization", "cookie", "passw", "secret")},
}
CLUE = "(?i)" + "|".join(_CLUES.values())
"""A pattern that all text with a credential in it matches."""

_NAMES = (
    r"(?:api|access|secret|private|account|subscription)[_-]key|(?:api|access|secret|private)key"
    r"|(?:access|refresh|auth|api|id|session|security|bot|hf|github)[_-]?token"
    r"|passw(?:or)?d|secret|authorization|cookie|密码|密钥"
)
_SECRET_KEY = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
_OPAQUE = re.compile(r"[\w.~+/=-]{16,}", re.ASCII)
_SHAPES = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:"
    r"sk-(?=[\w-]*(?:\d|[A-Za-z]{16}))[\w-]{12,}|sk_(?:live|test)_\w{16,}|AKIA[A-Z0-9]{16}|LTAI[A-Za-z0-9]{12,}"
    r"|AIza[\w-]{35}|gh[pos]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}"
    r"|hf_[A-Za-z0-9]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r")|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=:,\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    re.ASCII,
)
# Each keeps its first group, which says what the value is, and masks the rest.
_LABELLED = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(\bbearer +)(?=[\w.~+/=-]*\d|[\w.~+/=-]{20})[\w.~+/=-]{8,}",
        r"(authorization: *(?:basic|token) +)[\w.~+/=-]+",
        r"(://[^\s:/@\"']*:)[^\s/@\"']+(?=@)",
        rf"((?:{_NAMES})\\*[\"']? *[:=] *(\\*[\"']))(?:(?!\2).){{1,4096}}(?=\2)",
        rf"((?:{_NAMES})=)(?!\.\.\.)[^\s\"'`\\&,;)\[]+",
        # After a colon, an ordinary word is prose ("password: required") and is left alone.
        rf"((?:{_NAMES}) *[:：=] *)(?=[a-z]*[\d_@#$%^*+-])[\w@#$%^*+/=!.-]{{6,}}",
        r"(_token=)[\w.~+/=-]{16,}",
        r"((?<![a-z_])token\\*[\"']? *[:=] *\\*[\"']?)[\w.~+/=-]{16,}",
    )
]

_PERSONAL = re.compile(
    r"(?P<EMAIL>(?<![\w.%+-])[\w.%+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,})"
    r"|(?<![A-Za-z0-9_])(?<!\d\.)(?:"
    r"(?P<ID_NUMBER>[1-9]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx])"
    r"|(?P<CARD>[2-6]\d{12,18}|[2-6]\d{3}(?:[ -]\d{4}){3}(?:[ -]\d{3})?|3\d{3}[ -]\d{6}[ -]\d{5})"
    r"|(?P<PHONE>\+\d(?:[ ().-]{0,2}\d){7,14}|1[3-9]\d[ -]?\d{4}[ -]?\d{4}|0\d{2,3}-\d{7,8}"
    r"|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4})"
    r")(?![A-Za-z0-9_])",
    re.ASCII,
)
_GROUPING = ("agentlab.task_id", "agentlab.tenant")  # a mask would merge different ones
_HASH = re.compile(r"sha256:[0-9a-f]{64}")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_REFERENCES = (
    *("trace_id", "span_id", "case_id", "question_id", "run_id", "watcher_id", "call_id"),
    *("_ns", "scorer_version"),
)
_SIGNATURES = ("edited_by", "dataset")


_CLUE_CHECKS = [(word.encode(), re.compile(pattern.encode()).search) for word, pattern in _CLUES.items()]


def may_hold_credentials(text: str) -> bool:
    lowered = text.encode(errors="replace").lower()
    return any(word in lowered and search(lowered) for word, search in _CLUE_CHECKS)


def mask_credentials(text: str) -> str:
    """Replace API keys, tokens, private keys and labelled passwords in plain text."""
    if not may_hold_credentials(text):
        return text
    text = _SHAPES.sub(MASK, text)
    for pattern in _LABELLED:
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return text


def mask_credential_leaf(key: str, value: Any) -> Any:
    """`mask_credentials` for one value of a payload, which its key may also give away."""
    if isinstance(value, str):
        named = _SECRET_KEY.search(key) or (key.lower() == "token" and _OPAQUE.fullmatch(value))
        return MASK if named and value else mask_credentials(value)
    return MASK if type(value) is int and key.lower().endswith(("password", "密码")) else value


def mask_credentials_in_json(text: str) -> str:
    return map_json(text, mask_credential_leaf) if may_hold_credentials(text) else text


def mask_personal(text: str) -> str:
    """Replace e-mail addresses and phone, card and Chinese identity numbers, each by its kind."""
    return _PERSONAL.sub(_personal_mask, text)


def _personal_mask(match: re.Match[str]) -> str:
    if match.lastgroup == "CARD" and not _passes_luhn(match[0]):
        return match[0]
    return f"[{match.lastgroup}]"


def _passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_reference(key: str, value: Any) -> bool:
    return key.endswith(_REFERENCES) or (isinstance(value, str) and bool(_DIGEST.fullmatch(value)))


def is_hash(text: str | None) -> bool:
    """Whether this is what `Privacy` keeps in place of some text."""
    return bool(text and _HASH.fullmatch(text))


def _hashed(text: str) -> str:
    return text if is_hash(text) else "sha256:" + hashlib.sha256(clean_text(text).encode()).hexdigest()


class Privacy:
    """What to remove from traces when they are recorded, loaded or exported.

    Args:
        personal: Mask e-mail addresses and phone, card and Chinese identity numbers.
        patterns: Further regular expressions to mask.
        hashes_only: Keep a SHA-256 in place of all content. Names, times, tokens and tags stay.
    """

    def __init__(
        self, *, personal: bool = True, patterns: Sequence[str] = (), hashes_only: bool = False
    ) -> None:
        self.personal = personal
        self.hashes_only = hashes_only
        self.patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
        try:
            self._compiled = [re.compile(pattern) for pattern in self.patterns]
        except re.error as error:
            raise InputError(f"The pattern {error.pattern!r} is not a regular expression: {error}.") from None

    def mask(self, text: str) -> str:
        """The text with personal data and the patterns masked."""
        for pattern in self._compiled:
            text = pattern.sub(MASK, text)
        return mask_personal(text) if self.personal else text

    def text(self, text: str) -> str:
        """The text as it may be kept: masked, or its hash."""
        return _hashed(text) if self.hashes_only else self.mask(text)

    def leaf(self, key: str, value: Any) -> Any:
        """`mask` for one value of a payload. A phone number may be written as an integer."""
        if isinstance(value, str):
            masked = self.mask(value)
            return _hashed(value) if masked != value and key in _GROUPING else masked
        if type(value) is int and value >= 10**10 and (masked := self.mask(str(value))) != str(value):
            return masked
        return value

    def record_leaf(self, key: str, value: Any) -> Any:
        """`leaf` for the lab's own records, whose ids may happen to look like card numbers."""
        if key in ("user_id", "session_id") and isinstance(value, str):
            return self.person(value)
        return value if _is_reference(key, value) else self.leaf(key, value)

    def person(self, name: str) -> str:
        """A name or a key as it may be kept: its hash, where a mask would merge everyone into one."""
        return name if self.mask(name) == name else _hashed(name)

    def assessment(self, assessment: Assessment) -> Assessment:
        """A copy of the assessment as it may be kept."""

        def content(key: str, value: Any) -> Any:
            return self.text(value) if isinstance(value, str) and value else self.leaf(key, value)

        def detail(key: str, value: Any) -> Any:
            if key in _SIGNATURES:
                return value and self.person(str(value))
            return value if _is_reference(key, value) else content(key, value)

        def changed(value: Any, change: Callable[[str, Any], Any]) -> Any:
            return from_json(map_json(to_json(value), change, rename=self.person))

        is_category = "scorer_version" in assessment.metadata  # a scorer's verdict, as in its run's results
        return replace(
            assessment,
            value=changed(assessment.value, self.leaf if is_category else content),
            rationale=content("", assessment.rationale),
            error=content("", assessment.error),
            metadata=changed(assessment.metadata, detail),
            author=assessment.author and self.person(assessment.author),
        )

    def apply(self, span: Span) -> Span:
        """A copy of the span as it may be kept."""
        changes: dict[str, Any] = {
            "name": self.mask(span.name),
            "error": span.error and self.text(span.error),
        }
        for field in (*PAYLOADS, "tags_json"):
            if (text := getattr(span, field)) is None:
                continue
            if not self.hashes_only or field == "tags_json":
                changes[field] = map_json(text, self.leaf, rename=self.person)
            elif field in ("inputs_json", "outputs_json"):
                changes[field] = to_json(_hashed(to_text(getattr(span, field.removesuffix("_json")))))
            else:
                changes[field] = map_json(text, self._hashed_leaf, rename=self.person)
        for field in ("user_id", "session_id"):
            if name := getattr(span, field):
                changes[field] = self.person(name)
        return replace(span, **changes)

    def _hashed_leaf(self, key: str, value: Any) -> Any:
        if not isinstance(value, str) or key == "exception.type" or key.startswith("agentlab."):
            return self.leaf(key, value)
        return value if (key, value) == ("name", "exception") else _hashed(value)

    def __repr__(self) -> str:
        return f"Privacy(personal={self.personal}, patterns={self.patterns}, hashes_only={self.hashes_only})"
