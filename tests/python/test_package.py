import json
import re
import subprocess
import sys

import pytest

import weft as wf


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
