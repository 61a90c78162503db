"""Looks at the module's own calls while it is exported, for what `torch.export` would lose or refuse."""

from __future__ import annotations

import linecache
import sys
import time
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch.fx import traceback
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from ._markers import CTC_LOSS, GRADIENT, RECURRENT
from ._problems import HOOK_ADVICE, is_users
from ._tensors import is_floating

_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)
_COMPARISONS = {name: name.strip("_") for each in ("lt", "le", "gt", "ge") for name in (each, f"__{each}__")}
_ON_THE_TENSOR_ITSELF = ("__get__", "__set__", "requires_grad_")
_UNSEEN = {
    torch.Tensor.register_hook: f"the module puts a hook on a gradient. {HOOK_ADVICE}",
    **dict.fromkeys(
        (torch.Tensor.backward, torch.autograd.backward),
        "the module calls backward(). Return that loss instead, or use torch.autograd.grad.",
    ),
}
_USUAL_SECONDS = 0.03  # for one call, with symbolic sizes


class TooSlow(BaseException):
    """PyTorch is stuck simplifying symbolic sizes. It is no Exception, which a module might catch."""


class Refused(BaseException):
    """The module does what no trace holds, whatever its sizes."""


class Call(NamedTuple):
    name: str
    operands: Any
    result: Any


def _note_line(frame: FrameType | None, codes: dict[CodeType, Any]) -> None:
    """PyTorch keeps only the lines of methods that are named forward."""
    while frame is not None and not str(frame.f_globals.get("__name__")).startswith(f"{__package__}."):
        file, line = frame.f_code.co_filename, frame.f_lineno
        if is_users(file):
            code = linecache.getline(file, line).strip()
            traceback.get_current_meta()["stack_trace"] = f'File "{file}", line {line}, in f\n    {code}'
            codes[frame.f_code] = frame.f_globals
            return
        frame = frame.f_back


