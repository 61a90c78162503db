"""What the benchmark runs on."""

from __future__ import annotations

import ctypes
import os
import platform
import subprocess
from pathlib import Path
from typing import Any


def query_gpu(field: str) -> str:
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    command = ["nvidia-smi", "-i", gpu, f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(command, text=True).strip()


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def vector_width() -> str:
    """Virtual machines give one name to several generations of processors."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""


def has_vulkan() -> bool:
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return False
    return True


def describe(device: str, threads: int) -> dict[str, Any]:
    """Figures are compared only where all of this is equal."""
    if device == "cpu":
        return {"device": device, "cpu": cpu_name() + vector_width(), "threads": threads}
    return {
        "device": device,
        "gpu": query_gpu("name"),
        "driver": query_gpu("driver_version"),
        "cpu": cpu_name(),
    }
