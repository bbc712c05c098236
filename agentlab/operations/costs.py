"""The cost of the model calls under each ticket's span, for all traces at once."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from agentlab.operations.records import MARKER

IS_RECORD = pl.col("attributes_json").str.contains(f'"{MARKER}"', literal=True)


def of_entries(spans: pl.LazyFrame) -> pl.DataFrame:
    """For each ticket's span: `model_cost`, whether a call was `unpriced`, and the trace's first agent.

    A call counts for the nearest ticket above it, so that costs add up over tickets. Which spans count
    is the rule of `records.summary.billed`, worked out here for whole columns.
    """
    entries = spans.filter(pl.col("kind") == "task").filter(IS_RECORD).select("trace_id", "span_id").collect()
    tokens = (pl.col("input_tokens").fill_null(0) + pl.col("output_tokens").fill_null(0)) > 0
    tree = (
        (spans if entries.height else spans.clear())
        .select("trace_id", "span_id", "parent_id", "kind", "name", "cost", tokens=tokens)
        .collect()
        .filter(pl.col("trace_id").is_in(entries["trace_id"].implode()))
        .with_row_index("row")
    )
    rows = tree.select("trace_id", parent_id="span_id", parent="row")
    above = tree.select("trace_id", "parent_id").join(
        rows, ["trace_id", "parent_id"], "left", maintain_order="left"
    )
    parents = np.append(above["parent"].fill_null(tree.height).to_numpy(), tree.height)
    entries = entries.join(tree.select("trace_id", "span_id", "row"), ["trace_id", "span_id"])
    is_entry = np.zeros(len(parents), bool)
    is_entry[entries["row"].to_numpy()] = True
    with_tokens = np.append(tree["tokens"].to_numpy(), False)
    used = with_tokens | np.append((tree["cost"].fill_null(0) > 0).to_numpy(), False)
    billed = _lowest(parents, with_tokens) | _lowest(parents, used)
    calls = pl.DataFrame(
        {"row": _nearest(parents, is_entry)[billed], "cost": tree["cost"].filter(billed[:-1])}
    )
    totals = (
        calls.cast({"row": pl.UInt32})
        .group_by("row")
        .agg(model_cost=pl.sum("cost"), unpriced=pl.col("cost").has_nulls())
    )
    agents = tree.filter(kind="agent").unique("trace_id", keep="first").select("trace_id", trace_agent="name")
    return entries.join(totals, "row", "left").join(agents, "trace_id", "left").drop("row")


def _lowest(parents: NDArray[np.int64], marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The marked rows with no marked row below them."""
    lowest = marked.copy()
    lowest[_nearest(parents, marked)[parents[marked]]] = False
    return lowest


def _nearest(parents: NDArray[np.int64], marked: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each row, the nearest marked one from itself upwards; the last row stands for none."""
    found = np.where(marked, np.arange(len(parents)), parents)
    for _ in range(len(parents).bit_length()):  # each round doubles the reach
        found = found[found]
    return found
