"""How results show themselves."""

lazy from agentlab.reports.blocks import Block
lazy from agentlab.reports.page import as_html
lazy from agentlab.reports.terminal import as_text


class Shown:
    """Prints as text and displays as HTML, both from the same blocks."""

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())
