"""Jobs under other launchers, and on two hosts, which are network namespaces of the test's own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

# It goes on from its checkpoint, and prints the job's size, where it began and the losses of its epochs.
TRAIN = """
import json, os, sys, time
import numpy as np, weft as wf
from weft import nn, optim

path, more = sys.argv[1], int(sys.argv[2])
wf.random.seed(0)
x = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 3))
sgd = optim.SGD(model.parameters(), lr=0.01, momentum=0.5)
trainer = wf.Trainer(model, lambda x: wf.mean((model(x) - x) ** 2), sgd, device="cpu", distributed=True)
loader = wf.data.Loader((x,), batch_size=10, shuffle=True)
if os.path.exists(path):
    trainer.load(path)
first, losses = trainer.epochs, []
for _ in range(more):
    losses += trainer.fit(loader).loss
    trainer.save(path)
    time.sleep(0.1 if more > 1000 else 0)
if wf.distributed.rank() == 0:
    print(json.dumps([wf.distributed.size(), first, losses]))
"""


@pytest.fixture
def train(tmp_path):
    """The command for some more epochs."""
    script = tmp_path / "train.py"
    script.write_text(TRAIN)
    return lambda name, epochs: [sys.executable, str(script), str(tmp_path / name), str(epochs)]


def run(command, **variables):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | variables)


def outcome(command, **variables):
    result = run(command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def parsed(settings):
    return dict(setting.split("=") for setting in settings.split())


@pytest.mark.parametrize(
    "settings",
    [
        "PMI_SIZE=1 PMI_RANK=0 SLURM_STEP_NUM_TASKS=1",
        "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1",
        "SLURM_NTASKS=4 SLURM_PROCID=0",
        "RANK=0 WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none",
        "SLURM_STEP_NUM_TASKS=4 WEFT_DISTRIBUTED=0",
    ],
)
def test_a_lone_task_needs_no_mpi(train, settings):
    assert outcome(train("model", 1), WEFT_MPI_LIBRARY="none", **parsed(settings))[0] == 1


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1", "srun --mpi=pmix"),
        ("RANK=0 WORLD_SIZE=2", "mpirun -n 2"),
        ("RANK=1 WORLD_SIZE=8 PMI_SIZE=1 SLURM_STEP_NUM_TASKS=1", "mpirun -n 8"),
    ],
)
def test_tasks_that_cannot_reach_each_other_refuse_to_train(train, tmp_path, settings, remedy):
    result = run(train("model", 1), **parsed(settings))
    assert result.returncode == 1 and remedy in result.stderr
    assert not (tmp_path / "model").exists()


def test_mpich_gives_the_losses_of_one_process(train):
    if shutil.which("mpirun.mpich") is None:
        pytest.skip("there is no MPICH")
    size, _, losses = outcome(["mpirun.mpich", "-n", "2", *train("together", 3)])
    assert size == 2
    np.testing.assert_allclose(losses, outcome(train("alone", 3))[2], rtol=1e-5)


class Hosts:
    ADDRESSES = ("10.0.0.1", "10.0.0.2")
    PATIENCE = 5

    def __init__(self, folder):
        self.names = [f"weft-{os.getpid()}-{letter}" for letter in "ab"]
        self.shell = folder / "remote-shell"
        self.shell.write_text(
            f'#!/bin/sh\nshift\nexec ip netns exec {self.names[1]} unshare --uts sh -c "hostname b; $*"\n'
        )
        self.shell.chmod(0o755)

    def ip(self, host, command):
        subprocess.run(["ip", "-n", self.names[host], *command.split()], check=True)

    def connect(self):
        self.ip(0, f"link add wire type veth peer name wire netns {self.names[1]}")
        for host, address in enumerate(self.ADDRESSES):
            for command in f"address add {address}/24 dev wire", "link set lo up", "link set wire up":
                self.ip(host, command)

    def mpirun(self, command):
        settings = f"""
            OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp
            OMPI_MCA_plm_rsh_agent={self.shell} PRTE_MCA_plm_ssh_agent={self.shell}
            WEFT_NUM_THREADS=1 WEFT_DISTRIBUTED_TIMEOUT={self.PATIENCE}"""
        places = ",".join(f"{address}:2" for address in self.ADDRESSES)
        launcher = f"mpirun --host {places} --map-by node:oversubscribe --bind-to none -n 4".split()
        return ["ip", "netns", "exec", self.names[0], "env", *settings.split(), *launcher, *command]

    def processes(self, host):
        return list(map(int, run(["ip", "netns", "pids", self.names[host]]).stdout.split()))

    def trainers(self):
        count = 0
        for process in self.processes(0) + self.processes(1):
            with contextlib.suppress(OSError):
                count += Path(f"/proc/{process}/cmdline").read_text().startswith(sys.executable)
        return count

    def kill(self, host):
        for process in self.processes(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)


@pytest.fixture
def hosts(tmp_path):
    has_tools = all(map(shutil.which, ["ip", "unshare", "mpirun"]))
    if not has_tools or "Open MPI" not in run(["mpirun", "--version"]).stdout:
        pytest.skip("needs iproute2 and Open MPI")
    pair = Hosts(tmp_path)
    try:
        if any(run(["ip", "netns", "add", name]).returncode != 0 for name in pair.names):
            pytest.skip("this user cannot make network namespaces")
        pair.connect()
        yield pair
    finally:
        for host, name in enumerate(pair.names):
            pair.kill(host)
            run(["ip", "netns", "delete", name])


def wait_until(has_happened):
    """The limit is only there to tell a hang."""
    deadline = time.monotonic() + 120
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("failure", ["link", "host"])
def test_a_job_on_two_hosts_ends_when_one_is_lost_and_then_resumes(hosts, train, tmp_path, failure):
    log = tmp_path / "log"
    with log.open("w") as output:
        endless = hosts.mpirun(train("model", 10**6))
        job = subprocess.Popen(endless, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    wait_until(lambda: (tmp_path / "model").exists() or job.poll() is not None)
    assert job.poll() is None and hosts.trainers() == 4 and len(hosts.processes(1)) >= 3, log.read_text()
    start = time.monotonic()
    if failure == "link":
        hosts.ip(1, "link set wire down")
    else:
        hosts.kill(1)
    wait_until(lambda: hosts.trainers() == 0)
    print(f"Every process had ended after {time.monotonic() - start:.1f} s.")
    assert failure == "host" or f"has not answered for {hosts.PATIENCE} seconds" in log.read_text()
    # mpirun itself waits for its daemon on the other host, until TCP gives up.
    hosts.ip(1, "link set wire up")
    # That of Open MPI 5 reports a lost daemon, but exits with 0.
    assert job.wait(120) != 0 or "lost communication" in log.read_text()

    size, first, losses = outcome(hosts.mpirun(train("model", 3)))
    assert size == 4 and first > 0
    np.testing.assert_allclose(losses, outcome(train("alone", first + 3))[2][first:], rtol=1e-4)
