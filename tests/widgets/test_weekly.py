from playwright.sync_api import expect

from tests.support.operations import UNTIL, add_tasks

REVIEW = f"lab.weekly_review({UNTIL.isoformat()!r}"


def test_the_owner_marks_a_cause_teaches_the_agent_and_takes_the_report(lab, notebook):
    add_tasks(lab, "now", 1, tenant="<i>华东</i>", alone=3, skipped=1, denied=12)
    agent = lab.agent("buyer", lambda question: "x")
    lab.reject("now-skipped-0", "It is <b>frozen</b>", expected="Order from Lakeside")
    widget = notebook.show(f"{REVIEW})")
    expect(widget).to_contain_text("16 tasks: 3 completed alone, 0 handed to a person, 1 rejected")
    expect(widget.get_by_role("cell", name="<i>华东</i>")).to_be_visible()

    widget.get_by_role("tab", name="Rejected").click()
    card = widget.get_by_role("article", name="now-skipped-0")
    expect(card).to_contain_text("It is <b>frozen</b>")
    card.get_by_label("Cause").select_option("tool or data")
    card.get_by_role("button", name="Make a guideline").click()
    dialog = widget.get_by_role("dialog")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_contain_text("Required")
    dialog.get_by_label("Guideline", exact=True).fill("不得推荐已冻结的供应商")
    notebook.page.keyboard.press("Control+Enter")
    expect(card).to_contain_text("不得推荐已冻结的供应商")
    card.get_by_role("button", name="Remember an example").click()
    dialog.get_by_role("button", name="Save").click()
    expect(card).to_contain_text("Remembered")
    assert lab.failures()["cause"].to_list() == ["tool or data"]
    assert "不得推荐已冻结的供应商" in agent.config.prompt
    assert [example.answer for example in agent.config.examples] == ["Order from Lakeside"]

    widget.get_by_role("tab", name="High-risk stopped").click()
    expect(widget.get_by_role("article")).to_have_count(10)
    widget.get_by_role("button", name="Next page").click()
    expect(widget.get_by_role("article")).to_have_count(2)

    with notebook.page.expect_download() as download:
        widget.get_by_role("button", name="Download report").click()
    assert download.value.suggested_filename == "weekly-review-2026-03-16.html"
    assert "不得推荐已冻结的供应商" in download.value.path().read_text(encoding="utf-8")


def test_a_task_rejected_from_its_trace_joins_the_review(lab, notebook):
    add_tasks(lab, "now", 1, skipped=1)
    widget = notebook.show(f"{REVIEW})")
    widget.get_by_role("tab", name="Completed unverified").click()
    widget.get_by_role("button", name="Open trace").click()
    expect(widget).to_contain_text("Missing from the result: frozen")
    widget.get_by_role("button", name="Reject").click()
    widget.get_by_role("dialog").get_by_role("textbox").first.fill("Frozen")
    notebook.page.keyboard.press("Control+Enter")
    expect(widget.get_by_role("dialog")).to_have_count(0)
    widget.get_by_role("button", name="Back", exact=True).click()
    expect(widget.get_by_role("tab", name="Rejected")).to_contain_text("1")
    assert lab.dataset("regression").frame.height == 1


def test_in_chinese_on_a_lab_that_is_read_only(lab, notebook):
    add_tasks(lab, "now", 1, alone=1)
    lab.agent("buyer", lambda question: "x")
    lab.reject("now-alone-0", "太贵")
    widget = notebook.show(f"lab = al.Lab(lab.path, read_only=True)\n{REVIEW}, language='zh')")
    expect(widget).to_contain_text("1 个任务")
    widget.get_by_role("tab", name="被驳回").click()
    expect(widget.get_by_role("button", name="生成准则")).to_be_disabled()
    expect(widget.get_by_label("原因类别")).to_be_disabled()
