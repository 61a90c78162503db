"""Factorisations and Fourier transforms against NumPy, at sizes that reach the libraries."""

import numpy as np
import pytest

import weft as wf
from weft import fft, linalg

TYPES = ["float32", "float64", "complex64", "complex128"]
in_both_modes = pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])


def draw(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0)).astype(dtype)


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def assert_near(actual, expected, dtype):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    tolerance = 2000 * np.finfo(dtype).eps * max(1, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def check_factorisations(shape, dtype, wrap=lambda f: f, device="cpu"):
    x, n = draw(shape, dtype), shape[-1]
    positive = (adjoint(x) @ x / max(shape[-2], 1) + np.eye(n)).astype(dtype)
    general = positive + np.triu(draw(positive.shape, dtype, 1)) / max(n, 1)
    general, b = general[..., ::-1, :].copy(), draw((n, 3), dtype, 2)

    def factorise(x, positive, general, b):
        squares = linalg.cholesky(positive), linalg.solve(general, b), *linalg.slogdet(general)
        values = linalg.eigvalsh(positive), linalg.svdvals(x)
        return *squares, *linalg.eigh(positive), *linalg.qr(x), *linalg.svd(x, full_matrices=False), *values

    results = wrap(factorise)(*(wf.asarray(a, device=device) for a in (x, positive, general, b)))
    lower, solution, sign, size, w, v, q, r, u, s, vh, w_alone, s_alone = (a.numpy() for a in results)
    assert {a.dtype.name for a in (lower, solution, sign, v, q, r, u, vh)} == {dtype}
    identity = np.broadcast_to(np.eye(min(shape[-2:])), (*shape[:-2], *2 * [min(shape[-2:])]))
    for actual, expected in [
        (lower, np.linalg.cholesky(positive)),
        (solution, np.linalg.solve(general, b)),
        ((sign, size), np.linalg.slogdet(general)),
        ((w, w_alone), 2 * [np.linalg.eigvalsh(positive)]),
        (v * w[..., None, :] @ adjoint(v), positive),
        (q @ np.triu(r), x),
        (u * s[..., None, :] @ vh, x),
        ((s, s_alone), 2 * [np.linalg.svd(x, compute_uv=False)]),
        ((adjoint(q) @ q, adjoint(u) @ u, vh @ adjoint(vh)), 3 * [identity]),
    ]:
        assert_near(actual, expected, dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("shape", "wrap"), [((70, 40), wf.compile), ((2, 33, 50), lambda f: f)], ids=["compiled", "eager"]
)
def test_factorisations(shape, wrap, dtype, device):
    check_factorisations(shape, dtype, wrap, device)


@pytest.mark.parametrize("shape", [(1, 1), (200, 3, 2), (0, 3, 3), (3, 0)])
def test_factorisations_of_small_and_empty_matrices(shape, device):
    check_factorisations(shape, "float64", device=device)


def test_the_definitions_need_no_library(run_python, monkeypatch, request):
    monkeypatch.setenv("WEFT_LAPACK", "0")
    run_python(f"""
        import sys
        sys.path.insert(0, {str(request.path.parent)!r})
        from test_linalg import check_factorisations
        check_factorisations((2, 9, 6), "complex128")
        check_factorisations((33, 40), "float32")
    """)


def test_rank_deficient_matrices_have_whole_bases(device):
    x = draw((6, 2), "float64") @ draw((2, 4), "float64")
    for matrix in (x, 0 * x):
        u, s, vh = (a.numpy() for a in linalg.svd(wf.asarray(matrix, device=device)))
        q, r = (a.numpy() for a in linalg.qr(wf.asarray(matrix, device=device), mode="complete"))
        assert_near((u.T @ u, q.T @ q), 2 * [np.eye(6)], "float64")
        assert_near((u[:, :4] * s @ vh, q @ r), 2 * [matrix], "float64")
        assert_near(linalg.pinv(wf.asarray(matrix, device=device)).numpy(), np.linalg.pinv(matrix), "float64")
    assert linalg.matrix_rank(wf.asarray(x, device=device)).item() == 2


def test_a_bad_matrix_spoils_only_its_own_result(device):
    x = wf.asarray([np.eye(20), -np.eye(20), np.full((20, 20), np.nan)], device=device)
    lower = linalg.cholesky(x).numpy()
    assert np.array_equal(lower[0], np.eye(20)) and np.isnan(lower[1:, -1, -1]).all()
    for values in (linalg.eigvalsh(x).numpy(), linalg.svdvals(x).numpy()):
        assert np.allclose(np.abs(values[:2]), 1) and np.isnan(values[2]).all()
    assert not np.isfinite(linalg.inv(wf.ones((3, 3), device=device)).numpy()).any()
    assert linalg.det(wf.ones((3, 3), device=device)).item() == 0


@in_both_modes
def test_vmap_and_scan_over_factorisations(wrap, device):
    a, b = draw((3, 20, 20), "float64") + 9 * np.eye(20), draw((3, 20), "float64", 1)

    def run(a, b):
        mapped = wf.vmap(linalg.solve)(a, b), wf.vmap(linalg.solve, in_axes=(None, 0))(a[0], b)
        return *mapped, wf.scan(lambda c, m: (c, linalg.solve(*m)), 0.0, (a, b))[1]

    each, shared, scanned = (
        x.numpy() for x in wrap(run)(wf.asarray(a, device=device), wf.asarray(b, device=device))
    )
    assert_near((each, scanned), 2 * [np.linalg.solve(a, b[..., None])[..., 0]], "float64")
    assert_near(shared, np.linalg.solve(a[0], b.T).T, "float64")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("rows", "length"),
    [
        (2, 1),
        (2, 2),
        (17, 4),
        (3, 7),
        (18, 45),
        (2, 50),
        (2, 675),
        (1, 64),
        (19, 360),
        (2, 251),
        (3, 1001),
        (9, 4096),
    ],
)
def test_transforms_of_any_length(rows, length, dtype, device):
    x = draw((rows, length), dtype)
    z = x + 1j * draw((rows, length), dtype, 1)

    def transforms(package, x, z):
        return package.fft(z), package.ifft(z), package.rfft(x), package.irfft(z, n=length)

    compiled = wf.compile(lambda x, z: transforms(fft, x, z))
    ours = compiled(wf.asarray(x, device=device), wf.asarray(z, device=device))
    for actual, expected in zip(
        ours, transforms(np.fft, x.astype("float64"), z.astype("complex128")), strict=True
    ):
        assert wf.real(actual).numpy().dtype == dtype
        error = np.abs(actual.numpy() - expected).max()
        assert error <= 50 * np.finfo(dtype).eps * np.abs(expected).max()


def test_vmap_over_a_transform_and_the_frequencies(device):
    x = draw((60, 5), "float64")
    assert_near(
        wf.vmap(fft.rfft, in_axes=1)(wf.asarray(x, device=device)).numpy(), np.fft.rfft(x.T), "float64"
    )
    for name in ("fftfreq", "rfftfreq"):
        assert_near(getattr(fft, name)(9, d=0.5).numpy(), getattr(np.fft, name)(9, 0.5), "float32")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.cholesky(wf.ones((2, 3))), "cholesky.*square"),
        (lambda: linalg.solve(wf.eye(3), wf.ones((2, 2))), "solve"),
        (lambda: linalg.qr(wf.eye(3), mode="r"), "qr.*mode"),
        (lambda: fft.fft(wf.ones(3), norm="none"), "fft.*norm"),
        (lambda: fft.fft(wf.ones(3), n=0), "fft"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
