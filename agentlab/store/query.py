"""Filters and SQL, run by DuckDB over Polars frames. The parse tree says which columns to hand over."""

import copy
import json
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache

import duckdb
import polars as pl

from agentlab.errors import InputError
from agentlab.store.binding import Labels, Node, bind_labels, column_names, nodes
from agentlab.store.labels import GROUPS

Source = Callable[[Callable[[str], bool]], pl.DataFrame]
"""Makes a frame, given a test of which columns are needed."""

MAX_FILTER = 100_000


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
        self._frame = frame.cast({pl.Null: pl.String})  # DuckDB rejects how Polars exports nulls

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


@lru_cache(maxsize=512)
def _call(function: str, argument: str) -> str:
    quoted = argument.replace("'", "''")  # a bound parameter would make DuckDB import pandas
    with _database(True).cursor() as cursor:
        return str(cursor.execute(f"select {function}('{quoted}')").fetchall()[0][0])


def _parse(sql: str) -> Node:
    return dict(json.loads(_call("json_serialize_sql", sql)))


def _explain(error: Exception) -> str:
    return re.sub(
        r"^\w+(?: \w+)? Error: ", "", re.split(r"\n+LINE |\s+Candidate functions", str(error))[0]
    ).strip()


class Filter:
    """A checked condition. It sees one row at a time and can reach no file, table or setting."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or len(text) > MAX_FILTER or "\0" in text:
            raise InputError(f"The filter is {text!r:.60}; give a SQL condition such as \"state = 'ERROR'\".")
        self.text = text
        self._tree = _parse(f"select 1 from rows where {text}")
        if self._tree["error"]:
            raise self._mistake(self._tree["error_message"])
        statements = copy.deepcopy(self._tree["statements"])
        condition = statements[0]["node"].pop("where_clause", None)
        expected = _parse("select 1 from rows")["statements"]
        del expected[0]["node"]["where_clause"]
        kinds = {node.get("class") for node in nodes(condition)}
        if statements != expected or kinds & {"SUBQUERY", "WINDOW", "STAR", "PARAMETER"}:
            raise self._mistake("a filter is one condition on a row; for anything more, use `lab.sql`")

    def mask(self, frame: pl.DataFrame | pl.LazyFrame, labels: Labels | None = None) -> pl.Series:
        """Which rows match. Only the columns that the condition names are read."""
        tree = copy.deepcopy(self._tree)
        extra = [binding.column for binding in bind_labels(tree, labels)] if labels else []
        select = tree["statements"][0]["node"]
        select["select_list"], select["where_clause"] = [select["where_clause"]], None
        names, schema = column_names(tree), frame.collect_schema()
        columns = [name for name in schema if name.lower() in names] or schema.names()[:1]
        rows = frame.select(columns)
        rows = rows.collect() if isinstance(rows, pl.LazyFrame) else rows
        try:
            sql = _call("json_deserialize_sql", json.dumps(tree))
            matches = _run(sql, {"rows": rows.hstack(extra)}, sandboxed=True).to_series()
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
        return matches.cast(pl.Boolean).fill_null(False)

    def _mistake(self, cause: str) -> InputError:
        return InputError(f"Cannot use the filter {self.text!r:.200}: {cause.rstrip('.')}.")


def parse_filter(where: str | None) -> Filter | None:
    return None if where is None or (isinstance(where, str) and not where.strip()) else Filter(where)


def filter_frame(frame: pl.DataFrame, where: str | None) -> pl.DataFrame:
    """The rows of any frame that meet a condition."""
    condition = parse_filter(where)
    return frame.filter(condition.mask(frame)) if condition else frame


def run_sql(sql: str, sources: Mapping[str, Source], labels: Labels | None = None) -> pl.DataFrame:
    """Run a statement over the named sources; `labels` belongs to the one called `traces`."""
    tree = _parse(sql)
    parts = list(nodes(tree))
    tables = {node["table_name"].lower() for node in parts if node.get("type") == "BASE_TABLE"}
    if tree["error"]:  # only plain selects have a tree; DuckDB itself runs or rejects the rest
        tables = set(re.findall(r"\w+", sql.lower()))
    aliases = tables | {node["alias"].lower() for node in parts if "sample" in node and "alias" in node}
    bare = {node["column_names"][-1].lower() for node in parts if node.get("class") == "COLUMN_REF"}
    hidden = []
    if labels and "traces" in tables and not tree["error"] and not (aliases | bare) & set(GROUPS):
        hidden = bind_labels(tree, labels)
    whole_rows = tree["error"] or bare & aliases or any(_takes_every_column(node) for node in parts)
    names = column_names(tree)
    frames = {
        name: source(lambda column: bool(whole_rows) or column.lower() in names)
        for name, source in sources.items()
        if name in tables
    }
    try:
        if hidden:
            frames["traces"] = frames["traces"].hstack([binding.column for binding in hidden])
            sql = _call("json_deserialize_sql", json.dumps(tree))
        result = _run(sql, frames, sandboxed=False)
    except (duckdb.Error, pl.exceptions.ComputeError) as error:
        hint = f" The tables are {', '.join(sources)}." if isinstance(error, duckdb.CatalogException) else ""
        raise InputError(f"Cannot run the query: {_explain(error)}{hint}") from None
    spelt = {column.name: spelling for column, spelling in hidden}
    return pl.DataFrame([_tidied(column, spelt) for column in result if column.name not in spelt])


def _takes_every_column(node: Node) -> bool:
    whole = node.get("class") in ("STAR", "POSITIONAL_REFERENCE") or node.get("type") in ("PIVOT", "SHOW_REF")
    return whole or node.get("ref_type") == "NATURAL" or bool(node.get("column_name_alias"))


def _tidied(column: pl.Series, spelt: Mapping[str, str]) -> pl.Series:
    if column.dtype == pl.Decimal(38, 0):  # the sum of integers
        narrow = column.cast(pl.Int64, strict=False)
        column = narrow if narrow.null_count() == column.null_count() else column
    return column.alias(re.sub(r"__label_\d+_", lambda found: spelt.get(found[0], found[0]), column.name))
