"""Other cards, drivers and libraries, through the emulator. Each program gets a process of its own."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from nvidia_files import folder_with

import weft as wf

BUILD = Path(wf.__file__).parents[2]
IMPORTS = "import numpy as np, weft as wf\nfrom weft import nn, optim\nfrom weft.nn import functional as F\n"


def emulated(program, first_folder=None, **settings):
    if not (BUILD / "emulate").exists():
        pytest.skip("there is no emulator")
    variables = [f"WEFT_EMULATOR_{name.upper()}={value}" for name, value in settings.items()]
    if first_folder is not None:
        variables.append(f"LD_LIBRARY_PATH={first_folder}:{BUILD / 'tests/emulator/lib'}")
    command = [BUILD / "emulate", "env", *variables, sys.executable, "-c", IMPORTS + textwrap.dedent(program)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return result


# Small integers, so that every sum is exact.
PRODUCT = """
    a, b = np.random.default_rng(0).integers(-1, 2, (2, 256, 256)).astype(np.float16)
    expected = a.astype(np.float32) @ b.astype(np.float32)
    x, y = wf.asarray(a, device="cuda"), wf.asarray(b, device="cuda")
    assert ((x @ y).numpy() == expected).all()
    for mode in "default", "pedantic":
        count = wf.Variable(wf.zeros((1,), device="cuda"))
        def step(x, y):
            count.assign(count + 1)
            return x @ y
        with wf.math_mode(mode):
            compiled = wf.compile(step)
            for _ in range(2):
                assert (compiled(x, y).numpy() == expected).all()
        assert count.value.item() == 2
"""
CONVOLUTION = """
    draw = np.random.default_rng(0)
    x, w = (draw.integers(-1, 2, shape).astype(np.float16) for shape in [(2, 32, 34, 34), (128, 32, 3, 3)])
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float32), (3, 3), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, w.astype(np.float32), optimize=True)
    x, w = wf.asarray(x, device="cuda"), wf.asarray(w, device="cuda")
    assert (wf.compile(lambda x, w: F.conv2d(x, w))(x, w).numpy() == expected).all()
"""


@pytest.mark.parametrize(
    ("function", "program", "said"),
    [
        ("cublasLtMatmulDescCreate", PRODUCT, ""),
        ("cublasLtMatmulAlgoGetHeuristic", PRODUCT, ""),
        ("cublasLtMatmul", PRODUCT, "a library refused a kernel"),
        ("cudnnCreate", CONVOLUTION, "did not start"),
        ("cudnnBackendFinalize", CONVOLUTION, ""),
        ("cudnnBackendExecute", CONVOLUTION, "a library refused a kernel"),
    ],
    ids=lambda value: value if value.startswith("cu") else "",
)
def test_wefts_own_kernel_runs_whatever_a_library_refuses(function, program, said):
    messages = emulated(program, refuses=function, optimise=1).stderr.splitlines()
    assert [said in message for message in messages] == ([True] if said else [])


TWO_PRODUCTS = """
    x, v, w = (wf.asarray(np.ones(s, np.float16), device="cuda") for s in [(64, 32), (32, 288), (288, 160)])
    print(wf.compile(lambda x, v, w: (F.relu(x @ v), F.relu(v @ w - 280)))(x, v, w)[1].numpy().mean())
"""


def test_the_kernels_of_all_chosen_candidates_compile_together(monkeypatch, tmp_path):
    settings = {"LOG": "1", "CANDIDATE": "tiles", "COSTS": "least_tensor_work=64", "CACHE_DIR": str(tmp_path)}
    for name, value in settings.items():
        monkeypatch.setenv(f"WEFT_{name}", value)
    result = emulated(TWO_PRODUCTS)
    assert (result.stdout, result.stderr.count("tiles, forced")) == ("8.0\n", 2)
    assert re.findall(r"compiling (\d+) of", result.stderr)[-1] == "2"


CLUSTERS = """
    x = np.random.default_rng(0).normal(size=(2, 30_000))
    softmax, on_card = wf.compile(F.softmax), wf.asarray(x, dtype=wf.float32, device="cuda")
    print(softmax.explain(on_card, stage="source"))
    np.testing.assert_allclose(softmax(on_card).numpy(), np.exp(x) / np.exp(x).sum(1)[:, None], rtol=1e-4)
