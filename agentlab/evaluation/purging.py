"""Counting again what a purge has taken rows from."""

from functools import cache

from msgspec.structs import replace

from agentlab.evaluation import ledger
from agentlab.evaluation.dataset import load_rows, versions_table
from agentlab.evaluation.run import Run
from agentlab.store import Store


def recount(store: Store) -> None:
    """Make the stored figures of datasets and runs those of the cases and results that are left."""
    ids_in = cache(lambda file: {row.case_id for row in load_rows(store, [file])})

    def cases(files: list[str]) -> int:
        return len(set().union(*map(ids_in, files)))

    versions_table(store).rewrite(lambda version: replace(version, cases=cases(version.files)))
    for info in ledger.runs_table(store).list():
        run = Run(store, info)
        if len(run.records) < info.total:
            # A case that remains and has lost its result still counts, so that the gate sees the gap.
            total = cases(info.case_files) * info.trials if info.case_files else info.total
            figures = {"totals": run.totals, "summary": run.summary.to_dicts()} if info.totals else {}
            ledger.change(store, info.run_id, total=total, **figures)
