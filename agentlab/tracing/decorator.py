"""`al.trace`, for each of the four shapes that a function can have."""

import functools
import inspect
import sys
from annotationlib import Format
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any, overload

from agentlab.errors import InputError
from agentlab.records.payload import from_json, to_json
from agentlab.tracing.live import LiveSpan
from agentlab.tracing.scope import Carried, Scope, current_scope

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

_INTERCEPTED = ("tool", "retriever")

interceptable: set[str] = set()
"""The names of the traced functions that an interceptor can stand in for."""


@overload
def trace[F: Callable[..., Any]](function: F, /, *, name: str | None = None, kind: str = "chain") -> F: ...
@overload
def trace[F: Callable[..., Any]](*, name: str | None = None, kind: str = "chain") -> Callable[[F], F]: ...
def trace(function: Any = None, /, *, name: str | None = None, kind: str = "chain") -> Any:
    """Make each call of a function a span, with its arguments, result and any exception.

    It works on sync, async and generator functions, and changes nothing about how they behave.
    A generator's span covers its iteration, and its output is what it yielded.

    Args:
        function: The function, when used as `@al.trace` without parentheses.
        name: The span's name; the function's by default.
        kind: `agent`, `llm`, `tool`, `retriever`, `chain` or a word of your own.
    """
    if function is None:
        return functools.partial(trace, name=name, kind=kind)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(trace(function.__func__, name=name, kind=kind))
    if not callable(function):
        raise InputError(f"Cannot trace {function!r}; give a function. A name goes in `name=`.")
    return wrap(Target(function, name, str(kind).lower()))


def wrap(target: Target) -> Any:
    """A function of the same shape as the target's, whose calls go through `start` and `call`."""
    shapes = (target.function, type(target.function).__call__)
    if any(map(inspect.isasyncgenfunction, shapes)):
        wrapper = _async_generator(target)
    elif any(map(inspect.isgeneratorfunction, shapes)):
        wrapper = _generator(target)
    elif any(map(inspect.iscoroutinefunction, shapes)):
        wrapper = _coroutine(target)
    else:
        wrapper = _function(target)
    vars(functools.update_wrapper(wrapper, target.function)).update(span_kind=target.kind, span_target=target)
    return wrapper


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Annotations stay text, since they may name what does not exist yet, or only for a type checker."""
    try:
        return inspect.signature(function, annotation_format=Format.STRING).parameters
    except TypeError, ValueError:  # some built-ins have no signature
        return {}


class Target:
    """A traced function, and how to name the arguments of a call to it."""

    def __init__(self, function: Callable[..., Any], name: str | None, kind: str) -> None:
        self.function = function
        self.name = str(name or getattr(function, "__name__", type(function).__name__))
        self.kind = kind
        if kind in _INTERCEPTED:
            interceptable.add(self.name)
        parameters = parameters_of(function).values()
        self._names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._receiver = self._names[0] if self._names[:1] in (["self"], ["cls"]) else None

    def inputs(self, args: Arguments, kwargs: Keywords) -> Keywords:
        inputs = dict(zip(self._names, args, strict=False))
        if len(args) > len(inputs):
            inputs[self._rest] = args[len(inputs) :]
        if self._receiver:
            inputs.pop(self._receiver, None)
        return inputs | kwargs if kwargs else inputs

    def start(self, scope: Scope, args: Arguments, kwargs: Keywords) -> LiveSpan:
        return LiveSpan(scope, self.name, self.kind, self.inputs(args, kwargs) or None)

    def intercepted(self, scope: Scope) -> bool:
        return bool(scope.interceptors) and self.kind in _INTERCEPTED

    def call(self, scope: Scope, args: Arguments, kwargs: Keywords) -> Any:
        if not self.intercepted(scope):
            return self.function(*args, **kwargs)
        proceed = functools.partial(self.function, *args, **kwargs)
        for interceptor in scope.interceptors:
            proceed = functools.partial(interceptor, self.name, self.inputs(args, kwargs), proceed)
        return proceed()


def _function(target: Target) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Any:
        scope = current_scope()
        if scope.sink is None:
            return target.call(scope, args, kwargs)
        with target.start(scope, args, kwargs) as live:
            live.outputs = result = target.call(scope, args, kwargs)
        return result

    return traced


def _coroutine(target: Target) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        scope = current_scope()
        with target.start(scope, args, kwargs) as live:
            result = target.call(scope, args, kwargs)
            live.outputs = result = await result if inspect.isawaitable(result) else result
        return result

    return traced


class _Iteration:
    """The span of a generator: current while the generator runs, and not while its consumer does."""

    def __init__(self, target: Target, args: Arguments, kwargs: Keywords) -> None:
        self.scope = current_scope()
        self._live = target.start(self.scope, args, kwargs)
        self._chunks: list[Any] = []
        self.stopped = False
        self.inside = Carried(self.scope, self._live.context)

    def keep(self, chunk: Any) -> Any:
        if self._live.is_open:
            self._chunks.append(chunk if isinstance(chunk, str) else from_json(to_json(chunk)))
        return chunk

    def __enter__(self) -> _Iteration:
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        if self._chunks:
            text = all(isinstance(chunk, str) for chunk in self._chunks)
            self._live.outputs = "".join(self._chunks) if text else self._chunks
        self._live.end(GeneratorExit() if self.stopped else error)


def _stand_in(result: Any) -> Generator[Any, Any]:
    """Yield what an interceptor gave in place of a generator."""
    yield from result if isinstance(result, list) else [result]


async def _async_stand_in(result: Any) -> AsyncGenerator[Any, Any]:
    for chunk in _stand_in(result):
        yield chunk


def _generator(target: Target) -> Callable[..., Any]:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with _Iteration(target, args, kwargs) as iteration:
            with iteration.inside:
                source = target.call(iteration.scope, args, kwargs)
            source = source if isinstance(source, Generator) else _stand_in(source)
            resume, value = source.send, None
            while True:
                try:
                    with iteration.inside:
                        chunk = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = source.send, (yield iteration.keep(chunk))
                except GeneratorExit:
                    with iteration.inside:
                        source.close()
                    raise
                except BaseException as error:
                    resume, value = source.throw, error

    return traced


def _async_generator(target: Target) -> Callable[..., Any]:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _Iteration(target, args, kwargs) as iteration:
            with iteration.inside:
                source = target.call(iteration.scope, args, kwargs)
            source = source if isinstance(source, AsyncGenerator) else _async_stand_in(source)
            step = _first_step(source)
            while True:
                try:
                    with iteration.inside:
                        chunk = await step
                except StopAsyncIteration:
                    return
                try:
                    step = source.asend((yield iteration.keep(chunk)))
                except GeneratorExit:
                    with iteration.inside:
                        await source.aclose()
                    raise
                except BaseException as error:
                    # A cancellation here is the consumer's, or an event loop ending after a `break`.
                    iteration.stopped = type(error).__name__ == "CancelledError"
                    step = source.athrow(error)

    return traced


def _first_step(source: AsyncGenerator[Any, Any]) -> Any:
    # Hidden from the event loop, which at shutdown would close it while its wrapper is doing the same.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return source.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
