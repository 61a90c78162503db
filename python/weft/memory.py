"""How much of a device's memory weft holds, and how to bound it."""

from . import _core
from ._core import reset_peak, set_limit, trim

__all__ = ["reset_peak", "set_limit", "stats", "trim"]


def stats(device: str) -> dict[str, int]:
    """Bytes that are `in_use`, those `reserved` from the system, and the `peak` of use."""
    in_use, reserved, peak = _core.memory_stats(device)
    return {"in_use": in_use, "reserved": reserved, "peak": peak}
