import os

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("disks")


@server.tool(name="disks.size")
def size(disk_id: str) -> int:
    """The size of a disk."""
    if disk_id != "云盘":
        raise ToolError("No such disk")
    return int(os.environ["SIZE"])


@server.tool()
def crash() -> str:
    os._exit(1)


if __name__ == "__main__":
    server.run()
