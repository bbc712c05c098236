import itertools

import numpy as np
import pytest
from scipy import stats as scipy_stats

from agentlab import InputError, stats
from agentlab.analysis import numbers
from tests.benchmarks.calibration import DESIGNS, simulate

JUDGE = {"true_pass": 45, "false_fail": 5, "true_fail": 40, "false_pass": 10}


def outcomes(fixed, broken, same=0):
    return [0] * fixed + [1] * broken + [1] * same, [1] * fixed + [0] * broken + [1] * same


@pytest.mark.parametrize(
    ("passes", "n", "interval"),
    [(104, 124, (0.7640, 0.8931)), (122, 124, (0.9431, 0.9956)), (3, 3, (0.4385, 1)), (10, 10, (0.7225, 1))],
)
def test_a_pass_rate_has_wilsons_interval(passes, n, interval):
    values = [1] * passes + [0] * (n - passes)
    assert stats.wilson(passes, n)[1:3] == pytest.approx(interval, abs=5e-5)
    assert stats.mean_interval(values, bounds=(0, 1)) == pytest.approx(stats.wilson(passes, n), abs=1e-9)


@pytest.mark.parametrize(
    ("fixed", "broken", "p"),
    [
        (5, 0, 0.0625),
        (6, 0, 0.03125),
        (8, 2, 0.109375),
        (18, 0, 7.63e-6),
        (20, 2, 1.21e-4),
        (0, 0, 1),
        (4, 4, 1),
    ],
)
def test_single_trials_get_mcnemars_exact_test(fixed, broken, p):
    assert stats.mcnemar(fixed, broken) == pytest.approx(p, rel=2e-3)
    assert stats.paired(*outcomes(fixed, broken, 50)).p_value == pytest.approx(p, rel=2e-3)


@pytest.mark.parametrize(("fixed", "broken", "same"), [(11, 14, 75), (6, 0, 94), (0, 0, 10), (1, 7, 2)])
def test_the_interval_of_a_change_solves_tangos_equation(fixed, broken, same):
    n, found = fixed + broken + same, stats.paired(*outcomes(fixed, broken, same))
    for delta, z in ((found.low, 1.959964), (found.high, -1.959964)):
        q = np.roots(
            [2 * n, (2 * n - fixed + broken) * delta - fixed - broken, -broken * delta * (1 - delta)]
        ).max()
        assert (fixed - broken - n * delta) / np.sqrt(n * (2 * q + delta * (1 - delta))) == pytest.approx(
            z, abs=1e-4
        )


@pytest.mark.parametrize(
    "changes", [[1, 2, 2, -1, 3, 0, 1, 2, -2, 3], [0.31, 1.7, -0.42, 0.93, 2.2, 0.11, -1.3]]
)
def test_the_test_counts_every_flip_of_signs(changes):
    totals = np.array(list(itertools.product((-1, 1), repeat=len(changes)))) @ changes
    found = stats.paired([0] * len(changes), np.array(changes) / 3, bounds=None, graded=True)
    assert found.p_value == pytest.approx(np.mean(abs(totals) >= abs(sum(changes)) - 1e-9))


def test_many_different_changes_get_students_test():
    before, noise = np.random.default_rng(0).normal(size=(2, 300))
    found = stats.paired(before, before + noise + 0.1, bounds=None, graded=True)
    expected = scipy_stats.ttest_rel(before + noise + 0.1, before)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found[1:3] == pytest.approx(expected.confidence_interval(), abs=0.005)


def test_copies_within_a_cluster_add_no_certainty():
    before, after = outcomes(4, 1, 5)
    copied = stats.paired(
        np.repeat(before, 6), np.repeat(after, 6), clusters=np.repeat(list("abcdefghij"), 6)
    )
    assert copied[:5] == pytest.approx(stats.paired(before, after)[:5])
    assert copied.n == 60


def test_missing_values_are_left_out_and_missing_labels_stand_alone():
    found = stats.mean_interval([1, None, 0, float("nan"), 1], clusters=[None] * 5, bounds=(0, 1))
    assert found == pytest.approx(stats.wilson(2, 3))
    assert stats.mean_interval([None]) == (None, None, None, 0)
    assert stats.mean_interval([4.0]) == (4, None, None, 1)
    assert stats.paired([1, None], [None, 1]).p_value is None


def test_holm_allows_for_several_tests():
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_detectable_change_is_never_zero_for_identical_results():
    assert stats.detectable_change(0.2, 50) == pytest.approx(0.177, abs=5e-4)
    assert stats.paired([1] * 20, [1] * 20).detectable == pytest.approx(7.85 / 20, abs=1e-3)


def test_passes_over_trials():
    np.testing.assert_allclose(stats.pass_hat_k([3, 4, 1, 1], [4, 4, 4, 1], 2), [0.5, 1, 0, np.nan])
    np.testing.assert_allclose(stats.pass_at_k([3, 0, 1], [4, 4, 4], 2), [1, 0, 0.5])
    with pytest.raises(InputError, match="k is 0"):
        stats.pass_hat_k([1], [1], 0)


def test_agreement_between_raters():
    people, judge = [True] * 50 + [False] * 50, [True] * 45 + [False] * 45 + [True] * 10
    assert stats.kappa(people, judge) == pytest.approx(0.7)
    assert stats.kappa([True], [True]) is None
    assert stats.balanced_accuracy(**JUDGE) == pytest.approx((0.85, 0.7637, 0.9022, 100), abs=1e-3)


def test_the_difference_of_independent_rates_has_newcombes_interval():
    found = stats.difference(stats.wilson(48, 80), stats.wilson(56, 70))
    assert found == pytest.approx((0.2, 0.0524, 0.3339, 150), abs=1e-4)
    assert stats.difference(stats.wilson(0, 0), stats.wilson(1, 2)).value is None


def test_a_judges_rate_is_corrected_for_its_errors():
    assert stats.rogan_gladen(350, 500, **JUDGE) == pytest.approx((0.7143, 0.6078, 0.8473, 500), abs=5e-5)
    with pytest.raises(InputError, match="not clearly better than chance"):
        stats.rogan_gladen(350, 500, **JUDGE | {"true_fail": 6, "false_pass": 44})
    with pytest.raises(InputError, match="label some of each"):
        stats.rogan_gladen(350, 500, **JUDGE | {"true_fail": 0, "false_pass": 0})


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_false_alarms_are_rare_and_intervals_cover(design):
    settings = [(10, 0.98), (10, 0.5), (100, 0.8), (500, 0.02)]
    found = [simulate(design, n, rate, repeats=80, seed=n) for n, rate in settings]
    # Over 320 repeats, these limits are about two standard errors from 5% and 95%.
    assert np.mean([row["false_alarms"] for row in found]) <= 0.075
    assert 0.925 <= np.mean([row["mean_covered"] for row in found]) < 1
    assert np.mean([row["change_covered"] for row in found]) >= 0.925


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (numbers.percent, 0.73, "73%"),
        (numbers.percent, 0.9999, "99.99%"),
        (numbers.percent, 0.00002, "0.002%"),
        (numbers.percent, None, "–"),
        (numbers.points, -0.0301, "−3 points"),
        (numbers.number, 12345.6, "12,346"),
        (numbers.number, 100, "100"),
        (numbers.duration, 1530, "1.53 s"),
        (numbers.dollars, 0.000123, "$0.000123"),
    ],
)
def test_numbers_are_never_rounded_to_none_or_all(show, value, text):
    assert show(value) == text
