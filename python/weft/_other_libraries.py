"""What NumPy and einops need in order to take tensors."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, cast

import numpy as np

from . import _core
from ._core import Array, Tensor, ops

_EINOPS = "einops._backends"
_METHOD_OF = {"amax": "max", "amin": "min", "around": "round"}


def _numpy_function(
    self: Array, function: Any, types: object, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`np.sum(x)` and its like would call the method with NumPy's keywords, so they get an array."""
    if _METHOD_OF.get(function.__name__, function.__name__) in vars(Array):
        args = tuple(np.asarray(each) if isinstance(each, Array) else each for each in args)
        kwargs = {
            name: np.asarray(each) if isinstance(each, Array) else each for name, each in kwargs.items()
        }
    return getattr(function, "_implementation", function)(*args, **kwargs)


def serve_numpy() -> None:
    Array.__array_function__ = _numpy_function  # type: ignore[attr-defined]


def _add_backend(backends: ModuleType) -> None:
    """einops finds the subclasses of its base by itself."""

    class Backend(backends.AbstractBackend):  # type: ignore[name-defined, misc]
        framework_name = "weft"

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, Array)

        def is_float_type(self, x: Array) -> bool:
            return ops.isdtype(x.dtype, "real floating")

        def from_numpy(self, x: Any) -> Tensor:
            return _core.to_tensor(x)

        def to_numpy(self, x: Array) -> Any:
            return x.numpy()

        def arange(self, start: int, stop: int) -> Tensor:
            return ops.arange(start, stop)

        def transpose(self, x: Array, axes: Sequence[int]) -> Tensor:
            return ops.permute_dims(x, axes)

        def reduce(self, x: Array, operation: str, axes: Sequence[int]) -> Any:
            return getattr(ops, operation)(x, axes)

        def add_axis(self, x: Array, new_position: int) -> Tensor:
            return ops.expand_dims(x, new_position)

        def tile(self, x: Array, repeats: Sequence[int]) -> Tensor:
            return ops.tile(x, repeats)

        def stack_on_zeroth_dimension(self, tensors: Sequence[Array]) -> Tensor:
            return ops.stack(tensors)

        def concat(self, tensors: Sequence[Array], axis: int) -> Tensor:
            return ops.concat(tensors, axis)

        def einsum(self, pattern: str, *tensors: Array) -> Tensor:
            return _core.einsum(pattern, *tensors)

    _backends.append(Backend)


_backends: list[type] = []  # einops refers to them only weakly


class _EinopsFinder:
    """Waits for the import of einops, so that weft itself imports only NumPy."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path, target) if name == _EINOPS else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_add(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == _EINOPS:
                    _add_backend(module)

            spec.loader.exec_module = execute_and_add
        return cast("ModuleSpec | None", spec)


def serve_einops() -> None:
    if _EINOPS in sys.modules:
        _add_backend(sys.modules[_EINOPS])
    else:
        sys.meta_path.insert(0, _EinopsFinder())
