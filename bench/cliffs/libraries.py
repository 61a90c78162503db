"""What a drawn operation needs from each library, beyond the array functions that they all spell alike."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench.models import Array
from bench.timing import back_to_back

Function = Callable[..., Any]
Run = Callable[[int], Any]


class Library:
    """Any other attribute is the library's own function of that name."""

    def __init__(self, module: str, device: str) -> None:
        self.module: Any = importlib.import_module(module)
        self.device = device

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    def add_at(self, x: Any, rows: Any, values: Any) -> Any:
        return x.at[rows].add(values)

    def set_at(self, x: Any, rows: Any, values: Any) -> Any:
        return x.at[rows].set(values)


class Weft(Library):
    def __init__(self, device: str) -> None:
        super().__init__("weft", device)

    def array(self, values: Array, dtype: str) -> Any:
        return self.astype(self.asarray(values, device=self.device), getattr(self, dtype))

    def to_host(self, x: Any) -> Array:
        return np.asarray(self.astype(x, self.float64).numpy())

    def runner(self, function: Function, arrays: Sequence[Any]) -> Run:
        compiled = self.compile(function)
        return back_to_back(lambda: compiled(*arrays), lambda _: self.synchronize())

    def gelu(self, x: Any) -> Any:
        return self.nn.functional.gelu(x)

    def softmax(self, x: Any, axis: int) -> Any:
        return self.nn.functional.softmax(x, axis=axis)


class Torch(Library):
    """On a GPU, its launches are replayed from a CUDA graph."""

    def __init__(self, device: str, compiles: bool = False) -> None:
        super().__init__("torch", device)
        self.compiles = compiles
        self.backends.cudnn.benchmark = True
        self.backends.cudnn.allow_tf32 = False

    def array(self, values: Array, dtype: str) -> Any:
        return self.from_numpy(values).to(self.device, getattr(self, dtype))

    def to_host(self, x: Any) -> Array:
        return np.asarray(x.detach().double().cpu())

    def vjp(self, function: Function, *arrays: Any) -> Any:
        return self.func.vjp(function, *arrays)

    def runner(self, function: Function, arrays: Sequence[Any]) -> Run:
        call = self.compile(function, dynamic=False) if self.compiles else function
        if self.device != "cuda":
            return back_to_back(lambda: call(*arrays), lambda _: None)
        call(*arrays)
        graph = self.cuda.CUDAGraph()
        with self.cuda.graph(graph):
            results = call(*arrays)
        return back_to_back(lambda: graph.replay() or results, lambda _: self.cuda.synchronize())

    def add_at(self, x: Any, rows: Any, values: Any) -> Any:
        return x.index_add(0, rows, values)

    def set_at(self, x: Any, rows: Any, values: Any) -> Any:
        return x.index_copy(0, rows, values)

    def max(self, x: Any, axis: int, keepdims: bool = False) -> Any:
        return x.amax(axis, keepdims)

    def var(self, x: Any, axis: int, keepdims: bool = False) -> Any:
        return x.var(axis, correction=0, keepdim=keepdims)

    def sort(self, x: Any, axis: int) -> Any:
        return x.sort(dim=axis, stable=True).values

    def top_k(self, x: Any, k: int) -> Any:
        return x.topk(k)

    def cumulative_sum(self, x: Any, axis: int) -> Any:
        return x.cumsum(axis)

    def permute_dims(self, x: Any, order: Sequence[int]) -> Any:
        return x.permute(order).contiguous()

    def gelu(self, x: Any) -> Any:
        return self.nn.functional.gelu(x)


class Jax(Library):
    """It has no layers, so it does not race those."""

    def __init__(self, device: str) -> None:
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.jax.config.update("jax_default_matmul_precision", "highest")
        super().__init__("jax.numpy", device)

    def array(self, values: Array, dtype: str) -> Any:
        return self.jax.device_put(values, self.jax.devices(self.device)[0]).astype(dtype)

    def to_host(self, x: Any) -> Array:
        return np.asarray(x.astype("float64"))

    def vjp(self, function: Function, *arrays: Any) -> Any:
        return self.jax.vjp(function, *arrays)

    def runner(self, function: Function, arrays: Sequence[Any]) -> Run:
        compiled = self.jax.jit(function)
        return back_to_back(lambda: compiled(*arrays), self.jax.block_until_ready)

    def top_k(self, x: Any, k: int) -> Any:
        return self.jax.lax.top_k(x, k)

    def erf(self, x: Any) -> Any:
        return self.jax.lax.erf(x)

    def gelu(self, x: Any) -> Any:
        return self.jax.nn.gelu(x, approximate=False)

    def softmax(self, x: Any, axis: int) -> Any:
        return self.jax.nn.softmax(x, axis)

    def logsumexp(self, x: Any, axis: int) -> Any:
        return self.jax.nn.logsumexp(x, axis)
