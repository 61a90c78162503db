"""Keeps timings in a JSON file, so that they can be fitted again on another machine."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def add_file_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="a JSON file for the timings")
    parser.add_argument("--read", type=Path, help="fit the timings in this file, and measure nothing")


def gather(arguments: argparse.Namespace, kind: type[T], measured: Iterator[T]) -> list[T]:
    """The timings of `--read`, or else of `measured`, which is lazy. Writes them to `--out`."""
    if arguments.read:
        timings = [kind(**each) for each in json.loads(arguments.read.read_text())]
    else:
        timings = list(measured)
    if arguments.out:
        arguments.out.write_text("[\n" + ",\n".join(json.dumps(vars(each)) for each in timings) + "\n]\n")
    return timings
