import asyncio
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import cloudpickle
import pytest
import uvicorn
from mcp import types
from mcp.server import Server

import agentlab as al
from agentlab.agents.mcp import McpError
from tests.support.endpoint import call

COMMAND = [sys.executable, Path(__file__).with_name("mcp_server.py")]


@pytest.fixture(scope="module")
def tools():
    with al.mcp_tools(COMMAND, env={"SIZE": "200"}) as tools:
        yield tools


def test_an_agent_calls_a_real_server_and_can_be_told_more_about_its_tools(lab, endpoint, tools):
    agent = lab.agent("a", model=endpoint.model(), tools=tools)
    agent.update(agent.config.replace(tool_notes={"disks_size": "In GiB."}))
    endpoint.queue(call("disks_size", disk_id="云盘"), None, call("disks_size", disk_id="x"))
    assert agent("How big?") == "The tool says: 200"
    assert "No such disk" in agent("And x?")
    offered = endpoint.requests[0]["tools"][0]["function"]
    assert offered["description"] == "The size of a disk.\nIn GiB."
    assert offered["parameters"]["required"] == ["disk_id"]
    assert sorted(lab.spans("kind = 'tool'")["state"]) == ["ERROR", "OK"]
    assert cloudpickle.loads(cloudpickle.dumps(agent)).config.tools == agent.config.tools


def test_a_server_that_dies_fails_that_call_and_is_started_again(tools):
    with pytest.raises(McpError):
        tools["crash"]()
    assert tools["disks.size"](disk_id="云盘") == 200


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(McpError, match="no config"):
        al.mcp_tools([sys.executable, "-c", "raise SystemExit('no config')"])
    with pytest.raises(al.InputError, match="as a list"):
        al.mcp_tools("python server.py")


RESULTS = {
    "number": {"content": [], "structuredContent": 7},
    "empty": {"content": [{"type": "text", "text": ""}]},
    "mixed": {
        "content": [
            {"type": "image", "data": "AAAA", "mimeType": "image/png"},
            {"type": "resource_link", "name": "a", "uri": "file:///a.txt"},
            {"type": "resource", "resource": {"uri": "file:///b.txt", "text": "B"}},
        ]
    },
    "refused": {"content": [], "structuredContent": {"code": "frozen"}, "isError": True},
    "slow": {"content": []},
}


@contextmanager
def served(port=0):
    """A server over HTTP that lists two tools a page. Yields its port and the keys that it was sent."""
    keys = set()

    async def list_tools(context, params):
        start, following = {None: (0, ""), "": (2, "last"), "last": (4, None)}[params and params.cursor]
        page = [types.Tool(name=name, input_schema={"type": "object"}) for name in RESULTS]
        return types.ListToolsResult(tools=page[start : start + 2], next_cursor=following)

    async def call_tool(context, params):
        keys.add(context.request.headers.get("authorization"))
        await asyncio.sleep(2 * (params.name == "slow"))
        return types.CallToolResult.model_validate(RESULTS[params.name])

    app = Server("paged", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        port = listener.getsockname()[1]
        thread.start()
        try:
            yield port, keys
        finally:
            server.should_exit = True
            thread.join()


def test_a_server_over_http_with_pages_a_key_and_every_kind_of_result():
    with (
        served() as (port, keys),
        al.mcp_tools(f"http://127.0.0.1:{port}/mcp", headers={"Authorization": "Bearer k"}) as tools,
    ):
        assert len(tools) == len(RESULTS)
        assert al.agents.Tool(tools["empty"]).parameters == {"type": "object", "properties": {}}
        assert (tools["number"](), tools["empty"]()) == (7, "")
        assert tools["mixed"]() == "[image]\nfile:///a.txt\nB"
        with pytest.raises(McpError, match="frozen"):
            tools["refused"]()
    assert keys == {"Bearer k"}


def test_a_server_that_is_slow_or_gone_fails_that_call_alone():
    with served() as (port, _):
        tools = al.mcp_tools(f"http://127.0.0.1:{port}/mcp", timeout=1.5)
        with pytest.raises(McpError, match="timed out"):
            tools["slow"]()
        assert tools["number"]() == 7
    with tools:
        with pytest.raises(McpError):
            tools["number"]()
        with served(port):
            assert tools["number"]() == 7
