"""Learns to balance a pole on a cart with proximal policy optimisation.

The simulation is plain NumPy. Acting and learning are two compiled functions that share the weights.
"""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

import weft as wf
from weft import Tensor, nn, optim
from weft.nn import functional as F

CARTS, HORIZON, LONGEST = 16, 128, 500
DISCOUNT, SMOOTHING, CLIP = 0.99, 0.95, 0.2


class CartPoles:
    """Each row of `state` holds a cart's position and speed, and its pole's angle and spin."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.state = self.fresh(CARTS)
        self.age = np.zeros(CARTS, int)
        self.lifetimes: list[int] = []

    def fresh(self, count: int) -> NDArray[np.float32]:
        return self.rng.uniform(-0.05, 0.05, (count, 4)).astype(np.float32)

    def step(self, rightwards: NDArray[Any]) -> NDArray[np.bool_]:
        """Pushes each cart for 20 ms. Tells which episodes ended, and starts those again."""
        _, speed, angle, spin = self.state.T
        sin, cos = np.sin(angle), np.cos(angle)
        push = (np.where(rightwards, 10, -10) + 0.05 * spin**2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (2 / 3 - cos**2 / 22)
        self.state += 0.02 * np.stack([speed, push - turn * cos / 22, spin, turn], axis=1)
        self.age += 1
        ended: NDArray[np.bool_] = (abs(self.state[:, 0]) > 2.4) | (abs(self.state[:, 2]) > 0.21)
        ended |= self.age == LONGEST
        self.lifetimes += self.age[ended].tolist()
        self.state[ended], self.age[ended] = self.fresh(ended.sum()), 0
        return ended


def network(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))


class Agent(nn.Module):
    def __init__(self) -> None:
        self.actor, self.critic = network(2), network(1)

    def act(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """An action for each state, the negative logarithm of its chance, and the state's value."""
        logits = self.actor(states)
        actions = wf.random.categorical(logits)
        return actions, F.cross_entropy(logits, actions, reduction="none"), self.critic(states)[:, 0]

    def loss(
        self, states: Tensor, actions: Tensor, surprise: Tensor, gains: Tensor, returns: Tensor
    ) -> Tensor:
        ratio = wf.exp(surprise - F.cross_entropy(self.actor(states), actions, reduction="none"))
        gains = (gains - wf.mean(gains)) / (wf.std(gains) + 1e-8)
        objective = wf.minimum(ratio * gains, wf.clip(ratio, 1 - CLIP, 1 + CLIP) * gains)
        return F.mse_loss(self.critic(states)[:, 0], returns) - wf.mean(objective)


def advantages(values: NDArray[Any], ended: NDArray[Any]) -> NDArray[Any]:
    """By how much each step did better than the critic expected. `values` has one step more than `ended`."""
    gains = np.zeros_like(values)
    for t in reversed(range(HORIZON)):
        future = DISCOUNT * ~ended[t] * (values[t + 1] + SMOOTHING * gains[t + 1])
        gains[t] = (1 - DISCOUNT) + future - values[t]  # this reward keeps every value below 1
    return gains[:-1]


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains an agent to balance a pole.")
    parser.add_argument("--steps", type=int, default=40, help="rounds of playing and learning")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    wf.set_default_device(args.device)

    world, agent = CartPoles(), Agent()
    act = wf.compile(agent.act)
    adam = optim.Adam(agent.parameters(), lr=optim.cosine(3e-3, 32 * args.steps))
    trainer = wf.Trainer(agent, agent.loss, adam, args.device, clip_grad_norm=0.5)

    for step in range(args.steps):
        rows = []
        for _ in range(HORIZON):
            state = world.state.copy()
            action, surprise, value = (part.numpy() for part in act(state))
            rows.append((state, action, surprise, value, world.step(action)))
        states, actions, surprises, values, ended = map(np.stack, zip(*rows, strict=True))
        gains = advantages(np.vstack([values, act(world.state)[2].numpy()]), ended)
        played = [np.concatenate(part) for part in (states, actions, surprises, gains, gains + values)]
        trainer.fit(wf.data.Loader(played, batch_size=256, shuffle=True), epochs=4, progress=False)
        if step % 5 == 0 or step == args.steps - 1:
            print(f"round {step}: the pole stays up for {np.mean(world.lifetimes[-CARTS:]):.1f} steps")


if __name__ == "__main__":
    main()
