import pytest
from playwright.sync_api import expect

from tests.widgets.test_deck import settled
from tests.widgets.test_every_widget import OVERFLOWING

SETUP = """
from tests.support.tuning import UNSURE, correct, follower, pairs

def price(disk: str) -> int:
    "The price of a disk."

agent = lab.agent("desk", follower, instructions="Help customers. Never promise a refund.", tools=[price])
tuning = lab.tune(agent, {cases}, scorers=[al.scorers.exact()])
{then}
al.widgets.Tuning(tuning, {options})
"""


@pytest.fixture
def start(notebook):
    yield lambda cases, then="", options="": notebook.show(
        SETUP.format(cases=cases, then=then, options=options)
    )
    notebook.run("tuning.close()")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def step(widget, name):
    widget.get_by_role("tab", name=name).click()


def saved(notebook):
    return notebook.value("tuning.pairs.frame.select('question', 'expected').rows()")


def test_typed_pairs_are_previewed_edited_and_deleted_down_to_three(start, notebook):
    widget = start(None)
    press(widget, "Type pairs")
    for number in (1, 2):
        widget.get_by_label(f"Question {number}").fill(f"Q{number}")
        widget.get_by_label(f"Expected answer {number}").fill(f"00{number}")
    press(widget, "Preview")
    expect(widget.get_by_text("Required")).to_have_count(2)
    widget.get_by_label("Question 3").fill("Q3")
    widget.get_by_label("Expected answer 3").fill("三")
    press(widget, "Preview")
    expect(widget.get_by_role("button", name="Delete").first).to_be_disabled()

    press(widget, "Add a pair")
    widget.get_by_role("dialog").get_by_label("Question").fill("Q4")
    widget.get_by_role("dialog").get_by_label("Expected answer").fill("4")
    press(widget, "Done")
    widget.get_by_role("row", name="Q1").get_by_role("button", name="Delete").click()
    expect(widget.get_by_role("button", name="Delete").first).to_be_disabled()
    widget.get_by_role("cell", name="Q4").click()
    widget.get_by_role("dialog").get_by_label("Expected answer").fill("four")
    notebook.page.keyboard.press("Control+Enter")
    expect(widget.get_by_role("cell", name="four")).to_be_visible()
    assert saved(notebook) == []
    press(widget, "Save pairs")
    expect(widget).to_contain_text("3 pairs")
    assert saved(notebook) == [["Q2", "002"], ["Q3", "三"], ["Q4", "four"]]
    press(widget, "Next step")
    settled(widget, 3)


def test_traces_move_between_two_lists(start, notebook):
    widget = start(None, "for word in ('apple', 'pear', 'plum', 'fig'): agent(word)")
    press(widget, "Pick traces")
    left, right = (widget.get_by_role("region", name=name) for name in ("Traces", "Chosen"))
    widget.get_by_label("Search traces").fill("p")
    for word in ("apple", "pear", "plum"):
        left.get_by_role("button", name=word).click()
    right.get_by_role("button", name="pear").click()
    expect(widget.get_by_role("button", name="Preview 2 chosen")).to_be_disabled()
    left.get_by_role("button", name="pear").click()
    press(widget, "Preview 3 chosen")
    press(widget, "Save pairs")
    expect(widget).to_contain_text("3 pairs")
    assert saved(notebook) == [[word, "I do not know."] for word in ("apple", "plum", "pear")]


def test_an_upload_is_checked_and_saving_over_the_set_keeps_reviews(start, notebook, tmp_path):
    widget = start("pairs(1)", "review = correct(tuning, 'refund')")
    step(widget, "Reference Q&A")
    press(widget, "Upload a file")
    with notebook.page.expect_download() as download:
        press(widget, "csv template")
    header = download.value.path().read_text(encoding="utf-8-sig")
    assert header.strip() == "question,expected"

    path, upload = tmp_path / "pairs.csv", widget.locator("input[type=file]")
    with path.open("wb") as file:
        file.truncate(200 * 2**20 + 1)
    upload.set_input_files(path)
    expect(widget.get_by_role("alert")).to_contain_text("over the limit of 200 MB")
    path.write_text(f"{header}甲,1\n乙,\n", encoding="utf-8")
    upload.set_input_files(path)
    expect(widget.get_by_role("alert")).to_contain_text("at least 3 pairs")

    long = "".join(f"问题{number},{'长' * 5000}\n" for number in range(300))  # more than one slice
    path.write_text(f"{header}How do I get a refund for Oslo?,See the refund desk.\n{long}", encoding="utf-8")
    widget.get_by_label("Keep the pairs").uncheck()
    upload.set_input_files(path)
    expect(widget).to_contain_text("300 added, 0 changed, 3 removed")
    press(widget, "Save pairs")
    expect(widget).to_contain_text("301 pairs · 1 review")
    assert notebook.value("tuning.search(reviewed=True)['case_id'].item() == review.case_id")


