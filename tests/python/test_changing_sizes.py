"""Compiled functions and Trainers on batches of changing size, and the Loader that makes such batches."""

import re

import numpy as np
import pytest

import weft as wf
from weft import nn, optim
from weft.data import Loader, Ragged
from weft.nn import functional as F


class Encoder(nn.Module):
    def __init__(self, width):
        self.table = nn.Embedding(50, width)
        self.layer = nn.TransformerEncoderLayer(width, 2, 2 * width, 0.1, batch_first=True)
        self.head = nn.Linear(width, 3)

    def forward(self, tokens, mask):
        return self.head(self.layer(self.table(tokens), src_key_padding_mask=~mask)[:, 0])


def sentences(count, longest):
    rng = np.random.default_rng(0)
    return [rng.integers(1, 50, size=length) for length in rng.integers(1, longest, size=count)]


def test_a_function_keeps_hundreds_of_shapes_without_a_warning(capfd):
    f = wf.compile(lambda x, y: wf.sum(x) * wf.mean(y) if len(x) % 2 else wf.sum(x) + len(y))
    for _ in range(2):
        for n in range(200):
            assert f(wf.ones((n,)), wf.ones((n % 7 + 1, 2))).item() == (n if n % 2 else n + n % 7 + 1)
        assert f.compilations == 200
    assert capfd.readouterr().err == ""


def test_the_programs_of_a_function_share_their_working_memory():
    def held_after(lengths):
        f = wf.compile(lambda x: wf.sum(wf.sort(x[:, None] * x, axis=0) @ x))
        wf.memory.trim("cpu")
        before = wf.memory.stats("cpu")["reserved"]
        for length in lengths:
            f(wf.ones((length,)))
        return wf.memory.stats("cpu")["reserved"] - before

    largest = held_after([1000])
    assert largest > 4_000_000
    assert held_after(range(600, 1001, 40)) < 1.2 * largest


def test_each_doubling_of_the_sizes_adds_few_kernels_on_a_gpu(monkeypatch):
    monkeypatch.setenv("WEFT_EXPLAIN_FOR", "hopper")
    model = Encoder(128)
    step = wf.compile(wf.grad(lambda *batch: wf.mean(model(*batch) ** 2), wrt=model.parameters()))
    seen = set()
    for shortest in (64, 128, 256):
        counts = []
        for length in np.random.default_rng(0).integers(shortest, 2 * shortest, 40):
            source = step.explain(np.ones((32, length), int), np.ones((32, length), bool), stage="source")
            kernels = re.split(r"// \d+ blocks of.*", source)[1:]
            seen.update(kernels)
            counts.append(len(seen))
        assert counts[-1] - counts[-11] < len(kernels)  # the last ten sizes together


def test_a_resumed_run_on_ragged_batches_is_the_unbroken_one(device, tmp_path):
    rows = sentences(36, 20)
    tokens, labels = Ragged(rows), np.array([row[0] % 3 for row in rows])

    def start():
        wf.random.seed(0)
        model = Encoder(16)
        trainer = wf.Trainer(
            model,
            lambda x, mask, y: F.cross_entropy(model(x, mask), y),
            optim.Adam(model.parameters()),
            device,
        )
        return trainer, Loader((tokens, tokens.mask(), labels), 4, shuffle=True, group_by_length=True)

    unbroken, batches = start()
    unbroken.fit(batches, steps=5)
    unbroken.save(tmp_path / "run")
    unbroken.fit(batches, steps=7)
    resumed, batches = start()
    resumed.load(tmp_path / "run")
    resumed.fit(batches, steps=7)
    for name, value in unbroken.model.state_dict().items():
        np.testing.assert_array_equal(resumed.model.state_dict()[name].numpy(), value.numpy())


def test_a_mean_over_the_tokens_is_that_of_all_the_rows():
    rows = [row.astype(np.float32) for row in sentences(21, 30)]
    values, model = Ragged(rows), nn.Linear(1, 1)

    def loss(x, mask):
        return wf.sum(wf.where(mask, x + 0 * wf.sum(model.bias), 0)) / wf.sum(mask)

    trainer = wf.Trainer(model, loss, optim.SGD(model.parameters(), lr=0.1), "cpu")
    found = trainer.evaluate(Loader((values, values.mask()), 4))["loss"]
    assert found == pytest.approx(np.concatenate(rows).mean())


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_each_batch_is_padded_to_its_own_longest_row(shuffle, grouped):
    rows = [*sentences(202, 100), []]
    tokens = Ragged(rows, padding=-100)
    arrays = {"x": tokens, "mask": tokens.mask(), "n": tokens.lengths(), "row": np.arange(len(rows))}
    loader = Loader(arrays, 8, shuffle=shuffle, seed=1, group_by_length=grouped)
    orders = []
    for _ in range(2):
        batches = [{name: x.numpy() for name, x in batch.items()} for batch in loader]
        assert [len(batch["x"]) for batch in batches] == [8] * 25 + [3]
        for batch in batches:
            assert batch["x"].shape[1] == batch["n"].max()
            np.testing.assert_array_equal(batch["mask"], batch["x"] != -100)
            for padded, mask, row in zip(batch["x"], batch["mask"], batch["row"], strict=True):
                assert list(padded[mask]) == list(padded[: len(rows[row])]) == list(rows[row])
        orders.append([row for batch in batches for row in batch["row"]])
        assert sorted(orders[-1]) == list(range(len(rows)))
        filled = sum(map(len, rows)) / sum(batch["x"].size for batch in batches)
        assert filled > 0.8 if grouped else filled < 0.65
    assert (orders[0] != orders[1]) == shuffle


