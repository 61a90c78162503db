"""Models of transformers, timm and PyTorch Geometric, built from their configurations, without dropout.

A real size has the published widths and few layers, which spares compiling. Its vocabulary shrinks
with them, which keeps the mix of kernels.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bench.zoo.model import Model, Scale, classify, graph, images, padding_mask

VOCABULARY = 8192, 96


def transformer(kind: str, head: str, **options: Any) -> nn.Module:
    transformers = importlib.import_module("transformers")
    config = transformers.AutoConfig.for_model(kind, **options)
    for part in (config, *(getattr(config, name) for name in config.sub_configs)):
        for name, value in part.to_dict().items():
            if "drop" in name and isinstance(value, float):
                setattr(part, name, 0.0)
    return getattr(transformers, f"AutoModel{head}").from_config(config).train()


def _stack(s: Scale) -> dict[str, int]:
    return {
        "hidden_size": s(768, 32),
        "num_attention_heads": s(12, 4),
        "num_hidden_layers": 2,
        "intermediate_size": s(3072, 48),
    }


def language(kind: str, head: str, s: Scale, **options: Any) -> nn.Module:
    tokens = {"vocab_size": s(*VOCABULARY), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return transformer(kind, head, **tokens | _stack(s) | options)


def _tokens(s: Scale, rows: int, length: int) -> Tensor:
    return torch.randint(3, s(*VOCABULARY), (s(rows, 3, 4), s(length, 12, 17)))


def _masked_tokens(s: Scale) -> tuple[Tensor, ...]:
    ids = _tokens(s, 32, 256)
    mask = padding_mask(*ids.shape)
    return ids, mask, torch.where(mask.bool() & (torch.rand(ids.shape) < 0.5), ids, -100)


def _labelled(model: Any, ids: Tensor, mask: Tensor, labels: Tensor) -> Any:
    return model(input_ids=ids, attention_mask=mask, labels=labels).loss


def encoder(kind: str, options: Callable[[Scale], dict[str, Any]] = lambda s: {}) -> Model:
    about = f"transformers' {kind}: 2 layers of 768, masked tokens, 32 × 256 with padding"
    return Model(about, lambda s: language(kind, "ForMaskedLM", s, **options(s)), _masked_tokens, _labelled)


def decoder(kind: str, options: Callable[[Scale], dict[str, Any]] = lambda s: {}) -> Model:
    return Model(
        f"transformers' {kind}: 2 layers of 768, next tokens, 8 × 1,024",
        lambda s: language(kind, "ForCausalLM", s, use_cache=False, **options(s)),
        lambda s: (_tokens(s, 8, 1024),),
        lambda model, ids: model(input_ids=ids, labels=ids).loss,
    )


def _grouped(s: Scale) -> dict[str, Any]:
    return {"num_key_value_heads": s(4, 2), "head_dim": s(64, 8), "intermediate_size": s(2048, 48)}


def _two_stacks(s: Scale) -> dict[str, Any]:
    sizes = {"layers": 2, "attention_heads": s(8, 4), "ffn_dim": s(2048, 48)}
    each = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    return each | tokens | {"d_model": s(512, 32), "vocab_size": s(*VOCABULARY), "use_cache": False}


def _t5(s: Scale) -> nn.Module:
    sizes = {
        "d_model": s(512, 32),
        "d_kv": s(64, 8),
        "d_ff": s(2048, 48),
        "num_heads": s(8, 4),
        "num_layers": 2,
    }
    return transformer(
        "t5", "ForSeq2SeqLM", **sizes, vocab_size=s(*VOCABULARY), decoder_start_token_id=0, use_cache=False
    )


def _translations(s: Scale) -> tuple[Tensor, ...]:
    ids, mask, _ = _masked_tokens(s)
    return ids, mask, _tokens(s, 32, 256)[:, : s(128, 7, 9)].contiguous()


def _clip(s: Scale) -> nn.Module:
    text = _stack(s) | {"vocab_size": s(*VOCABULARY), "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    vision = _stack(s) | {"image_size": s(224, 32), "patch_size": s(32, 8)}
    return transformer("clip", "", text_config=text, vision_config=vision, projection_dim=s(512, 16))


def _segformer(s: Scale) -> nn.Module:
    sizes = {"hidden_sizes": s([32, 64, 160, 256], [8, 16, 20, 32]), "decoder_hidden_size": s(256, 16)}
    return transformer("segformer", "ForSemanticSegmentation", depths=[1] * 4, num_labels=16, **sizes)


def _scenes(s: Scale) -> tuple[Tensor, Tensor]:
    rows, side = s(16, 2, 3), s(256, 64, 96)
    return images(rows, side)[0], torch.randint(16, (rows, side, side))


def timm_model(name: str, **options: Any) -> nn.Module:
    return importlib.import_module("timm").create_model(name, **options)


def _classifier(
    about: str, build: Callable[[Scale], nn.Module], second_side: int = 80, **options: Any
) -> Model:
    def batch(s: Scale) -> tuple[Tensor, ...]:
        return images(s(64, 4, 5), s(224, 64, second_side))

    return Model(f"timm's {about}, 64 images of 224", build, batch, classify, **options)


class _UNet(nn.Module):
    """None of the three libraries has a U-Net for images, so this is the usual one on timm's encoder."""

    def __init__(self, s: Scale) -> None:
        super().__init__()
        self.encoder: Any = timm_model(s("resnet10t", "test_resnet"), features_only=True)
        widths = self.encoder.feature_info.channels()[::-1]
        self.decoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(low + skip, skip, 3, padding=1, bias=False), nn.BatchNorm2d(skip), nn.ReLU(True)
            )
            for low, skip in zip(widths, widths[1:], strict=False)
        )
        self.head = nn.ConvTranspose2d(widths[-1], 16, 2, 2)

    def forward(self, pictures: Tensor) -> Any:
        x, *skips = self.encoder(pictures)[::-1]
        for block, skip in zip(self.decoder, skips, strict=True):
            x = block(torch.cat([F.interpolate(x, scale_factor=2), skip], 1))
        return self.head(x)


