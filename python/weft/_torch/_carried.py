"""What a module's attributes carry from one call to the next, which one trace cannot stand for."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator
from logging import Logger
from operator import length_hint
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from .._state._places import cell_value
from .._state._values import is_generator
from ._observer import Call, replace_value

# Beyond these lies a vocabulary, a data set or a trainer, and not the module's own state.
_MOST_ITEMS, _MOST_DEPTH = 1024, 4
_PLAIN = (int, float, str, bytes)
_ALL = object()  # the one key of a cell or an array
_DRAWS = ("rand", "normal", "uniform", "bernoulli", "multinomial")


class _Place(NamedTuple):
    name: str
    holder: Any
    items: dict[Any, Any]


class _Change(NamedTuple):
    name: str
    place: tuple[int, Any]
    old: Any


def _items(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, dict):
        return dict(dict.items(holder))
    if isinstance(holder, np.ndarray):
        return {_ALL: holder.tobytes()}
    if isinstance(holder, CellType):
        return {_ALL: cell_value(holder)}
    return dict(enumerate(holder))


def _joined(name: str, key: Any) -> str:
    return name if key in ("_buffers", _ALL) else f"{name}.{key}".lstrip(".")


def places_in(name: str, holder: Any, depth: int, seen: set[int]) -> Iterator[_Place]:
    if isinstance(holder, FunctionType):
        for variable, cell in zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True):
            yield from places_in(variable, cell, depth, seen)
        return
    if not isinstance(holder, dict | list | tuple | deque | np.ndarray | CellType):
        if callable(holder) or isinstance(holder, ModuleType | torch.Tensor | Logger):
            return
        holder = getattr(holder, "__dict__", ())
    size = holder.size if isinstance(holder, np.ndarray) else length_hint(holder)
    if (
        id(holder) in seen
        or size > _MOST_ITEMS
        or (isinstance(holder, np.ndarray) and holder.dtype.hasobject)
    ):
        return
    seen.add(id(holder))
    yield (place := _Place(name, holder, _items(holder)))
    for key, item in place.items.items() if depth < _MOST_DEPTH else ():
        if item is not None and not isinstance(item, _PLAIN):
            yield from places_in(_joined(name, key), item, depth + 1, seen)


def _differs(old: Any, new: Any) -> bool:
    return old is not new and not (isinstance(old, _PLAIN) and isinstance(new, _PLAIN) and old == new)


def _tensors(tree: Any) -> list[Any]:
    return [item for item in tree_leaves(tree) if torch.is_tensor(item)]


def _read_by(call: Call) -> list[Any]:
    """The tensors whose values matter, and not only their shapes and types."""
    if call.name.startswith("new") or call.name.endswith("_like"):
        return []
    return _tensors(call.operands)[: 1 if call.name == "to" or call.name.endswith("_as") else None]


def _following(calls: list[Call], sources: list[Any]) -> Iterator[Call]:
    reached = set(map(id, sources))
    for call in calls:
        if not reached.isdisjoint(map(id, _read_by(call))):
            reached.update(map(id, _tensors(call.result)))
            yield call


def _work_on(calls: list[Call], inputs: list[Any]) -> Counter[tuple[Any, ...]]:
    """Making a table for a cache is no part of it."""
    return Counter(
        (call.name, *(item if isinstance(item, _PLAIN) else None for item in tree_leaves(call.operands)))
        for call in _following(calls, inputs)
    )


def _drawn_in(calls: list[Call]) -> set[int]:
    draws = _tensors([call.result for call in calls if any(word in call.name for word in _DRAWS)])
    return set(map(id, _tensors([draws, [call.result for call in _following(calls, draws)]])))


class Snapshot:
    """A module's attributes before a call, and what containers, closures and plain objects hold."""

    def __init__(self, module: Any) -> None:
        self._modules = dict(module.named_modules())
        seen: set[int] = set()
        self._places = [
            place
            for path, each in self._modules.items()
            for holder in (vars(each), type(each).forward)
            for place in places_in(path, holder, 0, seen)
        ]
        self._buffers = {path: dict(each._buffers) for path, each in self._modules.items()}
        self._saved = [*module.parameters()]
        for each in self._modules.values():
            self._saved += [
                x for name, x in each._buffers.items() if name not in each._non_persistent_buffers_set
            ]
        self._registered = set(map(id, [*module.parameters(), *module.buffers()]))
        held = [item for place in self._places for item in place.items.values()]
        self.generators = [item for item in held if is_generator(type(item))]
        self._versions = {id(x): x._version for x in held if torch.is_tensor(x) and not x.is_inference()}

    def _is_written(self, item: Any) -> bool:
        return id(item) in self._versions and item._version != self._versions[id(item)]

    def _changes(self) -> Iterator[_Change]:
        """The items that may have changed, but for written weights."""
        for name, holder, before in self._places:
            now = _items(holder)
            for key in before | now:
                old = before.get(key)
                is_written = self._is_written(old) and id(old) not in self._registered
                if is_written or isinstance(old, Iterator) or _differs(old, now.get(key)):
                    yield _Change(_joined(name, key), (id(holder), key), old)

    def assigned(self) -> set[tuple[int, Any]]:
        return {change.place for change in self._changes()}

    def keep_buffers(self, outputs: list[Any]) -> list[Any]:
        """`torch.export` drops an assignment, so each becomes a write. Gives the outputs as they were."""
        assigned = [
            (module._buffers, name, old, new)
            for path, module in self._modules.items()
            for name, old in self._buffers[path].items()
            if old is not None and (new := module._buffers.get(name)) is not None and new is not old
            if old.shape == new.shape
            or name not in module._non_persistent_buffers_set  # else a table that grew
        ]
        if assigned:
            outputs = [x.clone() if torch.is_tensor(x) else x for x in outputs]
        values = [new.to(old.dtype, copy=True) for *_, old, new in assigned]
        for (buffers, name, old, _), value in zip(assigned, values, strict=True):
            replace_value(old, value)
            buffers[name] = old
        return outputs

    def refuse_state(self, inputs: list[Any], first: list[Call], call: Callable[[], list[Call]]) -> None:
        """If the first call changed an attribute, a second one must do the same work and carry nothing on."""
        changed = [change.name for change in self._changes()]
        if not changed:
            return
        written = list(map(self._is_written, self._saved))
        later = Snapshot(self._modules[""])
        try:
            with torch.fx.experimental.proxy_tensor.disable_proxy_modes_tracing():
                second = call()
                later.keep_buffers([])
            read = {id(x) for each in second for x in _read_by(each)}
            carried = [
                name
                for name, _, old in later._changes()
                if isinstance(old, int | float | bytes) or not read.isdisjoint(map(id, _tensors(old)))
            ]
        finally:
            later.restore()
        if carried:
            raise ValueError(
                f"the module changes {', '.join(carried[:3])} at every call, but its Python code runs only "
                "while it is traced. Keep that in a tensor, registered with register_buffer."
            )
        rewritten = list(map(later._is_written, self._saved))
        keeps_a_draw = not read.isdisjoint(_drawn_in(first) - self._registered)
        if keeps_a_draw or written != rewritten or _work_on(first, inputs) != _work_on(second, inputs):
            raise ValueError(
                f"the module changes {', '.join(changed[:3])}, and its second call differs from its first. "
                "If it sets itself up in its first call, make that call in PyTorch beforehand. Otherwise "
                "keep its state in a tensor, registered with register_buffer."
            )

    def restore(self) -> None:
        for _, holder, before in self._places:
            now = _items(holder)
            if before.keys() == now.keys() and not any(map(_differs, before.values(), now.values())):
                continue
            if isinstance(holder, np.ndarray):
                holder.flat[:] = np.frombuffer(before[_ALL], holder.dtype)
            elif isinstance(holder, CellType):
                holder.cell_contents = before[_ALL]
            else:
                holder.clear()
                holder.update(before) if isinstance(holder, dict) else holder.extend(before.values())
