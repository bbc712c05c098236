"""Fetching an experiment's traces through MLflow's own client."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from agentlab.errors import InputError, NotFoundError
from agentlab.formats import mlflow
from agentlab.formats.batch import Batch
from agentlab.formats.loading import Loaded, Loader
from agentlab.formats.reading import Task, read_value
from agentlab.privacy import Privacy
from agentlab.progress import progress
from agentlab.store import Store

_PAGE = 500
_FEW = 20  # up to this many new traces in a page, asking for each costs less than the page with its spans
_TRACE_BYTES = 200_000  # far more than is usual, so that a lost connection loses little work


def load_experiment(
    store: Store, experiment: str, client: Any, filter_string: str | None, privacy: Privacy | None
) -> Loaded:
    """Load what is new; see `Lab.load_mlflow`."""
    loader = Loader(store, privacy)
    if client is None or isinstance(client, str):
        try:
            from mlflow import MlflowClient
        except ImportError:
            raise InputError("Reading from MLflow needs its client: pip install mlflow-skinny") from None
        client = MlflowClient(client)
    search = partial(
        client.search_traces,
        locations=[_experiment_id(client, str(experiment))],
        filter_string=filter_string,
        max_results=_PAGE,
        order_by=["timestamp ASC"],  # so that new traces do not shift the pages
    )
    held = set(store.sql("select trace_id from traces where state <> 'IN_PROGRESS'")["trace_id"])

    def read_labels(info: mlflow.Info, batch: Batch) -> None:
        mlflow.read_assessments(info, info.own_id, batch)

    def tasks() -> Iterator[Task]:
        token = None
        while True:
            page = search(page_token=token, include_spans=False)
            infos = [msgspec.convert(trace.info.to_dict(), mlflow.Info) for trace in page]
            finished = [info for info in infos if info.state != "IN_PROGRESS"]
            new = {info.trace_id for info in finished if info.own_id not in held}
            whole = {t.info.trace_id: t for t in search(page_token=token)} if len(new) > _FEW else {}
            for info in finished:
                if info.trace_id in new:
                    trace = whole.get(info.trace_id) or client.get_trace(info.trace_id, display=False)
                    yield str(info.trace_id), _TRACE_BYTES, partial(read_value, trace)
                else:
                    yield str(info.trace_id), 0, partial(read_labels, info)
            bar.update(len(infos))
            if not (token := page.token):
                return

    with progress("Fetching", unit=" traces") as bar:
        loader.read(f"the experiment {experiment!r}", tasks())
    return loader.finish()


def _experiment_id(client: Any, experiment: str) -> str:
    found = client.get_experiment_by_name(experiment)
    if found is not None:
        return str(found.experiment_id)
    known = {other.experiment_id: other.name for other in client.search_experiments()}
    if experiment not in known:
        raise NotFoundError(f"MLflow has no experiment {experiment!r}; it has {list(known.values())!s:.300}.")
    return experiment
