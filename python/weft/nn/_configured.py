from __future__ import annotations

from typing import Any

from ._module import Module


class Configured(Module):
    """A module whose options are attributes that cannot change, because compiled functions hold them."""

    _options: dict[str, Any]

    def __init__(self, **options: Any) -> None:
        vars(self).update(options, _options=options)
        self._describe()

    def _describe(self) -> None:
        self._handle.set_details(", ".join(f"{name}={value}" for name, value in self._options.items()))

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("_options", ()):
            raise AttributeError(f"{type(self).__name__}: '{name}' cannot change. Make a new layer.")
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._describe()
