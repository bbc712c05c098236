"""The ways in which a model call fails, and which of them are worth another try."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

lazy import openai

from agentlab.errors import ModelError
lazy from agentlab.models.reply import Reply

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum context|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count.*exceeds|range of input length",
    re.IGNORECASE,
)


class ContextError(ModelError):
    """Input that does not fit the model's context. It is never cut to fit."""


class ReplyError(ModelError):
    """A reply that arrived but cannot be used. `reply` holds it."""

    def __init__(self, message: str, reply: Reply | None = None) -> None:
        super().__init__(message)
        self.reply = reply


class BudgetError(ReplyError):
    """The token budget ran out before the model wrote any answer."""


class TransientError(ModelError):
    """A failure that may pass. `wait` is the pause in seconds that the endpoint asked for."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class RejectedError(ModelError):
    """A request that the endpoint will not take as it is."""


def explain(error: openai.APIError, timeout: float) -> ModelError:
    """Our error for one from the client library. Its text continues a sentence that names the endpoint."""
    if isinstance(error, openai.APITimeoutError):
        return TransientError(f"sent nothing for {timeout:g} s; raise `timeout=` if it is only slow")
    if isinstance(error, openai.APIConnectionError):
        return TransientError(f"could not be reached or dropped the connection ({error.__cause__ or error})")
    body = error.body
    detail = str(body.get("message") or body if isinstance(body, dict) else body or error.message)[:500]
    status = error.status_code if isinstance(error, openai.APIStatusError) else None
    if status == 413 or (status != 429 and _TOO_LONG.search(f"{error.code} {detail}")):
        return ContextError(
            f"cannot fit the input in its context; shorten it or use a larger model: {detail}"
        )
    if not isinstance(error, openai.APIStatusError):
        return TransientError(f"failed in the middle of its reply: {detail}")
    if status in (401, 403):
        return ModelError(f"refused the key ({status}); pass the `api_key=` of this endpoint: {detail}")
    if status == 404:
        return ModelError(f"was not found (404); check the name, and whether the URL needs /v1: {detail}")
    if status in (400, 422):
        return RejectedError(f"rejected the request ({status}): {detail}")
    headers = error.response.headers
    passing = error.code != "insufficient_quota" and (status in (408, 409, 429) or error.status_code >= 500)
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
        return TransientError(f"answered {status}: {detail}", _wait(headers))
    return ModelError(f"answered {status}: {detail}")


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    try:
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except ValueError:
        return None
