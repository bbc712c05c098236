"""How often the intervals cover the truth, and how often identical versions are called different.

Run as `python -m tests.benchmarks.calibration [REPEATS]`. The default takes about ten minutes.
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np
import polars as pl

from agentlab import stats

SIZES = (10, 30, 100, 500)
RATES = (0.02, 0.5, 0.8, 0.98)


class Design(NamedTuple):
    name: str
    trials: tuple[int, int] = (1, 1)
    cluster: int = 1  # the largest; sizes vary from 1 up to it
    scorers: int = 1
    graded: bool = False


DESIGNS = (
    Design("one trial"),
    Design("4 trials", trials=(4, 4)),
    Design("1 trial against 8", trials=(1, 8)),
    Design("clusters of 1-5", cluster=5),
    Design("3 trials, clusters, 4 scorers", trials=(3, 3), cluster=5, scorers=4),
    Design("0-100 grade, 2 trials, clusters", trials=(2, 2), cluster=5, graded=True),
)


def _clusters(rng, design, n):
    return np.repeat(np.arange(n), rng.integers(1, design.cluster + 1, n))[:n]


def _version(rng, design, clusters, ability, trials, kept=1.0):
    """Per-case means. A version keeps its ability on a share `kept` of the clusters and fails the rest."""
    chance = np.where(rng.random(clusters.size) < kept, ability, 0)[clusters]
    if design.graded:
        return rng.binomial(10 * trials, chance) * 10 / trials
    # Half of the trials in a cluster share their luck, as the turns of one conversation do.
    shared, own = rng.random((2, clusters.size, trials))
    luck = np.where(rng.random(own.shape) < 0.5, shared[clusters], own)
    return (luck < chance[:, None]).mean(axis=1)


def simulate(design, n, rate, repeats, seed=0):
    """The share of false alarms, and the coverage of a mean and of a 10% loss."""
    rng = np.random.default_rng(seed)
    top = 100 if design.graded else 1
    alarms = means = changes = 0
    for _ in range(repeats):
        clusters = _clusters(rng, design, n)
        options = {"clusters": clusters, "bounds": (0, top)}
        tests = []
        for _ in range(design.scorers):
            ability = rng.beta(2 * rate, 2 * (1 - rate), n)
            before, same = (_version(rng, design, clusters, ability, trials) for trials in design.trials)
            tests.append(stats.paired(before, same, graded=design.graded, **options))
        adjusted = stats.holm([test.p_value for test in tests])
        alarms += any(stats.verdict(*pair) != "unclear" for pair in zip(tests, adjusted, strict=True))
        mean = stats.mean_interval(same, **options)
        means += mean.low <= rate * top <= mean.high
        # A grade slips everywhere; a pass or fail breaks on whole clusters.
        slip, kept = (0.9, 1.0) if design.graded else (1.0, 0.9)
        worse = _version(rng, design, clusters, ability * slip, design.trials[1], kept)
        change = stats.paired(before, worse, graded=design.graded, **options)
        changes += change.low <= -0.1 * rate * top <= change.high
    return {
        "false_alarms": alarms / repeats,
        "mean_covered": means / repeats,
        "change_covered": changes / repeats,
    }


def main(repeats=1000):
    rows = pl.DataFrame(
        {"design": design.name, "cases": n, "rate": rate, **simulate(design, n, rate, repeats, seed)}
        for seed, (design, n, rate) in enumerate(itertools.product(DESIGNS, SIZES, RATES))
    )
    covered = pl.col("mean_covered", "change_covered")
    figures = pl.col("false_alarms").max(), covered.mean(), covered.min().name.suffix("_worst")
    with pl.Config(tbl_rows=-1, tbl_width_chars=160, fmt_str_lengths=40, float_precision=3):
        print(rows)
        for by in ("design", "cases"):
            print(rows.group_by(by, maintain_order=True).agg(*figures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
