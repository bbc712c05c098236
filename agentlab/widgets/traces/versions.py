"""The agent configuration behind a version tag, for `version.js`."""

from typing import Any

from agentlab.store import Store
from agentlab.widgets.base.values import Values


def describe_version(store: Store, version: str, name: str, values: Values) -> dict[str, Any] | None:
    return None
