import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import agentlab as al
from tests.support.endpoint import Endpoint, call, last_text


def test_a_crash_or_a_hang_in_its_own_process_fails_only_that_case(lab, cases, exact):
    def agent(question):
        print("noise")
        Path("out.txt").write_text(f"{question} {sorted(path.name for path in Path().iterdir())}")
        if question == "b":
            os.kill(os.getpid(), signal.SIGKILL)
        if question == "c":
            sum(range(10**15))  # holds the interpreter, so only a kill ends it
        return question.upper()

    run = lab.evaluate(agent, cases, exact, isolate=True, timeout=2)
    assert run.results["passed"].to_list() == [True, False, False, True]
    assert "signal 9" in run.results["error"][1]
    assert "within 2 s" in run.results["error"][2]
    assert run.files(run.results["case_id"][3]) == {"out.txt": b"d []"}
    assert lab.traces().height == 4


def test_the_ready_made_agent_runs_isolated_with_its_trace(lab):
    def pid() -> int:
        """The process."""
        return os.getpid()

    with Endpoint(call("pid"), last_text) as endpoint:
        run = lab.evaluate(lab.agent("a", model=endpoint.model(), tools=[pid]), ["q"], isolate=True)
    assert int(run.results["answer"][0]) != os.getpid()
    assert [span.kind for span in lab.get_trace(run.results["trace_id"][0]).spans] == [
        "agent",
        "llm",
        "tool",
        "llm",
    ]
    assert run.results["tokens"][0] > 0


def test_an_agent_that_cannot_travel_is_refused_at_once(lab, cases):
    lock = threading.Lock()
    with pytest.raises(al.InputError, match="cannot be sent to another process"):
        lab.evaluate(lambda question: lock.locked(), cases, isolate=True)
    assert lab.runs().is_empty()


def test_a_dask_cluster_needs_no_lab_and_may_lose_a_worker(lab, tmp_path, exact):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "killed"

    def hide(folder):
        import sys

        def refuse(event, arguments):
            if event in ("open", "sqlite3.connect", "os.listdir", "os.scandir") and folder in str(
                arguments[0]
            ):
                raise PermissionError(f"workers cannot see {folder}")

        sys.addaudithook(refuse)

    class Hidden(distributed.WorkerPlugin):
        def __init__(self, folder):
            self.folder = folder

        def setup(self, worker):
            hide(self.folder)

    @al.trace(kind="tool")
    def shout(text):
        return text.upper()

    def agent(question):
        if question == "q3" and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)
        return shout(question)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options, local_directory=tmp_path / "dask", silence_logs=50) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.register_plugin(Hidden(str(lab.path)))
        with pytest.raises(PermissionError):
            client.submit(os.listdir, lab.path).result()
        rows = [(f"q{n}", f"Q{n}") for n in range(8)]
        run = lab.evaluate(lab.agent("mine", agent), rows, exact, trials=2, executor=client)
    assert marker.exists()
    assert (run.results["passed"].sum(), lab.traces().height, lab.spans("kind = 'tool'").height) == (
        16,
        16,
        16,
    )


def test_async_agents_and_scorers_work_under_a_running_loop(lab, cases):
    async def agent(question):
        return question.upper()

    async def same(answer, expected):
        return answer == expected

    async def main():
        return lab.evaluate(agent, cases).rescore(same)

    assert asyncio.run(main()).results["passed"].all()


CELLS = [
    """
import asyncio, ipywidgets
import agentlab as al

lab = al.Lab("lab")
cases = lab.dataset("d", [("a", "A"), ("b", "x")])

@al.trace(kind="tool")
def shout(text):
    return text.upper()

async def agent(question):
    await asyncio.sleep(0.01)
    return shout(question)

async def same(answer, expected):
    return answer == expected

def both():
    asyncio.get_running_loop()
    return lab.evaluate(agent, cases).rescore(same).results["same"].to_list()
""",
    "assert both() == [True, False]",
    """
clicked = []
button = ipywidgets.Button()
button.on_click(lambda _: clicked.append(both()))
click = {"method": "custom", "content": {"event": "click"}}
button.comm.handle_msg({"content": {"data": click}, "buffers": []})
assert clicked == [[True, False]]
assert not hasattr(asyncio, "_nest_patched")
""",
    "lab.evaluate(agent, cases, same, isolate=True)",
]


def test_a_real_kernel_evaluates_from_a_cell_a_button_and_in_isolation(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    shown = notebook.cells[-1].outputs[-1].data
    assert "2 cases, 50.0% passed" in shown["text/plain"]
    assert "crashed" not in shown["text/html"]


def test_workers_with_limiters_of_their_own_stay_within_the_models_limit(lab):
    class Workers(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            nonlocal most
            futures.append(future := super().submit(function, *arguments))
            most = max(most, sum(not each.done() for each in futures))
            return future

    futures, most = [], 0
    with Endpoint(delay=0.05) as endpoint, Workers(8) as workers:
        agent = lab.agent("a", model=endpoint.model(concurrency=2))
        run = lab.evaluate(agent, list("abcdefgh"), executor=workers, concurrency=8)
    assert (run.totals["crashes"], len(futures)) == (0, 8)
    assert most <= 2
