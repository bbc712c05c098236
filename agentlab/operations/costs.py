"""The cost of the model calls under each ticket's span, for all traces at once."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from agentlab.operations.records import MARKER
from agentlab.records.summary import billed

IS_RECORD = pl.col("attributes_json").str.contains(f'"{MARKER}"', literal=True)


class _Usage(NamedTuple):
    """A span's row, and as much of it as `billed` reads."""

    row: int
    span_id: str
    parent_id: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


def of_entries(spans: pl.LazyFrame) -> pl.DataFrame:
    """For each ticket's span: `model_cost`, whether a call was `unpriced`, and the trace's first agent.

    A call counts for the nearest ticket above it, so that costs add up over tickets.
    """
    entries = spans.filter(pl.col("kind") == "task").filter(IS_RECORD).select("trace_id", "span_id").collect()
    tree = (
        (spans if entries.height else spans.clear())
        .select("trace_id", "kind", "name", *_Usage._fields[1:])
        .collect()
        .filter(pl.col("trace_id").is_in(entries["trace_id"].implode()))
        .with_row_index("row")
    )
    rows = tree.select("trace_id", parent_id="span_id", parent="row")
    above = tree.select("trace_id", "parent_id").join(
        rows, ["trace_id", "parent_id"], "left", maintain_order="left"
    )
    parents = np.concatenate([above["parent"].fill_null(tree.height).to_numpy(), [tree.height]])
    entries = entries.join(tree.select("trace_id", "span_id", "row"), ["trace_id", "span_id"])
    is_entry = np.zeros(len(parents), bool)
    is_entry[entries["row"].to_numpy()] = True
    calls = _calls(tree, parents)
    totals = (
        pl.DataFrame({"row": _nearest(parents, is_entry)[calls], "cost": tree["cost"].gather(calls)})
        .cast({"row": pl.UInt32})
        .group_by("row")
        .agg(model_cost=pl.sum("cost"), unpriced=pl.col("cost").has_nulls())
    )
    agents = tree.filter(kind="agent").unique("trace_id", keep="first").select("trace_id", trace_agent="name")
    return entries.join(totals, "row", "left").join(agents, "trace_id", "left").drop("row")


def _calls(tree: pl.DataFrame, parents: NDArray[np.int64]) -> list[int]:
    """The rows that count. There is a choice for `billed` only where a span with usage has children."""
    used = pl.any_horizontal(pl.col("input_tokens", "output_tokens", "cost") > 0)
    nested = tree.filter(used & pl.Series(np.isin(np.arange(tree.height), parents)))["trace_id"]
    doubtful = pl.col("trace_id").is_in(nested.implode())
    traces: dict[str, Any] = defaultdict(list)
    for trace_id, *fields in tree.filter(doubtful).select("trace_id", *_Usage._fields).iter_rows():
        traces[trace_id].append(_Usage(*fields))
    chosen: list[Any] = [span for spans in traces.values() for span in billed(spans)]
    return [*tree.filter(used & ~doubtful)["row"].to_list(), *(span.row for span in chosen)]


def _nearest(parents: NDArray[np.int64], marked: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each row, the nearest marked one from itself upwards; the last row stands for none."""
    found = np.where(marked, np.arange(len(parents)), parents)
    for _ in range(len(parents).bit_length()):  # each round doubles the reach
        found = found[found]
    return found
