"""Keeps a cached trace true to the Python state that it read.

The function is traced twice, under a hook that notes which code runs. From that code's bytecode, and the
objects that outlast the call, come the places that it can have read. The extension checks those before each
call, and the function is traced again if one has changed. A place that the second trace changes would
change at every call, which a program cannot do: that is an error.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from contextlib import nullcontext

from .. import _core
from ._calls import Calls
from ._opaque import called_method
from ._places import Change, Places
from ._unseen import GETTERS, OUTSIDE, noting_files
from ._values import Sealed as Sealed, alike, holds_stand_in, is_light, new_numbers
from ._walk import Walk

# So that a flag which goes back and forth is traced only once for each value.
_MOST_STALE = 4
_REMEDY = "Keep the value in a weft.Variable and call its assign(), or return it from the function."


def trace(tracer: _core.Tracer, roots: object, watches: list[Places]) -> tuple[Places, str, list[float]]:
    """Gives what the trace read, and the names and new numbers in which that differs from `watches`."""
    changes = _retire(watches)
    calls = Calls()
    _run(tracer, calls, roots)
    walk = Walk(calls, roots)
    if known := len(calls.ran):
        calls.handover = calls.outside = ""  # the first trace may fill a cache in any way
        calls.methods.clear()
        with noting_files(calls.files) if calls.may_open_files else nullcontext():
            _run(tracer, calls, roots)
        _judge(tracer, calls, walk)
        if len(calls.ran) > known or calls.files or walk.places.failures(True):
            walk = Walk(calls, roots)
    places = walk.places
    is_equal = (
        watch for watch in watches if watch.signature == places.signature and not watch.failures(False)
    )
    numbers = [number for change in changes for number in new_numbers(change.old, change.new)]
    return next(is_equal, places), _listed(change.name for change in changes), numbers


def _retire(watches: list[Places]) -> list[Change]:
    """Drops those that will hardly hold again, and so the old values. Gives the latest one's changes."""
    latest: list[Change] = []
    stale = 0
    for watch in watches[::-1]:
        changes = watch.changes(strict=False) if watch.is_used else []
        stale += bool(changes)
        latest = latest or changes
        if not watch.is_used or (
            changes and (stale > _MOST_STALE or not all(is_light(c.old) for c in changes))
        ):
            watch.abandon()
            if watch in watches:  # another thread may have come first
                watches.remove(watch)
    return latest


def _run(tracer: _core.Tracer, calls: Calls, roots: object) -> None:
    # A collection runs the finalizers of any garbage, and the hook would take them for the function's code.
    if collects := gc.isenabled():
        gc.disable()
    try:
        # At a debugger's prompt, hooks are otherwise off.
        sys.call_tracing(tracer.run, (calls.note, frozenset({*OUTSIDE, *GETTERS})))
    except ValueError as error:
        walk = Walk(calls, roots) if tracer.met_leftover else None
        if walk is None or not walk.leftovers:
            raise
        calls.undo(set(walk.tables))
        raise ValueError(
            f"the function reads {_listed(walk.leftovers)}, a tensor that was stored while a function was "
            f"being traced, and so has no values. {_REMEDY}"
        ) from error
    finally:
        if collects:
            gc.enable()


def _recurs(change: Change) -> bool:
    # What a trace stores and then reads is scratch space. What it only stores is meant for its caller.
    return not alike(change.old, change.new) or (not change.is_read and holds_stand_in(change.new))


def _judge(tracer: _core.Tracer, calls: Calls, walk: Walk) -> None:
    """Raises unless the second trace did what the first did, and left everything as it was."""
    if calls.handover:
        raise ValueError(
            f"the function leaves work to another thread or process, through {calls.handover}, and a "
            "compiled program would keep its first result for ever. Do that work in the function itself, or "
            "do it outside and pass the result in."
        )
    hidden = (
        f"{name}, whose state is hidden in C, through {type(value).__name__}.{method}()"
        for value, name in walk.unwatched
        if (method := called_method(value, calls.methods))
    )
    if outside := calls.outside or next(hidden, ""):
        raise ValueError(
            f"the function reads {outside}, and a compiled program would keep the first answer for "
            "ever. Read it outside and pass the value in. For random numbers, use wf.random."
        )
    drawn = walk.places.drawn()
    changed = [change.name for change in walk.places.changes(strict=True) if _recurs(change)]
    if not drawn and not changed and tracer.agree():
        return
    assigned = [walk.tables[table].name(key) for table, key in calls.undo(set(walk.tables))]
    if drawn:
        raise ValueError(
            f"the function draws random numbers on the host, from {_listed(drawn)}, and a compiled program "
            "would repeat one draw for ever. Draw with wf.random, or draw outside and pass the numbers in."
        )
    if changed:
        raise ValueError(
            f"the function changes {_listed(changed)} at every call, but its Python code runs only while it "
            f"is being traced. {_REMEDY}"
        )
    raise ValueError(
        "the function computes something else when it is traced a second time, so one program cannot stand "
        f"for it.{f' It assigns {_listed(assigned)}.' if assigned else ''} If it sets something up in its "
        "first call, make that call before compiling. If it reads a clock, an iterator or a random generator "
        "of the host, pass the value in or draw with wf.random. Keep state in a weft.Variable that is made "
        "outside the function."
    )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(list(dict.fromkeys(names))[:4])
