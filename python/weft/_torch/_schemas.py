"""What an operator's schema says about a call."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

# These say where and how a result is stored, which is weft's own business.
_STORAGE = {"layout", "device", "pin_memory", "memory_format"}


def arguments_of(operator: Any, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Every positional argument, and the keywords that are not at their defaults."""
    positional, keywords = list(args), {}
    for argument in operator._schema.arguments[len(args) :]:
        default = argument.default_value
        value = kwargs.get(argument.name, default)
        if not argument.kwarg_only:
            positional.append(value)
        elif argument.name not in _STORAGE and value is not None:
            if not (argument.has_default_value() and type(value) is type(default) and value == default):
                keywords[argument.name] = value
    return positional, keywords


def _writes(argument: Any) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def written_arguments(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The tensors whose elements it changes."""
    if torch.Tag.inplace_view in operator.tags:
        return []
    given = (
        args[at] if at < len(args) else kwargs.get(argument.name)
        for at, argument in enumerate(operator._schema.arguments)
        if _writes(argument)
    )
    return [tensor for tensor in tree_leaves(list(given)) if tensor is not None]


@cache
def functional_form(operator: Any) -> Any:
    """`add` for `add_` and `add.out`, `view` for `view_copy`, and otherwise the operator itself."""
    name = operator.overloadpacket.__name__
    arguments = operator._schema.arguments
    written = [argument.name for argument in arguments if _writes(argument)]
    if written == ["out"]:
        arguments = [argument for argument in arguments if argument.name != "out"]
    elif written == [each.name for each in arguments[:1]] and name.endswith("_") and not name.endswith("__"):
        name = name[:-1]
    elif torch.Tag.view_copy in operator.tags:
        name = name.removesuffix("_copy")
    else:
        return operator
    packet = getattr(getattr(torch.ops, operator.namespace), name, None)
    forms = [getattr(packet, overload) for overload in packet.overloads()] if packet is not None else []
    types = [str(argument.type) for argument in arguments]
    return next((form for form in forms if [str(a.type) for a in form._schema.arguments] == types), operator)


def draws(operator: Any, args: list[Any]) -> bool:
    """Whether this call is random. A layer's is not with its dropout turned off."""
    given = {argument.name: value for argument, value in zip(operator._schema.arguments, args, strict=False)}
    is_off = any(given.get(name, 1) == 0 for name in ("train", "dropout", "dropout_p"))
    return torch.Tag.nondeterministic_seeded in operator.tags and not is_off
