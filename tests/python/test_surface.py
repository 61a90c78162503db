"""The public interface is what tests/surface records. To record additions, run this file as a program.

That never removes a line: a change or a removal breaks users' programs, so it takes an edit by hand.
"""

import re
from pathlib import Path

import cpp_surface
import pytest
import python_surface

import weft as wf

TESTS = Path(__file__).parents[1]
LISTERS = {"python": python_surface, "cpp": cpp_surface}

# Names that only one language needs.
ONLY_CPP = {
    "itemsize",
    "slice",
    "subscript",
    "to_string",
    "nn.clone",
    "nn.to_string",
    "export_onnx",
    "freeze",
}
ONLY_PYTHON = {"from_dlpack", "from_torch", "export"}
# In C++ these are using-declarations.
ONLY_PYTHON |= {f"linalg.{name}" for name in ("matmul", "matrix_transpose", "tensordot", "vecdot")}


def record_of(language):
    return TESTS / "surface" / f"{language}.txt"


def recorded(language):
    return set(record_of(language).read_text().splitlines())


@pytest.mark.parametrize("language", LISTERS)
def test_nothing_public_was_removed_or_changed(language):
    lost = sorted(recorded(language) - set(LISTERS[language].lines()))
    assert not lost, "Users' programs may rely on these:\n" + "\n".join(lost)


@pytest.mark.parametrize("language", LISTERS)
def test_nothing_is_public_by_accident(language):
    new = sorted(set(LISTERS[language].lines()) - recorded(language))
    remedy = "PYTHONPATH=.:build/python python tests/python/test_surface.py"
    assert not new, f"Make these private, or record them with `{remedy}`:\n" + "\n".join(new)


def test_a_star_import_gives_every_public_name():
    for module in python_surface.modules():
        public = set(filter(python_surface.is_public, dir(module)))
        assert set(getattr(module, "__all__", public)) == public, module.__name__


def cpp_functions():
    pattern = r"weft::((?:[a-z]+::)*) (?!using|class|struct)[^(=]*(?:= [\w<>]+> )?\w+>?&? ([a-z]\w*)\("
    found = (re.match(pattern, line) for line in cpp_surface.lines())
    return {match[1].replace("::", ".") + match[2] for match in found if match}


def test_both_languages_have_the_same_functions():
    found = (re.match(r"weft\.([a-z][a-z0-9_.]*)\(", line) for line in python_surface.lines())
    # `all` is an object in C++, and `state` a Variable in Python.
    python = {match[1] for match in found if match} - {"all"} | {"random.state"}
    assert python - ONLY_PYTHON == cpp_functions() - ONLY_CPP


def test_formulas_know_every_elementwise_function():
    header = (cpp_surface.HEADERS / "weft/elementwise.hpp").read_text()
    functions = re.findall(r"^Tensor (\w+)\((.*)\);", header, re.MULTILINE)
    assert functions
    for name, parameters in functions:
        if "Options" in parameters:
            continue
        x = wf.asarray([1, 2, 3]) if name.startswith("bitwise") else wf.asarray([0.25, 0.5, 2.0])
        operands = dict(zip("abc", (x > 1 if name == "where" else x, x[::-1], x), strict=True))
        used = {key: operands[key] for key in "abc"[: parameters.count(",") + 1]}
        result = wf.formula(f"y[i] := {name}({', '.join(key + '[i]' for key in used)})", **used)
        assert result.tolist() == pytest.approx(getattr(wf, name)(*used.values()).tolist(), nan_ok=True), name


def test_the_program_that_is_built_against_the_installed_library_includes_every_header():
    program = (TESTS / "package/main.cpp").read_text()
    assert [line for line in cpp_surface.lines() if line.startswith("#") and line not in program] == []


if __name__ == "__main__":
    for language, lister in LISTERS.items():
        everything = recorded(language) | set(lister.lines())
        record_of(language).write_text("".join(f"{line}\n" for line in sorted(everything)))
