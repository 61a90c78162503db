"""The installed C interface, with the examples in C, Fortran and Julia."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_support import session_of

import weft as wf

ROOT = Path(__file__).parents[2]
SURROGATE = ROOT / "examples/surrogate"


def run(*command, **environment):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | environment
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def needs(tool):
    return shutil.which(tool) or pytest.skip(f"there is no {tool}")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment for an installation that has been moved."""
    builds = [os.environ.get("WEFT_BUILD_DIR", ROOT / "build"), Path(wf.__file__).parents[2]]
    build = next((Path(each) for each in builds if any(Path(each).glob("libweft_c.*"))), None)
    if build is None:
        pytest.skip("the C library has not been built")
    folder = tmp_path_factory.mktemp("installation")
    run(needs("cmake"), "--install", build, "--prefix", folder / "first")
    (file,) = (folder / "first").rename(folder / "moved").rglob("weft.pc")
    return {"PKG_CONFIG_PATH": str(file.parent)}


@pytest.fixture(scope="module")
def surrogate(tmp_path_factory):
    path = tmp_path_factory.mktemp("surrogate") / "surrogate.onnx"
    run(sys.executable, SURROGATE / "train.py", path)
    return path


def built(compiler, source, installed, folder, *flags):
    linking = shlex.split(run(needs("pkg-config"), "--cflags", "--libs", "weft", **installed))
    run(needs(compiler), "-O2", "-Wall", "-Werror", source, *flags, *linking, "-o", folder / "program")
    return folder / "program"


@pytest.mark.parametrize("language", ["c", "f90", "jl"])
def test_an_example_follows_the_true_pendulums(language, installed, surrogate, tmp_path):
    source = SURROGATE / f"simulate.{language}"
    if language == "c":
        command = [built("cc", source, installed, tmp_path, "-std=c99", "-pedantic")]
    elif language == "f90":
        command = [
            built("gfortran", source, installed, tmp_path, "-ffpe-trap=invalid,zero,overflow", "-J", tmp_path)
        ]
    else:
        command = [needs("julia"), "--startup-file=no", source]
    found = [float(x) for x in re.findall(r"-?\d*\.\d+", run(*command, surrogate, **installed))]
    angles, speeds = np.array([1.0, 0]), np.zeros(2)
    for _ in range(5000):
        pull = 0.5 * (angles[::-1] - angles) - np.sin(angles) - 0.1 * speeds
        angles, speeds = angles + 0.001 * speeds, speeds + 0.001 * pull
    assert found == pytest.approx(angles, abs=0.02)
    refused = subprocess.run(
        [*command, tmp_path / "none.onnx"], capture_output=True, text=True, env=os.environ | installed
    )
    assert refused.returncode == 1 and "none.onnx" in refused.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads an ELF file")
def test_the_library_has_a_version_and_exports_only_the_header(installed):
    library = Path(installed["PKG_CONFIG_PATH"]).parent / "libweft_c.so"
    symbols = {
        line.split()[-1].split("@")[0]
        for line in run(needs("nm"), "-D", "--defined-only", library).splitlines()
    }
    assert symbols - {"WEFT_1"} == set(
        re.findall(r"(weft_\w+)\(", (ROOT / "include/weft/weft.h").read_text())
    )
    assert "[libweft_c.so.1]" in run(needs("readelf"), "-d", library)


def test_an_exported_model_of_the_command_predicts_as_the_command_does(tmp_path):
    rng, rows = np.random.default_rng(0), 300
    size, day, town = rng.normal(5e6, 2, rows), rng.integers(0, 900, rows), rng.integers(20, size=rows)
    kind, depth = rng.integers(3, size=rows), np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows))
    dates = np.datetime64("2020-01-01") + day
    table = {
        "size": [f"{x:.3f}" for x in size],
        "depth": ["" if np.isnan(x) else f"{x:.3f}" for x in depth],
        "day": list(map(str, dates)),
        "town": [f"town {chr(97 + x)}" for x in town],
        "kind": [["oak", "elm", ""][x] for x in kind],
    }
    targets = {
        "price": [f"{x:.2f}" for x in size + town + day / 99],
        "sold": ["yes" if x else "no" for x in kind == 1],
    }
    for target, values in targets.items():
        data, model, out = (tmp_path / f"{target}.{end}" for end in ("csv", "safetensors", "onnx"))
        data.write_text(
            "\n".join(map(",".join, [[*table, target], *zip(*table.values(), values, strict=True)]))
        )
        weft = [sys.executable, "-m", "weft"]
        run(*weft, "train", data, "--target", target, "--epochs", 2, "--device", "cpu", "--out", model)
        assert '0 = "elm", 1 = "oak"' in run(*weft, "export", model, out)
        session, given = session_of(out), table | {"town": ["atlantis", *table["town"][1:]]}

        def numbers(column, given=given):
            cells = given[column["name"]]
            if column["role"] == "date":
                return dates.astype("datetime64[s]").astype(float)
            known = {name: i for i, name in enumerate(column.get("categories", []))}
            return [np.nan if not x else known.get(x, -1) if known else float(x) for x in cells]

        columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
        (found,) = session.run(None, {"input": np.array([numbers(each) for each in columns]).T})
        wanted = wf.Predictor.load(model).predict(given)
        wanted = wanted.values if target == "price" else wanted.probabilities
        np.testing.assert_allclose(found, wanted.numpy(), rtol=0, atol=1e-4)
