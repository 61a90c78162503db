"""Math modes and precisions."""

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


@contextmanager
def precision(name: str) -> Iterator[None]:
    """Gives this thread's products a precision inside a `with` block: "tf32", "bfloat16" or "float16".

    "float32" turns an enclosing block, or a Trainer's precision, off.
    """
    outer = _core.enter_precision(name)
    try:
        yield
    finally:
        _core.leave_precision(outer)
