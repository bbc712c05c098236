"""One real JupyterLab in headless Chromium for the whole test run, with a new cell for each test."""

import json
import os
import re
import secrets
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from tests.support.browser import chromium

REPOSITORY = Path(__file__).parents[2]
# Seconds for starting up, and for one step of a test. Every wait is for a condition, so only a
# failure takes this long.
PATIENCE = 240
STEP = float(os.environ.get("AGENTLAB_TEST_STEP", "60"))

SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # In some versions widgets bypass a busy kernel by default, and no test could make one wait.
    "@jupyterlab/apputils-extension/kernels-settings": {"commsOverSubshells": "disabled"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
    "@jupyterlab/statusbar-extension/plugin": {"visible": False},
}

RUN = """async ([code, keep]) => {
    const notebook = jupyterapp.shell.currentWidget.content, cells = notebook.model.sharedModel;
    const before = cells.cells.length;
    cells.addCell({cell_type: "code", source: code, metadata: {trusted: true}});
    if (!keep) cells.deleteCellRange(0, before);
    notebook.deselectAll();
    notebook.activeCellIndex = cells.cells.length - 1;
    const cell = notebook.activeCell;
    await cell.ready;
    cell.node.dataset.testCell = cell.model.id;
    cell.inputArea.node.style.display = "none";
    await jupyterapp.commands.execute("notebook:run-cell");
    return [cell.model.id, cell.model.outputs.toJSON().filter((output) => output.output_type === "error")];
}"""

EXECUTE = """async ([code, expression]) => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
    const request = {code, user_expressions: {result: expression}, stop_on_error: false};
    const {content} = await kernel.requestExecute(request).done;
    return content.status === "ok" ? content.user_expressions.result : content;
}"""

READY = """() => {
    const context = window.jupyterapp?.shell.currentWidget?.sessionContext, kernel = context?.session?.kernel;
    const covered = document.querySelector("#jupyterlab-splash");
    return context?.isReady && kernel?.connectionStatus === "connected" && !covered;
}"""


class Notebook:
    """An open notebook, whose kernel has `agentlab` as `al` and can import from `tests`."""

    def __init__(self, page, address, folder):
        self.page = page
        self.folder = folder
        self.problems = []
        """Uncaught errors in the widgets' scripts, and requests to anything but the Jupyter server."""
        self.address = address
        page.on(
            "pageerror", lambda error: "blob:" in (error.stack or "") and self.problems.append(error.stack)
        )
        page.context.route(re.compile(f"^(?!{re.escape(address)}/)https?://"), self._refuse)

    def show(self, code, *, keep=False):
        """Run a new cell, in place of the others unless `keep`, and return the locator of its widget."""
        cell, errors = self.page.evaluate(RUN, [textwrap.dedent(code), keep])
        assert not errors, _traceback(errors[0])
        widget = self.page.locator(f'[data-test-cell="{cell}"] .agentlab .frame')
        expect(widget.first).to_be_visible()
        return widget

    def run(self, code):
        """Run statements in the kernel, outside any cell."""
        self._execute(textwrap.dedent(code), "None")

    def start(self, code):
        """Make the kernel run statements, and return without waiting for them."""
        self.page.evaluate(f"(request) => void ({EXECUTE})(request)", [textwrap.dedent(code), "None"])

    def value(self, expression):
        """The JSON value of an expression in the kernel."""
        text = self._execute("", f"__import__('json').dumps({expression}, default=str).encode().hex()")
        return json.loads(bytes.fromhex(text.strip("'")))

    def command(self, name, **arguments):
        self.page.evaluate(
            "async (command) => void await jupyterapp.commands.execute(...command)", [name, arguments]
        )

    def cell_count(self):
        return self.page.evaluate("jupyterapp.shell.currentWidget.content.widgets.length")

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")

    def save(self):
        """Save the notebook and return its path."""
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return self.folder / "test.ipynb"

    def set_theme(self, theme):
        """Switch to `Light` or `Dark`."""
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        self.page.wait_for_function(READY)

    def set_width(self, pixels=None):
        """Make the cells' outputs this wide, or as wide as the window."""
        self.page.evaluate(
            "(width) => document.body.style.setProperty('--test-width', width)", f"{pixels or 9999}px"
        )

    def restart_kernel(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.prepare()

    def prepare(self):
        self.page.wait_for_function(READY)
        self.page.add_style_tag(content=".agentlab { max-width: var(--test-width) }")
        self.run("import agentlab as al")

    def _execute(self, code, expression):
        reply = self.page.evaluate(EXECUTE, [code, expression])
        assert reply["status"] == "ok", _traceback(reply)
        return reply["data"]["text/plain"]

    def _refuse(self, route):
        self.problems.append(f"A request left for {route.request.url}")
        route.abort()


def _traceback(error):
    return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.get("traceback", [str(error)])))


@contextmanager
def _server(folder, token):
    """Start JupyterLab on a free port of loopback, with settings of its own, and yield its address."""
    for name, values in SETTINGS.items():
        path = folder / "settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    homes = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
        "IPYTHONDIR",
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    environment |= {name: str(folder / name.lower()) for name in homes}
    environment |= {"JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"), "JUPYTER_TOKEN": token}
    environment["PYTHONPATH"] = str(REPOSITORY)
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"(http://127\.0\.0\.1:[1-9]\d*)/lab", log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield found[1]
    finally:
        process.terminate()
        process.wait()


@contextmanager
def open_notebook(folder, *, scale=1):
    """Start JupyterLab and Chromium, and yield an empty notebook in `folder`."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(metadata=kernel), folder / "test.ipynb")
    token = secrets.token_hex()
    expect.set_options(timeout=STEP * 1000)
    with chromium() as browser, _server(folder, token) as address:
        page = browser.new_page(
            viewport={"width": 1400, "height": 1000},
            device_scale_factor=scale,
            locale="en-US",
            timezone_id="UTC",
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(PATIENCE * 1000)
        notebook = Notebook(page, address, folder)
        page.goto(f"{address}/lab/tree/test.ipynb?token={token}")
        notebook.prepare()
        page.evaluate("jupyterapp.shell.collapseLeft()")
        page.set_default_timeout(STEP * 1000)
        yield notebook
