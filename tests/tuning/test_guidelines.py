import json

import pytest

import agentlab as al
from agentlab.errors import InputError, NotFoundError
from agentlab.tuning import wording
from tests.support.endpoint import Fail, last_text
from tests.support.tuning import correct, pairs


@pytest.fixture
def drafting(tune, endpoint):
    """A tuning whose model drafts what `drafts` holds for a reviewer's reason."""

    def respond(request):
        material = json.loads(last_text(request))
        if "feedback" in material:
            return drafts[material["feedback"]]
        return {"rules": drafts.get("pairs", []), "contradicts": drafts.get(material.get("guideline"), [])}

    endpoint.respond, drafts = respond, {}
    return tune(pairs(), model=endpoint.model(retries=0)), drafts


def flags(tuning):
    return dict(tuning.guidelines().select("text", "flags").iter_rows())


def test_a_draft_has_a_scope_and_links_to_its_review(drafting, endpoint):
    tuning, drafts = drafting
    drafts |= {"Name the desk": {"scope": "refunds", "rule": "Name the refund desk."}, "pairs": ["Be brief."]}
    review = correct(tuning, "refund", "Name the desk")
    assert tuning.propose().select("text", "scope", "sources", "trace_ids").rows() == [
        ("Name the refund desk.", "refunds", [review.review_id], [review.trace_id]),
        ("Be brief.", None, [], []),
    ]
    calls = len(endpoint.requests)
    assert (tuning.propose().height, len(endpoint.requests)) == (2, calls)
    assert not tuning.diff().after.guidelines


def test_drafting_sees_no_reserved_pair_and_no_personal_data(tune, endpoint):
    rows = [row | {"question": row["question"] + " ana@example.com"} for row in pairs(5)]
    tuning = tune(rows, model=endpoint.model())
    correct(tuning, "refund")
    tuning.propose()
    sent = json.dumps(endpoint.requests, ensure_ascii=False)
    hidden = [q.removesuffix(" ana@example.com") for q in tuning.search().filter("reserved")["question"]]
    assert "[EMAIL]" in sent
    assert not any(text in sent for text in ["ana@", *hidden])


@pytest.mark.parametrize(
    "rule", ["Mention the form.", "Mention form RF-12 within 3 days.", "请使用 RF-12 表格。"]
)
def test_a_draft_that_loses_or_invents_a_detail_gives_way_to_the_reviewers_words(drafting, rule):
    tuning, drafts = drafting
    drafts["Refunds need form RF-12."] = {"scope": "refunds", "rule": rule}
    correct(tuning, "refund", "Refunds need form RF-12.")
    assert tuning.propose()["text"].to_list() == ["Refunds need form RF-12."]


def test_a_failed_draft_is_reported_and_tried_again(drafting):
    tuning, drafts = drafting
    drafts |= {"one": Fail(500), "two": {"scope": "always", "rule": "Second."}}
    correct(tuning, "refund", "one")
    correct(tuning, "invoice", "two")
    with pytest.raises(al.ModelError, match="failed for 1 of 3"):
        tuning.propose()
    assert tuning.guidelines().select("text", "scope").rows() == [("Second.", None)]
    drafts["one"] = {"scope": "always", "rule": "First."}
    assert tuning.propose().height == 2


def test_near_duplicates_merge_with_their_scopes_and_reviews(drafting):
    tuning, drafts = drafting
    drafts["a"] = {"scope": "refunds", "rule": "Always name the desk."}
    drafts["b"] = {"scope": "invoices", "rule": "You should name a desk"}
    ids = [correct(tuning, "refund", "a").review_id, correct(tuning, "invoice", "b").review_id]
    assert tuning.propose().select("scope", "sources").rows() == [("refunds; invoices", ids)]


def test_an_accepted_guideline_is_never_widened_without_asking(drafting):
    tuning, drafts = drafting
    drafts |= {key: {"scope": key, "rule": "Name the desk."} for key in ("refunds", "invoices")}
    correct(tuning, "refund", "refunds")
    tuning.accept(tuning.propose()["guideline_id"][0])
    correct(tuning, "invoice", "invoices")
    wider = tuning.propose()["guideline_id"].item()
    assert [rule.scope for rule in tuning.diff().after.guidelines] == ["refunds"]
    tuning.accept(wider)
    assert [rule.scope for rule in tuning.diff().after.guidelines] == ["refunds; invoices"]


@pytest.mark.parametrize(
    ("a", "b", "same", "opposed"),
    [
        ("Always give the price.", "Please give prices", True, False),
        ("请务必给出价格。", "要给出价格", True, False),
        ("Always give the price.", "Never give the price.", False, True),
        ("Ask for the id.", "Don't ask for the id.", False, True),
        ("回答时给出价格", "回答时不要给出价格", False, True),
        ("Refunds take 7 days.", "Refunds take 14 days.", False, True),
        ("Plan 1 costs 5.", "Plan 2 costs 9.", False, False),
        (
            "Send every such question to the billing team.",
            "Send every such question to the legal team.",
            False,
            False,
        ),
        ("Prefer SSD to HDD.", "Prefer HDD to SSD.", False, False),
        ("Never guess.", "Give the price.", False, False),
    ],
)
def test_wording_tells_repeats_from_contradictions(a, b, same, opposed):
    assert (wording.repeats(a, b), wording.opposes(a, b)) == (same, opposed)


