"""The one progress bar."""

from typing import Any


def progress(description: str, *, total: float | None = None, unit: str = "it", **options: Any) -> Any:
    """A tqdm bar that appears once the work has taken a second, as a widget in a notebook."""
    from tqdm.auto import tqdm

    return tqdm(desc=description, total=total, unit=unit, delay=1, leave=False, disable=None, **options)
