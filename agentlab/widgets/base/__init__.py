"""What all widgets share: the kernel connection, the theme and the components."""

from agentlab.reports.language import Language
from agentlab.widgets.base.widget import Widget, in_background

__all__ = ["Language", "Widget", "in_background"]
