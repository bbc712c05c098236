import random

import msgspec
import pytest

from agentlab import InputError
from agentlab.memory import Example, ExampleIndex, Guideline, Index, near_duplicates, similarity, varied_order


@pytest.mark.parametrize(
    ("text", "close", "far"),
    [
        ("How do I resize my disk?", "how can I resize a disk", "What is the refund policy?"),
        ("云盘怎么扩容？", "请问云盘如何扩容", "帮我查一下退款进度"),
        ("d-101 能扩到 200 GiB 吗", "d-101可以扩到200GiB吗", "删除快照 s-7"),
    ],
)
def test_a_rewording_is_closer_than_another_topic(text, close, far):
    assert similarity(text, close) > 0.3 > similarity(text, far)
    assert [match.position for match in Index([far, close]).nearest(text, threshold=0.2)] == [1]


def test_case_width_and_punctuation_do_not_count():
    assert similarity("Resize  DISK 12!", "ｒｅｓｉｚｅ disk １２？") == 1


def test_empty_and_broken_text_matches_nothing_and_raises_nothing():
    assert similarity("", "disk") == 0
    assert Index([]).nearest("disk") == []
    assert [match.position for match in Index(["", "ok\ud83d a\x00b", "👍"]).nearest("ok a b")] == [1]


def test_unseen_words_in_a_query_lower_its_similarity():
    index = Index(["resize disk", "refund"])
    exact, diluted = index.similarities(["resize disk", "resize disk while my flight to Oslo boards"])[:, 0]
    assert exact == pytest.approx(1)
    assert diluted < 0.5


def test_nearest_is_best_first_and_skips_exclusions():
    index = Index(["resize the big disk", "resize disk", "resize disk now", "zzz"])
    assert [match.position for match in index.nearest("resize disk")] == [1, 2, 0]
    assert [match.position for match in index.nearest("resize disk", 1, exclude={1})] == [2]


def test_near_duplicates_point_at_the_first_of_their_kind():
    texts = [
        "How much is 100 GiB more on my system disk?",
        "我想把上海机房的系统盘扩容到两百个G，请问需要多少钱？",
        "how much is 100 GiB more on my system disk, pls",
        "Delete my system disk",
        "我想把上海机房的系统盘扩容到两百个G，请问需要多少钱呢",
        "",
        " ",
    ]
    assert near_duplicates(texts) == [0, 1, 0, 3, 1, 5, 5]
    with pytest.raises(InputError, match="threshold is 85"):
        near_duplicates(texts, 85)


def test_small_differences_never_add_up_along_a_chain():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(80)]
    texts = [" ".join(words[start : start + 20]) for start in range(60)]
    leaders = near_duplicates(texts)
    assert 15 <= len(set(leaders)) <= 25
    assert all(leaders[leader] == leader for leader in leaders)
    assert all(similarity(text, texts[leader]) >= 0.85 for text, leader in zip(texts, leaders, strict=True))


def test_planted_duplicates_are_found_among_texts_of_one_template():
    rng = random.Random(0)
    texts = [f"Please tell me the state of order {rng.getrandbits(96):x} today" for _ in range(3000)]
    leaders = near_duplicates(texts + [f"{text} ok" for text in texts[-200:]])
    assert leaders[:3000] == list(range(3000))
    assert sum(found == 2800 + at for at, found in enumerate(leaders[3000:])) >= 196


TOPICS = ["resize my disk", "refund the invoice", "快照怎么恢复"]


def test_the_first_texts_cover_every_topic_and_repeats_come_last():
    texts = [f"{topic} {number}" for topic in TOPICS for number in range(700)] + ["Resize my disk 0!"]
    order = varied_order(texts)
    assert sorted(order) == list(range(len(texts)))
    assert {position // 700 for position in order[:3]} == {0, 1, 2}
    assert order[-1] == 2100


def test_topics_already_seen_can_wait():
    texts = [f"{topic} {number}" for topic in TOPICS for number in range(5)]
    order = varied_order(texts, seen=["resize my disk 1", "refund the invoice 9"])
    assert order[0] >= 10
    assert order[-1] == 1
    assert varied_order([]) == []


def test_a_case_under_evaluation_retrieves_neither_itself_nor_its_paraphrases():
    examples = ExampleIndex(
        [
            Example(question="How do I resize my disk?", answer="same words"),
            Example(question="Can my disk be resized?", answer="same group", group="g"),
            Example(question="Resize my disk please", answer="same case", case_id="c"),
            Example(question="How do I resize a snapshot?", answer="another case"),
            Example(question="退款进度", answer="unrelated"),
        ]
    )
    assert [found.answer for found in examples.nearest("how do i resize my disk", 9)] == ["same words"]
    found = examples.nearest("how do i resize my disk", held_out=True, case_id="c", group="g")
    assert [example.answer for example in found] == ["another case"]


def test_a_guideline_keeps_its_id_through_edits_and_storage():
    rule = Guideline(text="Quote prices in yuan.", scope="the user asks for a price", sources=("r1",))
    edited = msgspec.structs.replace(rule, text="Quote prices in dollars.")
    assert msgspec.json.decode(msgspec.json.encode(edited), type=Guideline).guideline_id == rule.guideline_id
    assert Guideline(text="Be brief.").guideline_id != rule.guideline_id
    with pytest.raises(InputError, match="rule as text"):
        Guideline(text=" ")
