"""This process among those that mpirun started. Without mpirun it is rank 0 of 1."""

from . import _core

__all__ = ["rank", "size"]


def rank() -> int:
    """From 0. Rank 0 is the one that writes checkpoints and draws progress."""
    return _core.distributed_rank()


def size() -> int:
    """The number of processes."""
    return _core.distributed_size()
