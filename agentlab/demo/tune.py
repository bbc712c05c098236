"""What `agentlab demo --tune` does: one real round of tuning, with a script in the reviewer's seat."""

import itertools
import os
import textwrap
from pathlib import Path
from typing import Any

from agentlab.evaluation import scorers
from agentlab.lab import Lab
from agentlab.models import Model
from agentlab.tuning import Outcome

REVIEWS = 6

# What the reviewer knows and the agent does not: (the fact, the reason, the right answer, questions).
_HOUSE_RULES = (
    (
        "Ledger",
        "Invoices are in the Ledger tab.",
        "You will find your invoices in the Ledger tab.",
        (
            "Where can I download my invoice?",
            "I need a copy of last month's invoice.",
            "How do I get a receipt for my payment?",
            "Can you send me the invoice for March?",
            "Our accountant wants all of this year's invoices.",
            "Where do I see my bills?",
        ),
    ),
    (
        "02:00",
        "Say that backups run every night at 02:00.",
        "Backups run every night at 02:00.",
        (
            "When do backups run?",
            "How often is my disk backed up?",
            "What time is the daily backup?",
            "Do you take backups automatically?",
            "When will the next backup happen?",
            "Is there a backup schedule?",
        ),
    ),
    (
        "MoveKit",
        "For migrations, recommend MoveKit.",
        "Use MoveKit to migrate your data.",
        (
            "How do I migrate my data from another provider?",
            "Can you help us move our files to your service?",
            "What is the best way to migrate 10 TB?",
            "Is there a migration tool?",
            "We want to move our data from our own servers.",
            "How can I migrate a disk to another region?",
        ),
    ),
)
_UNRELATED = (
    ("What does NAS stand for?", "network", "NAS stands for network-attached storage."),
    ("What is the capital of Japan?", "Tokyo", "It is Tokyo."),
    ("How many seconds are in a minute?", "60", "There are 60."),
    ("What does RAID stand for?", "redundant", "RAID stands for redundant array of independent disks."),
)


def demo(folder: str | os.PathLike[str] = "agentlab-demo", *, model: Model | None = None) -> Outcome:
    """Teach a help desk three house rules from a few reviews, and print its answers before and after.

    Args:
        folder: Gets a new lab each time.
        model: Answers and drafts; the embedded one by default.
    """
    model = model or Model.local(max_tokens=100)
    model.chat("Say OK.")  # a wrong URL or key is one clear error, not a deck of failed cards
    paths = (Path(folder).expanduser() / f"tuning-lab-{number}" for number in itertools.count(1))
    pairs: list[dict[str, Any]] = [
        {"question": question, "expected": expected, "facts": [fact], "reason": reason}
        for fact, reason, expected, questions in _HOUSE_RULES
        for question in questions
    ]
    pairs += [{"question": q, "expected": a, "facts": [fact], "reason": a} for q, fact, a in _UNRELATED]
    with Lab(next(path for path in paths if not path.exists())) as lab:
        agent = lab.agent(
            "storage-desk",
            model=model,
            description="Answers questions about a cloud storage service.",
            instructions="You are the assistant of a cloud storage service. Answer in one short sentence.",
        )
        has_the_fact = scorers.contains(name="has_the_fact")
        tuning = lab.tune(agent, lab.dataset("house-rules", pairs), model=model, scorers=[has_the_fact])

        print(f"1. A scripted reviewer judges {REVIEWS} answers from {model.name}", flush=True)
        for card in tuning.recommend(REVIEWS).to_dicts():
            case = tuning.pairs.dataset[card["case_id"]]
            good = case.facts[0].casefold() in (card["answer"] or "").casefold()
            correction = {} if good else {"reason": case["reason"], "expected": case.expected}
            tuning.review(card["trace_id"], "good" if good else "bad", **correction)
            _show(case.question, answer=card["answer"], review="good" if good else f"bad: {case['reason']}")

        print("\n2. Guidelines are drafted, and those that rest on a review are accepted", flush=True)
        for draft in tuning.propose().to_dicts():
            if draft["sources"] and not draft["flags"]:
                _show(tuning.accept(draft["guideline_id"]).text, scope=draft["scope"] or "always")

        print("\n3. The new version is tried beside the current one, on questions with no review", flush=True)
        outcome = tuning.apply()
        if outcome.trial and outcome.trial.comparison:
            for row in outcome.trial.comparison.cases.filter(taught=False).to_dicts():
                title = f"{row['question']}  [{row['change']}]"
                _show(title, before=row["baseline_answer"], after=row["candidate_answer"])
        print(f"\n{outcome.message}\nLab  {lab.path}", flush=True)
    return outcome


def _show(title: str, **lines: str | None) -> None:
    print(f"   {title}")
    for name, text in lines.items():
        print(f"     {name:<7}{textwrap.shorten(text or '(no answer)', 100, placeholder=' …')}")
