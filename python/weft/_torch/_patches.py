"""Parts of PyTorch that `torch.export` does not see, or cannot trace, replaced while a module is exported."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from ._observer import Observer


@contextlib.contextmanager
def patched(observer: Observer) -> Iterator[None]:
    modes: list[bool] = []

    def replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
        own = getattr(owner, name)

        def either(*args: Any, **kwargs: Any) -> Any:
            return (function if observer.is_watching() else own)(*args, **kwargs)

        patches.enter_context(mock.patch.object(owner, name, either))

    def enter_inference(self: Any) -> None:
        modes.append(torch.is_grad_enabled())
        torch.set_grad_enabled(not self.mode)

    def leave_inference(*_: Any) -> None:
        torch.set_grad_enabled(modes.pop())

    def seed(*_: Any, **__: Any) -> Any:
        observer.has_seeded = True
        return torch.default_generator

    with contextlib.ExitStack() as patches:
        replace(torch.inference_mode, "__enter__", enter_inference)
        replace(torch.inference_mode, "__exit__", leave_inference)
        for owner in (torch, torch.random, torch.cuda):
            replace(owner, "manual_seed", seed)
            replace(owner, "set_rng_state", seed)
        # PyTorch's Transformers would read a mask's values for this. Without the hint they apply the mask.
        replace(
            torch.nn.modules.transformer,
            "_detect_is_causal_mask",
            lambda mask, is_causal=None, size=None: is_causal is True,
        )
        yield
