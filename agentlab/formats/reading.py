"""Finding the format of a stream, a frame or a single record, and reading it."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from agentlab import tables
from agentlab.errors import InputError
from agentlab.formats import (
    chat,
    jsonstream,
    langfuse,
    mlflow,
    otlp,
    parquet,
    phoenix,
    protostream,
    sources,
    table,
)
from agentlab.formats.batch import Batch
from agentlab.formats.values import mapping, sequence
from agentlab.records.messages import as_messages
from agentlab.records.payload import to_json

Task = tuple[str, int, Callable[[Batch], None]]
"""A record's position, about how many bytes it has, and the call that reads it."""

_KNOWN = "OTLP, MLflow, Langfuse, Phoenix, a chat log, or a table with a question and an answer column"
_ROW_BYTES = 2000
_JSON = re.compile(
    rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\{[\s\0]*[\"}]|\[[\s\0]*[\[\]{])|.*\n\{\"", re.DOTALL
)
_BULK = re.compile(rb'\{\s*"(resourceSpans|info|data)"')
_PROTOBUF = re.compile(rb"([\0-\x10]...)?\n.*?\n\x10.{16}\x12\x08|\n[^\0].*[\x01-\x08\x12]", re.DOTALL)
_TABLE_HEADERS = (*tables.QUESTION_HEADERS, "trace_id", "context.span_id", "annotator_kind")


def stream_tasks(name: str, stream: io.BufferedReader) -> Iterator[Task]:
    """A stream's records. Nothing is read, and so nothing raised, until they are asked for."""
    if stream.peek(1):
        yield from _tasks_by_content(name, stream)
    elif not name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):  # which may have no lines
        raise InputError("the file is empty")


def _tasks_by_content(name: str, stream: io.BufferedReader) -> Iterator[Task]:
    head, name = stream.peek(2**16)[: 2**16], name.lower()
    if head.startswith(b"PAR1"):
        return row_tasks(parquet.rows(sources.seekable(stream)))
    if _PROTOBUF.match(head) or name.endswith((".pb", ".binpb")):
        requests = protostream.requests(stream, framed=not head.startswith(b"\n"))
        return ((f"byte {at:,}", len(data), partial(otlp.read_proto, data)) for at, data in requests)
    is_sheet = head.startswith(b"PK") or name.endswith((".csv", ".tsv"))
    if not is_sheet and (name.endswith((".json", ".jsonl", ".ndjson")) or _JSON.match(head)):
        return _json_tasks(stream)
    sheet = tables.read(sources.read_whole(stream, tables.MAX_BYTES), headers=_TABLE_HEADERS)
    columns = tuple(sheet.columns)
    if sheet.rows and _reader(dict.fromkeys(columns) | sheet.rows[0], columns, typed=False) is None:
        raise InputError(f"its columns are {list(columns)!s:.200}; expected {_KNOWN}")
    return (
        (f"row {line}", _ROW_BYTES, partial(read_value, row, columns=columns))
        for line, row in zip(sheet.lines, sheet.rows, strict=True)
    )


def frame_tasks(frame: Any) -> Iterator[Task]:
    if type(frame).__module__.startswith("polars"):
        return row_tasks(parquet.frame_rows(frame.lazy().collect()))
    if hasattr(frame, "index") and set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index(drop=True)  # Phoenix has the span id in both
    return row_tasks(tables.cells.frame_rows(frame))


def row_tasks(rows: Iterable[Any]) -> Iterator[Task]:
    return ((f"row {number}", _ROW_BYTES, partial(read_value, row)) for number, row in enumerate(rows, 1))


def _json_tasks(stream: io.BufferedReader) -> Iterator[Task]:
    for record in jsonstream.records(stream, whole=_is_message):
        yield record.position, len(record.data), partial(_read_json, record)


def _read_json(record: jsonstream.Record, batch: Batch) -> None:
    # The bulk formats show in their first key, and decode straight from bytes.
    if opening := _BULK.match(record.data):
        with suppress(msgspec.ValidationError):
            read = otlp.read_json if opening[1] == b"resourceSpans" else mlflow.read_json
            return read(record.data, batch)
    return read_value(jsonstream.value(record), batch)


def _is_message(data: bytes) -> bool:
    try:
        return b'"role"' in data and "role" in jsonstream.value(jsonstream.Record("", data))
    except InputError, TypeError:
        return False


def _is_mlflow(record: dict[str, Any]) -> bool:
    return "info" in record and "data" in record


def read_value(record: Any, batch: Batch, columns: tuple[str, ...] | None = None) -> None:
    """Read one record of any format. `columns` is given for the row of a spreadsheet."""
    if hasattr(record, "info") and hasattr(record, "to_json"):  # MLflow's own Trace object
        return mlflow.read_json(record.to_json().encode(errors="replace"), batch)
    if hasattr(record, "model_dump") or hasattr(record, "dict"):  # an object of Langfuse's SDK
        record = record.model_dump() if hasattr(record, "model_dump") else record.dict()
    if isinstance(record, list) and as_messages(record):
        record = {"messages": record}
    if not isinstance(record, Mapping):
        raise InputError(f"{record!r:.60} is not a record; expected {_KNOWN}")
    record = {str(key): value for key, value in record.items()}
    filled = record if columns is None else dict.fromkeys(columns) | record
    read = _reader(filled, columns or tuple(record), typed=columns is None)
    if read is None:
        raise InputError(f"its fields are {list(record)!s:.200}; expected {_KNOWN}")
    return read(filled, batch)


def _reader(
    record: dict[str, Any], columns: tuple[str, ...], *, typed: bool
) -> Callable[[dict[str, Any], Batch], None] | None:
    if not otlp.KEYS.isdisjoint(record):
        return otlp.read_leniently
    if _is_mlflow(record):
        return lambda record, batch: mlflow.read_json(to_json(record).encode(), batch)
    if parquet.recognises(record):
        return parquet.read_row
    if _is_mlflow_row(record):
        return _read_mlflow_row
    if phoenix.is_span(record):
        return phoenix.read_span
    if phoenix.is_annotation(record):
        return phoenix.read_annotation
    if langfuse.recognises(record):
        return langfuse.read
    if messages := chat.log_messages(record):
        return lambda record, batch: chat.read_log(record, messages, batch)
    if table.recognises(columns):
        return lambda record, batch: table.read_row(record, columns, batch, typed=typed)
    return _read_envelope if any(isinstance(record.get(key), list) for key in ("traces", "data")) else None


def _is_mlflow_row(row: dict[str, Any]) -> bool:
    whole = row.get("trace")
    if hasattr(whole, "to_json") or (isinstance(whole, str) and whole.startswith('{"info"')):
        return True
    return "spans" in row and not row.keys().isdisjoint(("trace_metadata", "request_metadata"))


def _read_mlflow_row(row: dict[str, Any], batch: Batch) -> None:
    """A row of `mlflow.search_traces()`."""
    if trace := row.get("trace"):
        return (
            mlflow.read_json(trace.encode(errors="replace"), batch)
            if isinstance(trace, str)
            else read_value(trace, batch)
        )
    info = {key: mapping(row.get(key)) for key in ("trace_metadata", "request_metadata", "tags")} | {
        "trace_id": row.get("trace_id") or row["request_id"],
        "assessments": sequence(row.get("assessments")),
    }
    return read_value({"info": info, "data": {"spans": sequence(row["spans"])}}, batch)


def _read_envelope(page: dict[str, Any], batch: Batch) -> None:
    """A page of an API's reply."""
    for number, item in enumerate(page.get("traces") or page.get("data") or (), 1):
        with batch.part(f"item {number}"):
            read_value(item, batch)
