"""The requests of an OTLP protobuf file, one at a time, in bounded memory."""

from collections.abc import Iterator
from typing import IO

from agentlab.errors import InputError
from agentlab.formats import jsonstream


def requests(stream: IO[bytes], *, framed: bool) -> Iterator[tuple[int, bytes]]:
    """A file as requests of a modest size, each with its offset.

    Args:
        stream: The file, at its start.
        framed: Whether each request follows its length in four bytes, as the Collector writes them.
    """
    reader = _Reader(stream)
    while first := stream.read(1):
        start = reader.offset
        reader.offset += 1
        if first == b"\n":
            yield from ((start, _field(1, piece)) for piece in reader.pieces(reader.varint(), 0))
        elif framed:
            reader.read(3)  # requests joined end to end are one request, so the length is not needed
        else:
            raise reader.damaged()


class _Reader:
    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.offset = 0

    def damaged(self) -> InputError:
        return InputError(f"it is not valid OTLP protobuf from byte {self.offset:,}")

    def read(self, size: int) -> bytes:
        if size > jsonstream.MAX_RECORD:
            raise InputError(f"byte {self.offset:,} starts a record of over {jsonstream.MAX_RECORD >> 20} MB")
        data = self.stream.read(size)
        self.offset += len(data)
        if len(data) < size:
            raise InputError(f"it is cut off at byte {self.offset:,}")
        return data

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.read(1)[0]
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise self.damaged()

    def pieces(self, size: int, depth: int) -> Iterator[bytes]:
        """A resource's spans or a scope's, cut up if large. Field 1 describes the many of field 2."""
        if size <= jsonstream.WINDOW or depth == 2:
            yield self.read(size)
            return
        end, context, group = self.offset + size, b"", bytearray()
        while self.offset < end:
            tag, length = self.varint(), self.varint()
            if tag & 7 != 2:
                raise self.damaged()
            if tag >> 3 != 2:
                body = self.read(length)
                context = _field(1, body) if tag >> 3 == 1 else context
                continue
            for piece in self.pieces(length, depth + 1):
                group += _field(2, piece)
                if len(group) > jsonstream.WINDOW // 32:
                    yield context + group
                    group.clear()
        yield context + group


def _field(number: int, body: bytes) -> bytes:
    head, size = bytearray([number << 3 | 2]), len(body)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes(head) + bytes([size]) + body
