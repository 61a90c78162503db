"""Signatures of the extension's functions and classes, for `inspect`."""

import ast
import re
from inspect import Parameter, Signature
from typing import Any

from . import _core


def _signature_of(function: Any) -> Signature:
    text, _, defaults = function.__nb_signature__[0]
    # nanobind writes \N for the Nth of the defaults.
    definition: Any = ast.parse(re.sub(r"\\=?(\d+)", r"_[\1]", text) + ": ...").body[0]

    def annotation(node: ast.expr | None) -> Any:
        return Parameter.empty if node is None else ast.unparse(node)

    def parameter(node: ast.arg, kind: Any, default: ast.expr | None = None) -> Parameter:
        value: Any = Parameter.empty
        if isinstance(default, ast.Subscript):
            value = defaults[ast.literal_eval(default.slice)]
        elif default is not None:
            value = ast.literal_eval(default)
        return Parameter(node.arg, kind, default=value, annotation=annotation(node.annotation))

    given = definition.args
    kinds: list[Any] = [Parameter.POSITIONAL_ONLY] * len(given.posonlyargs)
    kinds += [Parameter.POSITIONAL_OR_KEYWORD] * len(given.args)
    padded = [None] * (len(kinds) - len(given.defaults)) + given.defaults
    parameters = list(map(parameter, given.posonlyargs + given.args, kinds, padded))
    if given.vararg:
        parameters.append(parameter(given.vararg, Parameter.VAR_POSITIONAL))
    for node, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parameters.append(parameter(node, Parameter.KEYWORD_ONLY, default))
    if given.kwarg:
        parameters.append(parameter(given.kwarg, Parameter.VAR_KEYWORD))
    return Signature(parameters, return_annotation=annotation(definition.returns))


def _without_self(method: Any) -> Signature:
    whole = _signature_of(method.__func__)
    return whole.replace(parameters=list(whole.parameters.values())[1:])


class _NoArguments:
    """For a class whose objects only weft makes. A subclass with a constructor keeps that one's signature."""

    def __get__(self, instance: object, owner: Any) -> Signature:
        if (
            instance is not None
            or hasattr(owner.__init__, "__nb_signature__")
            or hasattr(owner.__init__, "__code__")
        ):
            raise AttributeError("__signature__")
        return Signature()


def add_signatures() -> None:
    method: Any = vars(_core.Array)["item"]
    for example, read in (
        (_core.devices, _signature_of),
        (method, _signature_of),
        (method.__get__(0), _without_self),
    ):
        _core.extend_type(type(example), "__signature__", property(read))
    for item in (*vars(_core).values(), *vars(_core.ops).values()):
        if type(item) is type(_core.Array) and not hasattr(item.__init__, "__nb_signature__"):
            item.__signature__ = _NoArguments()  # type: ignore[attr-defined]
