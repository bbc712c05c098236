"""Starts and stops the child processes that serve models."""

import atexit
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from agentlab.errors import ModelError


class Server:
    """A model served on a free loopback port, under a random key, for as long as this process lives."""

    def __init__(self, name: str, path: Path, context: int, template: str, embedding: bool) -> None:
        self.key = secrets.token_urlsafe(24)
        settings = {
            "name": name,
            "path": str(path),
            "context": context,
            "template": template,
            "embedding": embedding,
            "key": self.key,
            "threads": 1 if embedding else _threads(),  # one sentence is too little work to share
            "parent": os.getpid(),
        }
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Threads that spin while they wait make the model crawl on a busy machine.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            )
            self._owner = os.getpid()
            atexit.register(self.stop)
            assert self.process.stdin is not None
            assert self.process.stdout is not None
            print(json.dumps(settings), file=self.process.stdin, flush=True)
            address = self.process.stdout.readline().strip()
            if not address:
                self.stop()
                log.seek(0)
                raise ModelError(f"Could not load {path}:\n{log.read().decode(errors='replace')[-1500:]}")
        self.url = f"{address}/v1"

    @property
    def running(self) -> bool:
        return self._owner != os.getpid() or self.process.poll() is None

    def stop(self) -> None:
        if self._owner == os.getpid():
            with self.process:
                self.process.kill()


_servers: dict[tuple[Path, int], Server] = {}
_starting = threading.Lock()


def serve(name: str, path: Path, context: int, *, template: str = "", embedding: bool = False) -> Server:
    """The running server for a file, started if there is none."""
    with _starting:
        if (path, context) not in _servers or not _servers[path, context].running:
            _servers[path, context] = Server(name, path, context, template, embedding)
        return _servers[path, context]


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # On larger machines half the count is usually hyperthreads or slow cores, which hold the rest back.
    return cores if cores <= 4 else min(max(cores // 2, 4), 16)
