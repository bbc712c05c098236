"""The table, the goal and the plot, from whatever has finished."""

import plotly.graph_objects as go
import polars as pl
from plotly.subplots import make_subplots

from agentlab import stats

COLOURS = {"agentlab": "#2563eb", "pasted": "#d97706", "dspy-few-shot": "#059669", "dspy-gepa": "#7c3aed"}
KEY = ["task", "arm", "reviews"]


def outcomes(results):
    """One row for each answer, beside whether the untuned agent had it right."""
    frame = pl.DataFrame(
        [{k: v for k, v in row.items() if k not in ("answers", "prompt")} for row in results]
    )
    frame = frame.with_columns(question=pl.int_ranges(pl.col("right").list.len()))
    frame = frame.explode("question", "right", "unrelated")
    before = frame.filter(arm="untuned").select("task", "question", before="right")
    return frame.join(before, on=["task", "question"], maintain_order="left")


def table(answers):
    """`worse` counts the `unrelated` answers that went from right to wrong, of which `were_right` could."""
    rows = []
    for key, group in answers.group_by(KEY, maintain_order=True):
        mean = stats.mean_interval(
            group["right"].cast(float).to_numpy(), clusters=group["question"].to_numpy(), bounds=(0, 1)
        )
        unrelated = group.filter("unrelated")
        rows.append(
            dict(zip(KEY, key, strict=True))
            | {"seeds": group["seed"].n_unique(), "accuracy": mean.value, "low": mean.low, "high": mean.high}
            | {"unrelated": unrelated.height, "were_right": unrelated["before"].sum()}
            | {"worse": unrelated.filter("before", ~pl.col("right")).height, "calls": group["calls"].mean()}
        )
    return pl.DataFrame(rows).sort(KEY)


def goal(answers, few, many):
    """Our `few` reviews against each baseline's `many`, on the seeds that both have."""
    ours = answers.filter(arm="agentlab", reviews=few).select("task", "seed", "question", ours="right")
    both = answers.filter(pl.col("arm") != "agentlab", reviews=many).join(
        ours, on=["task", "seed", "question"]
    )
    rows = []
    for (task, arm), group in both.sort("task", "arm").group_by("task", "arm", maintain_order=True):
        theirs, own = (group[name].cast(float).to_numpy() for name in ("right", "ours"))
        change = stats.paired(theirs, own, clusters=group["question"].to_numpy(), bounds=(0, 1))
        rows.append(
            {"task": task, "baseline": arm, "seeds": group["seed"].n_unique()}
            | {f"theirs_{many}": theirs.mean(), f"ours_{few}": own.mean()}
            | {name: getattr(change, name) for name in ("delta", "low", "high", "p_value")}
        )
    return pl.DataFrame(rows)


def plot(summary):
    tasks = summary["task"].unique(maintain_order=True).to_list()
    figure = make_subplots(cols=len(tasks), subplot_titles=tasks, shared_yaxes=True)
    named = set()
    for column, task in enumerate(tasks, 1):
        for offset, (arm, colour) in enumerate(COLOURS.items()):
            rows = summary.filter(pl.col("arm").is_in(["untuned", arm]), task=task).sort("reviews")
            if rows.height < 2:
                continue
            bars = {"array": rows["high"] - rows["accuracy"], "arrayminus": rows["accuracy"] - rows["low"]}
            line = go.Scatter(
                x=rows["reviews"]
                + offset * summary["reviews"].max() / 50,  # so that the intervals do not hide each other
                y=rows["accuracy"],
                error_y=bars | {"thickness": 1, "width": 0},
                name=arm,
                legendgroup=arm,
                showlegend=arm not in named,
                line_color=colour,
            )
            figure.add_trace(line, 1, column)
            named.add(arm)
    figure.update_xaxes(title="Reviews", tickvals=summary["reviews"].unique().to_list()).update_yaxes(
        range=[0, 1.02], tickformat=".0%"
    )
    return figure.update_layout(
        template="plotly_white", title="Accuracy on unseen questions, with 95% intervals"
    )
