import asyncio
from pathlib import Path

import pytest

from tests.support.jupyter import open_notebook


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents and "notebook" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("jupyter"))


@pytest.fixture(scope="session")
def jupyter(tmp_path_factory):
    """Playwright leaves its event loop marked as running, which would break `asyncio.run` in other tests."""
    with open_notebook(tmp_path_factory.mktemp("jupyter")) as notebook:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield notebook, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def notebook(jupyter, lab):
    """The open notebook, whose kernel has its own handle on the test's `lab`, under the same name."""
    notebook, loop = jupyter
    asyncio._set_running_loop(loop)
    try:
        notebook.problems.clear()
        notebook.set_width()
        notebook.run(f"lab = al.Lab({str(lab.path)!r})")
        yield notebook
        assert not notebook.problems
    finally:
        asyncio._set_running_loop(None)
