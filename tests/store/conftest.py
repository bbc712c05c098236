import pytest

from agentlab.store import handle


@pytest.fixture(params=["tail", "segments"])
def place(request, monkeypatch):
    """Runs a test with spans kept in the tail, and again with each write made a segment."""
    if request.param == "segments":
        monkeypatch.setattr(handle, "ROLL_BYTES", 1)
        monkeypatch.setattr(handle, "_SEGMENT_SPANS", 1)
