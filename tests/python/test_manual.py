"""The README and docs/: their code runs, their links resolve, and what they list exists."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import weft as wf

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(page, *languages):
    return [(language, code) for language, code in BLOCK.findall(read(page)) if language in languages]


def prose(page):
    return BLOCK.sub("", read(page))


def sources(*patterns):
    return [read(path) for pattern in patterns for path in ROOT.glob(pattern)]


def pages_with(*languages):
    pages = [page for page in PAGES if not languages or blocks(page, *languages)]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def weft_command(*arguments, **options):
    result = subprocess.run(
        [sys.executable, "-m", "weft", *arguments], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pages_with("console", "python")
def test_the_code_runs(page, tmp_path, monkeypatch, run_python):
    """The commands, and then the Python as one program, in a folder that has the examples."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("PYTHONPATH", str(Path(wf.__file__).absolute().parents[1]), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    for _, code in blocks(page, "console") * 2:  # the second time, their files exist
        for line in code.splitlines():
            prompt, program, *arguments = shlex.split(line, comments=True)
            assert prompt == "$" and program in ("weft", "build/bin/weft"), f"{line!r} cannot be run here"
            weft_command(*arguments)
    program = "\n".join(code for _, code in blocks(page, "python"))
    run_python(program + ("assert history.loss[-1] < 1e-3" if page.name == "README.md" else ""))


@pages_with("cpp", "cmake")
def test_cpp_is_quoted_from_code_that_is_built_and_run(page):
    built = [
        "".join(text.split()) for text in sources("tests/*/*.cpp", "tests/*/CMakeLists.txt", "examples/*.cpp")
    ]
    for _, code in blocks(page, "cpp", "cmake"):
        quotation = "".join(code.split())
        assert any(quotation in text for text in built), f"Put this in tests/train/manual_test.cpp:\n{code}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)]+)\)", text) if not link.startswith("https://")]


@pages_with()
def test_links_and_paths_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
    paths = re.findall(
        r"(?<![\w/.-])(?:\.ci|bench|examples|include|python|scripts|src|tests)/[\w/.-]*\w", read(page)
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pages_with()
def test_no_code_escapes_these_tests(page):
    """A block without a language would be neither run nor checked."""
    known = {"cmake", "console", "cpp", "python", "sh", "text"}
    assert {language for language, _ in BLOCK.findall(read(page))} <= known
    assert not re.search(r"\n\n {4}\S", prose(page)), "Use a fenced block with a language."


def test_the_readme_links_to_every_page():
    assert {ROOT / link.partition("#")[0] for link in links(PAGES[0])} >= set(PAGES[1:])


def test_the_names_in_prose_exist():
    modules = {"wf": wf, "nn": wf.nn, "optim": wf.optim, "F": wf.nn.functional}
    names = re.findall(r"`(?:with )?(wf|nn|optim|F)\.([\w.]+)", "".join(map(prose, PAGES)))
    assert names
    for module, name in names:
        item = modules[module]
        for part in name.split("."):
            item = getattr(item, part)


def test_the_options_are_those_of_the_command():
    taken = "".join(weft_command(name, "--help") for name in ("train", "predict", "devices"))
    options = [
        set(re.findall(r"--[a-z-]+[a-z]", text)) for text in (taken, read(ROOT / "docs/command-line.md"))
    ]
    assert options[0] - {"--help"} == options[1] - {"--help"}


def test_the_environment_variables_are_those_that_weft_reads():
    described = set(re.findall(r"`(WEFT_\w+)", "".join(map(prose, PAGES))))
    library, tests = (
        set(re.findall(r'"(WEFT_\w+)"', "".join(sources(f"{folder}/**/*.?pp"))))
        for folder in ("src", "tests")
    )
    assert library - described == set()
    assert described - library - tests == set()


def test_the_passes_are_those_of_the_pipeline():
    table = read(ROOT / "docs/architecture.md").partition("| Pass |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| (`[\w`, ]+`) \| (\w+) ", table, re.MULTILINE)
    described = {name: device for names, device in rows for name in re.findall(r"\w+", names)}
    cpu, gpu = (
        set(re.findall(r'\{"(\w+)",', read(ROOT / f"src/backends/{kind}/passes/pipeline.cpp")))
        for kind in ("cpu", "gpu")
    )
    assert described == dict.fromkeys(cpu, "CPU") | dict.fromkeys(gpu, "GPU") | dict.fromkeys(
        cpu & gpu, "both"
    )


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/reference.py"))["page"]()
    command = f"PYTHONPATH={Path(wf.__file__).parents[1]} {sys.executable} scripts/reference.py"
    assert read(ROOT / "docs/reference.md") == page, f"docs/reference.md is stale. Build, then run: {command}"