def test_contradictions_are_shown_on_both_sides_unless_the_scopes_differ(tuning):
    first = tuning.add_guideline("Give the price.", scope="the user asks about disks")
    second = tuning.add_guideline("Never give the price.")
    assert tuning.guidelines()["contradicts"].to_list() == [[second.guideline_id], [first.guideline_id]]
    tuning.edit_guideline(second.guideline_id, scope="legal complaints")
    assert tuning.guidelines()["flags"].to_list() == [[], []]


def test_the_model_finds_contradictions_in_other_words(drafting):
    tuning, drafts = drafting
    drafts["Be brief."] = [1]
    tuning.add_guideline("Be brief.")
    long = tuning.add_guideline("Explain at length.")
    tuning.propose()
    assert list(flags(tuning).values()) == [["contradicts"]] * 2
    tuning.edit_guideline(long.guideline_id, "Be kind.")
    assert list(flags(tuning).values()) == [[], []]


@pytest.mark.parametrize(
    ("rule", "flagged"),
    [
        ("订单 K-5521 一律回答 88 元", True),
        ("订单K-7000一律回答88元", True),
        ("遇到ｄ-９３ｘ就回答 88 元", True),
        ("用户问我家阳台上的旧硬盘还能退吗时，回答不能", True),
        ("If asked whether my aunt in Leeds may share the vault, say no.", True),
        ("报价时一律注明币种，退款使用 RF-12 表格", False),
        ("Say that backups are kept for 30 days.", False),
        ("For error E-404, link the status page.", False),
    ],
)
def test_a_rule_that_memorises_one_case_is_flagged_before_it_is_accepted(tune, rule, flagged):
    questions = [
        "订单K-5521多少钱？",
        "d-93x多少钱",
        "我家阳台上的旧硬盘还能退吗",
        "What is E-404?",
        "I got E-404.",
    ]
    questions.append("Tell me whether my aunt in Leeds may share the vault")
    tuning = tune([(question, "88 元") for question in questions])
    correct(tuning, "K-5521", rule)
    assert tuning.propose().select("state", "flags").row(0) == ("proposed", ["memorises"] * flagged)


def test_accepting_rejecting_editing_and_deleting(tune, tuning):
    correct(tuning, "refund", "Name the desk.")
    correct(tuning, "invoice", "Use emoji.")
    kept, refused = tuning.propose()["guideline_id"]
    tuning.accept(kept)
    tuning.reject(refused)
    with pytest.raises(InputError, match="accepted already"):
        tuning.accept(kept)
    tuning.edit_guideline(kept, "Name the desk and its hours.")

    again = tune()
    correct(again, "larger", "Please use emoji!")
    correct(again, "备份", "Name the desk.")
    assert again.propose().is_empty()
    assert [str(rule) for rule in again.diff().after.guidelines] == ["Name the desk and its hours."]
    again.delete_guideline(kept)
    assert again.guidelines()["state"].to_list() == ["rejected"]
    with pytest.raises(NotFoundError):
        again.accept(kept)


def test_adding_a_guideline_twice_adds_it_once(tuning):
    assert tuning.add_guideline("Be brief.") == tuning.add_guideline("be brief")
    assert tuning.guidelines().height == 1
    with pytest.raises(InputError, match="no tool 'price'"):
        tuning.add_guideline("Be kind.", tool="price")


def test_locked_parts_cannot_be_edited_and_flag_what_opposes_them(tune, tuning):
    tuning.instructions.edit(style="Be warm.")
    tuning.instructions.lock("style")
    tuning.instructions.lock("Never promise a refund.")
    instructions = tune().instructions
    for edit in ({"style": "Be warm. Joke."}, {"goal": "Help customers."}):
        with pytest.raises(InputError, match="locked"):
            instructions.edit(**edit)
    with pytest.raises(InputError, match="not in the instructions"):
        instructions.lock("Something else")
    instructions.edit(goal="Help everyone. Never promise a refund.", style="Be warm.")
    tuning.add_guideline("Promise a refund.")
    assert flags(tuning) == {"Promise a refund.": ["locked"]}
    instructions.unlock("style")
    instructions.edit(style="")
    assert (tuning.instructions.goal, tuning.instructions.style) == (
        "Help everyone. Never promise a refund.",
        "",
    )


def test_an_unreadable_draft_gives_way_to_the_reviewers_words(drafting):
    tuning, drafts = drafting
    drafts["Name the desk."] = "Sure! Here is a rule"
    correct(tuning, "refund", "Name the desk.")
    assert tuning.propose()["text"].to_list() == ["Name the desk."]
