"""What readers hand to the loader."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from agentlab.formats.values import stable_id
from agentlab.records.assessment import Assessment
from agentlab.records.span import Span

MAX_PROBLEMS = 1000
"""Problems listed in a result, and bad records in a row after which a file is given up."""

MALFORMED = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError, RecursionError)
"""What reading a record of the wrong shape raises, wherever in the record the mistake is."""


def reason(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return str(error) if isinstance(error, ValueError) else f"a field has the wrong type ({error})"


class Problem(NamedTuple):
    """A record that was left out. `position` is empty when the whole file, or the rest of it, was."""

    file: str
    position: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}{', ' if self.position else ''}{self.position}: {self.message}"


class Batch(msgspec.Struct):
    """Records read so far.

    Attributes:
        on_spans: Assessments that name a span, which may prove to be a root. Their `trace_id` may be empty.
        summarised: Ids of assessments read from a table, which may repeat ones held under other ids.
        problems: Why parts of the current record were left out.
        left_out: The problems of earlier records, up to a limit; `failed` counts them all.
        seen: How often each record without an id has occurred in the current file.
        named: A hash of the first record with each trace id in that file.
    """

    spans: list[Span] = []
    assessments: list[Assessment] = []
    on_spans: list[Assessment] = []
    summarised: set[str] = set()
    problems: list[str] = []
    left_out: list[Problem] = []
    failed: int = 0
    file_bytes: int = 0
    seen: dict[str, int] = {}
    named: dict[str, str] = {}

    def report(self, name: str, position: str, message: str) -> None:
        self.failed += 1
        if len(self.left_out) < MAX_PROBLEMS or not position:
            self.left_out.append(Problem(name, position, message))

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Read one part of a record, so that a mistake in it does not lose the others."""
        try:
            yield
        except MALFORMED as error:
            self.problems.append(f"{name}: {reason(error)}")

    def content_id(self, record: Any) -> str:
        """A trace id for a record that has none. Equal records in one file are different traces."""
        content = stable_id(record)
        self.seen[content] = self.seen.get(content, 0) + 1
        return content if self.seen[content] == 1 else stable_id(content, self.seen[content])

    def given_id(self, trace_id: str, content: Any) -> str:
        """A record's own trace id, unless an earlier record of the file has it with other content.

        A gateway logs each call of a request under one id, and they would hide one another.
        """
        digest = stable_id(content)
        return trace_id if self.named.setdefault(trace_id, digest) == digest else stable_id(trace_id, digest)

    def assess(self, **fields: Any) -> None:
        """Add an assessment, checking the types that came from outside."""
        if not fields.get("assessment_id"):
            fields["assessment_id"] = stable_id(fields)
        assessment = msgspec.convert({key: v for key, v in fields.items() if v is not None}, Assessment)
        if assessment.updated_ns is not None and assessment.updated_ns <= assessment.created_ns:
            assessment.updated_ns = None
        (self.on_spans if assessment.span_id else self.assessments).append(assessment)
