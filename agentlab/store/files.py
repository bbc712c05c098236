"""Files named by the SHA-256 of their content: inline media, datasets and what runs produce."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentlab.errors import NotFoundError, StoreError
from agentlab.records.payload import to_json
from agentlab.store.catalog import Catalog

DIGEST = re.compile(r"[0-9a-f]{64}")
MEDIA = re.compile(r"agentlab-media:([\w.+/-]*);([0-9a-f]{64})")
BARE_MEDIA = 32_768
"""Length from which a string of base64 with no `data:` prefix is taken for media."""

_DATA_URI = re.compile(r"data:([\w.+/-]{1,100})(?:;[\w=.-]{1,100}){0,5};base64,[A-Za-z0-9+/]{1024,}={0,2}")
_BASE64 = re.compile(r"(?=.{0,4000}[+/])(?=.{0,4000}\d)[A-Za-z0-9+/]+={0,2}")


def write_durably(path: Path, write: Callable[[Any], object]) -> None:
    """Write a file so that, whatever interrupts, its name holds all of it or does not exist."""
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        path.parent.mkdir(exist_ok=True)  # an archive or a copy may have dropped an empty folder
        with draft.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        if os.name == "posix":
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error}.") from error
    finally:
        draft.unlink(missing_ok=True)


class Files:
    """The same content is stored once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.folder = catalog.path / "files"

    def put(self, data: bytes) -> str:
        self._catalog.check_writable()
        digest = hashlib.sha256(data).hexdigest()
        if not (self.folder / digest).exists():
            write_durably(self.folder / digest, lambda file: file.write(data))
        return digest

    def get(self, digest: str) -> bytes:
        if not DIGEST.fullmatch(digest) or not (self.folder / digest).is_file():
            raise NotFoundError(f"The lab at {self._catalog.path} has no file {digest!r}.")
        return (self.folder / digest).read_bytes()

    def extract(self, text: str) -> str:
        """Move base64 media out of a string, leaving references."""
        if len(text) >= BARE_MEDIA and _BASE64.fullmatch(text):
            return self._reference("", text)
        return _DATA_URI.sub(lambda found: self._reference(found[1], found[0]), text)

    def media(self, reference: str) -> str:
        """The data URI or base64 text that a reference stands for."""
        return self.get(reference.rpartition(";")[2]).decode(errors="replace")

    def restore(self, json_text: str) -> str:
        """A payload with its media put back. A reference to another lab's file stays as it is."""

        def original(found: re.Match[str]) -> str:
            return to_json(self.media(found[0]))[1:-1] if (self.folder / found[2]).exists() else found[0]

        return MEDIA.sub(original, json_text)

    def _reference(self, mime: str, text: str) -> str:
        return f"agentlab-media:{mime};{self.put(text.encode())}"
