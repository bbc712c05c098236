import pytest
from playwright.sync_api import expect

import agentlab as al
from agentlab.errors import InputError
from tests.support.tuning import follower, pairs

START = """
from tests.support.tuning import follower, pairs
tuning = lab.tune(lab.agent("desk", follower), pairs(1))
al.widgets.ReviewDeck(tuning, author="ana")
"""


def settled(deck, left):
    """The top card, once it takes input."""
    expect(deck.get_by_role("heading", name=f"{left} left to review")).to_be_visible()
    expect(deck.locator(".deck[aria-busy], .deck .spinner")).to_have_count(0)
    return deck.locator(".question")


@pytest.fixture
def deck(notebook):
    deck = notebook.show(START)
    settled(deck, 4).click()
    return deck


def reviews(notebook, *columns):
    return notebook.value(f"tuning.reviews().reverse().select{columns}.rows()")


def test_a_card_shows_both_answers_why_it_was_chosen_and_its_trace(deck, notebook):
    first = notebook.value("tuning.recommend().row(0, named=True)")
    expect(deck.locator(".question")).to_have_text(first["question"])
    expect(deck.get_by_role("region", name="Expected answer")).to_contain_text(first["expected"])
    expect(deck.get_by_role("region", name="Actual answer")).to_contain_text("I do not know.")
    expect(deck).to_contain_text("Chosen for variety")
    deck.get_by_role("button", name="Trace").click()
    expect(deck.get_by_role("tab", name="Overview")).to_be_visible()
    deck.get_by_role("button", name="Back", exact=True).click()
    expect(deck.locator(".question")).to_be_visible()


def test_keys_judge_skip_and_undo_through_a_whole_deck(deck, notebook):
    keys, asked = notebook.page.keyboard, []
    for left, key in zip((4, 3, 2), "gsg", strict=True):
        asked.append(settled(deck, left).inner_text())
        keys.press(key)
    settled(deck, 1)
    keys.press("u")
    expect(settled(deck, 2)).to_have_text(asked[2])
    assert reviews(notebook, "question", "verdict", "author") == [
        [asked[0], "good", "ana"],
        [asked[1], "skip", "ana"],
    ]
    for left in (1, 0):
        deck.get_by_role("button", name="Good").click()
        settled(deck, left)
    deck.get_by_role("button", name="Deal more cards").click()
    expect(settled(deck, 1)).to_have_text(asked[1])
    expect(deck).to_contain_text("Skipped earlier")
    keys.press("G")
    settled(deck, 0)
    deck.get_by_role("button", name="Deal more cards").click()
    expect(deck).to_contain_text("Every pair has been reviewed")
    assert notebook.cell_count() == 1


def test_the_card_flies_out_and_nothing_takes_input_until_it_has_landed(deck, notebook):
    keys, sheet = notebook.page.keyboard, deck.locator(".sheet")
    sheet.evaluate("""(sheet) => {
        sheet.animate = (...given) => {
            delete sheet.animate;
            window.flight = sheet.animate(...given);
            flight.pause();
            return flight;
        };
        window.flight = null;
    }""")
    keys.press("g")
    notebook.page.wait_for_function("window.flight")
    assert "translateX" in notebook.page.evaluate("flight.effect.getKeyframes().at(-1).transform")
    for key in "gsbu":
        keys.press(key)
    notebook.page.evaluate("flight.play()")
    settled(deck, 3)
    keys.down("s")
    settled(deck, 2)
    keys.down("s")  # held, so the browser repeats it
    keys.up("s")
    assert reviews(notebook, "verdict") == [["good"], ["skip"]]
    expect(deck.get_by_role("textbox")).to_have_count(0)


