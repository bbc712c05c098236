"""One run's traces beside what the run made of them, for `answers.js`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from agentlab.evaluation import Run, frames
from agentlab.evaluation.case import EXPECTED_NAMES
from agentlab.records.payload import to_text
from agentlab.store import Store, search
from agentlab.widgets.base.values import preview
from agentlab.widgets.runs.overview import describe_run
from agentlab.widgets.traces.listing import Listing, Query

_LEADING = ("trace_id", "request", "response", "duration_ms", "state")
_OF_CASE = ("passed", "overall", "case_id", "trial", "error")
_EXPECTED = ("expected", "facts", "required_tools", "forbidden_tools", "tool_order", "tool_arguments")
_NOTE = 500
_AT_FIRST = 3  # score columns, and expectation columns


@dataclass(frozen=True, kw_only=True)
class _Query(Query):
    """A query over a run's rows, which are at hand."""

    rows: pl.DataFrame = field(compare=False, repr=False)
    sort: str = "position"
    descending: bool = False

    def fetch(self, store: Store, **window: Any) -> tuple[pl.DataFrame, int]:
        rows = self.rows
        if self.search:
            rows = rows.filter(search.in_text(search.checked(self.search), "trace_id", "request", "response"))
        group, _, name = self.sort.partition(".")
        # The label that sorts may have been deleted since.
        labels = (pl.lit(column) for column in _fields(rows[group]) if column.name == name)
        key = next(labels, pl.col("position" if name else group))
        rows = rows.sort(key, descending=self.descending, nulls_last=True, maintain_order=True)
        return rows.slice(window.get("offset", 0), window.get("limit")), rows.height


class Answers:
    """An opened run. Its scores are the run's own: a trace's newest ones may come from another run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.chosen: list[str] | None = None
        self._listing = Listing(run.store, _Query(rows=_rows(run)))

    @property
    def frame(self) -> pl.DataFrame:
        return self._listing.query.frame(self.run.store).drop("position")

    def ask(self, **changes: Any) -> None:
        self._listing = Listing(self.run.store, replace(self._listing.query, **changes))

    def reload(self, run: Run) -> None:
        self.run = run
        self.ask(rows=_rows(run))

    @property
    def columns(self) -> list[str]:
        """The columns to show, in the table's order."""
        fields = self._listing.fields
        scores, expectations = (
            [key for key in fields if key.startswith(g)] for g in ("scores.", "expectations.")
        )
        verdict = ["passed"] if self.run.totals["pass_rate"] is not None else []
        default = [*_LEADING, *verdict, *scores[:_AT_FIRST], *expectations[:_AT_FIRST]]
        wanted = {"trace_id", *(default if self.chosen is None else self.chosen)}
        attributes = [key for key in fields if "." not in key]
        order = dict.fromkeys([*_LEADING, *_OF_CASE, *attributes, *scores, *expectations, *fields])
        return [key for key in order if key in wanted]

    def page(self) -> dict[str, Any]:
        listing, columns = self._listing, self.columns
        rows = listing.rows([*columns, "session_id"])
        for row, position in zip(rows, listing.frame["position"], strict=True):
            result = self.run.records[position]
            row["error"] = result.error and preview(result.error, _NOTE)
            row["notes"] = {
                f"scores.{name}": {"error": bool(s.error), "text": preview(s.error or s.reason or "", _NOTE)}
                for name, s in result.scores.items()
                if f"scores.{name}" in columns
            }
        shown = ("search", "sort", "descending", "grouped", "offset", "size")
        return {
            "run": describe_run(self.run),
            "query": {name: getattr(listing.query, name) for name in shown},
            "total": listing.total,
            "fields": listing.fields,
            "columns": columns,
            "rows": rows,
            "sessions": listing.sessions,
        }


def _rows(run: Run) -> pl.DataFrame:
    """The run's results in the shape of `lab.traces()`. A crash that was retried is not among them."""
    outcomes, records = run.outcomes, run.records
    own = outcomes.select("trace_id", *_OF_CASE).with_row_index("position")
    traces = run.store.traces()
    rows = own.join(traces.drop("scores"), on="trace_id", how="left", maintain_order="left")
    expected = [
        pl.Series(name, [to_text(v) if (v := getattr(r.case, name)) else None for r in records], pl.String)
        for name in _EXPECTED
    ]
    # A case that was made from its trace has that trace's expected answer already.
    on_traces = [
        c for c in _fields(rows["expectations"]) if not (c.name in EXPECTED_NAMES and c.equals(expected[0]))
    ]
    scores = [frames.values(metric, records) for metric in run.info.metrics]
    return rows.with_columns(
        scores=pl.DataFrame(scores).to_struct() if scores else None,
        expectations=_group([*expected, *on_traces]),
        feedback=_group(_fields(rows["feedback"])),
        tags=_group([*_fields(outcomes["tags"]), *_fields(rows["tags"])]),
    )


def _fields(group: pl.Series) -> list[pl.Series]:
    return group.struct.unnest().get_columns() if isinstance(group.dtype, pl.Struct) else []


def _group(columns: Iterable[pl.Series]) -> pl.Series | None:
    """A struct of the columns that this run has values in. The first of a name wins."""
    used: dict[str, pl.Series] = {}
    for column in columns:
        if column.count():
            used.setdefault(column.name, column)
    return pl.DataFrame(list(used.values())).to_struct() if used else None
