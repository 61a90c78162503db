"""The forms that kernels take for large arrays, against PyTorch and NumPy in float64."""

import numpy as np
import pytest

import weft as wf
from weft.nn import functional as F

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_cross_entropy_over_a_vocabulary(device, reduction):
    logits = np.random.default_rng(0).normal(size=(5, 1100)).astype(np.float32) * 3
    logits[1, :500] = -np.inf
    labels = np.array([1099, 700, -100, 0, 3])
    exact = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    expected = torch.nn.functional.cross_entropy(exact, torch.tensor(labels), reduction=reduction)
    (expected**2).sum().backward()
    logits[2] = np.nan  # an ignored row counts for nothing

    def loss(x, y):
        return wf.sum(F.cross_entropy(x, y, reduction=reduction) ** 2)

    for run in (wf.value_and_grad(loss, wrt=0), wf.compile(wf.value_and_grad(loss, wrt=0))):
        value, gradient = run(wf.asarray(logits, device=device), wf.asarray(labels, device=device))
        assert value.item() == pytest.approx((expected**2).sum().item(), rel=1e-5)
        np.testing.assert_allclose(gradient.numpy(), exact.grad.numpy(), rtol=1e-4, atol=1e-7)
    with pytest.raises(IndexError):
        loss(wf.asarray(logits, device=device), wf.asarray(labels + 1, device=device)).item()


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_of_any_angle(device, name):
    generator = np.random.default_rng(1)
    angles = generator.normal(size=2**15) * np.repeat(10.0 ** np.arange(-2, 6), 2**12)
    angles[[5, 77, 2**14, -1, -9]] = [0, 3e38, 1e7, np.inf, np.nan]
    angles = angles.astype(np.float32)
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name)(angles.astype(np.float64))
    found = wf.compile(getattr(wf, name))(wf.asarray(angles, device=device)).numpy()
    np.testing.assert_allclose(found, expected, rtol=4e-7)
    assert found[5] == expected[5]
