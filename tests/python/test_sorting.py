"""Sorts, sets, top_k and associative_scan against NumPy and plain loops."""

import math

import numpy as np
import pytest

import weft as wf


def hard_keys(dtype, n):
    """Many ties, neighbours that differ in their last bit, and the ends of the type's range."""
    rng = np.random.default_rng(n)
    if np.issubdtype(dtype, np.floating):
        special = [0.0, -0.0, math.nan, -math.nan, math.inf, -math.inf]
        close = 1 + np.finfo(dtype).eps * np.arange(40)
        return rng.choice(
            np.concatenate([special * 8, close, -close, rng.normal(size=n)]).astype(dtype), (2, n)
        )
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, n, dtype, endpoint=True)
    return rng.choice(
        np.concatenate([values, values ^ 1, np.array([limits.min, limits.max, 0], dtype)]), (2, n)
    )


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, kind="stable")
    return (x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable"))[..., ::-1]


TYPES = [np.float16, np.float32, np.float64, np.uint8, np.int32, np.int64]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_are_stable_to_the_bit(dtype, descending):
    for n in (2, 5, 17, 256, 3001):
        x = hard_keys(dtype, n)
        order = stable_order(x, descending)
        assert (wf.argsort(x, descending=descending).numpy() == order).all()
        assert (
            wf.sort(x, descending=descending).numpy().tobytes() == np.take_along_axis(x, order, 1).tobytes()
        )


@pytest.mark.parametrize("dtype", TYPES)
def test_many_short_rows_of_every_length_are_sorted(dtype):
    keys = hard_keys(dtype, 3000).ravel()
    for n in (*range(2, 40), 63, 100, 129, 255, 256):
        x = keys[: 19 * n].reshape(19, n)
        order = stable_order(x, n % 2 == 1)
        assert (wf.argsort(x, descending=n % 2 == 1).numpy() == order).all()
        assert (
            wf.sort(x, descending=n % 2 == 1).numpy().tobytes() == np.take_along_axis(x, order, 1).tobytes()
        )


@pytest.mark.parametrize("dtype", TYPES)
def test_sets_are_numpys(dtype):
    x = hard_keys(dtype, 500)
    expected = np.unique(x, return_index=True, return_inverse=True, return_counts=True, equal_nan=False)
    for ours, theirs in zip(wf.unique_all(x), expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs)
    np.testing.assert_array_equal(wf.unique_values(x).numpy(), expected[0])
    np.testing.assert_array_equal(wf.unique_inverse(x).inverse_indices.numpy(), expected[2])
    np.testing.assert_array_equal(wf.unique_counts(x).counts.numpy(), expected[3])


@pytest.mark.parametrize("dtype", TYPES)
def test_top_k_is_the_start_of_a_stable_sort(dtype):
    for n, k in [(1, 1), (9, 0), (9, 9), (700, 1), (512, 2), (1003, 5), (5000, 50)]:
        for x in (hard_keys(dtype, n), np.full((2, n), -math.inf if dtype == np.float32 else 0, dtype)):
            order = stable_order(x, True)[:, :k]
            values, positions = wf.top_k(x, k)
            np.testing.assert_array_equal(positions.numpy(), order)
            np.testing.assert_array_equal(values.numpy(), np.take_along_axis(x, order, 1))


def test_top_k_takes_any_axis_and_is_mapped():
    x = np.random.default_rng(0).normal(size=(2, 300, 3))
    expected = np.argsort(-x, 1)[:, :4]
    np.testing.assert_array_equal(wf.top_k(x, 4, axis=1).positions.numpy(), expected)
    mapped = wf.compile(wf.vmap(lambda one: (wf.top_k(one, 4, axis=0), wf.sort(one, axis=0))))
    top, ordered = mapped(wf.asarray(x))
    np.testing.assert_array_equal(top.positions.numpy(), expected)
    np.testing.assert_array_equal(ordered.numpy(), np.sort(x, 1))


def test_a_mapped_or_compiled_sort_has_a_gradient():
    x = wf.asarray([[3.0, 1.0, 2.0]])
    compiled = wf.compile(wf.vmap(wf.sort))
    compiled(x)
    assert wf.grad(lambda v: wf.sum(compiled(v) * wf.arange(3)))(x).tolist() == [[2, 0, 1]]


def compose(first, second):
    return {
        "scale": first["scale"] * second["scale"],
        "shift": second["scale"] * first["shift"] + second["shift"],
    }


@pytest.mark.parametrize("reverse", [False, True])
def test_associative_scan_solves_a_linear_recurrence_of_any_length(reverse):
    for n in (0, 1, 2, 3, 6, 37):
        scale, shift = np.random.default_rng(n).normal(size=(2, 3, n))
        expected, state = np.empty((3, n)), 0
        for i in reversed(range(n)) if reverse else range(n):
            expected[:, i] = state = scale[:, i] * state + shift[:, i]

        def solve(scale, shift):
            return wf.associative_scan(compose, {"scale": scale, "shift": shift}, -1, reverse)["shift"]

        for run in (solve, wf.compile(solve), wf.vmap(solve)):
            np.testing.assert_allclose(run(wf.asarray(scale), wf.asarray(shift)).numpy(), expected)


def test_associative_scan_names_a_result_of_another_structure():
    with pytest.raises((TypeError, ValueError), match="associative_scan: the function's result"):
        wf.associative_scan(lambda a, b: a[0] + b[0], (wf.ones((4,)), wf.ones((4,))))
