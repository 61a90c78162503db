"""Tensors in both directions, and the trees that hold them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable, Mapping
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from .._convert import asarray, from_dlpack
from .._core import Array, Tensor
from ._operators import DTYPES

TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}
_WITHOUT_PARTS = (type, FunctionType, MethodType, ModuleType, Enum, torch.nn.Module)


def as_array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()


def to_weft(tensor: Any) -> Tensor:
    """A copy. One from the CPU is not placed there, so it follows the operand that it meets."""
    if not isinstance(tensor, torch.Tensor):
        return asarray(tensor)
    if tensor.dtype not in DTYPES or tensor.layout != torch.strided or tensor.is_meta:
        what = (
            "the meta device" if tensor.is_meta else tensor.layout if tensor.dtype in DTYPES else tensor.dtype
        )
        raise TypeError(
            f"weft has no tensors of {what}. Its are dense, of {', '.join(map(str, TORCH_DTYPES))}."
        )
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.device.type == "cuda":
        return from_dlpack(tensor.contiguous())
    tensor = tensor.cpu()
    return asarray(
        (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(), DTYPES[tensor.dtype]
    )


def to_torch(tensor: Any) -> Any:
    """It shares the memory, so it is only to be read."""
    return torch.from_dlpack(tensor if tensor.device.startswith(("cpu", "cuda")) else tensor.to("cpu"))


def is_tensor(item: Any) -> bool:
    return isinstance(item, Array | torch.Tensor | np.ndarray)


def _parts(item: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(item, Mapping):
        return list(item.items())
    if isinstance(item, list | tuple):
        return list(enumerate(item))
    return (
        list(vars(item).items())
        if hasattr(item, "__dict__") and not isinstance(item, _WITHOUT_PARTS)
        else None
    )


def form_of(tree: Any, tensors: list[Any], above: tuple[int, ...] = ()) -> Any:
    """All that a trace may depend on, apart from the tensors, which it appends."""
    if is_tensor(tree):
        tensors.append(tree)
        return Tensor
    if id(tree) in above:
        return above.index(id(tree))
    if (parts := _parts(tree)) is None:
        return type(tree), tree if isinstance(tree, Hashable) else repr(tree)
    return type(tree), *((key, form_of(item, tensors, (*above, id(tree)))) for key, item in parts)


def with_tensors(tree: Any, take: Callable[[], Any]) -> Any:
    """A copy of arguments, with `take()` for each tensor in the order of `form_of`."""
    if is_tensor(tree):
        return take()
    tensors: list[Any] = []
    if type(tree) is dict:
        return {key: with_tensors(item, take) for key, item in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(with_tensors(item, take) for item in tree)
    form_of(tree, tensors)
    return copy.deepcopy(tree, {id(tensor): take() for tensor in tensors}) if tensors else tree


def as_tree(result: Any, change: Callable[[Any], Any], is_leaf: Callable[[Any], bool]) -> Any:
    """A module's result as a tree of weft's, with `change` applied to its leaves.

    Any mapping becomes a dict, and so does an object that holds tensors but is no dataclass, such as a cache.
    """
    if is_leaf(result):
        return change(result)
    parts = _parts(result)
    if parts is None:
        return result
    if isinstance(result, list | tuple):
        make = getattr(result, "_make", list if isinstance(result, list) else tuple)
        return make(as_tree(item, change, is_leaf) for item in result)
    if isinstance(result, Mapping):
        return {key: as_tree(item, change, is_leaf) for key, item in parts}
    if dataclasses.is_dataclass(result):
        duplicate = copy.copy(result)
        vars(duplicate).update((key, as_tree(item, change, is_leaf)) for key, item in parts)
        return duplicate
    held = {key: as_tree(item, change, is_leaf) for key, item in parts if _holds_tensor(item)}
    return held or result


def _holds_tensor(tree: Any) -> bool:
    tensors: list[Any] = []
    form_of(tree, tensors)
    return bool(tensors)


def is_floating(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and (item.is_floating_point() or item.is_complex())


def tensors_of(module: Any) -> dict[str, Any]:
    return dict(
        [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    )


def refuse_shared_memory(tensors: dict[str, Any]) -> None:
    """Each gets a copy, which would not follow a weight as it is trained."""
    owners: dict[int, str] = {}
    for name, x in tensors.items():
        if type(x) not in (torch.Tensor, torch.nn.Parameter) or x.layout != torch.strided or not x.data_ptr():
            continue
        other = tensors[first := owners.setdefault(x.data_ptr(), name)]
        if other is not x and (x.requires_grad or other.requires_grad):
            raise ValueError(
                f"'{name}' and '{first}' are two tensors on one memory. Give both places the same Parameter, "
                "take the view inside forward, or make one a clone."
            )
