"""Cases from the rows of a table, and back."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import msgspec
import polars as pl

from agentlab import tables
from agentlab.errors import AgentlabWarning, InputError, NotFoundError
from agentlab.evaluation.case import EXPECTED_NAMES, Case, as_text, decoded, history_of, items_of
from agentlab.records.payload import clean_text, from_json, to_json
from agentlab.records.readable import request_text
from agentlab.records.trace import Trace
from agentlab.store import Store
from agentlab.store.query import filter_frame

COVERAGE_TAGS = ("intent", "skill", "boundary")

_HEADERS = {
    "case_id": ("case_id", "用例编号"),
    "intent": ("intent", "意图"),
    "skill": ("skill", "技能"),
    "boundary": ("boundary", "边界"),
    "facts": ("facts", "expected_facts", "预期事实"),
    "history": ("history", "earlier_turns", "历史对话"),
    **{
        name: (name,)
        for name in Case.__struct_fields__
        if name not in ("question", "expected", "case_id", "facts", "history", "columns")
    },
}
_SEPARATORS = {
    **dict.fromkeys(("facts", "alternatives"), r"\n"),
    **dict.fromkeys(("required_tools", "forbidden_tools", "tool_order", "tags"), r"[\n,;，；、]"),
}
_NESTED = {
    "history": '[{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]',
    "tool_arguments": '{"price": {"disk_id": "d-1"}}',
    "faults": '[{"tool": "price", "error": "timed out"}]',
}
_TYPES = {field.name: field.type for field in msgspec.structs.fields(Case)}


def read_cases(
    source: Any,
    store: Store | None = None,
    *,
    question: str | None = None,
    expected: str | Literal[False] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> list[Case]:
    """One case for each distinct row of a file, a frame, or a list of dicts, cases, traces or questions.

    A frame of traces lacks their earlier turns, which are read from `store`.
    """
    is_file = isinstance(source, str | bytes | bytearray | memoryview | os.PathLike)
    if isinstance(source, Case | Mapping | Trace):
        source = [source]
    if isinstance(source, Iterable) and not is_file and not tables.is_frame(source):
        source = [_as_row(item) for item in getattr(source, "rows", source)]
    headers = [question] if question else tables.QUESTION_HEADERS
    table = tables.read(source, headers=headers, sheet=sheet, encoding=encoding)
    if not table.rows:
        return []
    if question is None and {"trace_id", "request", "response", "expectations"} <= set(table.columns):
        turns = _earlier_turns(store, {row.get("trace_id") for row in table.rows}) if store else {}
        rows = [_trace_row(row) | {"history": turns.get(row.get("trace_id", ""))} for row in table.rows]
        table = table._replace(rows=rows, columns=list(rows[0]))
    roles = _roles(table, question, expected)
    if is_file and expected is None and "expected" not in roles.values() and len(table.columns) > len(roles):
        warnings.warn(
            f"{table.name} has no column of expected answers among {table.columns}. "
            "Name it with `expected=`, or say `expected=False`.",
            AgentlabWarning,
            stacklevel=4,
        )
    cases = []
    for line, row in zip(table.lines, table.rows, strict=True):
        try:
            if case := _case(row, roles):
                cases.append(case)
        except InputError as error:
            raise InputError(f"{table.name}, row {line}: {error}") from None
    return [row for rows in by_id(cases).values() for row in rows]


def by_id(rows: Iterable[Case]) -> dict[str, list[Case]]:
    """The distinct rows of each case."""
    groups: dict[str, list[Case]] = {}
    repeats: dict[str, set[bytes]] = {}
    for row in rows:
        group = groups.setdefault(row.case_id, [])
        if group:
            first = group[0]
            if row.identity != first.identity:
                raise InputError(
                    f"The case_id {row.case_id!r} is given to both {first.question!r:.80} and "
                    f"{row.question!r:.80}; give each its own."
                )
            seen = repeats.setdefault(row.case_id, {_content(first)})
            if _content(row) in seen:
                continue
            seen.add(_content(row))
        group.append(row)
    return groups


def merged(rows: Iterable[Case]) -> list[Case]:
    """One case for each id: its first row, with the other rows' expected answers as alternatives."""
    cases = []
    for first, *others in by_id(rows).values():
        answers = list(dict.fromkeys(a for row in (first, *others) for a in row.answers)) if others else ()
        cases.append(
            msgspec.structs.replace(first, expected=answers[0], alternatives=answers[1:])
            if answers
            else first
        )
    return cases


def select(cases: Sequence[Case], only: str | Iterable[str]) -> list[Case]:
    """The cases that match a filter, or that have these ids."""
    wanted = set(filter_frame(to_frame(cases), only)["case_id"] if isinstance(only, str) else only)
    for case_id in wanted - {case.case_id for case in cases}:
        raise NotFoundError(f"There is no case {case_id!r:.80}; the ids are in the dataset's `.frame`.")
    return [case for case in cases if case.case_id in wanted]


def to_frame(rows: Sequence[Case]) -> pl.DataFrame:
    """The rows as a frame that `read_cases` reads back."""
    flat = [_flat(row) for row in rows]
    names = dict.fromkeys(["case_id", "question", "expected", *(name for row in flat for name in row)])
    return pl.DataFrame([_series(name, [row.get(name) for row in flat]) for name in names])


def _content(row: Case) -> bytes:
    return msgspec.json.encode(row, order="sorted")


def _flat(case: Case) -> dict[str, Any]:
    row: dict[str, Any] = msgspec.to_builtins(case)
    tags = row.pop("tags", {})
    row |= {name: tags.pop(name) for name in COVERAGE_TAGS if name in tags}
    if tags:
        row["tags"] = tags
    own = row.pop("columns", {})
    return row | {f"own_{name}" if name in ("question", "expected") else name: own[name] for name in own}


