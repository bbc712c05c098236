"""Writing a store's traces to a file."""

import gzip
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from msgspec.structs import replace
lazy import polars as pl

from agentlab import tables
from agentlab.errors import InputError
from agentlab.formats import mlflow_writing, otlp_writing, parquet
from agentlab.formats.loading import counted
from agentlab.formats.parquet import Whole
from agentlab.formats.private import private_frame
from agentlab.privacy import Privacy
from agentlab.progress import progress
from agentlab.records.span import PAYLOADS, Span
from agentlab.store import Store

FORMATS = ("mlflow", "otlp", "parquet", "csv", "xlsx")

_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "mlflow"),
    **dict.fromkeys((".pb", ".binpb"), "otlp"),
    ".parquet": "parquet",
    ".csv": "csv",
    ".xlsx": "xlsx",
}
_BATCH_TRACES = 2000
_BATCH_SPANS = 16_000
_REQUEST_TRACES = 64
_GROUPS = ("tags", "feedback", "scores", "expectations")


@dataclass(frozen=True, repr=False)
class Exported:
    """The file that an export wrote. It can be passed wherever a path can."""

    path: Path
    format: str
    traces: int

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Wrote {counted(self.traces, 'trace')} to {self.path} as {self.format}."


def export(
    store: Store,
    target: str | os.PathLike[str],
    kind: str | None,
    where: str | None,
    search: str | None,
    privacy: Privacy | None,
) -> Exported:
    """Write the matching traces; see `Lab.export`."""
    path = Path(target).expanduser()
    packed = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    kind = _format(path, suffix, kind, packed)
    summaries = store.traces(where, search=search)
    ids = summaries["trace_id"].to_list()
    draft = path.with_name(f".{os.urandom(4).hex()}{'.' + kind if kind in ('csv', 'xlsx') else '.part'}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        batches = _batches(store, ids, summaries["span_count"].to_list(), privacy)
        if kind in ("csv", "xlsx"):
            tables.write(_flat(summaries, privacy), draft, cut=True)
        elif kind == "parquet":
            parquet.write(draft, _flat(summaries, privacy), batches)
        else:
            with gzip.open(draft, "wb", 3) if packed else draft.open("wb") as file:
                _write_records(cast(IO[bytes], file), kind, suffix, batches, len(ids))
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()
    return Exported(path, kind, len(ids))


def _format(path: Path, suffix: str, kind: str | None, packed: bool) -> str:
    implied = _BY_SUFFIX.get(suffix)
    if kind is None and implied is None:
        raise InputError(f"The name {path.name!r} does not show a format; give `format=`, one of {FORMATS}.")
    kind = str(kind or implied).lower()
    if kind not in FORMATS:
        raise InputError(f"The format is {kind!r}; give one of {FORMATS}.")
    is_text = kind in ("mlflow", "otlp")
    if (implied not in (None, kind) and (kind, implied) != ("otlp", "mlflow")) or (packed and not is_text):
        ending = ".jsonl" if is_text else f".{kind}"
        raise InputError(f"The name {path.name!r} does not suit the format {kind!r}; end it in {ending}.")
    return kind


def _flat(summaries: pl.DataFrame, privacy: Privacy | None) -> pl.DataFrame:
    """The trace list with a column such as `feedback.helpful` for each label."""
    labels = [
        column.alias(f"{group}.{column.name}".replace("\0", "\ufffd"))  # Arrow cannot pass a NUL in a name
        for group in _GROUPS
        if isinstance(summaries[group].dtype, pl.Struct)
        for column in summaries[group].struct.unnest()
        if column.count()
    ]
    frame = summaries.drop(_GROUPS).hstack(labels)
    return private_frame(frame, privacy) if privacy else frame


def id_batches(ids: list[str], sizes: list[int]) -> Iterator[list[str]]:
    """Traces in groups of about the same number of spans."""
    start = spans = 0
    for at, size in enumerate(sizes, 1):
        spans += size
        if spans >= _BATCH_SPANS or at - start == _BATCH_TRACES or at == len(ids):
            yield ids[start:at]
            start, spans = at, 0


def _batches(
    store: Store, ids: list[str], sizes: list[int], privacy: Privacy | None
) -> Iterator[list[Whole]]:
    def outgoing(span: Span) -> Span:
        span = privacy.apply(span) if privacy else span
        for field in PAYLOADS:
            if (text := getattr(span, field)) and "agentlab-media:" in text:
                span = replace(span, **{field: store.files.restore(text)})
        return span

    with progress("Exporting", total=len(ids), unit=" traces") as bar:
        for batch in id_batches(ids, sizes):
            labels = defaultdict(list)
            for held in store.assessments.of_traces(batch):
                labels[held.trace_id].append(privacy.assessment(held) if privacy else held)
            yield [
                ([*map(outgoing, trace.spans)], labels[trace.trace_id]) for trace in store.get_traces(batch)
            ]
            bar.update(len(batch))


def _write_records(
    file: IO[bytes], kind: str, suffix: str, batches: Iterable[list[Whole]], total: int
) -> None:
    requests = (
        batch[at : at + _REQUEST_TRACES] for batch in batches for at in range(0, len(batch), _REQUEST_TRACES)
    )
    if _BY_SUFFIX.get(suffix) == "otlp":
        file.writelines(map(otlp_writing.protobuf, requests if total else [[]]))
        return
    if kind == "otlp":
        records: Iterable[bytes] = map(otlp_writing.resource_spans, requests)
    else:
        records = (mlflow_writing.trace_json(*trace) for request in requests for trace in request)
    opening, closing = (b'{"resourceSpans":[', b"]}\n") if kind == "otlp" else (b"", b"\n")
    if suffix != ".json":
        file.writelines(opening + record + closing for record in records)
        return
    # A name in .json promises one document.
    file.write(opening or b"[")
    file.writelines((b",\n" if at else b"\n") + record for at, record in enumerate(records))
    file.write(closing if opening else b"]\n")
