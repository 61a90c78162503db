"""Learns the vector field of a damped pendulum from where its trajectories end, through an adaptive solver.

The solver is a `while_loop`, so it compiles into the training step. Under `vmap` each trajectory picks its
own steps, and the gradient goes back through just those.
"""

import argparse
from collections.abc import Callable

import weft as wf
from weft import Tensor, nn, optim
from weft.nn import functional as F

# Dormand and Prince's method: each stage's weights, and those of the estimate of its error.
STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)

State = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]


def solve(
    field: Callable[[Tensor], Tensor], start: Tensor, end: float, tolerance: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """y(end) for y' = field(y), and the number of steps that were tried."""

    def attempt(state: State) -> State:
        t, y, slope, dt, steps = state
        dt = wf.minimum(dt, end - t)
        slopes = [slope]
        for weights in STAGES:
            following = y + dt * sum(w * k for w, k in zip(weights, slopes, strict=True))
            slopes.append(field(following))
        error = dt * sum(w * k for w, k in zip(ERROR, slopes, strict=True)) / (tolerance * (1 + wf.abs(y)))
        size = wf.stop_gradient(wf.max(wf.abs(error)))
        accepted = size <= 1
        return (
            wf.where(accepted, t + dt, t),
            wf.where(accepted, following, y),
            wf.where(accepted, slopes[-1], slope),
            dt * wf.clip(0.9 * size**-0.2, 0.2, 5.0),
            steps + 1,
        )

    first = (0.0, start, field(start), 0.1, 0)
    _, last, _, _, steps = wf.while_loop(lambda state: state[0] < end, attempt, first, max_steps=1000)
    return last, steps


def pendulum(y: Tensor) -> Tensor:
    return wf.stack([y[1], -wf.sin(y[0]) - 0.2 * y[1]])


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a neural ODE through an adaptive solver.")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    starts = wf.random.uniform((512, 2), low=-2, high=2)
    ends = wf.vmap(lambda y: solve(pendulum, y, 1.5)[0])(starts)
    field = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))

    def loss(starts: Tensor, ends: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        found, steps = wf.vmap(lambda y: solve(field, y, 1.5))(starts)
        return F.mse_loss(found, ends), {"steps": wf.astype(steps, wf.float32)}

    adam = optim.Adam(field.parameters(), lr=optim.cosine(2e-2, args.steps))
    trainer = wf.Trainer(field, loss, adam, args.device)
    batches = wf.data.Loader((starts, ends), batch_size=32, shuffle=True)
    before = trainer.evaluate(batches)
    trainer.fit(batches, steps=args.steps)
    for when, result in (("before", before), ("after", trainer.evaluate(batches))):
        print(f"{when} training: loss {result['loss']:.5f}, with {result['steps']:.1f} steps of the solver")


if __name__ == "__main__":
    main()
