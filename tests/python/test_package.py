import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import weft as wf

ROOT = Path(__file__).parents[2]


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "weft", *map(str, arguments)], capture_output=True, text=True
    )


def test_the_command_trains_a_model_that_predictor_runs(tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.safetensors"
    rows = [
        f"{i % 20 + 0.5},{'red' if i % 3 else 'blue'},{'high' if i % 20 >= 10 else 'low'}" for i in range(200)
    ]
    table.write_text("\n".join(["size,colour,kind", *rows]))
    result = command("train", table, "--target", "kind", "--device", "cpu", "--out", model, "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["task"] == "classification"

    predictor = wf.Predictor.load(model)
    assert predictor.classes == ["high", "low"] and set(predictor.columns) == {"size", "colour"}
    prediction = predictor.predict({"size": [1, 19.0, float("nan")], "colour": ["red", None, "green"]})
    assert prediction.labels[:2] == ["low", "high"] and prediction.probabilities.shape == (3, 2)
    assert prediction.values is None and any("green" in warning for warning in prediction.warnings)
    assert len(predictor.predict(table).labels) == 200


def test_the_command_passes_on_its_exit_status():
    assert command("--no-such-option").returncode == 2
    assert wf.__version__ in command("--version").stdout


def test_importing_needs_only_numpy(run_python):
    output = run_python("""
        import sys, numpy
        before = set(sys.modules)
        import weft
        print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """)
    assert output == "{'weft'}\n"


@pytest.mark.parametrize("module", [wf, wf.nn, wf.nn.functional, wf.optim, wf.random, wf.data])
def test_everything_public_has_a_docstring(module):
    def is_described(item):
        return bool(re.sub(rf"^{item.__name__}\(.*", "", item.__doc__ or "").strip())

    names = [name for name in getattr(module, "__all__", dir(module)) if not name.startswith("_")]
    items = [item for name in names if callable(item := getattr(module, name))]
    assert items and [item.__name__ for item in items if not is_described(item)] == []


def test_the_version_is_the_one_of_the_build():
    assert f"project(weft VERSION {wf.__version__} " in (ROOT / "CMakeLists.txt").read_text()


@pytest.mark.parametrize("extra", ["cuda", "cuda12"])
def test_the_extra_brings_every_library_of_nvidia_that_weft_asks_for(extra):
    sources = "".join(file.read_text() for file in (ROOT / "src").rglob("*.cpp"))
    wanted = set(re.findall(r'(?:"|pip install )(nvidia-[a-z-]+)"', sources))
    listed = re.search(
        rf"^{extra} = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.DOTALL | re.MULTILINE
    )
    assert "nvidia-cudnn" in wanted
    assert set(re.findall(r'"(nvidia-[a-z-]+?)(?:-cu\d+)?[="]', listed[1])) == wanted


def test_the_build_gathers_a_licence_for_each_library_in_the_wheel():
    gathered = Path(wf.__file__).parents[2] / "licenses"
    if not (gathered.parent / "CMakeCache.txt").exists():
        pytest.skip("the package is not in a build folder")
    lists = (ROOT / "CMakeLists.txt").read_text() + (ROOT / "cli/CMakeLists.txt").read_text()
    # The wheel leaves zlib and iconv to the system.
    linked = set(re.findall(r"weft_require\(.* BREW (\S+)\)", lists)) - {"zlib", "libiconv"}
    linked |= {"kissfft", "nanobind", "robin-map"}
    if (gathered.parent / "libweft_glslang.so").exists():
        linked |= {"glslang", "spirv-headers", "spirv-tools", "vulkan-headers"}
    assert {folder.name for folder in gathered.iterdir()} == linked
    for name in linked:
        text = " ".join(" ".join(file.read_text().split()) for file in (gathered / name).iterdir())
        assert re.search("is hereby granted|Redistribution and use|TERMS AND CONDITIONS", text), name
