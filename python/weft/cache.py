"""The folder that keeps compiled kernels, and the choices among them, from one run to the next."""

from . import _core

__all__ = ["clear", "stats"]


def stats() -> dict[str, int]:
    """This process's `hits` and `misses`, and the `bytes` on disk."""
    hits, misses, size = _core.cache_stats()
    return {"hits": hits, "misses": misses, "bytes": size}


def clear() -> None:
    """Removes the entries from the disk. Programs that are loaded go on working."""
    _core.clear_cache()
