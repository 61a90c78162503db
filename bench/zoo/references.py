"""The reference workloads: one for each kind of work that a GPU is asked to train."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bench.zoo import networks
from bench.zoo.model import Model, Scale, classify, graph, images, padding_mask, regress
from bench.zoo.networks import Block, Transformer, mlp

_causal = partial(F.scaled_dot_product_attention, is_causal=True)


def _language(
    vocabulary: int, layers: int, width: int, heads: int, length: int, attend: Callable[..., Tensor]
) -> nn.Module:
    blocks = [Block(width, heads, attend) for _ in range(layers)]
    return Transformer(nn.Embedding(vocabulary, width), blocks, length, vocabulary, pooled=False)


def _text(s: Scale, vocabulary: int, rows: int, length: int) -> tuple[Tensor, ...]:
    return tuple(torch.randint(s(vocabulary, 64), (s(rows, 2, 3), s(length, 16, 11))) for _ in range(2))


def _llama(s: Scale) -> nn.Module:
    vocabulary, width = s(32_000, 64), s(1024, 32)
    blocks = (networks.LlamaBlock(width, s(16, 4), s(2816, 48), 2048) for _ in range(s(8, 1)))
    head = nn.Linear(width, vocabulary, bias=False)
    return nn.Sequential(nn.Embedding(vocabulary, width), *blocks, nn.RMSNorm(width, 1e-5), head)


def _vit(s: Scale) -> nn.Module:
    blocks = [Block(s(384, 24), 6, F.scaled_dot_product_attention) for _ in range(s(12, 1))]
    return Transformer(networks.Patches(s(384, 24)), blocks, 197, 1000, pooled=True)


def _bert(s: Scale) -> nn.Module:
    def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, mask[:, None, None].bool(), dropout_p=s(0.1, 0.0))

    blocks = [Block(s(768, 24), s(12, 2), attend) for _ in range(s(6, 1))]
    return Transformer(nn.Embedding(30_528, s(768, 24)), blocks, 512, 16, pooled=False)


def _padded_text(s: Scale) -> tuple[Tensor, ...]:
    ids, labels = _text(s, 30_528, 32, 512)
    return ids, padding_mask(*ids.shape), labels % 16


def _unet(s: Scale) -> nn.Module:
    width = s(64, 8)
    return nn.Sequential(
        nn.Conv2d(3, width, 3, 1, 1), networks.UNet(width, s(3, 1)), nn.Conv2d(width, 3, 3, 1, 1)
    )


def _pairs(rows: int, inputs: int, outputs: int) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, inputs), torch.randn(rows, outputs)


def _zipf(s: Scale) -> tuple[Tensor, Tensor]:
    """The k-th row is looked up with a probability of about 1 / k."""
    count = s(2**17, 50, 70)
    return (s(10**6, 100) ** torch.rand(count, dtype=torch.float64)).long() - 1, torch.randn(count, 1)


REFERENCES = {
    "ref-gpt2": Model(
        "GPT-2, 124M, 16 × 1,024 tokens",
        lambda s: _language(s(50_304, 64), s(12, 1), s(768, 24), s(12, 2), 1024, _causal),
        lambda s: _text(s, 50_304, 16, 1024),
        classify,
        gib=12,
        effort=6,
    ),
    "ref-llama": Model(
        "Llama-like, 8 layers of 1,024, grouped queries, 8 × 2,048 tokens",
        _llama,
        lambda s: _text(s, 32_000, 8, 2048),
        classify,
        gib=9,
        effort=5,
    ),
    "ref-vit": Model(
        "ViT-S, 128 × 197 tokens",
        _vit,
        lambda s: images(s(128, 2, 3), s(224, 32, 48)),
        classify,
        gib=5,
        effort=4,
    ),
    "ref-bert": Model(
        "BERT, 6 layers, padding masks and attention dropout, 32 × 512 tokens",
        _bert,
        _padded_text,
        classify,
        gib=5,
        effort=3,
    ),
    "ref-attention": Model(
        "capped, penalised, windowed attention, 4 layers of 512, 2 × 4,096 tokens, against FlexAttention",
        lambda s: _language(256, s(4, 1), s(512, 16), s(8, 2), 4096, networks.LocalAttention(s(1024, 5))),
        lambda s: _text(s, 256, 2, 4096),
        classify,
        gib=11,
        effort=5,
    ),
    "ref-convnext": Model(
        "ConvNeXt with blocks (2, 2, 6, 2), 32 images of 224",
        lambda s: networks.convnext(s(96, 8), s((2, 2, 6, 2), (1, 1))),
        lambda s: images(s(32, 2, 3), s(224, 32, 40)),
        classify,
        effort=3,
    ),
    "ref-unet": Model(
        "U-Net with group norms, widths 64 to 512, 48 images of 64",
        _unet,
        lambda s: tuple(images(s(48, 2, 3), s(64, 8, 12))[0] for _ in range(2)),
        regress,
        effort=3,
    ),
    "ref-experts": Model(
        "2 layers of 8 experts of width 512, 2 for each of 8,192 tokens",
        lambda s: nn.Sequential(*(networks.Experts(s(512, 8)) for _ in range(2))),
        lambda s: _pairs(s(8192, 32, 48), s(512, 8), s(512, 8)),
        regress,
    ),
    "ref-graph": Model(
        "graph network, 3 layers of 128, 100,000 nodes, a million edges, float32",
        lambda s: networks.MessagePassing(s(128, 8)),
        lambda s: graph(s(10**5, 20, 31), s(10**6, 60, 77), s(128, 8)),
        classify,
        "float32",
    ),
    "ref-embedding": Model(
        "embedding of a million rows of 64, 2^17 lookups by Zipf's law, float32",
        lambda s: nn.Sequential(nn.Embedding(s(10**6, 100), s(64, 8)), nn.Linear(s(64, 8), 1)),
        _zipf,
        regress,
        "float32",
    ),
    "ref-mlp64": Model(
        "MLP with 4 hidden layers of 64, batch 2^18",
        lambda s: mlp(32, 64, 64, 64, 64, 4),
        lambda s: _pairs(s(2**18, 32, 48), 32, 4),
        regress,
    ),
    "ref-siren": Model(
        "SIREN with 4 hidden layers of 128, batch 2^16, float32",
        lambda s: mlp(2, 128, 128, 128, 128, 3, activation=networks.Sine),
        lambda s: _pairs(s(2**16, 32, 48), 2, 3),
        regress,
        "float32",
    ),
    "ref-mlp512": Model(
        "MLP with 3 hidden layers of 512, batch 1,024, float32",
        lambda s: mlp(784, 512, 512, 512, 10),
        lambda s: (torch.randn(s(1024, 8, 12), 784), torch.randint(10, (s(1024, 8, 12),))),
        classify,
        "float32",
    ),
    "ref-small": Model(
        "transformer, 2 layers of 64, 32 × 24 tokens, float32",
        lambda s: _language(64, 2, 64, 4, 24, _causal),
        lambda s: _text(s, 64, 32, 24),
        classify,
        "float32",
    ),
}
