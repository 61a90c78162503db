import os
import shutil
import subprocess
import sys
import textwrap

import pytest

import weft as wf

os.environ.setdefault("WEFT_VERIFY", "1")

# Otherwise JAX takes most of a card for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Otherwise weft would take the NVRTC that PyTorch loads, whose kernels the emulator cannot run.
if "cuda" in wf.devices():
    wf.exp(wf.ones((3,), device="cuda")).numpy()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param not in wf.devices():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture
def run_python():
    """Runs a program in a new process, which must end cleanly, and gives its output."""

    def run(program):
        command = [sys.executable, "-c", textwrap.dedent(program)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        assert "nanobind" not in result.stderr
        return result.stdout

    return run


@pytest.fixture
def run_processes():
    """The same in two processes under mpirun."""
    if shutil.which("mpirun") is None:
        pytest.skip("there is no mpirun")
    permissions = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }

    def run(program):
        command = ["mpirun", "-n", "2", sys.executable, "-c", textwrap.dedent(program)]
        job = subprocess.run(
            command, capture_output=True, text=True, timeout=300, env=os.environ | permissions
        )
        assert job.returncode == 0, job.stderr
        return job.stdout

    return run


@pytest.fixture
def exports(monkeypatch):
    """Grows by one for each call of `torch.export`."""
    import torch

    calls, export = [], torch.export.export
    monkeypatch.setattr(torch.export, "export", lambda *a, **k: calls.append(1) or export(*a, **k))
    return calls


@pytest.fixture
def torch_seed():
    import torch

    torch.manual_seed(0)
