"""Reading DuckDB's parse tree, and binding labels in it.

`scores.x = false` becomes a comparison with a hidden column that holds only the boolean values of `x`.
"""

from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple, Protocol

import polars as pl

from agentlab.errors import InputError
from agentlab.store.labels import GROUPS, Kind

Node = dict[str, Any]
Wanted = Kind | Literal["rate"] | None
"""What an expression needs of a label. A `rate` counts booleans as 0 and 1; None takes it as it is."""

_LITERALS: dict[str, Kind] = {
    "BOOLEAN": "boolean",
    "INTEGER": "number",
    "NUMERIC": "number",
    "STRING": "text",
}
_TEXT_FUNCTIONS = {
    *("~~", "!~~", "~~*", "!~~*", "~~~", "||", "contains", "starts_with", "ends_with"),
    *("regexp_matches", "regexp_full_match", "lower", "upper", "length", "trim"),
}
_NUMBER_FUNCTIONS = {"+", "-", "*", "/", "//", "%", "abs", "round", "median", "quantile_cont", "stddev"}


class Labels(Protocol):
    """Where `group.name` gets its values, in the row order of the frame that is queried."""

    def label(self, names: list[str]) -> tuple[str, str] | None: ...

    def kind(self, group: str, name: str) -> Kind: ...

    def column(self, group: str, name: str, kind: Kind | None) -> pl.Series: ...


class Hidden(NamedTuple):
    """A column that stands for a label's values of one kind."""

    column: str
    group: str
    name: str
    kind: Wanted

    def values(self, labels: Labels) -> pl.Series:
        return _column(labels, self.group, self.name, self.kind).alias(self.column)


def nodes(tree: Any) -> Iterator[Node]:
    stack = [tree]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            yield item
            stack += item.values()
        elif isinstance(item, list):
            stack += item


def column_names(tree: Any) -> set[str]:
    found = (node.get("column_names") or node.get("using_columns") or () for node in nodes(tree))
    return {name.lower() for names in found for name in names}


def unbracket(tree: Node) -> None:
    """Turn `feedback['x']` into `feedback.x`."""
    for node in list(nodes(tree)):
        match node:
            case {
                "type": "ARRAY_EXTRACT",
                "children": [
                    {"column_names": names} as column,
                    {"literal": {"kind": "STRING", "text": name}},
                ],
            } if names[-1].lower() in GROUPS:
                label = column | {"column_names": [*names, name], "alias": node["alias"]}
                node.clear()
                node.update(label)


def bind_labels(tree: Node, labels: Labels, tables: Collection[str]) -> list[Hidden]:
    """Point each label in the tree at a hidden column, unless its group is the name of one of `tables`."""
    wanted = {id(child): kind for node in nodes(tree) for child, kind in _operands(node, labels)}
    shown = {id(item) for node in nodes(tree) for item in node.get("select_list", ())}
    hidden: dict[tuple[str, str, Wanted], str] = {}
    for node in nodes(tree):
        if (label := _label(node, labels)) and label[0] not in tables:
            kind = wanted.get(id(node))
            key = (*label, None if kind == labels.kind(*label) else kind)
            node["column_names"][-2:] = [hidden.setdefault(key, f"__label_{len(hidden)}_")]
            if id(node) in shown:
                node["alias"] = node["alias"] or label[1]
    return [Hidden(column, *key) for key, column in hidden.items()]


def _column(labels: Labels, group: str, name: str, kind: Wanted) -> pl.Series:
    if kind != "rate":
        return labels.column(group, name, kind)
    booleans, numbers = labels.column(group, name, "boolean"), labels.column(group, name, "number")
    if booleans.count() and numbers.count():
        raise InputError(
            f"{name!r} holds both booleans and numbers, which do not add up. "
            "Use `x = true` for the booleans, or `x + 0` for the numbers."
        )
    return booleans.cast(pl.Int64) if booleans.count() else numbers


def _label(node: Node, labels: Labels) -> tuple[str, str] | None:
    return labels.label(node["column_names"]) if node.get("class") == "COLUMN_REF" else None


def _kind(node: Node, labels: Labels) -> Kind | None:
    if node.get("function_name") in _NUMBER_FUNCTIONS:
        return "number"
    label = _label(node, labels)
    kind = labels.kind(*label) if label else _LITERALS.get(node.get("literal", {}).get("kind"))
    return None if kind == "json" else kind


def _operands(node: Node, labels: Labels) -> list[tuple[Node, Wanted]]:
    """The children of an expression, each with the kind of value that the expression wants of it."""
    match node:
        case {"class": "COMPARISON", "left": left, "right": right}:
            return [(left, _kind(right, labels)), (right, _kind(left, labels))]
        case {"class": "BETWEEN", "input": value, "lower": lower}:
            return [(value, _kind(lower, labels))]
        case {"type": "COMPARE_IN" | "COMPARE_NOT_IN" | "OPERATOR_COALESCE", "children": [value, *others]}:
            kinds = {_kind(other, labels) for other in others} - {None}
            if len(kinds) > 1 and _label(value, labels):
                raise InputError(
                    "A list that a label is compared with must be of one type; join the rest with `or`."
                )
            return [(value, kinds.pop() if kinds else None)]
        case {"class": "CONJUNCTION", "children": children} | {"type": "OPERATOR_NOT", "children": children}:
            return [(child, "boolean") for child in children]
        case {"class": "CAST", "child": value, "type_expr": {"type_name": "BOOLEAN"}}:
            return [(value, "boolean")]
        case {"where_clause": dict(value)} | {"select_list": [value], "from_table": {"table_name": "rows"}}:
            return [(value, "boolean")]
        case {"function_name": name, "arguments": arguments}:
            kind: Wanted = (
                "text" if name in _TEXT_FUNCTIONS else "number" if name in _NUMBER_FUNCTIONS else None
            )
            return [
                (each["expression"], "rate" if name in ("avg", "mean", "sum") else kind) for each in arguments
            ]
    return []
