"""Reads chat completions, whole or chunk by chunk, into a `Reply`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from agentlab.models.failures import ContextError, TransientError
from agentlab.models.reply import Delta, Reply, Token, ToolCall
from agentlab.records.payload import clean_text, to_text

_OPEN, _CLOSE = "<think>", "</think>"
# How some endpoints end a reply that broke off after its status of 200.
_BROKEN = ("error", "insufficient_system_resource", "abort")
# Each is at least one token: a word or a number, or three Chinese, Japanese or Korean characters.
_TOKEN = re.compile(r"[^\W\u2e80-\ud7af]+|[\u2e80-\ud7af]{3}")


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: Any = None


class _Call(msgspec.Struct):
    function: _Function | None = None
    index: int | None = None
    id: str | None = None
    extra_content: Any = None


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Call] | None = None


class _Logprob(msgspec.Struct):
    token: str
    logprob: float | None = None
    top_logprobs: list[_Logprob] | None = None


class _Logprobs(msgspec.Struct):
    content: list[_Logprob] | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    delta: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _InputDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _InputDetails | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    model: str | None = None
    system_fingerprint: Any = None
    error: Any = None


class Reader:
    """Collects one reply. A whole completion is read as a stream of one chunk."""

    def __init__(self, messages: Sequence[Mapping[str, Any]]) -> None:
        self._messages = messages
        self._from_ollama = False
        self._reply = Reply()
        self._calls: dict[int | None, ToolCall] = {}
        self._complete = False
        self._held = ""
        # None until the first characters show whether the text opens with a block of reasoning.
        self._thinking: bool | None = None

    def read(self, response: Any) -> Delta:
        """Take a completion or a chunk from the client library, and return what it adds."""
        data = response.to_dict(warnings=False) if hasattr(response, "to_dict") else response
        try:
            completion = msgspec.convert(data, _Completion)
        except msgspec.ValidationError as error:
            raise TransientError(f"sent something other than a chat reply ({error}): {data!r:.200}") from None
        if completion.error:
            raise TransientError(f"reported an error: {to_text(completion.error):.500}")
        reply = self._reply
        reply.model = completion.model or reply.model
        self._from_ollama |= completion.system_fingerprint == "fp_ollama"
        if (usage := completion.usage) and (usage.prompt_tokens or usage.completion_tokens):  # 0 is uncounted
            details = usage.prompt_tokens_details or _InputDetails()
            reply.input_tokens, reply.output_tokens = usage.prompt_tokens, usage.completion_tokens
            reply.cached_tokens, reply.cache_write_tokens = details.cached_tokens, details.cache_write_tokens
        if not completion.choices:
            return Delta()
        choice = completion.choices[0]
        if choice.finish_reason in _BROKEN:
            raise TransientError(f"broke off its reply, with the reason {choice.finish_reason!r}")
        reply.finish_reason = choice.finish_reason or reply.finish_reason
        self._complete |= bool(choice.message or choice.finish_reason)
        if choice.logprobs and choice.logprobs.content:
            reply.logprobs = reply.logprobs or []
            reply.logprobs += map(_token, choice.logprobs.content)
        message = choice.message or choice.delta or _Message()
        for position, call in enumerate(message.tool_calls or []):
            self._add_call(call, position if choice.message else call.index)
        content = message.content or message.refusal or ""
        if isinstance(content, list):
            content = "".join(str(part.get("text", "")) for part in content)
        text, reasoning = self._split(content)
        delta = Delta(
            clean_text(text), clean_text(message.reasoning_content or message.reasoning or reasoning)
        )
        reply.returns_reasoning |= bool(message.reasoning_content)
        reply.text += delta.text
        reply.reasoning += delta.reasoning
        return delta

    def finish(self) -> Reply:
        if not self._complete:
            raise TransientError("ended without a complete reply")
        if self._from_ollama and (read := self._reply.input_tokens):
            self._check_all_read(read)
        return self._reply

    def _check_all_read(self, read: int) -> None:
        """Ollama drops what does not fit, and says nothing. Others may leave cached tokens uncounted."""
        # A chat template may leave out the reasoning in earlier answers.
        given = (each.get("content") for each in self._messages if each["role"] != "assistant")
        if read < (least := sum(len(_TOKEN.findall(text)) for text in given if isinstance(text, str))):
            raise ContextError(
                f"cannot fit the input in its context; it read {read:,} tokens of at least {least:,}. "
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            )

    def _add_call(self, part: _Call, index: int | None) -> None:
        call = self._calls.get(index)
        # Some endpoints number no call, or all alike. A new call then shows by its name and a new id.
        if call is None or (part.function and part.function.name and part.id and part.id != call.id):
            call = self._calls[index] = ToolCall(part.id or f"call_{os.urandom(8).hex()}", "", "")
            self._reply.tool_calls.append(call)
        self._calls[None] = call  # a piece with no number belongs to the latest call
        call.extra_content = part.extra_content or call.extra_content
        if part.function:
            call.name = part.function.name or call.name
            call.arguments += "" if part.function.arguments is None else to_text(part.function.arguments)

    def _split(self, content: str) -> tuple[str, str]:
        """Separate the answer from the `<think>` block that some models write in front of it."""
        if self._thinking is False:
            return content, ""
        content, self._held = self._held + content, ""
        if self._thinking is None:
            start = content.lstrip()
            if _OPEN.startswith(start) and not self._complete:
                self._held = content
                return "", ""
            self._thinking = start.startswith(_OPEN)
            if not self._thinking:
                return content, ""
            content = start.removeprefix(_OPEN)
        reasoning, closed, text = content.partition(_CLOSE)
        if closed and (text.strip() or self._complete):
            self._thinking = False
            return text.lstrip(), reasoning
        # The closing tag may be split between chunks, and the blank lines after it are not answer.
        cut = len(reasoning) if closed or self._complete else max(0, len(content) - len(_CLOSE))
        self._held = content[cut:]
        return "", content[:cut]


def _token(entry: _Logprob) -> Token:
    def value(logprob: float | None) -> float:
        return -9999.0 if logprob is None else max(logprob, -9999.0)  # the API's stand-in for minus infinity

    top = {clean_text(other.token): value(other.logprob) for other in reversed(entry.top_logprobs or [])}
    return Token(clean_text(entry.token), value(entry.logprob), top)
