from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, overload

from .. import _core
from ._module import Module

Layer: TypeAlias = Callable[[Any], Any]


class Sequential(Module):
    """Applies modules, or any other functions, in turn. They are its attributes "0", "1" and so on."""

    def __init__(self, *layers: Layer) -> None:
        self._length = 0
        for layer in layers:
            self.append(layer)

    def forward(self, input: Any) -> Any:
        return _core.apply_in_turn(list(self), input)

    def append(self, layer: Layer) -> Sequential:
        """Adds a last layer."""
        self._place(self._length, layer)
        self._length += 1
        return self

    def _place(self, position: int, layer: Layer) -> None:
        if not callable(layer) or isinstance(layer, type):
            raise TypeError(f"Sequential: layer {position} must be a module or a function, not {layer!r}.")
        setattr(self, str(position), layer)
        self._members_changed()

    def __len__(self) -> int:
        self._handle.note_use()
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return iter([getattr(self, str(position)) for position in range(len(self))])

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequential: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(*list(self)[index])
        return getattr(self, str(_core.layer_position(index, len(self))))

    def __setitem__(self, index: int, layer: Layer) -> None:
        self._place(_core.layer_position(index, len(self)), layer)