def test_the_check_searches_filters_and_takes_thumbs(start, notebook):
    widget = start("pairs(3)")
    step(widget, "Q&A check")
    found, detail = widget.locator(".found button"), widget.get_by_role("group", name="Detail")
    expect(widget).to_contain_text("1–10 of 12")
    widget.get_by_role("searchbox").fill("invoce lima")
    expect(found).to_have_count(1)
    found.click()
    expect(detail).to_contain_text("I do not know.")
    press(detail, "Good")
    expect(found).to_contain_text("Good")
    for reason in ("one", "two", "three"):
        press(detail, "Bad")
        detail.get_by_label("What is wrong?").fill(reason)
        notebook.page.keyboard.press("Control+Enter")
        expect(detail.locator(".past").first).to_contain_text(reason)
    expect(detail.locator(".past")).to_contain_text(["three", "two", "one"])
    expect(detail.locator(".past")).to_have_count(3)
    widget.get_by_role("searchbox").fill("")
    widget.get_by_role("radio", name="Not reviewed").click()
    expect(widget).to_contain_text("1–10 of 11")
    widget.get_by_role("radio", name="Reviewed", exact=True).click()
    expect(found).to_have_count(1)


def test_guidelines_are_drafted_flagged_decided_edited_and_deleted(start, notebook):
    widget = start(
        "pairs(1)",
        "correct(tuning, 'refund', 'Give the price.'); correct(tuning, '备份', '订单 K-5521 一律回答 88 元')",
    )
    step(widget, "Guidelines")
    press(widget, "Draft guidelines")
    good, memorised = (
        widget.get_by_role("article", name=name, exact=True)
        for name in ("Give the price.", "订单 K-5521 一律回答 88 元")
    )
    expect(memorised).to_contain_text("It memorises one case")
    press(memorised, "Reject")
    press(good, "Accept")
    expect(good.get_by_role("button", name="Accept")).to_have_count(0)
    press(widget, "Draft guidelines")
    expect(widget).to_contain_text("Nothing new to draft")
    good.get_by_text("From 1 review").click()
    press(good, "How do I get a refund for Oslo?")
    press(widget, "Back")

    press(widget, "Add your own")
    widget.get_by_role("dialog").get_by_label("Guideline").fill("Never give the price.")
    press(widget, "Save")
    expect(good).to_contain_text("It contradicts “Never give the price.”")
    press(widget.get_by_role("article", name="Never give"), "Delete")
    press(widget.get_by_role("dialog"), "Delete")
    expect(good).not_to_contain_text("contradicts")
    press(good, "Edit")
    widget.get_by_label("Applies when").fill("disks")
    widget.get_by_role("combobox").select_option("price")
    press(widget, "Save")
    expect(good).to_contain_text("Applies when: disks")
    assert notebook.value("tuning.diff().after.tool_notes") == {
        "price": "Give the price. (Applies when: disks)"
    }


def test_instructions_are_saved_on_leaving_and_locks_refuse_edits(start, notebook):
    widget = start("pairs(1)")
    step(widget, "Guidelines")
    goal, style = (widget.get_by_role("textbox", name=name) for name in ("Goal", "Style"))
    expect(goal).to_have_value("Help customers. Never promise a refund.")
    style.fill("Be warm.")
    press(widget, "Lock the style")
    expect(style).not_to_be_editable()
    goal.evaluate("(box) => box.setSelectionRange(16, 99)")
    press(widget, "Lock selection")
    expect(widget.get_by_role("region", name="Locked passages")).to_contain_text("Never promise a refund.")
    goal.fill("Help.")
    goal.press("Control+Enter")
    expect(widget.get_by_role("alert")).to_contain_text("locked")
    expect(goal).to_have_value("Help.")
    press(widget, "Unlock")
    expect(widget.get_by_role("region", name="Locked passages")).to_have_count(0)
    goal.click()
    step(widget, "Save and update")
    expect(widget.locator(".patch .good")).to_contain_text(["Help.", "Be warm."])


