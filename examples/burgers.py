"""Solves Burgers' equation with a physics-informed network.

    u_t + u u_x = VISCOSITY u_xx,    u(0, x) = -sin(pi x),    u(t, -1) = u(t, 1) = 0

There is no data: the loss is the equation itself, at points that are drawn anew in each step. The
drawing, the second derivatives, the gradient and the update are compiled as one program.
"""

import argparse
import math

import numpy as np

import weft as wf
from weft import Tensor, nn, optim

VISCOSITY = 0.01 / math.pi
POINTS = 512


class Solution(nn.Module):
    """u(t, x), in a form that meets the initial and boundary values whatever the weights."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.network = nn.Sequential(
            *(nn.Linear(2, width), nn.Tanh()),
            *(nn.Linear(width, width), nn.Tanh()),
            *(nn.Linear(width, width), nn.Tanh()),
            nn.Linear(width, 1),
        )

    def forward(self, t: Tensor, x: Tensor) -> Tensor:
        free: Tensor = self.network(wf.stack([t, 4 * x], axis=1))[:, 0]
        return t * (1 - x**2) * free - wf.sin(math.pi * x)


def equation_error(u: Solution) -> Tensor:
    t = wf.random.uniform((POINTS,))
    x = wf.random.uniform((POINTS,), low=-1, high=1)
    # Each value depends on its own point alone, so the sum's gradient holds every derivative.
    slopes = wf.grad(lambda t, x: wf.sum(u(t, x)), wrt=(0, 1))
    u_t, u_x = slopes(t, x)
    u_xx = wf.grad(lambda x: wf.sum(slopes(t, x)[1]))(x)
    return wf.mean(wf.square(u_t + u(t, x) * u_x - VISCOSITY * u_xx))


def exact(t: float, x: Tensor) -> Tensor:
    """The Cole-Hopf solution, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    angle = math.pi * (x.numpy()[:, None] - math.sqrt(4 * VISCOSITY * t) * nodes)
    density = weights * np.exp(-np.cos(angle) / (2 * math.pi * VISCOSITY))
    return wf.asarray(-np.average(np.sin(angle), axis=1, weights=density), dtype=x.dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description="Solves Burgers' equation.")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    u = Solution()
    adam = optim.Adam(u.parameters(), lr=optim.cosine(5e-3, args.steps))
    trainer = wf.Trainer(u, lambda: equation_error(u), adam, device=args.device, clip_grad_norm=1)
    history = trainer.fit(epochs=10, steps=math.ceil(args.steps / 10))
    print(f"loss: {history.loss[0]:.4f} at first, {history.loss[-1]:.4f} at last")

    x = wf.linspace(-1, 1, 200)
    for t in (0.25, 0.5, 1.0):
        error = wf.mean(wf.abs(u(wf.full_like(x, t), x) - exact(t, x)))
        print(f"mean error at t = {t}: {error.item():.4f}")


if __name__ == "__main__":
    main()
