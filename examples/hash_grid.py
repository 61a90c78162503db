"""Fits an image with a multiresolution hash encoding and a small MLP (Müller and others, 2022).

The encoding is plain indexing, so its gradient is a sum by index, and all of it compiles into the step.
"""

import argparse
import math

import weft as wf
from weft import Tensor, nn, optim
from weft.nn import functional as F

PRIME = 2_654_435_761


class HashGrid(nn.Module):
    """Features of points in the unit square: at each level, those of its cell's corners, interpolated."""

    def __init__(self, levels: int = 16, rows: int = 2**19, coarsest: int = 16, finest: int = 2048) -> None:
        super().__init__()
        self.rows = rows
        self.table = nn.Parameter(wf.random.uniform((levels * rows, 2), low=-1e-4, high=1e-4))
        self.sides = wf.floor(coarsest * (finest / coarsest) ** wf.linspace(0, 1, levels))

    def forward(self, points: Tensor) -> Tensor:
        level, corner = wf.arange(len(self.sides))[:, None], wf.arange(4)
        x, y = (points[:, axis, None, None] * self.sides[:, None] for axis in (0, 1))
        column, row = wf.floor(x) + corner % 2, wf.floor(y) + corner // 2
        hashed = wf.astype(column, wf.int64) ^ wf.astype(row, wf.int64) * PRIME
        weights = (1 - wf.abs(x - column)) * (1 - wf.abs(y - row))
        features = self.table[level * self.rows + hashed % self.rows]
        return wf.sum(weights[..., None] * features, axis=2).reshape(len(points), -1)


def network(levels: int = 16, rows: int = 2**19, finest: int = 2048) -> nn.Sequential:
    grid = HashGrid(levels, rows, finest=finest)
    return nn.Sequential(
        grid, nn.Linear(2 * levels, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3)
    )


def image(points: Tensor) -> Tensor:
    """Rings that get finer towards the far corner, in another phase for each colour."""
    return 0.5 + 0.5 * wf.sin(100 * wf.sum(points**2, axis=1, keepdims=True) + wf.arange(3))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits an image with a hash-grid encoding.")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=2**14)
    parser.add_argument("--rows", type=int, default=2**16, help="of each level's table")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    model = network(rows=args.rows, finest=512)
    adam = optim.Adam(model.parameters(), lr=optim.cosine(1e-2, args.steps), eps=1e-15)
    trainer = wf.Trainer(model, lambda points: F.mse_loss(model(points), image(points)), adam, args.device)
    points = wf.random.uniform((64 * args.batch_size, 2))
    held_out = wf.data.Loader((wf.random.uniform((4096, 2)),), batch_size=4096)
    before = trainer.evaluate(held_out)["loss"]
    trainer.fit(wf.data.Loader((points,), batch_size=args.batch_size, shuffle=True), steps=args.steps)
    after = trainer.evaluate(held_out)["loss"]
    print(f"PSNR: {-10 * math.log10(before):.1f} dB before training, {-10 * math.log10(after):.1f} dB after")


if __name__ == "__main__":
    main()
