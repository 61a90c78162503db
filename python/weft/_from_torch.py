"""The way in from PyTorch, which is imported only when it is used."""

from __future__ import annotations

from typing import Any

from ._core import Tensor
from .nn import Module


def from_torch(module: Any, /, *example_args: Any, **example_kwargs: Any) -> Module:
    """A module that computes what a `torch.nn.Module` does, with a copy of its weights under the same names.

    It is traced on the example, and takes other sizes too. It starts in the module's mode, and has both.
    Parameters that need no gradient are not in `parameters()`. A Hugging Face output becomes a dict.
    `module.load_state_dict(model.state_dict())` takes the trained weights back.
    """
    from ._torch._module import imported

    return imported(module, example_args, example_kwargs)


def _torch_function(cls: type, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    if getattr(function, "__name__", "") != "copy_":
        return NotImplemented
    from ._torch._tensors import to_torch

    return function(args[0], to_torch(args[1]), *args[2:], **(kwargs or {}))


def let_torch_copy_tensors() -> None:
    """That is all which PyTorch's `load_state_dict` needs of a value."""
    Tensor.__torch_function__ = classmethod(_torch_function)  # type: ignore[attr-defined]
