"""In C++, a function that does not suit a transformation gets one readable error."""

import os
import re
import subprocess
from pathlib import Path

MISTAKES = [
    "grad([](const Tensor& a) { return std::tuple(a, a); })(x)",
    "grad([](const Tensor& a, const Tensor&) { return a; })(x)",
    "vmap([](std::string) { return Tensor(); })(x)",
    "compile([](const Tensor&, const Tensor& b) { return b; })(x)",
    "scan([](const Tensor& carry, const Tensor&) { return carry; }, x, x)",
    "jacobian([](const Tensor& a) { return std::tuple(a, a); })(x)",
    "custom_gradient([](const Tensor& a) { return a; }, [](const Tensor& g) { return g; })(x)",
]


def test_each_mistake_is_one_static_assert():
    lines = [f"#include <weft/{name}.hpp>" for name in ("compile", "derivatives", "loops")]
    lines += ["using namespace weft;"]
    lines += [f"void f{i}(const Tensor& x) {{ {text}; }}" for i, text in enumerate(MISTAKES)]
    include = Path(__file__).parents[2] / "include"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{include}", "-x", "c++", "-"]
    text = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stderr
    errors = re.findall("error: .*", text)
    assert len(errors) == len(MISTAKES), text
    assert all(re.search("static.assert.*weft: ", error) for error in errors), text
