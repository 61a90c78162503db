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


class Cache:
    """The keys and values of one layer, for the tokens of one text so far."""

    def __init__(self, heads: int, context: int, width: int, like: nn.Parameter) -> None:
        blank = wf.zeros((1, heads, context, width // heads), dtype=like.dtype, device=like.device)
        self.keys, self.values = wf.Variable(blank), wf.Variable(blank)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, position: Tensor) -> Tensor:
        for kept, new in ((self.keys, key), (self.values, value)):
            kept.assign(kept.value.at[:, :, position].set(new[:, :, 0]))
        is_filled = wf.arange(self.keys.shape[2]) <= position
        return F.scaled_dot_product_attention(query, self.keys, self.values, attn_mask=is_filled)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.ln_1 = nn.LayerNorm(width)
        self.attn = {"c_attn": Dense(width, 3 * width), "c_proj": Dense(width, width)}
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = {"c_fc": Dense(width, 4 * width), "c_proj": Dense(4 * width, width)}

    def forward(self, x: Tensor, cache: Cache | None = None, position: Tensor | None = None) -> Tensor:
        """With a cache, x is the one token at that position."""
        packed = wf.reshape(self.attn["c_attn"](self.ln_1(x)), (*x.shape[:2], 3, self.heads, -1))
        query, key, value = wf.unstack(wf.permute_dims(packed, (2, 0, 3, 1, 4)))
        if cache is None or position is None:
            attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        else:
            attended = cache.attend(query, key, value, position)
        x = wf.add(x, self.attn["c_proj"](wf.reshape(wf.moveaxis(attended, 1, 2), x.shape)))
        hidden = F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return wf.add(x, self.mlp["c_proj"](hidden))


class GPT(nn.Module):
    def __init__(self, layers: int, width: int, heads: int, context: int, vocabulary: int = 256) -> None:
        self.context, self.heads = context, heads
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

    def make_caches(self) -> list[Cache]:
        return [Cache(self.heads, self.context, self.wte.weight.shape[1], self.wte.weight) for _ in self.h]

    def decode(self, token: Tensor, position: Tensor, caches: list[Cache]) -> Tensor:
        """The logits of one token's successor, given caches that hold the positions before it."""
        x = wf.reshape(self.wte(token) + self.wpe(position), (1, 1, -1))
        for block, cache in zip(self.h, caches, strict=True):
            x = block(x, cache, position)
        return F.linear(self.ln_f(x), self.wte.weight)[0, 0]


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


def sample(model: GPT, prompt: list[int], count: int, temperature: float = 0.8, top_k: int = 40) -> list[int]:
    """The prompt and `count` more tokens, each drawn from the `top_k` likeliest."""
    caches = model.make_caches()

    @wf.compile
    def draw(token: Tensor, position: Tensor) -> Tensor:
        logits = model.decode(token, position, caches)
        best, _ = wf.top_k(logits, min(top_k, logits.size))
        return wf.random.categorical(wf.where(logits >= best[-1], logits / temperature, -np.inf))

    tokens, position, unread = list(prompt), 0, prompt[-model.context :]
    for _ in range(count):
        if position == model.context:  # the caches are full, so they start again from the latest half
            position, unread = 0, tokens[-((model.context + 1) // 2) :]
        for token in unread:
            drawn = draw(wf.asarray(token), wf.asarray(position))
            position += 1
        unread = [int(drawn)]
        tokens += unread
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
