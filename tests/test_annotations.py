"""Users' functions whose annotations cannot be evaluated, or whose imports are lazy."""

import inspect
import runpy
from typing import TYPE_CHECKING

import pytest

import agentlab as al

if TYPE_CHECKING:
    from decimal import Decimal


@pytest.mark.parametrize("decorate", [al.trace, al.operations.gateway])
def test_a_traced_method_may_name_its_own_class(lab, decorate):
    class Cart:
        @decorate
        def add(self, price: Decimal) -> Cart:
            return self

    with lab.record():
        Cart().add(3)
    assert lab.spans()["inputs"].to_list() == ['{"price":3}']


def test_agents_and_scorers_may_name_types_that_only_a_checker_sees(lab):
    def agent(question: str, history: list[Decimal]) -> Decimal:
        return question.upper()

    def same(answer: Decimal, expected: Decimal) -> bool | None:
        return answer == expected

    assert al.scorer(same).kind == "boolean"
    case = al.Case(question="a", expected="A", history=[{"role": "user", "content": "Hi"}])
    for each in (agent, lab.agent("mine", agent)):
        assert lab.evaluate(each, [case], same).totals["pass_rate"] == 1


def test_a_scorer_keeps_its_version_once_a_lazy_import_has_loaded(tmp_path):
    source = "lazy from string import digits\ndef numeric(answer): return answer in digits"
    (path := tmp_path / "checks.py").write_text(source)
    numeric = runpy.run_path(path)["numeric"]
    before = al.scorer(numeric).version
    assert numeric("12")
    assert al.scorer(numeric).version == before


def test_help_can_show_every_public_signature():
    public = [getattr(module, name) for module in (al, al.widgets) for name in module.__all__]
    methods = [member for each in public for _, member in inspect.getmembers_static(each, inspect.isfunction)]
    assert len([inspect.signature(method) for method in methods]) > 100
