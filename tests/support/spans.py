"""Small hand-made spans and traces."""

from agentlab.records.payload import to_json
from agentlab.records.span import Span

T0 = 1_790_000_000 * 10**9


def make_span(trace_id, span_id="root", parent_id=None, *, at=0, ms=10, inputs=None, outputs=None, **fields):
    start = T0 + at * 10**6
    defaults = {
        "name": span_id,
        "end_ns": None if fields.get("state") == "IN_PROGRESS" else start + ms * 10**6,
        "inputs_json": None if inputs is None else to_json(inputs),
        "outputs_json": None if outputs is None else to_json(outputs),
    }
    return Span(trace_id=trace_id, span_id=span_id, parent_id=parent_id, start_ns=start, **defaults | fields)


def make_traces(count, first=0):
    """Two-span traces `t0`, `t1`, ..., each newer than the last, with 10 tokens."""
    return [
        span
        for i in range(first, first + count)
        for span in (
            make_span(f"t{i}", at=i, inputs={"question": f"question {i}"}, outputs=f"answer {i}"),
            make_span(f"t{i}", "llm", "root", at=i + 1, kind="llm", input_tokens=7, output_tokens=3),
        )
    ]


def bytes_on_disk(lab):
    """Everything that the folder holds, with segments decompressed."""
    import polars as pl

    files = [path for path in lab.path.rglob("*") if path.is_file()]
    tables = [pl.read_parquet(path).write_ndjson().encode() for path in files if path.suffix == ".parquet"]
    return b"".join([*tables, *(path.read_bytes() for path in files)])
