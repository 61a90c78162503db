"""Functions to and from ONNX files."""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._convert import asarray
from ._core import DType, Tensor, Variable, fields_of, form_of, is_leaf, leaves_of, with_leaves
from ._tree import _ordered
from .nn import Module

if TYPE_CHECKING:
    from ._types import Path, TensorLike


class OnnxPort(NamedTuple):
    """An input or an output, as far as the file describes it. A size that may vary is -1."""

    name: str
    dtype: DType | None
    shape: tuple[int, ...] | None


class _Layout(NamedTuple):
    graph: _core.OnnxGraph
    paths: tuple[tuple[str, ...], ...]
    inputs: tuple[OnnxPort, ...]
    outputs: tuple[OnnxPort, ...]
    metadata: dict[str, str]


def _ports(described: Iterable[Any]) -> tuple[OnnxPort, ...]:
    return tuple(
        OnnxPort(name, dtype, None if shape is None else tuple(shape)) for name, dtype, shape in described
    )


def _attribute(name: str) -> str:
    """A member must not hide a method."""
    return name + "_" if hasattr(OnnxModule, name.rstrip("_")) or name.startswith("__") else name


class OnnxModule(Module):
    """What `from_onnx` returns. It takes the file's inputs in order or by name.

    It gives the only output, or else a tuple of them in the file's order.
    """

    _layout: _Layout = None  # type: ignore[assignment]

    def __init__(self, path: Path, device: str | None = None) -> None:
        graph, weights, inputs, outputs, metadata = _core.read_onnx(path, device)
        paths = tuple(tuple(map(_attribute, name.split("."))) for name in weights)
        self._layout = _Layout(graph, paths, _ports(inputs), _ports(outputs), metadata)
        for (*owners, name), weight in zip(paths, weights.values(), strict=True):
            members = vars(self)
            for owner in owners:
                members = vars(members[owner] if owner in members else members.setdefault(owner, Module()))
            members[name] = weight

    @property
    def inputs(self) -> tuple[OnnxPort, ...]:
        """In the order in which it takes them."""
        return self._layout.inputs

    @property
    def outputs(self) -> tuple[OnnxPort, ...]:
        """In the order in which it gives them."""
        return self._layout.outputs

    @property
    def metadata(self) -> dict[str, str]:
        """The texts that the file holds about itself."""
        return dict(self._layout.metadata)

    def forward(self, /, *args: TensorLike, **kwargs: TensorLike) -> Any:
        names = [port.name for port in self._layout.inputs]
        if len(args) > len(names) or kwargs.keys() != set(names[len(args) :]):
            raise TypeError(
                f"the model takes the inputs {names}, but was given {len(args)} by position "
                f"and {list(kwargs)} by name."
            )
        weights = []
        for path in self._layout.paths:
            member: Any = self
            for name in path:
                member = getattr(member, name)
            weights.append(member)
        given = [*args, *(kwargs[name] for name in names[len(args) :])]
        # A list takes the declared type, so that floats keep their digits.
        inputs = [
            asarray(x, dtype=port.dtype) if isinstance(x, list | tuple) else x
            for x, port in zip(given, self._layout.inputs, strict=True)
        ]
        results = self._layout.graph(inputs, weights)
        return results[0] if len(results) == 1 else tuple(results)


def from_onnx(path: Path, device: str | None = None) -> OnnxModule:
    """A module that computes an ONNX file's graph. Its floating weights are Parameters, under their names.

    It runs, compiles and trains like any other. One error lists every operator and type that weft lacks.
    """
    return OnnxModule(path, device)


def _leaf_names(tree: Any, name: str) -> list[str]:
    """A mapping's keys and a record's fields name their tensors, and a position adds to the name so far."""
    if is_leaf(tree):
        return [name]
    fields = getattr(tree, "_fields", None) or (
        None if isinstance(tree, dict | tuple | list) else fields_of(tree)
    )
    if isinstance(tree, dict):
        parts = [
            (tree[key], key if isinstance(key, str) and key else f"{name}_{key}") for key in _ordered(tree)
        ]
    elif fields:
        parts = [(getattr(tree, field), field) for field in fields]
    else:
        rows = tree if isinstance(tree, tuple | list) else ()
        parts = [(item, f"{name}_{i}" if i else name) for i, item in enumerate(rows)]
    names = [each for item, own in parts for each in _leaf_names(item, own)]
    count = len(leaves_of(tree))
    return names if len(names) == count else [name] * count


