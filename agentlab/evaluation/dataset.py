"""Named sets of cases, in immutable versions."""

import hashlib
import html
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import polars as pl

from agentlab import tables
from agentlab.errors import AgentlabWarning, InputError, NotFoundError
from agentlab.evaluation.case import Case
from agentlab.evaluation.rows import COVERAGE_TAGS, by_id, merged, read_cases, select, to_frame
from agentlab.fingerprint import digest
from agentlab.records.span import utc
lazy from agentlab.evaluation.paraphrases import draft
lazy from agentlab.evaluation.production import candidates, confirmed
lazy from agentlab.models import Model
lazy from agentlab.store import Store, Table

_ROWS_PER_FILE = 5000
_decode_rows = msgspec.json.Decoder(list[Case]).decode

Groups = dict[str, list[Case]]


class DatasetVersion(msgspec.Struct, kw_only=True):
    """One version of a dataset.

    Attributes:
        files: The digests of the files that hold its rows. Versions share the files that did not change.
        source: The same for the rows last given to `lab.dataset`, which tells later edits from them.
        source_hash: A hash of the file that those came from, which spares reading it again.
    """

    name: str
    number: int
    note: str
    cases: int
    files: list[str]
    source: list[str]
    source_hash: str | None = None
    created_ns: int = msgspec.field(default_factory=time.time_ns)


def save_rows(store: Store, rows: Sequence[Case]) -> list[str]:
    return [store.files.put(data) for data in _encoded(rows)]


def load_rows(store: Store, files: Iterable[str]) -> list[Case]:
    return [row for file in files for row in _decode_rows(store.files.get(file))]


def _encoded(rows: Sequence[Case]) -> Iterator[bytes]:
    return (msgspec.json.encode(rows[at : at + _ROWS_PER_FILE]) for at in range(0, len(rows), _ROWS_PER_FILE))


def versions_table(store: Store) -> Table[DatasetVersion]:
    return store.table("datasets", DatasetVersion, mask=False)


def _versions(store: Store, name: str | None = None) -> list[DatasetVersion]:
    return versions_table(store).list(group=name)


