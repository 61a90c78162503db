"""Errors that say what to write in place of a name from PyTorch or NumPy."""

import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any, NoReturn

from . import _core, nn, optim, random

_MINIMIZE = "optimizer.minimize(loss_function, *args) takes the gradients and updates"
_FREEZE = "An optimiser trains only the parameters that it is given, so leave out those that are frozen"

_TENSOR = {
    "backward": _MINIMIZE,
    "grad": "Gradients come from weft.grad(f, wrt=parameters)",
    "requires_grad requires_grad_": _FREEZE,
    "detach": "Write weft.stop_gradient(x)",
    "data copy_": "A Variable has .value and .assign(x)",
    "view": "For PyTorch's with a shape, write x.reshape(shape)",
    "unsqueeze": "Write weft.expand_dims(x, axis=...)",
    "permute": "Write weft.permute_dims(x, axes)",
    "transpose": (
        "For PyTorch's, write x.swapaxes(axis1, axis2). For NumPy's, write weft.permute_dims(x, axes)"
    ),
    "std": "For PyTorch's, write weft.std(x, correction=1). For NumPy's, write weft.std(x)",
    "var": "For PyTorch's, write weft.var(x, correction=1). For NumPy's, write weft.var(x)",
    "repeat": "For PyTorch's, write weft.tile(x, sizes). For NumPy's, write weft.repeat(x, n, axis=...)",
    "repeat_interleave": "Write weft.repeat(x, n, axis=...)",
    "sort": "Write weft.sort(x, axis=...) for the values, and weft.argsort(x, axis=...) for their positions",
    "nonzero": "For PyTorch's, write weft.stack(weft.nonzero(x), axis=1). For NumPy's, write weft.nonzero(x)",
    "where": "For x.where(condition, y), write weft.where(condition, x, y)",
    "float double half int long bool": "Write x.astype(dtype)",
    "cpu cuda": "Write x.to(device)",
    "dim numel": "Write x.ndim for the number of axes, and x.size for that of the elements",
    "clone copy contiguous": "A tensor never changes and is always dense, so write x",
    "clamp": "Write x.clip(min, max)",
    "chunk split": "Write weft.split(x, n, axis=...) for n equal parts, or give it the positions to cut at",
    "gather": "Write weft.take_along_axis(x, indices, axis=...)",
    "index_select": "Write x[indices]",
    "index_add index_add_ scatter_add scatter_add_ scatter_reduce": "Write x.at[indices].add(v), or .max(v)",
}
_MODULE = {
    "requires_grad_": _FREEZE,
    "zero_grad": _MINIMIZE,
    "apply children": "Loop over modules()",
    "register_buffer": "Make a weft.Variable an attribute",
    "cpu cuda": "Write module.to(device)",
}
_OPTIMIZER = {
    "step zero_grad": _MINIMIZE,
    "param_groups": "Read or assign optimizer.lr, or any other option; set_option changes one group's",
}
_WEFT = {
    "no_grad inference_mode": (
        "Inside a loss, pass each result of the block through weft.stop_gradient(x). "
        "Elsewhere leave it out, as gradients are only recorded inside grad, minimize and a Trainer"
    ),
    "tensor array from_numpy": "Write weft.asarray(x)",
    "cat concatenate": "Write weft.concat(tensors, axis=...)",
    "manual_seed rand randn randint randperm": "See weft.random",
    **{
        name: _TENSOR[name]
        for name in ("clamp", "chunk split", "gather", "unsqueeze", "permute", "transpose")
    },
}
_NN = {"ModuleList ModuleDict ParameterList": "A plain list or dict registers its modules and Parameters"}
_RANDOM = {
    "randn": "Write normal(shape)",
    "rand": "Write uniform(shape)",
    "randint": "Write integers(shape, low, high)",
}


def _advice(name: str, table: dict[str, str], namespaces: tuple[ModuleType, ...]) -> str:
    for names, advice in table.items():
        if name in names.split():
            return f" {advice}."
    for namespace in namespaces:
        if callable(vars(namespace).get(name)):
            return f" Use the function {namespace.__name__}.{name}."
    return ""


def _refusal(table: dict[str, str], *namespaces: ModuleType) -> Callable[[Any, str], NoReturn]:
    def refuse(owner: Any, name: str) -> NoReturn:
        what = (
            f"module {owner.__name__!r}"
            if isinstance(owner, ModuleType)
            else f"{type(owner).__name__!r} object"
        )
        advice = "" if name.startswith("_") else _advice(name, table, namespaces)
        if not advice and hasattr(type(owner), name):
            object.__getattribute__(owner, name)  # a property failed, and its own error says why
        raise AttributeError(f"{what} has no attribute {name!r}.{advice}", name=name, obj=owner)

    return refuse


def _set_on_variable(variable: Any, name: str, value: object) -> None:
    if name in ("requires_grad", "data", "grad"):
        _refusal(_TENSOR)(variable, name)
    object.__setattr__(variable, name, value)


def advise_on_missing_names() -> None:
    """The hooks are set here, out of a type checker's sight, so that it still finds a misspelt name."""
    weft = sys.modules[__package__]
    hooks: list[tuple[object, str, object]] = [
        (_core.Array, "__getattr__", _refusal(_TENSOR, weft, nn.functional)),
        (_core.Variable, "__setattr__", _set_on_variable),
        (nn.Module, "__getattr__", _refusal(_MODULE)),
        (optim.Optimizer, "__getattr__", _refusal(_OPTIMIZER)),
    ]
    for module, refuse in (
        (weft, _refusal(_WEFT, nn.functional)),
        (nn, _refusal(_NN)),
        (nn.functional, _refusal({}, weft)),
        (random, _refusal(_RANDOM)),
    ):
        hooks.append((module, "__getattr__", MethodType(refuse, module)))
    for owner, name, hook in hooks:
        setattr(owner, name, hook)
