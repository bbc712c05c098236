"""Erasing traces, with everything that was said about them or copied from them."""

import warnings
from collections.abc import Callable, Set
from datetime import UTC, datetime, timedelta

import polars as pl

from agentlab.errors import AgentlabWarning, InputError
from agentlab.records.payload import to_json
from agentlab.records.span import PAYLOADS
from agentlab.store import upkeep
from agentlab.store.assessments import IN_LIST
from agentlab.store.copies import Copies
from agentlab.store.files import DIGEST
from agentlab.store.handle import Store
from agentlab.store.snapshot import Snapshot, among


def chosen(store: Store, where: str | None, older_than: timedelta | None) -> set[str]:
    """The traces that `lab.purge` erases."""
    store.check_writable()
    if older_than is None and not (where and where.strip()):
        raise InputError(
            'Say what to purge: a filter, `older_than=timedelta(days=30)`, or "true" for everything.'
        )
    traces = store.traces(where)
    if older_than is None:
        return set(traces["trace_id"])
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise InputError(f"`older_than` is {older_than!r}; give an age such as timedelta(days=30).")
    old = set(traces.filter(pl.col("request_time") < datetime.now(UTC) - older_than)["trace_id"])
    # Clearing out old traces must not empty the regression set or change an agent.
    if kept := Copies(store.catalog, store.files, old).sources:
        warnings.warn(
            f"Kept {len(kept):,} of the old traces, since test cases or an agent's examples were made from "
            f"them: {', '.join(sorted(kept))}. A purge with no `older_than` erases them, and those too.",
            AgentlabWarning,
            stacklevel=3,
        )
    return old - kept


def purge(store: Store, trace_ids: Set[str], mend: Callable[[], None]) -> int:
    """Erase traces and return how many. `mend` runs in the same transaction, once they are gone."""
    if not trace_ids:
        return 0
    catalog, read = store.catalog, store.reader.read
    with store.rewriting_segments():
        # An evaluation's trace of a copied case repeats its question. A user's own trace is not a copy.
        reruns = among(Copies(catalog, store.files, trace_ids).reruns) & pl.col("run_id").is_not_null()
        trace_ids = {*trace_ids, *read(lambda snapshot: snapshot.traces.filter(reruns))["trace_id"]}
        digests = read(lambda snapshot: _erase(store, snapshot, trace_ids, mend))
        unused = {digest for digest in digests if (store.files.folder / digest).exists()}
        if unused:
            unused -= read(lambda snapshot: _digests(snapshot, pl.lit(True)))
            for (body,) in catalog.run("select body from records where body is not null"):
                unused.difference_update(DIGEST.findall(body))
        for digest in unused:
            (store.files.folder / digest).unlink(missing_ok=True)
    return len(trace_ids)


def _erase(store: Store, snapshot: Snapshot, trace_ids: Set[str], mend: Callable[[], None]) -> set[str]:
    """Returns the digests that were mentioned in what it erased."""
    catalog, listed = store.catalog, [to_json(list(trace_ids))]
    digests = _digests(snapshot, among(trace_ids))
    with upkeep.removing(catalog, snapshot.stored, trace_ids):
        for (body,) in catalog.run(f"delete from records where trace_id {IN_LIST} returning body", listed):
            digests.update(DIGEST.findall(body or ""))
        catalog.run(f"delete from assessments where trace_id {IN_LIST}", listed)
        digests |= Copies(catalog, store.files, trace_ids).erase()
        catalog.bump("purges")
        mend()
    return digests


def _digests(snapshot: Snapshot, which: pl.Expr) -> set[str]:
    mentions = [pl.col(field).str.extract_all(DIGEST.pattern) for field in PAYLOADS]

    def find(spans: pl.LazyFrame) -> pl.DataFrame:
        return (
            pl.concat(spans.filter(which).select(digest=m.explode()) for m in mentions).drop_nulls().collect()
        )

    return {digest for frame in snapshot.scan(find) for digest in frame["digest"]}
