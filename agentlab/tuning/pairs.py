"""The reference questions and answers."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from agentlab import tables
from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.evaluation.dataset import Dataset, Groups, list_datasets
from agentlab.evaluation.production import masked
from agentlab.evaluation.rows import by_id, read_cases, to_frame
from agentlab.fingerprint import digest
from agentlab.memory import normalise
from agentlab.tuning.records import Ledger
from agentlab.tuning.wording import padded

LEAST = 3
ENOUGH_TO_RESERVE = 20
MOST_RESERVED = 100


def require_enough(rows: Iterable[Case]) -> None:
    complete = len({row.case_id for row in rows if row.expected is not None or row.facts})
    if complete < LEAST:
        raise InputError(
            f"Tuning needs at least {LEAST} pairs with both a question and an expected answer, and this "
            f"would have {complete}; add some, or fill in the missing answers in a column named `expected`."
        )


def choose_pairs(ledger: Ledger, own_name: str, cases: Any) -> None:
    """Tune on a dataset or its name, or on a file or rows, which become the dataset `own_name`."""
    store, name = ledger.store, ledger.settings.dataset
    if isinstance(cases, str) and (not Path(cases).suffix or cases in list_datasets(store)["name"]):
        cases = Dataset(store, cases)
    if isinstance(cases, Dataset) and cases.store.path == store.path:
        require_enough(cases if cases.info == cases.at().info else cases.at())
        name = cases.name
    elif cases is not None or not name:
        name = Dataset.declare(store, own_name, [] if cases is None else _read(cases, {})).name
    with ledger.changing_settings() as settings:
        settings.dataset = name


class Snapshot:
    """One version of the pairs, with what is worked out from it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    @cached_property
    def by_identity(self) -> dict[str, Case]:
        return {case.identity: case for case in self.dataset}

    @cached_property
    def frame(self) -> pl.DataFrame:
        columns = {name: [getattr(case, name) for case in self.dataset] for name in _COLUMNS}
        return pl.DataFrame(columns, dict.fromkeys(_COLUMNS, pl.String))

    @cached_property
    def questions(self) -> pl.Series:
        return padded(case.question for case in self.dataset)

    @cached_property
    def searchable(self) -> list[str]:
        both = zip(self.questions, self.dataset, strict=True)
        return [question + normalise(" ".join(case.answers)) for question, case in both]

    @cached_property
    def groups(self) -> Groups:
        return by_id(self.dataset.rows)

    def with_known_ids(self, rows: Iterable[Case]) -> list[Case]:
        """A row without an id of its own gets the one that its question has here."""
        known = self.by_identity
        return [
            replace(row, case_id=known[row.case_id].case_id) if row.case_id in known else row for row in rows
        ]

    def holds(self, case: Case) -> bool:
        """Whether the case is here, and still asks the same."""
        return case.case_id in self.dataset and self.dataset[case.case_id].identity == case.identity


_COLUMNS = ("case_id", "question", "expected", "cluster")


