"""Compiles the tree for macOS on arm64, on Linux, with Zig's Clang and its copy of Apple's headers.

    python scripts/check_macos.py [--build FOLDER] [--quick] [--only PATTERN]

It needs `pip install ziglang` and a configured build, whose units and options it takes. Nothing is linked,
and the quick form generates no code.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ZIG = [sys.executable, "-m", "ziglang"]
# `zig c++` insists on an object, so its Clang is given what it has preprocessed.
PARSER = [
    *ZIG,
    "clang",
    "-target",
    "arm64-apple-macosx13.3",
    "-std=c++20",
    "-fenable-matrix",
    "-fsyntax-only",
    "-w",
]
# Only these are taken from the system's headers, so that one of Linux's own cannot slip in.
PORTABLE = """
    CLI fmt glslang gmock gtest hwy nlohmann png.h pngconf.h pnglibconf.h protozero spirv spirv_cross
    turbojpeg.h uchardet utf8proc.h vk_video vulkan zconf.h zlib.h
""".split()
# The emulator is only built on Linux.
NEVER = r"^tests/emulator/"
# The quick form leaves out the tests, and all but one of the sources for each instruction set.
SLOW = r"^(tests|examples)/|/simd/(?!register_steps)|nanobind"


def commands(build: Path, quick: bool, only: str) -> Iterator[tuple[str, list[str]]]:
    """The name of each object, and the compiler's arguments less the output."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        name = os.path.relpath(Path(entry["directory"], words[words.index("-o") + 1]), build)
        if re.search(NEVER, name) or (quick and re.search(SLOW, name)) or not re.search(only, name):
            continue
        options = re.sub(r"-(isystem|include) ", r"-\1", " ".join(map(shlex.quote, words[1:])))
        kept = [
            word
            for word in shlex.split(options)
            if word.startswith(("-D", "-I", "-isystem", "-std=", "-fenable-matrix"))
        ]
        yield name, [*kept, entry["file"]]


def link_headers(folder: Path) -> None:
    for system in (Path("/usr/local/include"), Path("/usr/include")):
        for name in PORTABLE:
            if (system / name).exists() and not (folder / name).exists():
                (folder / name).symlink_to(system / name)
        # Debian's pyconfig.h only chooses among those of Linux's processors.
        for real in system.glob("*-linux-*/python3*/pyconfig.h"):
            (folder / real.parent.name).mkdir(exist_ok=True)
            for header in [*(system / real.parent.name).iterdir(), real]:
                link = folder / real.parent.name / header.name
                link.unlink(missing_ok=True)
                link.symlink_to(header)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path(os.environ.get("WEFT_BUILD_DIR", ROOT / "build")))
    parser.add_argument("--quick", action="store_true", help="only the library, the command and the bindings")
    parser.add_argument("--only", default="", help="a regular expression for the names of objects")
    arguments = parser.parse_args()
    units = dict(commands(arguments.build.resolve(), arguments.quick, arguments.only))

    with tempfile.TemporaryDirectory() as scratch:
        link_headers(Path(scratch))
        compiler = [*ZIG, "c++", "-target", "aarch64-macos.13.3", "-O0", "-g0"]
        # Zig would keep each object in a cache, and add a sanitizer.
        environment = os.environ | {"ZIG_LOCAL_CACHE_DIR": scratch, "ZIG_GLOBAL_CACHE_DIR": scratch}
        compiler += ["-fno-sanitize=all", "-fexperimental-library", "-w", "-isystem", scratch]

        # With modules, Apple's math.h takes a part of float.h, and Zig's libc++ skips the rest.
        compiler += ["-Xclang", "-fno-cxx-modules"]

        def compiles(name: str) -> bool:
            options = [word.replace("/usr/include/python", f"{scratch}/python") for word in units[name]]
            output = str(Path(scratch, f"{name.replace('/', '-')}.{'ii' if arguments.quick else 'o'}"))
            command = [*compiler, *options, "-E" if arguments.quick else "-c", "-o", output]
            result = subprocess.run(command, env=environment, check=False)
            if arguments.quick and result.returncode == 0:
                result = subprocess.run([*PARSER, output], check=False)
            if result.returncode != 0:
                print(f"{name} does not compile for macOS.", flush=True)
            return result.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passed = sum(pool.map(compiles, units))
    print(f"{passed} of {len(units)} units compile for macOS on arm64.")
    return 0 if 0 < passed == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
