"""Math modes."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import _core


@contextmanager
def math_mode(mode: str) -> Iterator[None]:
    """Gives this thread its own mode inside a `with` block: "pedantic", "default" or "fast"."""
    outer = _core.exchange_thread_mode(mode)
    try:
        yield
    finally:
        _core.exchange_thread_mode(outer)
