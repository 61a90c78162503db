"""Rows of different lengths."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _core
from ._convert import asarray


class Ragged(_core.Ragged):
    """Rows of different lengths, for a Loader, which pads each batch at the end to its own longest row.

    Each row is a list, an array or a tensor. They may differ only in their first axis.
    """

    def __init__(self, rows: Iterable[Any], padding: float = 0) -> None:
        given = list(rows)
        arrays = [np.asarray(row.to("cpu") if isinstance(row, _core.Tensor) else row) for row in given]
        if not arrays:
            raise ValueError("Ragged: there are no rows.")
        for at, array in enumerate(arrays):
            if array.ndim == 0 or array.dtype.kind not in "biuf":
                raise TypeError(
                    f"Ragged: each row must be a sequence of numbers, but row {at} is {given[at]!r:.60}."
                )
        # An empty list tells neither a type nor a shape.
        filled = [(at, array) for at, array in enumerate(arrays) if len(array)] or [(0, arrays[0])]
        first, like = filled[0]
        for at, array in filled:
            if array.shape[1:] != like.shape[1:]:
                raise ValueError(
                    f"Ragged: the rows may differ only in their first axis, but row {first} has the shape "
                    f"{like.shape} and row {at} has {array.shape}."
                )
        values: Any = np.concatenate([array for _, array in filled])
        if values.dtype == np.float64 and isinstance(given[first], list | tuple):
            values = _core.ops.astype(values, asarray(0.5).dtype)
        elif isinstance(given[first], _core.Tensor) and all(
            getattr(given[at], "dtype", None) == given[first].dtype for at, _ in filled
        ):
            values = _core.ops.astype(values, given[first].dtype)
        super().__init__(values, [len(array) for array in arrays], padding)
