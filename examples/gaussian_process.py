"""Fits a Gaussian process to noisy samples of a curve, by the gradient of its marginal likelihood."""

import argparse

import weft as wf
from weft import Tensor, linalg, nn, optim

POINTS, NOISE = 200, 0.1


class GaussianProcess(nn.Module):
    def __init__(self) -> None:
        self.logs = nn.Parameter(wf.zeros(3))  # of the amplitude, the length scale and the noise

    def kernel(self, a: Tensor, b: Tensor) -> Tensor:
        amplitude, scale, _ = wf.exp(self.logs)
        text = "K[i,j] := s^2 * exp(-d^2 / 2) where d = (a[i] - b[j]) / l"
        return wf.formula(text, a=a, b=b, s=amplitude, l=scale)

    def factor(self, x: Tensor) -> Tensor:
        return linalg.cholesky(self.kernel(x, x) + wf.exp(2 * self.logs[2]) * wf.eye(x.shape[0]))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        """Minus the log-likelihood of a point, less a constant."""
        lower = self.factor(x)
        return wf.mean(linalg.solve_triangular(lower, y) ** 2 / 2 + wf.log(linalg.diagonal(lower)))

    def predict(self, x: Tensor, y: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of the curve."""
        lower = self.factor(x)
        shares = linalg.solve_triangular(lower, self.kernel(x, places))
        variance = wf.exp(2 * self.logs[0]) - wf.sum(shares**2, axis=0)
        return linalg.solve_triangular(lower, y) @ shares, wf.sqrt(variance)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits a Gaussian process.")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    wf.set_default_device(args.device)
    wf.set_default_dtype(wf.float64)

    x = wf.random.uniform((POINTS,), low=-2, high=2)
    y = wf.sin(3 * x) + NOISE * wf.random.normal(x.shape)
    process = GaussianProcess()
    adam = optim.Adam(process.parameters(), lr=0.1)
    step = wf.compile(lambda: adam.minimize(process.loss, x, y))
    for _ in range(args.steps):
        step()
    print("amplitude {:.3f}, length scale {:.3f}, noise {:.3f}".format(*wf.exp(process.logs).tolist()))

    places = wf.asarray([0.5, 5.0])
    for place, mean, spread in zip(places, *process.predict(x, y, places), strict=True):
        print(f"at x = {place.item()}: {mean.item():.3f} +- {spread.item():.3f}")


if __name__ == "__main__":
    main()
