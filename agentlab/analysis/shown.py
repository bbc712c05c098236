"""How results show themselves."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentlab.reports.blocks import Block


class Shown:
    """Prints as text and displays as HTML, both from the same blocks."""

    def _blocks(self) -> "list[Block]":
        raise NotImplementedError

    def __repr__(self) -> str:
        from agentlab.reports.terminal import as_text

        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        from agentlab.reports.page import as_html

        return as_html(self._blocks())
