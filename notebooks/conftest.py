"""Under pytest, each notebook runs in an empty folder, with a scripted endpoint in place of a model."""

import tempfile
from pathlib import Path

import pytest

from tests.support.endpoint import Endpoint

STARTUP = "import os, tempfile; os.chdir(tempfile.mkdtemp(dir=os.environ['IPYTHONDIR']))"
_SETTINGS = pytest.StashKey[dict]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.suffix == ".ipynb":  # a notebook's cells share a kernel, so one worker takes them all
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """The kernel starts in the setup of a notebook's first cell, and takes the environment from here."""
    if _SETTINGS not in item.config.stash:
        endpoint, folder = Endpoint(), tempfile.TemporaryDirectory()
        item.config.add_cleanup(endpoint.close)
        item.config.add_cleanup(folder.cleanup)
        startup = Path(folder.name, "profile_default", "startup")
        startup.mkdir(parents=True)
        (startup / "folder.py").write_text(STARTUP)
        item.config.stash[_SETTINGS] = endpoint.env | {"MODEL_NAME": "scripted", "IPYTHONDIR": folder.name}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in item.config.stash[_SETTINGS].items():
            patch.setenv(name, value)
        return (yield)
