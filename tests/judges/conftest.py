import pytest

import agentlab as al
from tests.support.endpoint import Endpoint


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def model(endpoint):
    return endpoint.model(retries=0)


@pytest.fixture
def record(lab):
    """Records a trace, with tool calls given as (name, arguments, result), and returns its id."""

    def record(question="Is it up?", answer="It is up.", *tools, **labels):
        with lab.record(**labels), al.span("agent", kind="agent", inputs={"question": question}) as root:
            for name, arguments, result in tools:
                with al.span(name, kind="tool", inputs=arguments) as span:
                    span.outputs = result
            root.outputs = answer
        return root.trace_id

    return record
