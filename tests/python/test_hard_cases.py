"""Inputs that libraries get wrong, at sizes and in places that take different kernels."""

import math
import os

import numpy as np
import pytest
from parity import OPERANDS, default_device
from parity_spatial import SPATIAL_LAYERS
from test_parity_training import LAYERS, in_both_modes

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

EVERY_LAYER = [*((line, "cube") for line in LAYERS), *SPATIAL_LAYERS]
each_layer = pytest.mark.parametrize(("line", "operand"), EVERY_LAYER, ids=lambda x: getattr(x, "ours", x))


@in_both_modes
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [3, 32, 1000, 20_000])
def test_softmax_of_any_length_shares_among_infinities_and_keeps_nan(length, axis, wrap, device):
    x, expected = np.zeros((2, 37, length), np.float32)
    expected[:] = 1 / length
    x[0, [0, -1]], expected[0], expected[0, [0, -1]] = np.inf, 0, 0.5
    x[1, :-1], expected[1], expected[1, -1] = -np.inf, 0, 1
    x[2, 1], expected[2] = np.nan, np.nan
    x[-1] = -1e30
    result = wrap(lambda x: F.softmax(x, axis))(wf.asarray(x if axis else x.T, device=device)).numpy()
    np.testing.assert_allclose(result if axis else result.T, expected, rtol=1e-5)


def test_softmax_of_more_than_2_to_the_31_elements(device):
    rows = 2 ** (22 if device == "cuda" else 21) + 1
    if device == "cpu" and int(os.environ.get("WEFT_TEST_EFFORT", 1)) < 2:
        pytest.skip("it takes many GiB of memory: set WEFT_TEST_EFFORT=2")

    @wf.compile
    def logits(last):
        return wf.where(wf.arange(rows)[:, None] == rows - 1, last, 0)

    last = np.linspace(0, 2, 1024).astype(np.float16)
    try:
        with default_device(device):
            y = F.softmax(logits(wf.asarray(last)))
    except MemoryError as error:
        pytest.skip(str(error))
    np.testing.assert_array_equal(y[-2].numpy(), np.float16(1 / 1024))
    powers = np.exp(last.astype(np.float64))
    np.testing.assert_allclose(y[-1].numpy(), powers / powers.sum(), rtol=1e-3)


@each_layer
def test_a_layer_takes_an_empty_batch(line, operand, device):
    layer = eval(line.ours, dict(vars(nn))).to(device)
    x = wf.zeros((0, *OPERANDS[operand].shape[1:]), device=device)
    if line.ours == "InstanceNorm1d(3)":  # its operand has no batch axis
        x = wf.zeros((0, 3, 7), device=device)
    empty = wf.Variable(x)
    total, gradients = wf.compile(
        wf.value_and_grad(lambda: wf.sum(layer(empty)), [empty, *layer.parameters()])
    )()
    assert (total.item(), gradients[empty].shape) == (0, x.shape)
    assert not any(gradients[parameter].numpy().any() for parameter in layer.parameters())
    assert all(np.isfinite(value.numpy()).all() for value in layer.state_dict().values())


@each_layer
def test_a_layer_does_not_hide_a_diverged_run(line, operand, device):
    layer = eval(line.ours, dict(vars(nn))).to(device)
    x = OPERANDS[operand].astype(np.float32)
    x.flat[1] = np.nan
    assert math.isnan(wf.compile(lambda x: wf.sum(layer(x)))(x).item()) == (line.ours != "Dropout(1.0)")


BAD_INDICES = [
    "F.embedding(i, w)",
    "F.cross_entropy(w, i)",
    "F.nll_loss(w, i)",
    "F.multi_margin_loss(w, i)",
    "w[i]",
    "w.at[i].add(1.0)",
    "wf.take_along_axis(w, i[:, None], axis=1)",
    "w * wf.one_hot(i, 3)",
    "wf.formula('y[n] := w[n, i[n]]', w=w, i=i)",
    "wf.formula('y[i[n]] := w[n, 0] where size(y) = 3', w=w, i=i)",
]


@in_both_modes
@pytest.mark.parametrize("text", BAD_INDICES)
def test_a_bad_index_is_named_changes_no_weight_and_leaves_the_device_usable(text, wrap, device):
    w = nn.Parameter(wf.eye(3, device=device) / 2)
    sgd = optim.SGD([w], lr=0.5)
    step = wrap(lambda i: sgd.minimize(lambda: wf.sum(eval(text, {**globals(), "w": w.value, "i": i}))))
    with pytest.raises(IndexError, match="41"):
        step(wf.asarray([0, 41, 2])).item()
    np.testing.assert_array_equal(w.numpy(), np.eye(3) / 2)
    step(wf.asarray([0, 1, 2])).item()
    assert w.numpy()[0, 0] != 0.5


@in_both_modes
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_no_integer_division_crashes(dtype, wrap, device):
    least = np.iinfo(dtype).min
    a, b = (wf.asarray(np.tile(dtype(part), 9), device=device) for part in ([least, 5, -7], [-1, 0, 3]))
    quotient, remainder = wrap(lambda a, b: (a // b, a % b))(a, b)
    assert (quotient.numpy().tolist(), remainder.numpy().tolist()) == (9 * [least, 0, -3], 9 * [0, 0, 2])


def test_a_new_process_keeps_functions_types_and_constants_apart(run_python, device, tmp_path, monkeypatch):
    monkeypatch.setenv("WEFT_CACHE_DIR", str(tmp_path))
    program = """
        import weft as wf
        def f(x): return {}
        for dtype in wf.float32, wf.float64:
            print(wf.compile(f)(wf.full((1,), 2, dtype=dtype, device="{}")).item())
    """
    third = float(np.float32(1 / 3))
    for body, expected in (("x * 3", [6, 6]), ("x + 7", [9, 9]), ("x * (1 / 3)", [2 * third, 2 / 3])):
        assert list(map(float, run_python(program.format(body, device)).split())) == expected


def test_a_new_process_resumes_adam_and_keeps_a_tie(run_python, device, tmp_path):
    program = f"""
        import os, weft as wf
        model, path = wf.nn.Module(), {str(tmp_path / "run.safetensors")!r}
        model.a = model.b = wf.nn.Parameter(wf.zeros(()))
        adam = wf.optim.Adam(model.parameters(), lr=0.1)
        trainer = wf.Trainer(model, lambda slope: slope * (0.4 * model.a + 0.6 * model.b), adam, "{device}")
        if resumes := os.path.exists(path):
            trainer.load(path)
        for _ in range(2):
            trainer.step(wf.asarray(-1.0 if resumes else 1.0))
            print(model.b.item())
        trainer.save(path)
    """
    weights = [float(word) for _ in range(2) for word in run_python(program).split()]
    assert weights == pytest.approx([-0.1, -0.2, -0.226199, -0.215702], abs=1e-6)
