"""Filters and SQL, run by DuckDB over Polars frames. The parse tree says which columns to hand over."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import duckdb
import polars as pl

from agentlab.errors import InputError
from agentlab.store.binding import Hidden, Labels, Node, bind_labels, column_names, nodes, unbracket
from agentlab.store.labels import GROUPS

Source = Callable[[Callable[[str], bool]], pl.DataFrame]
"""Makes a frame, given a test of which columns are needed."""

MAX_FILTER = 100_000
_SHALLOW = 100  # nodes of a parse tree


@cache
def _database(sandboxed: bool) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    settings = ["global TimeZone = 'UTC'", "global python_enable_replacements = false"]
    if sandboxed:
        settings += ["autoload_known_extensions = false", "enable_external_access = false"]
        settings += ["lock_configuration = true"]
    for setting in settings:
        database.execute(f"set {setting}").fetchall()
    return database


def _run(sql: str, frames: Mapping[str, pl.DataFrame], *, sandboxed: bool) -> pl.DataFrame:
    with _database(sandboxed).cursor() as cursor:
        for name, frame in frames.items():
            cursor.register(name, _Stream(frame))
        result = cursor.sql(sql)
        if result is None:
            return pl.DataFrame()
        if len(set(result.columns)) < len(result.columns):
            result = result.select("*")  # as a subquery, which numbers repeated names
        return pl.DataFrame(result)


class _Stream:
    """A frame as a bare Arrow stream. Given the frame itself, DuckDB copies it and imports pandas."""

    def __init__(self, frame: pl.DataFrame) -> None:
        # DuckDB rejects how Polars exports a column of the null type.
        self._frame = frame.cast({pl.Null: pl.String}) if pl.Null in frame.dtypes else frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def _call(function: str, argument: str) -> str:
    quoted = argument.replace("'", "''")  # a bound parameter would make DuckDB import pandas
    with _database(True).cursor() as cursor:
        return str(cursor.execute(f"select {function}('{quoted}')").fetchall()[0][0])


def _parse(sql: str) -> Node:
    try:
        tree = dict(json.loads(text := _call("json_serialize_sql", sql)))
        if not tree["error"] and text.count("{") > _SHALLOW:
            _call("json_deserialize_sql", text)  # DuckDB writes deeper trees than it reads back
        return tree
    except RecursionError, duckdb.SerializationException:
        return {"error": True, "error_message": "it is nested too deeply"}


class _Plan(NamedTuple):
    """SQL ready to run, the columns that it names, and the hidden ones to add for its labels."""

    sql: str
    columns: set[str]
    hidden: list[Hidden]


class _Planner:
    """Plans a statement once for each combination of its labels' kinds."""

    def __init__(self, tree: Node, tables: Collection[str] = ()) -> None:
        unbracket(tree)
        self._tree, self._tables = json.dumps(tree), tables
        self._references = [node["column_names"] for node in nodes(tree) if node.get("class") == "COLUMN_REF"]
        self._plans: dict[tuple[object, ...], _Plan] = {}

    def plan(self, labels: Labels | None) -> _Plan:
        found = (labels.label(names) if labels else None for names in self._references)
        kinds = tuple(labels and label and labels.kind(*label) for label in found)
        if kinds not in self._plans:
            tree = json.loads(self._tree)
            hidden = bind_labels(tree, labels, self._tables) if labels else []
            self._plans[kinds] = _Plan(
                _call("json_deserialize_sql", json.dumps(tree)), column_names(tree), hidden
            )
        return self._plans[kinds]


def _with_labels(frame: pl.DataFrame, plan: _Plan, labels: Labels | None) -> pl.DataFrame:
    return frame.hstack([column.values(labels) for column in plan.hidden]) if labels else frame


def _explain(error: Exception) -> str:
    return re.sub(
        r"^\w+(?: \w+)? Error: ", "", re.split(r"\n+LINE |\s+Candidate functions", str(error))[0]
    ).strip()


class Filter:
    """A checked condition. It sees one row at a time and can reach no file, table or setting."""

    def __init__(self, text: str) -> None:
        self.text = text
        tree = _parse(f"select 1 from rows where {text}")
        if tree["error"]:
            raise self._mistake(tree["error_message"])
        select = tree["statements"][0]["node"]
        condition, select["where_clause"] = select.get("where_clause"), None
        kinds = {node.get("class") for node in nodes(condition)}
        if tree != _bare_select() or kinds & {"SUBQUERY", "WINDOW", "STAR", "PARAMETER"}:
            raise self._mistake("a filter is one condition on a row; for anything more, use `lab.sql`")
        # Asked for every row, and checked for being a boolean, which a `where` would not do.
        select["select_list"] = [condition]
        self._planner = _Planner(tree)

    def mask(self, frame: pl.DataFrame | pl.LazyFrame, labels: Labels | None = None) -> pl.Series:
        """Which rows match. Only the columns that the condition names are read."""
        plan, schema = self._planner.plan(labels), frame.collect_schema()
        columns = [name for name in schema if name.lower() in plan.columns] or schema.names()[:1]
        rows = frame.select(columns).collect() if isinstance(frame, pl.LazyFrame) else frame[columns]
        try:
            matches = _run(plan.sql, {"rows": _with_labels(rows, plan, labels)}, sandboxed=True).to_series()
        except (duckdb.Error, pl.exceptions.ComputeError) as error:
            if unknown := re.search(r'Referenced (?:column|table) "(.*?)" (?:was )?not found', str(error)):
                known = [
                    *schema,
                    *(f"{group}.<name>" for group in GROUPS if labels and labels.label([group, "x"])),
                ]
                raise self._mistake(
                    f"there is no column {unknown[1]!r}. Text goes in single quotes. "
                    f"The columns are {', '.join(name for name in known if not name.startswith('_'))}"
                ) from None
            raise self._mistake(_explain(error)) from None
        if matches.dtype not in (pl.Boolean, pl.Null) or len(matches) != rows.height:
            raise self._mistake("it is not true or false for each row; compare it with something")
        return matches.cast(pl.Boolean).fill_null(False) if matches.has_nulls() else matches.cast(pl.Boolean)

    def _mistake(self, cause: str) -> InputError:
        return InputError(f"Cannot use the filter {self.text!r:.200}: {cause.rstrip('.')}.")


