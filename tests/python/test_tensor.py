import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft as wf


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, wf.float32),
        (2, wf.int64),
        (True, wf.bool),
        ([1, 2.5], wf.float32),
        ([[1], [2]], wf.int64),
        ([], wf.float32),
        (range(3), wf.int64),
        (np.float64(0.1), wf.float64),
        (np.ones(2, np.float16), wf.float16),
        (np.ones((), np.int32), wf.int32),
        (np.zeros((0, 3), np.uint8), wf.uint8),
        ([np.ones(2), np.zeros(2)], wf.float64),
        (np.arange(12.0).reshape(3, 4).T[::-1], wf.float64),
        (np.arange(3, dtype=">i4"), wf.int32),
    ],
    ids=repr,
)
def test_asarray_keeps_values_and_chooses_the_type(value, dtype, device):
    x = wf.asarray(value, device=device)
    assert (x.dtype, x.shape, x.device) == (dtype, np.shape(value), device)
    assert_array_equal(x.numpy(), value)


def test_literals_are_not_rounded_on_their_way_to_float64():
    assert wf.asarray([0.1], dtype=wf.float64).tolist() == [0.1]
    assert wf.asarray(0.1, dtype=np.float64).item() == 0.1
    assert wf.asarray([2**62 + 1]).item() == 2**62 + 1


@pytest.mark.parametrize(
    "value", ["12", None, {1: 2}, object(), ["1j"], ["a"], np.ma.masked_equal([1, 2], 1)], ids=type
)
def test_asarray_refuses_what_is_not_real_numbers(value):
    with pytest.raises(TypeError):
        wf.asarray(value)


def test_asarray_refuses_to_lose_values():
    with pytest.raises(TypeError, match="not NumPy.s datetime64"):
        wf.asarray(np.ones(2, "datetime64[s]"))
    assert wf.asarray(np.int16([-3]), dtype=wf.int32).tolist() == [-3]
    with pytest.raises(ValueError):
        wf.asarray([[1], [1, 2]])
    with pytest.raises(OverflowError):
        wf.asarray(2**63)
    with pytest.raises(OverflowError):
        wf.asarray([2**63])


def test_a_list_of_tensors_keeps_its_gradient():
    assert wf.grad(lambda x: wf.sum(wf.asarray([[x, 2 * x], [1.0, x * x]])))(3.0).item() == 9


def test_a_tensor_shares_nothing_with_numpy_arrays():
    source = np.ones(3)
    x = wf.asarray(source)
    source[0] = 5
    x.numpy()[1] = 7
    assert x.tolist() == [1, 1, 1]


def test_numbers_never_widen_a_tensor():
    half = wf.ones(2, dtype=wf.float16)
    assert {(half * 0.5).dtype, (np.float64(2) * half).dtype, (half + np.int64(1)).dtype} == {wf.float16}


def test_operators_take_arrays_on_either_side():
    x, a = wf.asarray([1.0, 2.0]), np.float32([4, 8])
    assert (a - x).tolist() == [3, 6] and isinstance(a - x, wf.Tensor)
    assert (x / a).tolist() == [0.25, 0.25]
    assert (a @ x).item() == 20 and (2**x).tolist() == [2, 4] and (3 > x + 1).tolist() == [True, False]
    assert (x == None) is False  # noqa: E711
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "1"


def test_python_numbers_from_a_tensor():
    assert (float(wf.asarray(1.5)), int(wf.asarray(2.7)), bool(wf.asarray([0]))) == (1.5, 2, False)
    assert "abc"[wf.asarray(1)] == "b"
    assert f"{wf.asarray(0.126):.2f}" == "0.13"
    with pytest.raises(ValueError, match="any"):
        bool(wf.ones(2))


@pytest.mark.parametrize(
    "index",
    [
        1,
        -1,
        (0, 2),
        np.int64(1),
        slice(None, None, -1),
        (..., None, 1),
        (slice(1, 10**30), [0, 2]),
        [],
        (),
        None,
    ],
    ids=repr,
)
def test_indexing_is_numpys(index, device):
    a = np.arange(12.0).reshape(3, 4)
    x = wf.asarray(a, device=device)
    assert_array_equal(x[index].numpy(), a[index], strict=True)
    a[index] += 1
    assert_array_equal(x.at[index].add(1).numpy(), a)


