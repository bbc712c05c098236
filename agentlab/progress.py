"""The one progress bar."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

lazy from tqdm.auto import tqdm

Follower = Callable[[str, float, float | None], object]

_follower: ContextVar[Follower | None] = ContextVar("follower", default=None)


def progress(description: str, *, total: float | None = None, unit: str = "it", **options: Any) -> Any:
    """A tqdm bar that appears once the work has taken a second, as a widget in a notebook."""
    follower = _follower.get()
    hidden = True if follower else None
    bar: Any = tqdm(desc=description, total=total, unit=unit, delay=1, leave=False, disable=hidden, **options)
    if follower:

        def update(n: float = 1) -> None:
            bar.n += n
            follower(description, bar.n, total)

        def counted(items: Iterable[Any]) -> Iterator[Any]:
            for item in items:
                yield item
                update()

        bar.update, bar.iterable = update, counted(bar.iterable)
    return bar


@contextmanager
def followed(follower: Follower) -> Iterator[None]:
    """Draw no bars, and call `follower(description, done, total)` at each step.

    It may raise `KeyboardInterrupt` to stop the work, which no signal can do on another thread.
    """
    token = _follower.set(follower)
    try:
        yield
    finally:
        _follower.reset(token)
