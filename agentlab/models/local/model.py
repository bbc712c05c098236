"""A `Model` that starts its own endpoint."""

import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentlab.errors import InputError
from agentlab.models.local import weights
from agentlab.models.local.server import serve
from agentlab.models.model import Model
from agentlab.models.reply import Delta, ToolCall
from agentlab.records.payload import parse_json, to_json


class LocalModel(Model):
    """What `Model.local` returns. A copy sent to another process on this machine uses the same server."""

    def __init__(
        self, source: str | os.PathLike[str] | None, *, context: int, temperature: float, max_tokens: int
    ) -> None:
        if context < 256:
            raise InputError(f"context is {context}; give 256 tokens or more.")
        source = os.fspath(source or weights.DEFAULT)
        self.path = weights.find(source)
        self.context = context
        self._smollm = weights.is_smollm(source)
        self._owner = os.getpid()
        self.name = self.path.stem if Path(source).expanduser().is_file() else source
        url, key = self._serve()
        super().__init__(
            self.name,
            base_url=url,
            api_key=key,
            temperature=temperature,
            max_tokens=max_tokens,
            concurrency=1,
            timeout=900,
            retries=1,
        )

    @property
    def api_key(self) -> str:
        """The server's random key, for calling `base_url` with another client."""
        return self._key

    @property
    def identity(self) -> dict[str, Any]:
        # The port changes with every start, and the file's size tells two files of one name apart.
        return super().identity | {"base_url": "local", "bytes": self.path.stat().st_size}

    def _serve(self) -> tuple[str, str]:
        template = Path(__file__).with_name("smollm.jinja").read_text("utf-8") if self._smollm else ""
        server = serve(self.name, self.path, self.context, template=template)
        return server.url, server.key

    def _call(self, request: dict[str, Any]) -> Generator[Delta]:
        if os.getpid() == self._owner and (address := self._serve()) != (self.base_url, self._key):
            self.base_url, self._key = address  # the server died, and a new one has started
            self._connect()
        if self._smollm and (form := request.get("response_format", {}).get("json_schema")):
            request = {**_without(request, "response_format"), "grammar": _grammar(form["schema"])}
        if self._smollm and "tools" in request:
            # Shown tools, SmolLM2 only calls or refuses. It gets one chance to call, then answers without.
            if request["messages"][-1]["role"] != "tool":
                *_, last = super()._call(request)
                assert last.reply is not None
                if calls := [call for call in last.reply.tool_calls if _grounded(call, request)]:
                    yield Delta(reply=replace(last.reply, text="", tool_calls=calls))
                    return
            request = _without(request, "tools")
        yield from super()._call(request)

    def __repr__(self) -> str:
        return f"Model.local({self.name!r})"


def _grounded(call: ToolCall, request: dict[str, Any]) -> bool:
    """Whether each text argument has a word from the chat or the tools. SmolLM2 makes up those it lacks."""
    arguments = parse_json(call.arguments)
    said = [message.get("content") for message in request["messages"] if message["role"] != "system"]
    choices = re.findall(r'"enum":\[.*?\]', to_json(request["tools"]))
    known = to_json([said, choices]).lower()
    texts = (
        [value for value in arguments.values() if isinstance(value, str)]
        if isinstance(arguments, dict)
        else []
    )
    return all(any(word in known for word in text.lower().split()) for text in texts)


def _without(request: dict[str, Any], field: str) -> dict[str, Any]:
    return {name: value for name, value in request.items() if name != field}


def _grammar(schema: dict[str, Any]) -> str:
    """JSON on one line. The server's own grammar allows a code fence and indents, at twice the tokens."""
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return f"%llguidance {{}}\nstart: %json {to_json({**closed, **schema, 'x-guidance': layout})}"
