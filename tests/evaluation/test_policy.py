import pytest

import agentlab as al
from agentlab.evaluation import Metric

METRICS = [
    Metric(name="safety", version="1", kind="boolean"),
    Metric(name="exact", version="1", kind="boolean"),
    Metric(name="clarity", version="1", kind="number", range=(0, 100), pass_mark=60),
    Metric(name="length", version="1", kind="number"),
]
WEIGHTED = al.Policy(weights={"clarity": 8}, threshold=0.7)
ERROR = object()


@pytest.mark.parametrize(
    ("policy", "values", "passed", "overall", "vetoed"),
    [
        (al.Policy(), (True, True, 60, 0), True, 2.6 / 3, []),
        (al.Policy(), (True, True, 59, 0), False, 2.59 / 3, []),
        (al.Policy(), (None, True, None, None), True, 1, []),
        (al.Policy(), (None, None, None, 5), None, None, []),
        (al.Policy(), (True, ERROR, 90, 0), None, None, []),
        (al.Policy(), (True, True, 100, ERROR), None, 1, []),
        (al.Policy(), (True, ERROR, 10, 0), False, None, []),
        (al.Policy(weights={"exact": 0}), (True, False, 100, 0), True, 1, []),
        (WEIGHTED, (True, False, 75, 0), True, 0.7, []),
        (WEIGHTED, (True, False, 74, 0), False, 0.692, []),
        (WEIGHTED, (False, True, 100, 0), False, 0.9, ["safety"]),
        (WEIGHTED, (ERROR, True, 100, 0), None, None, []),
        (WEIGHTED, (True, ERROR, 50, 0), False, None, []),
        (al.Policy(threshold=0.5, vetoes=[]), (False, True, 100, 0), True, 2 / 3, []),
        (al.Policy(threshold=0.5, vetoes=["clarity"]), (True, True, 50, 0), False, 2.5 / 3, ["clarity"]),
    ],
)
def test_how_scores_add_up(policy, values, passed, overall, vetoed):
    scores = {
        metric.name: al.Score(error="down") if value is ERROR else al.Score(value)
        for metric, value in zip(METRICS, values, strict=True)
    }
    assert policy.decide(METRICS, scores, crashed=False) == (passed, pytest.approx(overall), vetoed)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vetoes": ["safty"]}, "names 'safty'"),
        ({"vetoes": ["length"]}, "cannot fail"),
        ({"weights": {"length": 1}}, "no scale"),
        ({"weights": {"exact": -1}}, "0 or more"),
        ({"threshold": 80}, "from 0 to 1"),
    ],
)
def test_a_policy_that_could_not_take_effect_is_refused(options, cause):
    with pytest.raises(al.InputError, match=cause):
        al.Policy(**options).check(METRICS)