def graph_network(name: str, **options: Any) -> Model:
    def build(s: Scale) -> nn.Module:
        if not hasattr(torch.jit, "script"):  # PyTorch has dropped it, and Geometric 2.8 calls it on import
            torch.jit.script = lambda scripted: scripted
        make = getattr(importlib.import_module("torch_geometric.nn"), name)
        return make(s(128, 8), s(128, 16), num_layers=3, out_channels=16, **options)

    about = f"PyTorch Geometric's {name}: 3 layers of 128, 50,000 nodes, 500,000 edges, float32"
    return Model(
        about, build, lambda s: graph(s(50_000, 20, 31), s(500_000, 60, 77), s(128, 8)), classify, "float32"
    )


LIBRARIES = {
    "bert": encoder("bert"),
    "roberta": encoder("roberta"),
    "deberta": encoder(
        "deberta-v2",
        lambda s: {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": s(256, 8)},
    ),
    "modernbert": encoder(
        "modernbert", lambda s: {"local_attention": s(128, 8), "cls_token_id": 1, "sep_token_id": 2}
    ),
    "gpt2": decoder("gpt2"),
    "neox": decoder("gpt_neox"),
    "llama": decoder("llama", _grouped),
    "qwen3": decoder("qwen3", _grouped),
    "gemma2": decoder("gemma2", lambda s: _grouped(s) | {"sliding_window": s(512, 8)}),
    "mixtral": decoder("mixtral", lambda s: _grouped(s) | {"num_local_experts": s(8, 4)}),
    "t5": Model(
        "transformers' T5: 2 + 2 layers of 512, 32 × (256, 128)", _t5, _translations, _labelled, effort=2
    ),
    "bart": Model(
        "transformers' BART: 2 + 2 layers of 512, 32 × (256, 128)",
        lambda s: transformer("bart", "ForSeq2SeqLM", **_two_stacks(s)),
        _translations,
        _labelled,
        effort=2,
    ),
    "whisper": Model(
        "transformers' Whisper: 2 + 2 layers of 512, 8 × 30 s, 128 tokens",
        lambda s: transformer(
            "whisper", "ForSpeechSeq2Seq", **_two_stacks(s), max_source_positions=s(1500, 20)
        ),
        lambda s: (torch.randn(s(8, 3, 4), 80, s(3000, 40)), _tokens(s, 8, 128)),
        lambda model, sound, labels: model(input_features=sound, labels=labels).loss,
        effort=2,
    ),
    "clip": Model(
        "transformers' CLIP: 2 + 2 layers of 768, 128 pairs",
        _clip,
        lambda s: (_tokens(s, 128, 77), images(s(128, 3, 4), s(224, 32))[0]),
        lambda model, ids, pictures: model(input_ids=ids, pixel_values=pictures, return_loss=True).loss,
        effort=2,
    ),
    "segformer": Model(
        "transformers' SegFormer: B0 with a block a stage, 16 images of 256",
        _segformer,
        _scenes,
        lambda model, pictures, labels: model(pixel_values=pictures, labels=labels).loss,
        effort=3,
    ),
    "vit": _classifier(
        "ViT-B with 2 layers",
        lambda s: timm_model("vit_base_patch16_224", depth=2, **s({}, {"embed_dim": 48, "img_size": 64})),
        second_side=64,
    ),
    "swin": _classifier(
        "Swin-T with blocks (2, 2, 1)",
        lambda s: timm_model(
            "swin_tiny_patch4_window7_224",
            drop_path_rate=0.0,
            depths=s((2, 2, 1), (2, 1)),
            num_heads=s((3, 6, 12), (2, 4)),
            **s({}, {"embed_dim": 16, "img_size": 64, "window_size": 4}),
        ),
        second_side=64,
        gib=4,
        effort=3,
    ),
    "convnext": _classifier(
        "ConvNeXt V2 with blocks (1, 1, 2, 1)",
        lambda s: timm_model("convnextv2_tiny", depths=(1, 1, 2, 1), **s({}, {"dims": (8, 16, 24, 32)})),
        effort=3,
    ),
    "resnet": _classifier("ResNet-14t", lambda s: timm_model(s("resnet14t", "test_resnet")), effort=3),
    "efficientnet": _classifier(
        "EfficientNet of TinyNet-D's size",
        lambda s: timm_model(s("tinynet_d", "test_efficientnet")),
        effort=4,
    ),
    "mobilenet": _classifier(
        "MobileNetV3-Small",
        lambda s: timm_model(s("mobilenetv3_small_100", "mobilenetv3_small_050")),
        effort=4,
    ),
    "unet": Model(
        "a U-Net on timm's ResNet-10t, 16 images of 256",
        _UNet,
        _scenes,
        lambda model, pictures, labels: F.cross_entropy(model(pictures), labels),
        effort=3,
    ),
    # Adding self-loops first masks out those that are there, which gives a shape that depends on values.
    "gcn": graph_network("GCN", add_self_loops=False),
    "gat": graph_network("GAT", heads=4, add_self_loops=False),
    "sage": graph_network("GraphSAGE"),
    "gin": graph_network("GIN"),
}
