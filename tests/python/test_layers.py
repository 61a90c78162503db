"""Each layer imports only from those before it, in C++ and in Python."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

# The layers of C++, lowest first, each with the public headers that it implements.
CPP = {
    "src/core": "axes device dtype error math_mode",
    "src/ir": "",
    "src/compiler": "",
    "src/runtime": "",
    "src/backends": "",
    "src/distributed": "",
    "src/tensor": "cache compile memory methods numerics profile tensor tree",
    "src/ops": "complex creation derivatives elementwise fft grad indexing linalg loops manipulation matmul "
    "ops random reduction sorting special control",
    "src/frozen": "frozen",
    "src/notation": "formula",
    "src/nn": "nn",
    "src/optim": "lbfgs optim",
    "src/io": "io",
    "src/data": "batch data",
    "src/train": "distributed trainer",
    "src/onnx/format": "",
    "src/onnx/operators": "",
    "src/onnx/import": "onnx",
    "src/onnx/export": "",
    "src/model": "predictor",
    "src/flat": "",
    "cli": "weft",
    "src/c": "",
    "python/src": "",
}
# What a back end may import from the others. The files beside their folders choose among them.
BACKENDS = {"cpu": [], "gpu": [], "cuda": ["gpu"], "vulkan": ["gpu"]}

# The modules of the package, lowest first. Within a subpackage there must only be no cycle.
PYTHON = """
    _core _arguments _types _process _convert _tree _batches _inspection _sets _factors _numerics _profile
    cache fft linalg memory random _state _compile _derivatives _loops nn optim _ragged data distributed
    _trainer
    _onnx _torch _from_torch _habits _signatures _other_libraries __init__ __main__
""".split()


def includes():
    """(the file, the file that it includes), both from the root."""
    for folder in ("include", "src", "cli", "python/src"):
        for file in (ROOT / folder).rglob("*.?pp"):
            for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                places = [root / name for root in (file.parent, ROOT / "src", ROOT / "include", ROOT / "cli")]
                found = [place.resolve() for place in places if place.exists()]
                if found:
                    yield file.relative_to(ROOT), found[0].relative_to(ROOT.resolve())


def height(file):
    header = Path(file.parts[2]).stem if file.parts[0] == "include" else None
    found = [
        at
        for at, (layer, own) in enumerate(CPP.items())
        if file.is_relative_to(layer) or header in own.split()
    ]
    assert found, f"{file} is in no layer. Give it one in CPP."
    return found[0]


def test_cpp_includes_only_downwards():
    pairs = list(includes())
    assert len(pairs) > 1000
    assert [f"{file} includes {other}" for file, other in pairs if height(other) > height(file)] == []


def test_back_ends_keep_apart():
    def backend(file):
        return file.parts[2] if file.is_relative_to("src/backends") and len(file.parts) > 3 else None

    pairs = [(backend(file), backend(other), file) for file, other in includes()]
    between = [(own, other, file) for own, other, file in pairs if own and other and own != other]
    assert between
    assert [f"{file} includes {other}" for own, other, file in between if other not in BACKENDS[own]] == []


def test_the_bindings_reach_the_library_only_through_the_flat_layer():
    flat = Path("src/flat/flat.hpp")
    pairs = [(file, other) for file, other in includes() if other.is_relative_to("src")]
    assert {other for file, other in pairs if file.is_relative_to("python")} == {flat}
    assert [other for file, other in pairs if file == flat] == []


def test_no_code_decides_by_the_name_of_a_call():
    name = (
        r"(?:\bcall(?:\(\))?(?:->|\.)(?:name|key)\(\)|\b(?:name_of|key_text)\([^()]*kind\)|(?:->|\.)label\b)"
    )
    decides = re.compile(
        rf"{name}\s*(?:[=!]=|\.(?:starts_with|ends_with|find|compare)\b)|[=!]=\s*[\w.>()-]*{name}"
    )
    for line in (
        'call->name() == "pool"',
        'operation.call()->name().ends_with("t")',
        '"pool" != call.name()',
    ):
        assert decides.search(line)
    files = [file for folder in ("src", "tests") for file in (ROOT / folder).rglob("*.?pp")]
    users = [file for file in files if re.search(r"\bcall\(\)|\bcalls::", file.read_text())]
    assert len(users) > 20
    assert [file for file in users if decides.search(file.read_text())] == []
    # A back end has no business with a call that is known only by its label.
    lower = [file for file in users if file.is_relative_to(ROOT / "src/backends")]
    assert [file for file in lower if re.search(r"[<(]\S*Labelled>|Labelled& \w", file.read_text())] == []


def test_public_headers_include_only_each_other_and_the_standard_library():
    for header in (ROOT / "include").rglob("*.hpp"):
        for name in re.findall(r"^#include (.+)", header.read_text(), re.MULTILINE):
            assert re.fullmatch(r'"weft/[\w/]+\.hpp"|<[a-z_]+>', name), f"{header} includes {name}"


def imports():
    """For each module, those that it imports. A module is a path, such as ("nn", "_module")."""
    package = ROOT / "python/weft"
    graph = {}
    for file in package.rglob("*.py"):
        own = file.relative_to(package).with_suffix("").parts
        graph[own] = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level > 0:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                graph[own] |= {(*own[: -node.level], *name.split(".")) for name in names}
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.match(r"\w+ weft\b", ast.unparse(node)), f"{file} must use a relative import"
    return graph


def test_python_imports_only_downwards():
    graph = imports()
    assert {own[0] for own in graph} <= set(PYTHON), "Give the new module a place in PYTHON."
    pairs = [(own, other) for own, others in graph.items() for other in others]
    assert len(pairs) > 50
    assert [(own, other) for own, other in pairs if PYTHON.index(other[0]) > PYTHON.index(own[0])] == []
    graphlib.TopologicalSorter(graph).prepare()


def sources(folder):
    found = {file.relative_to(ROOT): file.read_text() for file in (ROOT / folder).rglob("*.?pp")}
    assert found
    return found


def test_the_shared_compiler_knows_no_device():
    device = re.compile(
        r"\b(Target|warp|processors|vector_lanes|shared_bytes|is_gpu)\b|\b(cpu|gpu|cuda|vulkan)::"
    )
    assert [file for file, text in sources("src/compiler").items() if device.search(text)] == []


def test_sources_include_what_later_versions_of_fmt_need():
    texts = {file: text for top in ("src", "cli", "python", "tests") for file, text in sources(top).items()}
    assert [file for file, text in texts.items() if "<fmt/core.h>" in text] == []
    assert [file for file, text in texts.items() if "fmt::join" in text and "fmt/ranges.h" not in text] == []


def test_only_dialects_print_source():
    """choices.cpp words a strategy's decision for `explain`."""
    texts = sources("src/backends/gpu/strategies") | sources("src/backends/gpu/kernel")
    prints = re.compile(r'fmt::|#include <fmt|dialects/|R"')
    assert [file.name for file, text in texts.items() if prints.search(text)] == ["choices.cpp"]
