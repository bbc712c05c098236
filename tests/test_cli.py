import os
import re
import signal
import subprocess
import sys
import urllib.request

import pytest

from agentlab.cli import main
from tests.benchmarks import workload


@pytest.fixture
def scored(lab):
    for version, passes in (("v1", 9), ("v2", 5)):
        rows = [{"question": f"q{n}", "answer": "a", "ok": n < passes} for n in range(10)]
        lab.load_run(rows, version=version, question="question", answer="answer", scores=["ok"])
    return str(lab.path)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("v1 --min-pass-rate 0.9", 0),
        ("v2 --min-pass-rate 0.9", 1),
        ("v2 --baseline v1", 1),
        ("v2 --baseline v1 --margin 0.5", 0),
        ("v1 --min-pass-rate 0.5 --veto ok", 1),
    ],
)
def test_gate_exits_with_its_verdict(scored, capsys, arguments, status):
    assert main(["gate", scored, *arguments.split()]) == status
    assert ("fail" if status else "pass") in capsys.readouterr().out.lower()


def test_a_mistake_is_one_line_and_makes_no_lab(scored, tmp_path, capsys):
    assert main(["gate", scored, "v9"]) == 2
    assert "v9" in capsys.readouterr().err
    for command in (["gate", str(tmp_path / "typo"), "v1"], ["watch", str(tmp_path / "typo"), "--once"]):
        assert main(command) == 2
        assert capsys.readouterr().err.startswith("agentlab: There is no lab at")
    assert not (tmp_path / "typo").exists()


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_receive_stores_until_interrupted(lab):
    command = [sys.executable, "-m", "agentlab", "receive", lab.path, "--port", "0"]

    def interruptible():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=interruptible) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            body = workload.otlp_proto([workload.trace(0)])
            request = urllib.request.Request(
                f"{address}/v1/traces", body, {"content-type": "application/x-protobuf"}
            )
            urllib.request.urlopen(request).close()
            assert lab.spans().height == 8
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate()
    assert server.returncode == 0
