import genai_prices
import pytest

import agentlab as al
from agentlab.pricing import cost_of
from tests.support.spans import make_span


@pytest.mark.parametrize(
    "model", ["gpt-4o-2024-08-06", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat"]
)
@pytest.mark.parametrize("tokens", [1000, 200_000, 200_001])
def test_costs_equal_those_of_the_price_library(model, tokens):
    span = make_span(
        "t", model=model, input_tokens=tokens, output_tokens=50, cached_tokens=900, cache_write_tokens=20
    )
    usage = genai_prices.Usage(
        input_tokens=tokens, output_tokens=50, cache_read_tokens=900, cache_write_tokens=20
    )
    listed = genai_prices.calc_price(usage, model, genai_request_timestamp=span.start_time)
    assert cost_of(span, {}) == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "our-own-model", "input_tokens": 5, "output_tokens": 5},
        {"model": "ollama/gpt-oss-20b", "input_tokens": 5, "output_tokens": 5},
        {"model": "gpt-4o", "input_tokens": 5},
        {"model": "gpt-4o"},
    ],
)
def test_an_unknown_price_or_usage_gives_no_cost(fields):
    assert cost_of(make_span("t", **fields), {}) is None


@pytest.mark.parametrize("bad", ["0.2", None, -1, float("nan"), float("inf")])
def test_a_price_that_is_not_an_amount_is_refused_and_recording_goes_on(lab, bad):
    with pytest.raises(al.InputError, match="`output` is"):
        lab.set_price("m", input=1, output=bad)
    with lab.record(), al.span("call"):
        pass
    assert lab.traces().height == 1
