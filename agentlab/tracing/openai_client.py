"""Model spans from calls through the `openai` package. Requests and replies are only watched."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from types import ModuleType
from typing import Any

lazy import wrapt

from agentlab.records.payload import parse_json
from agentlab.tracing.live import LiveSpan
from agentlab.tracing.openai_replies import record_reply, reply_of_stream
from agentlab.tracing.scope import current_scope, log

_ENDPOINTS = (
    ("/chat/completions", "chat", "llm"),
    ("/completions", "completion", "llm"),
    ("/responses", "response", "llm"),
    ("/embeddings", "embeddings", "embedding"),
)


def instrument_when_imported() -> None:
    """Importing `openai` takes a second, so it is left to the program that uses it."""
    wrapt.register_post_import_hook(_instrument, "openai._base_client")


def _instrument(module: ModuleType) -> None:
    # Every helper (`parse`, `stream`, `with_raw_response`) ends in one of these two methods.
    send, send_async = module.SyncAPIClient.request, module.AsyncAPIClient.request

    @functools.wraps(send)
    def request(client: Any, cast_to: Any, options: Any, **keywords: Any) -> Any:
        with _Call(options) as call:
            return call.watch(send(client, cast_to, options, **keywords))

    @functools.wraps(send_async)
    async def request_async(client: Any, cast_to: Any, options: Any, **keywords: Any) -> Any:
        with _Call(options) as call:
            return call.watch(await send_async(client, cast_to, options, **keywords))

    module.SyncAPIClient.request, module.AsyncAPIClient.request = request, request_async


class _Call:
    """One request. A streamed one stays open until its body is read or closed."""

    def __init__(self, options: Any) -> None:
        self._live: LiveSpan | None = None
        self._body: list[bytes] = []
        self._reading = False
        scope, body = current_scope(), options.json_data
        if scope.sink is None or options.method.lower() != "post" or not isinstance(body, dict):
            return
        for path, name, kind in _ENDPOINTS:
            if str(options.url).endswith(path):
                self._live = LiveSpan(scope, name, kind, {**body, **(options.extra_json or {})})
                self._live.set_usage(model=body.get("model"))
                break

    def __enter__(self) -> _Call:
        if self._live:
            self._live.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        if self._live:
            self._live.leave()
            if error:
                self._live.end(error)

    def watch(self, result: Any) -> Any:
        if self._live is None:
            return result
        response = getattr(result, "http_response", None) or getattr(result, "response", None)
        if not hasattr(response, "iter_bytes"):
            self._end(lambda: result.to_dict(warnings=False) if hasattr(result, "to_dict") else result)
        elif response.is_stream_consumed:  # type: ignore[union-attr]
            self._end(lambda: _decoded(response.content))  # type: ignore[union-attr]
        else:
            self._tap(response)
        return result

    def _tap(self, response: Any) -> None:
        read, read_async, close, close_async = (
            response.iter_bytes,
            response.aiter_bytes,
            response.close,
            response.aclose,
        )

        def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            with self._reading_body():
                for chunk in read(*args, **kwargs):
                    self._body.append(chunk)
                    self._reading = False
                    yield chunk
                    self._reading = True

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            with self._reading_body():
                async with aclosing(read_async(*args, **kwargs)) as chunks:
                    async for chunk in chunks:
                        self._body.append(chunk)
                        self._reading = False
                        yield chunk
                        self._reading = True

        def closed() -> None:
            if not self._reading:  # else the reader is about to learn why
                self._end_stream(GeneratorExit())
            close()

        async def closed_async() -> None:
            if not self._reading:
                self._end_stream(GeneratorExit())
            await close_async()

        response.iter_bytes, response.aiter_bytes = iter_bytes, aiter_bytes
        response.close, response.aclose = closed, closed_async

    @contextmanager
    def _reading_body(self) -> Iterator[None]:
        self._reading = True
        try:
            yield
        except BaseException as error:
            self._end_stream(error)
            raise
        self._end_stream(None)

    def _end_stream(self, error: BaseException | None) -> None:
        body, self._body = b"".join(self._body), []
        complete = any(mark in body for mark in (b"data: [DONE]", b"data:[DONE]", b'"response.completed"'))
        self._end(lambda: _decoded(body), None if complete else error)

    def _end(self, reply: Callable[[], Any], error: BaseException | None = None) -> None:
        if self._live and self._live.is_open:
            try:
                record_reply(self._live, reply())
            except Exception:  # an endpoint can answer anything, and the caller must still get it
                log.debug("Could not read a model's reply.", exc_info=True)
            self._live.end(error)


def _decoded(body: bytes) -> Any:
    lines = body.splitlines()
    events = [parse_json(line[5:].decode(errors="replace")) for line in lines if line.startswith(b"data:")]
    if not events:
        return parse_json(body.decode(errors="replace")) or None
    return reply_of_stream([event for event in events if isinstance(event, dict)])
