import polars as pl
import pytest

import agentlab as al
from agentlab.errors import InputError
from tests.support.tuning import card, correct, follower, pairs

TWO_COMPLETE = [("a?", "1"), ("b?", "2"), ("c?", None), ("a?", "1")]


def test_every_way_in_needs_three_complete_pairs(tune, tmp_path):
    (tmp_path / "two.csv").write_text("问题,预期答案\n甲,1\n乙,2\n丙,\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"at least 3 pairs.*have 2"):
        tune(TWO_COMPLETE)
    tuning = tune()
    for call in (tuning.pairs.preview, tuning.pairs.save, tuning.pairs.add):
        for source in (TWO_COMPLETE, tmp_path / "two.csv", (tmp_path / "two.csv").read_bytes()):
            with pytest.raises(InputError, match="at least 3 pairs"):
                call(source)
    assert len(tuning.pairs) == 0
    assert tuning.recommend().is_empty()
    assert tuning.search("a").is_empty()


def test_the_template_can_be_filled_in_and_a_preview_stores_nothing(tune, tmp_path):
    tuning = tune()
    path = tuning.pairs.template(tmp_path / "pairs.csv")
    with path.open("a", encoding="utf-8") as file:
        file.write("a?,007\nb?,2\nc?,3\n")
    preview = tuning.pairs.preview(path)
    assert (preview["expected"].to_list(), len(tuning.pairs)) == (["007", "2", "3"], 0)
    tuning.pairs.save(preview)
    assert tune().pairs.frame.equals(preview)


def test_pairs_from_traces_are_masked_and_prefer_the_expectation(lab, tune):
    tuning = tune()
    for question in ("Mail ana@example.com my bill", "b?", "c?"):
        tuning.agent(question)
    ids = tuning.pairs.traces()["trace_id"].reverse().to_list()
    lab.add_expectation(ids[1], "answer", "Bee.")
    tuning.pairs.save(tuning.pairs.from_traces(ids))
    assert tuning.pairs.frame.select("question", "expected").rows() == [
        ("Mail [EMAIL] my bill", "I do not know."),
        ("b?", "Bee."),
        ("c?", "I do not know."),
    ]
    assert tuning.review(ids[0], "good").case_id == tuning.pairs.frame["case_id"][0]


def test_pairs_can_be_deleted_down_to_three(tuning):
    ids = tuning.pairs.frame["case_id"].to_list()
    tuning.pairs.remove(ids[3:])
    with pytest.raises(InputError, match="have 2"):
        tuning.pairs.remove(ids[0])
    tuning.pairs.add([("New?", "Yes.")])
    tuning.pairs.remove(ids[0])
    assert len(tuning.pairs) == 3


def test_saving_over_the_set_keeps_ids_and_reviews_of_unchanged_questions(tune):
    tuning = tune([row | {"case_id": f"c{number}"} for number, row in enumerate(pairs(1))])
    correct(tuning, "refund")
    correct(tuning, "invoice")
    rows = pairs(1)
    rows[1]["question"] = "Something else?"
    tuning.pairs.save(rows[::-1])
    assert tuning.search(reviewed=True)["case_id"].to_list() == ["c0"]
    assert tuning.reviews()["teaches"].to_list() == [False, True]
    tuning.apply(check=False)
    assert [example.case_id for example in tuning.agent.config.examples] == ["c0"]
    assert len(tuning.pairs) == 4


def test_running_the_cell_again_keeps_added_pairs(tune, tuning):
    tuning.pairs.add([("New?", "Yes.")])
    assert len(tune(pairs()).pairs) == 9


@pytest.mark.parametrize(
    ("text", "found"),
    [("refnud", "refund"), ("LIMA invoce", "invoice of Lima"), ("备份保溜", "备份"), ("resize", "larger")],
)
def test_search_forgives_typing_and_covers_expected_answers(tuning, text, found):
    questions = tuning.search(text)["question"]
    assert len(questions) and questions.str.contains(found).all()  # noqa: PT018


def test_a_short_pair_is_not_found_inside_a_longer_search(tune):
    assert tune([("a", "b"), ("c", "d"), ("e", "f")]).search("database").is_empty()


def test_detail_lists_the_last_three_reviews_without_skips(tuning):
    row = card(tuning, "refund")
    for reason in "1234":
        tuning.review(row["trace_id"], "bad", reason=reason, expected="x")
    tuning.review(row["trace_id"], "skip")
    detail = tuning.detail(row["case_id"])
    assert (detail.answer, detail.trace_id) == (row["answer"], row["trace_id"])
    assert [review.reason for review in detail.reviews] == ["4", "3", "2"]
    assert tuning.search(reviewed=False).filter(pl.col("case_id") == row["case_id"]).is_empty()


def test_what_cannot_be_tuned_is_refused(lab):
    agent = lab.agent("desk", follower)
    for given, message in [(follower, "lab.agent"), (agent.at(1), "fixed to one version")]:
        with pytest.raises(InputError, match=message):
            lab.tune(given, pairs())
    with pytest.raises(InputError, match="reserve"):
        lab.tune(agent, pairs(), reserve=20)
    with al.Lab(lab.path, read_only=True) as reader, pytest.raises(PermissionError):
        reader.tune(agent, pairs())


def test_a_draft_holds_only_its_changes_and_knows_explicit_ids(tune):
    tuning = tune([row | {"case_id": f"c{number}"} for number, row in enumerate(pairs(1))])
    draft = tuning.draft
    draft.load(pairs(1)[:3], keep=True)
    assert repr(draft) == "Draft(4 pairs: 0 added, 0 changed, 0 removed)"
    draft.discard()
    with pytest.raises(InputError, match="in the set already"):
        draft.put(pairs(1)[0]["question"], "Twice.")
    draft.put("Reworded?", "Yes.", "c1")
    draft.remove("c2")
    with pytest.raises(InputError, match="at least 3"):
        draft.remove("c3")
    correct(tuning, "refund", expected="Corrected meanwhile.")
    tuning.apply(check=False)
    draft.save()
    assert tuning.pairs.frame["expected"].to_list() == [
        "Corrected meanwhile.",
        "See the backup desk.",
        "Yes.",
    ]


def test_a_picked_trace_never_replaces_an_expected_answer_with_the_agents_own(tuning):
    tuning.recommend()
    tuning.agent(pairs()[0]["question"])
    picked = tuning.pairs.from_traces(tuning.pairs.traces()["trace_id"])
    assert picked["expected"].to_list() == ["See the refund desk."]


def test_a_draft_outlasts_a_restart_and_belongs_to_its_user(tune, monkeypatch):
    draft = tune(pairs(1)).draft
    draft.load([("A?", "a"), ("B?", "b"), ("C?", "c")])
    draft.put("D?", "d")
    draft.remove(draft.page()[0].case_id)
    with monkeypatch.context() as patch:
        patch.setenv("JUPYTERHUB_USER", "someone else")
        other = tune().draft
        assert other.counts["added"] == 0
        other.discard()
    again = tune()
    assert [case.question for case in again.draft.page()] == ["B?", "C?", "D?"]
    again.draft.save()
    assert again.pairs.frame["question"].to_list() == ["B?", "C?", "D?"]
    assert repr(draft) == "Draft(3 pairs: 0 added, 0 changed, 0 removed)"


def test_a_purge_reaches_a_draft(tune):
    tuning = tune()
    for word in ("apple", "pear", "plum", "secret"):
        tuning.agent(word)
    ids = dict(tuning.pairs.traces().select("request", "trace_id").rows())
    tuning.draft.load(tuning.pairs.from_traces(ids.values()))
    tuning.store.purge([ids["secret"]])
    assert sorted(case.question for case in tuning.draft.page()) == ["apple", "pear", "plum"]
    assert not any(b"secret" in path.read_bytes() for path in tuning.store.files.folder.iterdir())