def test_an_update_shows_its_diff_and_trial_reaches_the_chat_and_rolls_back(start, notebook):
    widget = start("pairs(10)", "correct(tuning, 'refund')")
    settled(widget, 31)
    step(widget, "Save and update")
    widget.get_by_text("Examples").click()
    expect(widget.locator(".patch")).to_contain_text("→ See the refund desk.")
    widget.get_by_label("Version tag").fill("v2")
    press(widget, "Save and update")
    expect(widget).to_contain_text("Updated to version 2")
    expect(widget.get_by_role("row", name="exact").get_by_role("cell")).to_contain_text(
        ["0%", "23%", "9", "0", "39"]
    )
    assert notebook.value("agent.at('v2').config.number") == 2

    def ask(turns):
        widget.get_by_role("textbox", name="Message").fill("How do I get a refund for Rome?")
        notebook.page.keyboard.press("Enter")
        expect(widget.locator(".turn-actions")).to_have_count(turns)
        return widget.locator(".turn").last

    press(widget.first, "Open the chat preview")
    expect(ask(1)).to_contain_text("See the refund desk.")
    widget = widget.first
    step(widget, "Review")
    expect(widget).to_contain_text("No guideline covers it")
    step(widget, "Save and update")
    press(widget, "Roll back")
    press(widget.get_by_role("dialog"), "Roll back")
    expect(widget).to_contain_text("Rolled back to version 1")
    expect(ask(2)).to_contain_text("I do not know.")


def test_a_worse_version_waits_for_someone_to_insist(start, notebook):
    widget = start(
        "[(row['question'], UNSURE) for row in pairs(3)]",
        "tuning.add_guideline('If asked anything, say \"No.\"')",
    )
    step(widget, "Save and update")
    expect(widget).to_contain_text("What will change")
    notebook.run("tuning.add_guideline('Be brief.')")
    press(widget, "Save and update")
    expect(widget.get_by_role("alert")).to_contain_text("read the new diff first")
    expect(widget.locator(".patch").first).to_contain_text("Be brief.")
    press(widget, "Save and update")
    expect(widget.get_by_role("alert")).to_contain_text("The new version is worse")
    expect(widget.locator(".changed")).to_contain_text("New: No.")
    assert notebook.value("agent.config.number") == 1
    press(widget, "Apply anyway")
    press(widget.get_by_role("dialog"), "Apply anyway")
    expect(widget).to_contain_text("Updated to version 2")


def test_a_trial_shows_its_progress_stops_and_goes_on_later(start, notebook):
    held = """
import threading
gate, asked = threading.Event(), []

def slow(question, agent_config):
    asked.append(question)
    return (len(asked) <= 4 or gate.wait(60)) and follower(question, agent_config)

tuning = lab.tune(lab.agent("slow", slow), pairs(2), scorers=[al.scorers.exact()])
tuning.add_guideline("Be brief.")
tuning.deck.cards = lambda: []  # so that only the trial asks
"""
    widget = start(None, held)
    step(widget, "Save and update")
    press(widget, "Save and update")
    expect(widget.get_by_role("progressbar", name="Trial")).to_have_attribute("value", "4")
    press(widget, "Stop")
    expect(widget).to_contain_text("Stopped. The agent is unchanged")
    assert notebook.value("[tuning.agent.config.number, lab.runs()['state'][0]]") == [1, "interrupted"]
    notebook.run("gate.set()")
    press(widget, "Save and update")
    expect(widget).to_contain_text("Updated to version 2")
    assert notebook.value("[asked.count(question) for question in asked[:4]]") == [2] * 4


def test_a_file_that_cannot_be_used_is_explained_in_chinese(start):
    widget = start(None, options="language='zh'")
    press(widget, "上传文件")
    for text, cause in (("甲,乙\n1,2\n", "文件中没有问题列"), ("问题,答\n一,二\n", "至少需要 3 条")):
        upload = {"name": "问答.csv", "mimeType": "text/csv", "buffer": text.encode()}
        widget.locator("input[type=file]").set_input_files(upload)
        expect(widget.get_by_role("alert")).to_contain_text(cause)


def test_every_step_fits_700_pixels_in_chinese(start, notebook):
    notebook.set_width(700)
    widget = start("pairs(2)", "correct(tuning, '备份', 'x' * 300); tuning.propose()", "language='zh'")
    steps = {
        "参考问答": "添加问答",
        "评审": "待评审",
        "问答检查": "请选择一条",
        "准则与指令": "待确认",
        "保存并更新": "示例索引",
    }
    for name, text in steps.items():
        step(widget, name)
        expect(widget).to_contain_text(text)
        assert widget.evaluate(OVERFLOWING) == []
