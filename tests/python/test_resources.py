"""Memory and the kernel cache."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

MIB = 1 << 20


@contextlib.contextmanager
def room(size, device):
    wf.memory.trim(device)
    wf.memory.set_limit(wf.memory.stats(device)["in_use"] + size, device)
    try:
        yield
    finally:
        wf.memory.set_limit(None, device)


def zeros(size, device):
    return wf.asarray(np.zeros(size // 4, np.float32), device=device)


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


def test_trim_and_peak(device):
    wf.memory.trim(device)
    wf.memory.reset_peak(device)
    before = wf.memory.stats(device)
    assert before["peak"] == before["in_use"] == before["reserved"]
    zeros(8 * MIB, device)
    assert wf.memory.stats(device) == {
        key: size + 8 * MIB * (key != "in_use") for key, size in before.items()
    }
    wf.memory.trim(device)
    wf.memory.reset_peak(device)
    assert wf.memory.stats(device) == before


def test_running_out_names_the_sizes_and_the_holders(device):
    with room(100 * MIB, device):
        held = [zeros(32 * MIB, device) for _ in range(3)]
        with pytest.raises(MemoryError) as error:
            zeros(16 * MIB, device)
        for words in ("16.0 MiB more, for float32(4194304,)", "96.0 MiB in 3 x float32(8388608,)", "limit"):
            assert words in str(error.value)
        del held, error
        assert zeros(96 * MIB, device).shape == (24 * MIB,)


def test_an_idle_function_gives_up_its_working_memory(device):
    x = wf.asarray(np.ones((1024, 2), np.float32), device=device)
    total = wf.compile(lambda x: wf.sum(wf.sort(x @ x.T)[:, 0]))
    with room(64 * MIB, device):
        assert total(x).item() == 2048
        zeros(64 * MIB, device)
        assert total(x).item() == 2048


def test_a_step_without_room_changes_nothing(device):
    model = nn.Sequential(nn.Linear(64, 256), nn.BatchNorm1d(256), nn.Dropout(0.5), nn.Linear(256, 64))
    adam = optim.Adam(model.parameters())
    trainer = wf.Trainer(model, lambda x: F.mse_loss(model(x), x), adam, device=device)
    x = np.random.default_rng(0).normal(size=(128, 64)).astype(np.float32)
    trainer.step(x)
    failures = 0
    for size in range(0, 4 * MIB, 32 << 10):
        # The snapshot shares the Variables' memory, so the step has to copy them one by one.
        before = model.state_dict() | adam.state_dict()
        try:
            with room(size, device):
                trainer.step(x)
            break
        except MemoryError:
            failures += 1
        for name, value in (model.state_dict() | adam.state_dict()).items():
            np.testing.assert_array_equal(value.numpy(), before[name].numpy(), name)
    assert failures > 5
    assert not np.array_equal(model[0].weight.value.numpy(), before["0.weight"].numpy())


def test_a_negative_limit_is_refused():
    with pytest.raises(ValueError, match="cannot be -1"):
        wf.memory.set_limit(-1, "cpu")


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("2MiB", "limit is 2.0 MiB"),
        ("1.5 kB", "limit is 1.5 KiB"),
        ("2,5G", "such as 512MiB"),
        ("-1", "such as"),
    ],
)
def test_the_limit_comes_from_the_environment(limit, message):
    assert message in python("-c", "import weft; weft.ones((1 << 20,))", WEFT_MEMORY_LIMIT=limit).stderr


def test_the_log_shows_each_compilation():
    program = "import weft; f = weft.compile(weft.exp); f(weft.ones((2,))); f(weft.ones((2,)))"
    assert python("-c", program, WEFT_LOG="1").stderr.count("weft: compiled a program for cpu") == 1
    assert python("-c", program).stderr == ""


def test_a_second_run_hits_the_cache_and_clearing_spares_other_files(device, tmp_path):
    if device == "cpu":
        pytest.skip("the CPU compiles nothing")
    (tmp_path / "notes.txt").write_text("mine")
    program = f"import weft; weft.ones((3,), device='{device}').numpy(); print(*weft.cache.stats().values())"
    runs = [python("-c", program, WEFT_CACHE_DIR=str(tmp_path)).stdout.split() for _ in range(2)]
    (_, first_misses, size), (hits, misses, _) = ([int(word) for word in run] for run in runs)
    assert first_misses > 0 and size > 0 and hits > 0 and misses == 0
    python("-c", "import weft; weft.cache.clear()", WEFT_CACHE_DIR=str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_command_shows_and_clears_the_cache(tmp_path):
    (tmp_path / "weft-entry-0").write_bytes(bytes(2048))
    (tmp_path / "notes.txt").write_text("mine")

    def weft(*words):
        return python("-m", "weft", "cache", *words, WEFT_CACHE_DIR=str(tmp_path))

    assert weft().stdout == f"{tmp_path}: 1 entries, 2.0 KiB\n"
    assert weft("clean").returncode == 2
    assert "removed 1" in weft("clear").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
