"""The frame of current assessments, kept up to date a few rows at a time."""

import polars as pl

from agentlab.records.payload import from_json
from agentlab.store.catalog import Catalog
from agentlab.store.frames import timestamp
from agentlab.store.labels import Kind, kind_of, typed_column, types_of
from agentlab.store.query import parse_filter

_IDENTITY = ("assessment_id", "trace_id", "span_id", "type", "name")
_DETAIL = ("rationale", "source", "author", "run_id", "error")
_ROW = {
    **dict.fromkeys((*_IDENTITY, "value", *_DETAIL), pl.String),
    **dict.fromkeys(("created_ns", "updated_ns", "live", "seq"), pl.Int64),
}
_KINDS: tuple[Kind, ...] = ("boolean", "number", "text")
_PART = 5000


class AssessmentFrame:
    """`value` is held as JSON text, and given its type in each result."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._epoch = (-1, -1)
        self._seq = 0
        self._frame = _shaped(pl.DataFrame(schema=_ROW))

    def current(self) -> pl.DataFrame:
        """Oldest first, with `value` as JSON text."""
        with self._catalog.lock:
            while self._read_more():
                pass
            if self._frame.n_chunks() > 100:
                self._frame = self._frame.rechunk()
            return self._frame

    def _read_more(self) -> bool:
        # A part at a time, so that labellers in other processes never wait long; and a column at a time,
        # which is twice as fast as a tuple for each row.
        catalog = self._catalog
        with catalog.transaction(write=False):
            epoch = (catalog.counter("purges"), catalog.rollbacks)
            frame, seq = (self._frame, self._seq) if epoch == self._epoch else (self._frame.clear(), 0)
            [columns] = catalog.run(
                f"select {', '.join(f'json_group_array({name})' for name in _ROW)} "
                f"from (select * from assessments where seq > ? order by seq limit {_PART})",
                [seq],
            )
        new = pl.DataFrame(dict(zip(_ROW, map(from_json, columns), strict=True)), _ROW)
        if new.height:
            edited = new.filter(pl.col("updated_ns").is_not_null())["assessment_id"]
            if len(edited):
                frame = frame.filter(~pl.col("assessment_id").is_in(edited.implode()))
            frame, seq = pl.concat([frame, _shaped(new.filter(pl.col("live") == 1))]), new["seq"][-1]
        self._frame, self._seq, self._epoch = frame, seq, epoch
        return new.height == _PART

    def matching(self, where: str | None) -> pl.DataFrame:
        """Newest first. `value` has the type that all its values share, or else holds Python objects."""
        frame = self.current()
        if condition := parse_filter(where):
            frame = frame.filter(condition.mask(frame, _Values(frame)))
        frame = frame.reverse().sort("created_at", descending=True, maintain_order=True)
        values = _decoded(frame["value"])
        types = types_of(values)
        shared = len(types) < 2 and kind_of(types) != "json"
        return frame.with_columns(
            value=typed_column(values, types) if shared else pl.Series(values, dtype=pl.Object)
        )


class _Values:
    """Makes `value = true` in a filter compare only the values of that type."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def label(self, names: list[str]) -> tuple[str, str] | None:
        return ("", "value") if [name.lower() for name in names] == ["value"] else None

    def kind(self, group: str, name: str) -> Kind:
        return "json"

    def column(self, group: str, name: str, kind: Kind | None) -> pl.Series:
        return self._frame[f"value_{kind}" if kind else "value"]


def _decoded(texts: pl.Series) -> list[object]:
    return list(from_json(f"[{texts.fill_null('null').str.join(',').item()}]"))


def _shaped(rows: pl.DataFrame) -> pl.DataFrame:
    values = _decoded(rows["value"])
    types = types_of(values) | {float}
    return rows.select(
        *_IDENTITY,
        pl.when(pl.col("value") != "null").then("value"),
        *_DETAIL,
        timestamp("created_ns").alias("created_at"),
        timestamp("updated_ns").alias("updated_at"),
    ).hstack([typed_column(values, types, kind).alias(f"value_{kind}") for kind in _KINDS])
