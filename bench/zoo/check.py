"""Whether an imported model trains as PyTorch's does, at its tiny size and in float32."""

from __future__ import annotations

from collections.abc import Mapping

import torch

import weft as wf
from bench.zoo.model import Model, Scale

STEPS = 10
TOLERANCE = 1e-3


def differences(model: Model, device: str = "cpu") -> dict[str, float]:
    """The greatest relative difference of the losses in each mode, and that of the weights' whole change.

    The steps take turns between two sizes of batch. SGD shows a gradient's scale, which Adam hides.
    """
    module = model.make(Scale(True))
    batches = [model.data(Scale(True, is_second)) for is_second in (False, True)]
    imported = wf.from_torch(module, *batches[0])
    start = {name: value.clone() for name, value in module.state_dict().items()}
    theirs = torch.optim.SGD(module.parameters(), lr=0.003)
    trainer = wf.Trainer(imported, imported, wf.optim.SGD(imported.parameters(), lr=0.003), device)
    found = {}
    for mode in ("train", "eval"):
        module.train(mode == "train")
        imported.train(mode == "train")
        gaps = []
        for step in range(STEPS):
            theirs.zero_grad()
            loss = module(*batches[step % 2])
            loss.backward()
            theirs.step()
            gaps.append(trainer.step(*batches[step % 2]).item() / loss.detach() - 1)
        found[mode] = torch.stack(gaps).abs().max().item()
    ours, end = imported.state_dict(), module.state_dict()
    assert list(ours) == list(end)
    names = [name for name, value in end.items() if value.is_floating_point()]
    error = torch.cat([(torch.from_numpy(ours[name].numpy()) - end[name]).flatten() for name in names])
    change = torch.cat([(end[name] - start[name]).flatten() for name in names])
    return found | {"weights": (error.norm() / change.norm()).item()}


def follows(found: dict[str, float]) -> bool:
    return found["train"] < TOLERANCE and found["eval"] < TOLERANCE and found["weights"] < 20 * TOLERANCE


def check(models: Mapping[str, Model], device: str) -> bool:
    """Prints each model's differences, and says whether all follow."""
    verdicts = []
    for name, model in models.items():
        found = differences(model, device)
        verdicts.append(follows(found))
        figures = ", ".join(f"{key} {value:.1e}" for key, value in found.items())
        print(f"{name} {'follows' if verdicts[-1] else 'DIFFERS'}: {figures}", flush=True)
    return all(verdicts)
