"""agentlab beside MLflow and Phoenix, on one workload, with their answers checked against each other.

    python -m tests.benchmarks.peers FOLDER --traces 3000 --mlflow PYTHON --phoenix PYTHON

Each peer runs in the environment whose Python is given. With none, agentlab runs alone. FOLDER keeps the
generated files for the next run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.benchmarks import workload
from tests.benchmarks.peers.harness import typical

GENERATED = 100_000  # a larger workload repeats these under new trace ids
SETTINGS = {
    "PYTHONDONTWRITEBYTECODE": "",  # else an environment without bytecode is timed compiling itself
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_GENAI_EVAL_PREDICT_RATE_LIMIT": "0",
    "MLFLOW_GENAI_EVAL_SCORER_RATE_LIMIT": "0",
    "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "true",
    "MLFLOW_ASYNC_TRACE_LOGGING_MAX_SPAN_BATCH_SIZE": "8192",  # also its queue, which drops spans when full
    "MLFLOW_ASYNC_TRACE_LOGGING_MAX_WORKERS": "1",
    "MLFLOW_ASYNC_TRACE_LOGGING_MAX_QUEUE_SIZE": "100000",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_HOST": "127.0.0.1",
}
IMPORTS = {
    "agentlab": "import agentlab; agentlab.Lab",
    "mlflow": "import mlflow",
    "phoenix": "import phoenix.client",
}


def micro(seconds):
    return f"{seconds * 1e6:,.0f} µs"


def milli(seconds):
    return f"{seconds * 1e3:,.{1 if seconds < 0.1 else 0}f} ms"


def rate(seconds):
    return f"{1 / seconds:,.0f}/s"


ROWS = {  # label, format, the goal as a ratio to the faster peer
    "span_in_caller": ("Tracing, per span in the caller", micro, 3),
    "span_durable": ("Tracing, per span until durable", micro, 15),
    "load": ("Loading a file, traces", rate, 20),
    "load_mlflow": ("Loading an MLflow file, traces", rate, 20),
    "disk": ("Disk per trace", lambda size: f"{size / 1000:.1f} KB", 5),
    "page": ("A page", milli, 2),
    "filtered_page": ("A filtered page", milli, 2),
    "search_requests": ("Searching requests", milli, 2),
    "open": ("Opening a trace", milli, 1),
    "label": ("Saving a label", milli, 1),
    "search_all": ("Searching every payload", milli, 2),
    "all_traces": ("All traces to a frame", milli, 100),
    "all_spans": ("All spans to a frame", milli, 50),
    "percentiles": ("Latency percentiles by version", milli, 10),
    "evaluate": ("Evaluation with three code scorers, cases", rate, 40),
    "import": ("Import, with Python's start", milli, 3),
    "first_page": ("First page from a new process", milli, None),
    "memory": ("Peak memory, loading and browsing", lambda size: f"{size / 1e9:.2f} GB", None),
}


def write_files(folder, size):
    if folder.exists():
        return
    draft = folder.with_suffix(".draft")
    (draft / "requests").mkdir(parents=True, exist_ok=True)
    workload.write_otlp_json(draft / "first.jsonl", [workload.trace(0)])
    if size > GENERATED:
        write_files(base := folder.with_name(f"files-{GENERATED}"), GENERATED)
        with (draft / "otlp.jsonl").open("wb") as file:
            for copy in range(size // GENERATED):
                with (base / "otlp.jsonl").open("rb") as lines:
                    file.writelines(with_new_ids(line, copy) for line in lines)
    else:
        workload.write_otlp_json(draft / "otlp.jsonl", map(workload.trace, range(size)))
        workload.write_mlflow(draft / "mlflow.jsonl", map(workload.trace, range(size)))
        for end in range(100, size + 1, 100) if size < GENERATED else ():
            request = workload.otlp_proto([workload.trace(number) for number in range(end - 100, end)])
            (draft / "requests" / f"{end:07}.pb").write_bytes(request)
    draft.rename(folder)


def with_new_ids(line, copy):
    head, *rest = line.split(b'"traceId": "')
    return b'"traceId": "'.join([head, *(b"%04x" % (int(part[:4], 16) ^ copy) + part[4:] for part in rest)])


def run(python, *arguments, log=None):
    done = subprocess.run(
        [python, *map(str, arguments)], env=os.environ | SETTINGS, stdout=log or subprocess.PIPE, stderr=log
    )
    if done.returncode:
        sys.exit(f"{python} failed{f'; see {log.name}' if log else ''}")
    return done.stdout


def measure(tool, python, folder, files, size):
    store, output = folder / tool, folder / f"{tool}-{size}.json"
    shutil.rmtree(store, ignore_errors=True)
    if tool == "agentlab":  # it imports on first use, so its bytecode is made before anything is timed
        run(
            python,
            "-c",
            f"import agentlab; agentlab.Lab({str(store)!r}).load({str(files / 'first.jsonl')!r})",
        )
        shutil.rmtree(store)
    with (folder / f"{tool}.log").open("w") as log:
        run(python, "-m", "tests.benchmarks.peers.harness", tool, store, files, size, output, log=log)
        rows = json.loads(output.read_text())
        rows["import"] = (typical(lambda: run(python, "-c", IMPORTS[tool], log=log)), None)
    if tool != "agentlab":
        return rows | {"load_mlflow": rows["load"]}
    opening = f"import agentlab; lab = agentlab.Lab({str(store)!r}); "
    rows["first_page"] = (typical(lambda: run(python, "-c", opening + "lab.traces(limit=50)")), None)
    if size <= GENERATED:
        shutil.rmtree(store)
        loading = f"print(lab.load({str(files / 'mlflow.jsonl')!r}).spans, time.perf_counter() - start)"
        spans, seconds = run(
            python, "-c", f"import time; {opening}lab.traces(); start = time.perf_counter(); {loading}"
        ).split()
        rows["load_mlflow"] = (float(seconds) / size, int(spans))
    return rows


def agree(name, ours, theirs):
    if name == "percentiles":  # the peers round to milliseconds and interpolate in their own ways
        return all(abs(a - b) <= 0.01 * a for a, b in zip(ours, theirs, strict=True))
    return ours == theirs


def report(results):
    ours, *peers = results.values()
    header = ["Work", *results, *(["Ratio", "Goal"] if peers else [])]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for name, (label, show, goal) in ROWS.items():
        if name in ours:
            cells = [show(rows[name][0]) if name in rows else "" for rows in results.values()]
            if peers and goal:
                ratio = min(rows[name][0] for rows in peers) / ours[name][0]
                cells += [f"{ratio:,.1f}×", f"{goal}×" + " (short)" * (ratio < goal)]
            print(f"| {label} | " + " | ".join(cells) + " |")
    differing = [
        f"{tool} on {name}: {rows[name][1]} against {ours[name][1]}"
        for tool, rows in results.items()
        for name in rows
        if name in ours and not agree(name, ours[name][1], rows[name][1])
    ]
    if differing:
        sys.exit("The answers differ.\n" + "\n".join(differing))
    print("\nAll answers agree." if peers else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--traces", type=int, default=3000, help="a multiple of 100; past 100,000, of that")
    parser.add_argument("--mlflow", metavar="PYTHON")
    parser.add_argument("--phoenix", metavar="PYTHON")
    options = parser.parse_args()
    if options.traces % (GENERATED if options.traces > GENERATED else 100):
        parser.error("--traces is a multiple of 100, and past 100,000 a multiple of that")
    folder = options.folder.resolve()
    write_files(files := folder / f"files-{options.traces}", options.traces)
    pythons = {"agentlab": sys.executable, "mlflow": options.mlflow, "phoenix": options.phoenix}
    report(
        {
            tool: measure(tool, python, folder, files, options.traces)
            for tool, python in pythons.items()
            if python
        }
    )
