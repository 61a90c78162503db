"""Every array function against PyTorch. To split the work, use pytest-xdist or -k."""

import inspect

import pytest
from parity import OPERANDS, check, check_second_derivative, check_tangent, runs
from parity_lines import ARITHMETIC, MOVEMENT
from parity_science import SCIENCE
from parity_spatial import SPATIAL_FUNCTIONS

import weft as wf
from weft.nn import functional as F

# These do not compute arrays from arrays, and have tests of their own.
EXEMPT = {
    *("compile", "grad", "value_and_grad", "vjp", "jvp", "vmap", "scan"),
    *("cond", "while_loop"),
    *("recompute", "custom_gradient", "custom_jvp", "jacobian", "hessian", "tree_map", "from_torch"),
    *("devices", "default_device", "set_default_device", "synchronize"),
    *("set_math_mode", "math_mode", "current_math_mode"),
    *("precision", "current_precision", "default_dtype", "set_default_dtype"),
    *("save", "load", "from_dlpack", "export", "from_onnx"),
    *("detect_nan", "profile", "weighted"),
    *("can_cast", "finfo", "iinfo", "isdtype", "result_type"),
}


@pytest.mark.parametrize(
    ("line", "mode", "dtype"),
    [*runs(ARITHMETIC + SPATIAL_FUNCTIONS + SCIENCE), *runs(MOVEMENT, float32=False)],
)
def test_value_and_gradient_match_pytorch(line, mode, dtype, device):
    check(line, mode, dtype, device)


WITH_TANGENTS = [
    line
    for line in ARITHMETIC + SPATIAL_FUNCTIONS + MOVEMENT + SCIENCE
    if "special" not in line.operands and any(OPERANDS[name].dtype.kind == "f" for name in line.operands)
]


@pytest.mark.parametrize("line", WITH_TANGENTS, ids=lambda line: line.ours)
def test_forward_mode_agrees_with_pytorchs_gradient(line, device):
    check_tangent(line, device)


# PyTorch has no second derivative for these.
ONCE = {"F.multi_margin_loss", "F.grid_sample", "F.embedding_bag", "F.ctc_loss"}
LAYER_FUNCTIONS = [
    line
    for line in ARITHMETIC + SPATIAL_FUNCTIONS + SCIENCE
    if any(name.startswith(("F.", "linalg.", "fft.")) for name in line.calls)
    and "special" not in line.operands
    and not ONCE.intersection(line.calls)
]


@pytest.mark.parametrize("line", LAYER_FUNCTIONS, ids=lambda line: line.ours)
def test_second_derivative_matches_pytorch(line, device):
    check_second_derivative(line, device)


@pytest.mark.parametrize(("module", "prefix"), [(wf, ""), (F, "F.")], ids=["weft", "functional"])
def test_every_public_function_has_a_line(module, prefix):
    called = {name for line in ARITHMETIC + SPATIAL_FUNCTIONS + MOVEMENT + SCIENCE for name in line.calls}
    public = {
        name
        for name, value in vars(module).items()
        if callable(value) and not inspect.isclass(value) and not name.startswith("_")
    }
    assert len(public) > 5
    missing = sorted(name for name in public - EXEMPT if prefix + name not in called)
    assert not missing, "Add lines for these to parity_lines.py."
