"""Speed and memory of loading and exporting: `python -m tests.benchmarks.formats [TRACES]`.

Each load runs in a new process, on a new lab, and is checked against the workload's true totals.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import agentlab as al
from tests.benchmarks import workload

TOTALS = """
select count(*) traces, sum(span_count) spans, count_if(state = 'ERROR') error_traces,
    sum(error_spans) error_spans, sum(input_tokens) input_tokens, sum(output_tokens) output_tokens
from traces"""
EXPORTS = {
    "mlflow.jsonl": None,
    "otlp.jsonl": "otlp",
    "otlp.pb": None,
    "t.parquet": None,
    "t.csv": None,
    "t.xlsx": None,
}


def timed(work):
    """Wall and CPU seconds. A large file is read by a second process, which counts too."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def peak_megabytes():
    peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(peaks) / (2**20 if sys.platform == "darwin" else 2**10)


def load_alone(source, folder):
    """Print the time, peak memory and totals of one load, after a small one has paid for the imports."""
    with al.Lab(f"{folder}-warm") as warm:
        warm.load(workload.write_mlflow(f"{folder}.jsonl", [workload.trace(0)]))
    with al.Lab(folder) as lab:
        wall, cpu = timed(lambda: lab.load(source))
        peak = peak_megabytes()
        totals = {name: int(value) for name, value in lab.sql(TOTALS).row(0, named=True).items()}
    print(json.dumps([wall, cpu, peak, totals]))


def line(name, count, wall, cpu, note):
    print(f"{name:<22}{count / wall:>9,.0f} traces/s {cpu / count * 1e6:>7,.0f} µs of CPU a trace   {note}")


def main(count):
    truth = workload.truth(map(workload.trace, range(count)))
    with tempfile.TemporaryDirectory() as scratch:
        for name, write in workload.WRITERS.items():
            source, folder = (
                write(Path(scratch, "source"), map(workload.trace, range(count))),
                Path(scratch, name),
            )
            command = [sys.executable, "-m", "tests.benchmarks.formats", "load", source, folder]
            wall, cpu, peak, totals = json.loads(subprocess.check_output(command))
            assert totals == truth, (totals, truth)
            line(
                f"load {name}",
                count,
                wall,
                cpu,
                f"{source.stat().st_size / 1e6:,.0f} MB file, peak {peak:,.0f} MB",
            )
        with al.Lab(folder) as lab:
            for name, kind in EXPORTS.items():
                target = Path(scratch, name)
                wall, cpu = timed(lambda: lab.export(target, format=kind))  # noqa: B023
                line(f"export {name}", count, wall, cpu, f"{target.stat().st_size / 1e6:,.0f} MB")
                target.unlink()


if __name__ == "__main__":
    if sys.argv[1:2] == ["load"]:
        load_alone(*sys.argv[2:])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
