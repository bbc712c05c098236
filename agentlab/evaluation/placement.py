"""Where a case runs: in this process, in one of its own, or on a cluster."""

import contextlib
import faulthandler
import functools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import cloudpickle
import msgspec

from agentlab.errors import InputError
from agentlab.evaluation.attempt import Attempt, Request, attempt, failed, timed_out
from agentlab.evaluation.scoring import describe

START_SECONDS = 300
"""How long a new process may take to import the agent. It does not count towards the timeout."""
_GRACE_SECONDS = 2  # a process that can still report its own timeout also reports its spans

# -P keeps the working folder, which the agent writes to, off the import path.
_COMMAND = ["-P", "-c", f"from {__name__} import serve; serve()"]

Stop = Callable[[], object]


class Placement:
    """Runs requests, from any number of threads."""

    def __init__(self, agent: Callable[..., Any], *, isolate: bool, executor: Any) -> None:
        if executor is not None and not hasattr(executor, "submit"):
            raise InputError(f"The executor is {executor!r:.80}; give a Dask `Client` or an `Executor`.")
        self._agent, self._isolate = agent, isolate
        # Dask would otherwise give the trials of a case one shared result.
        self._executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        self._running: set[Stop] = set()
        if isolate or executor is not None:
            try:
                self._pickled: bytes = cloudpickle.dumps(agent)
            except Exception as error:
                raise InputError(
                    f"The agent cannot be sent to another process ({describe(error)}). Open connections, "
                    "locks and labs inside the function, not as outer variables that it uses."
                ) from None

    def run(self, request: Request) -> Attempt:
        if self._executor is None:
            if self._isolate:
                return _isolated(self._pickled, request, self._running)
            return attempt(self._agent, request)
        started = time.time_ns()
        future = self._executor.submit(_on_worker, self._pickled, _encode(request), self._isolate)
        self._running.add(future.cancel)
        try:
            return _decode(future.result(), type=Attempt)
        except Exception as error:  # the worker died, or could not import the agent
            return failed(request, describe(error), started)
        finally:
            self._running.discard(future.cancel)

    def stop(self) -> None:
        """End the work that is under way, where that can be done."""
        for stop in self._running.copy():
            stop()


_encode, _decode = msgspec.json.encode, msgspec.json.decode


def _on_worker(agent: bytes, encoded: bytes, isolate: bool) -> bytes:
    request = _decode(encoded, type=Request)
    return _encode(_isolated(agent, request, set()) if isolate else attempt(pickle.loads(agent), request))


def _isolated(agent: bytes, request: Request, running: set[Stop]) -> Attempt:
    """Run a case in a new process. The agent goes by pipe, as it may hold a key."""
    search_path = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)
    with (
        tempfile.TemporaryDirectory(prefix="agentlab-", ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryFile() as log,
    ):
        child = subprocess.Popen(
            [sys.executable, *_COMMAND],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": search_path},
            start_new_session=True,
        )
        assert child.stdin
        assert child.stdout
        kill = functools.partial(_kill, child)
        running.add(kill)
        started, reply, ready = time.time_ns(), None, False
        try:
            with _deadline(START_SECONDS, kill), contextlib.suppress(OSError):
                _send(child.stdin, agent)
                _send(child.stdin, _encode(request))
                ready = _receive(child.stdout) is not None
            started = time.time_ns()
            with _deadline(request.timeout and request.timeout + _GRACE_SECONDS, kill):
                reply = _receive(child.stdout)
            if reply is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_GRACE_SECONDS)  # for its own exit code
        finally:
            running.discard(kill)
            kill()
            child.wait()
            child.stdout.close()
            with contextlib.suppress(OSError):
                child.stdin.close()
        if reply is not None:
            return _decode(reply, type=Attempt)
        if request.timeout and time.time_ns() - started > request.timeout * 1e9:
            return failed(request, describe(timed_out(request)), started)
        log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
        code = child.returncode
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        when = "" if ready else " before the agent had loaded"
        said = log.read().decode(errors="replace")
        return failed(request, f"ProcessError: The process ended with {how}{when}.\n{said}".strip(), started)


@contextlib.contextmanager
def _deadline(seconds: float | None, action: Stop) -> Any:
    timer = threading.Timer(seconds or threading.TIMEOUT_MAX, action)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _kill(child: subprocess.Popen[bytes]) -> None:
    """End a case's process, and whatever it started."""
    with contextlib.suppress(OSError):
        if os.name == "posix":
            os.killpg(child.pid, signal.SIGKILL)
        else:
            child.kill()


def _send(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(8) + data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    head = pipe.read(8)
    data = pipe.read(int.from_bytes(head))
    return data if len(head) == 8 and len(data) == int.from_bytes(head) else None


def serve() -> None:
    """The program of a case's own process."""
    faulthandler.enable()
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the agent reads and prints must not touch the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    pickled, encoded = _receive(inbox) or b"", _receive(inbox) or b""
    agent, request = pickle.loads(pickled), _decode(encoded, type=Request)

    def end_with_parent() -> None:
        os.read(inbox.fileno(), 1)
        if os.name == "posix":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    _send(outbox, b"")
    _send(outbox, _encode(attempt(agent, request, Path.cwd())))
