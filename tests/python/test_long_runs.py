"""Checkpoints, files larger than the memory, and several processes."""

import os
import struct
import textwrap
import zlib

import numpy as np
import pytest
import safetensors
from numpy.testing import assert_allclose, assert_array_equal

import weft as wf
from weft import nn, optim


def linear_trainer(lr=0.1):
    model = nn.Linear(3, 1)
    sgd = optim.SGD(model.parameters(), lr=lr)
    return wf.Trainer(model, lambda x: wf.mean((model(x) - 1) ** 2), sgd, device="cpu")


def test_safetensors_opens_a_checkpoint_and_the_checksum_is_the_manuals(tmp_path):
    trainer = linear_trainer()
    trainer.save(tmp_path / "run")
    with safetensors.safe_open(tmp_path / "run", "numpy") as file:
        metadata = file.metadata()
        assert_array_equal(file.get_tensor("model.weight"), trainer.model.weight.numpy())
    stored = metadata.pop("weft.checksum")
    assert metadata == {"format": "weft-trainer", "version": "2"}

    fields = [text.encode() for pair in sorted(metadata.items()) for text in pair]
    for name, tensor in sorted(safetensors.deserialize((tmp_path / "run").read_bytes())):
        shape = np.array(tensor["shape"], "<i8").tobytes()
        fields += [name.encode(), tensor["dtype"].encode(), shape, bytes(tensor["data"])]
    content = b"".join(struct.pack("<Q", len(field)) + field for field in fields)
    assert stored == f"crc32:{zlib.crc32(content):08x}"


def test_fit_stops_on_a_loss_that_is_not_finite():
    with pytest.raises(RuntimeError, match="the loss became"):
        linear_trainer(lr=1e6).fit(wf.data.Loader(np.ones((4, 3))), epochs=10**9)


def test_a_mapped_file_gives_the_batches_of_the_array(tmp_path):
    x = np.arange(90, dtype=np.float32).reshape(30, 3)
    np.save(tmp_path / "x.npy", x)
    memmap = np.load(tmp_path / "x.npy", mmap_mode="r")

    def batches(array):
        return np.concatenate([rows.numpy() for (rows,) in wf.data.Loader(array, 4, shuffle=True, seed=1)])

    assert_array_equal(batches(wf.load(tmp_path / "x.npy", mmap=True)["arr_0"]), batches(x))
    assert_array_equal(batches(memmap[7:]), batches(x[7:]))
    changed = np.load(tmp_path / "x.npy", mmap_mode="c")
    changed += 1
    for mapped, plain in ((memmap[:, :2], x[:, :2]), (changed, x + 1)):
        with pytest.warns(UserWarning, match="read into memory"):
            assert_array_equal(batches(mapped), batches(plain))


def test_a_memmap_larger_than_the_memory_trains_without_growing(tmp_path, run_python):
    path = str(tmp_path / "x.npy")
    np.lib.format.open_memmap(path, "w+", np.float32, (2**25, 4096))  # 512 GiB that take no room
    growth = run_python(f"""
        import resource, sys, numpy as np, weft as wf
        model = wf.nn.Linear(4096, 1)
        sgd = wf.optim.SGD(model.parameters(), lr=0.1)
        trainer = wf.Trainer(model, lambda x: wf.mean((model(x) - 1) ** 2), sgd, device="cpu")
        loader = wf.data.Loader(np.load({path!r}, mmap_mode="r")[5:], batch_size=32, shuffle=True)
        def size():
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
        trainer.fit(loader, steps=10)
        before = size()
        trainer.fit(loader, steps=200)
        assert abs(model.bias.item() - 1) < 1e-5
        print(size() - before)
    """)
    os.remove(path)
    assert int(growth) < 20 * 2**20


def test_two_processes_give_the_losses_of_one(device, run_python, run_processes):
    program = textwrap.dedent(f"""
        import numpy as np, weft as wf
        wf.random.seed(wf.distributed.rank())
        model = wf.nn.Linear(1, 1)
        x = np.linspace(-1, 1, 23).reshape(-1, 1)
        sgd = wf.optim.SGD(model.parameters(), lr=0.1)
        trainer = wf.Trainer(model, lambda x: wf.mean((model(x) - x) ** 2), sgd, {device!r}, distributed=True)
        history = trainer.fit(wf.data.Loader(x, batch_size=5, shuffle=True), epochs=3)
        if wf.distributed.rank() == 0:
            print(wf.distributed.size(), *history.loss)
    """)
    together, alone = (
        np.array(text.split(), float) for text in (run_processes(program), run_python(program))
    )
    assert (together[0], alone[0]) == (2, 1)
    assert_allclose(together[1:], alone[1:], rtol=1e-4)
