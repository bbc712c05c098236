"""What the next update would change."""

import difflib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from agentlab.agents import AgentConfig
from agentlab.analysis.shown import Shown
from agentlab.evaluation.case import Case
from agentlab.evaluation.dataset import Dataset
from agentlab.evaluation.rows import by_id
from agentlab.memory import Example
from agentlab.privacy import mask_personal
from agentlab.reports.blocks import Block, Patch, Text
from agentlab.tuning.drafting import guideline_of
from agentlab.tuning.instructions import PARTS
from agentlab.tuning.records import Correction, Ledger, Review, Rule

Corrections = Mapping[str, Correction]

TITLES = {
    "prompt": "Prompt",
    "examples": "Examples",
    "judge": "Guidelines judge",
    "dataset": "Evaluation dataset",
    "tools": "Tool descriptions",
    "configuration": "Configuration",
}


class Plan(Shown):
    """How the feedback would change the agent. It is false if nothing would change.

    Attributes:
        before: The current configuration.
        after: The candidate.
        without_example: Ids of the reviewed cases whose answers make no sense outside their conversation.
    """

    def __init__(
        self, before: AgentConfig, after: AgentConfig, held: Corrections, wanted: Corrections
    ) -> None:
        self.before, self.after, self.held, self.wanted = before, after, held, wanted
        self.without_example: list[str] = []

    @cached_property
    def changes(self) -> dict[str, list[str]]:
        """For each of the six keys of `TITLES`, the lines of a unified diff; none where nothing changes."""
        changed = [key for key in {**self.held, **self.wanted} if self.held.get(key) != self.wanted.get(key)]
        old = [row for key in changed for row in _rows(key, self.held, self.wanted)]
        new = [row for key in changed for row in _rows(key, self.wanted, self.held)]
        before, after = _parts(self.before, old), _parts(self.after, new)
        return {
            part: list(difflib.unified_diff(before[part], after[part], lineterm="", n=2))[2:]
            for part in TITLES
        }

    def __bool__(self) -> bool:
        return self.before.digest != self.after.digest or self.held != self.wanted

    def _blocks(self) -> list[Block]:
        patches: list[Block] = [Patch(TITLES[part], lines) for part, lines in self.changes.items() if lines]
        if self.without_example:
            note = "Reviewed answers that depend on earlier turns or injected faults give no example"
            patches.append(Text(f"{note}: {len(self.without_example)}.", "aside"))
        return patches or [Text("Only the links to reviews change." if self else "Nothing would change.")]


def make_plan(
    ledger: Ledger, config: AgentConfig, dataset: Dataset, standing: Sequence[Review], rules: Sequence[Rule]
) -> Plan:
    """The candidate follows from the feedback alone, so applying it twice adds nothing."""
    updates = [update for update in ledger.updates.all() if update.dataset == dataset.name]
    held = updates[-1].corrections if updates else {}
    by_case: dict[str, list[Review]] = defaultdict(list)
    for review in standing:
        by_case[review.case_id].append(review)
    rows = by_id(row for row in dataset.rows if row.case_id in by_case)
    lessons = {key: _lesson(reviews, rows.get(key, []), held.get(key)) for key, reviews in by_case.items()}

    # What was put into the configuration by other means than tuning stays.
    known = ledger.rules.all()
    ids = {rule.guideline_id for rule in known}
    shown = [key for rule in rules for key in rule.shown]
    examples = [example for example in config.examples if not example.sources]
    others = [guideline for guideline in config.guidelines if guideline.guideline_id not in ids]
    shown += [s.removeprefix("case:") for other in others for s in other.sources if s.startswith("case:")]
    after = config.replace(
        **{PARTS[part]: text for part, text in ledger.settings.edits.items()},
        guidelines=[*others, *map(guideline_of, rules)],
        examples=[*examples, *(example for example, _ in lessons.values() if example)],
        tool_notes=_notes(config, ids, rules),
        taught_cases=sorted({*by_case, *shown, *(e.case_id for e in examples if e.case_id)}),
    )
    if after.examples and ledger.settings.similarity:
        after = after.replace(similarity=ledger.settings.similarity)
    plan = Plan(config, after, held, {key: fix for key, (_, fix) in lessons.items() if fix})
    plan.without_example = [key for key, (example, _) in lessons.items() if example is None]
    return plan


