import pytest

from tests.support.endpoint import Endpoint


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr("agentlab.models.model.FIRST_PAUSE", 0.001)
    with Endpoint() as endpoint:
        yield endpoint
