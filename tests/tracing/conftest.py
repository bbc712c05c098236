import pytest


@pytest.fixture
def shapes(lab):
    """Each trace, oldest first, as the names of its spans indented by depth."""

    def read():
        traces = lab.store.get_traces(lab.traces()["trace_id"].reverse())
        return [[" " * node.depth + node.span.name for node in trace.walk()] for trace in traces]

    return read


@pytest.fixture
def only(lab):
    """The lab's one trace."""
    return lambda: lab.get_trace(lab.traces()["trace_id"].item())
