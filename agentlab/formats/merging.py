"""Copying one lab into another."""

import os

from agentlab.errors import InputError
from agentlab.formats.batch import Batch
from agentlab.formats.exporting import id_batches
from agentlab.formats.loading import Loaded, Loader
from agentlab.progress import progress
from agentlab.store import Store
from agentlab.store.merging import merge_records


def merge(target: Store, other: Store | str | os.PathLike[str]) -> Loaded:
    """Add what `target` lacks; see `Lab.merge`."""
    loader = Loader(target)
    source = other if isinstance(other, Store) else Store(other, read_only=True)
    try:
        if source.path == target.path:
            raise InputError(f"{source.path} is this lab; give another one to merge into it.")
        traces = source.traces(descending=False)
        with progress("Merging", total=traces.height, unit=" traces") as bar:
            for ids in id_batches(traces["trace_id"].to_list(), traces["span_count"].to_list()):
                loader.save(Batch([span for trace in source.get_traces(ids) for span in trace.spans]))
                bar.update(len(ids))
        # After the spans, so that an interrupt leaves no run without its traces.
        merged = merge_records(target, source)
    finally:
        if source is not other:
            source.close()
    loader.result.assessments, loader.result.records = merged.assessments, merged.records
    clashes = Batch()
    for collection, key in merged.clashes:
        clashes.report(str(source.path), f"{collection} {key!r}", "the labs differ, and this one's is kept")
    loader.save(clashes)
    return loader.finish(strict=False)
