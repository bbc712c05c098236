"""One pass of drafting: from new reviews, from the pairs, and a look for contradictions."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from agentlab.agents import AgentConfig
from agentlab.errors import AgentlabWarning, ModelError
from agentlab.evaluation.case import Case
from agentlab.fingerprint import digest
from agentlab.memory import varied_order
from agentlab.models import Model, ReplyError
from agentlab.models.local import LocalModel
from agentlab.progress import progress
from agentlab.tuning import drafting
from agentlab.tuning.guidelines import Guidelines
from agentlab.tuning.records import Ledger, Review, Rule


def propose(
    ledger: Ledger,
    guidelines: Guidelines,
    model: Model | None,
    config: AgentConfig,
    *,
    reviews: Sequence[Review],
    pairs: Sequence[Case],
    locked: Sequence[str],
) -> None:
    """Each draft is stored as it comes, and nothing is drafted twice."""
    jobs: dict[str, Callable[[], list[Rule]]] = {
        review.review_id: partial(_from_review, model, config, review)
        for review in reviews
        if review.verdict == "bad"
    }
    if model is not None and pairs:
        key = digest([config.name, config.description, config.declared_instructions, ledger.settings.dataset])
        jobs[key] = partial(drafting.from_pairs, model, config, _sample(pairs, reviews))

    def keep(key: str, rules: list[Rule]) -> None:
        with ledger.store.transaction():
            for rule in rules:
                guidelines.offer(rule)
            ledger.drafted.put(key, key)

    done = set(ledger.drafted.all())
    _each(model, "Drafting", [key for key in jobs if key not in done], lambda key: jobs[key](), keep)
    if model is not None and not isinstance(model, LocalModel):  # which finds contradictions everywhere
        _look_for_contradictions(ledger, guidelines.open(), model, locked)


def _sample(pairs: Sequence[Case], reviews: Sequence[Review]) -> list[Case]:
    """Up to five reviewed pairs, and others only to make three: a pair that is shown can check nothing."""
    reviewed = {r.case_id: replace(r.case, expected=r.expected or r.answer) for r in reviews}
    others = [case for case in pairs[:1000] if case.case_id not in reviewed]
    wanted = varied_order([case.question for case in others])[: max(3 - len(reviewed), 0)]
    return [*list(reviewed.values())[:5], *(others[at] for at in wanted)]


def _from_review(model: Model | None, config: AgentConfig, review: Review) -> list[Rule]:
    return [drafting.from_review(model, config, review)]


def _look_for_contradictions(ledger: Ledger, rules: list[Rule], model: Model, locked: Sequence[str]) -> None:
    texts = {rule.guideline_id: str(drafting.guideline_of(rule)) for rule in rules}
    texts |= {passage: passage for passage in locked}

    def look(rule: Rule) -> tuple[str, ...]:
        keys = [key for key in texts if key != rule.guideline_id]
        return tuple(keys[at] for at in drafting.contradicted(model, rule, [texts[key] for key in keys]))

    def keep(rule: Rule, found: tuple[str, ...]) -> None:
        with ledger.store.transaction():
            held = ledger.rules.get(rule.guideline_id)
            if held and (held.text, held.scope) == (rule.text, rule.scope):
                ledger.rules.put(held.guideline_id, replace(held, contradicts=found))

    if len(texts) > 1:
        _each(model, "Comparing", [rule for rule in rules if rule.contradicts is None], look, keep)


def _each[T, R](
    model: Model | None, title: str, items: Sequence[T], work: Callable[[T], R], keep: Callable[[T, R], None]
) -> None:
    errors: list[ModelError] = []
    pool = ThreadPoolExecutor(model.concurrency if model else 1)
    try:
        futures = [pool.submit(work, item) for item in items]
        for item, future in progress(title, total=len(items), iterable=zip(items, futures, strict=True)):
            try:
                keep(item, future.result())
            except ModelError as error:
                errors.append(error)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if not errors:
        return
    message = f"{title} guidelines failed for {len(errors)} of {len(items)}; the next try repeats only those."
    # A reply that cannot be read may never get better, and must not stand in the way of the other drafts.
    if fatal := next((error for error in errors if not isinstance(error, ReplyError)), None):
        raise ModelError(f"{message} {fatal}") from fatal
    warnings.warn(f"{message} {errors[0]}", AgentlabWarning, stacklevel=4)
