"""The cases, who runs each, and the ratio that weft aims for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from bench import models, networks
from bench.models import LSTM, Conv, Layer, LayerNorm, Linear, MaxPool, Recurrent, Residual, mlp
from bench.workloads import PEERS, STEPWISE_PEERS, Case, Import, Launch, Op, Softmax, Training


def _classic() -> dict[str, Training]:
    cases = {
        "xor": Training(
            *(mlp("ReLU", 2, 3, 2), "cross_entropy", models.xor),
            batch=64,
            batches=15,
            epochs=100,
            rate=0.01,
            about="2→3→2, relu, cross-entropy, batch 64, Adam",
            targets={"cuda": 8, "cpu": 10},
        )
    }
    for width, gpu, cpu in ((64, 3, 1.5), (128, 1.6, 1.2), (256, 1.6, 1.2)):
        cases[f"sine{width}"] = Training(
            *(mlp("GELU", 1, width, width, 1), "mse_loss", models.sine),
            batch=100,
            batches=100,
            epochs=5,
            about=f"1→{width}→{width}→1, exact gelu, squared error, batch 100, Adam",
            targets={"cuda": gpu, "cpu": cpu},
        )
    cases["mlp784"] = Training(
        *(mlp("ReLU", 784, 256, 128, 10), "cross_entropy", models.labelled(10, 784)),
        batch=128,
        batches=20,
        about="784→256→128→10, relu, cross-entropy, batch 128, Adam",
        targets={"cuda": 1.7, "cpu": 1.2},
    )
    lenet: tuple[Layer, ...] = (
        *(Conv(1, 6, 5), "ReLU", MaxPool(2)),
        *(Conv(6, 16, 5), "ReLU", MaxPool(2)),
        *("Flatten", *mlp("ReLU", 256, 120, 84, 10)),
    )
    cases["lenet"] = Training(
        *(lenet, "cross_entropy", models.labelled(10, 1, 28, 28)),
        batch=128,
        batches=10,
        about="LeNet: two convolutions with relu and max pooling, then 256→120→84→10; batch 128, Adam",
        targets={"cuda": 2.5, "cpu": 2.5},
    )
    return cases


def _varied() -> dict[str, Training]:
    blocks = 3 * (Residual(mlp("GELU", 48, 96, 48)),)
    normalised: tuple[Layer, ...] = (
        *(Linear(20, 72), LayerNorm(72), "ReLU"),
        *(Linear(72, 72), LayerNorm(72), "ReLU"),
        Linear(72, 5),
    )
    cases = {
        "odd": Training(
            *(mlp("Tanh", 13, 37, 91, 23, 7), "cross_entropy", models.labelled(7, 13)),
            batch=53,
            batches=45,
            about="13→37→91→23→7, tanh, cross-entropy, batch 53, Adam",
        ),
        "residual": Training(
            *((Linear(16, 48), *blocks, Linear(48, 4)), "mse_loss", models.waves(16, 4)),
            batch=96,
            batches=40,
            optimiser="AdamW",
            about="16→48, three residual blocks 48→96→48 with gelu, →4; batch 96, AdamW",
        ),
        "normalised": Training(
            *(normalised, "cross_entropy", models.labelled(5, 20)),
            batch=48,
            batches=50,
            rate=0.01,
            optimiser="SGD",
            about="20→72→72→5, layer norm and relu, cross-entropy, batch 48, SGD with momentum",
        ),
        "autoencoder": Training(
            *((*mlp("ReLU", 64, 40, 6, 40, 64), "Sigmoid"), "mse_loss", models.low_rank(64, 4)),
            batch=200,
            batches=40,
            about="64→40→6→40→64, relu and a last sigmoid, squared error, batch 200, Adam",
        ),
        "burgers": Training(
            *(mlp("Tanh", 2, 20, 20, 20, 1), "burgers", models.burgers),
            batch=256,
            batches=20,
            about="2→20→20→20→1, tanh; Burgers' equation, with second derivatives, at 256 points"
            " and its boundary values at 256; Adam",
        ),
    }
    contenders = ("weft", "jax-scan", "torch-graph", "torch-eager")
    return {name: replace(case, contenders=contenders) for name, case in cases.items()}


def _sequences() -> dict[str, Training]:
    return {
        "lstm": Training(
            *((LSTM(32, 128), Linear(128, 10)), "cross_entropy", models.labelled(10, 64, 32)),
            batch=64,
            batches=10,
            about="an LSTM 32→128 over 64 time steps, →10; cross-entropy, batch 64, Adam",
            targets={"cuda": 1.5},
        )
    }


def _networks() -> dict[str, Training]:
    contenders = ("weft", "torch-graph", "torch-eager", "torch-compile")
    cases = {}
    for depth, batch in ((18, 64), (50, 128)):
        tf32 = Training(
            *((), "cross_entropy", models.labelled(1000, 3, 224, 224)),
            batch=batch,
            batches=2,
            rate=0.01,
            optimiser="SGD",
            precision="tf32",
            network=networks.ResNet(depth),
            about=f"ResNet-{depth} of `examples/resnet.py`, 224 by 224, batch {batch}, SGD, momentum; TF32",
            targets={"cuda": 1.15},
        )
        cases[f"resnet{depth}-tf32"] = tf32
        cases[f"resnet{depth}-bf16"] = replace(tf32, precision="bfloat16", about="the same in bfloat16")
    cases["gpt"] = Training(
        *((), "next_token", networks.english(256)),
        batch=32,
        batches=8,
        rate=3e-4,
        optimiser="AdamW",
        precision="bfloat16",
        network=networks.GPT(layers=6, width=384, heads=6, context=256),
        about="`examples/gpt.py`: 6 layers of 384, 6 heads, 256 bytes of English, batch 32, AdamW; bfloat16",
        targets={"cuda": 1},
    )
    return {
        name: replace(case, contenders=contenders, devices=("cuda",), isolated=True)
        for name, case in cases.items()
    }


def _both_ways(name: str, forward: Softmax) -> dict[str, Softmax]:
    about = f"the backward step of `{name}-fwd` alone"
    return {f"{name}-fwd": forward, f"{name}-bwd": replace(forward, backward=True, about=about)}


def _softmaxes() -> dict[str, Softmax]:
    rows = [
        (32, 10, 256),
        (256, 10, 32),
        (32, 32),
        (4096, 32),
        (32, 4096),
        (10_000, 10, 100),
        (100_000, 10, 100),
    ]
    cases: dict[str, Softmax] = {}
    for shape, axis in [*((shape, -1) for shape in rows), ((4096, 1024), 0)]:
        forward = Softmax(
            *(shape, axis, False),
            about=f"softmax over the {'last' if axis else 'first'} axis of {shape}",
            contenders=("weft", *PEERS),
            targets={"cuda": 0.95, "cpu": 0.95},
        )
        cases |= _both_ways("softmax-" + "x".join(map(str, shape)) + "-axis0" * (axis == 0), forward)
    return cases


def _sweep() -> dict[str, Softmax]:
    cases: dict[str, Softmax] = {}
    for length in SWEPT_LENGTHS:
        rows = 2**22 // length
        for side, shape, axis in (("last", (rows, length), -1), ("first", (length, rows), 0)):
            forward = Softmax(
                shape,
                axis,
                False,
                brief=True,
                about="",
                contenders=("weft", "torch-graph"),
                devices=("cuda",),
            )
            cases |= _both_ways(f"sweep-{length}-{side}", forward)
    return cases


def _growth() -> dict[str, Training]:
    base = Training(
        *(mlp("Tanh", *5 * (64,)), "mse_loss", models.waves(64, 64)),
        batch=64,
        batches=20,
        isolated=True,
        about="four layers of 64, tanh, 20 batches of 64",
        contenders=("weft",),
    )
    recurrent = replace(
        base,
        layers=(Recurrent(8, 32), Linear(32, 4)),
        loss="cross_entropy",
        make_data=models.labelled(4, 16, 8),
        about="a recurrent layer 8→32 written with `scan`, 16 time steps, 20 batches of 64",
    )
    return {
        "grow-mlp": base,
        "grow-rows": replace(base, batches=200, about="`grow-mlp` with 200 batches"),
        "grow-batch": replace(base, batch=640, about="`grow-mlp` with batches of 640"),
        "grow-layers": replace(base, layers=mlp("Tanh", *41 * (64,)), about="`grow-mlp` with 40 layers"),
        "grow-rnn": recurrent,
        "grow-steps": replace(
            recurrent, make_data=models.labelled(4, 160, 8), about="`grow-rnn` with 160 time steps"
        ),
    }


def _operations() -> dict[str, Op]:
    cases = {
        f"dense{n}": Op(
            *("dense", ((n, n), (n, n), (n,))),
            latency=True,
            about=f"a linear layer {n}→{n} on {n} rows, and the wait for its result",
            targets={"cuda": 0.95},
        )
        for n in (8, 1024)
    }
    cases["eager-add"] = Op(
        *("add", ((8, 8), (8, 8))),
        eager=True,
        about="`a + b` on 8 by 8 tensors, from Python",
        contenders=("weft", "torch-eager"),
        devices=("cpu",),
        targets={"cpu": 1},
    )
    return cases


def _formulas() -> dict[str, Op]:
    cases = {}

    def add(name: str, op: Op) -> None:
        cases[name] = replace(op, contenders=("weft", *(PEERS if op.repeats > 1 else STEPWISE_PEERS)))

    def add_both_ways(name: str, op: Op, result: tuple[int, ...], targets: Mapping[str, float]) -> None:
        add(f"{name}-fwd", op)
        about = f"`{name}-fwd` with both gradients"
        add(
            f"{name}-grad",
            replace(op, shapes=(*op.shapes, result), gradient=True, about=about, targets=targets),
        )

    for n, repeats, target in ((100, 50, 1.3), (1000, 10, 0.97), (5000, 1, 0.97)):
        about = f"the product of two matrices of {n} by {n}, as a formula"
        devices = ("cuda", "cpu") if n < 5000 else ("cuda",)
        add(
            f"matmul{n}",
            Op(
                "matmul",
                2 * ((n, n),),
                repeats=repeats,
                about=about,
                devices=devices,
                targets={"cuda": target},
            ),
        )
    batched = Op(
        *("bmm", ((3, 100, 200), (3, 200, 100))),
        repeats=50,
        about="three products of 100 by 200 and 200 by 100, as a formula",
        targets={"cuda": 1, "cpu": 1},
    )
    add_both_ways("bmm", batched, (3, 100, 100), {"cuda": 1.5, "cpu": 1})
    for bits in (32, 64):
        mixture = Op(
            *("mixture", ((15, 15, 3), (150, 3), (15, 150), ())),
            gradient=True,
            repeats=20,
            dtype=f"float{bits}",
            about=f"five steps of the model in `examples/mixture.cpp`, with gradients, in float{bits}",
            targets={"cuda": 2, "cpu": 4},
        )
        add(f"mixture-f{bits}", mixture)
    for kind, body, other, forward, gpu, cpu in (
        ("l1", "sum(k: abs(A[i,k] - B[j,k]))", (2048, 128), 2, 3, 3),
        ("maxplus", "max(k: A[i,k] + B[k,j])", (128, 2048), 2, 3, 3),
        ("logsumexp", "logsumexp(k: A[i,k] + B[k,j])", (128, 2048), 1.6, 1.6, 1.5),
    ):
        about = f"`{body}` for 2048 by 2048 results, with 128 values of k"
        op = Op(kind, ((2048, 128), other), isolated=True, about=about, targets={"cuda": forward, "cpu": 1})
        add_both_ways(kind, op, (2048, 2048), {"cuda": gpu, "cpu": cpu})
    return cases


def _processes() -> dict[str, Case]:
    cases: dict[str, Case] = {
        "start-up": Launch(
            *(CLASSIC["sine64"], None),
            about="from the start of the process to the first loss of `sine64`",
            contenders=("weft", "jax-jit", "torch-eager", "torch-compile"),
            targets={"cuda": 2, "cpu": 4},
        ),
        "import": Import(about="`import weft`, after NumPy", contenders=("weft",)),
    }
    for name, epochs in (("xor", 100), ("sine64", 100), ("sine256", 100), ("mlp784", 200)):
        cases[f"auto-{name}"] = Launch(
            *(CLASSIC[name], epochs),
            about=f"a process that trains `{name}` for {epochs} epochs",
            contenders=("weft", "weft-cpu", "weft-auto"),
            devices=("cuda",),
        )
    return cases


SWEPT_LENGTHS = sorted([*(2**power for power in range(1, 17)), 3, 10, 33, 100, 257, 1000, 3001, 50_257])

CLASSIC = _classic()
VARIED = _varied()
NETWORKS = _networks()
SOFTMAXES = _softmaxes()
SWEEP = _sweep()
CASES: dict[str, Case] = {
    **CLASSIC,
    **VARIED,
    **_sequences(),
    **NETWORKS,
    **_operations(),
    **_formulas(),
    **SOFTMAXES,
    **SWEEP,
    **_processes(),
    **_growth(),
}

#: The cases that also run on the same card through Vulkan, and their least ratio to torch-graph.
VULKAN_TARGETS = {"xor": None, "sine64": None, "sine256": 1.0, "mlp784": 1.0, "lenet": None}

#: For each case that is ten times the size of another, that other.
GROWN_FROM = {
    "grow-rows": "grow-mlp",
    "grow-batch": "grow-mlp",
    "grow-layers": "grow-mlp",
    "grow-steps": "grow-rnn",
}


def applies(name: str, contender: str, device: str) -> bool:
    """Whether the benchmark defines this combination."""
    case = CASES[name]
    if contender == "weft-vulkan":
        return device == "cuda" and name in VULKAN_TARGETS
    graph_on_cpu = device == "cpu" and (
        contender == "torch-graph" or (contender == "jax-scan" and name in SOFTMAXES)
    )
    return device in case.devices and contender in case.contenders and not graph_on_cpu
