"""What all models at one URL share: the connections and the limit on calls at once."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

lazy import httpx2
lazy import openai

DEFAULT_CONCURRENCY = 16


class Endpoint:
    """One per URL and process, so that agents, judges and online scoring draw on one quota."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.limit = DEFAULT_CONCURRENCY
        self._holders: list[int] = []
        self._paused_until = 0.0
        self._changed = threading.Condition()
        self._http: httpx2.Client | None = None

    @property
    def http(self) -> httpx2.Client:
        with self._changed:
            if self._http is None:
                self._http = openai.DefaultHttpx2Client(
                    trust_env=uses_proxy(self.url),
                    follow_redirects=False,
                    event_hooks={"response": [_hide_key]},
                )
                atexit.register(self._http.close)
            return self._http

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Wait for a turn. A thread that calls again while it reads a stream does not wait for itself."""
        thread = threading.get_ident()
        with self._changed:
            while thread not in self._holders:
                pause = self._paused_until - time.monotonic()
                if pause <= 0 and len(self._holders) < self.limit:
                    break
                self._changed.wait(pause if pause > 0 else None)
            self._holders.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._holders.remove(thread)
                self._changed.notify_all()

    def pause(self, seconds: float) -> None:
        """Hold back every caller, not only the one that was told to wait."""
        with self._changed:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)


def uses_proxy(url: str) -> bool:
    """A proxy from the environment cannot reach this machine's loopback, and must not see its keys."""
    return urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1")


def _hide_key(response: httpx2.Response) -> None:
    """Some endpoints quote the key that they refuse, and errors end up in traces."""
    key = response.request.headers.get("authorization", "").removeprefix("Bearer ")
    if response.is_error and len(key) >= 8:
        response._content = response.read().replace(key.encode(), b"[key]")


_endpoints: dict[tuple[int, str], Endpoint] = {}


def endpoint_at(url: str) -> Endpoint:
    key = (os.getpid(), url)  # a forked child must not use its parent's sockets or locks
    return _endpoints.get(key) or _endpoints.setdefault(key, Endpoint(url))
