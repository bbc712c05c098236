import json

import pytest

from agentlab.widgets.base.bundle import bundle
from agentlab.widgets.base.markdown import to_html
from agentlab.widgets.base.wire import encode


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (2**53 + 1, "9007199254740993"),
        ({"ids": [2**53 - 1, -(2**70)]}, {"ids": [2**53 - 1, str(-(2**70))]}),
        ([float("nan"), "ok\ud83d", 0.1 + 0.2], ["NaN", "ok\ufffd", 0.1 + 0.2]),
    ],
)
def test_what_is_sent_is_strict_json_that_a_browser_reads_exactly(value, sent):
    assert json.loads(encode(value)) == sent


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x>",
        "[a](javascript:alert(1))",
        "[a](/api/contents)",
        "![a](/files/x.png)",
        "[a](data:image/svg+xml;base64,AAAA)",
        "```html\n<img src=x>\n```",
        "```nosuchlanguage\n<img src=x>\n```",
    ],
)
def test_markdown_makes_no_picture_and_no_link_into_jupyter(text):
    html = to_html(text)
    assert "<img" not in html
    assert "href" not in html


def test_an_embedded_picture_waits_for_a_click():
    assert (
        to_html("![dot](data:image/png;base64,AAAA)")
        == '<p><span data-media="data:image/png;base64,AAAA">dot</span></p>\n'
    )


def test_a_bundle_holds_each_module_once_with_its_styles_and_all_its_code(tmp_path):
    shared = "/** @type {any} */ (first).run();\n/** Types. */\nexport const one = 1;\n"
    (tmp_path / "shared.js").write_text(shared)
    (tmp_path / "shared.css").write_text(".shared {}")
    (tmp_path / "part.js").write_text('import { one } from "./shared.js";\nexport const two = one + 1;\n')
    (tmp_path / "entry.js").write_text(
        'import { two } from "./part.js";\nimport { one } from "./shared.js";\n'
    )
    script = bundle(tmp_path / "entry.js")
    assert [script.count(text) for text in ("(first).run()", "const one", ".shared {}", "Types")] == [
        1,
        1,
        1,
        0,
    ]
