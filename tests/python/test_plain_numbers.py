"""A plain number is as wide as what it meets, and the default type holds where it meets nothing."""

import math
import platform

import numpy as np
import pytest

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])


@pytest.fixture
def float64_by_default():
    wf.set_default_dtype(wf.float64)
    yield
    wf.set_default_dtype(wf.float32)


@WRAPS
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x * wf.sqrt(2.0)", math.sqrt(2)),
        ("x * wf.sqrt(2)", math.sqrt(2)),
        ("x * wf.divide(1, 3)", 1 / 3),
        ("x * (wf.exp(a) / 3 + 1)", math.exp(0.1) / 3 + 1),
        ("x * wf.where(wf.sin(a) > 0, wf.sin(a), 0.7)", math.sin(0.1)),
        ("x * wf.asarray([wf.sin(a), 2])[0]", math.sin(0.1)),
        ("x * [0.1, 0.1]", 0.1),
        ("x @ [0.1, 0.2]", 0.1 + 0.2),
        ("wf.maximum(-x, [0.1, 0.1])", 0.1),
        ("x.at[:].set([0.1, 0.1])", 0.1),
        ("wf.concat([x[:0], [0.1]])", 0.1),
        ("wf.formula('y[i] := x[i] * w[i]', x=x, w=[0.1, 0.1])", 0.1),
        ("wf.einsum('i,i->i', x, [0.1, 0.1])", 0.1),
        ("x * wf.formula('y := a * a', a=wf.sin(a))", math.sin(0.1) ** 2),
        ("x * wf.recompute(wf.sin)(a)", math.sin(0.1)),
        ("x * wf.compile(wf.sin)(a)", math.sin(0.1)),
        ("x * wf.grad(wf.sin)(a)", math.cos(0.1)),
        ("x * wf.jvp(wf.sin, (a,), (0.1,))[1]", 0.1 * math.cos(0.1)),
    ],
)
def test_a_plain_number_keeps_its_digits_beside_float64(text, expected, wrap, device):
    found = wrap(eval(f"lambda x, a: {text}"))(wf.ones(2, dtype=wf.float64, device=device), 0.1)
    assert found.dtype == wf.float64
    np.testing.assert_allclose(found, expected, rtol=1e-15)


@pytest.mark.parametrize("dtype", [wf.float16, wf.bfloat16, wf.float32])
def test_a_plain_number_widens_nothing(dtype):
    assert (wf.ones(2, dtype=dtype) * wf.sqrt(2.0)).dtype == dtype
    assert (wf.ones(2, dtype=dtype) * wf.cumulative_sum(wf.stack([0.1, 0.2]))).dtype == dtype


def test_a_plain_number_that_meets_nothing_has_the_default_type(tmp_path):
    root = wf.sqrt(2.0)
    wf.save(tmp_path / "root.safetensors", {"root": root})
    kept = [root, wf.Variable(root), wf.grad(wf.sin)(1.0), wf.load(tmp_path / "root.safetensors")["root"]]
    assert {each.dtype for each in kept} == {wf.float32}
    assert root.numpy().dtype == np.float32
    assert root.item() == math.sqrt(2)
    assert nn.Linear(1, 1)(wf.reshape(root, (1,))).dtype == wf.float32


@WRAPS
def test_the_gradient_by_a_plain_number_is_as_wide_as_what_it_met(wrap, device):
    x = wf.asarray(np.array([0.1, 0.2]), device=device)
    value, slope = wrap(wf.value_and_grad(lambda m: wf.sum(x * m)))(1e40)
    assert (value.item(), slope.item(), slope.dtype) == (
        pytest.approx(3e39, rel=1e-15),
        0.1 + 0.2,
        wf.float64,
    )
    assert wrap(lambda m: wf.vjp(lambda m: x * m, m)[1](x)[0])(1e40).item() == pytest.approx(0.05, rel=1e-15)
    narrow = wrap(wf.grad(lambda m: wf.sum(wf.astype(x, wf.float32) * m)))(2.0)
    assert (narrow * wf.ones(1, dtype=wf.float16)).dtype == wf.float32


@WRAPS
def test_a_scan_gives_what_a_loop_of_plain_floats_gives(wrap, device):
    def step(carry, _):
        t, y = carry
        return (t + 0.1, y + 0.1 * t), t

    t, y = 0.0, 0.0
    for _ in range(1000):
        (t, y), _ = step((t, y), None)
    start = wf.zeros((), dtype=wf.float64, device=device)
    (last, total), times = wrap(lambda y: wf.scan(step, (0.0, y), length=1000))(start)
    assert (last.item(), total.item()) == pytest.approx((t, y), rel=1e-13)
    assert times[3].item() == 0.1 + 0.1 + 0.1
    (last, total), times = wrap(lambda y: wf.scan(step, (0.0, y), length=1000))(wf.astype(start, wf.float32))
    assert (last.item(), total.dtype, times.dtype) == (t, wf.float32, wf.float32)


def test_a_type_passes_from_one_carry_to_the_next():
    xs = wf.ones(3, dtype=wf.float16)
    carry, _ = wf.scan(lambda c, x: ((c[1], c[2], c[0] + x), None), (0.0, 0.0, 0.0), xs)
    assert [(part.dtype, part.item()) for part in carry] == 3 * [(wf.float16, 1)]


