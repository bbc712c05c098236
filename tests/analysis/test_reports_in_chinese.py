import ast
import html
import re
from pathlib import Path

import pytest

import agentlab as al
from agentlab.reports import chinese
from agentlab.widgets.base import errors

NAMES = {"agentlab", "UTC", "ms", "pass"}


@al.trace(kind="tool", name="查价")
def price(disk):
    return {"甲": 1, "乙": 2}[disk]


@pytest.fixture
def versions(lab):
    cases = [{"question": disk, "expected": "1"} for disk in "甲乙丙"]
    scorers = [al.scorers.exact(name="一致")]
    lab.evaluate(lambda question: "1", cases, scorers, version="旧", trials=2)
    lab.evaluate(lambda question: str(price(question)), cases, scorers, version="新", trials=2)
    return lab


def words(path):
    """The Latin words that a reader sees, up to the list of library versions."""
    body = path.read_text("utf-8").partition("<header>")[2].partition("</main>")[0].partition("固定的配置")[0]
    text = html.unescape(re.sub(r"<[^>]*>", " ", body))
    return set(re.findall(r"\b[A-Za-z]{2,}\b", text, re.ASCII)) - NAMES


def test_each_report_is_written_in_chinese(versions, tmp_path):
    subjects = [versions.compare("旧", "新"), versions.get_run("新"), versions.trends("version")]
    paths = [each.report(tmp_path / f"{at}.html", language="zh") for at, each in enumerate(subjects)]
    steps_and_errors = {"user", "answer", "disk", "KeyError", "failed"}
    assert [words(path) - steps_and_errors for path in paths] == [set()] * 3
    assert "在 3 个用例上，通过率从 100% 变为 33.3%：修复 0 个，变差 2 个。" in paths[0].read_text("utf-8")
    assert "Cases passed went from 100% to 33.3%" in repr(versions.compare("旧", "新"))


def test_another_language_is_refused(versions):
    with pytest.raises(al.InputError, match="'en' or 'zh'"):
        versions.compare("旧", "新").report("report.html", language="fr")


def test_every_translated_phrase_is_still_said():
    own = {Path(chinese.__file__), Path(errors.__file__)}
    trees = (ast.parse(p.read_text("utf-8")) for p in Path(al.__file__).parent.rglob("*.py") if p not in own)
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    source = "\0".join(node.value for node in nodes if isinstance(node.value, str)) + "ModelError"
    stale = [
        phrase
        for phrase in chinese.PHRASES | errors.PHRASES
        if any(piece.strip(" .,:;()") not in source for piece in phrase.split("{}"))
    ]
    assert stale == []
