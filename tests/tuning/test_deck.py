import threading
import time

import pytest

from agentlab.errors import InputError, NotFoundError
from tests.support.tuning import UNSURE, card, correct, follower, pairs


def test_a_cold_start_offers_fifty_with_the_most_varied_first(tune):
    tuning = tune(pairs(20))
    deck = tuning.recommend()
    assert (deck.height, tuning.deck.remaining, tuning.deck.cold) == (50, 50, True)
    assert deck["expected"][:4].n_unique() == 4
    assert set(deck["answer"]) == {UNSURE}
    assert tuning.store.get_trace(deck["trace_id"][0]).request == deck["question"][0]
    assert tune().recommend().equals(deck)


def test_reserved_pairs_are_never_dealt_even_when_the_set_grows(tune):
    tuning = tune(pairs(5))
    first = set(tuning.search().filter("reserved")["case_id"])
    dealt = set(tuning.recommend()["case_id"])
    tuning.pairs.save(pairs(7))
    while (deck := tuning.recommend()).height:
        dealt |= set(deck["case_id"])
        for trace_id in deck["trace_id"]:
            tuning.review(trace_id, "good")
    reserved = set(tuning.search().filter("reserved")["case_id"])
    assert (len(first), len(reserved), len(dealt)) == (4, 5, 23)
    assert first < reserved
    assert not reserved & dealt


def test_a_small_set_reserves_nothing(tuning):
    assert tuning.recommend().height == 8


def test_after_an_update_uncovered_and_doubtful_answers_come_first(tune):
    tuning = tune(pairs(3))
    correct(tuning, "refund", 'If asked refund, say "See the refund desk."')
    correct(tuning, "invoice", 'If asked invoice, say "Ask someone else."')
    for guideline_id in tuning.propose()["guideline_id"]:
        tuning.accept(guideline_id)
    tuning.apply(check=False)
    tuning.recommend()
    whys = [each.why for each in tuning.deck.cards()]
    assert (
        whys == [("uncovered", "low_confidence")] * 6 + [("varied", "low_confidence")] * 2 + [("varied",)] * 2
    )
    assert "No guideline covers it." in tuning.recommend(1)["why"][0]


def test_cards_come_at_once_and_answers_are_prepared_ahead(tune):
    go, asked = threading.Event(), []

    def slow(question, agent_config):
        go.wait(30)
        asked.append(question)
        return "Late."

    tuning = tune(pairs(4), slow)
    assert [each.trace_id for each in tuning.deck.cards()] == [None] * 16
    go.set()
    while sum(bool(each.answer) for each in tuning.deck.cards()) < 10:
        time.sleep(0.01)
    tuning.close()
    assert sorted(asked) == sorted(each.question for each in tuning.deck.cards()[:10])


def test_an_update_refreshes_an_open_deck_in_the_background(tuning):
    tuning.recommend()
    tuning.deck.cards()
    tuning.add_guideline('If asked anything, say "Hello."')
    tuning.apply(check=False)
    while tuning.store.traces("response = 'Hello.'").height < 8:
        time.sleep(0.01)
    assert {each.answer for each in tuning.deck.cards()} == {"Hello."}


def test_a_crash_is_a_card_that_cannot_be_approved_and_is_tried_again(tune):
    down = [True]

    def flaky(question, agent_config):
        if down:
            raise ConnectionError("no route")
        return "Back."

    tuning = tune(pairs(1), flaky)
    row = card(tuning, "refund")
    assert (row["answer"], row["error"]) == (None, "ConnectionError: no route")
    with pytest.raises(InputError, match="no answer"):
        tuning.review(row["trace_id"], "good")
    down.clear()
    assert set(tuning.recommend()["answer"]) == {"Back."}


@pytest.mark.parametrize("given", [{}, {"reason": "Wrong."}, {"reason": " ", "expected": "x"}])
def test_bad_needs_a_reason_and_the_expected_answer(tuning, given):
    with pytest.raises(InputError, match="needs a reason and the expected answer"):
        tuning.review(card(tuning, "refund")["trace_id"], "bad", **given)
    assert tuning.reviews().is_empty()


def test_a_review_sent_twice_is_one_whole_record_after_a_restart(lab, tune, tuning):
    row, reason = card(tuning, "备份"), "不应反问用户。\n" * 200 + "完"
    send = lambda: tuning.review(row["trace_id"], "bad", reason=reason, expected=0)  # noqa: E731
    threads = [threading.Thread(target=send) for _ in range(2)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert tune().reviews().select("case_id", "reason", "expected").rows() == [(row["case_id"], reason, "0")]
    assert lab.assessments().select("name", "source").sort("name").rows() == [
        ("answer", "human"),
        ("review", "human"),
    ]
    assert lab.traces("feedback.review = false")["trace_id"].to_list() == [row["trace_id"]]


def test_a_skip_is_recorded_teaches_nothing_and_comes_back_last(tuning):
    first = tuning.recommend().row(0, named=True)
    tuning.review(first["trace_id"], "skip")
    assert (tuning.deck.remaining, tuning.reviews()["verdict"].to_list()) == (7, ["skip"])
    assert not tuning.diff()
    assert tuning.deck.deal() == 8
    assert tuning.recommend()["case_id"][-1] == first["case_id"]
    tuning.review(first["trace_id"], "skip")
    assert tuning.deck.remaining == 7


def test_undo_takes_back_your_own_last_review_and_its_labels(lab, tune, tuning):
    deck = tuning.recommend()
    tuning.review(deck["trace_id"][3], "bad", reason="No.", expected="Yes.")
    tuning.review(deck["trace_id"][0], "good", author="other")
    again = tune()
    assert again.undo_review().reason == "No."
    assert again.recommend()["case_id"][0] == deck["case_id"][3]
    assert (again.deck.remaining, lab.assessments()["author"].to_list()) == (7, ["other"])
    with pytest.raises(NotFoundError, match="to undo"):
        again.undo_review()


def test_a_card_of_an_earlier_version_can_still_be_reviewed(tuning):
    row = card(tuning, "refund")
    tuning.add_guideline("Be brief.")
    tuning.apply(check=False)
    assert tuning.review(row["trace_id"], "good").case_id == row["case_id"]


def test_an_async_agent_that_streams_is_tuned_like_any_other(tune):
    async def streaming(question, agent_config):
        for piece in follower(question, agent_config).partition(" "):
            yield piece

    tuning = tune(pairs(), streaming)
    correct(tuning, "refund")
    tuning.apply(check=False)
    assert tuning.agent("How do I get a refund for Rome?") == "See the refund desk."


def test_a_card_that_is_put_back_takes_the_same_review_again(tuning):
    trace_id = tuning.recommend()["trace_id"][0]
    tuning.review(trace_id, "skip")
    tuning.review(trace_id, "good")
    tuning.undo_review()
    assert tuning.recommend()["trace_id"][0] == trace_id
    tuning.review(trace_id, "skip")
    assert tuning.deck.remaining == 7


def test_only_a_bad_review_changes_the_expected_answer(tuning):
    row = card(tuning, "refund")
    with pytest.raises(InputError, match="needs the verdict 'bad'"):
        tuning.review(row["trace_id"], "good", expected="Something new.")
    assert tuning.review(row["trace_id"], "good", expected=row["expected"]).expected is None