@pytest.mark.parametrize(
    ("factor", "expected"),
    [("10^-3", 1e-3), ("6.022 * 10^23", 6.022e23), ("2^-n", 0.25), ("10^18 * 100", 1e20), ("(-2)^-1", -0.5)],
)
def test_a_power_of_numbers_in_a_formula_need_not_be_whole(factor, expected):
    found = wf.formula(f"y[i] := x[i] * {factor}", x=np.ones(2), n=2)
    np.testing.assert_allclose(found, expected, rtol=1e-15)


def test_a_whole_power_is_still_a_subscript():
    assert wf.formula("y := x[2^2]", x=wf.arange(5)).item() == 4


@WRAPS
@pytest.mark.parametrize("text", ["n ** -2", "2 ** -n", "n ** (2 - n)", "wf.formula('y[i] := 2^-n[i]', n=n)"])
def test_an_integer_has_no_negative_power(text, wrap, device):
    with pytest.raises(ValueError, match="pow: an integer to the power -"):
        wrap(eval(f"lambda n: {text}"))(wf.arange(1, 4, device=device)).tolist()
    assert (2 ** wf.arange(3, device=device)).tolist() == [1, 2, 4]


def test_the_default_type_holds_for_everything_new(float64_by_default):
    layers = [nn.Linear(1, 1), nn.Conv1d(1, 1, 1), nn.BatchNorm1d(1), nn.LSTM(1, 1), nn.Embedding(1, 1)]
    layers += [nn.TransformerEncoderLayer(2, 1, 2), nn.PReLU(), nn.RMSNorm(1), nn.GroupNorm(1, 1)]
    made = [wf.asarray(0.1), wf.asarray([0.1]), wf.zeros(1), wf.eye(1), wf.linspace(0, 1, 2), wf.arange(1.0)]
    made += [
        wf.random.normal(1),
        wf.one_hot([0], 1),
        wf.arange(2) / 3,
        wf.mean(wf.arange(2)),
        wf.Variable(0.1),
    ]
    made += [wf.formula("y[i] := n[i] / 3", n=[1]), wf.asarray(1, dtype=float), wf.sqrt(2.0)]
    made += [parameter for layer in layers for parameter in layer.parameters()]
    assert {each.dtype for each in made} == {wf.float64}
    assert wf.asarray([0.1]).item() == 0.1


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_a_float32_model_trains_alike_under_either_default(name):
    def weights_after_training():
        model = nn.Linear(2, 1, dtype=wf.float32)
        model.load_state_dict({"weight": np.float32([[1, 2]]), "bias": np.float32([0])})
        optimizer = getattr(optim, name)(model.parameters(), lr=0.1)
        trainer = wf.Trainer(model, lambda x: wf.mean(model(x) ** 2), optimizer, "cpu", clip_grad_norm=1.0)
        trainer.fit(wf.data.Loader((np.eye(2),), batch_size=2), epochs=3, progress=False)
        return model.weight.tolist()

    expected = weights_after_training()
    wf.set_default_dtype(wf.float64)
    try:
        np.testing.assert_allclose(weights_after_training(), expected, rtol=1e-6)
    finally:
        wf.set_default_dtype(wf.float32)


def test_a_compiled_function_follows_the_default_type(float64_by_default):
    third = wf.compile(lambda n: n / 3)
    assert third(wf.asarray(1)).item() == 1 / 3
    wf.set_default_dtype(wf.float32)
    assert third(wf.asarray(1)).dtype == wf.float32
    with pytest.raises(TypeError, match="float32 or float64"):
        wf.set_default_dtype(wf.int32)


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs glibc's traps"
)
def test_unused_lanes_raise_no_trap(run_python):
    program = """
        import ctypes, weft as wf
        s = wf.ones(3)
        ctypes.CDLL("libm.so.6").feenableexcept(1 | 4 | 8)
        f = lambda s: wf.sum(s / s) + wf.sum(wf.log(s)) + wf.sum(wf.where(s < 0, 1 / (s - 1), 0))
        print(f(s).item(), wf.compile(f)(s).item(), wf.grad(f)(s).tolist())
    """
    assert run_python(program) == "3.0 3.0 [1.0, 1.0, 1.0]\n"


def test_norms_take_plain_tensors_as_statistics_outside_training():
    x, mean, variance = np.float32([[[1], [2]], [[3], [6]]]), np.float32([1, 2]), wf.asarray([4.0, 16.0])
    assert F.batch_norm(x, mean, variance, eps=0).tolist() == [[[0], [0]], [[1], [1]]]
    assert F.instance_norm(x, mean, variance, use_input_stats=False, eps=0)[1].tolist() == [[1], [1]]
    with pytest.raises(TypeError, match="must be Variables"):
        F.batch_norm(x, mean, variance, training=True)


def test_a_bad_axis_is_an_index_error():
    with pytest.raises(IndexError, match="expand_dims"):
        wf.expand_dims(wf.ones(2), axis=2)
    for kind in (IndexError, ValueError):
        with pytest.raises(kind, match="sum"):
            wf.sum(wf.ones(2), axis=1)


@pytest.mark.parametrize("shape", [(0,), (0, 0), (2, 0)])
def test_an_empty_mask_selects_nothing(shape):
    x, mask = np.ones((2, 3)), np.zeros(shape, bool)
    assert wf.asarray(x)[mask].shape == x[mask].shape
    assert wf.asarray(x).at[mask].set(0).tolist() == x.tolist()
