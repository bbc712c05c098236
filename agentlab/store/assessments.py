"""Assessments in the catalog. Rows are only added; the newest version of each id is the live one."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from agentlab.errors import NotFoundError
from agentlab.privacy import Privacy, mask_credentials, mask_credentials_in_json, may_hold_credentials
from agentlab.records.assessment import Assessment
from agentlab.records.payload import clean_text, from_json, to_json
from agentlab.store.catalog import Catalog

_FIELDS = Assessment.__struct_fields__
_COLUMNS = ", ".join(_FIELDS)
IN_LIST = "in (select value from json_each(?))"


class Assessments:
    """Every write is durable when it returns."""

    def __init__(self, catalog: Catalog, privacy: Privacy | None) -> None:
        self._catalog = catalog
        self._privacy = privacy

    def add(self, assessments: Iterable[Assessment]) -> int:
        """Store assessments and return how many were new.

        One whose id is already held is skipped, unless it is a later edit of the one held.
        """
        given = list(assessments)
        rows = [self._row(assessment) for assessment in given]
        with self._catalog.transaction():
            held = dict(
                self._catalog.run(
                    "select assessment_id, max(coalesce(updated_ns, created_ns)) from assessments "
                    f"where assessment_id {IN_LIST} group by 1",
                    [to_json([assessment.assessment_id for assessment in given])],
                )
            )
            fresh, edited = [], set()
            for assessment, row in zip(given, rows, strict=True):
                key = assessment.assessment_id
                if key in held:
                    if assessment.updated_ns is None or assessment.updated_ns <= held[key]:
                        continue
                    edited.add(key)
                held[key] = assessment.updated_ns or assessment.created_ns
                fresh.append(row)
            slots = ", ".join("?" * (len(_FIELDS) + 1))
            self._catalog.run_many(f"insert into assessments (live, {_COLUMNS}) values ({slots})", fresh)
            self._catalog.run_many(
                "update assessments set live = 0 where assessment_id = ?1 "
                "and seq < (select max(seq) from assessments where assessment_id = ?1)",
                [(key,) for key in edited],
            )
        return len(fresh)

    def get(self, assessment_id: str) -> Assessment:
        found = self._select("assessment_id = ? and live", assessment_id)
        if not found:
            raise NotFoundError(
                f"There is no assessment {assessment_id!r}, or it was deleted; see `lab.assessments()`."
            )
        return found[0]

    def edit(self, assessment_id: str, **fields: Any) -> Assessment:
        with self._catalog.transaction():
            held = self.get(assessment_id)
            # Later than the version it replaces, whatever the clock of the machine that wrote that.
            now = max(time.time_ns(), (held.updated_ns or held.created_ns) + 1)
            edited = replace(held, **fields, updated_ns=now)
            self.add([edited])
        return edited

    def delete(self, assessment_id: str) -> None:
        self.edit(assessment_id, deleted=True)

    def history(self, assessment_id: str | None = None) -> list[Assessment]:
        """Every version of one assessment, or of all of them, in the order written."""
        return (
            self._select("1") if assessment_id is None else self._select("assessment_id = ?", assessment_id)
        )

    def of_trace(self, trace_id: str) -> list[Assessment]:
        return self.of_traces([trace_id])

    def of_traces(self, trace_ids: Iterable[str]) -> list[Assessment]:
        found = self._select(f"trace_id {IN_LIST} and live", to_json(list(trace_ids)))
        return sorted(found, key=lambda assessment: assessment.created_ns)

    def of_run(self, run_id: str) -> list[Assessment]:
        return self._select("run_id = ? and live", run_id)

    def _select(self, condition: str, *values: str) -> list[Assessment]:
        rows = self._catalog.run(f"select {_COLUMNS} from assessments where {condition} order by seq", values)
        return [_assessment(row) for row in rows]

    def _row(self, a: Assessment) -> tuple[Any, ...]:
        if self._privacy:  # a labeller's name stays, as it is how they find their own labels
            a = replace(self._privacy.assessment(a), author=a.author)
        value, metadata = to_json(a.value), to_json(a.metadata) if a.metadata else None
        rationale, error = a.rationale and clean_text(a.rationale), a.error and clean_text(a.error)
        if may_hold_credentials("\n".join(filter(None, (value, metadata, rationale, error)))):
            value, metadata = mask_credentials_in_json(value), metadata and mask_credentials_in_json(metadata)
            rationale, error = rationale and mask_credentials(rationale), error and mask_credentials(error)
        return (
            *(not a.deleted, a.trace_id, clean_text(a.name), value, a.type, a.source, a.span_id),
            *(rationale, error, a.author and clean_text(a.author), a.run_id, metadata),
            *(a.assessment_id, a.created_ns, a.updated_ns, a.deleted),
        )


def _assessment(row: Sequence[Any]) -> Assessment:
    assessment = Assessment(**dict(zip(_FIELDS, row, strict=True)))
    assessment.value = from_json(assessment.value)
    assessment.metadata = from_json(row[_FIELDS.index("metadata")]) or {}
    assessment.deleted = bool(assessment.deleted)
    return assessment
