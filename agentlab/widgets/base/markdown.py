"""Markdown as HTML that is safe to insert: markup stays text, and nothing is fetched."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_alias
from pygments.util import ClassNotFound

_LINK = re.compile(r"https?://|mailto:|agentlab-media:|data:image/", re.IGNORECASE)
_EMBEDDED = ("agentlab-media:", "data:")


def to_html(text: str) -> str:
    html: str = _parser().render(text)
    return html


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        # A relative address would point into the Jupyter server.
        return bool(_LINK.match(url))


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("js-default", {"html": False, "breaks": True, "highlight": _highlight})
    parser.add_render_rule("image", _image)
    parser.add_render_rule("link_open", _link)
    return parser


def _link(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return _anchor(str(tokens[index].attrs["href"]))


def _image(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """An embedded picture waits for a click; a remote one is only a link."""
    address, label = str(tokens[index].attrs["src"]), tokens[index].content
    if address.lower().startswith(_EMBEDDED):
        return f'<span data-media="{escape(address)}">{escape(label)}</span>'
    return f"{_anchor(address)}{escape(label or address)}</a>"


def _anchor(address: str) -> str:
    if not address or address.lower().startswith(_EMBEDDED):
        return "<a>"
    return f'<a href="{escape(address)}" title="{escape(address)}" target="_blank" rel="noopener noreferrer">'


def _highlight(code: str, language: str, _attributes: str) -> str:
    lexer = _lexer(language)
    return highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="code-")) if lexer else ""


@cache
def _lexer(language: str) -> Lexer | None:
    try:
        lexer: Lexer = get_lexer_by_alias(language)
    except ClassNotFound:
        return None
    return lexer