class Pairs:
    """The reference Q&A. It is a dataset of the lab, and never has fewer than three complete pairs."""

    def __init__(self, ledger: Ledger, reserve: float) -> None:
        self._ledger, self._store, self._share = ledger, ledger.store, reserve
        self._snapshot: Snapshot | None = None

    @property
    def now(self) -> Snapshot:
        newest = Dataset(self._store, self._ledger.settings.dataset)
        if self._snapshot is None or self._snapshot.dataset.info != newest.info:
            self._snapshot = Snapshot(newest)
        return self._snapshot

    @property
    def dataset(self) -> Dataset:
        """The newest version."""
        return self.now.dataset.at()

    @property
    def frame(self) -> pl.DataFrame:
        return self.now.dataset.frame

    def traces(self, search: str | None = None, *, limit: int | None = 50, offset: int = 0) -> pl.DataFrame:
        """Answered traces to choose from, newest first, but for the deck's own."""
        answered = "state = 'OK' and trim(request) <> '' and trim(response) <> ''"
        answered += " and source is distinct from 'review'"
        found = self._store.traces(answered, search=search, limit=limit, offset=offset)
        return found.select("trace_id", "request", "response", "name", "version", "request_time")

    def from_traces(self, trace_ids: Iterable[str]) -> pl.DataFrame:
        """Pairs to `save` or `add`, with personal data masked.

        The expected answer is the trace's expectation, else the one that its pair has, else its response.
        """
        cases, known = [], self.now.by_identity
        for trace in self._store.get_traces([trace_ids] if isinstance(trace_ids, str) else trace_ids):
            case = Case.from_trace(trace)
            response = trace.response if trace.state == "OK" else None
            pair = known.get(case.identity) or known.get(masked(case).identity)
            if pair and pair.expected is not None and case.expected is None:
                cases.append(pair)
                continue
            cases.append(masked(replace(case, expected=case.expected or response or None, tags={})))
        return to_frame(cases)

    def preview(self, source: Any, **options: Any) -> pl.DataFrame:
        """Read anything that `lab.dataset` reads, with its options, and check it. Nothing is stored."""
        return to_frame(_read(source, options))

    def save(self, source: Any, **options: Any) -> None:
        """Save over the set. An unchanged question keeps its id and its reviews."""
        self.dataset.replace(_read(source, options))

    def add(self, source: Any, **options: Any) -> None:
        """Add pairs. One whose question is held replaces that pair."""
        now = self.now
        rows = now.with_known_ids(read_cases(source, **options))
        given = {row.case_id for row in rows}
        require_enough([*rows, *(case for case in now.dataset if case.case_id not in given)])
        self.dataset.add(rows)

    def remove(self, case_ids: str | Iterable[str]) -> None:
        """Delete pairs. Their reviews stay on record, and no longer teach."""
        gone = {case_ids} if isinstance(case_ids, str) else set(case_ids)
        require_enough(case for case in self.now.dataset if case.case_id not in gone)
        self.dataset.remove(gone)

    @staticmethod
    def template(path: str | os.PathLike[str]) -> Path:
        """Write an xlsx or csv file to fill in."""
        return tables.write(pl.DataFrame(schema={"question": pl.String, "expected": pl.String}), path)

    def reserved(self) -> set[str]:
        """The clusters that are kept for checking and never dealt. Once reserved, one stays so."""
        complete = self.now.frame.drop_nulls("expected")["cluster"].unique()
        wanted = min(int(len(complete) * self._share), MOST_RESERVED, len(complete) - LEAST)
        held = _among(self._ledger.settings.reserved, complete)
        if len(complete) < ENOUGH_TO_RESERVE or len(held) >= wanted:
            return held
        dataset, dealt = self.now.dataset, self._ledger.rounds.get("")
        used = {review.case.cluster for review in self._ledger.reviews.all()}
        used |= {dataset[key].cluster for key in (dealt.cards if dealt else ()) if key in dataset}
        free = sorted((cluster for cluster in complete if cluster not in used), key=digest)
        with self._ledger.changing_settings() as settings:
            held = _among(settings.reserved, complete)
            settings.reserved += [key for key in free if key not in held][: max(wanted - len(held), 0)]
        return _among(settings.reserved, complete)

    def __len__(self) -> int:
        return len(self.now.dataset)

    def __repr__(self) -> str:
        return f"Pairs({self.now.dataset.name!r}, {len(self):,} pairs)"

    def _repr_html_(self) -> str:
        return self.dataset._repr_html_()


def _among(keys: Sequence[str], column: pl.Series) -> set[str]:
    return set(column.filter(column.is_in(pl.Series(keys, dtype=pl.String).implode())))


def _read(source: Any, options: dict[str, Any]) -> list[Case]:
    rows = read_cases(source, **options)
    require_enough(rows)
    return rows
