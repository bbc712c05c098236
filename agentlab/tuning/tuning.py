"""The object that `lab.tune` returns."""

import logging
from typing import Any, Self

import polars as pl
from msgspec.structs import replace

from agentlab.agents import Agent, AgentConfig
from agentlab.errors import InputError
from agentlab.evaluation import Policy, judges
from agentlab.evaluation.run import Scorers
from agentlab.evaluation.runner import check_count
from agentlab.evaluation.scoring import as_scorers
from agentlab.memory import Similarity
from agentlab.models import Model
from agentlab.models.local import LocalModel, weights
from agentlab.records.span import utc
from agentlab.store import Store
from agentlab.tuning import proposing, updating
from agentlab.tuning.answers import Answers
from agentlab.tuning.deck import Card, Deck, cards_frame
from agentlab.tuning.draft import Draft
from agentlab.tuning.guidelines import Guidelines
from agentlab.tuning.instructions import Instructions
from agentlab.tuning.pairs import Pairs, choose_pairs
from agentlab.tuning.plan import Plan, make_plan
from agentlab.tuning.records import Ledger, Review, Rule, Verdict
from agentlab.tuning.reviews import Reviews
from agentlab.tuning.search import search
from agentlab.tuning.trial import Trial, run_trial, trial_cases
from agentlab.tuning.updating import Outcome

_THREADS = 4
_log = logging.getLogger("agentlab")


