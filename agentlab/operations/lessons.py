"""Turning a rejected case into something that the agent keeps."""

from collections import defaultdict
from typing import Any

import polars as pl

from agentlab.agents import AgentConfig
from agentlab.agents.versions import Versions, version_frame
from agentlab.errors import InputError
from agentlab.evaluation.case import Case
from agentlab.memory import Example, Guideline
from agentlab.operations.values import required, text
from agentlab.privacy import mask_credentials, mask_personal
from agentlab.store import Store

_SOURCE = "case:"
_LIMIT = 20_000


def agent_names(store: Store) -> list[str]:
    return version_frame(store)["agent"].unique(maintain_order=True).to_list()


def add_guideline(store: Store, agent: str, case: Case | None, rule: str, scope: str | None) -> AgentConfig:
    """Make a version with one more guideline. The same rule again only gains this case as a source."""
    scope = text(scope) and _typed("scope", scope)
    new = Guideline(text=_typed("text", rule), scope=scope)
    with store.transaction():
        config = Versions(store, agent).current()
        held = {guideline.guideline_id: guideline for guideline in config.guidelines}
        sources = [*held.get(new.guideline_id, new).sources, *([_SOURCE + case.case_id] if case else [])]
        held[new.guideline_id] = Guideline(text=new.text, scope=scope, sources=tuple(dict.fromkeys(sources)))
        return _teach(store, config, case, "A guideline from a rejected case", guidelines=list(held.values()))


def add_example(store: Store, agent: str, case: Case | None, answer: str, reason: str | None) -> AgentConfig:
    """Make a version that is shown this answer for similar questions, in place of any it had for the case."""
    if case is None or case.history:
        why = "has no readable request" if case is None else "makes no sense without its earlier turns"
        raise InputError(f"This case {why}, so it cannot be an example; make a guideline of it.")
    example = Example(
        question=case.question,
        answer=mask_personal(_typed("answer", answer)),
        reason=reason and mask_personal(reason),
        case_id=case.case_id,
        group=case.cluster,
        trace_id=case.trace_id,
    )
    with store.transaction():
        config = Versions(store, agent).current()
        others = [held for held in config.examples if held.case_id != case.case_id]
        return _teach(store, config, case, "An example from a rejected case", examples=[*others, example])


def learnt(store: Store) -> pl.DataFrame:
    """By `case_id`, the `guidelines` and the `example` that the agents now have from that case."""
    rules: dict[str, list[str]] = defaultdict(list)
    answers: dict[str, str] = {}
    for name in agent_names(store):
        config = Versions(store, name).current()
        for guideline in config.guidelines:
            for source in guideline.sources:
                if source.startswith(_SOURCE):
                    rules[source.removeprefix(_SOURCE)].append(str(guideline))
        answers |= {example.case_id: example.answer for example in config.examples if example.case_id}
    rows = [(case_id, rules.get(case_id), answers.get(case_id)) for case_id in {*rules, *answers}]
    return pl.DataFrame(
        rows, {"case_id": pl.String, "guidelines": pl.List(pl.String), "example": pl.String}, orient="row"
    )


def _typed(name: str, value: object) -> str:
    if len(found := required(name, value)) > _LIMIT:
        raise InputError(f"`{name}` has {len(found):,} characters and the limit is {_LIMIT:,}; shorten it.")
    return mask_credentials(found)


def _teach(store: Store, config: AgentConfig, case: Case | None, note: str, **changes: Any) -> AgentConfig:
    # Comparisons report a case that the agent was taught on apart from the others.
    taught = sorted({*config.taught_cases, *([case.case_id] if case else [])})
    return Versions(store, config.name).put(config.replace(taught_cases=taught, **changes), note)
