"""Failing steps suggested from the trace alone, against the labels of the AgentRx authors.

Run as `python -m tests.benchmarks.causes`, with AGENTLAB_TEST_DATA set to the folder of public data.
"""

import json
import os
from collections import Counter
from pathlib import Path

from agentlab import stats
from agentlab.analysis.symptoms import suggest
from agentlab.formats.chat import chat_spans
from agentlab.records.trace import Trace


def message_numbers(trace, messages):
    """For each span, the number of the assistant message that it was made from."""
    replies = iter(message["index"] for message in messages if message["role"] == "assistant")
    numbers, number = {}, None
    for span in trace.spans[1:]:
        numbers[span.span_id] = number = next(replies) if span.kind == "llm" else number
    return numbers | {trace.root.span_id: number}


def measure(data):
    folder = data / "runs" / "agentrx"
    labels = {
        row["trajectory_id"]: row for row in json.loads((folder / "tau_ground_truth.json").read_bytes())
    }
    rows = []
    for run in json.loads((folder / "tau_dataset_failed.json").read_bytes()):
        label, messages = labels[run["task_id"]], run["traj"]
        labelled = {failure["failure_id"]: failure["step_number"] for failure in label["failures"]}
        trace = Trace(chat_spans(messages, trace_id="run"))
        found, numbers = suggest(trace), message_numbers(trace, messages)
        step, root = numbers[found.span_id], labelled[label["root_cause"]["failure_id"]]
        replies = set(numbers.values())
        rows.append(
            {
                "strength": found.strength,
                "the root cause's step": step == root,
                "within 3 messages of it": abs(step - root) <= 3,
                "any labelled step": step in labelled.values(),
                "chance": (root in replies) / len(replies),
                "last": max(replies) == root,
            }
        )
    return rows


def signs(data):
    """How often the trace alone shows a sign, in runs that failed and in runs that passed."""
    counts = Counter()
    for name in ("tau-airline/gpt-4o-airline.json", "tau-retail/tool-calling.json"):
        for run in json.loads((data / "runs" / name).read_bytes()):
            strength = suggest(Trace(chat_spans(run["traj"], trace_id="run"))).strength
            counts["passed" if run["reward"] else "failed", strength] += 1
    return dict(sorted(counts.items()))


def main():
    data = Path(os.environ["AGENTLAB_TEST_DATA"])
    rows = measure(data)
    for name, chosen in (("all", rows), ("with a sign", [row for row in rows if row["strength"] != "none"])):
        for figure in list(rows[0])[1:4]:
            hits = sum(row[figure] for row in chosen)
            rate = stats.wilson(hits, len(chosen))
            print(
                f"{name}: {figure}: {hits} of {rate.n}, {rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})"
            )
    print(f"a random assistant message: {sum(row['chance'] for row in rows) / len(rows):.0%}")
    print(f"always the last one: {sum(row['last'] for row in rows)} of {len(rows)}")
    print(signs(data))


if __name__ == "__main__":
    main()