class Observer(TorchFunctionMode):
    def __init__(self, patience: float, inputs: list[Any], weights: list[tuple[Any, Any]]) -> None:
        """The module's calls may take `patience` seconds longer in all than is usual.

        `weights` has each weight and buffer, and what stands for it in the trace.
        """
        super().__init__()
        self._patience = patience
        #: As the graph has it. Inside an `autograd.Function`, PyTorch's own flag is off unrecorded.
        self.has_gradient = torch.is_grad_enabled()
        self.has_seeded = False
        self.codes: dict[CodeType, Any] = {}  # those that call PyTorch, with their globals
        self.calls: list[Call] = []  # that give or write a tensor
        self._stand_ins = {id(real): fake for real, fake in weights}
        self._trained = {id(fake) for _, fake in weights if fake.requires_grad}
        # Whether weft will differentiate by the inputs is not known yet, so the module is told that it will.
        self._from_inputs = {id(x): x for x in inputs if is_floating(x)}
        self._draws: dict[int, Any] = {}
        self._certain: dict[int, tuple[Any, bool]] = {}

    def is_watching(self) -> bool:
        """It is not in other threads, nor inside an operator."""
        return self in torch.overrides._get_current_function_mode_stack()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # as `torch.cond` has it trace its branches
            return function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name != "__get__":
            _note_line(sys._getframe(1), self.codes)
        if function is torch._C._set_grad_enabled:
            self.has_gradient = args[0]
        # The exported graph loses a `no_grad` that stands inside an `autocast`.
        traceback.get_current_meta()["custom"] = {"has_gradient": self.has_gradient}
        leaves = tree_leaves((args, kwargs))
        if any(torch.is_tensor(x) and torch._C._functorch.is_functorch_wrapped_tensor(x) for x in leaves):
            raise Refused("the module uses torch.vmap or torch.func. Broadcast, or use torch.autograd.grad.")
        if any(map(self._is_other, leaves)):
            args, kwargs = tree_map(lambda x: self._stand_ins.get(id(x), x), (args, kwargs))
            if name not in _ON_THE_TENSOR_ITSELF or _is(function, "data"):
                args, kwargs = tree_map(lambda x: x.detach() if self._is_frozen(x) else x, (args, kwargs))
        result = self._call(name, function, args, kwargs or {})
        made = args[0] if name == "__setitem__" else result
        if torch.is_tensor(made[0] if isinstance(made, list | tuple) and made else made):
            self.calls.append(Call(name, (args, kwargs), made))
            passes_gradient = self.has_gradient and name != "detach" and not _is(function, "data")
            if passes_gradient and not self._from_inputs.keys().isdisjoint(map(id, leaves)):
                self._from_inputs |= {id(x): x for x in tree_leaves(made) if is_floating(x)}
        return result

    def _is_frozen(self, item: Any) -> bool:
        return id(item) in self._trained and not item.requires_grad

    def _is_other(self, item: Any) -> bool:
        """A weight that the module has just frozen, or reaches through a list or a closure."""
        return id(item) in self._stand_ins or self._is_frozen(item)

    def _call(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if name == "__get__" and _is(function, "requires_grad") and id(args[0]) in self._from_inputs:
            return True
        if _is(function, "data"):
            return args[0].detach() if name == "__get__" else replace_value(*args)
        if function in _UNSEEN:
            raise Refused(_UNSEEN[function])
        if function is torch.autograd.grad and not kwargs["is_grads_batched"]:
            return _gradient(args[0], args[1], kwargs["grad_outputs"], kwargs["create_graph"])
        if name in ("__bool__", "item") and id(args[0]) in self._certain:
            return self._certain[id(args[0])][1]
        if function in _RECURRENT and not kwargs and isinstance(args[3], bool):  # packed rows come otherwise
            starts = [args[1]] if torch.is_tensor(args[1]) else list(args[1])
            return tuple(RECURRENT(args[0], starts, args[2], name, *args[3:]))
        if function is torch.nn.functional.dropout and not (kwargs["training"] and kwargs["p"]):
            return args[0]  # as outside a trace, where PyTorch 2.11 makes no copy either
        if function is torch.nn.functional.ctc_loss:
            return _ctc_loss(*args, **kwargs)
        start = time.thread_time()
        result = function(*args, **kwargs)
        # One long call may only be importing something.
        self._patience -= min(max(time.thread_time() - start - _USUAL_SECONDS, 0), 1)
        if self._patience < 0:
            raise TooSlow
        if function is torch.rand:
            self._draws[id(result)] = result
        elif args and id(args[0]) in self._draws:
            self._follow_draw(name, args, result)
        return result

    def _follow_draw(self, name: str, args: Any, result: Any) -> None:
        """Decides `if torch.rand([]) < p` where p is 0 or 1, as for a LayerDrop that is turned off."""
        if result is args[0]:
            del self._draws[id(result)]
        elif name in _COMPARISONS and type(args[-1]) in (int, float) and not 0 < args[-1] < 1:
            self._certain[id(result)] = result, (args[-1] >= 1) == _COMPARISONS[name].startswith("l")


def _ctc_loss(x: Any, targets: Any, *lengths: Any, blank: int, reduction: str, zero_infinity: bool) -> Any:
    how = torch.nn._reduction.get_enum(reduction)
    return CTC_LOSS(x, targets, *map(torch.as_tensor, lengths), blank, how, zero_infinity)


def _gradient(outputs: Any, inputs: Any, seeds: Any, create_graph: bool) -> tuple[Any, ...]:
    seeds = seeds if isinstance(seeds, list | tuple) else [seeds] * len(outputs)
    seeds = [torch.ones_like(y) if g is None else g for y, g in zip(outputs, seeds, strict=True)]
    return tuple(g if create_graph else g.detach() for g in GRADIENT(outputs, inputs, seeds))


def _is(function: Any, attribute: str) -> bool:
    """Whether it gets or sets that attribute of a tensor."""
    return getattr(function, "__self__", None) is getattr(torch.Tensor, attribute)


def replace_value(target: Any, value: Any) -> None:
    if (target.shape, target.dtype) != (value.shape, value.dtype):
        raise ValueError(
            f"the module gives a tensor of {tuple(target.shape)} and {target.dtype} another shape or type. "
            "If it sets itself up in its first call, make that call beforehand."
        )
    target.detach().copy_(value.detach())
