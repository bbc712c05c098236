"""Chats and documents that instrumentation spreads over many attributes or events."""

from typing import Any

from agentlab.formats.values import decoded, mapping, sequence
from agentlab.records.messages import first

_WRAPPERS = frozenset(("message", "message_content", "tool_call", "document"))
_MAX_PARTS = 12


def gather(attributes: dict[str, Any], prefix: str) -> list[Any]:
    """Remove the attributes `prefix.<index>.…` and return them as a list, in numeric order without gaps."""
    tree: dict[str, Any] = {}
    for key in [key for key in attributes if is_indexed(key, prefix)]:
        _move(attributes, key, tree, [part for part in _path(key, prefix) if part not in _WRAPPERS])
    return list(_listed(tree))


def regroup(attributes: dict[str, Any], name: str) -> None:
    """Put the attributes `name.…` back together as one object."""
    if name not in attributes:
        for key in [key for key in attributes if key.startswith(f"{name}.")]:
            _move(attributes, key, attributes.setdefault(name, {}), _path(key, name))


def _path(key: str, prefix: str) -> list[str]:
    return key[len(prefix) + 1 :].split(".", _MAX_PARTS)


def _move(attributes: dict[str, Any], key: str, node: Any, path: list[str]) -> None:
    """An attribute whose place in the tree is taken stays where it is."""
    for part in path[:-1]:
        node = node.setdefault(part, {}) if isinstance(node, dict) else None
    if isinstance(node, dict) and path[-1] not in node:
        node[path[-1]] = attributes.pop(key)


def is_indexed(key: str, prefix: str) -> bool:
    return key.startswith(f"{prefix}.") and key[len(prefix) + 1 :].partition(".")[0].isdecimal()


def _listed(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_listed(node[key]) for key in sorted(node, key=lambda index: (len(index), index))]
    return {key: _listed(child) for key, child in node.items()}


def chat_events(events: list[dict[str, Any]]) -> tuple[list[Any], list[Any]]:
    """The messages sent and received, from the GenAI events of a span."""
    sent: list[Any] = []
    received: list[Any] = []
    for event in events:
        name, fields = event["name"], event["attributes"]
        body = mapping(fields.get("gen_ai.event.content")) or fields
        if name.startswith("gen_ai.") and name.endswith(".message"):
            answers = {"tool_call_id": body["id"]} if "id" in body else {}
            sent.append({"role": name.split(".")[1], **_decoded(body), **answers})
        elif name == "gen_ai.choice":
            message = decoded(body.get("message"))
            message = message if isinstance(message, dict) else {"content": first(body, "message", "content")}
            calls = {"tool_calls": decoded(body["tool_calls"])} if "tool_calls" in body else {}
            received.append({"role": "assistant", **calls, **message})
        else:
            sent += _messages(first(fields, "gen_ai.input.messages", "gen_ai.prompt"), "user")
            received += _messages(first(fields, "gen_ai.output.messages", "gen_ai.completion"), "assistant")
    return sent, received


def _decoded(body: dict[str, Any]) -> dict[str, Any]:
    return {key: decoded(value) if key == "tool_calls" else value for key, value in body.items()}


def _messages(value: Any, role: str) -> list[Any]:
    return [] if value is None else sequence(value) or [{"role": role, "content": value}]
