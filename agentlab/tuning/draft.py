"""Changes to the reference pairs that are not saved yet."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation.case import Case
from agentlab.evaluation.dataset import Groups, load_rows, save_rows
from agentlab.evaluation.rows import by_id, read_cases
from agentlab.store.labelling import current_user
from agentlab.tuning.pairs import Pairs, require_enough
from agentlab.tuning.records import Ledger, Preview, typed


class Draft:
    """A preview of the pairs. It holds only the changes, so what others save meanwhile is not undone.

    The lab keeps one for each user, so it outlasts the kernel.
    """

    def __init__(self, ledger: Ledger, pairs: Pairs) -> None:
        self._ledger, self._pairs = ledger, pairs
        self._read: tuple[Preview, Groups, Groups] = Preview(), {}, {}

    def discard(self) -> None:
        self._ledger.previews.put(self._key, Preview())

    def load(self, source: Any, *, keep: bool = False) -> None:
        """Show three or more complete pairs in place of the set or, with `keep`, beside it."""
        rows = read_cases(source)
        require_enough(rows)
        groups = by_id(self._pairs.now.with_known_ids(rows))
        if keep:
            self._edit(groups)
        else:
            self._ledger.previews.put(self._key, Preview(replacement=self._files(groups)))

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
        self._edit({old.case_id: [], new.case_id: [new]} if case_id else {new.case_id: [new]})

    def remove(self, case_id: str) -> None:
        self._rows(case_id)
        require_enough(row for key, rows in self._groups().items() if key != case_id for row in rows)
        self._edit({case_id: []})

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

    @property
    def _key(self) -> str:
        return f"{current_user()}/{self._ledger.settings.dataset}"

    def _held(self) -> tuple[Preview, Groups, Groups]:
        """The record, the replacement for the set, and the edits, in which a removed case has no rows."""
        held, store = self._ledger.previews.get(self._key) or Preview(), self._ledger.store
        if held != self._read[0]:
            edits: Groups = {key: [] for key in held.removed} | by_id(load_rows(store, held.edited))
            self._read = held, by_id(load_rows(store, held.replacement)), edits
        return self._read

    def _edit(self, changes: Groups) -> None:
        held, replacement, edits = self._held()
        edits = edits | changes
        held = replace(held, edited=self._files(edits), removed=[key for key in edits if not edits[key]])
        self._ledger.previews.put(self._key, held)
        self._read = held, replacement, edits

    def _files(self, groups: Groups) -> list[str]:
        return save_rows(self._ledger.store, [row for rows in groups.values() for row in rows])

    def _groups(self, saved: Groups | None = None) -> Groups:
        _, replacement, edits = self._held()
        return (replacement or saved or self._pairs.now.groups) | edits

    def _rows(self, case_id: str) -> list[Case]:
        if not (rows := self._groups().get(case_id)):
            raise NotFoundError(f"The preview has no pair {case_id!r:.80}.")
        return rows