def corrected(groups: dict[str, list[Case]], held: Corrections, wanted: Corrections) -> dict[str, list[Case]]:
    """A dataset's rows with other corrections in force. A case edited since is left alone."""
    changed = [key for key in {**held, **wanted} if held.get(key) != wanted.get(key)]
    untouched = [key for key in changed if groups.get(key, []) in _either(key, held, wanted)]
    return groups | {key: _rows(key, wanted, held) for key in untouched}


def _either(key: str, held: Corrections, wanted: Corrections) -> list[list[Case]]:
    return [_rows(key, held, wanted), *([wanted[key].before] if key in wanted else [])]


def _rows(key: str, corrections: Corrections, other: Corrections) -> list[Case]:
    return corrections[key].after if key in corrections else other[key].before


def _lesson(
    reviews: Sequence[Review], rows: list[Case], held: Correction | None
) -> tuple[Example | None, Correction | None]:
    """The example and the change to the dataset that one case's reviews amount to."""
    newest, case = reviews[-1], reviews[-1].case
    answer = newest.expected or newest.answer
    own = held.before if held and rows in (held.after, []) else rows
    said = next((review.expected for review in reversed(reviews) if review.expected), None)
    seen = {review.case.expected for review in reviews} | {review.expected for review in reviews}
    seen |= {held.before[0].expected} if held and held.before else set()
    fix = None
    if own and own[0].expected is not None and own[0].expected not in seen:
        answer = own[0].expected  # someone has rewritten it since the review, and that is the later word
    elif said or not own or own[0].expected is None:
        expected = said or answer or ""
        expected = expected if newest.paired else mask_personal(expected)
        if not any(expected in row.answers for row in own):
            fix = Correction(own, [replace(own[0] if own else case, expected=expected, alternatives=[])])
    if case.history or case.faults:
        return None, fix
    example = Example(
        question=mask_personal(case.question),
        answer=mask_personal(answer or ""),
        reason=newest.reason and mask_personal(newest.reason),
        case_id=case.case_id,
        group=case.cluster,
        trace_id=newest.trace_id,
        sources=(newest.review_id,),
    )
    return example, fix


def _notes(config: AgentConfig, ids: set[str], rules: Sequence[Rule]) -> dict[str, str]:
    ours = {" ".join(str(rule).split()) for rule in config.guidelines if rule.guideline_id in ids}
    lines = {
        tool: [x for x in note.splitlines() if x not in ours] for tool, note in config.tool_notes.items()
    }
    for rule in rules:
        if rule.tool:
            lines.setdefault(rule.tool, []).append(" ".join(str(guideline_of(rule)).split()))
    return {tool: "\n".join(notes) for tool, notes in lines.items() if notes}


def _parts(config: AgentConfig, rows: Sequence[Case]) -> dict[str, list[str]]:
    settings = {
        "guidelines": len(config.guidelines),
        "examples": len(config.examples),
        "examples shown for a question": config.example_count,
        "examples retrieved by": config.similarity,
        "cases taught on": len(config.taught_cases),
    }
    texts = {
        "prompt": [config.prompt],
        "examples": [f"{example.question} → {example.answer}" for example in config.examples],
        "judge": [str(guideline) for guideline in config.guidelines],
        "dataset": [f"{row.question} → {row.expected or ''}" for row in rows],
        "tools": [f"{name}: {text}" for name, text in config.tool_descriptions.items()],
        "configuration": [f"{name}: {value}" for name, value in settings.items()],
    }
    return {part: "\n".join(lines).splitlines() for part, lines in texts.items()}