class Dataset:
    """One version of a named set of cases. Iterate over it for the cases, or look one up by id.

    A change applies to the newest version, makes another, and moves this object on to it.
    """

    def __init__(self, store: Store, name: str, version: int | None = None) -> None:
        self.store = store
        versions = _versions(store, name)
        if not versions:
            held = sorted({found.name for found in _versions(store)})
            raise NotFoundError(f"There is no dataset {name!r}; the lab has {held}. Give cases to make it.")
        if version is not None and version not in range(1, len(versions) + 1):
            raise NotFoundError(f"Dataset {name!r} has versions 1 to {len(versions)}, not {version!r}.")
        self.info = versions[-1 if version is None else version - 1]

    @classmethod
    def declare(cls, store: Store, name: str, source: Any, **options: Any) -> Dataset:
        """Make a dataset hold these cases, and keep what was added, edited or removed since the last time."""
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"The dataset's name is {name!r:.80}; give a name first, then the cases.")
        held, source_hash = _versions(store, name), _file_hash(source, options)
        if held and source_hash and held[-1].source_hash == source_hash:
            return cls(store, name)
        rows = read_cases(source, store, **options)
        if not rows and not isinstance(source, list):
            raise InputError(f"There are no cases in {source!r:.80}; it needs a header and a row below it.")
        _report_alternatives(rows)
        if held and load_rows(store, held[-1].source) == rows:
            return cls(store, name)
        files = save_rows(store, rows)

        def merge(current: Groups, newest: DatasetVersion | None) -> Groups:
            given = by_id(rows)
            before = by_id(load_rows(store, newest.source)) if newest else {}
            result = {
                key: current.get(key, []) if before.get(key) == new else new for key, new in given.items()
            }
            return result | {
                key: own for key, own in current.items() if key not in given and before.get(key) != own
            }

        note = f"Read from {Path(source).name}" if isinstance(source, str | os.PathLike) else "Given"
        return cls(store, name, _commit(store, name, note, merge, (files, source_hash)))

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def version(self) -> int:
        return self.info.number

    @cached_property
    def rows(self) -> list[Case]:
        """Every distinct row. Rows that share an id are one case with alternative answers."""
        return load_rows(self.store, self.info.files)

    @cached_property
    def _cases(self) -> dict[str, Case]:
        return {case.case_id: case for case in merged(self.rows)}

    @property
    def cases(self) -> list[Case]:
        return list(self._cases.values())

    @property
    def frame(self) -> pl.DataFrame:
        """The rows: `case_id`, `question`, `expected`, and every other column in use."""
        return to_frame(self.rows)

    @property
    def alternatives(self) -> pl.DataFrame:
        """The rows of the cases that have more than one expected answer."""
        return to_frame([row for row in self.rows if self[row.case_id].alternatives])

    @property
    def versions(self) -> pl.DataFrame:
        return versions_frame(_versions(self.store, self.name))

    def at(self, version: int | None = None) -> Dataset:
        """Another version; without a number, the newest."""
        return Dataset(self.store, self.name, version)

    def add(self, cases: Any, *, note: str | None = None, **options: Any) -> Self:
        """Add cases from anything that `lab.dataset` reads. One whose id is held replaces that case."""
        rows = read_cases(cases, self.store, **options)
        _report_alternatives(rows)
        given = by_id(rows)
        return self.edit(note or f"Added {len(given)}", lambda current: current | given)

    def remove(self, case_ids: str | Iterable[str]) -> Self:
        gone = {case_ids} if isinstance(case_ids, str) else set(case_ids)

        def without(current: Groups) -> Groups:
            for case_id in gone - current.keys():
                raise self._unknown(case_id)
            return {key: rows for key, rows in current.items() if key not in gone}

        return self.edit(f"Removed {len(gone)}", without)

    def replace(self, cases: Any, *, note: str | None = None, **options: Any) -> Self:
        """Save over the whole set. A case whose question is unchanged keeps its id."""
        rows = read_cases(cases, self.store, **options)
        _report_alternatives(rows)
        return self.edit(note or "Replaced", lambda current: by_id(_keep_ids(rows, current)))

    def restore(self, version: int) -> Self:
        """Make a new version with the cases of an earlier one."""
        earlier = by_id(self.at(version).rows)
        return self.edit(f"Restored version {version}", lambda _: earlier)

    def edit(self, note: str, change: Callable[[Groups], Groups]) -> Self:
        """Make any change as one version. `change` takes and returns the rows of each case, by id."""
        number = _commit(self.store, self.name, note, lambda current, _: change(current))
        vars(self).pop("rows", None)
        vars(self).pop("_cases", None)
        self.info = self.at(number).info
        return self

    def filter(self, where: str) -> list[Case]:
        """The cases that match a filter over the columns of `frame`, such as `intent = 'price'`."""
        return select(self.cases, where)

    def coverage(self, by: Sequence[str] = COVERAGE_TAGS) -> pl.DataFrame:
        """The number of cases for every combination of some tags or columns, those with none included."""
        by = [by] if isinstance(by, str) else list(by)
        cases = self.cases
        found = pl.DataFrame(
            [pl.Series(name, [tables.cell_text(case.get(name)) for case in cases], pl.String) for name in by]
        )
        grid = found.select(by[0]).unique()
        for name in by[1:]:
            grid = grid.join(found.select(name).unique(), how="cross")
        counted = grid.join(found.group_by(by).len("cases"), on=by, how="left", nulls_equal=True)
        counted = counted.with_columns(pl.col("cases").fill_null(0).cast(pl.Int64))
        untagged = pl.any_horizontal(pl.col(name).is_null() & pl.col(name).is_not_null().any() for name in by)
        return counted.filter(~untagged | (pl.col("cases") > 0)).sort(by, nulls_last=True)

    def paraphrase(
        self, model: Model, case_ids: str | Iterable[str] | None = None, *, n: int = 3
    ) -> pl.DataFrame:
        """Draft up to `n` other wordings of each case, in its group. Read them, then `add` those you want."""
        chosen = [case_ids] if isinstance(case_ids, str) else self._cases if case_ids is None else case_ids
        return to_frame(draft(model, [self[case_id] for case_id in chosen], n, held=self.cases))

    def candidates(
        self,
        where: str | None = None,
        *,
        search: str | None = None,
        limit: int | None = 200,
        similarity: float = 0.85,
    ) -> pl.DataFrame:
        """Traces worth adding: no near-duplicates of each other or of a case, and personal data masked.

        Fill in `expected` where the `response` is worth a case, and pass the result to `confirm`.
        """
        return candidates(self.store, self.cases, where, search, limit, similarity)

    def confirm(self, expected: Any) -> Self:
        """Add traces as cases, masked and linked to their trace.

        `expected` is `{trace_id: answer}`, or a frame or file with the columns `trace_id` and
        `expected`. A row with no expected answer is not confirmed, and stays out. Where there is a
        `question` column, the case has that wording.
        """
        cases = confirmed(self.store, expected)
        return self.add(cases, note=f"Confirmed {len(cases)} from traces")

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write the rows as xlsx or csv. Reading the file back gives the same cases."""
        frame = self.frame
        # An id made from the question is left out, so that a copied and reworded row gets its own.
        given = [None if row.case_id == row.identity else row.case_id for row in self.rows]
        if any(given):
            return tables.write(frame.with_columns(case_id=pl.Series(given, dtype=pl.String)), path)
        return tables.write(frame.drop("case_id"), path)

    @staticmethod
    def template(path: str | os.PathLike[str]) -> Path:
        """Write an xlsx or csv file to fill in."""
        columns = ("question", "expected", *COVERAGE_TAGS, "facts", "required_tools", "forbidden_tools")
        return tables.write(pl.DataFrame(schema=dict.fromkeys(columns, pl.String)), path)

    def __len__(self) -> int:
        return self.info.cases

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases.values())

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._cases

    def __getitem__(self, case_id: str) -> Case:
        if case_id not in self._cases:
            raise self._unknown(case_id)
        return self._cases[case_id]

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, version={self.version}, cases={len(self)})"

    def _repr_html_(self) -> str:
        first = to_frame(load_rows(self.store, self.info.files[:1])[:10])
        title = f"<b>{html.escape(self.name)}</b>, version {self.version}: {len(self):,} cases"
        return f"<p>{title}</p>{first._repr_html_()}"

    def _unknown(self, case_id: object) -> NotFoundError:
        return NotFoundError(f"Dataset {self.name!r} has no case {case_id!r}; the ids are in `.frame`.")


def _commit(
    store: Store,
    name: str,
    note: str,
    edit: Callable[[Groups, DatasetVersion | None], Groups],
    source: tuple[list[str], str | None] | None = None,
) -> int:
    """Apply an edit to the newest version, and return the number of the version that results."""
    store.check_writable()
    while True:
        held = _versions(store, name)
        newest = held[-1] if held else None
        groups = edit(by_id(load_rows(store, newest.files)) if newest else {}, newest)
        files = save_rows(store, [row for rows in groups.values() for row in rows])
        declared, source_hash = source or ((newest.source, newest.source_hash) if newest else ([], None))
        if newest and (files, declared) == (newest.files, newest.source):
            return newest.number
        cases = sum(map(bool, groups.values()))
        version = DatasetVersion(
            name=name,
            number=len(held) + 1,
            note=note,
            cases=cases,
            files=files,
            source=declared,
            source_hash=source_hash,
        )
        # The slow part is done outside the transaction, and again if someone else got in first.
        with store.transaction():
            if len(_versions(store, name)) == len(held):
                versions_table(store).put(f"{name}/{version.number}", version, group=name)
                return version.number


def _file_hash(source: Any, options: dict[str, Any]) -> str | None:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path is None or not os.path.isfile(path) or path.stat().st_size > tables.MAX_BYTES:  # noqa: PTH113
        return None
    with path.open("rb") as file:
        return digest([hashlib.file_digest(file, "sha256").hexdigest(), options])


def _keep_ids(rows: Iterable[Case], current: Groups) -> Iterator[Case]:
    """Give a row without an id of its own the id that its question already has."""
    known = {held[0].identity: key for key, held in current.items()}
    return (
        msgspec.structs.replace(row, case_id=known[row.case_id])
        if row.case_id in known and row.case_id not in current
        else row
        for row in rows
    )


def _report_alternatives(rows: Sequence[Case]) -> None:
    first: dict[str, str] = {}
    differing = {
        row.case_id: row.question
        for row in rows
        if row.expected is not None and first.setdefault(row.case_id, row.expected) != row.expected
    }
    if differing:
        warnings.warn(
            f"Questions with more than one expected answer: {len(differing):,}, such as "
            f"{next(iter(differing.values()))!r:.80}. Each answer counts as right; see `.alternatives`.",
            AgentlabWarning,
            stacklevel=4,
        )


def list_datasets(store: Store) -> pl.DataFrame:
    """The newest version of each dataset."""
    return versions_frame({version.name: version for version in _versions(store)}.values())


def versions_frame(versions: Iterable[DatasetVersion]) -> pl.DataFrame:
    schema: dict[str, Any] = {
        "name": pl.String,
        "version": pl.Int64,
        "cases": pl.Int64,
        "note": pl.String,
        "created_at": pl.Datetime("us", "UTC"),
    }
    rows = [(v.name, v.number, v.cases, v.note, utc(v.created_ns)) for v in versions]
    return pl.DataFrame(rows, schema, orient="row")
