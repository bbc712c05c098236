"""The tasks, their questions and the scripted reviewer."""

import csv
import json
import os
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

POOL = 300
TEST = 80
DEVELOPMENT = 36


class Item(NamedTuple):
    """`topic` is what feedback on the question is about, and `reason` what is said of a wrong answer."""

    question: str
    expected: str
    topic: str
    reason: str


@dataclass
class Task:
    """`pool(seed)` gives the questions that may be reviewed. With `labels`, every answer is one of them."""

    name: str
    description: str
    instructions: str
    pool: Callable[[int], list[Item]]
    test: list[Item]
    is_right: Callable[[Item, str], bool]
    labels: tuple[str, ...] = ()


class Feedback(NamedTuple):
    item: Item
    answer: str
    good: bool


def review(task, item, answer):
    """The scripted reviewer: every arm gets a verdict and, for a wrong answer, the same reason and answer."""
    return Feedback(item, answer, task.is_right(item, answer))


def _data(name):
    return Path(os.environ["AGENTLAB_TEST_DATA"], "learning", name)


def _labelling(name, description, reason, pool, test):
    """A task of giving each message its label. `pool` and `test` hold (text, label) pairs."""
    labels = tuple(sorted({label for _, label in pool}))
    held = {text for text, _ in test}

    def items(pairs):
        return [Item(text, label, label, reason.format(label)) for text, label in pairs]

    free = items((text, label) for text, label in dict(pool).items() if text not in held)
    return Task(
        name=name,
        description=description,
        instructions=f"{description} Reply with one of these labels and nothing else: {', '.join(labels)}.",
        pool=lambda seed: random.Random(seed).sample(free, min(POOL, len(free) * 4 // 5)),
        test=items(test),
        is_right=lambda item, answer: answer.strip() == item.expected,
        labels=labels,
    )


def banking(*, development=False):
    """Twelve intents of Banking77, drawn by seed. Development has twelve others."""

    def read(name):
        with _data(f"banking77/{name}.csv").open(encoding="utf-8", newline="") as file:
            return [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]

    train, test = read("train"), read("test")
    drawn = random.Random(0).sample(sorted({label for _, label in train}), 24)
    intents = drawn[12:] if development else drawn[:12]
    test = [pair for pair in test if pair[1] in intents]
    return _labelling(
        "banking-development" if development else "banking",
        "You sort the messages of a bank's customers by intent.",
        "Messages like this one get the label {}.",
        [pair for pair in train if pair[1] in intents],
        random.Random(0).sample(test, DEVELOPMENT if development else TEST),
    )


def crosswoz():
    """The domain of a Chinese user's turn."""

    def read(name):
        lines = _data(f"crosswoz/{name}.jsonl").read_text(encoding="utf-8").splitlines()
        return [(row["text"], row["label"]) for row in map(json.loads, lines)]

    return _labelling(
        "crosswoz",
        "You sort the messages of visitors to Beijing by domain.",
        "这类消息的标签是{}。",
        read("pool"),
        random.Random(0).sample(read("test"), TEST),
    )
