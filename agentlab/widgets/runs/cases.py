"""The cases behind a run, for `cases.js`."""

from itertools import groupby
from typing import Any

from agentlab.evaluation import Run
from agentlab.evaluation.rows import to_frame
from agentlab.records.payload import to_text
from agentlab.widgets.base.values import preview

_PAGE = 25


class Cases:
    """The version of the dataset that a run pinned or, where it had none, the cases that it answered."""

    def __init__(self, run: Run) -> None:
        dataset = run.dataset
        self.run_id = run.run_id
        self._newest = None
        if dataset is None:
            self._rows = [next(trials).case for _, trials in groupby(run.records, lambda r: r.case.case_id)]
        else:
            self._rows, self._newest = dataset.rows, dataset.at().version

    def page(self, offset: int) -> dict[str, Any]:
        frame = to_frame(self._rows[offset : offset + _PAGE])
        frame = frame.select(column.name for column in frame if column.count())
        return {
            "newest": self._newest,
            "columns": frame.columns,
            "rows": [[None if v is None else preview(to_text(v), 1000) for v in row] for row in frame.rows()],
            "offset": offset,
            "size": _PAGE,
            "total": len(self._rows),
        }
