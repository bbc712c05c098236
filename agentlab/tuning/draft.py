"""Changes to the reference pairs that are not saved yet."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation.case import Case
from agentlab.evaluation.dataset import Groups
from agentlab.evaluation.rows import by_id, read_cases
from agentlab.tuning.pairs import Pairs, require_enough
from agentlab.tuning.records import typed


class Draft:
    """A preview of the pairs. It holds only the changes, so what others save meanwhile is not undone."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self.discard()

    def discard(self) -> None:
        self._replacement: Groups | None = None
        self._edits: Groups = {}

    def load(self, source: Any, *, keep: bool = False) -> None:
        """Show three or more complete pairs in place of the set or, with `keep`, beside it."""
        rows = read_cases(source)
        require_enough(rows)
        if keep:
            self._edits |= by_id(self._pairs.now.with_known_ids(rows))
        else:
            self._replacement, self._edits = by_id(self._pairs.now.with_known_ids(rows)), {}

    def put(self, question: str, expected: str, case_id: str | None = None) -> None:
        """Add a pair, or rewrite the one with this id. A reworded question is a new case."""
        asked, answer = typed("question", question), typed("expected answer", expected)
        if not (asked and answer):
            raise InputError("A pair needs both a question and an expected answer.")
        old = self._rows(case_id)[0] if case_id else Case(question=asked)
        new = replace(old, expected=answer)
        if asked != old.question.strip():
            new = replace(new, question=asked, case_id="")
        (new,) = self._pairs.now.with_known_ids([new])
        if new.case_id != case_id and self._groups().get(new.case_id):
            raise InputError(f"The question {asked!r:.80} is in the set already; edit that pair.")
        self._edits |= {old.case_id: [], new.case_id: [new]} if case_id else {new.case_id: [new]}

    def remove(self, case_id: str) -> None:
        self._rows(case_id)
        require_enough(row for key, rows in self._groups().items() if key != case_id for row in rows)
        self._edits[case_id] = []

    def page(self, offset: int = 0, size: int = 10) -> list[Case]:
        return [rows[0] for rows in islice(filter(None, self._groups().values()), offset, offset + size)]

    @property
    def counts(self) -> dict[str, int]:
        """The `total`, those that are `complete`, and those `added`, `changed` and `removed`."""
        saved = self._pairs.now.groups
        groups = {key: rows for key, rows in self._groups().items() if rows}
        return {
            "total": len(groups),
            "complete": sum(rows[0].expected is not None or bool(rows[0].facts) for rows in groups.values()),
            "added": len(groups.keys() - saved.keys()),
            "changed": sum(saved.get(key, rows) != rows for key, rows in groups.items()),
            "removed": len(saved.keys() - groups.keys()),
        }

    def save(self) -> None:
        def edit(saved: Groups) -> Groups:
            groups = self._groups(saved)
            require_enough(row for rows in groups.values() for row in rows)
            return groups

        self._pairs.dataset.edit("Edited for tuning", edit)
        self.discard()

    def __repr__(self) -> str:
        return "Draft({total} pairs: {added} added, {changed} changed, {removed} removed)".format(
            **self.counts
        )

    def _groups(self, saved: Groups | None = None) -> Groups:
        return (self._replacement or saved or self._pairs.now.groups) | self._edits

    def _rows(self, case_id: str) -> list[Case]:
        if not (rows := self._groups().get(case_id)):
            raise NotFoundError(f"The preview has no pair {case_id!r:.80}.")
        return rows