"""


def largest_cluster(source):
    return max(map(int, re.findall(r"__cluster_dims__\((\d+)", source)), default=1)


def test_clusters_are_no_larger_than_the_driver_allows():
    assert largest_cluster(emulated(CLUSTERS).stdout) > 2
    assert largest_cluster(emulated(CLUSTERS, cluster=3).stdout) <= 2
    assert largest_cluster(emulated(CLUSTERS, refuses="cuOccupancyMaxPotentialClusterSize").stdout) == 1


# One for each strategy, at sizes that ask for much shared memory.
STRATEGIES = """
    wf.set_math_mode("pedantic")  # nothing is timed, since these kernels cannot run
    def zeros(*shape, dtype=np.float32):
        return wf.asarray(np.zeros(shape, dtype), device="cuda")
    def show(function, *arguments):
        print(wf.compile(function).explain(*arguments, stage="source"))
    def two_layers(x, v, w):
        return wf.grad(lambda p: wf.sum(F.gelu(wf.tanh(x @ p[0]) @ p[1]) ** 2))((v, w))
    def recur(h, rows, w):
        return wf.scan(lambda h, row: 2 * (wf.tanh(h @ w + row),), h, rows)[1]
    show(two_layers, zeros(512, 96), zeros(96, 128), zeros(128, 64))
    show(F.softmax, zeros(64, 50_000, dtype=np.float16))
    show(lambda x: F.layer_norm(wf.astype(x, wf.bfloat16), (1024,)), zeros(512, 1024))
    show(lambda a: wf.formula("y[m,n] := abs(a[m,k] - a[n,k])", a=a), zeros(1024, 256))
    show(recur, zeros(16, 256), zeros(20, 16, 256), zeros(256, 256))
    show(recur, *(zeros(*shape, dtype=np.float64) for shape in [(2, 8), (9, 2, 8), (8, 8)]))
    show(wf.grad(lambda table, i: wf.sum(wf.maximum(table[i], 0))), zeros(50, 8), zeros(64, dtype=np.int64))
"""
# The multiprocessors and the KiB of shared memory of a GTX 1080, a T4, an RTX 3060, an RTX 4090, an H100 and
# an RTX 5090.
CARDS = {61: (20, 48), 75: (40, 64), 86: (28, 99), 89: (128, 99), 90: (132, 227), 120: (170, 99)}


@pytest.mark.parametrize(
    ("version", "card"),
    [*((12, card) for card in CARDS if card < 120), *((13, card) for card in CARDS if card > 61)],
)
def test_plans_fit_the_card_and_the_real_compiler_takes_their_kernels(version, card):
    folder = folder_with("libnvrtc-builtins.so.12.0" if version == 12 else "libnvrtc.so.13")
    if folder is None:
        pytest.skip("this NVRTC is not installed; scripts/python.sh installs it")
    processors, kibibytes = CARDS[card]
    listing = "    import os, sys; os.system(f'{sys.executable} -m weft devices')\n"
    source = emulated(listing + STRATEGIES, folder, card=card, sms=processors).stdout
    assert f"sm_{card}," in source and f"({folder.resolve()}/libnvrtc.so.{version}" in source
    shared = list(map(int, re.findall(r"(\d+) bytes of shared memory", source)))
    assert len(shared) >= 8 and 0 < max(shared) <= 1024 * kibibytes
    assert (largest_cluster(source) > 1) == (card >= 90 and version == 13)


LONG_JOB = """
    for _ in range(2):
        model = nn.Linear(64, 64)
        trainer = wf.Trainer(model, lambda x: wf.mean(model(x) ** 2), optim.SGD(model.parameters(), lr=0.1))
        trainer.prepare(wf.data.Loader((np.ones((512, 64), np.float32),), batch_size=512), epochs=10**7)
        print(trainer.device)
"""


def test_auto_takes_a_card_in_silence():
    result = emulated(LONG_JOB, sms=132)
    assert (result.stdout.split(), result.stderr) == (["cuda", "cuda"], "")


def test_auto_says_once_why_it_passes_over_a_card():
    result = emulated(LONG_JOB, driver=11080)
    assert "cuda" not in result.stdout
    assert result.stderr.count("auto does not use CUDA") == 1 and "NVIDIA's driver 525" in result.stderr


def test_auto_names_the_package_for_a_driver_that_is_older_than_the_libraries():
    result = emulated(LONG_JOB, driver=12040)
    if "cuda" in result.stdout:
        pytest.skip("this machine has an NVRTC for CUDA 12")
    assert result.stderr.count("the driver only runs CUDA 12. No usable NVRTC") == 1
    assert 'pip install "nvidia-cuda-nvrtc-cu12"' in result.stderr


FORK = """
    import os, signal, sys
    x = wf.ones((3,), device=DEVICE)
    double = wf.compile(lambda x: 2 * x)
    for _ in range(3):
        double(x).numpy()
    if os.fork() == 0:
        signal.alarm(60)
        for use in x.numpy, lambda: x + 1, lambda: double(x), lambda: wf.ones((9,), device=DEVICE):
            try:
                use()
            except RuntimeError as error:
                print("spawn" in str(error))
        wf.synchronize()
        print(wf.sum(wf.ones((3,))).item(), DEVICE in wf.devices())
        sys.exit()
    assert os.wait()[1] == 0
    print(double(x).numpy())
"""
AFTER_FORK = [*4 * ["True"], "3.0 False", "[2. 2. 2.]"]


def test_a_forked_child_is_told_to_spawn_and_keeps_the_cpu():
    assert emulated('    DEVICE = "cuda"' + FORK).stdout.splitlines() == AFTER_FORK


@pytest.mark.parametrize("name", ["cuda", "vulkan"])
def test_a_child_forked_from_a_real_driver_is_too(name, run_python):
    if name not in wf.devices():
        pytest.skip("there is no such device")
    assert run_python(IMPORTS + textwrap.dedent(f'    DEVICE = "{name}"' + FORK)).splitlines() == AFTER_FORK
