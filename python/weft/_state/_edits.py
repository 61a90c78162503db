"""A compiled function sees copies of the lists and dicts among its arguments. What it does to those is
part of its result, and is done to the caller's own after each call."""

from __future__ import annotations

from typing import Any, TypeAlias

from .._core import is_leaf

Container: TypeAlias = list[Any] | dict[Any, Any]
Snapshot: TypeAlias = list[tuple[Container, dict[Any, Any]]]


class _Kept:
    """Stands for what one of the containers held before the call."""

    def __init__(self, container: int, key: Any) -> None:
        self.container, self.key = container, key


def _items(container: Any) -> dict[Any, Any]:
    return dict(container) if isinstance(container, dict) else dict(enumerate(container))


def snapshot(tree: Any) -> Snapshot:
    """Each list and dict, with its items as they are now."""
    if is_leaf(tree) or not isinstance(tree, list | tuple | dict):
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
        else:
            container[:] = items
