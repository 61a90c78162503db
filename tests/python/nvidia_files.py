"""Where the tests find NVIDIA's own files."""

import os
import sys
from pathlib import Path

# scripts/python.sh fills it from nvidia.txt.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "weft-tests/nvidia")
PACKAGES = [folder for root in (CACHE, *map(Path, sys.path)) for folder in sorted(root.glob("nvidia/*"))]


def folder_with(name):
    """The first folder of headers or libraries that has this file; None if there is none."""
    roots = [*PACKAGES, Path("/usr/local/cuda")]
    places = [root / part for root in roots for part in ("include", "lib", "lib64")]
    return next((place for place in places if (place / name).exists()), None)