def _series(name: str, values: list[Any]) -> pl.Series:
    """A column in its own type if it has a simple one, else as JSON text."""
    kinds = {type(value) for value in values} - {type(None)}
    if kinds <= {str}:
        return pl.Series(name, values, pl.String)
    if kinds == {list} and all(isinstance(item, str) for value in values for item in value or ()):
        return pl.Series(name, values, pl.List(pl.String))
    if kinds == {bool} or (kinds <= {int, float} and all(abs(value or 0) < 2**63 for value in values)):
        return pl.Series(name, values, strict=False)
    return pl.Series(
        name,
        [value if value is None or isinstance(value, str) else to_json(value) for value in values],
        pl.String,
    )


def _as_row(item: Any) -> Any:
    if isinstance(item, Trace):
        item = Case.from_trace(item)
    if isinstance(item, Case):
        return _flat(item)
    if isinstance(item, tuple) and len(item) == 2:
        return {"question": item[0], "expected": item[1]}
    return {"question": item} if isinstance(item, str) else item


def _earlier_turns(store: Store, trace_ids: set[Any]) -> dict[str, list[dict[str, Any]]]:
    held = trace_ids.intersection(store.traces()["trace_id"])  # the frame may be another lab's
    return {trace.trace_id: history_of(trace.root.inputs) for trace in store.get_traces(held)}


def _trace_row(row: dict[str, Any]) -> dict[str, Any]:
    """A row of the traces frame. What the agent answered is not what was expected."""
    kept = {name: row.get(name) for name in ("trace_id", "expectations", "tags")}
    return {
        "question": row["request"],
        "expected": row.get("expected"),
        "group": row.get("session_id"),
        **kept,
    }


def _roles(
    table: tables.Table, question: str | None, expected: str | Literal[False] | None
) -> dict[str, str]:
    """What each column that has a meaning stands for."""
    wanted: dict[str, Sequence[str]] = {"question": [question] if question else tables.QUESTION_HEADERS}
    if expected is not False:
        wanted["expected"] = [expected] if expected else tables.EXPECTED_HEADERS
    roles: dict[str, str] = {}
    for role, names in (wanted | _HEADERS).items():
        free = [
            column
            for column in table.columns
            if column not in roles and (column != expected or role == "expected")
        ]
        column = tables.find_column(free, names)
        if column is not None:
            roles[column] = role
        elif role == "question" or (role == "expected" and expected):
            raise InputError(
                f"{table.name} has no {role} column: looked for {', '.join(names[:5])} among "
                f"{str(table.columns)[:300]}. Name the columns with `question=` and `expected=`."
            )
    return roles


def _case(row: Mapping[str, Any], roles: Mapping[str, str]) -> Case | None:
    fields: dict[str, Any] = {}
    own, tags = {}, {}
    for column, value in row.items():
        if value is None or (isinstance(value, float) and math.isnan(value)):
            continue
        role = roles.get(column)
        if role is None:
            own[column] = clean_text(value) if type(value) is str else from_json(to_json(value))
        elif role in COVERAGE_TAGS:
            tags[role] = as_text(value)
        elif role == "tags":
            tags |= _tags(value)
        elif role in _SEPARATORS:
            fields[role] = items_of(value, _SEPARATORS[role])
        elif role in _NESTED:
            fields[role] = _nested(role, value)
        elif (
            text := request_text(value) if role == "question" and isinstance(value, dict) else as_text(value)
        ):
            fields[role] = text
    if isinstance(own.get("expectations"), dict):
        _expectations(own, fields)
    if not fields.get("question", "").strip():
        if "expected" in fields:
            raise InputError(
                f"the expected answer {fields['expected']!r:.60} has no question; add it or delete the row."
            )
        return None
    if "expected" not in fields and fields.get("alternatives"):
        fields["expected"] = fields["alternatives"].pop(0)
    return Case(**fields, tags={name: text for name, text in tags.items() if text}, columns=own)


def _expectations(own: dict[str, Any], fields: dict[str, Any]) -> None:
    """Take the expected answer and facts out of a column of expectations by name."""
    given = {name: value for name, value in own.pop("expectations").items() if value is not None}
    answer = next((name for name in EXPECTED_NAMES if name in given), None)
    if answer and "expected" not in fields:
        fields["expected"] = as_text(given.pop(answer))
    for role, name in (("facts", "expected_facts"), ("alternatives", "alternatives")):
        if name in given:
            fields.setdefault(role, items_of(given.pop(name)))
    if given:
        own["expectations"] = given


def _tags(value: Any) -> dict[str, str | None]:
    """Tags from a dict, or from items such as `smoke` and `region=eu`."""
    given = decoded(value)
    if isinstance(given, dict):
        return {name: as_text(item) for name, item in given.items()}
    pairs = (item.partition("=") for item in items_of(given, _SEPARATORS["tags"]))
    return {name.strip(): text.strip() or "true" for name, _, text in pairs}


def _nested(role: str, value: Any) -> Any:
    value = decoded(value)
    if isinstance(value, dict) and role == "faults":
        value = [value]
    try:
        found = msgspec.convert(value or _TYPES[role](), _TYPES[role])
    except msgspec.ValidationError as error:
        raise InputError(f"`{role}` is {value!r:.80} ({error}); write it like {_NESTED[role]}.") from None
    if role == "history":
        if not all("role" in turn for turn in found):
            raise InputError(f"a turn in `history` has no role; write it like {_NESTED[role]}.")
        return [{key: turn[key] for key in sorted(turn) if turn[key] is not None} for turn in found]
    return found
