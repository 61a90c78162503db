"""The functions of sorting that give several results."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ._core import Tensor, ops

if TYPE_CHECKING:
    from ._types import TensorLike


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


class TopK(NamedTuple):
    values: Tensor
    positions: Tensor


def unique_all(x: TensorLike) -> UniqueAll:
    """The distinct elements, where each first occurs, each element's place among them, and their counts."""
    return UniqueAll(*ops._unique_parts(x))


def unique_counts(x: TensorLike) -> UniqueCounts:
    """The distinct elements, and how often each occurs. Eager only."""
    return UniqueCounts(*ops._unique_counts(x))


def unique_inverse(x: TensorLike) -> UniqueInverse:
    """The distinct elements, and each element's place among them. Eager only."""
    return UniqueInverse(*ops._unique_inverse(x))


def top_k(x: TensorLike, k: int, axis: int = -1) -> TopK:
    """The k greatest elements along an axis, the greatest first, and their positions.

    NaN is greater than every number. Among equal elements, the lower position comes first.
    """
    return TopK(*ops._top_k(x, k, axis))
