"""Special functions over their whole range, and the distributions of the draws, against SciPy."""

import numpy as np
import pytest

import weft as wf

special, stats = pytest.importorskip("scipy.special"), pytest.importorskip("scipy.stats")

WIDE = np.concatenate([np.geomspace(1e-20, 1e20, 200), -np.geomspace(0.013, 90.3, 50)])
NEAR_ONE = 1 - np.geomspace(1e-7, 1, 100)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "reference", "points", "floor"),
    [
        ("lgamma", special.gammaln, [*WIDE, 0, -1, 1, 2, np.inf, np.nan], 1),
        ("digamma", special.digamma, [*WIDE, np.inf, np.nan], 1),
        ("erfc", special.erfc, [*np.linspace(-6, 9, 200), np.inf, -np.inf, np.nan], 0),
        ("erfinv", special.erfinv, [*NEAR_ONE, *-NEAR_ONE, 1e-20, 1, -1, 2, np.nan], 0),
    ],
)
def test_accuracy(name, reference, points, floor, dtype, device):
    x = np.array(points, dtype)
    actual, tolerance = getattr(wf, name)(wf.asarray(x, device=device)).numpy(), 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(actual, reference(x.astype("float64")), rtol=tolerance, atol=floor * tolerance)


def test_sinpi_and_cospi_are_exact_at_the_halves(device):
    x = wf.asarray([0, 0.5, 1, -1.5, 2**20 + 1, 1e30], device=device)
    assert wf.sinpi(x).tolist() == [0, 1, 0, 1, 0, 0] and wf.cospi(x).tolist() == [1, 0, -1, 0, -1, 1]


def test_interp_and_median_match_numpy(device):
    rng = np.random.default_rng(0)
    xp, fp = np.sort(rng.normal(size=9)), rng.normal(size=9)
    x = np.append(rng.normal(size=50) * 2, [*xp, np.nan, np.inf])
    for ends in ({}, {"left": -7.0, "right": 8.0}):
        ours = wf.interp(*(wf.asarray(a, device=device) for a in (x, xp, fp)), **ends)
        np.testing.assert_allclose(ours.numpy(), np.interp(x, xp, fp, **ends), atol=1e-14)
    table = x[:60].reshape(3, 4, 5)
    for axis in (None, 1, (0, 2)):
        np.testing.assert_allclose(
            wf.median(wf.asarray(table, device=device), axis=axis).numpy(), np.median(table, axis)
        )


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("gamma", (0.2,)), ("gamma", (1.0,)), ("gamma", (40.0,)), ("beta", (0.5, 3.0)), ("beta", (7.0, 2.0))],
)
def test_continuous_draws_have_their_distribution(name, parameters, device):
    wf.random.seed(0)
    draws = getattr(wf.random, name)(*parameters, shape=(10000,), device=device).numpy()
    assert stats.kstest(draws, getattr(stats, name)(*parameters).cdf).statistic < 0.02


@pytest.mark.parametrize("rate", [0.0, 0.3, 9.0, 11.0, 1e6])
def test_poisson_draws_have_their_distribution(rate, device):
    wf.random.seed(0)
    draws = wf.random.poisson(rate, shape=(10000,), device=device).numpy()
    values, counts = np.unique(draws, return_counts=True)
    assert draws.dtype == np.int64
    assert np.abs(np.cumsum(counts) / draws.size - stats.poisson(rate).cdf(values)).max() < 0.02


@pytest.mark.parametrize("a", [0.5, 4.0])
def test_a_gamma_draw_has_the_gradient_of_its_mean(a):
    wf.random.seed(0)
    assert wf.grad(lambda a: wf.mean(wf.random.gamma(a, shape=(20000,))))(a).item() == pytest.approx(
        1, abs=0.05
    )


def test_a_generator_is_a_stream_of_its_own(device):
    wf.random.seed(3)
    expected = [wf.random.normal((4,), device=device).tolist() for _ in range(2)]
    wf.random.seed(3)
    own = wf.random.Generator(3)
    draw = wf.compile(lambda: own.normal((4,), device=device))
    for wanted in expected:
        np.testing.assert_allclose(
            [draw().tolist(), wf.random.normal((4,), device=device).tolist()], 2 * [wanted], rtol=1e-5
        )
