"""The cost of a model call in US dollars, from the user's prices and the `genai-prices` table."""

import math
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import msgspec
lazy from genai_prices.data_snapshot import get_snapshot

from agentlab.errors import InputError
from agentlab.records.span import Span, utc

_QUARTER_HOUR_NS = 900 * 10**9  # listed prices change by date and by time of day, never more finely


class Price(msgspec.Struct, frozen=True):
    """Dollars per million tokens. Cache reads and writes cost the same as other input unless given."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    per_call: float = 0.0


def own_price(given: Any, produced: Any, read: Any, written: Any) -> Price:
    """A price from a user. One that could not be read back would stop every later write."""
    rates = (given, produced, read, written)
    for name, rate in zip(Price.__struct_fields__, rates, strict=False):
        absent = rate is None and name.startswith("cache")
        if not (absent or (isinstance(rate, Real | Decimal) and 0 <= float(rate) < math.inf)):
            raise InputError(f"`{name}` is {rate!r:.60}; give US dollars per million tokens, such as 0.15.")
    read, written = (None if rate is None else float(rate) for rate in (read, written))
    return Price(float(given), float(produced), read, written)


def cost_of(span: Span, own_prices: Mapping[str, Price]) -> float | None:
    """The span's cost, or None when its model or its usage is unknown."""
    if span.model is None or span.input_tokens is None:
        return None
    price = own_prices.get(span.model) or _listed_price(span.model, span.start_ns, span.input_tokens)
    if price is None or (span.output_tokens is None and price.output):
        return None
    read, written = span.cached_tokens or 0, span.cache_write_tokens or 0
    per_million = (
        max(span.input_tokens - read - written, 0) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + (span.output_tokens or 0) * price.output
    )
    return per_million / 1e6 + price.per_call


def _listed_price(model: str, time_ns: int, input_tokens: int) -> Price | None:
    for threshold, price in _tiers(model, time_ns // _QUARTER_HOUR_NS):
        if input_tokens > threshold:
            return price
    return None


@lru_cache(maxsize=4096)
def _tiers(model: str, quarter_hour: int) -> list[tuple[int, Price]]:
    """A model's prices, each with the input size above which it applies, largest first."""
    # The library's own calculation takes 150 µs a call, longer than loading a whole trace.
    listed = _listing(model)
    if listed is None:
        return []
    prices = listed.get_prices(utc(quarter_hour * _QUARTER_HOUR_NS))
    rates = [prices.input_mtok, prices.output_mtok, prices.cache_read_mtok, prices.cache_write_mtok]
    if rates[0] is None:
        return []
    thresholds = {-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
    tiers = []
    for threshold in sorted(thresholds, reverse=True):
        given, produced, read, written = (_rate_above(rate, threshold) for rate in rates)
        per_call = float(prices.requests_kcount or 0) / 1000
        tiers.append((threshold, Price(given or 0.0, produced or 0.0, read, written, per_call)))
    return tiers


def _rate_above(rate: Any, threshold: int) -> float | None:
    if not hasattr(rate, "tiers"):
        return None if rate is None else float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= threshold), rate.base))


@lru_cache(maxsize=1024)
def _listing(model: str) -> Any:
    provider, _, name = model.rpartition("/")
    try:
        return get_snapshot().find_provider_model(name, None, provider or None, None)[1]
    except LookupError:
        return None
