"""cuDNN's softmax, on PyTorch's tensors and its current stream."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from ctypes import byref, c_float, c_void_p
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

NCHW, FLOAT, ACCURATE, OVER_CHANNELS = 0, 0, 1, 1


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} gave status {status}")


@cache
def _library() -> ctypes.CDLL:
    """The copy that PyTorch has loaded."""
    torch.backends.cudnn.version()
    loaded = [word for word in Path("/proc/self/maps").read_text().split() if "/libcudnn.so" in word]
    return ctypes.CDLL(loaded[0] if loaded else "libcudnn.so.9")


@cache
def _handle() -> c_void_p:
    handle = c_void_p()
    _call("cudnnCreate", byref(handle))
    return handle


def softmax(shape: tuple[int, ...], axis: int) -> Callable[..., Tensor]:
    """A function of the input or, for the backward step, of the output and its cotangent."""
    axis %= len(shape)
    sizes = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), 1
    layout = c_void_p()
    _call("cudnnCreateTensorDescriptor", byref(layout))
    _call("cudnnSetTensor4dDescriptor", layout, NCHW, FLOAT, *sizes)

    def run(*inputs: Tensor) -> Tensor:
        result = torch.empty_like(inputs[0])
        operands = [part for tensor in inputs for part in (layout, c_void_p(tensor.data_ptr()))]
        _call("cudnnSetStream", _handle(), c_void_p(torch.cuda.current_stream().cuda_stream))
        _call(
            "cudnnSoftmaxForward" if len(inputs) == 1 else "cudnnSoftmaxBackward",
            *(_handle(), ACCURATE, OVER_CHANNELS, byref(c_float(1)), *operands),
            *(byref(c_float(0)), layout, c_void_p(result.data_ptr())),
        )
        return result

    return run
