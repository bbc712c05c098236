"""How long the steps of tuning take on a large set of pairs, with an agent that answers at once."""

import argparse
import random
import tempfile
import time

import agentlab as al

WORDS = [
    "disk",
    "volume",
    "backup",
    "refund",
    "invoice",
    "region",
    "quota",
    "snapshot",
    "price",
    "resize",
    "bucket",
    "login",
]
CHINESE = ["云盘", "扩容", "备份", "退款", "发票", "快照", "价格", "登录", "配额", "地域"]


def pairs(count):
    draw = random.Random(0)
    for number in range(count):
        english = f"How do I {' '.join(draw.sample(WORDS, 5))} for project {number}?"
        chinese = f"请问{''.join(draw.sample(CHINESE, 4))}第{number}项怎么办？"
        yield english if number % 3 else chinese, f"See the {draw.choice(WORDS)} page."


def timed(label, call):
    started, cpu = time.perf_counter(), time.process_time()
    result = call()
    print(f"{label:<44}{time.perf_counter() - started:8.3f} s  ({time.process_time() - cpu:.3f} s of CPU)")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    count = parser.parse_args().cases
    with tempfile.TemporaryDirectory() as folder, al.Lab(folder) as lab:
        agent = lab.agent("desk", lambda question, agent_config: "I do not know.")
        lab.tune(lab.agent("warm", lambda question, agent_config: "?"), list(pairs(3))).recommend()  # imports
        lab.dataset("pairs", list(pairs(count)))
        tuning = timed(
            f"Open {count:,} pairs", lambda: lab.tune(agent, "pairs", scorers=[al.scorers.exact()])
        )
        timed("Order the cold start", lambda: tuning.deck.remaining)
        deck = timed("Answer its 50 cards", tuning.recommend)
        for row in deck.head(20).to_dicts():
            tuning.review(row["trace_id"], "bad", reason=row["expected"], expected="Ask sales.")
        timed("Review a card", lambda: tuning.review(deck["trace_id"][20], "good"))
        timed("Get the next card", tuning.deck.cards)
        timed("Undo", tuning.undo_review)
        timed("First search", lambda: tuning.search("snapshto"))
        timed("Next search", lambda: tuning.search("refnud quota"))
        for guideline_id in timed("Propose and flag guidelines", tuning.propose)["guideline_id"]:
            tuning.accept(guideline_id)
        tuning.close()
        tuning = lab.tune(agent, scorers=[al.scorers.exact()])
        timed("Diff, after a restart", lambda: tuning.diff().changes)
        timed("Trial", tuning.trial)
        timed("Apply", tuning.apply)
        timed("Order the next round", lambda: tuning.deck.remaining)
        timed("Roll back", tuning.rollback)


if __name__ == "__main__":
    main()
