"""What a card says of a saved scorer, for `card.js`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import polars as pl

from agentlab.evaluation.online import SavedScorer
from agentlab.records.span import utc
from agentlab.store import Store

Status = Literal["off", "unknown", "unwatched", "blocked", "failing", "scoring"]

WORDS = {"judge": "prompt", "guidelines": "guidelines"}
"""For the kinds that the user writes, the option that holds the words."""

SCALE = ("labels", "range", "pass_mark")
"""The options that say what a verdict may be, and which passes."""

_AUTHOR = "online:"


def activity(store: Store) -> dict[str, dict[str, Any]]:
    """By scorer: the traces that watchers have scored or failed on, and their latest try."""
    failed = pl.col("error").is_not_null()
    rows = (
        store.assessment_frame(f"starts_with(author, '{_AUTHOR}') and source != 'human'")
        .select("author", "trace_id", "error", at=pl.coalesce("updated_at", "created_at"))
        .sort("at")
        .group_by("author")
        .agg(
            scored=pl.col("trace_id").filter(~failed).n_unique(),
            errors=pl.col("trace_id").filter(failed).n_unique(),
            last=pl.col("at").last(),
            error=pl.col("error").last(),
        )
    )
    return {row.pop("author").removeprefix(_AUTHOR): row for row in rows.to_dicts()}


def card(
    saved: SavedScorer, work: dict[str, Any] | None, watchers: Sequence[Mapping[str, str]] | None
) -> dict[str, Any]:
    """`watchers` has, for each running watcher, its `problems`. It is None where nobody can tell."""
    problems = [problems.get(saved.name) for problems in watchers or ()]
    status: Status = "scoring"
    problem = None
    if not saved.enabled or not saved.sample_rate:
        status = "off"
    elif watchers is None:
        status = "unknown"
    elif not watchers:
        status = "unwatched"
    elif all(problems):
        status, problem = "blocked", problems[0]
    elif work and work["error"]:
        status, problem = "failing", work["error"]
    settings = ("name", "kind", "description", "model", "enabled", "sample_rate", "where")
    return {name: getattr(saved, name) for name in settings} | {
        "words": _words(saved),
        "scale": {name: saved.options.get(name) for name in SCALE},
        "since": utc(saved.since_ns),
        "taught": len(saved.lessons.seen) if saved.lessons else 0,
        "status": status,
        "problem": problem,
        "work": work,
    }


def _words(saved: SavedScorer) -> str | None:
    """The prompt or the guidelines, unless a text box would lose their names, scopes or line breaks."""
    words = saved.options.get(WORDS.get(saved.kind, ""), "")
    if isinstance(words, list) and all(isinstance(line, str) and "\n" not in line for line in words):
        return "\n".join(words)
    return words if isinstance(words, str) else None
