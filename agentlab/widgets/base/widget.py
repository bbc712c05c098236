"""The base class: a state that the kernel publishes, and requests that the browser makes."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import anywidget
import traitlets

from agentlab.errors import InputError
from agentlab.records.payload import clean_text
from agentlab.reports.language import Language
from agentlab.widgets.base.bundle import bundle
from agentlab.widgets.base.errors import describe
from agentlab.widgets.base.values import Values
from agentlab.widgets.base.wire import encode


def in_background[Handler: Callable[..., Any]](handler: Handler) -> Handler:
    """Answer a request from a thread, so that the kernel stays free while it waits on a model."""
    handler.__dict__["in_background"] = True
    return handler


class Widget(anywidget.AnyWidget):
    """A view whose data stays in the kernel.

    A subclass names its `_script`, sets its own attributes, and then calls this constructor. The
    script is drawn at once from `_snapshot()`, even while other cells run. Its `call("save", {...})`
    reaches the method `_on_save(...)`, and gets what that returns or the message of what it raises.
    """

    _script: ClassVar[Path]
    _esm = traitlets.Unicode().tag(sync=True)
    _state = traitlets.Unicode().tag(sync=True)
    _language = traitlets.Unicode().tag(sync=True)

    def __init__(self, *, language: Language | None = None) -> None:
        if language not in (None, "en", "zh"):
            raise InputError(f"The language is {language!r}; give 'en', 'zh', or None to follow the browser.")
        self._values = Values()
        # JupyterLab may deliver one widget's messages on several threads.
        self._guard = threading.RLock()
        super().__init__(_esm=bundle(self._script), _state=encode(self._snapshot()), _language=language or "")
        self.on_msg(self._receive)

    def _snapshot(self) -> Any:
        """What the script needs to draw the widget as it is now."""
        raise NotImplementedError

    def _static(self) -> str:
        """HTML for a notebook that is read without a kernel."""
        raise NotImplementedError

    def _publish(self) -> None:
        """Redraw every view from a new snapshot."""
        with self._guard:
            self._state = encode(self._snapshot())

    def _emit(self, event: str, data: Any = None) -> None:
        """Tell the open views of something that is no part of the snapshot. Jupyter drops floods."""
        self.send({"event": event, "json": encode(data)})

    def _t(self, english: str, chinese: str) -> str:
        """A label of the static view."""
        return chinese if self._language == "zh" else english

    def _receive(self, _widget: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        handler = getattr(self, f"_on_{message['name']}", None)
        arguments = message["arguments"] | ({"data": bytes(buffers[0])} if buffers else {})

        def answer() -> None:
            try:
                if handler is None:
                    raise InputError(f"{type(self).__name__} has no request {message['name']!r}.")
                reply: dict[str, Any] = {"json": encode(handler(**arguments))}
            except Exception as error:
                reply = {"error": describe(error)}
            self.send({"id": message["id"], **reply})

        if getattr(handler, "in_background", False):
            threading.Thread(target=answer, name="agentlab-widget", daemon=True).start()
        else:
            with self._guard:
                answer()

    def _on_unfold(self, key: int, path: list[int], start: int) -> Any:
        return self._values.unfold(key, path, start)

    def _on_source(self, key: int, path: list[int]) -> str:
        return self._values.source(key, path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        # The classes stop an exported page from typesetting the text between two dollar signs.
        html = f'<div class="tex2jax_ignore mathjax_ignore">{clean_text(self._static())}</div>'
        return data | {"text/html": html}, metadata
