import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.runs import chat, load, load_chats

MARKUP = '</script><!--</details><img src="x.png" onerror="document.title = 1"><a href="x.html">云盘</a>'


@pytest.fixture
def visit():
    """Open a file, and fail the test if the page asks for anything else or reports an error."""
    with chromium() as browser:
        page, requests, errors = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))

        def open_file(path):
            page.goto(path.as_uri())
            expect(page.locator(".chart .plot-container")).to_have_count(page.locator(".chart").count())
            return page

        yield open_file
        assert (requests, errors) == ([page.url], [])


def test_markup_stays_text(lab, visit, tmp_path):
    load_chats(lab, "v1", *[(chat(question=MARKUP), True)] * 25)
    load_chats(
        lab, MARKUP, *[(chat((MARKUP, {"x": MARKUP}, MARKUP), question=MARKUP, answer=MARKUP), False)] * 25
    )
    page = visit(lab.compare("v1", MARKUP).report(tmp_path / "diff.html"))
    page.get_by_role("searchbox").fill(MARKUP)
    page.get_by_role("button", name="Show more").click()
    page.locator("summary").nth(24).click()
    expect(page.locator("[open] .even td", has_text=MARKUP).first).to_be_visible()
    expect(page.locator(".legendtext", has_text="</script><!--")).to_be_visible()
    assert page.locator("main img, main a").count() == 0
    assert MARKUP in page.title()


def test_a_long_list_pages_filters_searches_and_prints(lab, visit, tmp_path):
    diff = lab.compare(load(lab, "v1", "1" * 250 + "0" * 30), load(lab, "v2", "0" * 250 + "1" * 30))
    page = visit(diff.report(tmp_path / "diff.html"))
    shown = page.locator("summary:visible")
    expect(page.get_by_role("heading", level=1)).to_have_text("v2 is worse than v1")
    expect(shown).to_have_count(20)
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("status")).to_have_text("120 of 280 shown")
    page.get_by_role("button", name="fixed 30").click()
    page.get_by_role("searchbox").fill("question 279")
    expect(shown).to_have_count(1)
    page.evaluate(
        "addEventListener('beforeprint', () => { printed = document.querySelector('[open]').innerText })"
    )
    assert page.pdf().startswith(b"%PDF")
    assert "They part" in page.evaluate("window.printed")
    expect(page.locator("details[open]")).to_have_count(0)
