"""What a function does, as a value that changes when its behaviour does."""

import ast
import contextlib
import dis
import functools
import hashlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType, LazyImportType
from typing import Any

from agentlab.records.payload import to_json

_CHANGES = ("append", "extend", "add", "update", "setdefault", "pop", "remove", "discard", "clear")


def digest(value: Any) -> str:
    """A short, stable name for a JSON value."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:16]


class Fingerprint:
    """Hashes a function's code, the settings it reads, and the helpers it calls in its own module.

    Layout, comments and docstrings do not count. A list, set or dict counts as it was when first
    seen, because one that changes afterwards is a log or a cache, not a setting. Without
    `containers`, what they hold does not count at all.
    """

    def __init__(self, function: Any, *, containers: bool = True) -> None:
        self._function = function
        self._containers = containers
        self._first_seen: dict[int, tuple[Any, Any]] = {}
        self()

    def __call__(self) -> str:
        return digest(self._callable(self._function, set()))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (str, self())  # a worker has no source to read

    def _callable(self, function: Any, seen: set[int]) -> Any:
        # A wrapper is looked through, but for the settings that it says change what the call does.
        settings = getattr(function, "versioned_settings", None)
        behaviour = self._unwrapped(inspect.unwrap(function), seen)
        return (
            [behaviour, self._value(settings, seen)]
            if behaviour and isinstance(settings, tuple)
            else behaviour
        )

    def _unwrapped(self, function: Any, seen: set[int]) -> Any:
        if id(function) in seen:
            return None
        seen.add(id(function))
        if isinstance(function, functools.partial):
            return [
                self._callable(function.func, seen),
                self._value([function.args, function.keywords], seen),
            ]
        if inspect.ismethod(function):
            return [self._callable(function.__func__, seen), self._value(_state(function.__self__), seen)]
        if not isinstance(function, FunctionType):
            if inspect.ismethod(function.__call__):
                return self._callable(function.__call__, seen)
            return getattr(function, "__qualname__", type(function).__qualname__)
        reads = {name: self._value(value, seen) for name, value in _reads(function)}
        return [_code(function.__code__), reads, self._value(function.__defaults__, seen)]

    def _value(self, value: Any, seen: set[int]) -> Any:
        if value is None or isinstance(value, str | bytes | int | float):
            return repr(value)
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, FunctionType | functools.partial):
            return self._callable(value, seen)
        if isinstance(value, tuple):
            return [self._value(item, seen) for item in value]
        if not (isinstance(value, frozenset) or (self._containers and isinstance(value, list | dict | set))):
            return type(value).__name__
        if id(value) not in self._first_seen:
            self._first_seen[id(value)] = (value, None)  # ends a cycle
            items = [
                self._value(item, seen) for item in (value.items() if isinstance(value, dict) else value)
            ]
            ordered = items if isinstance(value, list) else sorted(items, key=repr)
            self._first_seen[id(value)] = (value, digest(ordered))
        return self._first_seen[id(value)][1]


def _state(instance: Any) -> Any:
    return getattr(instance, "__dict__", None)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _reads(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The outer variables that a function reads and never changes."""
    steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    found = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, value in list(found.items()):
        if isinstance(value, LazyImportType):  # or the hash would change with its first use
            with contextlib.suppress(ImportError):
                found[name] = value = value.resolve()
        if callable(value) and getattr(value, "__module__", None) != function.__module__:
            found[name] = getattr(value, "__qualname__", None)  # a library's upgrade is not a new scorer
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    found.update(function.__kwdefaults__ or {})
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    assigned |= {name for name in _changed(steps) if isinstance(found.get(name), list | dict | set)}
    return ((name, found[name]) for name in sorted(found.keys() - assigned))


def _changed(steps: list[dis.Instruction]) -> Iterator[str]:
    """The outer variables in `x.append(...)`, `x[k] = ...` and `x[k] += ...`."""
    for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        method = second.opname == "LOAD_ATTR" and second.argval in _CHANGES
        item = second.opname.startswith("LOAD") and (third.opname, third.arg) in (
            ("STORE_SUBSCR", None),
            ("COPY", 2),
        )
        if first.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and (method or item):
            yield first.argval


@functools.lru_cache(maxsize=1024)
def _code(code: CodeType) -> Any:
    """The source where there is one, as it is the same on every version of Python."""
    with contextlib.suppress(OSError, SyntaxError):
        match ast.parse(textwrap.dedent(inspect.getsource(code))).body:
            case [ast.FunctionDef() | ast.AsyncFunctionDef() as node] if node.name == code.co_name:
                body = node.body[1:] if ast.get_docstring(node) else node.body
                return [ast.unparse(statement) for statement in body]
    return [
        (step.opname, sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else step.argrepr)
        for part in _nested(code)
        for step in dis.get_instructions(part)
        if not isinstance(step.argval, CodeType)
    ]
