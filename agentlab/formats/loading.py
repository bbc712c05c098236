"""Loading records into a store in batches, and the account of what was added and skipped."""

import html
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentlab import tables
from agentlab.errors import AgentlabWarning, InputError
from agentlab.formats import reading, sources
from agentlab.formats.batch import MALFORMED, Batch, reason
from agentlab.formats.private import private_assessment
from agentlab.formats.values import verdict
from agentlab.privacy import Privacy
from agentlab.progress import progress
from agentlab.records.assessment import Assessment
from agentlab.store import Store

BATCH_SPANS = 40_000
BATCH_BYTES = 96 * 2**20
MAX_PROBLEMS = 1000
"""Problems listed in a result, and bad records in a row after which a file is given up."""

_SHOWN = 5


class Problem(NamedTuple):
    """A record that was left out. `position` is empty when the whole file was."""

    file: str
    position: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}{', ' if self.position else ''}{self.position}: {self.message}"


@dataclass(repr=False)
class Loaded:
    """What a load added and skipped.

    Attributes:
        traces: New traces.
        spans: New spans, also those of traces that were already held.
        assessments: New assessments, and new edits of held ones.
        records: Runs, datasets and other records, which only a merge brings.
        skipped: Spans that were already held.
        failed: Records that were left out.
        problems: The first thousand of those, each with its file and position.
    """

    traces: int = 0
    spans: int = 0
    assessments: int = 0
    records: int = 0
    skipped: int = 0
    failed: int = 0
    problems: list[Problem] = field(default_factory=list)

    def __repr__(self) -> str:
        added = [
            counted(self.traces, "trace"),
            counted(self.spans, "span"),
            counted(self.assessments, "assessment"),
        ]
        text = f"Added {', '.join(added + [counted(self.records, 'other record')] * bool(self.records))}."
        if self.skipped:
            text += f" Skipped {counted(self.skipped, 'span')} already held."
        return f"{text} Left out {counted(self.failed, 'record')}:\n{self.listing()}" if self.failed else text

    def _repr_html_(self) -> str:
        return f'<div style="white-space: pre-wrap">{html.escape(repr(self))}</div>'

    def listing(self) -> str:
        more = [f"and {self.failed - _SHOWN:,} more"] * (self.failed > _SHOWN)
        return "\n".join(f"  {line}" for line in (*self.problems[:_SHOWN], *more))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def load(store: Store, source: Any, privacy: Privacy | None = None) -> Loaded:
    """Load files, frames or records; see `Lab.load`."""
    loader = Loader(store, privacy)
    many = isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping)
    given = list(source) if many and not tables.is_frame(source) else [source]
    paths = [
        path for item in given if isinstance(item, str | os.PathLike) for path in sources.find_files(item)
    ]
    if paths:
        size = sum(path.stat().st_size for path in paths if path.exists())
        with progress("Loading", total=size, unit="B", unit_scale=True) as bar:
            for path in paths:
                loader.read_file(path, bar.update)
    others = [item for item in given if not isinstance(item, str | os.PathLike)]
    for frame in filter(tables.is_frame, others):
        loader.read("the frame", reading.frame_tasks(frame))
    loader.read("the list", reading.row_tasks(item for item in others if not tables.is_frame(item)))
    return loader.finish()


