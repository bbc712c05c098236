"""The records of a JSON or JSON-lines file, one at a time, in bounded memory."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import Any, NamedTuple

import msgspec

from agentlab.errors import InputError
from agentlab.records.payload import to_json

MAX_RECORD = 256 * 2**20
"""Bytes in one record. Lists of records, and the envelopes that hold them, may be of any size."""

WINDOW = 8 * 2**20
"""Bytes read at a time. An envelope larger than this is handed on in pieces."""

_ENVELOPE = re.compile(
    rb'"((resource|scope|instrumentation\w+)_?[sS]pans|batches|spans|traces|data|observations)"'
)
_TOKEN = re.compile(rb"[^ \t\r\n]")
_NEXT_RECORD = re.compile(rb"\n[{\[]")
_OPENING = re.compile(rb'\{\s*"\w+"')
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_skip = msgspec.json.Decoder(msgspec.Raw).decode
_LENIENT = json.JSONDecoder(strict=False)


class Record(NamedTuple):
    """One record's JSON text, or why it cannot be read. `position` is such as "line 3" or "record 12"."""

    position: str
    data: bytes
    error: str | None = None


def decode[T](decoder: Callable[[bytes], T], data: bytes) -> T:
    """Decode with msgspec, also taking what Python writes but JSON forbids: NaN and half a surrogate pair.

    Raises:
        msgspec.ValidationError: If the record has another shape than the decoder's.
        InputError: If it is not JSON.
    """
    try:
        return decoder(data)
    except msgspec.ValidationError as error:
        if "out of range" not in str(error):
            raise
    except ValueError, RecursionError:
        pass
    try:
        return decoder(to_json(_LENIENT.decode(data.decode())).encode())
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})"
        ) from None
    except RecursionError:
        raise InputError("nested too deeply") from None


def value(record: Record) -> Any:
    """A record as Python values; `InputError` if it is not JSON."""
    if record.error:
        raise InputError(record.error)
    return decode(msgspec.json.decode, record.data)


def records(stream: BufferedIOBase, whole: Callable[[bytes], bool] = lambda item: False) -> Iterator[Record]:
    """Each line of JSON lines, each item of a list, or the one document.

    Args:
        stream: The file, at its start.
        whole: Given a list's first item, says whether the list is one record instead of many.
    """
    reader = _Reader(stream)
    while token := reader.token():
        where = f"line {reader.line()}"
        try:
            if token == b"[":
                yield from reader.items(where, whole)
            elif line := reader.object_line():
                yield Record(where, line)
            else:
                yield from (Record(where, piece) for piece in reader.pieces())
        except _BrokenError as error:
            yield Record(f"line {reader.line()}", b"", str(error))
            reader.skip_to_next_record()


class _BrokenError(Exception):
    """The value at the reader's position has no end."""