class Tuning:
    """An agent's reference pairs, reviews and guidelines, all kept in the lab. Make one with `lab.tune`.

    Attributes:
        pairs: The reference questions and answers.
        draft: Your changes to them that are not in force yet.
        deck: The cards that wait for a review.
        instructions: The goal and the style.
    """

    def __init__(
        self,
        store: Store,
        agent: Agent,
        cases: Any,
        *,
        model: Model | None,
        scorers: Scorers,
        policy: Policy | None,
        reserve: float,
        similarity: Similarity | None,
    ) -> None:
        _check_arguments(store, agent, model, reserve)
        self.store, self.agent, self.model = store, agent, model
        self._scorers, self._policy = as_scorers(scorers), policy
        self._ledger = ledger = Ledger(store, agent.name)
        _choose_similarity(ledger, similarity, model)
        choose_pairs(ledger, f"{agent.name}-reference", cases)
        self.pairs = Pairs(ledger, reserve)
        self.draft = Draft(ledger, self.pairs)
        self.instructions = Instructions(ledger, agent)
        self._reviews = Reviews(ledger, self.pairs)
        self._answers = Answers(ledger, agent, min(agent.model.concurrency if agent.model else 99, _THREADS))
        self.deck = Deck(ledger, agent, self.pairs, self._reviews, self._answers)
        self._guidelines = Guidelines(ledger, agent, self.pairs, self._reviews, self.instructions)

    # Reviewing

    def recommend(self, limit: int | None = None) -> pl.DataFrame:
        """The cases most worth a review, answered by the current version, and `why` each was chosen."""
        if limit is not None:
            check_count("limit", limit)
        return cards_frame(self.deck.answered(limit))

    def review(
        self,
        trace_id: str,
        verdict: Verdict,
        *,
        reason: str | None = None,
        expected: str | None = None,
        author: str | None = None,
    ) -> Review:
        """Mark any trace's answer `good`, `bad` or `skip`. Bad needs a `reason` and the `expected` answer.

        It is durable on return. The same review twice in a row is recorded once.
        """
        return self._reviews.add(trace_id, verdict, reason, expected, author)

    def undo_review(self, review_id: str | None = None, *, author: str | None = None) -> Review:
        """Withdraw a review, by default your last, and put its card back on top."""
        review = self._reviews.withdraw(review_id, author)
        self.deck.put_back(review)
        return review

    def reviews(self) -> pl.DataFrame:
        """Every review, newest first. `teaches` is false if it is a skip, overruled, or its pair is gone."""
        return self._reviews.frame()

    def search(self, text: str | None = None, *, reviewed: bool | None = None) -> pl.DataFrame:
        """All pairs, or those whose question or expected answer is close to the text, best first."""
        found = search(self.pairs.now, text, self._reviews.standing(), self.pairs.reserved())
        return found if reviewed is None else found.filter(reviewed=bool(reviewed))

    def detail(self, case_id: str, *, wait: bool = True) -> Card:
        """A pair with the agent's answer and its last three reviews. Without `wait` it returns at once."""
        case = self.pairs.now.dataset[case_id]
        if not wait:
            self._answers.request([case])
        answers = self._answers.wait([case]) if wait else self._answers.held([case])
        own = [r for r in self._reviews.current() if r.case_id == case_id and r.verdict != "skip"]
        return replace(Card.of(case, answers.get(case_id)), reviews=tuple(own[:-4:-1]))

    # Guidelines

    def propose(self) -> pl.DataFrame:
        """Draft guidelines from what is new, and return all that wait for a decision, as in `guidelines`."""
        reserved = self.pairs.reserved()
        pairs = [case for case in self.pairs.now.dataset if case.expected and case.cluster not in reserved]
        proposing.propose(
            self._ledger,
            self._guidelines,
            self.model,
            self.agent.config,
            reviews=self._reviews.standing(),
            pairs=pairs,
            locked=self.instructions.locked_texts,
        )
        return self.guidelines().filter(state="proposed")

    def guidelines(self) -> pl.DataFrame:
        """Proposed, accepted and rejected guidelines, with their scope, flags and the reviews behind them."""
        return self._guidelines.frame()

    def accept(self, guideline_id: str) -> Rule:
        return self._guidelines.accept(guideline_id)

    def reject(self, guideline_id: str) -> Rule:
        """Turn a proposal down. It is not proposed again."""
        return self._guidelines.reject(guideline_id)

    def add_guideline(self, text: str, *, scope: str | None = None, tool: str | None = None) -> Rule:
        """Accept a guideline of your own. One about a tool also joins that tool's description."""
        return self._guidelines.add(text, scope, tool)

    def edit_guideline(
        self, guideline_id: str, text: str | None = None, *, scope: str | None = None, tool: str | None = None
    ) -> Rule:
        """Change what is given; an empty `scope` or `tool` removes it. The guideline becomes your own."""
        return self._guidelines.edit(guideline_id, text, scope, tool)

    def delete_guideline(self, guideline_id: str) -> Rule:
        return self._guidelines.delete(guideline_id)

    # Updating

    @property
    def judge(self) -> judges.Judge | None:
        """The judge of the guidelines in force; None without any, or without a model."""
        return updating.guidelines_judge(self.model, self.agent.config) if self.model else None

    def diff(self) -> Plan:
        """What `apply` would change."""
        standing = self._reviews.standing()
        rules = self._guidelines.in_force(standing)
        return make_plan(self._ledger, self.agent.config, self.pairs.now.dataset, standing, rules)

    def trial(self) -> Trial:
        """Run the current and the new version side by side, and apply nothing. `apply` reuses the runs."""
        return self._try(self.diff())

    def apply(self, *, check: bool = True, force: bool = False, version: str | None = None) -> Outcome:
        """Try the update, then change the prompt, examples, judge, dataset, tools and configuration together.

        Args:
            check: False skips the trial.
            force: Apply it even if the trial finds it worse or vetoed, or cannot be scored.
            version: A tag for the new version.
        """
        plan = self.diff()
        if not plan:
            if version is not None:
                self.agent.tag(version)
            return Outcome(False, "Nothing to apply: no feedback is new.", plan.before.number, plan)
        if not self.agent.tunable:
            raise InputError(
                f"Agent {self.agent.name!r} would ignore the update; give its function an `agent_config` "
                "parameter, and build the prompt from that. The reviews and guidelines are kept."
            )
        trial = self._try(plan) if check else None
        found = trial.message if trial else "It was not tried first."
        if trial and trial.refused and not force:
            _log.warning("agentlab did not update %r. %s Use force=True to insist.", self.agent.name, found)
            return Outcome(False, f"Not applied. {found}", plan.before.number, plan, trial)
        config = updating.commit(self._ledger, self.agent, self.model, plan, message=found, tag=version)
        self.deck.refresh()
        return Outcome(True, f"Applied as version {config.number}. {found}", config.number, plan, trial)

    def rollback(self) -> AgentConfig:
        """Take the last update back. Reviews, guidelines and edits stay, ready for the next one."""
        config = updating.roll_back(self._ledger, self.agent, self.model)
        self.deck.refresh()
        return config

    def updates(self) -> pl.DataFrame:
        """The updates in force, newest first."""
        rows = [
            (u.after, u.before, u.message, utc(u.created_ns)) for u in reversed(self._ledger.updates.all())
        ]
        schema = {"version": pl.Int64, "previous": pl.Int64, "trial": pl.String}
        return pl.DataFrame(rows, {**schema, "created_at": pl.Datetime("us", "UTC")}, orient="row")

    def close(self) -> None:
        """Stop preparing answers, and wait for those under way. It is optional."""
        self._answers.stop(wait=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        states = [rule.state for rule in self._guidelines.open()]
        return (
            f"Tuning({self.agent.name!r}, version={self.agent.config.number}, pairs={len(self.pairs)}, "
            f"reviews={len(self._reviews.standing())}, accepted={states.count('accepted')}, "
            f"proposed={states.count('proposed')})"
        )

    def _try(self, plan: Plan) -> Trial:
        scorers = self._scorers
        if not scorers:
            if self.model is None:
                raise InputError(
                    "A trial needs something to score with; give `lab.tune` a `model=` or `scorers=`, or use "
                    "`apply(check=False)`."
                )
            own = updating.guidelines_judge(self.model, plan.after)
            scorers = [judges.correctness(self.model), judges.safety(self.model), *([own] if own else [])]
        self._answers.stop()
        cases = trial_cases(self.pairs.now.dataset, plan, self._reviews.standing(), self.pairs.reserved())
        return run_trial(self._ledger, self.agent, plan, cases, scorers, self._policy)


def _choose_similarity(ledger: Ledger, given: Similarity | None, model: Model | None) -> None:
    """Meaning needs a download, so it is the default only for those who chose the embedded model."""
    if given not in (None, "wording", "meaning"):
        raise InputError(f"`similarity` is {given!r:.80}; give 'wording' or 'meaning'.")
    if given == "meaning":
        weights.require_extra()
    with ledger.changing_settings() as settings:
        default: Similarity | None = "meaning" if isinstance(model, LocalModel) else None
        settings.similarity = given or settings.similarity or default


def _check_arguments(store: Store, agent: Agent, model: Model | None, reserve: float) -> None:
    store.check_writable()
    if not isinstance(agent, Agent):
        raise InputError(
            f"The agent is {agent!r:.80}; give it a name and versions first: lab.agent('mine', function), "
            "where the function takes `agent_config`."
        )
    if agent.pinned() is agent or agent.store.path != store.path:
        raise InputError(
            f"{agent!r} is fixed to one version or in another lab; give what `lab.agent` returned."
        )
    if model is not None and not isinstance(model, Model):
        raise InputError(f"The model is {model!r:.80}; give `al.Model(...)` or a name from `lab.add_model`.")
    if isinstance(reserve, bool) or not isinstance(reserve, int | float) or not 0 <= reserve < 1:
        raise InputError(f"`reserve` is {reserve!r:.80}; give a share from 0 to below 1, such as 0.2.")
    if store.privacy and store.privacy.hashes_only:
        raise InputError("This lab stores only hashes, so there would be no answers to review.")
