"""Calls a second through `Model`, against an endpoint that takes 100 ms. The ceiling at 16 at once is 160."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import agentlab as al
from agentlab.models import ReplyCache

CALLS = 800
SERVE = "from tests.support.endpoint import Endpoint; print(Endpoint(delay=0.1).url, flush=True); input()"


def measure(name, call):
    call("warm up")
    wall, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, (f"Question {number}: " + "words " * 200 for number in range(CALLS))))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{name:<24}{CALLS / wall:8.0f} calls/s{cpu / CALLS * 1000:8.2f} ms of CPU a call")


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", SERVE], **pipes) as server,
        tempfile.TemporaryDirectory() as folder,
        al.Lab(folder) as lab,
    ):
        model = al.Model("scripted", base_url=server.stdout.readline().strip())
        cache = ReplyCache(lab.store)
        measure("chat", model.chat)
        measure("chat, filling the cache", lambda question: model.chat(question, cache=cache))
        measure("chat, from the cache", lambda question: model.chat(question, cache=cache))
        measure("agent, traced", lab.agent("helper", model=model))
        server.communicate("\n")


if __name__ == "__main__":
    main()
