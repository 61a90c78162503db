"""The integer types that lie in wider ones, and complex numbers, against NumPy."""

import operator
import pickle

import numpy as np
import pytest

import weft as wf

INTEGERS = ["int8", "int16", "uint16", "uint32", "uint64"]
in_both_modes = pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])


def whole_range(dtype, seed):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(seed).integers(limits.min, limits.max, 21, dtype=dtype, endpoint=True)
    values[seed : seed + 4] = limits.min, limits.max, 1, 7
    return values


@in_both_modes
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_compare_as_in_numpy(dtype, wrap, device):
    def results(xp, a, b):
        names = "add sub mul floordiv mod and_ or_ xor lt ge eq".split()
        pairs = [getattr(operator, name)(a, b) for name in names]
        singles = [
            -a,
            ~a,
            abs(a),
            a >> 3,
            a << 5,
            a**3,
            a + 1,
            xp.sign(a),
            xp.maximum(a, b),
            xp.where(a < b, a, b),
        ]
        totals = [xp.sum(a), xp.max(a), xp.min(a), xp.argmax(a), xp.sort(a), xp.cumulative_sum(a), a @ b]
        casts = [xp.astype(a, kind) for kind in (xp.float64, xp.int8, xp.uint32, xp.int64, xp.bool)]
        return [*pairs, *singles, *totals, *casts, xp.concat([a[::2], b])]

    a, b = whole_range(dtype, 0), whole_range(dtype, 5) | 1
    ours = wrap(lambda a, b: results(wf, a, b))(wf.asarray(a, device=device), wf.asarray(b, device=device))
    with np.errstate(over="ignore"):
        for position, (actual, expected) in enumerate(zip(ours, results(np, a, b), strict=True)):
            np.testing.assert_array_equal(actual.numpy(), expected, f"result {position}", strict=True)


def test_integers_are_promoted_as_in_numpy():
    names = [*INTEGERS, "uint8", "int32", "int64"]
    for a in names:
        for b in names:
            assert (wf.asarray(np.ones(1, a)) + wf.asarray(np.ones(1, b))).numpy().dtype == np.result_type(
                a, b
            )
    assert wf.asarray([2**64 - 1], dtype=wf.uint64).tolist() == [2**64 - 1]
    with pytest.raises((ValueError, OverflowError), match="300"):
        wf.zeros(2, dtype=wf.int8) + 300


@pytest.mark.parametrize("dtype", [*INTEGERS, "complex64", "complex128"])
def test_a_type_survives_files_pickle_and_dlpack(dtype, tmp_path):
    values = whole_range(dtype, 0) if dtype in INTEGERS else np.array([1 + 2j, -3.5j], dtype)
    x = wf.asarray(values)
    wf.save(tmp_path / "x.safetensors", {"x": x})
    np.savez(tmp_path / "x.npz", x=values)
    loaded = [wf.load(tmp_path / name)["x"] for name in ("x.safetensors", "x.npz")]
    for copy in (*loaded, pickle.loads(pickle.dumps(x)), wf.from_dlpack(values)):
        np.testing.assert_array_equal(np.from_dlpack(copy), values, strict=True)


@in_both_modes
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_at_zeros_infinities_and_nan(dtype, wrap, device):
    parts = [0.0, -0.0, 0.5, -2.0, np.inf, -np.inf, np.nan]
    z = np.array([complex(x, y) for x in parts for y in parts], dtype)
    for (
        name
    ) in "sqrt exp log sinh cosh tanh sin cos tan arcsin arccos arctan arcsinh arccosh arctanh".split():
        found = wrap(getattr(wf, name.replace("arc", "a")))(wf.asarray(z, device=device)).numpy()
        with np.errstate(all="ignore"):
            wanted = getattr(np, name)(z)
        # C leaves the sign of an infinity open where the other part is NaN.
        found, wanted = (np.stack([w.real, w.imag]) for w in (found, wanted))
        is_open = np.isnan(wanted).any(axis=0)
        found, wanted = (np.where(is_open, np.abs(w), w) for w in (found, wanted))
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, err_msg=name)


def test_floor_division_by_an_infinity_gives_a_zero(device):
    whole = (wf.asarray([1.0, -1.0, 1.0], device=device) // wf.asarray([-np.inf, np.inf, np.inf])).numpy()
    assert whole.tolist() == [0, 0, 0] and np.signbit(whole).tolist() == [True, True, False]


def test_complex_numbers_mix_with_real_ones():
    x = wf.asarray([1.0, 2.0])
    z = x * 1j + 2
    assert z.dtype == wf.complex64 and (z * wf.astype(x, wf.float64)).dtype == wf.complex128
    assert z.tolist() == [2 + 1j, 2 + 2j] and complex(z[0]) == 2 + 1j
    assert z.real.tolist() == [2, 2] and z.conj().imag.tolist() == [-1, -2]
    assert (z == 2 + 1j).tolist() == [True, False]


@pytest.mark.parametrize(
    "call",
    [
        lambda z: z < z,
        wf.max,
        wf.floor,
        wf.sort,
        wf.nn.functional.relu,
        lambda z: wf.astype(z, wf.float32),
        wf.grad(wf.sum),
    ],
)
def test_what_needs_real_numbers_refuses_complex_ones(call):
    with pytest.raises((TypeError, ValueError), match="complex"):
        call(wf.asarray([1j, 2]))


def test_a_trainer_fits_saves_and_resumes_complex_weights(tmp_path, device):
    class Gain(wf.nn.Module):
        def __init__(self):
            self.weight = wf.nn.Parameter(wf.zeros(3, dtype=wf.complex64))

    def make():
        model = Gain()
        adam = wf.optim.Adam(model.parameters(), 0.1)
        trainer = wf.Trainer(
            model,
            lambda x, y: wf.mean(abs(x * model.weight - y) ** 2),
            adam,
            device=device,
            clip_grad_norm=5.0,
            accumulate=2,
        )
        return model, trainer

    wanted = np.complex64([1j, 2 - 1j, -1])
    x = np.complex64(np.exp(1j * np.arange(24).reshape(8, 3)))
    _, first = make()
    for _ in range(200):
        first.step(x, x * wanted)
    first.save(tmp_path / "run")
    model, second = make()
    second.load(tmp_path / "run")
    for _ in range(200):
        second.step(x, x * wanted)
    np.testing.assert_allclose(model.weight.numpy(), wanted, atol=1e-3)
