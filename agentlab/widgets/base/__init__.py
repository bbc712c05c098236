"""What all widgets share: the kernel connection, the theme and the components."""

from agentlab.widgets.base.widget import Language, Widget, in_background

__all__ = ["Language", "Widget", "in_background"]
