"""Intervals and tests that hold for the few cases of a real regression set.

Every interval is at the 95% level. Values are one per case: average a case's trials first.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.special import bdtr, betainc, stdtrit

from agentlab.errors import InputError

ALPHA = 0.05
POWER = 0.8

Bounds = tuple[float, float]
_Floats = NDArray[np.float64]

_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_Z_POWER = NormalDist().inv_cdf(POWER)
_MAX_SUMS = 200_000  # possible totals that the exact test will enumerate
_DIGITS = 12  # below this, a difference is rounding in the averages


class Estimate(NamedTuple):
    """A value, its interval and the number of cases behind it. What cannot be known is None."""

    value: float | None
    low: float | None
    high: float | None
    n: int


class Paired(NamedTuple):
    """The mean change from a baseline to a candidate on the same cases.

    Attributes:
        detectable: The change that this many cases would reveal four times in five.
    """

    delta: float | None
    low: float | None
    high: float | None
    p_value: float | None
    detectable: float | None
    n: int


def wilson(successes: int, n: int) -> Estimate:
    """A pass rate with Wilson's interval."""
    if not 0 <= successes <= n:
        raise InputError(f"{successes} successes in {n} is impossible; give a count from 0 to {n}.")
    if n == 0:
        return Estimate(None, None, None, 0)
    centre = (successes + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(successes * (n - successes) / n + _Z**2 / 4) / (n + _Z**2)
    return Estimate(
        successes / n, centre - half if successes else 0.0, centre + half if successes < n else 1.0, n
    )


def mean_interval(
    values: ArrayLike, *, clusters: ArrayLike | None = None, bounds: Bounds | None = None
) -> Estimate:
    """The mean over cases. Cases whose value is None or NaN are left out.

    Args:
        values: One value per case.
        clusters: A label per case. Cases with one label count as related; None marks a case on its own.
        bounds: The lowest and highest possible value: `(0, 1)` for pass or fail. The interval then allows
            for outcomes that no case has shown yet, and is Wilson's for single trials of unrelated cases.
    """
    known, labels = _known(np.asarray(values, dtype=float), clusters)
    if not known.size:
        return Estimate(None, None, None, 0)
    return Estimate(float(known.mean()), *_interval(*_by_cluster(known, labels), bounds), known.size)


def paired(
    baseline: ArrayLike,
    candidate: ArrayLike,
    *,
    clusters: ArrayLike | None = None,
    bounds: Bounds | None = (0, 1),
    graded: bool = False,
) -> Paired:
    """Compare two versions case by case. Cases that lack either value are left out.

    The test flips the sign of each cluster's change; for single pass-or-fail trials of unrelated cases
    that is McNemar's exact test, and the interval is Tango's.

    Args:
        baseline: One value per case.
        candidate: The values of the same cases, in the same order.
        clusters: As in `mean_interval`.
        bounds: The range of the values; None if they have none.
        graded: True for a numeric score, False for a share of passes.
    """
    before, after = np.asarray(baseline, dtype=float), np.asarray(candidate, dtype=float)
    if before.shape != after.shape:
        raise InputError(
            f"There are {before.size} baseline and {after.size} candidate values; give one per case."
        )
    changes, labels = _known(after - before, clusters)
    if not changes.size:
        return Paired(None, None, None, None, None, 0)
    both = np.concatenate([before, after])
    both = both[np.isfinite(both)]
    unchanged = not changes.round(_DIGITS).any()
    if unchanged and bounds is None and both.min() < both.max():
        bounds = (both.min(), both.max())
    # A grade that piles up at the ends of its range behaves like pass or fail: it moves rarely and far.
    jumps = bounds is not None and (not graded or unchanged or np.isin(both, bounds).mean() >= 0.5)
    reach = float(bounds[1] - bounds[0]) if bounds and jumps else None
    sums, sizes = _by_cluster(changes, labels)
    # Even when every change goes one way, the test needs several clusters to move.
    floor = (_Z + _Z_POWER) ** 2 * (reach or 0) * float(sizes @ sizes) / changes.size**2
    return Paired(
        round(float(changes.mean()), _DIGITS) + 0.0,
        *_interval(sums, sizes, (-reach, reach) if reach else None),
        _sign_flip(sums),
        max(detectable_change(_variance_of_mean(sums, sizes), 1), floor) or None,
        changes.size,
    )


def difference(before: Estimate, after: Estimate) -> Estimate:
    """The change between two independent estimates, with Newcombe's interval."""
    n = before.n + after.n
    if None in (*before, *after):
        return Estimate(None, None, None, n)
    (first, low, high, _), (second, lower, higher, _) = np.array([before, after]).tolist()
    delta = second - first
    down, up = math.hypot(second - lower, high - first), math.hypot(higher - second, first - low)
    return Estimate(delta, delta - down, delta + up, n)


def mcnemar(fixed: int, broken: int) -> float:
    """The exact two-sided p-value for this many cases fixed and broken."""
    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false alarm among them stays at the level."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    return [float(p) for p in np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]]


def verdict(change: Paired, p_adjusted: float) -> str:
    """`better` or `worse` when the test and the interval agree on it, otherwise `unclear`."""
    if p_adjusted >= ALPHA or change.low is None or change.high is None or change.low <= 0 <= change.high:
        return "unclear"
    return "better" if change.low > 0 else "worse"


def detectable_change(variance: float, n: int) -> float:
    """The change that `n` cases reveal with 80% power, given the variance of their differences."""
    return (_Z + _Z_POWER) * math.sqrt(variance / n)


def pass_hat_k(passes: ArrayLike, trials: ArrayLike, k: int) -> _Floats:
    """For each case, the chance that all of `k` trials pass. NaN for a case with fewer than `k` trials."""
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k is {k!r}; give a whole number of trials from 1 up.")
    good, total = np.asarray(passes, dtype=float), np.asarray(trials, dtype=float)
    chance = np.where(total >= k, 1.0, np.nan)
    for drawn in range(min(k, int(total.max(initial=0)))):
        chance = chance * np.maximum(good - drawn, 0) / np.maximum(total - drawn, 1)
    return chance


def pass_at_k(passes: ArrayLike, trials: ArrayLike, k: int) -> _Floats:
    """For each case, the chance that any of `k` trials passes. NaN for a case with fewer than `k` trials."""
    return 1 - pass_hat_k(np.asarray(trials, dtype=float) - np.asarray(passes, dtype=float), trials, k)


def kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> float | None:
    """Cohen's kappa for two raters' labels of the same items. None when both only ever gave one label."""
    agreed = sum(a == b for a, b in zip(first, second, strict=True))
    others = Counter(second)
    chance, n = sum(count * others[label] for label, count in Counter(first).items()), len(first)
    return None if chance == n * n else (agreed * n - chance) / (n * n - chance)


def balanced_accuracy(*, true_pass: int, false_fail: int, true_fail: int, false_pass: int) -> Estimate:
    """The mean of sensitivity and specificity, with their Wilson intervals combined.

    `false_fail` counts items that people passed and the judge failed. Unknown without both kinds of label.
    """
    n = true_pass + false_fail + true_fail + false_pass
    rates = [wilson(true_pass, true_pass + false_fail), wilson(true_fail, true_fail + false_pass)]
    if not all(rate.n for rate in rates):
        return Estimate(None, None, None, n)
    values, lows, highs, _ = np.array(rates).T
    mean = float(values.mean())
    return Estimate(
        mean, mean - math.hypot(*(values - lows)) / 2, mean + math.hypot(*(highs - values)) / 2, n
    )


def rogan_gladen(
    passes: int, n: int, *, true_pass: int, false_fail: int, true_fail: int, false_pass: int
) -> Estimate:
    """A judge's pass rate (`passes` of `n`), corrected for the errors that it made on human labels.

    Raises:
        InputError: If either kind of label is missing, or the judge is not clearly better than chance.
    """
    counts = {
        "true_pass": true_pass,
        "false_fail": false_fail,
        "true_fail": true_fail,
        "false_pass": false_pass,
    }
    accuracy, rate = balanced_accuracy(**counts), wilson(passes, n).value
    m1, m0 = true_pass + false_fail, true_fail + false_pass
    if rate is None:
        raise InputError("The judge has scored nothing, so there is no pass rate to correct.")
    if accuracy.value is None or accuracy.low is None:
        raise InputError(
            f"People passed {m1} items and failed {m0}; label some of each to correct the judge."
        )
    if accuracy.low <= 0.5:
        raise InputError(
            f"On {m1 + m0} labels the judge is not clearly better than chance (balanced accuracy "
            f"{accuracy.value:.2f}, as low as {accuracy.low:.2f}); label more items or improve the judge."
        )
    value = (rate + true_fail / m0 - 1) / (2 * accuracy.value - 1)
    p, q1, q0 = (passes + _Z**2 / 2) / (n + _Z**2), (true_pass + 1) / (m1 + 2), (true_fail + 1) / (m0 + 2)
    v1, v0 = q1 * (1 - q1) / (m1 + 2), q0 * (1 - q0) / (m0 + 2)
    t = (p + q0 - 1) / (q0 + q1 - 1)
    half = _Z * math.sqrt(p * (1 - p) / (n + _Z**2) + (1 - t) ** 2 * v0 + t**2 * v1) / abs(q0 + q1 - 1)
    centre = t + 2 * _Z**2 * (t * v1 - (1 - t) * v0)
    value, low, high = (min(max(x, 0.0), 1.0) for x in (value, centre - half, centre + half))
    return Estimate(value, min(low, value), max(high, value), n)


def _known(values: _Floats, clusters: ArrayLike | None) -> tuple[_Floats, NDArray[np.intp]]:
    """The finite values, and a cluster number for each."""
    keep = np.isfinite(values)
    if clusters is None:
        return values[keep], np.arange(keep.sum())
    labels = np.asarray(clusters)
    if labels.shape != values.shape:
        raise InputError(
            f"There are {values.size} values and {labels.size} cluster labels; give one per case."
        )
    if labels.dtype.kind in "iu":
        return values[keep], np.unique(labels[keep], return_inverse=True)[1]
    numbers: dict[object, int] = {}
    alone = (object() if label is None or label != label else label for label in labels[keep].tolist())
    return values[keep], np.array([numbers.setdefault(label, len(numbers)) for label in alone], dtype=np.intp)


def _by_cluster(values: _Floats, labels: NDArray[np.intp]) -> tuple[_Floats, _Floats]:
    return np.bincount(labels, values).astype(float), np.bincount(labels).astype(float)


def _variance_of_mean(sums: _Floats, sizes: _Floats) -> float:
    """Cluster-robust, with each residual enlarged for its cluster's pull on the mean."""
    if sums.size < 2:
        return 0.0
    n = sizes.sum()
    return float(((sums - sizes * sums.sum() / n) ** 2 / (1 - sizes / n)).sum() / n**2)


def _interval(sums: _Floats, sizes: _Floats, bounds: Bounds | None) -> tuple[float | None, float | None]:
    means = sums / sizes
    seen = float(means.min()), float(means.max())
    floor, ceiling = (min(bounds[0], seen[0]), max(bounds[1], seen[1])) if bounds else seen
    if bounds is None and sums.size < 2:
        return None, None
    low, high = _score_limit(sums, sizes, floor), -_score_limit(-sums, sizes, -ceiling) + 0.0
    if bounds:
        return low, high
    # With no known range, Student's interval covers for the tails that the sample has not reached.
    mean, effective = sums.sum() / sizes.sum(), sizes.sum() ** 2 / (sizes @ sizes)
    half = stdtrit(max(effective - 1, 1), 1 - ALPHA / 2) * math.sqrt(_variance_of_mean(sums, sizes))
    return min(low, float(mean - half)), max(high, float(mean + half))


def _score_limit(sums: _Floats, sizes: _Floats, floor: float) -> float:
    """The lowest mean that a score test does not reject.

    The test takes its variance from the likeliest distribution with that mean, which may put weight on
    `floor` although no case fell there. With residuals `y`, that distribution weights each cluster by
    `1 / (1 + tilt * y)`, and the statistic is `tilt * sum(y)`. So a mean is rejected when the tilt that
    would just reach significance is possible, and still too weak to centre the residuals.
    """
    unseen_size = (sizes @ sizes) / sizes.sum()

    def rejected(mean: float) -> bool:
        residuals = sums - sizes * mean
        total = residuals.sum()
        if total <= _Z**2 * max(unseen_size * (mean - floor), -residuals.min()):
            return False
        return bool((residuals / (total + _Z**2 * residuals)).sum() > 0)

    return _boundary(rejected, floor, max(floor, float(sums.sum() / sizes.sum())))


def _boundary(holds: Callable[[float], bool], low: float, high: float) -> float:
    # scipy.optimize would cost half a second to import.
    for _ in range(34):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return float(low)


def _sign_flip(sums: _Floats) -> float:
    """The chance of a total this far from zero if each cluster's change had a random sign."""
    moved = sums[sums.round(_DIGITS) != 0]
    if not moved.size:
        return 1.0
    moved = moved / np.abs(moved).max()
    _, firsts, counts = np.unique(np.abs(moved).round(9), return_index=True, return_counts=True)
    if counts.size == 1:
        return mcnemar(int((moved > 0).sum()), int((moved < 0).sum()))
    totals, chances = np.zeros(1), np.ones(1)
    for size, count in zip(np.abs(moved[firsts]), counts, strict=True):
        if totals.size * (count + 1) > _MAX_SUMS or counts.size > 200:
            # Student's t, which matches the flips' variance, is accurate with this many.
            share = moved.sum() ** 2 / (moved.size * (moved @ moved))
            return max(float(betainc((moved.size - 1) / 2, 0.5, max(1 - share, 0))), 2.0 ** (1 - moved.size))
        ups = np.arange(count + 1)
        reached = np.add.outer(totals, size * (2 * ups - count)).ravel()
        _, first, where = np.unique(reached.round(8), return_index=True, return_inverse=True)
        binomial = np.diff(bdtr(ups, count, 0.5), prepend=0)
        totals, chances = (
            reached[first],
            np.bincount(where, np.outer(chances, binomial).ravel()).astype(float),
        )
    return min(1.0, 2 * float(chances[totals <= -abs(moved.sum()) + 1e-7].sum()))
