"""Making tensors from other objects. The extension copies dense NumPy arrays itself."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._core import Array, DType, Tensor, ops

if TYPE_CHECKING:
    from ._types import DTypeLike, SupportsDLPack

_DLPACK_CUDA = 2
_FLOATING = ("real floating", "complex floating")


def dtype_of(spelling: Any) -> DType:
    """weft's type for a name, a NumPy type or one of Python's."""
    name = spelling
    if spelling is bool or spelling is int or spelling is float or spelling is complex:
        return ops.result_type(spelling(0))
    if isinstance(spelling, np.dtype) or (isinstance(spelling, type) and issubclass(spelling, np.generic)):
        name = np.dtype(spelling).name
    if isinstance(name, str) and name in DType.__members__:
        return DType[name]
    raise TypeError(f"{name!r} is not one of weft's types: {', '.join(DType.__members__)}.")


def _holds_tensor(obj: object) -> bool:
    if not isinstance(obj, list | tuple):
        return isinstance(obj, Array)
    kinds = set(map(type, obj))
    return not kinds <= {bool, int, float, complex} and any(map(_holds_tensor, obj))


def _stacked(items: Any, dtype: DType | None, device: str | None) -> Tensor:
    """Goes through the library, so that traces and gradients see it."""
    if dtype is None:
        dtype = ops.result_type(*(x if np.isscalar(x) else _core.to_tensor(x) for x in items))
        if ops.isdtype(dtype, _FLOATING) and all(isinstance(x, Array | complex | float | int) for x in items):
            return _core.to_tensor(ops.stack(items), None, device)  # plain numbers stay plain
    return ops.stack([_core.to_tensor(item, dtype, device) for item in items])


def _is_literal(obj: object) -> bool:
    while isinstance(obj, list | tuple) and obj:
        obj = obj[0]
    return not hasattr(obj, "__array__") and not isinstance(obj, memoryview)


def _widened(array: Any, dtype: DType | None) -> Any:
    """An array of a type that weft lacks, as one that it has."""
    if array.dtype.kind not in "fc":
        raise TypeError(f"a tensor holds numbers or booleans, not NumPy's {array.dtype}.")
    widest = "float64" if array.dtype.kind == "f" else "complex128"
    if dtype is None:
        raise TypeError(f"weft has no {array.dtype}. Convert with asarray(x, dtype=weft.{widest}).")
    return array.astype(widest)


def convert(obj: Any, dtype: DType | None, device: str | None) -> Tensor:
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        return _core.to_tensor(from_dlpack(obj), dtype, device)
    if _holds_tensor(obj):
        return _stacked(obj, dtype, device)
    array = np.asarray(obj)
    is_masked = isinstance(obj, np.ndarray) and hasattr(obj, "mask")
    if is_masked or (array.dtype.kind in "OSU" and array.ndim == 0):
        raise TypeError(f"expected a tensor, an array or numbers, but got {type(obj).__name__}.")
    if array.dtype.name == "bfloat16":
        return _core.to_tensor(_core.from_bytes(array.tobytes(), DType.bfloat16, array.shape), dtype, device)
    if _is_literal(obj):
        if dtype is None and array.dtype.kind in "fc":
            dtype = ops.result_type(1j if array.dtype.kind == "c" else 1.0)
        elif dtype is None and array.dtype == np.uint64:
            array = np.asarray(obj, dtype="int64")  # which refuses them
        elif dtype is not None and ops.isdtype(dtype, "integral") and array.dtype.kind != "c":
            array = np.asarray(obj, dtype=str(dtype))  # refuses an integer that does not fit
    if array.dtype.name not in DType.__members__:
        array = _widened(array, dtype)
    return _core.to_tensor(np.array(array, dtype=array.dtype.name, order="C"), dtype, device)


def from_dlpack(x: SupportsDLPack, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor with the elements of another library's array, on the same device unless one is given.

    It copies unless `copy=False`. Then the memory is shared, and must not change while the tensor lives.
    """
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(x).__name__} does not support DLPack. Use asarray.")
    if isinstance(x, Array):
        tensor = _core.to_tensor(x)
    else:
        export: Any = x.__dlpack__
        kind, index = x.__dlpack_device__()
        stream = {"stream": _core.own_stream(index)} if kind == _DLPACK_CUDA else {}
        try:
            capsule = export(max_version=(1, 0), **stream)
        except TypeError:
            capsule = export(**stream)
        tensor = _core.from_capsule(capsule, copy is not False)
    if device is None:
        return tensor
    placed = tensor.to(device)
    if copy is False and placed.device != tensor.device:
        raise ValueError(f"copy=False, but the array is on {tensor.device} and not on {device}.")
    return placed


def asarray(
    obj: Any, /, dtype: DTypeLike | None = None, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor from numbers, nested lists, or an array of NumPy or of any library that supports DLPack.

    An array keeps its type, and Python's numbers become `default_dtype()`, int64 or bool. Without a device,
    the tensor follows the other operand to its own. `copy=False` shares an array's memory, as in
    `from_dlpack`.
    """
    if copy is not False:
        if dtype is None and type(obj) in (float, complex):
            dtype = ops.result_type(obj)
        return _core.to_tensor(obj, dtype, device)
    if not hasattr(obj, "__dlpack__"):
        raise ValueError(f"asarray: copy=False, but a {type(obj).__name__} must be copied.")
    shared = from_dlpack(obj, device=device, copy=False)
    if dtype is not None and ops.result_type(dtype) != shared.dtype:
        raise ValueError(f"asarray: copy=False, but the array is {shared.dtype} and not {dtype}.")
    return shared