def _distinct(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        own = name.lstrip("/") or "value"
        found[own if own not in found else f"{own}_{len(found)}"] = None
    return list(found)


def _argument_names(function: Any, count: int) -> list[str]:
    names: list[str] = []
    if isinstance(function, OnnxModule):
        names = [port.name for port in function.inputs]
    else:
        with contextlib.suppress(TypeError, ValueError):
            parameters = inspect.signature(
                function.forward if isinstance(function, Module) else function
            ).parameters
            names = [name for name, each in parameters.items() if each.kind < each.VAR_POSITIONAL]
    return [names[i] if i < len(names) else f"input_{i}" if i else "input" for i in range(count)]


def _owner(function: Any) -> Module:
    """What names the weights: the module itself, or else those that the function closes over."""
    function = inspect.unwrap(function)
    if isinstance(own := getattr(function, "__self__", function), Module):
        return own
    near: dict[str, Any] = {}
    with contextlib.suppress(TypeError, ValueError):
        seen = inspect.getclosurevars(function)
        near = {
            name: x
            for name, x in {**seen.globals, **seen.nonlocals}.items()
            if isinstance(x, Module | Variable)
        }
    if len(near) == 1 and isinstance(only := next(iter(near.values())), Module):
        return only
    owner = Module()
    vars(owner).update((_attribute(name), member) for name, member in near.items())
    return owner


def _telling_sizes(function: Any, owner: Module) -> list[int]:
    """The integers in the source of the function and of its modules, with which it may compare a size."""
    functions = [inspect.unwrap(function), *(type(each).forward for each in owner.modules())]
    constants = [getattr(each, "__code__", None) for each in dict.fromkeys(functions)]
    found = set()
    while constants:
        constant = constants.pop()
        if type(constant) is int and 1 < constant < 2**31:
            found |= {constant, constant + 1}
        constants += (
            constant if isinstance(constant, tuple | frozenset) else getattr(constant, "co_consts", ())
        )
    return sorted(found)[-64:]


def _axes_by_argument(varying: Mapping[Any, Any], names: Sequence[str]) -> dict[int, list[int]]:
    if not isinstance(varying, Mapping):
        raise TypeError("export: varying maps an argument to its axes, as in varying={0: (0, 1)}.")
    found = {}
    for key, axes in varying.items():
        if isinstance(key, str) and key not in names:
            raise ValueError(f"export: varying names {key!r}, but the arguments are {list(names)}.")
        position = names.index(key) if isinstance(key, str) else operator.index(key)
        found[position] = [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else [axes])]
    return found


def export(
    function: Callable[..., Any],
    path: Path,
    /,
    *example_args: Any,
    varying: Mapping[Any, int | Iterable[int]] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    external_data: bool | None = None,
    metadata: Mapping[str, str] | None = None,
    **example_kwargs: Any,
) -> None:
    """Writes a function or a module as ONNX, with the values that its Variables have now.

    `varying` gives, for an argument's position or name, the axes whose sizes may differ from the example's.
    The function is then traced at many sizes, and it is an error if no one graph serves them all. It must
    assign no Variable and draw no random number, so call `eval()` on a module with dropout or batch norm.
    With `external_data`, which by default holds from 1 GiB on, the weights go into `path` + ".data".
    """
    if not callable(function):
        raise TypeError(f"export: expected a function or a module, but got {type(function).__name__}.")
    arguments = (*example_args, *example_kwargs.values())
    names = [*_argument_names(function, len(example_args)), *example_kwargs]
    form = form_of(arguments)
    outputs: list[list[str]] = []
    errors: list[Exception] = []

    def call(inputs: list[Tensor]) -> list[Tensor] | str:
        given = with_leaves(form, inputs)
        keywords = dict(zip(example_kwargs, given[len(example_args) :], strict=True))
        try:
            result = function(*given[: len(example_args)], **keywords)
        except Exception as error:
            if not outputs:
                errors.append(error)
            return f"{type(error).__name__}: {error}".encode(errors="replace").decode()
        if not outputs:
            own = [port.name for port in function.outputs] if isinstance(function, OnnxModule) else None
            outputs.append(_distinct(own or _leaf_names(result, "output")))
        return leaves_of(result)

    leaves = (name for item, own in zip(arguments, names, strict=True) for name in _leaf_names(item, own))
    owner = _owner(function)
    try:
        _core.write_onnx(
            path,
            call,
            leaves_of(arguments),
            [len(leaves_of(item)) for item in arguments],
            owner.named_parameters(),
            owner.named_buffers(),
            _axes_by_argument(varying or {}, names),
            _distinct(leaves) if input_names is None else input_names,
            lambda: outputs[0] if output_names is None else output_names,
            external_data,
            dict(metadata or {}),
            _telling_sizes(function, owner),
        )
    except ValueError:
        if not errors:
            raise
    if errors:
        raise errors[0]
