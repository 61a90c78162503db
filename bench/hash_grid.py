"""Races the hash-grid example against torch.compile in a CUDA graph: python -m bench.hash_grid"""

from __future__ import annotations

from functools import partial

import torch
import torch._inductor.config

import weft as wf
from bench.dynamic import report, steady, wait_for_weft
from bench.zoo.worker import RATE, TorchCompile
from examples import hash_grid
from weft.nn import functional as F

POINTS = 2**18


class Twin(torch.nn.Module):
    """The example's network and loss in PyTorch, from the same weights."""

    def __init__(self, own: wf.nn.Sequential) -> None:
        super().__init__()
        self.rows = own[0].rows
        self.register_buffer("sides", torch.tensor(own[0].sides.numpy()))
        self.weights = torch.nn.ParameterList(torch.tensor(x.numpy()) for x in own.parameters())

    def forward(self, points: torch.Tensor, colours: torch.Tensor) -> torch.Tensor:
        table, *layers = self.weights
        starts = torch.arange(len(self.sides), device=points.device) * self.rows
        x, y = (points[:, axis, None] * self.sides for axis in (0, 1))
        h = torch.zeros((), device=points.device)
        # With the corners on an axis of their own, PyTorch 2.11 crashes in Triton.
        for corner in range(4):
            column, row = x.floor() + corner % 2, y.floor() + corner // 2
            hashed = column.long() ^ row.long() * hash_grid.PRIME
            weights = (1 - (x - column).abs()) * (1 - (y - row).abs())
            h = h + weights[..., None] * table[starts + (hashed & self.rows - 1)]
        h = h.flatten(1)
        for at in range(0, len(layers), 2):
            h = torch.nn.functional.linear(h.relu() if at else h, layers[at], layers[at + 1])
        return torch.nn.functional.mse_loss(h.float(), colours)


def main() -> None:
    torch._inductor.config.compile_threads = 1  # Triton crashes on this network in a pool of processes
    points = wf.random.uniform((POINTS, 2))
    batch = points, hash_grid.image(points)
    first = hash_grid.network()
    theirs = tuple(torch.tensor(x.numpy()) for x in batch)
    peer = TorchCompile("bfloat16", Twin(first), theirs, "cuda")
    expected = [peer.step().item() for _ in range(10)][-1]
    peer.settle()
    peer_us = steady(peer.step, peer.wait)
    for mode in ("default", "fast"):
        model = hash_grid.network()
        model.load_state_dict(first.state_dict())
        adamw = wf.optim.AdamW(model.parameters(), RATE)
        trainer = wf.Trainer(model, lambda x, y, net=model: F.mse_loss(net(x), y), adamw, "cuda", "bfloat16")
        ours = [x.to("cuda") for x in batch]
        with wf.math_mode(mode):
            found = [trainer.step(*ours).item() for _ in range(10)][-1]
            own_us = steady(partial(trainer.step, *ours), wait_for_weft)
        report(
            f"{mode}: loss {found:.4f}, the peer's {expected:.4f}",
            own_us,
            "torch-compile",
            peer_us,
        )


if __name__ == "__main__":
    main()
