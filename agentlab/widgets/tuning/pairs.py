"""The kernel's side of `pairs.js` and `sources.js`."""

import base64
import tempfile
from pathlib import Path
from typing import Any, Literal

from agentlab.tables.reading import MAX_BYTES
from agentlab.tuning.pairs import LEAST
from agentlab.tuning.records import MAX_TEXT
from agentlab.widgets.base import in_background
from agentlab.widgets.base.values import preview
from agentlab.widgets.deck.reviewing import Reviewing

PAGE = 10
_TRACES = 30


class Choosing(Reviewing):
    """A widget that edits `tuning.draft`."""

    _upload: bytearray

    def _on_pairs(self, offset: int) -> dict[str, Any]:
        draft = self.tuning.draft
        counts = draft.counts
        offset = min(offset, max(counts["total"] - 1, 0) // PAGE * PAGE)
        rows = [
            {"id": case.case_id, "question": preview(case.question, MAX_TEXT)}
            | {"expected": case.expected and preview(case.expected, MAX_TEXT)}
            for case in draft.page(offset, PAGE)
        ]
        return counts | {"rows": rows, "offset": offset, "size": PAGE, "least": LEAST, "maxBytes": MAX_BYTES}

    def _on_put_pair(self, question: str, expected: str, case_id: str | None) -> None:
        self.tuning.draft.put(question, expected, case_id)

    def _on_remove_pair(self, case_id: str) -> None:
        self.tuning.draft.remove(case_id)

    def _on_save_pairs(self) -> None:
        self.tuning.draft.save()

    def _on_discard_pairs(self) -> None:
        self.tuning.draft.discard()

    def _on_traces(self, search: str, offset: int) -> dict[str, Any]:
        found = self.tuning.pairs.traces(search or None, limit=_TRACES + 1, offset=offset)
        rows = found.head(_TRACES).select("trace_id", "request", "response").iter_rows()
        return {
            "rows": [
                {"id": key, "question": preview(q, 200), "answer": preview(a, 200)} for key, q, a in rows
            ],
            "more": found.height > _TRACES,
        }

    def _on_use_traces(self, trace_ids: list[str], keep: bool) -> None:
        self.tuning.draft.load(self.tuning.pairs.from_traces(trace_ids), keep=keep)

    def _on_use_typed(self, pairs: list[list[str]], keep: bool) -> None:
        self.tuning.draft.load(list(map(tuple, pairs)), keep=keep)

    def _on_upload(self, start: int, data: bytes) -> None:
        if start == 0:
            self._upload = bytearray()
        self._upload += data

    @in_background
    def _on_use_upload(self, keep: bool) -> None:
        data, self._upload = self._upload, bytearray()
        self.tuning.draft.load(bytes(data), keep=keep)

    def _on_template(self, kind: Literal["xlsx", "csv"]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            path = self.tuning.pairs.template(Path(folder, "pairs.csv" if kind == "csv" else "pairs.xlsx"))
            return base64.b64encode(path.read_bytes()).decode()
