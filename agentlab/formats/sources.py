"""Finding files, and opening them whatever they are packed in."""

import bz2
import glob
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

lazy import pyarrow as pa

from agentlab.errors import InputError, NotFoundError

MAX_RATIO = 500
"""How many times larger than its file packed data may be, once it is past `FREE_BYTES`."""
FREE_BYTES = 128 * 2**20

DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, RuntimeError)
"""What reading a damaged or encrypted file raises."""

_SUFFIXES = (
    *(".json", ".jsonl", ".ndjson", ".pb", ".binpb", ".otlp", ".parquet", ".csv", ".tsv", ".xlsx"),
    *(".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip", ".tar"),
)
_MAX_LAYERS = 3


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    """A file, the data files under a folder, or those that match a pattern."""
    path = Path(source).expanduser()
    if (path / "catalog.sqlite").is_file():
        raise InputError(f"{path} is a lab; copy it into this one with `lab.merge`.")
    if path.is_dir() and str(source):
        found = list(_walk(path))
        if not found:
            raise NotFoundError(f"The folder {path} has no file ending in {', '.join(_SUFFIXES)}.")
        return found
    if path.exists() and not path.is_dir():
        return [path]
    matches = map(Path, sorted(glob.glob(str(path), recursive=True)) if str(source) else ())  # noqa: PTH207
    found = [file for match in matches for file in (_walk(match) if match.is_dir() else [match])]
    if not found:
        raise NotFoundError(
            f"No file or folder matches {str(source)!r:.200}; the current folder is {Path.cwd()}."
        )
    return list(dict.fromkeys(found))


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        is_lab = "catalog.sqlite" in names
        folders[:] = sorted(n for n in folders if not n.startswith(".") and not (is_lab and n == "segments"))
        yield from (Path(folder, name) for name in sorted(names) if _is_data(name))


def _is_data(name: str) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) and part != "." for part in name.split("/"))
    return name.lower().endswith(_SUFFIXES) and not hidden


def _zstd(stream: IO[bytes]) -> Any:
    return pa.CompressedInputStream(stream, "zstd")


_CODECS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": _zstd,
}


class PackedFile(io.RawIOBase):
    """A file on disk that keeps count of what is read from it and of what that unpacks to."""

    def __init__(self, file: IO[bytes], advance: Callable[[int], object]) -> None:
        self._file, self._advance = file, advance
        self._packed = 0
        self._unpacked = [0] * _MAX_LAYERS

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self._packed += size
        self._advance(size)
        return size

    def unpacked(self, layer: int, size: int) -> None:
        self._unpacked[layer] += size
        if self._unpacked[layer] >= max(FREE_BYTES, MAX_RATIO * self._packed):
            raise InputError(
                f"it unpacks to over {MAX_RATIO} times its size, the limit; if you trust it, unpack it first"
            )

    def contents(self, name: str) -> Iterator[tuple[str, io.BufferedReader]]:
        """The plain streams inside the file, each with a name for messages."""
        return self._unpack(name, io.BufferedReader(self, 2**14), 0)

    def _unpack(
        self, name: str, stream: io.BufferedReader, layer: int
    ) -> Iterator[tuple[str, io.BufferedReader]]:
        head = stream.peek(512)
        codec = next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)
        is_zip, is_tar = head.startswith(b"PK\x03\x04"), head[257:262] == b"ustar"
        if not (codec or is_zip or is_tar):
            yield name, stream
            return
        if layer == _MAX_LAYERS:
            raise InputError(f"it is packed more than {_MAX_LAYERS} times over; unpack it first")

        def inside(inner_name: str, inner: Any) -> Iterator[tuple[str, io.BufferedReader]]:
            # The buffer is filled before any of it is used, so a bomb is refused with nothing loaded.
            counted = _Unpacked(inner, lambda size: self.unpacked(layer, size))
            return self._unpack(inner_name, io.BufferedReader(counted, FREE_BYTES), layer + 1)

        if codec:
            yield from inside(name, codec(stream))
        elif is_tar:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    if member.isfile() and _is_data(member.name):
                        yield from inside(f"{name}/{member.name}", archive.extractfile(member))
        else:
            stream = seekable(stream)
            with zipfile.ZipFile(stream) as bundle:
                if "[Content_Types].xml" in bundle.namelist():  # a workbook
                    stream.seek(0)
                    yield name, stream
                    return
                for entry in filter(_is_data, bundle.namelist()):
                    yield from inside(f"{name}/{entry}", bundle.open(entry))


class _Unpacked(io.RawIOBase):
    def __init__(self, stream: Any, note: Callable[[int], None]) -> None:
        self._stream, self._note = stream, note
        self._damage: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        read = getattr(self._stream, "read1", self._stream.read)
        size = 0
        try:
            while not self._damage and size < len(buffer) and (data := read(min(2**16, len(buffer) - size))):
                buffer[size : size + len(data)] = data
                size += len(data)
                self._note(len(data))
        except DAMAGED as error:
            self._damage = error  # raised once what came before it has been used
        if self._damage and not size:
            raise self._damage
        return size


def read_whole(stream: IO[bytes], limit: int) -> bytes:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"it has over {limit // 2**20} MB, which is the limit for such a file; split it")
    return data


def seekable(stream: io.BufferedReader) -> io.BufferedReader:
    """Zip and Parquet files are read from their end, which inside another archive means from memory."""
    return stream if stream.seekable() else io.BufferedReader(io.BytesIO(read_whole(stream, 2**30)))
