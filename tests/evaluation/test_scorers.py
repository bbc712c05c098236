import contextlib
import functools

import numpy as np
import pytest

import agentlab as al
from agentlab import scorers, tracing

CASE = al.Case(question="q", expected="yes")


def score(scorer, answer="a", case=CASE, trace=None):
    [found] = scorer.score(case, answer, trace).values()
    return found


@pytest.mark.parametrize(
    ("returned", "value"),
    [
        (False, False),
        (0, 0),
        (np.bool_(True), True),
        (np.float32(0.5), 0.5),
        ("polite", "polite"),
        (None, None),
    ],
)
def test_a_value_keeps_its_type(returned, value):
    found = score(al.scorer(lambda: (returned, "why")))
    assert (found.value, type(found.value), found.reason, found.error) == (value, type(value), "why", None)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda: 1 / 0, {}, "ZeroDivisionError"),
        (lambda: float("nan"), {}, "nan"),
        (lambda: [True], {}, r"\[True\]"),
        (lambda: 11, {"range": (0, 10)}, "outside its range"),
        (lambda: "no", {"kind": "boolean"}, "expected a boolean"),
    ],
)
def test_a_failure_is_an_error_and_not_a_verdict(function, options, cause):
    found = score(al.scorer(function, **options))
    assert found.value is None
    assert cause.replace("\\", "") in found.error


def test_a_scorer_that_cannot_work_is_refused_when_it_is_made():
    with pytest.raises(al.InputError, match="parameter 'outputs'"):
        al.scorer(lambda outputs: True)
    with pytest.raises(al.InputError, match="column of every run"):
        al.scorer(lambda: True, name="passed")
    with pytest.raises(al.InputError, match="outside"):
        al.scorer(lambda: 1, range=(0, 1), pass_mark=60)


def test_one_call_can_give_several_scores_and_is_billed_once():
    several = al.scorer(
        lambda answer: {"a": True} if answer else al.Score(error="x", cost=1), names=["a", "b"]
    )
    assert [(s.value, bool(s.error)) for s in several.score(CASE, "x").values()] == [
        (True, False),
        (None, True),
    ]
    assert [(s.error, s.cost) for s in several.score(CASE, "").values()] == [("x", 1), ("x", None)]


def test_the_version_follows_behaviour_and_not_layout():
    def plain(answer):
        return len(answer) > 3

    def spaced(answer):
        """Says so."""
        return len(answer) > (3)  # the same

    def longer(answer):
        return len(answer) > 4

    def among(words):
        return al.scorer(lambda answer: answer in words)

    def over(answer, limit):
        return len(answer) > limit

    assert al.scorer(plain).version == al.scorer(spaced).version != al.scorer(longer).version
    assert al.scorer(plain).version != al.scorer(plain, pass_mark=1).version
    assert among(["a"]).version == among(["a"]).version != among(["b"]).version
    assert len({al.scorer(functools.partial(over, limit=n)).version for n in (1, 2)}) == 2
    assert scorers.contains("a").version != scorers.contains("b").version


def test_the_version_follows_a_setting_or_helper_but_not_a_log():
    notebook = {"__name__": "notebook"}
    exec("LIMIT = 3\nseen = []\ndef size(a): return len(a)", notebook)
    exec("def long(answer):\n seen.append(answer)\n return size(answer) > LIMIT", notebook)
    long = al.scorer(notebook["long"])
    versions = [long.version]
    for cell in ("long('abc')", "LIMIT = 4", "def size(a): return len(a.split())"):
        exec(cell, notebook)
        versions.append(long.version)
    assert versions[0] == versions[1]
    assert len(set(versions)) == 3
    assert al.scorer(notebook["long"]).version == long.version


@pytest.mark.parametrize(
    ("scorer", "good", "bad"),
    [
        (scorers.not_empty(), "a", " \n"),
        (scorers.exact(), " yes\n", "Yes"),
        (scorers.exact(ignore_case=True), "YES", "yes!"),
        (scorers.contains(), "Oh YES.", "no"),
        (scorers.contains("扩容", "GiB"), "扩容 5 gib", "扩容"),
        (scorers.regex(r"\d+ GiB"), "add 5 GiB", "add GiB"),
        (scorers.json_schema(), "[1]", "NaN"),
        (scorers.json_schema({"required": ["n"]}), '```json\n{"n": 1}\n```', "{}"),
    ],
)
def test_text_scorers(scorer, good, bad):
    assert (score(scorer, good).value, score(scorer, bad).value) == (True, False)


@pytest.fixture(scope="module")
def trace():
    @al.trace(kind="tool")
    def price(disk, gib, rush=False):
        return 12

    with tracing.capture() as spans, al.span("agent", kind="agent") as root:
        al.trace(lambda: None, name="disk", kind="tool")()
        price("d-1", gib=1)
        with contextlib.suppress(ZeroDivisionError):
            al.trace(lambda: 1 / 0, name="delete", kind="tool")()
        root.set_usage(input_tokens=70, output_tokens=30)
    return al.Trace(spans)


@pytest.mark.parametrize(
    ("scorer", "value"),
    [
        (scorers.no_error(), False),
        (scorers.max_tokens(100), True),
        (scorers.max_tokens(99), False),
        (scorers.max_latency(ms=600_000), True),
        (scorers.max_latency(ms=0), False),
        (scorers.tools_required("price", "disk"), True),
        (scorers.tools_required(["price", "resize"]), False),
        (scorers.tools_required(), None),
        (scorers.tools_forbidden("resize"), True),
        (scorers.tools_forbidden("delete"), False),
        (scorers.tools_in_order("disk", "delete"), True),
        (scorers.tools_in_order("price", "disk"), False),
        (scorers.tool_arguments({"price": {"disk": "d-1"}}), True),
        (scorers.tool_arguments({"price": {"disk": "d-2"}}), False),
        (scorers.tool_arguments({"price": {"gib": True}}), False),
    ],
)
def test_trace_scorers(trace, scorer, value):
    found = score(scorer, trace=trace)
    assert (found.value, found.error) == (value, None)
    assert value is True or found.reason


def test_tool_scorers_read_the_cases_own_rules(trace):
    case = al.Case(
        question="q", required_tools=["disk"], forbidden_tools=["delete"], tool_order=["disk", "price"]
    )
    rules = (scorers.tools_required(), scorers.tools_forbidden(), scorers.tools_in_order())
    assert [score(rule, case=case, trace=trace).value for rule in rules] == [True, False, True]


def test_unknown_usage_does_not_pass_a_budget():
    with tracing.capture() as spans, al.span("agent"):
        pass
    assert "does not say" in score(scorers.max_tokens(10), trace=al.Trace(spans)).error
