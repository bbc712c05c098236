"""Where runs and their results are kept."""

import hashlib
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentlab.errors import NotFoundError
from agentlab.evaluation.case import Case
from agentlab.evaluation.results import Result, RunInfo
from agentlab.fingerprint import digest
from agentlab.privacy import Privacy, mask_credentials, mask_credentials_in_json
from agentlab.records.assessment import Assessment
from agentlab.records.payload import map_json, to_json
from agentlab.records.span import Span
from agentlab.store import Store
from agentlab.store.tables import Entry, Table

MASKED = "The stored answer or case is masked for privacy, so it cannot be scored again; evaluate afresh."


class Update(NamedTuple):
    """A result to write, with its spans if they are new, and the names of its new scores."""

    result: Result
    spans: Sequence[Span] = ()
    scored: Collection[str] = ()
    again: bool = False


def runs_table(store: Store) -> Table[RunInfo]:
    return store.table("runs", RunInfo, mask=False)


def read_results(store: Store, run_id: str) -> list[Result]:
    results = store.table("results", Result).list(group=run_id)
    return sorted(results, key=lambda result: (result.position, result.trial))


def change(store: Store, run_id: str, **fields: Any) -> RunInfo:
    """Change some fields of a run, and leave those that someone else may have changed."""
    with store.transaction():
        held = runs_table(store).get(run_id)
        if held is None:
            raise NotFoundError(f"Run {run_id} has been deleted.")
        info = replace(held, **fields)
        runs_table(store).put(run_id, info)
    return info


def write(store: Store, info: RunInfo, updates: Sequence[Update]) -> None:
    """Write results with their traces and scores, all or nothing. Writing them twice does no harm."""
    spans = [span for update in updates for span in update.spans]
    latest = {update.result.key: update.result for update in updates}
    entries = [
        Entry(
            f"{info.run_id}/{trial}/{case_id}", _private(result, store.privacy), info.run_id, result.trace_id
        )
        for (case_id, trial), result in latest.items()
    ]
    with store.transaction():
        if spans:
            store.add_spans(spans)
        store.table("results", Result).put_many(entries)
        write_scores(store, info, updates)


def write_scores(store: Store, info: RunInfo, updates: Sequence[Update]) -> None:
    """Copy scores onto their traces, for filters. A run's figures come from its results alone."""
    store.assessments.add(_assessments(info, updates))


def _assessments(info: RunInfo, updates: Sequence[Update]) -> Iterable[Assessment]:
    prefixes = {metric.name: digest([info.run_id, metric.name]) for metric in info.metrics}
    for update in updates:
        result = update.result
        suffix = digest(result.trace_id)
        for metric in info.metrics:
            if metric.name in update.scored:
                yield metric.assessment(
                    result.scores[metric.name],
                    result.trace_id,
                    run_id=info.run_id,
                    assessment_id=suffix + prefixes[metric.name],
                    updated_ns=time.time_ns() if update.again else None,
                )


def _private(result: Result, privacy: Privacy | None) -> Result:
    case = result.case
    if privacy and case.group:  # a mask would merge different groups into one cluster
        result = replace(result, case=replace(case, group=privacy.person(case.group)))
    if privacy and privacy.hashes_only:
        return _hashed(result, privacy)
    # What scorers compare. The table does the masking.
    plain = to_json([result.answer, case.answers, case.facts, case.tool_arguments])
    kept = mask_credentials_in_json(plain)
    kept = map_json(kept, privacy.leaf) if privacy else kept
    return result if kept == plain else replace(result, masked=True)


def private_file(data: bytes, privacy: Privacy | None) -> bytes:
    """A produced file as it may be kept. Only text can be masked, so a private lab hashes the rest."""
    if not (privacy and privacy.hashes_only):
        with suppress(UnicodeDecodeError):
            text = mask_credentials(data.decode())
            return (privacy.mask(text) if privacy else text).encode()
    return f"sha256:{hashlib.sha256(data).hexdigest()}".encode() if privacy else data


def _hashed(result: Result, privacy: Privacy) -> Result:
    def hidden(text: str | None) -> str | None:
        return privacy.text(text) if text and text != MASKED else text

    case = result.case
    return replace(
        result,
        case=Case(
            question=privacy.text(case.question),
            expected=hidden(case.expected),
            case_id=case.case_id,
            tags=case.tags,
            group=case.group,
        ),
        answer=hidden(result.answer),
        error=hidden(result.error),
        scores={
            name: replace(score, reason=None, raw=None, details={}, error=hidden(score.error))
            for name, score in result.scores.items()
        },
        masked=True,
    )
