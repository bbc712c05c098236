"""A chat model behind an OpenAI-compatible endpoint."""

import hashlib
import itertools
import json
import os
import random
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

lazy import openai

from agentlab.errors import InputError, ModelError
from agentlab.models import parameters
from agentlab.models.cache import ReplyCache
from agentlab.models.endpoint import endpoint_at
from agentlab.models.failures import BudgetError, RejectedError, ReplyError, TransientError, explain
from agentlab.models.reply import Delta, Reply
from agentlab.models.wire import Reader
from agentlab.records.payload import from_json, to_json
lazy from agentlab.models.local import LocalModel

Messages = str | Sequence[Mapping[str, Any]]
"""Chat messages in OpenAI's form, or the text of a single user message."""

FIRST_PAUSE = 0.5
"""Seconds before the first retry. Each later pause is twice as long."""
LONGEST_PAUSE = 120.0


class Model:
    """A chat model. One instance serves any number of threads.

    Args:
        name: The model's name at the endpoint.
        base_url: Defaults to `OPENAI_BASE_URL`, then to OpenAI.
        api_key: Defaults to `OPENAI_API_KEY`, but only at the default URL.
        temperature: For calls that name none. The endpoint's own default applies otherwise.
        max_tokens: For calls that name none.
        concurrency: Calls at once to this URL, from all models in this process together; at first 16.
        timeout: Seconds that the endpoint may stay silent.
        retries: Further tries after a timeout, a dropped connection, a 429, a 5xx or a garbled reply.
        options: More fields for each request, such as `{"reasoning_effort": "low"}`.

    Attributes:
        adaptations: The parameters that the endpoint refused, and what is done about each.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        concurrency: int | None = None,
        timeout: float = 120,
        retries: int = 4,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(
                f"The model name is {name!r}; give its name at the endpoint, or use Model.local()."
            )
        if concurrency is not None and concurrency < 1:
            raise InputError(f"concurrency is {concurrency}; give 1 or more.")
        default_url = (os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1").rstrip("/")
        self.name = name
        self.base_url = _check_url(base_url or default_url)
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.timeout = timeout
        self.retries = retries
        self.options = dict(options or {})
        self.adaptations: dict[str, str] = {}
        self._at_default_url = self.base_url == default_url
        if api_key is None and self._at_default_url:
            api_key = os.environ.get("OPENAI_API_KEY")
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                "The API key holds a line break or a character that is not ASCII; copy it again."
            )
        if not self._key and urlsplit(self.base_url).hostname == "api.openai.com":
            raise InputError(
                f"No key for {self.base_url}; set OPENAI_API_KEY, pass api_key= or another base_url=, "
                "or use Model.local()."
            )
        self._concurrency = concurrency
        self._connect()

    @staticmethod
    def local(
        source: str | os.PathLike[str] | None = None,
        *,
        context: int = 8192,
        temperature: float = 0,
        max_tokens: int = 512,
    ) -> Model:
        """A model that runs on this machine, with no key or account. Needs the `local` extra.

        Args:
            source: A GGUF file, or a Hugging Face repository that holds one (`owner/name`, or
                `owner/name:Q8_0` to choose among its files). The default is SmolLM2-1.7B-Instruct.
            context: Tokens of input and output together.
            temperature: For calls that name none.
            max_tokens: For calls that name none.
        """
        return LocalModel(source, context=context, temperature=temperature, max_tokens=max_tokens)

    @property
    def concurrency(self) -> int:
        return endpoint_at(self.base_url).limit

    @property
    def identity(self) -> dict[str, Any]:
        """What decides this model's replies, for versions and cache keys. It holds no secret."""
        settings = {"temperature": self.temperature, "max_tokens": self.max_tokens, **self.options}
        return {"name": self.name, "base_url": self.base_url} | _given(settings)

    def chat(
        self,
        messages: Messages,
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        schema: dict[str, Any] | None = None,
        logprobs: int = 0,
        max_tokens: int | None = None,
        temperature: float | None = None,
        cache: ReplyCache | None = None,
    ) -> Reply:
        """Ask, and wait for the whole reply.

        Args:
            messages: The conversation so far.
            tools: Tools in OpenAI's form.
            schema: A JSON schema for the reply; read it with `reply.json()`.
            logprobs: How many alternatives to report for each token.
            max_tokens: The budget for the reply, reasoning included.
            temperature: Left out if the endpoint refuses it.
            cache: Where to look first and keep the reply, unless it is empty or broken JSON.

        Raises:
            ContextError: If the input is too long.
            BudgetError: If the budget ran out before any answer was written.
            ModelError: If the call failed for good in any other way.
        """
        request = self._request(messages, tools, max_tokens, temperature)
        if schema is not None:
            request["response_format"] = parameters.json_format(schema)
        if logprobs:
            request |= {"logprobs": True, "top_logprobs": int(logprobs)}
        key = hashlib.sha256(to_json([self.identity, request]).encode()).hexdigest() if cache else ""
        if cache and (held := cache.get(key)):
            return held
        (last,) = self._call(request)
        assert last.reply is not None
        if cache and _usable(last.reply, schema is not None):
            cache.put(key, last.reply)
        return last.reply

    def stream(
        self,
        messages: Messages,
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Generator[Delta]:
        """Yield the reply as it is written. A break after the first piece raises `ModelError`."""
        request = self._request(messages, tools, max_tokens, temperature)
        return self._call(request | {"stream": True, "stream_options": {"include_usage": True}})

    def _request(
        self,
        messages: Messages,
        tools: Sequence[Mapping[str, Any]],
        max_tokens: int | None,
        temperature: float | None,
    ) -> dict[str, Any]:
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        plain = from_json(to_json(messages))  # also mends text that UTF-8 cannot encode
        if not (
            plain and isinstance(plain, list) and all(isinstance(m, dict) and "role" in m for m in plain)
        ):
            raise InputError(
                f"The messages are {messages!r:.100}; give text, or dicts with role and content."
            )
        settings = {
            "tools": from_json(to_json(list(tools))) or None,
            "temperature": self.temperature if temperature is None else temperature,
            "max_tokens": max_tokens or self.max_tokens,
        }
        return {"model": self.name, "messages": plain} | self.options | _given(settings)

    def _call(self, request: dict[str, Any]) -> Generator[Delta]:
        """Send a request until it succeeds, adapting refused parameters and waiting out passing failures."""
        changes = dict(self.adaptations)
        failures = itertools.count(1)
        started = False
        while True:
            sent = parameters.adapt(request, changes)
            try:
                with endpoint_at(self.base_url).slot(), closing(self._send(sent)) as deltas:
                    for delta in deltas:
                        started = True
                        self.adaptations |= changes
                        yield delta
                return
            except RejectedError as error:
                if not (change := parameters.remedy(sent, str(error))):
                    raise ModelError(self._say(error)) from None
                changes |= change
            except TransientError as error:
                tries = next(failures)
                if started or tries > self.retries or (error.wait or 0) > LONGEST_PAUSE:
                    raise ModelError(self._say(error) + (f" (tried {tries} times)" * (tries > 1))) from None
                backoff = min(FIRST_PAUSE * 2 ** (tries - 1), LONGEST_PAUSE) * random.uniform(0.75, 1)
                time.sleep(backoff if error.wait is None else error.wait)
            except ModelError as error:
                error.args = (self._say(error),)
                raise

    def _send(self, request: dict[str, Any]) -> Generator[Delta]:
        reader = Reader(request["messages"])
        named = {name: request[name] for name in ("model", "stream") if name in request}
        try:
            # The request is plain JSON already. As arguments, the library would walk all of it again.
            response = self._client().chat.completions.create(**named, messages=[], extra_body=request)
            if request.get("stream"):
                with response:
                    for chunk in response:
                        if (delta := reader.read(chunk)).text or delta.reasoning:
                            yield delta
            else:
                reader.read(response)
        except openai.APIError as error:
            failure = explain(error, self.timeout)
            if isinstance(failure, TransientError) and failure.wait and failure.wait <= LONGEST_PAUSE:
                endpoint_at(self.base_url).pause(failure.wait)
            raise failure from None
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise TransientError(f"sent a reply that is not JSON ({error})") from None
        reply = reader.finish()
        if reply.finish_reason == "content_filter":
            raise ReplyError("withheld its reply, or the rest of it, by a content filter", reply)
        # A call cut off before its arguments would read as one that has none.
        said = reply.tool_calls[-1].arguments if reply.tool_calls else reply.text
        if reply.finish_reason == "length" and not said.strip():
            raise BudgetError("used up its token budget before it answered; raise `max_tokens`", reply)
        yield Delta(reply=reply)

    def _connect(self) -> None:
        self._clients: dict[int, openai.OpenAI] = {}
        if self._concurrency:
            endpoint_at(self.base_url).limit = self._concurrency

    def _client(self) -> openai.OpenAI:
        if os.getpid() not in self._clients:
            # The client adds headers from OPENAI_* variables, which are meant for the default URL alone.
            custom = [
                line.partition(":")[0].strip()
                for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            ]
            foreign = [] if self._at_default_url else ["OpenAI-Organization", "OpenAI-Project", *custom]
            key = self._key or "none"
            headers: dict[str, Any] = {
                name: openai.omit for name in foreign if name.lower() not in ("", "authorization")
            }
            self._clients[os.getpid()] = openai.OpenAI(
                base_url=self.base_url,
                api_key=key,
                default_headers=headers | {"Authorization": f"Bearer {key}"},
                timeout=openai.Timeout(self.timeout, connect=min(self.timeout, 10)),
                max_retries=0,
                http_client=endpoint_at(self.base_url).http,
            )
        return self._clients[os.getpid()]

    def _say(self, error: ModelError) -> str:
        return f"The model {self.name!r} at {self.base_url} {error}"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_clients": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._connect()

    def __repr__(self) -> str:
        return f"Model({self.name!r}, base_url={self.base_url!r})"


def _check_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.username or parts.password or parts.query:
        raise InputError(
            "base_url holds a password or a query, and URLs are stored; pass secrets as api_key=."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(f"base_url is {url!r}; give a URL such as 'http://localhost:11434/v1'.")
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _usable(reply: Reply, structured: bool) -> bool:
    if structured:
        try:
            reply.json()
        except ReplyError:
            return False
    return bool(reply.text.strip() or reply.tool_calls)
