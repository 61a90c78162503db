"""Plain PyTorch modules for the reference workloads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    pairs = zip(widths, widths[1:], strict=False)
    return nn.Sequential(*[layer for pair in pairs for layer in (nn.Linear(*pair), activation())][:-1])


class Sine(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.sin(x)


class Block(nn.Module):
    """A transformer's layer. `attend` takes the queries, keys and values, and the layer's other inputs."""

    def __init__(self, width: int, heads: int, attend: Callable[..., Tensor]) -> None:
        super().__init__()
        self.heads, self.attend = heads, attend
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = mlp(width, 4 * width, width, activation=nn.GELU)

    def forward(self, x: Tensor, *rest: Tensor) -> Any:
        q, k, v = self.qkv(self.first(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        x = x + self.out(self.attend(q, k, v, *rest).transpose(1, 2).flatten(2))
        return x + self.mlp(self.second(x))


class Transformer(nn.Module):
    """Gives a class for each token, or with `pooled`, one for the first token."""

    def __init__(
        self, embed: nn.Module, blocks: list[Block], length: int, classes: int, pooled: bool
    ) -> None:
        super().__init__()
        width = blocks[0].out.in_features
        self.embed, self.blocks, self.pooled = embed, nn.ModuleList(blocks), pooled
        self.positions = nn.Parameter(0.02 * torch.randn(length, width))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, classes, bias=pooled)
        if isinstance(embed, nn.Embedding) and embed.num_embeddings == classes:
            embed.weight = self.head.weight

    def forward(self, x: Tensor, *rest: Tensor) -> Any:
        x = self.embed(x)
        x = x + self.positions[: x.shape[1]]
        for block in self.blocks:
            x = block(x, *rest)
        return self.head(self.norm(x[:, 0] if self.pooled else x))


class Patches(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.token = nn.Conv2d(3, width, 16, 16), nn.Parameter(0.02 * torch.randn(1, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.token.expand(x.shape[0], -1, -1), self.project(x).flatten(2).mT], 1)


class LocalAttention(nn.Module):
    """Causal, in a window, with capped scores and a penalty on distance."""

    def __init__(self, window: int) -> None:
        super().__init__()
        self.window = window
        self.block_mask: Any = None

    def _score(self, score: Tensor, head: Tensor, i: Tensor, j: Tensor) -> Tensor:
        return 30 * torch.tanh(score / 30) - torch.exp2(-1.0 - head) * (i - j)

    def _is_seen(self, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (i - j < self.window)

    def use_flex_attention(self, length: int, device: str) -> None:
        """The peer's way, whose gradient needs a GPU."""
        from torch.nn.attention import flex_attention

        self.flex, is_seen = flex_attention.flex_attention, lambda b, h, i, j: self._is_seen(i, j)
        self.block_mask = flex_attention.create_block_mask(is_seen, None, None, length, length, device)

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Any:
        if self.block_mask is not None:
            return self.flex(q, k, v, lambda s, b, h, i, j: self._score(s, h, i, j), self.block_mask)
        head, j = torch.arange(q.shape[1])[:, None, None], torch.arange(q.shape[2])
        scores = self._score(q @ k.mT * q.shape[-1] ** -0.5, head, j[:, None], j)
        return scores.masked_fill(~self._is_seen(j[:, None], j), -torch.inf).softmax(-1) @ v


class LlamaBlock(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, length: int) -> None:
        super().__init__()
        self.size = width // heads
        self.first, self.second = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.q, self.k, self.v, self.out = (nn.Linear(width, width // n, bias=False) for n in (1, 4, 4, 1))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        angles = torch.arange(length)[:, None] * 1e4 ** -(torch.arange(0, self.size, 2) / self.size)
        self.turns: Tensor
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()]), persistent=False)

    def _rotated(self, x: Tensor) -> Tensor:
        (cos, sin), (a, b) = self.turns[:, : x.shape[2]].unbind(), x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    def forward(self, x: Tensor) -> Any:
        y = self.first(x)
        q, k, v = (
            each(y).unflatten(-1, (-1, self.size)).transpose(1, 2) for each in (self.q, self.k, self.v)
        )
        y = F.scaled_dot_product_attention(
            self._rotated(q), self._rotated(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.out(y.transpose(1, 2).flatten(2))
        y = self.second(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNeXtBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix, self.norm = nn.Conv2d(width, width, 7, padding=3, groups=width), nn.LayerNorm(width)
        self.mlp = mlp(width, 4 * width, width, activation=nn.GELU)
        self.gain = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, x: Tensor) -> Any:
        return x + (self.gain * self.mlp(self.norm(self.mix(x).permute(0, 2, 3, 1)))).permute(0, 3, 1, 2)


def convnext(width: int, depths: tuple[int, ...]) -> nn.Module:
    layers = [nn.Conv2d(3, width, 4, 4), ChannelNorm(width)]
    for stage, depth in enumerate(depths):
        if stage:
            layers += [ChannelNorm(width), nn.Conv2d(width, width := 2 * width, 2, 2)]
        layers += [ConvNeXtBlock(width) for _ in range(depth)]
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(width), nn.Linear(width, 1000)
    )


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        halves = (
            (nn.GroupNorm(8, n), nn.SiLU(), nn.Conv2d(n, outputs, 3, padding=1)) for n in (inputs, outputs)
        )
        self.body = nn.Sequential(*(layer for half in halves for layer in half))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Any:
        return self.shortcut(x) + self.body(x)


class UNet(nn.Module):
    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.before, self.down = Residual(width, width), nn.Conv2d(width, 2 * width, 3, 2, 1)
        self.inner = UNet(2 * width, levels - 1) if levels > 1 else Residual(2 * width, 2 * width)
        self.after = Residual(3 * width, width)

    def forward(self, x: Tensor) -> Any:
        x = self.before(x)
        return self.after(torch.cat([x, F.interpolate(self.inner(self.down(x)), scale_factor=2)], 1))


class Experts(nn.Module):
    """Each row goes to two of eight experts, which drop what exceeds 1.25 times their fair share."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.router = nn.LayerNorm(width), nn.Linear(width, 8)
        self.up = nn.Parameter(torch.randn(8, width, 4 * width) * width**-0.5)
        self.down = nn.Parameter(torch.randn(8, 4 * width, width) * (4 * width) ** -0.5)

    def forward(self, x: Tensor) -> Tensor:
        y, room = self.norm(x), x.shape[0] * 5 // 16
        gates, chosen = (each.flatten() for each in self.router(y).softmax(-1).topk(2))
        is_chosen = chosen == torch.arange(8, device=x.device)[:, None]
        ranks = (is_chosen.cumsum(1) * is_chosen).sum(0) - 1
        fits, seats = (ranks < room)[:, None], chosen * room + ranks.clamp(max=room - 1)
        seated = y.new_zeros(8 * room, y.shape[1]).index_add(0, seats, y.repeat_interleave(2, 0) * fits)
        results = (F.gelu(seated.unflatten(0, (8, -1)) @ self.up) @ self.down).flatten(0, 1)
        return x + (results[seats] * gates[:, None] * fits).unflatten(0, (-1, 2)).sum(1)


class MessagePassing(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.neighbours = (
            nn.ModuleList(nn.Linear(width, width) for _ in range(3)) for _ in range(2)
        )
        self.head = nn.Linear(width, 16)

    def forward(self, x: Tensor, edges: Tensor) -> Any:
        for own, neighbours in zip(self.own, self.neighbours, strict=True):
            x = F.relu(own(x) + 0.1 * neighbours(torch.zeros_like(x).index_add(0, edges[1], x[edges[0]])))
        return self.head(x)
