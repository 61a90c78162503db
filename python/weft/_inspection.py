"""The array API standard's way of asking what a library supports."""

from typing import Any

from ._core import DType, default_device, default_dtype, devices, ops


class Info:
    """Types are the same on every device."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": None}

    def default_device(self) -> str:
        return default_device()

    def devices(self) -> list[str]:
        return devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        return {
            "real floating": default_dtype(),
            "complex floating": ops.result_type(1j),
            "integral": DType.int64,
            "indexing": DType.int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        standard = (dtype for dtype in DType if dtype not in (DType.float16, DType.bfloat16))
        return {dtype.name: dtype for dtype in standard if kind is None or ops.isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """The devices, types and optional features that weft has."""
    return Info()
