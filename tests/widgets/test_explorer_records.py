from playwright.sync_api import expect

import agentlab as al
from tests.widgets.samples import resize, trace_id


def purchase(lab):
    supplier = al.operations.gateway(lambda name: {"name": name}, name="supplier", returns=["name", "frozen"])
    with lab.task("purchase", request="Order 40 desks", business_object="PO-7", owner="Procurement"):
        al.operations.context("table", "suppliers", version=3, reason="To find who sells desks")
        supplier("Oak Ltd")
        al.operations.decision(
            "supplier", "Order from Oak Ltd", evidence=["Lowest price", "In stock"], confidence=0.8
        )
        al.operations.validation(
            "compliance", "not frozen", "skipped", reason="The tool gave no freeze field"
        )
    return lab.traces()["trace_id"].item()


def test_each_record_is_a_card_and_problems_stand_out(lab, notebook):
    explorer = notebook.show(f"lab.get_trace({purchase(lab)!r})")
    record = explorer.get_by_role("region", name="Record")
    expect(record.locator(".record")).to_have_count(5)
    for problem in (
        "Completed with 1 skipped check",
        "Missing from the result: frozen",
        "The tool gave no freeze field",
    ):
        expect(record.get_by_text(problem)).to_be_visible()
    record.get_by_text("Order from Oak Ltd").click()
    expect(record.get_by_role("listitem")).to_contain_text(["Lowest price", "In stock"])
    explorer.get_by_role("tab", name="Details and timeline").click()
    expect(explorer.locator(".span-pane .record")).to_contain_text("PO-7")


def test_one_button_rejects_and_another_withdraws(lab, notebook):
    lab.store.add_spans(resize())
    explorer = notebook.show(f"al.widgets.Explorer(lab.get_trace({trace_id(1)!r}), author='ana')")
    explorer.get_by_role("button", name="Reject").click()
    dialog = explorer.get_by_role("dialog")
    dialog.get_by_role("button", name="Reject").click()
    expect(dialog.get_by_text("Required")).to_be_visible()
    notebook.page.keyboard.type("No price")
    dialog.get_by_label("Cause").select_option("tool or data")
    dialog.get_by_label("Expected result").fill("About 50 a month")
    notebook.page.keyboard.press("Control+Enter")
    expect(explorer.locator(".record")).to_contain_text("No priceTool or data")
    expect(explorer.locator(".assessment")).to_have_text("acceptedNoana")
    assert lab.dataset("regression").frame.select("question", "expected").rows() == [
        ("Grow d-7", "About 50 a month")
    ]
    explorer.get_by_role("button", name="Withdraw").click()
    expect(explorer.locator(".record, .assessment")).to_have_count(0)
    assert lab.rejections().is_empty()
