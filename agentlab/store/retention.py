"""Choosing the traces that a purge erases."""

from datetime import UTC, datetime, timedelta

import polars as pl

from agentlab.errors import InputError
from agentlab.store.handle import Store


def purge(store: Store, where: str | None, older_than: timedelta | None) -> int:
    store.check_writable()
    if older_than is None and not (where and where.strip()):
        raise InputError(
            'Say what to purge: a filter, `older_than=timedelta(days=30)`, or "true" for everything.'
        )
    traces = store.traces(where)
    if older_than is not None:
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise InputError(f"`older_than` is {older_than!r}; give an age such as timedelta(days=30).")
        traces = traces.filter(pl.col("request_time") < datetime.now(UTC) - older_than)
    if traces.height:
        store.purge(set(traces["trace_id"]))
    return traces.height
