"""What every part of the `Lab` handle shares."""

from collections.abc import Callable
from pathlib import Path

lazy import polars as pl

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

    def _views(self) -> dict[str, Callable[[], pl.DataFrame]]:
        """Further tables for `lab.sql`. Each area adds its own to those of `super()`."""
        return {}

    def _after_purge(self) -> None:
        """Mend what was derived from erased records, in the purge's transaction. Each area adds its own."""
