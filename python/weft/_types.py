"""What the functions accept, for type checkers."""

import os
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, NoReturn, Protocol, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._core import Array, DType


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...
    def __dlpack_device__(self) -> Any: ...


NumPyArray: TypeAlias = NDArray[Any]
Number: TypeAlias = bool | int | float | complex | np.number[Any] | np.bool_
TensorLike: TypeAlias = Array | SupportsDLPack | Number | Sequence[Any]
FormulaOperand: TypeAlias = TensorLike | Callable[..., Any]
DTypeLike: TypeAlias = DType | str | np.dtype[Any] | type
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
PadWidth: TypeAlias = Ints | Sequence[Ints]
Index: TypeAlias = TensorLike | slice | EllipsisType | None
Subscript: TypeAlias = Index | tuple[Index, ...]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class AxisError(ValueError, IndexError):
    """An axis is out of range."""


class Size(int):
    """The number of a tensor's elements."""

    __slots__ = ()

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            "size is no method. For PyTorch's, write x.shape or x.shape[axis]. For NumPy's, write x.size."
        )

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)
