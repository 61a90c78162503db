"""A compiled function sees copies of the lists, dicts and dataclasses among its arguments. What it does to
those is part of its result, and is done to the caller's own after each call."""

from __future__ import annotations

from typing import Any, TypeAlias

from .._core import fields_of, form_of, is_leaf

Snapshot: TypeAlias = list[tuple[Any, dict[Any, Any]]]


class _Kept:
    """Stands for what one of the containers held before the call."""

    def __init__(self, container: int, key: Any) -> None:
        self.container, self.key = container, key


def _items(container: Any) -> dict[Any, Any]:
    if (names := fields_of(container)) is not None:
        return {name: getattr(container, name) for name in names}
    return dict(container) if isinstance(container, dict) else dict(enumerate(container))


def snapshot(tree: Any) -> Snapshot:
    """Each container that can change, with its items as they are now."""
    is_copied_dataclass = fields_of(tree) is not None and form_of(tree) is not tree
    if is_leaf(tree) or not (is_copied_dataclass or isinstance(tree, list | tuple | dict)):
        return []
    items = _items(tree)
    inner = [entry for item in items.values() for entry in snapshot(item)]
    return inner if isinstance(tree, tuple) else [(tree, items), *inner]


def since(before: Snapshot) -> list[Any]:
    """The edits, as a tree: for each container that has changed, its number, keys and values."""
    kept = {id(item): _Kept(at, key) for at, (_, items) in enumerate(before) for key, item in items.items()}
    edits = []
    for at, (container, items) in enumerate(before):
        now = _items(container)
        if list(now) != list(items) or any(now[key] is not items[key] for key in now):
            edits.append(
                (at, [_Kept(at, key) for key in now], [kept.get(id(item), item) for item in now.values()])
            )
    return edits


def apply(edits: list[Any], tree: Any) -> None:
    before = snapshot(tree)
    for at, keys, values in edits:
        container = before[at][0]
        items = [before[v.container][1][v.key] if isinstance(v, _Kept) else v for v in values]
        if isinstance(container, dict):
            container.clear()
            container.update(zip((each.key for each in keys), items, strict=True))
        elif isinstance(container, list):
            container[:] = items
        else:
            for name in before[at][1].keys() - {each.key for each in keys}:
                object.__delattr__(container, name)
            for each, item in zip(keys, items, strict=True):
                object.__setattr__(container, each.key, item)