def test_bad_needs_both_texts_and_sent_twice_is_one_record_after_a_restart(deck, notebook, lab):
    keys, question = notebook.page.keyboard, deck.locator(".question").inner_text()
    keys.press("b")
    expect(deck.get_by_label("What is wrong?")).to_be_focused()
    deck.get_by_label("The right answer").fill(" ")
    keys.press("Control+Enter")
    expect(deck.get_by_text("Required")).to_have_count(2)
    keys.type("guess, but use tools")
    keys.press("Enter")
    keys.type("second line")
    deck.get_by_label("The right answer").fill("88 元")
    keys.press("Control+Enter")
    keys.press("Control+Enter")
    settled(deck, 3)

    notebook.restart_kernel()
    notebook.run(f"lab = al.Lab({str(lab.path)!r})")
    deck = notebook.show(START)
    settled(deck, 3)
    reason = "guess, but use tools\nsecond line"
    assert reviews(notebook, "question", "reason", "expected") == [[question, reason, "88 元"]]
    deck.get_by_role("button", name="Undo").click()
    settled(deck, 4)
    keys.press("b")
    expect(deck.get_by_label("What is wrong?")).to_have_value(reason)


def test_an_input_method_neither_sends_nor_fires_a_shortcut(deck, notebook):
    browser = notebook.page.context.new_cdp_session(notebook.page)

    def press(key, code, **more):
        browser.send(
            "Input.dispatchKeyEvent",
            {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": code, **more},
        )

    press("g", 229)
    notebook.page.keyboard.press("b")
    expect(deck.get_by_label("What is wrong?")).to_be_focused()
    browser.send("Input.imeSetComposition", {"text": "budui", "selectionStart": 5, "selectionEnd": 5})
    press("Enter", 13, modifiers=2)
    press("Escape", 229)
    browser.send("Input.insertText", {"text": "不对"})
    press("Enter", 229, modifiers=2)
    browser.detach()
    expect(deck.get_by_label("What is wrong?")).to_have_value("不对")
    assert reviews(notebook, "verdict") == []
    notebook.page.keyboard.press("Control+Enter")
    settled(deck, 3)
    assert reviews(notebook, "verdict", "reason") == [["bad", "不对"]]


def test_a_failed_save_says_so_and_keeps_the_reason(deck, notebook):
    notebook.run("tuning.store.catalog.refusal = 'the disk is full'")
    deck.get_by_role("button", name="Bad").click()
    deck.get_by_label("What is wrong?").fill("Too vague")
    deck.get_by_role("button", name="Send").click()
    expect(deck.get_by_role("alert")).to_contain_text("Not saved. Cannot write")
    notebook.run("tuning.store.catalog.refusal = None")
    deck.get_by_role("button", name="Cancel").click()
    notebook.page.keyboard.press("b")
    expect(deck.get_by_label("What is wrong?")).to_have_value("Too vague")


def test_a_slow_answer_arrives_by_itself_and_a_crash_can_be_tried_again(notebook):
    deck = notebook.show("""
        import threading
        go, down = threading.Event(), [True]

        def slow(question, agent_config):
            go.wait()
            if down:
                raise ConnectionError("no route")
            return "<b>Back</b>"

        al.widgets.ReviewDeck(lab.tune(lab.agent("slow", slow), [(f"<i>{n}</i>", "x") for n in range(3)]))
    """)
    expect(deck).to_contain_text("The agent is answering")
    expect(deck.get_by_role("button", name="Bad")).to_be_disabled()
    notebook.run("go.set()")
    expect(deck.get_by_role("alert")).to_contain_text("no route")
    expect(deck.get_by_role("button", name="Good")).to_be_disabled()
    notebook.run("down.clear()")
    deck.get_by_role("button", name="Try again").click()
    expect(deck).to_contain_text("<b>Back</b>")
    expect(deck.locator("b, i")).to_have_count(0)


def test_the_static_views_are_readable_and_stable(lab):
    with lab.tune(lab.agent("desk", follower), pairs(1)) as tuning:
        tuning.review(tuning.recommend()["trace_id"][0], "bad", reason="<b>Vague</b>", expected="x")
        tuning.add_guideline("Be brief.")
        deck, steps = (
            view(tuning)._repr_mimebundle_()[0] for view in (al.widgets.ReviewDeck, al.widgets.Tuning)
        )
    assert deck["text/plain"] == "ReviewDeck('desk', remaining=3)"
    assert "&lt;b&gt;Vague" in deck["text/html"]
    assert "Be brief." in steps["text/html"]
    with pytest.raises(InputError, match=r"lab\.tune"):
        al.widgets.Tuning(lab)
