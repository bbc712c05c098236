"""The only code that touches a lab's folder. docs/storage.md describes the format."""

from agentlab.store.handle import Added, Page, Store, open_stores
from agentlab.store.tables import Entry, Table

__all__ = ["Added", "Entry", "Page", "Store", "Table", "open_stores"]
