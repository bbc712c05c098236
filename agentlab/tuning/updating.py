"""Applying a plan and taking it back, each in one transaction."""

from dataclasses import dataclass

from agentlab.agents import Agent, AgentConfig
from agentlab.analysis.shown import Shown
from agentlab.errors import InputError
from agentlab.evaluation import judges
from agentlab.evaluation.dataset import Dataset
from agentlab.evaluation.online.saved import SavedScorers
from agentlab.models import Model
from agentlab.reports.blocks import Block, Verdict
from agentlab.tuning.instructions import PARTS
from agentlab.tuning.plan import Corrections, Plan, corrected
from agentlab.tuning.records import Ledger, Update
from agentlab.tuning.trial import Trial


@dataclass(frozen=True, repr=False)
class Outcome(Shown):
    """What `apply` did. It is true if the agent changed.

    Attributes:
        version: The number of the agent's version afterwards.
        trial: None if there was nothing to try, or the check was skipped.
    """

    applied: bool
    message: str
    version: int
    diff: Plan
    trial: Trial | None = None

    def __bool__(self) -> bool:
        return self.applied

    def _blocks(self) -> list[Block]:
        tried = self.trial._blocks()[1:] if self.trial else []
        headline = Verdict(self.message, tone="good" if self.applied else "bad" if self.diff else "plain")
        return [headline, *tried, *(self.diff._blocks() if self.diff else [])]


def judge_name(agent: str) -> str:
    return f"{agent.replace('.', '_')[:80]}_guidelines"


def guidelines_judge(model: Model, config: AgentConfig) -> judges.Judge | None:
    rules = config.guidelines
    return judges.guidelines(model, rules, name=judge_name(config.name)) if rules else None


def commit(
    ledger: Ledger, agent: Agent, model: Model | None, plan: Plan, *, message: str, tag: str | None
) -> AgentConfig:
    with ledger.changing_settings() as settings:
        if agent.config.digest != plan.before.digest:
            raise InputError(f"Agent {agent.name!r} changed while this update was being tried; apply again.")
        config = agent.update(plan.after, note=message)
        if tag is not None:
            agent.tag(tag)
        _follow(ledger, config, model or agent.model, settings.dataset, plan.held, plan.wanted)
        update = Update(
            before=plan.before.number,
            after=config.number,
            dataset=settings.dataset,
            corrections=dict(plan.wanted),
            message=message,
        )
        ledger.updates.put(update.update_id, update)
        settings.edits = {k: text for k, text in settings.edits.items() if text != getattr(config, PARTS[k])}
    return config


def roll_back(ledger: Ledger, agent: Agent, model: Model | None) -> AgentConfig:
    with ledger.changing_settings() as settings:
        if not (updates := ledger.updates.all()):
            raise InputError(f"No update of agent {agent.name!r} is in force, so there is none to roll back.")
        last, undone = updates.pop(), agent.config
        before, after = agent.at(last.before).config, agent.at(last.after).config
        # What was taught by other means since the update is no part of it.
        kept = {
            field: [
                *getattr(before, field),
                *(x for x in getattr(undone, field) if x not in getattr(after, field)),
            ]
            for field in ("guidelines", "examples", "taught_cases")
        }
        config = agent.update(before.replace(**kept))
        earlier = [update.corrections for update in updates if update.dataset == last.dataset]
        _follow(
            ledger,
            config,
            model or agent.model,
            last.dataset,
            last.corrections,
            earlier[-1] if earlier else {},
        )
        ledger.updates.delete(last.update_id)
        # Like the reviews and guidelines, edited instructions wait for the next update.
        edited = {k: getattr(undone, name) for k, name in PARTS.items()}
        settings.edits = {
            k: text for k, text in edited.items() if text != getattr(config, PARTS[k])
        } | settings.edits
    return config


def _follow(
    ledger: Ledger,
    config: AgentConfig,
    model: Model | None,
    dataset: str,
    held: Corrections,
    wanted: Corrections,
) -> None:
    """Bring the judge and the dataset in line with a configuration."""
    saved, name = SavedScorers(ledger.store), judge_name(config.name)
    if not config.guidelines:
        if saved.find(name):
            saved.delete(name)
    elif saved.find(name):
        saved.edit(name, guidelines=config.guidelines)
    elif model is not None:  # off, as scoring live traffic costs money
        saved.save("guidelines", name=name, guidelines=config.guidelines, model=model.name, enabled=False)
    if held != wanted:
        note = f"Tuning: version {config.number} of {config.name}"
        Dataset(ledger.store, dataset).edit(note, lambda groups: corrected(groups, held, wanted))
