"""The folder in which an agent leaves files for a run to keep."""

import shutil
import tempfile
import threading
from contextvars import ContextVar
from pathlib import Path

from agentlab.errors import InputError

MAX_FILES = 1000
MAX_BYTES = 100 * 1024**2

_current: ContextVar[Workspace | None] = ContextVar("agentlab_workspace", default=None)


def workdir() -> Path:
    """The folder of the case being evaluated, whose files the run keeps; otherwise the current folder."""
    workspace = _current.get()
    return workspace.folder() if workspace else Path.cwd()


class Workspace:
    """One attempt's folder. Most agents write no files, so it is made on first use."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lent = path is not None
        self._lock = threading.Lock()

    def folder(self) -> Path:
        with self._lock:
            self._path = self._path or Path(tempfile.mkdtemp(prefix="agentlab-"))
            return self._path

    def activate(self) -> None:
        _current.set(self)

    def collect(self) -> dict[str, bytes]:
        """Read the files, and remove a folder that was made here."""
        if self._path is None:
            return {}
        try:
            # A link could point at any file on the machine.
            paths = sorted(path for path in self._path.rglob("*") if path.is_file() and not path.is_symlink())
            size = sum(path.stat().st_size for path in paths)
            if len(paths) > MAX_FILES or size > MAX_BYTES:
                raise InputError(
                    f"The case left {len(paths):,} files of {size / 1024**2:,.0f} MB, and a run keeps "
                    f"{MAX_FILES:,} files and 100 MB a case; delete what is not a result."
                )
            return {path.relative_to(self._path).as_posix(): path.read_bytes() for path in paths}
        finally:
            if not self._lent:
                shutil.rmtree(self._path, ignore_errors=True)
