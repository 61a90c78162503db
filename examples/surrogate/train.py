"""Trains a network to stand in for the equations of two coupled pendulums, and writes it as ONNX.

The programs beside this one call it at every step of a simulation.
"""

import argparse

import weft as wf
from weft import Tensor, nn, optim


def rates(state: Tensor) -> Tensor:
    """A state is both angles, and then both angular velocities."""
    angles, velocities = state[:, :2], state[:, 2:]
    spring = 0.5 * (angles[:, ::-1] - angles)
    return wf.concat([velocities, spring - wf.sin(angles) - 0.1 * velocities], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", default="surrogate.onnx")
    parser.add_argument("--steps", type=int, default=3000)
    args = parser.parse_args()

    model = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4))

    def loss(state: Tensor) -> Tensor:
        return nn.functional.mse_loss(model(state), rates(state))

    adam = optim.Adam(model.parameters(), lr=lambda step: 0.01 * (1 - step / args.steps))
    trainer = wf.Trainer(model, loss, adam, "cpu")
    for _ in range(args.steps):
        error = trainer.step(wf.random.uniform((128, 4), low=-1.2, high=1.2))
    print(f"mean squared error {error.item():.1e}")
    wf.export(
        model, args.out, wf.zeros((1, 4)), varying={0: 0}, input_names=["state"], output_names=["rates"]
    )


if __name__ == "__main__":
    main()
