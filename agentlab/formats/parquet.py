"""Parquet: a row per trace, with the columns of the trace list and the whole spans nested in it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import msgspec
lazy import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow.parquet import ParquetFile, ParquetWriter

from agentlab.errors import InputError
from agentlab.formats import exact, sources
from agentlab.formats.batch import Batch
from agentlab.records.assessment import Assessment
from agentlab.records.payload import to_json
from agentlab.records.span import Span
lazy from agentlab.store.segments import span_frame

Whole = tuple[list[Span], list[Assessment]]
"""A trace's spans and its assessments."""

_decode_assessments = msgspec.json.Decoder(list[Assessment]).decode


def rows(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """The rows of any Parquet file, with times as exact nanoseconds."""
    try:
        _check_unpacked_size(stream)
        for part in ParquetFile(stream).iter_batches(1000):
            yield from frame_rows(pl.DataFrame(part))
    except (
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        UnicodeError,
    ) as error:
        raise InputError(f"not a readable Parquet file ({error!s:.200})") from None


def _check_unpacked_size(stream: IO[bytes]) -> None:
    """Every row may point at one long value, so text is measured while it is still shared."""
    limit = max(sources.FREE_BYTES, sources.MAX_RATIO * stream.seek(0, os.SEEK_END))
    file = ParquetFile(stream)
    texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    stated = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
    shared = ParquetFile(stream, read_dictionary=texts)
    parts = (part for at in range(file.num_row_groups) for part in shared.iter_batches(1000, [at]))
    sizes = accumulate(_text_bytes(column) for part in parts for column in part.columns)
    if stated > limit or any(size > limit for size in sizes):
        raise InputError(f"it unpacks to over {sources.MAX_RATIO} times its size, the limit")


def _text_bytes(array: Any) -> int:
    if pa.types.is_dictionary(array.type):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(pc.sum(lengths).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if pa.types.is_nested(array.type) else 0


def frame_rows(frame: pl.DataFrame) -> Iterator[dict[str, Any]]:
    # A Python datetime would drop the last three digits.
    times = [name for name in ("start_time", "end_time") if isinstance(frame.schema.get(name), pl.Datetime)]
    return frame.with_columns(pl.col(times).dt.epoch("ns")).iter_rows(named=True)


def recognises(row: dict[str, Any]) -> bool:
    return "assessments_json" in row and "spans" in row


def read_row(row: dict[str, Any], batch: Batch) -> None:
    fields = [[span[field] for field in Span.__struct_fields__] for span in row["spans"]]
    spans = [exact.checked(span) for span in msgspec.convert(fields, list[Span])]
    batch.assessments += map(exact.checked_assessment, _decode_assessments(row["assessments_json"]))
    batch.spans += spans


def write(path: Path, summaries: pl.DataFrame, batches: Iterable[Sequence[Whole]]) -> None:
    """`batches` holds the traces of `summaries`, in the same order."""

    def table(start: int, traces: Sequence[Whole]) -> Any:
        owners = [at for at, (spans, _) in enumerate(traces) for _ in spans]
        flat = span_frame(spans for spans, _ in traces).to_struct("spans").to_frame()
        nested = flat.group_by(pl.Series("owner", owners, pl.Int64), maintain_order=True).agg("spans")
        labels = pl.Series("assessments_json", [to_json(assessments) for _, assessments in traces], pl.String)
        return summaries.slice(start, len(traces)).with_columns(nested["spans"], labels).to_arrow()

    done = 0
    with ParquetWriter(path, table(0, []).schema, compression="zstd") as writer:
        for traces in batches:
            writer.write_table(table(done, traces))
            done += len(traces)
