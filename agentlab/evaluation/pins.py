"""What a run records about the conditions that it ran under."""

import contextlib
import functools
import platform
import subprocess
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any

import msgspec

from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.fingerprint import digest
from agentlab.privacy import mask_credential_leaf
from agentlab.records.payload import clean_text, from_json, map_json, to_json

_LIBRARIES = {
    **{name: name for name in ("agentlab", "openai", "anthropic", "langgraph", "litellm", "dspy", "mcp")},
    "langchain_core": "langchain-core",
    "agents": "openai-agents",
}


def check_label(what: str, label: object) -> str | None:
    if label is not None and not (isinstance(label, str) and label.strip()):
        raise InputError(f"`{what}` is {label!r:.80}; give some text, such as 'v2'.")
    return label and clean_text(label)


def cases_digest(cases: Iterable[Case]) -> str:
    """Equal for the same cases with the same expectations, in any order."""
    blank: dict[str, Any] = {"trace_id": None, "group": None}  # these differ between recordings
    encoded = {msgspec.json.encode(msgspec.structs.replace(case, **blank), order="sorted") for case in cases}
    return digest(b"".join(sorted(encoded)).decode())


def environment_of(given: str | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(given, str):
        given = {"label": given}
    if given is not None and not isinstance(given, Mapping):
        raise InputError(
            f"`environment` is {given!r:.80}; give a label, or a dict such as {{'label': 'staging'}}."
        )
    settings: dict[str, Any] = from_json(map_json(to_json(dict(given or {})), mask_credential_leaf))
    check_label("label", settings.get("label"))
    return settings


def circumstances() -> dict[str, str]:
    """The commit, and the versions of Python and of the agent libraries in use."""
    found = {"python": platform.python_version()}
    found |= {
        name: version
        for module, name in _LIBRARIES.items()
        if module in sys.modules and (version := _version(name))
    }
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            ["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=5, check=True
        )
        found["commit"] = done.stdout.strip()
    return found


@functools.cache
def _version(name: str) -> str | None:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(name)
    return None
