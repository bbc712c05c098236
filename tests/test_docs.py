"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import agentlab as al
from tests.support.endpoint import Endpoint

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    blocks = re.findall(r"(<!-- not run -->\n)?^```python\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
    return "\n".join(code for skipped, code in blocks if not skipped)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    script = tmp_path / "example.py"
    script.write_text(examples(page), "utf-8")
    monkeypatch.chdir(tmp_path)
    with Endpoint() as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        for value in runpy.run_path(str(script)).values():
            if isinstance(value, al.Lab):
                value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
