"""Named values on traces (feedback, scores, expectations and tags) as typed columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from agentlab.records.payload import from_json, to_json
from agentlab.store.catalog import Catalog

Kind = Literal["boolean", "number", "text", "json"]
GROUPS = ("tags", "feedback", "scores", "expectations")

_KINDS: dict[type, Kind] = {bool: "boolean", int: "number", float: "number", str: "text"}
_DTYPES = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}


class Label:
    """The values under one name, by key: a trace id, or for a tag the text of a set of tags."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.version = 0
        self._types: Counter[type] = Counter()

    def update(self, values: Mapping[str, Any]) -> None:
        """Set values, or with None remove them. `version` rises only if that changes something."""
        held = self.values
        replaced = {key: held.pop(key) for key in values if key in held}
        given = {key: value for key, value in values.items() if value is not None}
        held.update(given)
        self._types.subtract(map(_type, replaced.values()))
        self._types.update(map(_type, given.values()))
        self.version += given != replaced or any(type(given[k]) is not type(v) for k, v in replaced.items())

    @property
    def kind(self) -> Kind:
        """The kind that all values share; `json` when they differ or are not scalars."""
        return kind_of(+self._types)

    def column(self, keys: Sequence[str | None], kind: Kind | None = None) -> pl.Series:
        """The values for these keys, as their shared kind, or only those of `kind`."""
        values = list(map(self.values.get, keys))  # type: ignore[arg-type]
        return typed_column(values, +self._types, kind)


def _type(value: Any) -> type:
    return object if type(value) is int and value.bit_length() > 63 else type(value)


def types_of(values: Iterable[Any]) -> set[type]:
    return {_type(value) for value in values if value is not None}


def kind_of(types: Iterable[type]) -> Kind:
    kinds = {_KINDS.get(each, "json") for each in types}
    return kinds.pop() if len(kinds) == 1 else "json" if kinds else "boolean"


def typed_column(values: list[Any], types: Iterable[type], kind: Kind | None = None) -> pl.Series:
    """A column of the values of one kind, with nulls for the rest. Kind `json` holds all, as JSON text."""
    types = set(types)
    kind = kind or kind_of(types)
    if kind == "json":
        return pl.Series([None if value is None else to_json(value) for value in values], dtype=pl.String)
    wanted = {each for each, its_kind in _KINDS.items() if its_kind == kind}
    if not types <= wanted:
        values = [value if _type(value) in wanted else None for value in values]
    widest = float if float in wanted & types else int if kind == "number" else wanted.pop()
    return pl.Series(values, dtype=_DTYPES[widest])


def find(labels: Mapping[str, Label], name: str) -> Label:
    """The label of that name, in another letter case if need be, else an empty one."""
    spellings = (label for key, label in labels.items() if key.lower() == name.lower())
    return labels.get(name) or next(spellings, Label())


def tag_labels(tag_sets: Iterable[str]) -> dict[str, Label]:
    labels: dict[str, Label] = defaultdict(Label)
    for text in tag_sets:
        for name, value in from_json(text).items():
            labels[name].update({text: value})
    return dict(labels)


class Newest:
    """The newest value under each name on each trace. Assessments of single spans are not included."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._epoch = (-1, -1)
        self._seq = 0
        self._groups: dict[str, dict[str, Label]] = {}
        self._stale = True

    def expire(self) -> None:
        """Look for changes at the next use, so that a query which names no label reads none."""
        with self._catalog.lock:
            self._stale = True

    def group(self, name: str) -> dict[str, Label]:
        with self._catalog.lock:
            if self._stale:
                self._refresh()
                self._stale = False
            return dict(self._groups[name])

    def _refresh(self) -> None:
        catalog = self._catalog
        with catalog.transaction(write=False):
            epoch = (catalog.counter("purges"), catalog.rollbacks)
            seq = catalog.run("select coalesce(max(seq), 0) from assessments")[0][0]
            if epoch != self._epoch:
                self._epoch, self._seq = (-1, -1), 0
                self._groups = {group: {} for group in GROUPS[1:]}
                self._apply("live")
            elif seq != self._seq:
                self._apply("trace_id in (select trace_id from assessments where seq > ?)", self._seq)
            self._epoch, self._seq = epoch, seq

    def _apply(self, condition: str, *values: int) -> None:
        # Replaced and deleted rows come first and clear their value; the live ones then set theirs.
        rows = self._catalog.run(
            "select iif(type = 'expectation', 'expectations', iif(source = 'human', 'feedback', 'scores')), "
            f"name, trace_id, iif(live, value, 'null') from assessments "
            f"where {condition} and span_id is null order by live, coalesce(updated_ns, created_ns), seq",
            values,
        )
        newest: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for group, name, trace_id, text in rows:
            newest[group, name][trace_id] = text
        for (group, name), texts in newest.items():
            decoded = from_json(f"[{','.join(texts.values())}]")
            self._groups[group].setdefault(name, Label()).update(dict(zip(texts, decoded, strict=True)))
