"""House rules for the demo's storage assistant: facts that only a reviewer can tell it.

The questions in house.csv are model-written. One that no rule is about has a pattern for its right answer.
"""

import csv
import random
import re
from pathlib import Path

from tests.benchmarks.learning.tasks import Item, Task

# topic: (the detail that a right answer has, the reviewer's reason, the reviewer's answer)
RULES = {
    "refund": (
        "RF-12",
        "Refund requests must be sent to form RF-12.",
        "Please fill in form RF-12 for a refund.",
    ),
    "deleted": (
        "45 days",
        "Say that deleted data can be restored for 45 days.",
        "Deleted data can be restored for 45 days.",
    ),
    "outage": (
        "pulse.example",
        "For outages, point to pulse.example.",
        "Please check pulse.example for current incidents.",
    ),
    "discount": (
        "extension 204",
        "Discounts are handled by sales on extension 204.",
        "Please call sales on extension 204 about discounts.",
    ),
    "login": (
        "KeyDesk",
        "Sign-in problems must be sent to KeyDesk.",
        "Please go to KeyDesk to get back into your account.",
    ),
}


def house():
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    patterns = {row["question"]: row["pattern"] for row in rows}
    test, pool = ([_item(row) for row in rows if row["split"] == split] for split in ("test", "pool"))

    def is_right(item, answer):
        """It has its own rule's detail, and no other rule's."""
        found = {topic for topic, (detail, *_) in RULES.items() if detail.casefold() in answer.casefold()}
        if item.topic in RULES:
            return found == {item.topic}
        return not found and bool(re.search(patterns[item.question], answer, re.IGNORECASE))

    return Task(
        name="house",
        description="Answers questions about a cloud storage service.",
        instructions="You are the assistant of a cloud storage service. Answer in one short sentence.",
        pool=lambda seed: random.Random(seed).sample(pool, len(pool) * 4 // 5),
        test=test,
        is_right=is_right,
    )


def _item(row):
    if row["rule"]:
        _, reason, answer = RULES[row["rule"]]
        return Item(row["question"], answer, row["rule"], reason)
    return Item(row["question"], row["expected"], row["question"], "That is not correct.")
