"""Fetching an experiment's traces through MLflow's own client."""

from functools import partial
from typing import Any

import msgspec

from agentlab.errors import InputError, NotFoundError
from agentlab.formats import mlflow
from agentlab.formats.batch import Batch
from agentlab.formats.collecting import Collector
from agentlab.formats.loading import Loaded, Loader
from agentlab.formats.reading import read_value
from agentlab.privacy import Privacy
from agentlab.progress import progress
from agentlab.records.summary import STAND_IN
from agentlab.store import Store

_PAGE = 500
_FEW = 20  # up to this many new traces in a page, asking for each costs less than the page with its spans
_UNREADABLE = ("BAD_REQUEST", "NOT_FOUND", "RESOURCE_DOES_NOT_EXIST")  # the fault of one trace
_HELD = f"""
select trace_id from traces where state <> 'IN_PROGRESS'
except select trace_id from spans where span_id = '{STAND_IN}'"""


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
    held = set(store.sql(_HELD)["trace_id"])

    def read(info: mlflow.Info, trace: Any, batch: Batch) -> None:
        if info.own_id in held:
            mlflow.read_assessments(info, info.own_id, batch)
        else:
            read_value(trace or _fetch(client, info), batch)

    token = None
    with progress("Fetching", unit=" traces") as bar:
        while True:
            page = search(page_token=token, include_spans=False)
            infos = [msgspec.convert(trace.info.to_dict(), mlflow.Info) for trace in page]
            finished = [info for info in infos if info.state != "IN_PROGRESS"]
            many = sum(info.own_id not in held for info in finished) > _FEW
            whole = {trace.info.trace_id: trace for trace in search(page_token=token)} if many else {}
            tasks = [(str(i.trace_id), 0, partial(read, i, whole.get(i.trace_id))) for i in finished]
            # Each page is stored, so that a lost connection keeps what came before it.
            for batch in Collector().batches(f"the experiment {experiment!r}", iter(tasks)):
                loader.save(batch)
            bar.update(len(infos))
            if not (token := page.token):
                return loader.finish(strict=not held)


def _fetch(client: Any, info: mlflow.Info) -> Any:
    try:
        return client.get_trace(info.trace_id, display=False)
    except Exception as error:
        if getattr(error, "error_code", None) in _UNREADABLE:
            raise InputError(str(error)) from None
        raise


def _experiment_id(client: Any, experiment: str) -> str:
    found = client.get_experiment_by_name(experiment)
    if found is not None:
        return str(found.experiment_id)
    known = {other.experiment_id: other.name for other in client.search_experiments()}
    if experiment not in known:
        raise NotFoundError(f"MLflow has no experiment {experiment!r}; it has {list(known.values())!s:.300}.")
    return experiment
