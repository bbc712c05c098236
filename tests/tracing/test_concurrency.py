import asyncio
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import agentlab as al


@al.trace(kind="tool")
def tool(owner=None):
    pass


@pytest.mark.parametrize("kind", ["executor", "wrapped"])
def test_two_agents_share_a_pool_without_mixing(lab, kind):
    both = threading.Barrier(2)

    @al.trace
    def agent(owner):
        both.wait()
        list(pool.map(al.in_context(tool) if kind == "wrapped" else tool, [owner] * 3))

    def serve(owner):
        with lab.record(user_id=owner):
            agent(owner)

    with (
        ThreadPool(2) if kind == "wrapped" else ThreadPoolExecutor(2) as pool,
        ThreadPoolExecutor(2) as users,
    ):
        list(users.map(serve, "ab"))
        list(pool.map(tool, "unrecorded"))
    traces = lab.store.get_traces(lab.traces(sort="user_id", descending=False)["trace_id"])
    assert [[span.inputs["owner"] for span in trace.spans] for trace in traces] == [["a"] * 4, ["b"] * 4]


def test_a_thread_continues_its_span_only_while_that_is_open(lab, shapes):
    steps = threading.Barrier(2)

    def work():
        for _ in range(3):
            steps.wait()
            tool()
            steps.wait()

    def step():
        steps.wait()
        steps.wait()

    with lab.record():
        with al.span("starter"):
            worker = threading.Thread(target=work)
            worker.start()
            step()
        step()
    step()
    worker.join()
    assert shapes() == [["starter", " tool"], ["tool"]]


def test_concurrent_tasks_keep_their_own_labels(lab):
    async def serve(user):
        with lab.record(user_id=user), al.span(user):
            await asyncio.sleep(0)
            await asyncio.to_thread(tool)

    async def main():
        await asyncio.gather(serve("a"), serve("b"))

    asyncio.run(main())
    assert sorted(lab.traces()["user_id", "name", "span_count"].rows()) == [("a", "a", 2), ("b", "b", 2)]


def run_script(lab, body, **options):
    script = lab.path.parent / "script.py"
    head = f"import agentlab as al, os, sys\nlab = al.Lab({str(lab.path)!r})\nstep = al.trace(lambda n: n)\n"
    script.write_text(head + textwrap.dedent(body))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_a_burst_is_all_stored_at_exit_without_a_flush(lab):
    done = run_script(lab, "lab.record()\nfor n in range(20_000): step(str(n) * 100)")
    assert (lab.traces()["request"].n_unique(), done.stderr) == (20_000, "")
    assert lab.traces(limit=1)["source"][0] == "script.py"


def test_recording_loads_no_frame_library_and_ignores_the_sdk_switch(lab, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    body = "lab.record(); step(1); lab.flush()\n"
    body += "print({'polars', 'duckdb', 'openai', 'numpy'} & set(sys.modules))"
    assert (run_script(lab, body).stdout, lab.traces().height) == ("set()\n", 1)


def test_spans_made_while_exiting_are_stored(lab):
    run_script(lab, "import atexit\nlab.record()\natexit.register(step, 'last')\nstep('first')")
    assert lab.traces()["request"].to_list() == ["last", "first"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_forked_workers_record_each_call_once(lab):
    body = """
        import multiprocessing
        def work(n): step(str(n) * 300_000)
        lab.record()
        lab.traces()
        step("parent")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(10))
    """
    run_script(lab, body)
    assert sorted(lab.traces()["request"].str.head(1)) == [*"0123456789p"]
    assert lab.spans().height == 11
    assert list((lab.path / "segments").iterdir()), "a reader rolls the tail that forked children cannot"


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_reader_is_refused_and_does_not_hang(lab):
    body = """
        import multiprocessing
        def read(n): return lab.traces().height
        lab.traces()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                pool.map(read, [1])
            except al.StoreError as error:
                print(error)
    """
    assert "get_context('spawn')" in run_script(lab, body).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_is_reported_and_nothing_is_lost_once_there_is_room(lab):
    body = """
        import resource
        lab.record()
        step("before"); lab.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
        assert [len(step("x" * 100_000)) for _ in range(40)] == [100_000] * 40
        try:
            lab.flush()
        except al.StoreError:
            print("refused", lab.traces().height)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    """
    done = run_script(lab, body)
    assert done.stdout == "refused 1\n"
    assert "cannot save spans" in done.stderr
    assert lab.traces().height == 41
