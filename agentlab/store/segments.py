"""Segments: immutable pairs of Parquet files, one of spans and one with a row per trace."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from agentlab.errors import AgentlabWarning, StoreError
from agentlab.records.span import Span
from agentlab.records.summary import Summary, summarise
from agentlab.store.files import write_durably

FILE_NAME = re.compile(r"([0-9a-f]{24})\.(?:spans|traces)\.parquet.*")
_ROW_GROUP_BYTES = 1 << 20  # opening a trace decompresses one row group


class SegmentGoneError(StoreError):
    """A file is missing: usually merged away by another process, so a newer snapshot will do."""


def _schema(struct: type[msgspec.Struct]) -> dict[str, Any]:
    kinds = {"IntType": pl.Int64, "FloatType": pl.Float64, "BoolType": pl.Boolean}
    info: Any = msgspec.inspect.type_info(struct)
    return {
        field.name: kinds.get(type(getattr(field.type, "types", [field.type])[0]).__name__, pl.String)
        for field in info.fields
    }


SPAN_SCHEMA = _schema(Span)
SUMMARY_SCHEMA = _schema(Summary)


def _struct_frame(structs: Sequence[msgspec.Struct], schema: dict[str, Any]) -> pl.DataFrame:
    # Column by column: a tuple for each row would keep the garbage collector busy for a tenth of a load.
    return pl.DataFrame(
        [pl.Series(name, list(map(attrgetter(name), structs)), kind) for name, kind in schema.items()]
    )


def span_frame(traces: Iterable[Sequence[Span]]) -> pl.DataFrame:
    return _struct_frame([span for spans in traces for span in spans], SPAN_SCHEMA)


def summary_frame(traces: Iterable[Sequence[Span]]) -> pl.DataFrame:
    return _struct_frame(list(map(summarise, traces)), SUMMARY_SCHEMA)


def spans_of(frame: pl.DataFrame) -> list[Span]:
    return msgspec.convert(frame.rows(), list[Span])


class Segment(NamedTuple):
    """Spans lie trace by trace, in the order of the trace rows. `bytes` is their size in memory."""

    folder: Path
    name: str
    traces: int
    bytes: int

    @classmethod
    def write(cls, folder: Path, spans: pl.DataFrame, summaries: pl.DataFrame) -> Segment:
        segment = cls(folder, os.urandom(12).hex(), summaries.height, int(spans.estimated_size()))
        rows = max(16, _ROW_GROUP_BYTES * spans.height // segment.bytes)
        try:
            # LZ4 is half as large again as Zstandard, and makes a search of all payloads twice as fast.
            write_durably(
                segment.file("spans"),
                lambda file: spans.write_parquet(
                    file, compression="lz4", statistics=False, row_group_size=rows
                ),
            )
            write_durably(
                segment.file("traces"), lambda file: summaries.write_parquet(file, statistics=False)
            )
        except pl.exceptions.PolarsError as error:
            raise StoreError(f"Cannot write a segment in {folder}: {error}") from error
        return segment

    def file(self, part: str) -> Path:
        return self.folder / f"{self.name}.{part}.parquet"

    def scan(self, part: str = "spans") -> pl.LazyFrame:
        return pl.scan_parquet(self.file(part), glob=False, hive_partitioning=False)

    def read[T](self, query: Callable[[pl.LazyFrame], T], part: str = "spans") -> T:
        """Run a query over one of the files; a failure names the file."""
        try:
            return query(self.scan(part))
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            if not self.file(part).exists():
                raise SegmentGoneError(f"The segment {self.file(part)} is missing.") from error
            raise StoreError(f"The segment {self.file(part)} is damaged: {error}") from error


def readable[T](segments: Iterable[Segment], read: Callable[[Segment], T], *, settled: bool) -> Iterator[T]:
    """Read each segment, leaving out the damaged ones with a warning that names them.

    A missing file counts as damage only once the list of segments is known to be `settled`.
    """
    for segment in segments:
        try:
            yield read(segment)
        except StoreError as error:
            if isinstance(error, SegmentGoneError) and not settled:
                raise
            message = f"{error} Its {segment.traces:,} traces are left out; restore it from a backup."
            warnings.warn(message, AgentlabWarning, stacklevel=2)
