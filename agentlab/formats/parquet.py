"""Parquet: a row per trace, with the columns of the trace list and the whole spans nested in it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec

from agentlab.errors import InputError
from agentlab.formats import exact
from agentlab.formats.batch import Batch
from agentlab.records.assessment import Assessment
from agentlab.records.payload import to_json
from agentlab.records.span import Span

if TYPE_CHECKING:
    import polars as pl

Whole = tuple[list[Span], list[Assessment]]
"""A trace's spans and its assessments."""

_decode_assessments = msgspec.json.Decoder(list[Assessment]).decode


def rows(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """The rows of any Parquet file, with times as exact nanoseconds."""
    import polars as pl
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        for part in ParquetFile(stream).iter_batches(1000):
            yield from frame_rows(pl.DataFrame(part))
    except (
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        UnicodeError,
    ) as error:
        raise InputError(f"not a readable Parquet file ({error!s:.200})") from None


def frame_rows(frame: "pl.DataFrame") -> Iterator[dict[str, Any]]:
    import polars as pl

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


def write(path: Path, summaries: "pl.DataFrame", batches: Iterable[Sequence[Whole]]) -> None:
    """`batches` holds the traces of `summaries`, in the same order."""
    import polars as pl
    from pyarrow.parquet import ParquetWriter

    from agentlab.store.segments import span_frame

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