class Loader:
    """Reads records and stores them a batch at a time, so that an interrupt keeps what was stored."""

    def __init__(self, store: Store, privacy: Privacy | None = None) -> None:
        store.check_writable()
        self.result = Loaded()
        self.batch = Batch()
        self._store, self._privacy = store, privacy
        self._bytes = 0
        self._found_any = False
        self._waiting: list[Assessment] = []

    def read_file(self, path: Path, advance: Any) -> None:
        def tasks() -> Iterator[tuple[str, Iterator[reading.Task]]]:
            with path.open("rb", buffering=0) as file:
                for name, stream in sources.PackedFile(file, advance).contents(str(path)):
                    yield name, _lazily(name, stream)

        for name, inner in self._guarded(str(path), tasks()):
            self.read(name, inner)

    def read(self, name: str, tasks: Iterator[reading.Task]) -> None:
        batch, bad_in_a_row = self.batch, 0
        batch.seen.clear()
        for position, size, read in self._guarded(name, tasks):
            try:
                read(batch)
                bad_in_a_row = 0
            except MALFORMED as error:
                batch.problems.append(reason(error))
                bad_in_a_row += 1
            while batch.problems:
                self.report(name, position, batch.problems.pop(0))
            if bad_in_a_row == MAX_PROBLEMS:
                self.report(
                    name, position, f"given up after {MAX_PROBLEMS:,} bad records in a row", always=True
                )
                break
            self._bytes += size
            if len(batch.spans) >= BATCH_SPANS or self._bytes >= BATCH_BYTES:
                self.save()

    def _guarded(self, name: str, items: Iterator[Any]) -> Iterator[Any]:
        """The items that come before any damage to the file."""
        try:
            yield from items
        except InputError as error:
            self.report(name, "", str(error).removeprefix("The file").lstrip(", "), always=True)
        except sources.DAMAGED as error:
            self.report(name, "", f"cannot be read to its end ({error})", always=True)

    def report(self, name: str, position: str, message: str, *, always: bool = False) -> None:
        self.result.failed += 1
        if always or len(self.result.problems) < MAX_PROBLEMS:
            self.result.problems.append(Problem(name, position, message))

    def save(self) -> None:
        batch, result = self.batch, self.result
        spans, assessments, on_spans = batch.spans, batch.assessments, batch.on_spans
        batch.spans, batch.assessments, batch.on_spans, self._bytes = [], [], [], 0
        self._found_any |= bool(spans or assessments or on_spans)
        if spans:
            kept = list(map(self._privacy.apply, spans)) if self._privacy else spans
            added = self._store.add_spans(kept, bulk=True)
            result.traces += added.traces
            result.spans += added.spans
            result.skipped += added.skipped
        if on_spans:
            places = [(span.span_id, span.trace_id, span.parent_id) for span in spans]
            placed, unplaced = _place([a for a in on_spans if a.trace_id], places)
            assessments += placed
            self._waiting += [*unplaced, *(a for a in on_spans if not a.trace_id)]
        self._add(assessments)

    def _add(self, assessments: list[Assessment]) -> None:
        if self._privacy:
            assessments = [private_assessment(assessment, self._privacy) for assessment in assessments]
        if repeats := self.batch.summarised:
            # A spreadsheet exported from this lab shows labels that it holds, or held before an edit.
            held = self._store.assessments.of_traces(
                {a.trace_id for a in assessments if a.assessment_id in repeats}
            )
            held += [
                old for a in held if a.updated_ns for old in self._store.assessments.history(a.assessment_id)
            ]
            known = set(map(_as_shown, held))
            assessments = [
                a for a in assessments if a.assessment_id not in repeats or _as_shown(a) not in known
            ]
            repeats.clear()
        if assessments:
            self.result.assessments += self._store.assessments.add(assessments)

    def finish(self, *, strict: bool = True) -> Loaded:
        """Store the rest. If `strict`, problems and nothing else are an `InputError`."""
        self.save()
        if self._waiting:
            self._place_waiting()
        result = self.result
        if strict and result.failed and not self._found_any:
            raise InputError(f"Nothing could be loaded:\n{result.listing()}")
        if result.failed:
            message = f"Left out {counted(result.failed, 'record')} and loaded the rest:\n{result.listing()}"
            warnings.warn(message, AgentlabWarning, stacklevel=4)
        return result

    def _place_waiting(self) -> None:
        import polars as pl

        wanted = pl.DataFrame({"span_id": [assessment.span_id for assessment in self._waiting]})
        query = "select span_id, trace_id, parent_id from spans where span_id in (select span_id from wanted)"
        placed, unplaced = _place(self._waiting, self._store.sql(query, {"wanted": lambda: wanted}).rows())
        self._add(placed + [assessment for assessment in unplaced if assessment.trace_id])
        for assessment in unplaced:
            if not assessment.trace_id:
                problem = "the lab has no one span with this id; load the spans first"
                self.report(f"the annotation {assessment.name!r}", f"span {assessment.span_id}", problem)


def _lazily(name: str, stream: Any) -> Iterator[reading.Task]:
    """The stream's records, with a failure to find its format put off until they are asked for."""
    if not stream.peek(1):
        raise InputError("the file is empty")
    yield from reading.stream_tasks(name, stream)


def _place(assessments: list[Assessment], spans: Iterable[Any]) -> tuple[list[Assessment], list[Assessment]]:
    """Give assessments their span's trace. One on a root span is about the whole trace."""
    parents: dict[str | None, dict[str, str | None]] = defaultdict(dict)
    wanted = {assessment.span_id for assessment in assessments}
    for span_id, trace_id, parent_id in spans:
        if span_id in wanted:
            parents[span_id][trace_id] = parent_id
    placed, unplaced = [], []
    for assessment in assessments:
        traces = parents[assessment.span_id]
        trace_id = assessment.trace_id or (next(iter(traces)) if len(traces) == 1 else "")
        if trace_id in traces:
            placed.append(
                replace(assessment, trace_id=trace_id, span_id=traces[trace_id] and assessment.span_id)
            )
        else:
            unplaced.append(assessment)
    return placed, unplaced


def _as_shown(assessment: Assessment) -> tuple[Any, ...]:
    is_score = assessment.type == "feedback" and assessment.source != "human"
    text = tables.cell_text(verdict(assessment.value))
    return assessment.trace_id, assessment.type, assessment.name, is_score, text and text.strip()
