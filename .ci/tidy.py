"""Runs clang-tidy on the given C++ files, quickly.

Most of clang-tidy's time goes into parsing the standard library's and GoogleTest's headers, so the sources
of one folder are checked as one translation unit. A group that does not compile, as when two files use one
private name, is halved. A pass is remembered by the content of the file and of the project's headers that it
includes.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
# From this version on, the checks skip the system's headers, which more than halves their time.
TIDY = "clang-tidy-22"
INCLUDE_FOLDERS = [ROOT / name for name in ("include", "src", "cli", "tests")]
PLAIN_FLAGS = ("-std=c++20", *(f"-I{folder}" for folder in INCLUDE_FOLDERS))

Flags = tuple[str, ...]


def read_flags(build: Path) -> dict[Path, Flags]:
    """What the build passes for each source, less the compiler, the files and the optimisation level."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        options = words[1 : words.index("-o")]
        unit = Path(entry["file"]).resolve()
        # CMake writes a unit that includes the sources of a folder.
        for source in direct_includes(unit) if unit.parent.name == "Unity" else [unit]:
            flags[source] = tuple(word for word in options if not word.startswith(("-O", "-Wno-subobject")))
    return flags


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE)
    candidates = (folder / name for name in names for folder in (path.parent, *INCLUDE_FOLDERS))
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def with_includes(path: Path) -> set[Path]:
    found, pending = {path}, [path]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending += new
    return found


@functools.cache
def tool_identity() -> bytes:
    version = subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout
    return version + CONFIG.read_bytes() + Path(__file__).read_bytes()


def cache_key(path: Path, flags: Flags) -> str:
    digest = hashlib.sha256(tool_identity())
    digest.update(repr((str(path), flags)).replace(str(ROOT), "").encode())
    for file in sorted(with_includes(path)):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def run_tidy(files: list[Path], flags: Flags) -> str | None:
    """The findings, or None if there are none."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in files)
        unit.flush()
        source = str(files[0]) if len(files) == 1 and files[0].suffix == ".cpp" else unit.name
        command = [TIDY, "--quiet", f"--config-file={CONFIG}", f"--header-filter=^{re.escape(str(ROOT))}/"]
        command += [source, "--", *flags, "-ferror-limit=0"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if result.returncode == 0 else result.stdout + result.stderr


def check(files: list[Path], flags: Flags, cache: Path) -> list[Path]:
    """Prints the findings and returns the files of each group that has any."""
    findings = run_tidy(files, flags)
    if findings is None:
        for file in files:
            (cache / cache_key(file, flags)).touch()
        return []
    if len(files) > 1 and "clang-diagnostic-error" in findings:
        return check(files[::2], flags, cache) + check(files[1::2], flags, cache)
    print(findings, flush=True)
    return files


def stands_alone(path: Path) -> bool:
    """A header that no source includes, a program, or a file that Highway compiles once for each target."""
    return path.suffix != ".cpp" or re.search(r"\bint main\(|foreach_target", path.read_text()) is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    build_flags = read_flags(arguments.build)
    files = {file.resolve() for file in arguments.files}
    sources = {file for file in files if file.suffix == ".cpp"}
    included = {header for source in sources for header in with_includes(source)}
    groups: dict[tuple[Path, Flags], list[Path]] = defaultdict(list)
    for file in sorted(sources | (files - included)):
        flags = build_flags.get(file, PLAIN_FLAGS)
        if not (arguments.cache / cache_key(file, flags)).exists():
            groups[file if stands_alone(file) else file.parent, flags].append(file)

    jobs = sorted(((members, flags) for (_, flags), members in groups.items()), key=lambda job: -len(job[0]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = pool.map(lambda job: check(job[0], job[1], arguments.cache), jobs)
        failed = [file for result in results for file in result]

    checked = sum(map(len, groups.values()))
    print(f"clang-tidy checked {checked} changed files, and {len(failed)} are in groups with findings.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