class _Reader:
    def __init__(self, stream: BufferedIOBase) -> None:
        head = stream.read(4)
        encoding = json.detect_encoding(head)
        chunks: Iterator[bytes] = iter(lambda: stream.read1(WINDOW), b"")
        if encoding.startswith("utf-8"):
            self.buffer = head.removeprefix(codecs.BOM_UTF8)
        else:
            recode = codecs.getincrementaldecoder(encoding)("replace").decode
            self.buffer = recode(head).encode()
            chunks = (recode(chunk).encode() for chunk in chunks)
        self.chunks = chunks
        self.at = 0
        self.counted = 0
        self.lines = 1

    def line(self) -> int:
        # `find` jumps over a long line many times faster than `count` reads it.
        while (found := self.buffer.find(b"\n", self.counted, self.at)) >= 0:
            self.lines += 1
            self.counted = found + 1
            if self.at - found > 1 and self.buffer[found + 1] in b" \t\r\n":
                self.lines += self.buffer.count(b"\n", self.counted, self.at)
                break
        self.counted = self.at
        return self.lines

    def more(self) -> bool:
        """Drop what has been read, and at least double what is left."""
        self.line()
        parts = [self.buffer[self.at :]]
        wanted = len(parts[0])
        for chunk in self.chunks:
            parts.append(chunk)
            if (wanted := wanted - len(chunk)) <= 0:
                break
        self.buffer, self.at, self.counted = b"".join(parts), 0, 0
        return len(parts) > 1

    def token(self) -> bytes:
        """Move to the next character that is not white space and return it; empty at the end."""
        while not (found := _TOKEN.search(self.buffer, self.at)):
            self.at = len(self.buffer)
            if not self.more():
                return b""
        self.at = found.start()
        return found.group()

    def take(self, token: bytes) -> bool:
        taken = self.token() == token
        self.at += taken
        return taken

    def object_line(self) -> bytes | None:
        """The rest of the line if it looks like one whole object, which saves parsing it twice."""
        end = self.buffer.find(b"\n", self.at)
        while end < 0 and len(self.buffer) - self.at < WINDOW and self.more():
            end = self.buffer.find(b"\n", self.at)
        ending = self.buffer[max(end - 2, 0) : end + 2]
        if end < 0 or self.buffer[self.at] != ord("{") or not (b"}\n{" in ending or b"}\r\n{" in ending):
            return None
        line, self.at = self.buffer[self.at : end], end
        return line

    def skip_to_next_record(self) -> None:
        while not (found := _NEXT_RECORD.search(self.buffer, self.at)):
            self.at = max(self.at, len(self.buffer) - 1)
            if not self.more():
                self.at = len(self.buffer)
                return
        self.at = found.start() + 1

    def value(self, limit: int = MAX_RECORD) -> bytes | None:
        """The next value; None, without moving, if it is longer than the limit."""
        self.token()
        while (size := _measure(memoryview(self.buffer)[self.at :])) is None:
            if len(self.buffer) - self.at > limit:
                return None
            if not self.more():
                raise _BrokenError("not valid JSON (it is cut off)")
        self.at += size
        return self.buffer[self.at - size : self.at]

    def whole_value(self) -> bytes:
        if (found := self.value()) is None:
            raise self.too_large()
        return found

    def items(self, where: str, whole: Callable[[bytes], bool]) -> Iterator[Record]:
        held: list[bytes] = []
        for number in self.members(b"]"):
            position = f"record {number} (line {self.line()})"
            for piece in self.pieces():
                if held or (number == 1 and whole(piece)):
                    held.append(piece)
                else:
                    yield Record(position, piece)
        if held:
            yield Record(where, b"[%s]" % b",".join(held))

    def members(self, closer: bytes) -> Iterator[int]:
        """Step through a list or an object, stopping before each member."""
        self.at += 1
        number = 0
        while not self.take(closer):
            if number and not self.take(b","):
                raise _BrokenError(
                    f"not valid JSON ({'a comma is missing' if self.token() else 'it is cut off'})"
                )
            if self.token() != closer:
                number += 1
                yield number

    def pieces(self) -> Iterator[bytes]:
        """The next value, or smaller copies of a large envelope that each hold some of its list."""
        if (small := self.value(WINDOW)) is not None or self.token() != b"{":
            yield small or self.whole_value()
            return
        context: list[bytes] = []
        emptied: list[bytes] = []
        size, unsent = 0, True
        for _ in self.members(b"}"):
            key = self.whole_value().rstrip()
            if not self.take(b":"):
                raise _BrokenError("not valid JSON (a colon is missing)")
            unsent = not (_ENVELOPE.fullmatch(key) and self.token() == b"[")
            if unsent:
                context.append(key + b":" + self.whole_value())
                if (size := size + len(context[-1])) > MAX_RECORD:
                    raise self.too_large()
            else:
                opening = b"{%s" % b",".join([*context, key + b":["])
                yield from (opening + group + b"]}" for group in self.groups())
                emptied = [key + b":[]"]
        if unsent:  # what follows the list, such as a trace's scores
            yield b"{%s}" % b",".join(context + emptied)

    def too_large(self) -> InputError:
        return InputError(f"line {self.line()} is in a record of over {MAX_RECORD // 2**20} MB, the limit")

    def run_of_items(self) -> bytes | None:
        """Many items of a list at once, found by guessing that they start alike and checking the guess."""
        opening = _OPENING.match(self.buffer, self.at)
        end = self.buffer.rfind(opening[0], self.at + 1, self.at + WINDOW // 32) if opening else -1
        run = self.buffer[self.at : max(end, 0)].rstrip()[:-1]
        try:
            _skip(b"[%s]" % run)
        except ValueError, RecursionError:
            return None
        self.at += len(run)
        return run

    def groups(self) -> Iterator[bytes]:
        group: list[bytes] = []
        size = 0
        try:
            for _ in self.members(b"]"):
                run = None if group else self.run_of_items()
                for piece in [run] if run else self.pieces():
                    group.append(piece)
                    size += len(piece)
                    if run or size > WINDOW // 32:
                        yield b",".join(group)
                        group, size = [], 0
        except _BrokenError:
            yield b",".join(group)  # what came before the damage is good
            raise
        yield b",".join(group)


def _measure(view: memoryview) -> int | None:
    """The length of the value that starts the view; None if it goes on past the view's end."""
    try:
        _skip(view)
    except RecursionError:
        raise _BrokenError("nested too deeply") from None
    except ValueError as error:
        # msgspec has no call that finds a value's end, but it says where the rest begins.
        if trailing := _TRAILING.search(str(error)):
            return int(trailing[1]) - 1
        return None if "truncated" in str(error) else _measure_leniently(view)
    return len(view) if bytes(view[-1:]) not in b"0123456789" else None


def _measure_leniently(view: memoryview) -> int | None:
    size = 2**16
    while True:
        text = str(view[:size], "latin-1")  # one character a byte, so that offsets carry over
        try:
            return _LENIENT.raw_decode(text)[1]
        except json.JSONDecodeError as error:
            if not error.msg.startswith("Unterminated") and error.pos < len(text) - 12:
                raise _BrokenError(f"not valid JSON ({error.msg.removesuffix(' at')})") from None
        except (ValueError, RecursionError) as error:
            raise _BrokenError(f"not valid JSON ({error!s:.80})") from None
        if size >= len(view):
            return None
        size *= 4
