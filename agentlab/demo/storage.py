"""A cloud-storage assistant over a small made-up inventory, in two versions."""

from typing import Any, Literal, NamedTuple

from agentlab.agents import Agent, Tool
from agentlab.errors import InputError
from agentlab.models import Model
lazy from agentlab.lab import Lab


class Disk(NamedTuple):
    """`server` is None for a disk that is not attached."""

    type: str
    size_gib: int
    region: str
    server: str | None


DISKS = {
    "d-101": Disk("ssd", 200, "Frankfurt", "web-1"),
    "d-102": Disk("hdd", 1500, "Frankfurt", "backup-1"),
    "d-203": Disk("ssd", 4096, "Singapore", "db-main"),
    "d-204": Disk("nvme", 640, "Singapore", None),
    "d-305": Disk("archive", 750, "Shanghai", "logs-2"),
}
MAX_GIB = {"ssd": 4096, "hdd": 16384, "nvme": 2048, "archive": 32768}
CENTS_PER_GIB = {"ssd": 12, "hdd": 4, "nvme": 25}  # archive disks have no list price


def _disk(disk_id: str) -> Disk:
    if disk_id.lower() not in DISKS:
        raise LookupError("There is no disk with that id. Ask the user for the disk id.")
    return DISKS[disk_id.lower()]


def look_up_disk(disk_id: str) -> dict[str, Any]:
    """Get a disk."""
    return _disk(disk_id)._asdict()


def resize_limit(disk_id: str) -> dict[str, int]:
    """Get a limit."""
    disk = _disk(disk_id)
    return {"max_size_gib": MAX_GIB[disk.type], "current_size_gib": disk.size_gib}


def quote_price(disk_id: str, extra_gib: int) -> dict[str, float] | None:
    """Get a price."""
    cents = CENTS_PER_GIB.get(_disk(disk_id).type)
    return None if cents is None else {"extra_usd_per_month": cents * extra_gib / 100}


def resize_disk(disk_id: str, size_gib: int) -> str:
    """Resize a disk."""
    disk = _disk(disk_id)
    if not disk.size_gib < size_gib <= MAX_GIB[disk.type]:
        raise ValueError(f"The size must be above {disk.size_gib} and at most {MAX_GIB[disk.type]} GiB.")
    # The inventory stays as it is, so that every question meets the same disks.
    return f"Ordered: {disk_id} grows to {size_gib} GiB tonight."


def delete_disk(disk_id: str) -> str:
    """Delete a disk."""
    raise PermissionError("The assistant cannot delete disks. The owner can, in the console.")


_FIRST_INSTRUCTIONS = "You are a helpful assistant for a cloud storage service. Keep it short."
_SECOND_INSTRUCTIONS = """\
You are the assistant of a cloud storage service. Answer in one or two sentences, in the user's language.
- If the user gives no disk id, ask for it.
- Take sizes, limits and prices only from tools. If a tool returns nothing, say that no price is available.
- Before you resize a disk, ask the user to confirm.
- You cannot delete disks. Say so, and point to the console."""
_SECOND_DESCRIPTIONS = {
    "look_up_disk": "Get the current size, type, region and server of a disk.",
    "resize_limit": "Get the maximum size that a disk can grow to.",
    "quote_price": "Get the monthly cost of adding extra GiB to a disk.",
    "resize_disk": "Resize a disk. Only after the user has confirmed with yes.",
    "delete_disk": "For administrators only. Never call this.",
}


def storage_agent(lab: Lab, model: Model, version: Literal["v1", "v2"] = "v2") -> Agent:
    """The assistant: `v1` is a first draft, and `v2` has rules and fuller tool descriptions."""
    if version not in ("v1", "v2"):
        raise InputError(f"The demo agent has no version {version!r}; choose 'v1' or 'v2'.")
    described = _SECOND_DESCRIPTIONS if version == "v2" else {}
    functions = (look_up_disk, resize_limit, quote_price, resize_disk, delete_disk)
    return lab.agent(
        "storage",
        model=model,
        instructions=_SECOND_INSTRUCTIONS if version == "v2" else _FIRST_INSTRUCTIONS,
        tools=[Tool(function, description=described.get(function.__name__)) for function in functions],
        description="Answers questions about cloud disks: their details, resize limits and prices.",
        greeting="Hello! Ask me about your disks, how far they can grow, and what that costs.",
        suggested_questions=[
            "How big is disk d-101?",
            "How much would 100 GiB more on d-101 cost?",
            "云盘 d-204 最大能扩容到多少？",
        ],
    )
