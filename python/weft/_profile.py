"""Seeing into a run: where its time goes, and where a NaN comes from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from . import _core


class KernelProfile(NamedTuple):
    """The totals of one kernel. `bytes` counts each operand once a call, and `operations` is an estimate."""

    name: str
    device: str
    calls: int
    seconds: float
    bytes: int
    operations: float


class Profile:
    """The kernels that ran inside a `with wf.profile()` block."""

    def __init__(self, recording: _core.Profile) -> None:
        self._recording = recording

    def kernels(self) -> list[KernelProfile]:
        """The one that took longest comes first."""
        return [KernelProfile(*row) for row in self._recording.kernels()]

    def table(self) -> str:
        """The same as text for reading, whose form may change."""
        return self._recording.table()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace in Chrome's JSON format, which Perfetto opens."""
        self._recording.save(os.fsencode(path))


@contextmanager
def profile() -> Iterator[Profile]:
    """Times every kernel that this thread runs inside a `with` block."""
    recording = _core.Profile()
    try:
        yield Profile(recording)
    finally:
        recording.stop()


@contextmanager
def detect_nan() -> Iterator[None]:
    """Inside a `with` block, the first operation that gives a NaN raises RuntimeError with its name."""
    _core.detecting_nan(True)
    try:
        yield
    finally:
        _core.detecting_nan(False)
