"""Loading records into a store in batches, and the account of what was added and skipped."""

import html
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace
lazy import polars as pl

from agentlab import tables
from agentlab.errors import AgentlabWarning, InputError
from agentlab.formats import reading, sources
from agentlab.formats.batch import MAX_PROBLEMS, Batch, Problem
from agentlab.formats.collecting import Collector, file_batches
from agentlab.formats.values import verdict
from agentlab.privacy import Privacy
from agentlab.progress import progress
from agentlab.records.assessment import Assessment
from agentlab.store import Store

_SHOWN = 5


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
        with (
            progress("Loading", total=size, unit="B", unit_scale=True) as bar,
            closing(file_batches(paths, size)) as batches,
        ):
            for batch in batches:
                loader.save(batch)
                bar.update(batch.file_bytes)
    others = [item for item in given if not isinstance(item, str | os.PathLike)]
    for frame in filter(tables.is_frame, others):
        loader.read("the frame", reading.frame_tasks(frame))
    loader.read("the list", reading.row_tasks(item for item in others if not tables.is_frame(item)))
    return loader.finish()


class Loader:
    """Stores a batch at a time, so that an interrupt keeps what was stored.

    Without `bulk` nothing is read first, which suits small batches, and every span counts as new.
    """

    def __init__(self, store: Store, privacy: Privacy | None = None, *, bulk: bool = True) -> None:
        store.check_writable()
        self.result = Loaded()
        self._store, self._privacy, self._bulk = store, privacy, bulk
        self._found_any = False
        self._waiting: list[Assessment] = []

    def read(self, name: str, tasks: Iterator[reading.Task]) -> None:
        with progress("Loading", unit=" spans") as bar:
            for batch in Collector().batches(name, tasks):
                self.save(batch)
                bar.update(len(batch.spans))

    def save(self, batch: Batch) -> None:
        result, spans, assessments = self.result, batch.spans, batch.assessments
        self._found_any |= bool(spans or assessments)
        result.failed += batch.failed
        result.problems += (
            p for p in batch.left_out if len(result.problems) < MAX_PROBLEMS or not p.position
        )
        if spans:
            kept = list(map(self._privacy.apply, spans)) if self._privacy else spans
            added = self._store.add_spans(kept, bulk=self._bulk)
            result.traces += added.traces
            result.spans += added.spans
            result.skipped += added.skipped
        if batch.on_spans:
            places = [(span.span_id, span.trace_id, span.parent_id) for span in spans]
            placed, unplaced = _place([a for a in batch.on_spans if a.trace_id], places)
            assessments = assessments + placed
            self._waiting += [*unplaced, *(a for a in batch.on_spans if not a.trace_id)]
        self._add(assessments, batch.summarised)

    def _add(self, assessments: list[Assessment], repeats: set[str]) -> None:
        if self._privacy:
            assessments = list(map(self._privacy.assessment, assessments))
        if repeats:
            # A spreadsheet exported from this lab shows labels that it holds, or held before an edit.
            held = self._store.assessments.of_traces(
                {a.trace_id for a in assessments if a.assessment_id in repeats}
            )
            held += [
                old for a in held if a.updated_ns for old in self._store.assessments.history(a.assessment_id)
            ]
            known = set(map(_as_shown, held))
            assessments = [
                a for a in assessments if not (known and a.assessment_id in repeats and _as_shown(a) in known)
            ]
        if assessments:
            self.result.assessments += self._store.assessments.add(assessments)

    def finish(self, *, strict: bool = True) -> Loaded:
        """If `strict`, problems and nothing else are an `InputError`."""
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
        wanted = pl.DataFrame({"span_id": [assessment.span_id for assessment in self._waiting]})
        query = "select span_id, trace_id, parent_id from spans where span_id in (select span_id from wanted)"
        placed, unplaced = _place(self._waiting, self._store.sql(query, {"wanted": lambda: wanted}).rows())
        rest = Batch(assessments=placed + [assessment for assessment in unplaced if assessment.trace_id])
        for assessment in unplaced:
            if not assessment.trace_id:
                problem = "the lab has no one span with this id; load the spans first"
                rest.report(f"the annotation {assessment.name!r}", f"span {assessment.span_id}", problem)
        self.save(rest)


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
