"""Tuning an agent from human feedback."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from agentlab.lab.base import LabBase
lazy from agentlab.agents import Agent
lazy from agentlab.evaluation import Policy
lazy from agentlab.evaluation.run import Scorers
lazy from agentlab.memory import Similarity
lazy from agentlab.models import Model, Models
lazy from agentlab.tuning import Tuning


class TuningMethods(LabBase):
    """Tuning an agent from human feedback."""

    if TYPE_CHECKING:

        @cached_property
        def models(self) -> Models: ...

    def tune(
        self,
        agent: Agent,
        cases: Any = None,
        *,
        model: Model | str | None = None,
        scorers: Scorers = None,
        policy: Policy | None = None,
        reserve: float = 0.2,
        similarity: Similarity | None = None,
    ) -> Tuning:
        """Start tuning an agent, or go on where it was left.

        Args:
            agent: From `lab.agent`: the ready-made one, or your own callable that takes `agent_config`.
            cases: At least three reference pairs: a dataset or its name, or anything that `dataset` reads.
                Without them, the pairs of last time, or none until `tuning.pairs.save`.
            model: Drafts guidelines and judges the trial. Without one, a reviewer's reason is the draft.
            scorers: What the trial measures; by default correctness, safety and the guidelines.
            policy: When a case of the trial passes, and which scorers are vetoes.
            reserve: The share of 20 or more pairs that is kept for checking, up to 100.
            similarity: How cards are ordered and examples retrieved. `"meaning"` learns from fewer reviews,
                and needs the `local` extra; it is the default with the embedded model, else `"wording"`.
        """
        model = self.models[model] if isinstance(model, str) else model
        return Tuning(
            self.store,
            agent,
            cases,
            model=model,
            scorers=scorers,
            policy=policy,
            reserve=reserve,
            similarity=similarity,
        )
