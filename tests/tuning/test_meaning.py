import pytest

import agentlab as al
from agentlab.memory import Index, varied_order
from tests.support.tuning import UNSURE, correct, follower

PAIRS = [
    ("How do I get a refund?", "Use form RF-12."),
    ("I forgot my password.", "Go to KeyDesk."),
    ("Is the service down?", "See the status page."),
]


def taught(lab, **options):
    agent = lab.agent("desk", follower)
    with lab.tune(agent, PAIRS, **options) as tuning:
        for word in ("refund", "password"):
            correct(tuning, word)
    with lab.tune(agent) as tuning:  # the choice outlives a restart
        tuning.apply(check=False)
    return agent


def test_by_meaning_an_example_is_found_in_other_words_and_languages(lab):
    agent = taught(lab, similarity="meaning")
    assert agent("Give me my money back.") == agent("怎么申请退款？") == "Use form RF-12."
    assert agent("我忘记密码了") == "Go to KeyDesk."
    assert agent("Name the capital of Peru.") == UNSURE


def test_nothing_is_downloaded_unless_asked(lab):
    agent = taught(lab)
    assert agent.config.similarity == "wording"
    assert agent("怎么申请退款？") == UNSURE


def test_a_translation_is_no_variety():
    texts = ["I want a refund.", "我想退款。", "I want a password.", "请给我退款。", "I want my password."]
    assert "password" in texts[varied_order(texts, seen=texts[:1], by="meaning")[0]]


@pytest.mark.parametrize("text", ["", "\0", "\ud800", "ﷺ" * 999, "😀 " * 999], ids=range(5))
def test_any_text_can_be_searched_by_meaning(text):
    assert Index([text, "Where is my invoice?"], "meaning").nearest("发票在哪里？")[0].position == 1


def test_an_unknown_similarity_is_refused(lab):
    with pytest.raises(al.InputError, match="'wording' or 'meaning'"):
        lab.tune(lab.agent("desk", follower), PAIRS, similarity="vectors")
