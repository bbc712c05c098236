"""An agent that follows its configuration without a model, and pairs to tune it on."""

import re

TOPICS = {
    "refund": "How do I get a refund for {}?",
    "invoice": "Where can I download the invoice of {}?",
    "resize": "Can the disk in {} be made larger?",
    "backup": "请问{}的备份保留多久？",
}
PLACES = ["Oslo", "Lima", "Cairo", "Quito", "Hanoi", "Perth", "Turin", "Dakar", "Sofia", "Kyoto"]
PLACES += [f"{place} {side}" for side in ("north", "south", "east") for place in PLACES]
UNSURE = "I do not know."


def pairs(each=2):
    return [
        {"question": question.format(place), "expected": f"See the {topic} desk."}
        for topic, question in TOPICS.items()
        for place in PLACES[:each]
    ]


def follower(question, agent_config):
    """Obeys `If asked X, say "Y"`, else repeats the nearest example."""
    for word, answer in re.findall(r'If asked (\S+), say "(.*?)"', agent_config.prompt):
        if word == "anything" or word in question:
            return answer
    return agent_config.examples[-1].answer if agent_config.examples else UNSURE


def card(tuning, word):
    """The first card with this word in its question."""
    return next(row for row in tuning.recommend().to_dicts() if word in row["question"])


def correct(tuning, word, reason="Send them to the right desk.", expected=None):
    row = card(tuning, word)
    return tuning.review(row["trace_id"], "bad", reason=reason, expected=expected or row["expected"])
