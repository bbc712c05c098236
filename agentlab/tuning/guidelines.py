"""Guidelines from proposal to acceptance, and what a person should know about each."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from msgspec.structs import replace

from agentlab.agents import Agent
from agentlab.errors import InputError, NotFoundError
from agentlab.privacy import mask_personal
from agentlab.tuning import wording
from agentlab.tuning.drafting import new_rule, tool_named
from agentlab.tuning.instructions import Instructions
from agentlab.tuning.pairs import Pairs
from agentlab.tuning.records import Ledger, Review, Rule, typed
from agentlab.tuning.reviews import Reviews

FLAGS = {
    "memorises": "It copies one case, so it may teach nothing about others.",
    "contradicts": "It contradicts another guideline.",
    "locked": "It contradicts a locked part of the instructions.",
    "withdrawn": "The reviews behind it were withdrawn. It is left out of updates unless you edit it.",
    "personal": "It holds what looks like personal data.",
}

_LIST = pl.List(pl.String)
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("guideline_id", "text", "scope", "state", "tool"), pl.String),
    **dict.fromkeys(("flags", "contradicts", "sources", "trace_ids", "questions"), _LIST),
    "warning": pl.String,
    "applied": pl.Boolean,
}


class Guidelines:
    """Every change is saved at once, and reaches the agent with the next update."""

    def __init__(
        self, ledger: Ledger, agent: Agent, pairs: Pairs, reviews: Reviews, instructions: Instructions
    ) -> None:
        self._store, self._rules, self._agent = ledger.store, ledger.rules, agent
        self._pairs, self._reviews, self._instructions = pairs, reviews, instructions

    def open(self) -> list[Rule]:
        """Those that are proposed or accepted."""
        return [rule for rule in self._rules.all() if rule.state in ("proposed", "accepted")]

    def in_force(self, standing: Sequence[Review]) -> list[Rule]:
        """The accepted ones that still have their grounds. Those that say the same become one."""
        ids = {review.review_id for review in standing}
        merged: list[Rule] = []
        for rule in self._rules.all():
            if rule.state != "accepted" or _groundless(rule, ids):
                continue
            rule = replace(rule, sources=tuple(source for source in rule.sources if source in ids))
            twin = next((at for at, held in enumerate(merged) if _same(held, rule)), None)
            if twin is None:
                merged.append(rule)
            else:
                merged[twin] = _widened(merged[twin], rule)
        return merged

    def offer(self, draft: Rule) -> None:
        """Propose a draft, or link its reviews to the guideline that says the same."""
        for held in self._rules.all():
            if held.guideline_id != draft.guideline_id and not _said_before(held, draft):
                continue
            if held.state == "proposed":
                self._put(_widened(held, draft))
                return
            # A wider scope for an accepted guideline is a proposal of its own.
            within = wording.joined(held.scope, draft.scope) == held.scope
            if held.state != "accepted" or within or held.guideline_id == draft.guideline_id:
                self._put(replace(_widened(held, draft), scope=held.scope, contradicts=held.contradicts))
                return
        self._put(draft)

    def add(self, text: str, scope: str | None, tool: str | None) -> Rule:
        text, scope = _required(text), typed("scope", scope)
        rule = new_rule(text, scope, state="accepted", own=True, tool=self._tool(tool, text))
        with self._store.transaction():
            for held in self._rules.all():
                same = _same(held, rule) and wording.repeats(held.scope or "", scope or "")
                if same or held.guideline_id == rule.guideline_id:
                    kept = held if held.state == "accepted" else replace(rule, sources=held.sources)
                    return self._put(replace(kept, guideline_id=held.guideline_id, own=True))
            return self._put(rule)

    def accept(self, guideline_id: str) -> Rule:
        return self._move(guideline_id, "accepted", ("proposed", "rejected"), "edit or delete it")

    def reject(self, guideline_id: str) -> Rule:
        return self._move(guideline_id, "rejected", ("proposed",), "only a proposal can be rejected")

    def delete(self, guideline_id: str) -> Rule:
        return self._move(guideline_id, "deleted", ("proposed", "accepted", "rejected"), "")

    def edit(self, guideline_id: str, text: str | None, scope: str | None, tool: str | None) -> Rule:
        with self._store.transaction():
            held = self._get(guideline_id)
            rule = replace(
                held,
                text=held.text if text is None else _required(text),
                scope=held.scope if scope is None else typed("scope", scope),
                tool=held.tool if tool is None else self._tool(tool, ""),
                own=True,
                drafted=held.drafted or held.text,
                contradicts=None,
            )
            for other in self._rules.all():
                if held.guideline_id in (other.contradicts or ()):
                    self._put(replace(other, contradicts=None))
            return self._put(rule)

    def frame(self) -> pl.DataFrame:
        rules = [rule for rule in self._rules.all() if rule.state != "deleted"]
        standing = {review.review_id: review for review in self._reviews.standing()}
        locked, opposed = self._instructions.locked_texts, _contradictions(self.open())
        applied = self._agent.config.guidelines
        rows = []
        for rule in rules:
            reviews = [standing[source] for source in rule.sources if source in standing]
            found = {
                "memorises": self._memorises(rule, reviews),
                "contradicts": opposed.get(rule.guideline_id),
                "locked": any(_against(rule, passage) for passage in locked),
                "withdrawn": _groundless(rule, standing),
                "personal": not rule.own and mask_personal(rule.text) != rule.text,
            }
            flags = [flag for flag in FLAGS if found[flag]]
            row: dict[str, Any] = {name: getattr(rule, name) for name in list(_SCHEMA)[:5]}
            row |= {"flags": flags, "contradicts": opposed.get(rule.guideline_id, [])}
            row |= {"sources": [r.review_id for r in reviews], "trace_ids": [r.trace_id for r in reviews]}
            row |= {"questions": [review.case.question for review in reviews]}
            row |= {"warning": " ".join(FLAGS[flag] for flag in flags) or None}
            covers = (wording.joined(g.scope, rule.scope) == g.scope for g in applied if _says(g.text, rule))
            rows.append(row | {"applied": any(covers)})
        return pl.DataFrame(rows, _SCHEMA)

    def _memorises(self, rule: Rule, reviews: Sequence[Review]) -> bool:
        texts = [text for text in (rule.text, *(rule.scope or "").split("; ")) if text]
        now, outside = self._pairs.now, [r.case for r in reviews if r.case_id not in self._pairs.now.dataset]
        questions = pl.concat([now.questions, wording.padded(case.question for case in outside)])
        clusters = pl.concat([now.frame["cluster"], pl.Series([c.cluster for c in outside], dtype=pl.String)])
        return wording.memorises("\n".join(texts), questions, clusters)

    def _move(self, guideline_id: str, state: Any, allowed: tuple[str, ...], advice: str) -> Rule:
        with self._store.transaction():
            rule = self._get(guideline_id)
            if rule.state not in allowed:
                raise InputError(f"The guideline {rule.text!r:.80} is {rule.state} already; {advice}.")
            return self._put(replace(rule, state=state))

    def _get(self, guideline_id: str | Rule) -> Rule:
        key = guideline_id.guideline_id if isinstance(guideline_id, Rule) else guideline_id
        rule = self._rules.get(key)
        if rule is None or rule.state == "deleted":
            raise NotFoundError(f"There is no guideline {key!r:.80}; see `tuning.guidelines()`.")
        return rule

    def _put(self, rule: Rule) -> Rule:
        if rule != self._rules.get(rule.guideline_id):
            self._rules.put(rule.guideline_id, rule)
        return rule

    def _tool(self, tool: str | None, text: str) -> str | None:
        names = [spec.name for spec in self._agent.config.tools]
        if tool and tool not in names:
            raise InputError(f"The agent has no tool {tool!r:.80}; it has {names or 'none'}.")
        return tool_named(text, names) if tool is None else tool or None


def _required(text: object) -> str:
    if not isinstance(text, str) or not (rule := typed("guideline", text)):
        raise InputError(f"The guideline is {text!r:.80}; give the rule as text.")
    return rule


def _groundless(rule: Rule, standing: Any) -> bool:
    return bool(rule.sources) and not rule.own and not any(source in standing for source in rule.sources)


def _says(text: str, rule: Rule) -> bool:
    return wording.repeats(text, rule.text)


def _same(a: Rule, b: Rule) -> bool:
    return _says(a.text, b) and (a.tool == b.tool or None in (a.tool, b.tool))


def _said_before(held: Rule, draft: Rule) -> bool:
    return _same(held, draft) or (held.drafted is not None and _says(held.drafted, draft))


def _widened(held: Rule, other: Rule) -> Rule:
    scope = wording.joined(held.scope, other.scope)
    return replace(
        held,
        scope=scope,
        tool=held.tool or other.tool,
        sources=tuple(dict.fromkeys(held.sources + other.sources)),
        # One that a person wrote, or that came from the pairs, does not come to depend on a review.
        own=held.own or not held.sources,
        shown=tuple(dict.fromkeys(held.shown + other.shown)),
        contradicts=held.contradicts if scope == held.scope else None,
    )


def _against(rule: Rule, passage: str) -> bool:
    sentences = wording.sentences(passage)
    return passage in (rule.contradicts or ()) or any(wording.opposes(rule.text, s) for s in sentences)


def _contradictions(rules: Sequence[Rule]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for at, a in enumerate(rules):
        for b in rules[:at]:
            seen = b.guideline_id in (a.contradicts or ()) or a.guideline_id in (b.contradicts or ())
            if seen or (wording.opposes(a.text, b.text) and wording.overlap(a.scope, b.scope)):
                found.setdefault(a.guideline_id, []).append(b.guideline_id)
                found.setdefault(b.guideline_id, []).append(a.guideline_id)
    return found
