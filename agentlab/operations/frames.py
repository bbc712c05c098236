"""The records as frames, read from their spans."""

from collections.abc import Callable
from functools import cache, cached_property
from weakref import WeakKeyDictionary

import msgspec
import polars as pl

from agentlab.evaluation.production import IS_PRODUCTION
from agentlab.operations import costs
from agentlab.operations.records import Decision, Entry, Record, Snapshot, ToolCall, Validation
from agentlab.privacy import Privacy
from agentlab.records.payload import to_json
from agentlab.records.trace import Trace
from agentlab.store import Store
from agentlab.store.frames import timestamp
from agentlab.store.labels import tag_labels
from agentlab.store.query import filter_frame, run_sql
from agentlab.store.segments import span_frame, summary_frame
from agentlab.store.snapshot import Snapshot as StoreSnapshot

Query = Callable[[pl.LazyFrame], pl.DataFrame]

VIEWS: dict[str, type[Record]] = {
    "contexts": Snapshot,
    "tool_calls": ToolCall,
    "decisions": Decision,
    "validations": Validation,
}
RUN_COLUMNS: tuple[str, ...] = ("version", "run_id", "run_name")

_SQL_TYPES = {"list[str]": ["VARCHAR"], "bool": "BOOLEAN", "float": "DOUBLE"}
# An evaluation repeats the same task ids in every trial, and they are not the tickets of real work.
_TICKET = pl.when("real").then("task_id").otherwise(pl.format("{}/{}", "task_id", "trace_id"))
_STEPS = [ToolCall.kind, Decision.kind, Validation.kind]
_IS_NOTABLE = pl.col("attributes_json").str.contains(
    r'"(fail|skipped)"|\.(approval|halted|risk_rules)"|needs_review":\s*true|missing_fields":\s*\[\s*"'
)


class Notable(Record, kw_only=True):
    """The tool calls, decisions and checks that may have something to report. Few do, so few are decoded."""

    tool: str | None = None
    approval: str | None = None
    stopped: bool | None = None
    missing_fields: list[str] | None = None
    risk_rules: list[str] | None = None
    check_name: str | None = None
    result: str | None = None
    reason: str | None = None
    needs_review: bool | None = None


class Ledger:
    """The records of a lab at one moment, or of one trace. `ticket` joins them to each other."""

    def __init__(self, scan: Callable[[Query], pl.DataFrame], traces: pl.DataFrame) -> None:
        self._scan = scan
        self.traces = traces.select("trace_id", "request", "response", *RUN_COLUMNS, real=IS_PRODUCTION)
        # A call that reported no usage leaves its trace without a cost, and so its tickets too.
        self._uncounted = traces.filter("incomplete", pl.col("cost").is_null())["trace_id"].implode()
        self._made: dict[object, pl.DataFrame] = {}

    @classmethod
    def of_trace(cls, trace: Trace) -> Ledger:
        spans = span_frame([trace.spans]).lazy()
        return cls(lambda query: query(spans), summary_frame([trace.spans]))

    def records(self, kind: type[Record], *conditions: pl.Expr) -> pl.DataFrame:
        found = self._scan(_decoder(kind)).filter(*conditions or [True])
        return found.join(self.traces.drop("request", "response"), "trace_id").with_columns(ticket=_TICKET)

    def once(self, make: Callable[[Ledger], pl.DataFrame]) -> pl.DataFrame:
        """What a function makes of this ledger, worked out the first time only."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    @cached_property
    def entries(self) -> pl.DataFrame:
        """What was said about tickets, in the order in which it takes effect."""
        updated = (pl.col("update_time") * 1e9).cast(pl.Int64, strict=False)
        return (
            self.records(Entry)
            .drop_nulls("task_id")
            .join(self._scan(costs.of_entries), ["trace_id", "span_id"], "left")
            .with_columns(
                unpriced=pl.col("unpriced") | pl.col("trace_id").is_in(self._uncounted),
                began=pl.coalesce(updated, "start_ns"),
                ended=pl.coalesce(updated, "end_ns", "start_ns"),
            )
            .sort("ended", "span_id")
        )


_latest: WeakKeyDictionary[Store, tuple[StoreSnapshot, Ledger]] = WeakKeyDictionary()


def read[T](store: Store, work: Callable[[Ledger], T]) -> T:
    """Run `work` on the lab's ledger, which is kept until a span is added or removed."""

    def on(snapshot: StoreSnapshot) -> T:
        held = _latest.get(store)
        if held is None or held[0] is not snapshot:
            held = _latest[store] = snapshot, Ledger(snapshot.scan_cached, snapshot.traces)
        return work(held[1])

    return store.reader.read(on)


def entries_of(store: Store, task_id: str) -> pl.DataFrame:
    """A ticket's entries. Masking may have left only the hash of its id."""
    spellings = [str(task_id), Privacy(hashes_only=True).text(str(task_id))]
    return read(store, lambda ledger: ledger.entries.filter(pl.col("ticket").is_in(spellings)))


def frame(store: Store, view: str, where: str | None = None) -> pl.DataFrame:
    """One of `VIEWS`, newest first."""
    kind = VIEWS[view]
    own = [name for name in kind.__struct_fields__ if name not in Record.__struct_fields__]
    found = read(store, lambda ledger: ledger.records(kind)).sort("start_ns", "span_id", descending=True)
    time = timestamp("start_ns").alias("recorded_at")
    return public(found.select("task_id", *own, time, "trace_id", "span_id", *RUN_COLUMNS, "fields"), where)


def public(rows: pl.DataFrame, where: str | None) -> pl.DataFrame:
    """The rows that match, with the JSON text of `fields` as a struct like a trace's `tags`."""
    distinct = rows["fields"].drop_nulls().unique()
    keys = distinct.to_list()
    columns = {name: label.column(keys) for name, label in sorted(tag_labels(keys).items()) if label.values}
    if not columns:
        return filter_frame(rows.with_columns(fields=None), where)
    positions = rows["fields"].replace_strict(distinct, pl.int_range(len(keys), eager=True), default=None)
    typed = pl.DataFrame(columns).select(pl.all().gather(positions)).to_struct("fields")
    return filter_frame(rows.with_columns(typed), where)


@cache
def _decoder(kind: type[Record]) -> Query:
    fields = msgspec.structs.fields(kind)
    shape = {f.encode_name: _SQL_TYPES.get(str(f.type).removesuffix(" | None"), "VARCHAR") for f in fields}
    # DuckDB gives null for a value of the wrong type, where Polars would refuse the whole column.
    sql = f"select unnest(json_transform(attributes_json, '{to_json(shape)}')) from records"
    flags = [f.name for f in fields if shape[f.encode_name] == "BOOLEAN"]
    kinds, clues = (_STEPS, [_IS_NOTABLE]) if kind is Notable else ([kind.kind], [])

    def decode(spans: pl.LazyFrame) -> pl.DataFrame:
        chosen = spans.filter(pl.col("kind").is_in(kinds)).filter(costs.IS_RECORD, *clues)
        found = chosen.select("trace_id", "span_id", "start_ns", "end_ns", "attributes_json").collect()
        values = run_sql(sql, {"records": lambda wanted: found.select("attributes_json")}, None)
        values = values.rename({f.encode_name: f.name for f in fields}).with_columns(
            pl.col(flags).fill_null(False)
        )
        own = pl.when(pl.col("fields").str.starts_with("{")).then("fields")  # a loaded file may hold anything
        return found.drop("attributes_json").hstack(values.with_columns(own))

    return decode