def test_masks_and_iteration():
    x = wf.arange(4)
    assert x[x > 1].tolist() == [2, 3] and x.at[x > 1].set(0).tolist() == [0, 1, 0, 0]
    assert [item.item() for item in x] == [0, 1, 2, 3] and len(x) == 4


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: wf.ones(2) + wf.ones(3), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: wf.ones(2)[2], IndexError, "2"),
        (lambda: wf.ones(2)[0.5], IndexError, "float"),
        (lambda: ~wf.ones(2), TypeError, "float32"),
        (lambda: wf.sum(wf.ones(2), axis="0"), TypeError, "sum: expected an integer, but got str"),
        (lambda: wf.ones(2, dtype="float8"), TypeError, "float8"),
        (lambda: wf.ones(2, device="abacus"), ValueError, "abacus"),
        (lambda: wf.ones(2, device="cuda:63"), RuntimeError, "(?i)cuda"),
        (lambda: wf.ones(2**60), (MemoryError, ValueError), None),
        (lambda: wf.load("no such file.npz"), FileNotFoundError, "no such file.npz"),
        (lambda: wf.ones(2).__setitem__(0, 1), TypeError, r"\.at\["),
        (lambda: iter(wf.ones(())), TypeError, "length"),
    ],
)
def test_errors_have_numpys_classes(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_printing():
    assert repr(wf.asarray([[1, 2], [3, 4]])) == "Tensor([[1 2]\n        [3 4]], dtype=int64)"
    assert repr(wf.nn.Parameter([0.5])) == "Parameter([0.5], dtype=float32)"
    assert "shape=(100, 100)" in repr(wf.zeros((100, 100)))
    assert (str(wf.asarray([True])), str(wf.int32), repr(wf.bool)) == ("[True]", "int32", "weft.bool")


@pytest.mark.parametrize("dtype", list(wf.DType))
def test_tensors_survive_pickle(dtype, device):
    x = wf.asarray([[0, 1], [1, 1]], dtype=dtype, device=device)
    y = pickle.loads(pickle.dumps(x))
    assert (y.dtype, y.device, y.tolist()) == (dtype, device, [[0, 1], [1, 1]])
    assert pickle.loads(pickle.dumps(dtype)) is dtype


def test_a_variable_changes_only_by_assignment():
    v = wf.Variable(np.zeros(2))
    before, twin = v.value, copy.deepcopy(v)
    v.assign([0.1, 2])
    assert (v.tolist(), before.tolist(), twin.tolist()) == ([0.1, 2], [0, 0], [0, 0])
    with pytest.raises(TypeError, match="assign"):
        v += 1
    with pytest.raises(ValueError, match="shape"):
        v.assign(np.zeros(3))


def test_assigning_the_random_state_repeats_the_draws():
    saved = wf.random.state.value
    first = wf.random.normal(3).tolist()
    assert wf.random.normal(3).tolist() != first
    wf.random.state.assign(saved)
    assert wf.random.normal(3).tolist() == first


def test_functions_on_types():
    assert wf.result_type(wf.int32, wf.ones(1, dtype=wf.float16), 1.0) == wf.float16
    assert wf.finfo(wf.ones(1)).eps == np.finfo(np.float32).eps and wf.iinfo(wf.uint8).max == 255
    assert wf.isdtype(wf.int32, ("bool", wf.int32)) and not wf.can_cast(wf.int64, wf.int32)
    assert list(wf.__array_namespace_info__().dtypes(kind="complex floating")) == ["complex64", "complex128"]
    assert wf.ones(1).__array_namespace__() is wf


@pytest.mark.parametrize("name", ["tensors.safetensors", "tensors.npz"])
def test_save_and_load_take_paths_and_arrays(tmp_path, name):
    wf.save(tmp_path / name, {"é": np.arange(3), "v": wf.Variable([1.5])})
    assert {key: x.tolist() for key, x in wf.load(tmp_path / name).items()} == {"é": [0, 1, 2], "v": [1.5]}


def test_full_takes_a_traced_value_and_passes_on_its_gradient(device):
    def rows(x):
        return wf.scan(lambda _, t: ((), wf.full((2,), t) * wf.full_like(x, t)), (), wf.arange(3))[1]

    for run in (rows, wf.compile(rows)):
        found = run(wf.ones((2,), dtype=wf.float64, device=device))
        assert (found.dtype, found.device) == (wf.float64, wf.ones((), device=device).device)
        assert found.tolist() == [[0, 0], [1, 1], [4, 4]]
    slope = wf.grad(lambda v: wf.sum(wf.full((3, 2), v)))(wf.ones((2,), device=device))
    assert slope.tolist() == [3, 3]
    with pytest.raises(ValueError, match="fill_value has shape"):
        wf.full((3,), slope)