@cache
def _bare_select() -> Node:
    return _parse("select 1 from rows")


_filter = lru_cache(maxsize=256)(Filter)


def parse_filter(where: str | None) -> Filter | None:
    if isinstance(where, str) and len(where) > MAX_FILTER:
        raise InputError(f"The filter has {len(where):,} characters and the limit is {MAX_FILTER:,}.")
    if where is not None and (not isinstance(where, str) or "\0" in where):
        raise InputError(f"The filter is {where!r:.60}; give a SQL condition such as \"state = 'ERROR'\".")
    return _filter(where) if where and where.strip() else None


def filter_frame(frame: pl.DataFrame, where: str | None) -> pl.DataFrame:
    """The rows of any frame that meet a condition."""
    condition = parse_filter(where)
    return frame.filter(condition.mask(frame)) if condition else frame


class _Statement:
    """What a statement reads. Only plain selects have a tree; DuckDB itself runs or rejects the rest."""

    def __init__(self, sql: str) -> None:
        tree = _parse(sql)
        parts = list(nodes(tree))
        self.tables = {node["table_name"].lower() for node in parts if node.get("type") == "BASE_TABLE"}
        if tree["error"]:
            self.tables = set(re.findall(r"\w+", sql.lower()))
        aliases = self.tables | {
            node["alias"].lower() for node in parts if "sample" in node and "alias" in node
        }
        bare = {node["column_names"][-1].lower() for node in parts if node.get("class") == "COLUMN_REF"}
        self.whole_rows = bool(tree["error"] or bare & aliases or any(map(_takes_every_column, parts)))
        self.as_written = _Plan(sql, column_names(tree), [])
        # In a query that names a table after a group, `scores.x` is that table's column.
        groups = self.as_written.columns & set(GROUPS) - aliases
        self._planner = _Planner(tree, aliases) if groups and "traces" in self.tables else None

    def plan(self, labels: Labels | None) -> _Plan:
        return self._planner.plan(labels) if self._planner and labels else self.as_written


_statement = lru_cache(maxsize=256)(_Statement)


def run_sql(sql: str, sources: Mapping[str, Source], labels: Labels | None = None) -> pl.DataFrame:
    """Run a statement over the named sources; `labels` belongs to the one called `traces`."""
    if not isinstance(sql, str) or "\0" in sql:
        raise InputError(f"The query is {sql!r:.60}; give SQL as text.")
    statement = _statement(sql)

    def run(plan: _Plan) -> pl.DataFrame:
        frames = {
            name: source(lambda column: statement.whole_rows or column.lower() in plan.columns)
            for name, source in sources.items()
            if name in statement.tables
        }
        if plan.hidden:
            frames["traces"] = _with_labels(frames["traces"], plan, labels)
        return _run(plan.sql, frames, sandboxed=False)

    plan = statement.plan(labels)
    try:
        try:
            result = run(plan)
        except duckdb.BinderException as error:
            if not re.search(r'"__label_\d+_"', str(error).partition("\n")[0]):
                raise
            _check_untyped(plan)
            result = run(statement.as_written)
    except (duckdb.Error, pl.exceptions.ComputeError) as error:
        hint = f" The tables are {', '.join(sources)}." if isinstance(error, duckdb.CatalogException) else ""
        raise InputError(f"Cannot run the query: {_explain(error)}{hint}") from None
    spelt = {hidden.column: f"{hidden.group}.{hidden.name}" for hidden in plan.hidden}
    return pl.DataFrame([_tidied(column, spelt) for column in result if column.name not in spelt])


def _check_untyped(plan: _Plan) -> None:
    """A label that is out of reach of `traces`, as in a struct from a subquery, works only as it is."""
    for hidden in plan.hidden:
        if hidden.kind is not None:
            label = f"{hidden.group}.{hidden.name}"
            raise InputError(
                f"Cannot run the query: {label} is compared or added up by type only where `traces` is read. "
                "Move that part into the subquery, or make it `select *`."
            )


def _takes_every_column(node: Node) -> bool:
    whole = node.get("class") in ("STAR", "POSITIONAL_REFERENCE") or node.get("type") in ("PIVOT", "SHOW_REF")
    return whole or node.get("ref_type") == "NATURAL" or bool(node.get("column_name_alias"))


def _tidied(column: pl.Series, spelt: Mapping[str, str]) -> pl.Series:
    if column.dtype == pl.Decimal(38, 0):  # the sum of integers
        narrow = column.cast(pl.Int64, strict=False)
        column = narrow if narrow.null_count() == column.null_count() else column
    return column.alias(re.sub(r"__label_\d+_", lambda found: spelt.get(found[0], found[0]), column.name))
