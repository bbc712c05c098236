"""Similarity over 100,000 texts, and online scoring: `python -m tests.benchmarks.memory [COUNT]`."""

import random
import sys
import tempfile
import time
from datetime import UTC, datetime

import agentlab as al
from agentlab.memory import Index, near_duplicates, varied_order
from agentlab.records.payload import to_json


def timed(title, work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"{title:<48}{time.perf_counter() - wall:7.2f} s, {time.process_time() - cpu:.2f} s of CPU")
    return result


def questions(count, letters, space):
    """Sentences of 8 to 16 words with a natural skew; one in five repeats another with a word added."""
    rng = random.Random(0)
    words = ["".join(rng.choices(letters, k=rng.randint(3, 8) if space else 2)) for _ in range(5000)]
    drawn = iter(rng.choices(words, [1 / rank for rank in range(1, 5001)], k=16 * count))
    texts = [space.join(next(drawn) for _ in range(rng.randint(8, 16))) for _ in range(count * 4 // 5)]
    return texts + [rng.choice(texts) + space + rng.choice(words) for _ in range(count - len(texts))]


def similarity(language, texts):
    print(f"{len(texts):,} {language} texts")
    index = timed("  index", lambda: Index(texts))
    timed("  100 searches", lambda: [index.nearest(text) for text in texts[:100]])
    leaders = timed("  near-duplicates", lambda: near_duplicates(texts))
    print(f"    kept {len(set(leaders)):,}, of {len(texts) * 4 // 5:,} originals")
    timed("  most varied first", lambda: varied_order(texts))


def online(texts):
    with tempfile.TemporaryDirectory() as folder, al.Lab(folder) as lab:
        spans = [
            al.Span(trace_id=f"{n:032x}", span_id="1", name="agent", start_ns=n, outputs_json=to_json(text))
            for n, text in enumerate(texts)
        ]
        lab.store.add_spans(spans, bulk=True)
        lab.save_scorer(al.scorers.not_empty(), since=datetime.fromtimestamp(0, UTC))
        print(f"{len(texts):,} traces and a code scorer")
        watcher = timed(
            "  score them online", lambda: (watcher := lab.watch(interval=3600), watcher.poll())[0]
        )
        timed("  a round with nothing new", watcher.poll)
        assert watcher.scored == len(texts)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    english = questions(count, "abcdefghijklmnopqrstuvwxyz", " ")
    similarity("alphabetic", english)
    similarity("Chinese", questions(count, [chr(0x4E00 + n) for n in range(2500)], ""))
    online(english)
