"""The profiler and detect_nan."""

import json
import os
import subprocess
import sys
import threading
from itertools import pairwise

import numpy as np
import pytest

import weft as wf
from weft import nn, optim
from weft.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        self.blocks = [nn.Sequential(nn.Linear(200, 300), nn.Tanh())]
        self.head = nn.Linear(300, 200)

    def forward(self, x):
        return self.head(self.blocks[0](x))


def make_trainer(device):
    wf.random.seed(0)
    model = Net()
    return model, wf.Trainer(model, lambda x: F.mse_loss(model(x), x), optim.Adam(model.parameters()), device)


BATCH = np.random.default_rng(0).normal(size=(24, 200)).astype(np.float32)


def test_eager_kernels_have_names_calls_and_bytes(device):
    x = wf.ones((32, 8), device=device)
    with wf.profile() as p:
        for _ in range(3):
            wf.exp(x)
        wf.formula("s[i] := x[i,j]", x=x)
    wf.sin(x)
    found = {kernel.name: (kernel.device, kernel.calls, kernel.bytes) for kernel in p.kernels()}
    assert found == {"exp": (device, 3, 3 * 2048), "s[i] := x[i,j]": (device, 1, 1024 + 128)}
    assert "s[i] := x[i,j]" in p.table()


def test_a_compiled_step_is_named_by_layer_and_gives_the_same_losses(device):
    (_, plain), (_, watched) = make_trainer(device), make_trainer(device)
    with wf.profile() as p:
        losses = [watched.step(BATCH).item() for _ in range(3)]
    assert losses == [plain.step(BATCH).item() for _ in range(3)]
    names = " + ".join(kernel.name for kernel in p.kernels())
    for name in ("blocks.0.0: ", "head: ", "gradient of head: "):
        assert name in names, p.table()
    assert sum(kernel.seconds for kernel in p.kernels()) > 0


def test_fit_counts_every_step(device):
    _, trainer = make_trainer(device)
    with wf.profile() as p:
        trainer.fit(wf.data.Loader((BATCH,), batch_size=4), epochs=2)
    assert {kernel.calls for kernel in p.kernels() if "gradient" in kernel.name} == {12}


def test_the_trace_keeps_text_as_text_and_its_events_apart(device, tmp_path):
    model = nn.Sequential(nn.Linear(2, 2))
    setattr(holder := nn.Module(), name := 'a"\\\n<é>', model)
    holder.forward = model
    holder.to(device)
    with wf.profile() as p:
        for _ in range(5):
            holder(wf.ones((1, 2)))
    p.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert sum(event["name"] == f"{name}.0: Linear" for event in spans) == 5
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(spans))
    assert len(p.table().splitlines()) == len(p.kernels()) + 2
    with pytest.raises(FileNotFoundError):
        p.save(tmp_path / "missing" / "trace.json")


def test_observers_belong_to_their_thread():
    results = []
    with wf.profile() as p, wf.detect_nan():
        thread = threading.Thread(target=lambda: results.append(wf.log(-wf.ones(())).item()))
        thread.start()
        thread.join()
    assert np.isnan(results[0]) and not p.kernels()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: wf.exp(wf.log(x - 2)), '"log" made a NaN in its float32'),
        (wf.grad(lambda x: wf.sum(wf.sqrt(x - 1) - wf.sqrt(x - 1))), '"gradient of s'),
        (lambda x: wf.formula("y[i] := sqrt(-x[i])", x=x), r'"y\[i\] := sqrt\(-x\[i\]\)" made'),
        (lambda x: x * wf.asarray(np.float32([1, np.nan, 1])), '"multiply" passed on'),
    ],
)
def test_the_first_nan_is_named(device, compiled, function, words):
    function = wf.compile(function) if compiled else function
    x = wf.ones((3,), device=device)
    assert np.isnan(function(x).numpy()).any()
    with wf.detect_nan(), pytest.raises(RuntimeError, match=words):
        function(x)


def test_a_step_with_a_nan_changes_nothing(device):
    (_, plain), (model, trainer) = make_trainer(device), make_trainer(device)
    with wf.detect_nan():
        assert trainer.step(BATCH).item() == plain.step(BATCH).item()
        before = model.head.weight.value.numpy()
        with pytest.raises(RuntimeError, match=r'"blocks.0.0: Linear" made a NaN'):
            trainer.step(BATCH * np.float32("inf"))
    np.testing.assert_array_equal(model.head.weight.value.numpy(), before)


@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's tools need Linux")
@pytest.mark.parametrize(
    ("variable", "folder"), [("LD_LIBRARY_PATH", "."), ("PYTHONPATH", "nvidia/nvtx/lib")]
)
def test_an_attached_tool_sees_ranges(tmp_path, variable, folder):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / "nvtx.cpp").write_text(
        "#include <stdio.h>\n"
        'extern "C" int nvtxRangePushA(const char* name) { return printf("<%s", name); }\n'
        'extern "C" int nvtxRangePop() { return printf(">"); }'
    )
    subprocess.run(
        ["c++", "-shared", "-fPIC", "nvtx.cpp", "-o", f"{folder}/libnvtx3interop.so.1"],
        cwd=tmp_path,
        check=True,
    )
    program = [sys.executable, "-c", "import weft as wf; wf.compile(wf.sin)(wf.exp(wf.asarray([1.0])))"]
    folders = os.pathsep.join([str(tmp_path), os.environ.get(variable, "")])
    plain = os.environ | {variable: folders}
    assert subprocess.check_output(program, env=plain) == b""
    attached = subprocess.check_output(program, env=plain | {"NVTX_INJECTION64_PATH": "tool"})
    assert attached == b"<exp><a compiled function>"
