"""The tools of an MCP server."""

import atexit
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any, Self

from agentlab import tracing
from agentlab.agents.tools import usable_name
from agentlab.errors import AgentlabError, InputError, MissingExtraError


class McpError(AgentlabError):
    """An MCP server that cannot be reached, or a tool of it that failed."""


def mcp_tools(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    only: Sequence[str] | None = None,
    timeout: float = 60,
) -> "McpTools":
    """Connect to an MCP server and return its tools, for `lab.agent(tools=...)`. Needs the `mcp` extra.

    Args:
        server: A command as a list, such as `["python", "server.py"]`, or the URL of a running server.
        env: Variables for the command. Of this process's own it gets only basics such as `PATH`.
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
    return McpTools(_Connection(target, dict(env or {}), timeout), only)


class McpTools:
    """A server's tools. The connection lasts until `close()`, the end of a `with` block, or exit."""

    def __init__(self, connection: "_Connection", only: Sequence[str] | None) -> None:
        self._connection = connection
        listed = {tool.name: tool for tool in connection.list_tools()}
        if missing := set(only or ()) - listed.keys():
            self.close()
            raise InputError(f"The MCP server has no tool {min(missing)!r}; it has {list(listed)}.")
        self._tools = {name: _function(connection, listed[name]) for name in only or listed}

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


def _function(connection: "_Connection", listed: Any) -> Callable[..., Any]:
    """A plain traced function, so that a user's own agent can call it and a decorator can wrap it."""
    name = listed.name

    def call(**arguments: Any) -> Any:
        return connection.call(name, arguments)

    call.__name__, call.__doc__ = usable_name(name), listed.description
    call.input_schema = listed.input_schema  # type: ignore[attr-defined]
    return tracing.trace(call, kind="tool")


class _Connection:
    """Connects when first needed, so also after `close()`, a lost server, or being sent to a worker."""

    def __init__(self, target: str | list[str], env: dict[str, str], timeout: float) -> None:
        self._settings = (target, env, timeout)
        self._lock = threading.RLock()
        self._stack = ExitStack()
        self._open: tuple[Any, Any] | None = None

    def list_tools(self) -> list[Any]:
        page = self._request("list_tools")
        tools = list(page.tools)
        while page.next_cursor:
            page = self._request("list_tools", cursor=page.next_cursor)
            tools += page.tools
        return tools

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        result = self._request("call_tool", name, arguments)
        text = "\n".join(map(_text, result.content))
        if result.is_error:
            raise McpError(text)
        data = result.structured_content
        # Servers wrap a result that is not an object, since structured content has to be one.
        return text if data is None else data["result"] if list(data) == ["result"] else data

    def close(self) -> None:
        with self._lock:
            self._open = None
            atexit.unregister(self.close)
            self._stack.close()

    def _request(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        portal, client = self._connect()
        try:
            return portal.call(lambda: getattr(client, method)(*arguments, **keywords))
        except MCPError as error:
            if error.code == CONNECTION_CLOSED:
                self.close()
            raise McpError(f"The MCP server failed: {error}") from error

    def _connect(self) -> tuple[Any, Any]:
        from anyio.from_thread import start_blocking_portal
        from mcp import Client, StdioServerParameters, stdio_client

        target, env, timeout = self._settings
        with self._lock:
            if self._open:
                return self._open
            # A notebook's stderr is no file that a child could write to.
            log = self._stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
            server: Any = target
            if isinstance(target, list):
                server = stdio_client(StdioServerParameters(command=target[0], args=target[1:], env=env), log)
            try:
                portal = self._stack.enter_context(start_blocking_portal())
                client = Client(server, read_timeout_seconds=timeout)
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


def _text(block: Any) -> str:
    source = getattr(block, "resource", block)
    return str(getattr(source, "text", None) or getattr(source, "uri", None) or f"[{block.type}]")
