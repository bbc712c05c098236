"""The agent configuration behind a version tag, for `version.js`."""

from typing import Any

from agentlab.store import Store
from agentlab.widgets.base.values import Values
lazy from agentlab.agents import find_config


def describe_version(store: Store, version: str, name: str | None, values: Values) -> dict[str, Any] | None:
    config = find_config(store, version, name)
    if config is None:
        return None
    return {
        "name": config.name,
        "number": config.number,
        "description": config.description,
        "model": (config.model or {}).get("name"),
        "prompt": values.show(config.prompt) if config.prompt else None,
        "tools": list(config.tool_descriptions.items()),
        "examples": len(config.examples),
    }
