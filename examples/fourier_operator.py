"""A Fourier neural operator learns to advance Burgers' equation on a ring.

Its weights belong to frequencies and not to points, so it also runs on a finer grid than it was trained on.
"""

import argparse
import math

import weft as wf
from weft import Tensor, fft, nn, optim
from weft.nn import functional as F

WIDTH, MODES, VISCOSITY = 16, 12, 0.1


class FourierLayer(nn.Module):
    """Mixes the channels of (N, L, C) at each point, and at each of the lowest frequencies."""

    def __init__(self) -> None:
        self.weight = nn.Parameter(wf.random.normal((MODES, WIDTH, WIDTH), dtype=wf.complex64) / WIDTH)
        self.local = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = fft.rfft(x, axis=1)[:, :MODES]
        mixed = wf.formula("y[n,m,o] := x[n,m,c] * w[m,c,o]", x=spectrum, w=self.weight)
        return F.gelu(fft.irfft(mixed, n=x.shape[1], axis=1) + self.local(x))


def samples(count: int, points: int) -> tuple[Tensor, Tensor]:
    """Smooth random waves, and what they are at time 0.5, from the Cole-Hopf transform."""
    waves = wf.random.normal((count, 5), dtype=wf.complex128) * wf.asarray([0, 0.3, 0.15, 0.05, 0.02])
    k = wf.arange(points // 2 + 1)

    def slope(spectrum: Tensor) -> Tensor:
        return fft.irfft(1j * k[: spectrum.shape[1]] * spectrum, n=points, norm="forward")

    heat = wf.exp(-fft.irfft(waves, n=points, norm="forward") / (2 * VISCOSITY))
    later = fft.rfft(heat, norm="forward") * wf.exp(-VISCOSITY * 0.5 * wf.astype(k, wf.float64) ** 2)
    end = -2 * VISCOSITY * slope(later) / fft.irfft(later, n=points, norm="forward")
    return wf.astype(slope(waves), wf.float32)[..., None], wf.astype(end, wf.float32)[..., None]


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a Fourier neural operator.")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    wf.set_default_device(args.device)

    model = nn.Sequential(nn.Linear(1, WIDTH), FourierLayer(), FourierLayer(), nn.Linear(WIDTH, 1))
    adam = optim.Adam(model.parameters(), lr=optim.cosine(0.02, args.steps))
    step = wf.compile(lambda: adam.minimize(lambda x, y: F.mse_loss(model(x), y), *samples(32, 64)))
    for _ in range(args.steps):
        step()

    for points in (64, 256):
        start, end = samples(64, points)
        error, unchanged = (math.sqrt(F.mse_loss(guess, end).item()) for guess in (model(start), start))
        print(f"on {points} points: error {error:.4f}, against {unchanged:.4f} for no change")


if __name__ == "__main__":
    main()
