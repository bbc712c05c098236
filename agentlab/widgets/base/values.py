"""Payloads of any size as small trees for `json.js`. What is cut off is fetched when asked for."""

import re
from collections import OrderedDict
from itertools import count, islice
from typing import Any

import msgspec

from agentlab.errors import NotFoundError
from agentlab.records.payload import parse_json, to_json
from agentlab.widgets.base.markdown import to_html

_NODES = 400  # in one reply
_ITEMS = 100  # of one list or object in one reply
_DEPTH = 12
_CHARACTERS = 2_000  # of a string inside a tree
_PROSE = 20_000  # of a text that is shown as Markdown
_MORE = 100_000  # of a string, each time more is asked for
_HELD = 200

MEDIA = re.compile(
    r"agentlab-media:([\w.+/-]*);[0-9a-f]{64}|data:([\w.+/-]+)[\w;=.-]*;base64,[\w+/=]+", re.ASCII
)
"""A reference to one of the lab's files, or a data URI. The group that matches is the media type."""


def preview(text: str, limit: int) -> str:
    """The start of a text, with only the type of any media in it."""
    text = MEDIA.sub(lambda found: f"[{found[1] or found[2] or 'binary'}]", text)
    return text if len(text) <= limit else f"{text[:limit]}…"


class Values:
    """Shows values, and holds the latest of those that were too large to send whole."""

    def __init__(self) -> None:
        self._held: OrderedDict[int, Any] = OrderedDict()
        self._keys = count()

    def show(self, value: Any) -> dict[str, Any]:
        """A decoded JSON value for `valueView`: a text is Markdown, anything else a foldable tree."""
        tree = _Tree()
        root = tree.node(value, limit=_PROSE)
        shown: dict[str, Any] = {"root": root}
        if root["type"] == "string":
            shown["html"] = to_html(root["text"])
        if not tree.cut:
            return shown | {"source": _source(value)}
        key = next(self._keys)
        self._held[key] = value
        if len(self._held) > _HELD:
            self._held.popitem(last=False)
        return shown | {"key": key}

    def unfold(self, key: int, path: list[int], start: int) -> dict[str, Any]:
        """The items or characters from `start` of the part at `path`."""
        return _Tree().node(self._find(key, path), start=start, limit=_MORE)

    def source(self, key: int, path: list[int]) -> str:
        """The whole part at `path`, as text."""
        return _source(self._find(key, path))

    def _find(self, key: int, path: list[int]) -> Any:
        if key not in self._held:
            raise NotFoundError("This value is no longer loaded; open its trace again.")
        self._held.move_to_end(key)
        value = self._held[key]
        for position in path:
            value = decoded(value)
            value = list(value.values())[position] if isinstance(value, dict) else value[position]
        return value


class _Tree:
    def __init__(self) -> None:
        self.room = _NODES
        self.cut = False

    def node(self, value: Any, *, start: int = 0, limit: int = _CHARACTERS, depth: int = 0) -> dict[str, Any]:
        self.room -= 1
        quoted, value = isinstance(value, str), decoded(value)
        if isinstance(value, str):
            if media := MEDIA.fullmatch(value):
                self.cut = True
                return {"type": "media", "text": media[1] or media[2] or ""}
            self.cut |= len(value) > start + limit
            return {"type": "string", "text": value[start : start + limit], "size": len(value)}
        if not isinstance(value, dict | list):
            return {
                "type": "keyword" if value is None or isinstance(value, bool) else "number",
                "text": to_json(value),
            }
        items = []
        for name, item in islice(
            value.items() if isinstance(value, dict) else enumerate(value), start, start + _ITEMS
        ):
            if depth >= _DEPTH or (self.room <= 0 and depth):
                break
            items.append((str(name)[:_CHARACTERS], self.node(item, depth=depth + 1)))
        self.cut |= start + len(items) < len(value)
        kind = "object" if isinstance(value, dict) else "array"
        return {"type": kind, "items": items, "size": len(value), "quoted": quoted}


def decoded(value: Any) -> Any:
    """Frameworks often put JSON inside a string, where it is unreadable."""
    return parse_json(value) if isinstance(value, str) and value.startswith(("{", "[")) else value


def _source(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.format(to_json(value), indent=2)
