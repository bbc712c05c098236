"""Notebook widgets. Each is a thin view over plain Python calls, and needs only the kernel connection."""

import lazy_loader

# The names in __init__.pyi load on first use, so one widget does not load the libraries behind the others.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
