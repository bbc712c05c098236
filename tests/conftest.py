import os
from pathlib import Path

import pytest

import agentlab as al


@pytest.fixture(autouse=True)
def no_real_endpoint(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def lab(tmp_path):
    with al.Lab(tmp_path / "lab") as lab:
        yield lab


@pytest.fixture(scope="session")
def public_data():
    """The folder of public traces, runs and labels, which is not part of the repository."""
    folder = os.environ.get("AGENTLAB_TEST_DATA")
    if not folder:
        pytest.skip("set AGENTLAB_TEST_DATA to the folder of public test data")
    return Path(folder)
