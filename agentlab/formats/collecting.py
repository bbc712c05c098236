"""Reading records into batches of a bounded size, in this process or, for large files, in a second one."""

import os
import signal
import subprocess
import sys
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from agentlab.errors import AgentlabError, InputError
from agentlab.formats import reading, sources
from agentlab.formats.batch import MALFORMED, MAX_PROBLEMS, Batch, reason
from agentlab.records.payload import to_json
from agentlab.records.span import Span

BATCH_SPANS = 40_000
BATCH_BYTES = 96 * 2**20
APART_BYTES = 100 * 2**20
"""From this size on, another process reads the files while this one stores what was read."""

_FRAME_SPANS = 256  # small frames reuse their memory
_decode_spans = msgspec.msgpack.Decoder(list[Span]).decode


class Collector:
    """Fills batches, noting each bad record and carrying on."""

    def __init__(self) -> None:
        self.batch = Batch()
        self._bytes = 0

    def _filled(self, name: str, tasks: Iterator[reading.Task]) -> Iterator[Batch]:
        """The batches that these records fill. What is left over stays in `batch`."""
        bad_in_a_row = 0
        self.batch.seen, self.batch.named = {}, {}
        for position, size, read in self._before_damage(name, tasks):
            batch = self.batch
            try:
                read(batch)
                bad_in_a_row = 0
            except MALFORMED as error:
                batch.problems.append(reason(error))
                bad_in_a_row += 1
            if batch.problems:
                for message in batch.problems:
                    batch.report(name, position, message)
                batch.problems.clear()
            if bad_in_a_row == MAX_PROBLEMS:
                batch.report(name, "", f"given up at {position}, after {MAX_PROBLEMS:,} bad records in a row")
                return
            self._bytes += size
            if len(batch.spans) >= BATCH_SPANS or self._bytes >= BATCH_BYTES:
                self.batch, self._bytes = Batch(seen=batch.seen, named=batch.named), 0
                yield batch

    def batches(self, name: str, tasks: Iterator[reading.Task]) -> Iterator[Batch]:
        """All the batches of some records."""
        yield from self._filled(name, tasks)
        yield self.batch

    def files(self, paths: Iterable[Path]) -> Iterator[Batch]:
        """All the batches of some files."""
        for path in paths:
            for name, stream in self._before_damage(str(path), self._streams(path)):
                yield from self._filled(name, reading.stream_tasks(name, stream))
        yield self.batch

    def _streams(self, path: Path) -> Iterator[Any]:
        with path.open("rb", buffering=0) as file:
            yield from sources.PackedFile(file, self._advance).contents(str(path))

    def _advance(self, size: int) -> None:
        self.batch.file_bytes += size

    def _before_damage(self, name: str, items: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from items
        except InputError as error:
            self.batch.report(name, "", str(error).removeprefix("The file").lstrip(", "))
        except sources.DAMAGED as error:
            self.batch.report(name, "", f"it cannot be read to its end ({error})")


def file_batches(paths: list[Path], size: int) -> Generator[Batch]:
    if size < APART_BYTES or (os.cpu_count() or 1) < 2 or not sys.executable:
        yield from Collector().files(paths)
        return
    # Not multiprocessing: a fork is unsafe beside Polars' threads, and a spawn runs the user's script again.
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as reader:
        assert reader.stdin
        assert reader.stdout
        try:
            with reader.stdin:
                reader.stdin.write(b"\0".join(map(os.fsencode, paths)))
            while batch := _receive(reader.stdout):
                yield batch
            if code := reader.wait():
                raise AgentlabError(f"Reading the files stopped with exit code {code}; load again to go on.")
        finally:
            reader.kill()


def _send(pipe: IO[bytes], batch: Batch) -> None:
    def frame(data: bytes) -> None:
        pipe.writelines((b"%d\n" % len(data), data))

    # JSON for the assessments, whose values may be integers too large for MessagePack.
    frame(to_json(msgspec.structs.replace(batch, spans=[], seen={}, named={})).encode())
    for at in range(0, len(batch.spans), _FRAME_SPANS):
        frame(msgspec.msgpack.encode(batch.spans[at : at + _FRAME_SPANS]))
    frame(b"")
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Batch | None:
    """The next batch; None once the reader has ended, even in the middle of one."""
    batch = None
    while (header := pipe.readline()).endswith(b"\n") and len(data := pipe.read(int(header))) == int(header):
        if batch is None:
            batch = msgspec.json.decode(data, type=Batch)
        elif data:
            batch.spans += _decode_spans(data)
        else:
            return batch
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the process that stores decides when to stop
    try:
        for full in Collector().files(
            Path(os.fsdecode(name)) for name in sys.stdin.buffer.read().split(b"\0")
        ):
            _send(sys.stdout.buffer, full)
    except BrokenPipeError:
        os._exit(1)
