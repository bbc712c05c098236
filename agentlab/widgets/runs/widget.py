"""The `Runs` widget."""

from pathlib import Path
from typing import Any

import polars as pl
import traitlets

from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation import Run
from agentlab.evaluation.runs import list_runs
from agentlab.widgets.base import Language, static
from agentlab.widgets.explorer.browsing import Browsing
from agentlab.widgets.runs.answers import Answers
from agentlab.widgets.runs.cases import Cases
from agentlab.widgets.runs.overview import figure_text, in_order, page_of
from agentlab.widgets.traces.versions import describe_version
lazy from agentlab.lab import Lab

_PAGE = 25


class Runs(Browsing):
    """A lab's evaluation runs with each scorer's result. A run opens to its traces.

    Args:
        lab: The lab.
        author: Who is labelling the traces that are opened; the system's user name by default.
        language: `"en"` or `"zh"`; by default the browser's.

    Attributes:
        selected_ids: The ids of the ticked runs. It can be set, and followed with `observe`.
    """

    _script = Path(__file__).with_name("runs.js")
    selected_ids: traitlets.List[str] = traitlets.List(traitlets.Unicode())

    def __init__(self, lab: Lab, *, author: str | None = None, language: Language | None = None) -> None:
        if not hasattr(lab, "get_run"):
            raise InputError(f"{type(lab).__name__} is not a lab; give `Runs(lab)`.")
        self._lab = lab
        self._query: dict[str, Any] = {"sort": "created_ns", "descending": True, "offset": 0, "size": _PAGE}
        self._answers: Answers | None = None
        self._cases: Cases | None = None
        self._read()
        super().__init__(lab.store, author=author, language=language)
        self.observe(lambda _change: self._publish(), "selected_ids")

    @property
    def selected(self) -> pl.DataFrame:
        """The ticked runs, as rows of `lab.runs()`."""
        return self._lab.runs().filter(pl.col("run_id").is_in(self.selected_ids))

    @property
    def run(self) -> Run | None:
        """The run that is open, if one is."""
        return self._answers.run if self._answers else None

    @property
    def frame(self) -> pl.DataFrame:
        """What the table holds on all its pages: the runs, or the open run's traces that match the search."""
        if self._answers:
            return self._answers.frame
        ids = pl.DataFrame({"run_id": list(self._names)}, {"run_id": pl.String})
        return ids.join(self._lab.runs(), on="run_id", maintain_order="left")

    def refresh(self) -> None:
        """Read the runs again."""
        with self._guard:
            self._read()
            if self._answers and self._answers.run.run_id in self._names:
                self._answers.reload(self._run(self._answers.run.run_id))
            else:
                self._answers = None
            self._cases = None
            self.selected_ids = [run_id for run_id in self.selected_ids if run_id in self._names]
            self._publish()

    def _read(self) -> None:
        store, query = self._lab.store, self._query
        infos = in_order(list_runs(store), query["sort"], descending=query["descending"])
        query["offset"] = min(query["offset"], max(len(infos) - 1, 0)) // _PAGE * _PAGE
        self._names = {info.run_id: info.name for info in infos}
        self._page = page_of(store, infos, query["offset"], _PAGE)

    def _run(self, run_id: str) -> Run:
        try:
            return self._lab.get_run(run_id)
        except NotFoundError:
            raise NotFoundError("This run has been deleted; refresh the list.") from None

    def _snapshot(self) -> dict[str, Any]:
        return {
            "query": self._query,
            "total": len(self._names),
            "runs": self._page,
            "selected": [(each, self._names[each]) for each in self.selected_ids if each in self._names],
            "writable": not self._lab.store.read_only,
            "opened": self._answers.page() if self._answers else None,
        }

    def _on_refresh(self) -> None:
        self.refresh()

    def _on_list(self, **changes: Any) -> None:
        self._query |= changes
        self.refresh()

    def _on_select(self, ids: list[str], ticked: bool) -> None:
        kept = [run_id for run_id in self.selected_ids if run_id not in ids]
        self.selected_ids = kept + ids if ticked else kept

    def _on_color(self, run_id: str, color: str | None) -> None:
        self._run(run_id).set_color(color)
        self.refresh()

    def _on_delete(self, ids: list[str]) -> None:
        try:
            self._lab.delete_runs(ids)
        finally:
            self.refresh()

    def _on_open(self, run_id: str | None) -> None:
        self._answers = Answers(self._run(run_id)) if run_id else None
        self._read()
        self._publish()

    def _on_query(self, **changes: Any) -> None:
        if self._answers:
            self._answers.ask(**changes)
            self._publish()

    def _on_labels(self) -> None:
        """Take in labels that were added in the explorer, without reading the results again."""
        if self._answers:
            self._answers.reload(self._answers.run)
            self._publish()

    def _on_columns(self, columns: list[str] | None) -> None:
        if self._answers:
            self._answers.chosen = columns
            self._publish()

    def _on_cases(self, run_id: str, offset: int) -> dict[str, Any]:
        if self._cases is None or self._cases.run_id != run_id:
            self._cases = Cases(self._run(run_id))
        return self._cases.page(offset)

    def _on_version(self, version: str, name: str | None) -> dict[str, Any] | None:
        return describe_version(self._store, version, name, self._values)

    def _static(self) -> str:
        results = [{score["scorer"]: figure_text(score) for score in run["scores"]} for run in self._page]
        scorers = list(dict.fromkeys(name for result in results for name in result))
        labels = self._t("Run,Created,Dataset,Version,State", "运行,创建时间,数据集,版本,状态").split(",")
        rows = (
            [
                run["name"],
                run["created"],
                run["dataset"],
                run["version"] or "-",
                run["state"],
                *map(result.get, scorers),
            ]
            for run, result in zip(self._page, results, strict=True)
        )
        shown, total = len(self._page), len(self._names)
        note = self._t(f"{shown:,} of {total:,}", f"{shown:,} 个，共 {total:,} 个")
        return static.heading(self._t("Runs", "运行"), note) + static.table([*labels, *scorers], rows)

    def __repr__(self) -> str:
        return f"Runs(total={len(self._names)})"
