"""Blocks as HTML: a fragment for a notebook, or one file that opens offline."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
lazy from plotly.offline import get_plotlyjs

from agentlab.errors import InputError
from agentlab.reports.blocks import Block
from agentlab.reports.language import Language


class Page(NamedTuple):
    """A report. `kind` says what sort it is, and `title` what it is about."""

    kind: str
    title: str
    blocks: Sequence[Block]
    language: Language = "en"

    def write(self, path: str | os.PathLike[str]) -> Path:
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"A report is an HTML file, and {path.name!r} is not; end the name in .html.")
        template = _templates().get_template("page.html")
        script = files("agentlab.reports").joinpath("templates/page.js").read_text(encoding="utf-8")
        text = template.render(
            page=self,
            language=self.language,
            paged=True,
            written=datetime.now(UTC),
            plotly=get_plotlyjs(),
            script=script,
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
        return path


def as_html(blocks: Sequence[Block]) -> str:
    return _templates().get_template("fragment.html").render(blocks=blocks, language="en", paged=False)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("agentlab.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates
