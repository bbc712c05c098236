import pytest

import agentlab as al
from tests.support.endpoint import Endpoint
from tests.support.tuning import follower, pairs


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def tune(lab):
    """Starts a tuning on a fresh handle to the lab, as after a kernel restart."""
    started = []

    def start(cases=None, function=follower, *, tools=(), **options):
        own = al.Lab(lab.path)
        agent = own.agent(
            "desk", function, instructions="Help customers. Never promise a refund.", tools=tools
        )
        started.append(own.tune(agent, cases, **{"scorers": [al.scorers.exact()], **options}))
        return started[-1]

    yield start
    for tuning in started:
        tuning.close()
        tuning.store.close()


@pytest.fixture
def tuning(tune):
    return tune(pairs())
