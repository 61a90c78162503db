"""A small GPT that learns English a byte at a time, and then writes some.

It has GPT-2's architecture and parameter names, so `load_gpt2` reads that family's weights. By default it
trains on the text of Debian's `fortunes` package.

python gpt.py --precision bfloat16 --prompt "A wise man"
"""

import argparse
import os
from pathlib import Path

import numpy as np

import weft as wf
from weft import Tensor, nn, optim
from weft.nn import functional as F

FORTUNES = Path("/usr/share/games/fortunes")


def normal_weights(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * wf.random.normal(shape))


class Dense(nn.Module):
    """A linear layer whose weight is (inputs, outputs), as GPT-2 stores it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self.weight = normal_weights(inputs, outputs)
        self.bias = nn.Parameter(wf.zeros((outputs,)))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, wf.matrix_transpose(self.weight), self.bias)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.ln_1 = nn.LayerNorm(width)
        self.attn = {"c_attn": Dense(width, 3 * width), "c_proj": Dense(width, width)}
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = {"c_fc": Dense(width, 4 * width), "c_proj": Dense(4 * width, width)}

    def forward(self, x: Tensor) -> Tensor:
        packed = wf.reshape(self.attn["c_attn"](self.ln_1(x)), (*x.shape[:2], 3, self.heads, -1))
        query, key, value = wf.unstack(wf.permute_dims(packed, (2, 0, 3, 1, 4)))
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = wf.add(x, self.attn["c_proj"](wf.reshape(wf.moveaxis(attended, 1, 2), x.shape)))
        hidden = F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return wf.add(x, self.mlp["c_proj"](hidden))


class GPT(nn.Module):
    def __init__(self, layers: int, width: int, heads: int, context: int, vocabulary: int = 256) -> None:
        self.context = context
        self.wte = nn.Embedding(vocabulary, width)
        self.wpe = nn.Embedding(context, width)
        self.h = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.ln_f = nn.LayerNorm(width)
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        """From tokens (batch, length) to the logits of each one's successor."""
        x = self.wte(tokens) + self.wpe.weight[: tokens.shape[1]]
        return F.linear(self.ln_f(self.h(x)), self.wte.weight)


def load_gpt2(path: str | os.PathLike[str]) -> GPT:
    """From a safetensors file, such as that of distilbert/distilgpt2."""
    state = {
        name.removeprefix("transformer."): value
        for name, value in wf.load(path).items()
        if not name.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight"))  # masks, and a copy
    }
    (vocabulary, width), context = state["wte.weight"].shape, state["wpe.weight"].shape[0]
    model = GPT(sum(name.endswith("ln_1.weight") for name in state), width, width // 64, context, vocabulary)
    model.load_state_dict(state)
    return model


def next_token_loss(model: nn.Module, tokens: Tensor, successors: Tensor) -> Tensor:
    logits = wf.reshape(model(tokens), (tokens.size, -1))
    return F.cross_entropy(logits, wf.reshape(successors, (-1,)))


def sample(model: GPT, prompt: list[int], count: int, temperature: float = 0.8) -> list[int]:
    """The prompt and `count` more tokens. The window is padded to one length, so it compiles once."""

    @wf.compile
    def draw(window: Tensor, last: Tensor) -> Tensor:
        return wf.random.categorical(model(window)[0, last] / temperature)

    tokens = list(prompt)
    for _ in range(count):
        recent = tokens[-model.context :]
        window = wf.asarray([recent + [0] * (model.context - len(recent))])
        tokens.append(int(draw(window, wf.asarray(len(recent) - 1))))
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small GPT on text, and samples from it.")
    parser.add_argument("files", nargs="*", type=Path, help=f"text (default: that in {FORTUNES})")
    sizes = {"layers": 6, "width": 384, "heads": 6, "context": 256, "batch-size": 32, "steps": 2000}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--prompt", default="The ")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    files = args.files or sorted(path for path in FORTUNES.glob("*") if path.is_file() and not path.suffix)
    text = np.frombuffer(b"".join(path.read_bytes() for path in files), np.uint8)
    rows = (len(text) - 1) // args.context
    if rows < 20:
        parser.error(f"{len(text)} bytes of text are too few. Name text files, or install `fortunes`.")
    tokens, successors = (text[i : i + rows * args.context].reshape(rows, -1) for i in (0, 1))
    held_out = np.arange(rows) % 20 == 0
    training = wf.data.Loader((tokens[~held_out], successors[~held_out]), args.batch_size, shuffle=True)
    test = wf.data.Loader((tokens[held_out], successors[held_out]), args.batch_size)

    model = GPT(args.layers, args.width, args.heads, args.context)
    adamw = optim.AdamW(model.parameters(), lr=optim.cosine(1e-3, args.steps, warmup=args.steps // 20))
    trainer = wf.Trainer(
        model, lambda x, y: next_token_loss(model, x, y), adamw, args.device, args.precision, clip_grad_norm=1
    )
    loss = trainer.fit(training, steps=args.steps).loss[-1]
    print(f"loss: {loss:.4f} in the last epoch, {trainer.evaluate(test)['loss']:.4f} on held-out text")
    written = bytes(sample(model, list(args.prompt.encode() or b"\n"), 300)).decode(errors="replace")
    print("".join(c for c in written if c.isprintable() or c in "\n\t"))


if __name__ == "__main__":
    main()
