"""An OTLP/HTTP endpoint that stores the traces sent to it."""

import gzip
import hmac
import io
import ipaddress
import os
import socket
import socketserver
import threading
import zlib
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
lazy from google.protobuf.wrappers_pb2 import StringValue
lazy from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agentlab.errors import InputError, StoreError
from agentlab.formats import jsonstream, otlp
from agentlab.formats.batch import MALFORMED, Batch, reason
from agentlab.formats.loading import Loader, counted
from agentlab.privacy import Privacy
from agentlab.store import Store
from agentlab.tracing.scope import log

MAX_BODY = 64 * 2**20
"""Bytes in a request, before and after decompression."""

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_MAX_BUSY = 4


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or {}


class Receiver:
    """A running receiver. It stops with `stop()`, at the end of a `with` block, or with the process.

    Attributes:
        endpoint: The address for `OTEL_EXPORTER_OTLP_ENDPOINT`.
        url: The address of the traces themselves, for an exporter's `endpoint=`.
        spans: How many it has acknowledged, counting any that were sent twice.
        rejected: How many were not valid. Senders are told, but most exporters do not pass it on.
    """

    def __init__(
        self, store: Store, host: str, port: int, token: str | None, privacy: Privacy | None
    ) -> None:
        store.check_writable()
        if token is not None and not (token.strip() and token.isascii()):
            raise InputError(
                "The token is empty or not ASCII; give a long random one, as `secrets.token_hex()`."
            )
        if token is None and not _is_loopback(host):
            raise InputError(f"The host {host!r} is open to other machines; give `token=` to listen there.")
        self.store, self.token, self.privacy = store, token, privacy
        self.spans = self.rejected = 0
        self.slots = threading.Semaphore(_MAX_BUSY)
        self._writing = threading.Lock()
        try:
            self._server = _Server(host, port, self)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on {host}:{port} ({error}); give another port, or 0 for any."
            ) from None
        self.port: int = self._server.server_address[1]
        self.endpoint = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        self.url = f"{self.endpoint}/v1/traces"
        self.running = True
        threading.Thread(
            target=self._server.serve_forever, args=(0.05,), name="agentlab-otlp", daemon=True
        ).start()

    def accept(self, batch: Batch) -> None:
        """Store a request's spans durably."""
        with self._writing:
            if not self.running:
                raise StoreError("The receiver has stopped.")
            loader = Loader(self.store, self.privacy, bulk=False)
            loader.save(batch)
            self.spans += loader.finish().spans
            if batch.problems and not self.rejected:
                log.warning("agentlab rejected a received span, and may reject more: %s", batch.problems[0])
            self.rejected += len(batch.problems)

    def stop(self) -> None:
        with self._writing:
            was_running, self.running = self.running, False
        if was_running:
            self._server.shutdown()
            self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        state = f"Receiving OTLP at {self.url}" if self.running else "Stopped"
        rejected = f", {self.rejected:,} rejected" if self.rejected else ""
        return f"{state}; {counted(self.spans, 'span')} received{rejected}."


_running: list[Receiver] = []


def receive(
    store: Store, host: str, port: int, token: str | None, privacy: Privacy | None = None
) -> Receiver:
    """Start a receiver. It replaces this lab's own on the same port, so that a cell can be run again."""
    for earlier in _running:
        if (earlier.store.path, earlier.port) == (store.path, port):
            earlier.stop()
    receiver = Receiver(store, host, port, token, privacy)
    _running[:] = [other for other in _running if other.running] + [receiver]
    return receiver


