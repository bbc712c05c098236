"""Debug, evaluate and tune LLM agents inside Jupyter."""

import lazy_loader

# The names in __init__.pyi load on first use, so a program that only records loads no frame library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