def test_ragged_rows_keep_their_type_and_their_other_axes():
    def first(rows, **options):
        return next(iter(Loader(Ragged(rows, **options), 2)))[0]

    frames = first([np.ones((1, 2), np.float16), np.ones((2, 2), np.float16)], padding=-np.inf)
    assert frames.dtype == wf.float16
    assert frames.tolist() == [[[1, 1], [-np.inf, -np.inf]], [[1, 1], [1, 1]]]
    assert first([[0.5], [1.5, 2]]).dtype == wf.float32
    assert first([[], [1, 2]]).dtype == wf.int64
    assert first([[], []]).shape == (2, 0)
    assert first([wf.ones((n,), dtype=wf.bfloat16) for n in (1, 2)]).dtype == wf.bfloat16


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Ragged([]), "no rows"),
        (lambda: Ragged([1, 2]), "row 0 is 1"),
        (lambda: Ragged(["ab"]), "sequence of numbers"),
        (lambda: Ragged([np.ones((2, 3)), np.ones((2, 4))]), "only in their first axis"),
        (lambda: Ragged([np.ones(2, np.uint8)], padding=-1), "cannot hold"),
        (lambda: Ragged([[1]], padding=0.5), "cannot hold"),
        (lambda: Loader((Ragged([[1], [2]]), np.ones(3))), "equally many rows"),
        (lambda: Loader(np.ones(3), group_by_length=True), "Ragged"),
    ],
)
def test_mistakes_with_ragged_rows_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


@pytest.mark.parametrize(("dtype", "tolerance"), [(wf.float32, 1e-5), (wf.bfloat16, 2e-2)])
@pytest.mark.parametrize("width", [8, 64])
def test_attention_reads_nothing_past_the_filled_part_of_a_cache(device, dtype, tolerance, width):
    rng = np.random.default_rng(0)
    query, key, value = (
        wf.astype(rng.normal(size=(2, 3, length, width)), dtype).numpy().astype(float)
        for length in (2, 530, 530)
    )
    attend = wf.compile(lambda *all: F.scaled_dot_product_attention(*all[:3], attn_mask=all[3]))
    for filled in ([0, 0], [1, 0], [64, 65], [300, 20], [3, 512], [530, 529]):
        mask = (np.arange(530) < np.reshape(filled, (2, 1, 1, 1))) & (np.arange(530) != 5)
        powers = np.exp(query @ key.swapaxes(2, 3) / np.sqrt(width)) * mask
        expected = powers @ value / np.maximum(powers.sum(3, keepdims=True), 1e-30)
        unused = np.where(np.arange(530) < max(*filled, 1), 0, np.nan)[:, None]
        given = (wf.asarray(x, dtype=dtype, device=device) for x in (query, key + unused, value + unused))
        np.testing.assert_allclose(
            wf.astype(attend(*given, mask), wf.float32).numpy(), expected, atol=tolerance
        )


def test_infinite_scores_in_a_cache_share_the_weight(device):
    key, value = np.ones((1, 600, 4), np.float32), np.arange(600, dtype=np.float32).reshape(1, 600, 1)
    key[0, [7, 9, 302, 500]] = np.inf
    given = [wf.asarray(x, device=device) for x in (key[:, :1], key, value, np.arange(600) < 400)]
    for attend in (F.scaled_dot_product_attention, wf.compile(F.scaled_dot_product_attention)):
        assert attend(*given).item() == pytest.approx((7 + 9 + 302) / 3)


def test_attention_under_vmap_reads_each_cache_as_far_as_it_is_filled(device):
    rng, filled = np.random.default_rng(0), np.array([576, 0, 64, 575, 130])
    query, key, value = (rng.normal(size=(5, 2, length, 8)) for length in (1, 576, 576))
    mask = np.arange(576) < filled.reshape(5, 1, 1, 1)
    powers = np.exp(query @ key.swapaxes(2, 3) / np.sqrt(8)) * mask
    attend = wf.compile(wf.vmap(lambda *all: F.scaled_dot_product_attention(*all[:3], attn_mask=all[3])))
    found = attend(*(wf.asarray(x, device=device) for x in (query, key, value, mask))).numpy()
    np.testing.assert_allclose(
        found, powers @ value / np.maximum(powers.sum(3, keepdims=True), 1e-30), atol=1e-12
    )


@pytest.mark.parametrize("target", ["", "hopper"])
def test_decoding_never_copies_its_cache(target, monkeypatch):
    monkeypatch.setenv("WEFT_EXPLAIN_FOR", target)
    table, shape = wf.ones((50, 2, 1, 16)), (2, 4096, 16)

    def step(cache, token, position):
        cache = cache.at[:, position].set(table[token][:, 0])
        mask = wf.arange(4096) <= position
        return cache, wf.argmax(F.scaled_dot_product_attention(table[token], cache, cache, attn_mask=mask))

    def one_token(token, position):
        cache, token = step(kept.value, token, position)
        kept.assign(cache)
        return token

    def many_tokens(token):
        def body(carry):
            return *step(*carry), carry[2] + 1

        return wf.while_loop(lambda carry: carry[1] > 0, body, (kept.value, token, 0), max_steps=4096)[1]

    kept, index = wf.Variable(wf.zeros(shape)), wf.asarray(1)
    whole = f"[i<{np.prod(shape)}]"
    assert wf.compile(one_token).explain(index, index).count(whole) == 0
    assert wf.compile(many_tokens).explain(index).count(whole) == 1  # into the loop