def serve(store: Store, host: str = "127.0.0.1", port: int = 4318, token: str | None = None) -> None:
    """Receive until interrupted."""
    with receive(store, host, port, token) as receiver, suppress(KeyboardInterrupt):
        print(f"Receiving OTLP at {receiver.url} into {store.path}. Press Ctrl+C to stop.", flush=True)
        while not threading.Event().wait(1):  # an endless wait cannot be interrupted on Windows
            pass
    print(receiver)


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"  # on Windows it would let two servers share a port
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host: str, port: int, receiver: Receiver) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.receiver = receiver
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A connection to the OTLP receiver failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 30
    disable_nagle_algorithm = True
    server: _Server

    def do_POST(self) -> None:
        self.is_json = self.headers.get_content_type() != _PROTOBUF
        try:
            self._check()
            with self.server.receiver.slots:  # which bounds the memory that bodies take
                batch = self._parse(self._decompress(self._body()))
                self._store(batch)
        except _RefusedError as refusal:
            self._refuse(refusal)
            return
        message = "; ".join(batch.problems[:5])
        if self.is_json:
            partial = {"partialSuccess": {"rejectedSpans": str(len(batch.problems)), "errorMessage": message}}
            self._send(HTTPStatus.OK, msgspec.json.encode(partial if message else {}), {})
            return
        reply = ExportTraceServiceResponse()
        if message:
            reply.partial_success.rejected_spans = len(batch.problems)
            reply.partial_success.error_message = message
        self._send(HTTPStatus.OK, reply.SerializeToString(), {})

    do_GET = do_PUT = do_DELETE = do_PATCH = do_OPTIONS = do_POST  # noqa: N815

    def _check(self) -> None:
        token = self.server.receiver.token
        if token is not None:
            scheme, _, given = self.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
                message = "Send the header `Authorization: Bearer <token>`."
                raise _RefusedError(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})
        elif not _is_loopback(urlsplit(f"//{self.headers.get('Host', 'localhost')}").hostname):
            # A web page can point its own name at this machine.
            raise _RefusedError(HTTPStatus.FORBIDDEN, "Without a token, use the name localhost or 127.0.0.1.")
        if urlsplit(self.path).path != "/v1/traces":
            raise _RefusedError(HTTPStatus.NOT_FOUND, "Only /v1/traces is served.")
        if self.command != "POST":
            raise _RefusedError(HTTPStatus.METHOD_NOT_ALLOWED, "Use POST.", {"Allow": "POST"})
        if self.headers.get_content_type() not in (_JSON, _PROTOBUF):
            raise _RefusedError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {_PROTOBUF} or {_JSON}.")

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(self.headers.get("Content-Length", "0"), 10, 0)
        body = bytearray()
        while chunk := self._read(self.rfile.readline(1024).split(b";")[0], 16, len(body)):
            body += chunk
            self.rfile.readline(2)
        while self.rfile.readline(1024).strip():  # trailers
            pass
        return bytes(body)

    def _read(self, length: str | bytes, base: int, held: int) -> bytes:
        try:
            size = int(length, base)
        except ValueError:
            size = -1
        _check_size(held + size)
        if size < 0 or len(data := self.rfile.read(size)) < size:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, "The body does not have the length that it states.")
        return data

    def _decompress(self, body: bytes) -> bytes:
        encoding = self.headers.get("Content-Encoding", "identity").strip().lower()
        if encoding in ("identity", "none", ""):
            return body
        if encoding not in ("gzip", "deflate"):
            raise _RefusedError(
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Compress with gzip or deflate, or not at all."
            )
        try:
            if encoding == "gzip":
                plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY + 1)
            else:
                inflater = zlib.decompressobj()
                plain = inflater.decompress(body, MAX_BODY + 1)
                if not inflater.eof and len(plain) <= MAX_BODY:
                    raise EOFError("it is cut off")
        except (zlib.error, OSError, EOFError) as error:
            raise _RefusedError(
                HTTPStatus.BAD_REQUEST, f"The body is not valid {encoding}: {error}."
            ) from None
        _check_size(len(plain))
        return plain

    def _parse(self, body: bytes) -> Batch:
        batch = Batch()
        try:
            if not self.is_json:
                otlp.read_proto(body, batch)
                return batch
            try:
                otlp.read_json(body, batch)
            except msgspec.ValidationError:
                request = jsonstream.decode(msgspec.json.decode, body)
                if request != {} and otlp.KEYS.isdisjoint(request):
                    raise InputError("it has no `resourceSpans`") from None
                otlp.read_leniently(request, batch)
        except MALFORMED as error:
            raise _RefusedError(
                HTTPStatus.BAD_REQUEST, f"The request cannot be read: {reason(error)}."
            ) from None
        return batch

    def _store(self, batch: Batch) -> None:
        try:
            self.server.receiver.accept(batch)
        except InputError as error:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from None
        except (StoreError, OSError) as error:
            log.warning("agentlab could not store received spans, and asked for them again: %s", error)
            message = "The spans could not be stored; send them again."
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, message, {"Retry-After": "1"}) from None

    def _refuse(self, refusal: _RefusedError) -> None:
        # A google.rpc.Status with its message alone, which is field 2 where a StringValue has field 1.
        status = b"\x12" + StringValue(value=str(refusal)).SerializeToString()[1:]
        body = msgspec.json.encode({"message": str(refusal)}) if self.is_json else status
        self._send(refusal.status, body, {**refusal.headers, "Connection": "close"})
        # Closing on a client that is still sending would reset the connection before it reads the reply.
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(1)
        for _ in range(4 * MAX_BODY >> 16):
            if not self.connection.recv(2**16):
                break

    def _send(self, status: HTTPStatus, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        described = {"Content-Type": _JSON if self.is_json else _PROTOBUF, "Content-Length": str(len(body))}
        for name, value in (described | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *message: Any, **options: Any) -> None:
        """Requests are not logged: the lines would land in a notebook's cell."""


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        message = f"The request has over {MAX_BODY >> 20} MiB; send smaller batches."
        raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
