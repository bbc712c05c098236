"""What every part of the `Lab` handle shares."""

from pathlib import Path

from agentlab.store import Store


class LabBase:
    """The folder behind a lab."""

    store: Store

    @property
    def path(self) -> Path:
        return self.store.path

    @property
    def read_only(self) -> bool:
        return self.store.read_only
