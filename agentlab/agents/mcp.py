"""The tools of an MCP server."""

import atexit
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from importlib.util import find_spec
from typing import Any, Self

lazy import httpx2
lazy from anyio.from_thread import start_blocking_portal
lazy from mcp import Client, MCPError, StdioServerParameters, stdio_client
lazy from mcp.client.streamable_http import streamable_http_client
lazy from mcp.types import CONNECTION_CLOSED, INVALID_REQUEST

from agentlab import tracing
from agentlab.agents.tools import usable_name
from agentlab.errors import AgentlabError, InputError, MissingExtraError
from agentlab.models.endpoint import uses_proxy
from agentlab.records.payload import to_text


class McpError(AgentlabError):
    """An MCP server that cannot be reached, or a tool of it that failed."""


def mcp_tools(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    only: Sequence[str] | None = None,
    timeout: float = 60,
) -> McpTools:
    """Connect to an MCP server and return its tools, for `lab.agent(tools=...)`. Needs the `mcp` extra.

    Args:
        server: A command as a list, such as `["python", "server.py"]`, or the URL of a running server.
        env: Variables for the command. Of this process's own it gets only basics such as `PATH`.
        headers: Headers for the URL, such as `{"Authorization": "Bearer ..."}`. They are not stored.
        only: The names of the tools to take; all of them by default.
        timeout: Seconds to wait for each reply.
    """
    if not find_spec("mcp"):
        raise MissingExtraError.of("MCP", "mcp")
    if not server or (isinstance(server, str) and not server.startswith(("http://", "https://"))):
        raise InputError(
            f"The server is {server!r}; give a URL, or a command as a list: ['python', 'server.py']."
        )
    target = server if isinstance(server, str) else [os.fspath(word) for word in server]
    if env if isinstance(target, str) else headers:
        raise InputError("Give `env=` with a command, and `headers=` with a URL.")
    return McpTools(_Connection(target, dict(env or headers or {}), timeout), only)


class McpTools:
    """A server's tools. The connection lasts until `close()`, the end of a `with` block, or exit."""

    def __init__(self, connection: _Connection, only: Sequence[str] | None) -> None:
        self._connection = connection
        try:
            listed = connection.list_tools()
            wanted = listed if only is None else [only] if isinstance(only, str) else only
            if missing := set(wanted) - listed.keys():
                raise InputError(f"The MCP server has no tool {min(missing)!r}; it has {list(listed)}.")
        except BaseException:
            self.close()
            raise
        self._tools = {name: _function(connection, listed[name]) for name in wanted}

    def __iter__(self) -> Iterator[Callable[..., Any]]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self._tools[name]

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"McpTools({list(self._tools)})"


def _function(connection: _Connection, listed: Any) -> Callable[..., Any]:
    """A plain traced function, so that a user's own agent can call it and a decorator can wrap it."""
    name = listed.name

    def call(**arguments: Any) -> Any:
        return connection.call(name, arguments)

    call.__name__, call.__doc__ = usable_name(name), listed.description
    # MCP lets a tool without parameters leave out `properties`, and OpenAI does not.
    call.input_schema = {"properties": {}, **listed.input_schema}  # type: ignore[attr-defined]
    return tracing.trace(call, kind="tool")


class _Connection:
    """Connects when first needed, so also after `close()`, a lost server, or being sent to a worker.

    `secrets` are a command's variables or a URL's headers.
    """

    def __init__(self, target: str | list[str], secrets: dict[str, str], timeout: float) -> None:
        self._settings = (target, secrets, timeout)
        self._lock = threading.RLock()
        self._stack = ExitStack()
        self._open: tuple[Any, Any] | None = None

    def list_tools(self) -> dict[str, Any]:
        tools: dict[str, Any] = {}
        seen: set[str | None] = set()
        cursor = None
        while cursor not in seen:  # the last page has None; an empty string is a cursor like any other
            seen.add(cursor)
            page = self._request("list_tools", cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor
        return tools

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        result = self._request("call_tool", name, arguments)
        text, data = "\n".join(map(_text, result.content)), result.structured_content
        if result.is_error:
            raise McpError(text or (f"The tool {name!r} failed." if data is None else to_text(data)))
        if isinstance(data, dict) and list(data) == ["result"]:
            return data["result"]  # how servers wrap a result that is not an object
        return text if data is None else data

    def close(self) -> None:
        with self._lock, suppress(Exception):  # a broken transport raises its error again as it closes
            self._open = None
            atexit.unregister(self.close)
            self._stack.close()

    def _request(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        portal, client = opened = self._connect()
        try:
            return portal.call(lambda: getattr(client, method)(*arguments, **keywords))
        except Exception as error:
            # The second is what the client makes of a session that a restarted server does not know.
            lost = isinstance(error, MCPError) and error.code in (CONNECTION_CLOSED, INVALID_REQUEST)
            with self._lock:
                if lost and self._open is opened:
                    self.close()
            raise McpError(f"The MCP server failed: {error}") from error

    def _connect(self) -> tuple[Any, Any]:
        target, secrets, timeout = self._settings
        with self._lock:
            if self._open:
                return self._open
            # A notebook's stderr is no file that a child could write to.
            log = self._stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
            transport = (
                _over_http(target, secrets, timeout)
                if isinstance(target, str)
                else stdio_client(StdioServerParameters(command=target[0], args=target[1:], env=secrets), log)
            )
            try:
                portal = self._stack.enter_context(start_blocking_portal())
                client = Client(transport, read_timeout_seconds=timeout)
                self._open = portal, self._stack.enter_context(portal.wrap_async_context_manager(client))
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                log.seek(0)
                said = log.read()[-1000:]
                self.close()
                raise McpError(f"Could not connect to the MCP server: {error}\n{said}".strip()) from None
            atexit.register(self.close)
            return self._open

    def __reduce__(self) -> tuple[Any, ...]:
        return _Connection, self._settings


@asynccontextmanager
async def _over_http(url: str, headers: dict[str, str], timeout: float) -> AsyncIterator[Any]:
    waits = httpx2.Timeout(timeout, read=None)  # the client times each reply, and streams may stay quiet
    async with (
        httpx2.AsyncClient(headers=headers, timeout=waits, trust_env=uses_proxy(url)) as http,
        streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


def _text(block: Any) -> str:
    """Text, or the address of a resource that has none; images and audio are only named."""
    source = getattr(block, "resource", block)
    return str(getattr(source, "text", getattr(source, "uri", f"[{block.type}]")))
