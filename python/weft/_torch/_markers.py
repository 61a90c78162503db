"""Operators that stand in an exported graph for what PyTorch would take apart. They have only shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_library = torch.library.Library("weft", "FRAGMENT")


def _define(schema: str, results: Callable[..., Any]) -> Any:
    name = _library.define(schema)
    torch.library.register_fake(f"weft::{name}", results, lib=_library)
    return getattr(torch.ops.weft, name).default


def _recurrent_results(x: Any, starts: list[Any], *options: Any) -> list[Any]:
    directions = 2 if options[-2] else 1
    return [x.new_empty(*x.shape[:2], directions * starts[0].shape[2]), *map(torch.empty_like, starts)]


COTANGENT = _define("cotangent(Tensor output) -> Tensor", torch.empty_like)
WITH_GRADIENT = _define(
    "with_gradient(Tensor[] outputs, Tensor[] inputs, Tensor[] cotangents, Tensor[] gradients) -> Tensor[]",
    lambda outputs, *_: [torch.empty_like(x) for x in outputs],
)
#: PyTorch's own reads saved tensors, which the trace does not know.
GRADIENT = _define(
    "gradient(Tensor[] outputs, Tensor[] inputs, Tensor[] seeds) -> Tensor[]",
    lambda outputs, inputs, seeds: [torch.empty_like(x) for x in inputs],
)
#: PyTorch finds the shapes of its own by unrolling them, which is slow and fixes the length.
RECURRENT = _define(
    "recurrent(Tensor x, Tensor[] starts, Tensor[] weights, str cell, bool has_bias, int layers, "
    "float dropout, bool train, bool bidirectional, bool batch_first) -> Tensor[]",
    _recurrent_results,
)
#: PyTorch's own reads the values of the lengths.
CTC_LOSS = _define(
    "ctc_loss(Tensor x, Tensor targets, Tensor steps, Tensor lengths, int blank, int reduction, "
    "bool zero_infinity) -> Tensor",
    lambda x, *options: x.new_empty(() if options[-2] else x.shape[1:-1]),
)
