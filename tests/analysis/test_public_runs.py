import polars as pl
import pytest

from tests.benchmarks.causes import measure

RETAIL = {"v1": "tool-calling", "v2": "tool-calling-with-preconditions", "v3": "assertions-agent"}


def test_the_tau_bench_retail_versions(lab, public_data):
    columns = {"case": "task_id", "trial": "trial", "messages": "traj", "scores": ["reward"]}
    for version, name in RETAIL.items():
        path = public_data / "runs" / "tau-retail" / f"{name}.json"
        lab.load_run(path, version=version, error="info.error" if version == "v3" else None, **columns)
    figures = "baseline", "candidate", "fixed", "broken", "n", "verdict"
    slight, large = lab.compare("v1", "v2"), lab.compare("v1", "v3")
    assert slight.summary.select(figures).row(0) == (0.73, 0.70, 11, 14, 100, "unclear")
    assert large.summary.select(figures).row(0) == (0.73, 0.35, 5, 43, 100, "worse")
    assert slight.summary["p_value"].item() == pytest.approx(0.690, abs=5e-4)
    assert large.summary["p_value"].item() == pytest.approx(1.4e-8, abs=5e-10)
    assert large.causes().groups.filter(pl.col("group").str.starts_with("Crash")).select(
        "group", "n"
    ).rows() == [
        ("Crash: validation error for EnvResponse", 17),
        ("Crash: A service refused or dropped the call", 12),
        ("Crash: Output could not be parsed", 5),
    ]


def test_the_documented_accuracy_of_failing_steps_is_current(public_data):
    rows = measure(public_data)
    assert (len(rows), sum(row["the root cause's step"] for row in rows)) == (29, 3)
