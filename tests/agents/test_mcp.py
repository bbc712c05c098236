import sys
from pathlib import Path

import cloudpickle
import pytest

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
