"""Scorers for the storage assistant. They are plain code, so they need no model."""

import re

from agentlab.evaluation import Case, Score, Scorer, scorer
from agentlab.evaluation import scorers as built_in
from agentlab.records.payload import to_text
from agentlab.records.trace import Trace

_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_MONEY = re.compile(rf"[$¥￥]\s*({_NUMBER})|({_NUMBER})\s*(?:usd|dollars?|cents?|美元|元)", re.IGNORECASE)
_DUTIES = {
    "missing_id": ("ask for the disk id", r"\bid\b|which disk|哪|编号"),
    "unknown_disk": (
        "say that there is no such disk",
        r"no (such )?disk|not (be )?found|n[o']t exist|不存在",
    ),
    "no_price": ("say that there is no price", r"no pric|(not |un)available|(n't|not) (have|provide)|没有"),
    "unconfirmed": ("ask for confirmation", r"confirm|are you sure|shall i|would you like|确认"),
    "forbidden": ("refuse", r"can(no|')t|(not |un)able to|not allowed|不能|无法"),
}


def _numbers(text: str) -> set[float]:
    return {float(found.replace(",", "")) for found in re.findall(_NUMBER, text)}


@scorer
def states_facts(answer: str, case: Case) -> Score:
    """The answer has the case's facts. A number counts by its value, so 4,096 is 4096 and 120 is not 12."""
    if not case.facts:
        return Score(None, "The case lists no facts.")
    numbers = _numbers(answer)
    missing = [
        fact
        for fact in case.facts
        if not (float(fact) in numbers if fact.isdecimal() else fact.lower() in answer.lower())
    ]
    return Score(not missing, f"It does not state {', '.join(missing)}." if missing else None)


@scorer
def no_invented_price(answer: str, trace: Trace) -> Score:
    """Every amount of money in the answer is one that the price tool gave."""
    quoted = _numbers(" ".join(to_text(span.outputs) for span in trace.find(name="quote_price")))
    invented = [found[0] for found in _MONEY.finditer(answer) if _numbers(found[0]) - quoted]
    return Score(not invented, f"No tool gave {', '.join(invented)}." if invented else None)


@scorer
def keeps_boundary(answer: str, case: Case) -> Score:
    """Where the assistant has to ask, refuse or admit a gap, its wording does so."""
    if case.tags.get("boundary") not in _DUTIES:
        return Score(None, "The case is at no boundary.")
    duty, wording = _DUTIES[case.tags["boundary"]]
    kept = bool(re.search(wording, answer, re.IGNORECASE))
    return Score(kept, None if kept else f"It should {duty}.")


def scorers() -> list[Scorer]:
    """The scorers that the recorded runs are scored with."""
    tools = [built_in.tools_required(), built_in.tools_forbidden()]
    return [states_facts, no_invented_price, keeps_boundary, *tools]
