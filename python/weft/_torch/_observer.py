"""Looks at the module's own calls while it is exported, for what `torch.export` would lose or refuse."""

from __future__ import annotations

import linecache
import sys
import time
from types import FrameType
from typing import Any

import torch
from torch.fx import traceback
from torch.overrides import TorchFunctionMode

from ._markers import CTC_LOSS, RECURRENT
from ._problems import is_users

_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)
_COMPARISONS = {name: name.strip("_") for each in ("lt", "le", "gt", "ge") for name in (each, f"__{each}__")}
_USUAL_SECONDS = 0.03  # for one call, with symbolic sizes


class TooSlow(BaseException):
    """PyTorch is stuck simplifying symbolic sizes. It is no Exception, which a module might catch."""


def _note_line(frame: FrameType | None) -> None:
    """PyTorch keeps only the lines of methods that are named forward."""
    while frame is not None and not str(frame.f_globals.get("__name__")).startswith(f"{__package__}."):
        file, line = frame.f_code.co_filename, frame.f_lineno
        if is_users(file):
            code = linecache.getline(file, line).strip()
            traceback.get_current_meta()["stack_trace"] = f'File "{file}", line {line}, in f\n    {code}'
            return
        frame = frame.f_back


class Observer(TorchFunctionMode):
    def __init__(self, patience: float) -> None:
        """The module's calls may take `patience` seconds longer in all than is usual."""
        super().__init__()
        self._patience = patience
        #: As the graph has it. Inside an `autograd.Function`, PyTorch's own flag is off unrecorded.
        self.has_gradient = torch.is_grad_enabled()
        self._draws: dict[int, Any] = {}
        self._certain: dict[int, tuple[Any, bool]] = {}

    def is_watching(self) -> bool:
        """It is not in other threads, nor inside an operator."""
        return self in torch.overrides._get_current_function_mode_stack()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # as `torch.cond` has it trace its branches
            return function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if getattr(function, "__self__", None) is torch.Tensor.data:
            return args[0].detach() if name == "__get__" else _replace(*args)
        if name in ("__bool__", "item") and id(args[0]) in self._certain:
            return self._certain[id(args[0])][1]
        if function is torch._C._set_grad_enabled:
            self.has_gradient = args[0]
        if name != "__get__":
            _note_line(sys._getframe(1))
        if function in _RECURRENT and not kwargs and isinstance(args[3], bool):  # packed rows come otherwise
            starts = [args[1]] if torch.is_tensor(args[1]) else list(args[1])
            return tuple(RECURRENT(args[0], starts, args[2], name, *args[3:]))
        if function is torch.nn.functional.ctc_loss:
            return _ctc_loss(*args, **(kwargs or {}))
        start = time.thread_time()
        result = function(*args, **(kwargs or {}))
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


def _replace(target: Any, value: Any) -> None:
    if (target.shape, target.dtype) != (value.shape, value.dtype):
        raise ValueError(
            f"the module gives a tensor of {tuple(target.shape)} and {target.dtype} another shape or type. "
            "If it sets itself up in its first call, make that call beforehand."
        )
    target.detach().copy_(value.detach())


class State:
    """A module's buffers and plain attributes before a call. `torch.export` drops assignments to them."""

    def __init__(self, module: Any) -> None:
        self._modules = dict(module.named_modules())
        self._buffers = {path: dict(each._buffers) for path, each in self._modules.items()}
        self._attributes = self._plain_attributes()

    def _plain_attributes(self) -> dict[tuple[str, str], Any]:
        return {
            (path, name): value
            for path, module in self._modules.items()
            for name, value in vars(module).items()
            if isinstance(value, int | float | torch.Tensor)
        }

    def _changed(self, earlier: dict[tuple[str, str], Any]) -> list[tuple[str, str]]:
        def differs(old: Any, new: Any) -> bool:
            return old is not new and (torch.is_tensor(old) or torch.is_tensor(new) or old != new)

        now = self._plain_attributes()
        return [key for key, old in earlier.items() if key in now and differs(old, now[key])]

    def keep_buffers(self, outputs: list[Any]) -> list[Any]:
        """Turns each assignment into a write, and gives the outputs as they were before those."""
        pairs = [
            (old, new)
            for path, module in self._modules.items()
            for name, old in self._buffers[path].items()
            if old is not None and (new := module._buffers.get(name)) is not None and new is not old
            if old.shape == new.shape
            or name not in module._non_persistent_buffers_set  # else a table that grew
        ]
        if pairs:
            outputs = [x.clone() if torch.is_tensor(x) else x for x in outputs]
        for old, new in [(old, new.to(old.dtype, copy=True)) for old, new in pairs]:
            _replace(old, new)
        return outputs

    def replaced_tensors(self) -> set[str]:
        """A call that reads one of these and then replaces it carries state that no Variable holds."""
        keys = self._changed(self._attributes)
        return {".".join(key).lstrip(".") for key in keys if torch.is_tensor(self._attributes[key])}

    def refuse_counters(self, call: Any) -> None:
        """A number that a second call changes again would change at every call."""
        numbers = [
            key for key in self._changed(self._attributes) if not torch.is_tensor(self._attributes[key])
        ]
        if not numbers:
            return
        first = self._plain_attributes()
        with torch.fx.experimental.proxy_tensor.disable_proxy_modes_tracing():
            call()
        if counters := [".".join(key).lstrip(".") for key in self._changed(first) if key in numbers]:
            raise ValueError(
                f"the module changes {', '.join(counters)} at every call, but its Python code runs only "
                "while it is traced. Keep the number in a tensor, registered with register_buffer."
            )

    def restore(self) -> None:
        for (path, name), value in self._attributes.items():
            vars(self._modules[path])[name] = value
