"""scripts/setup.sh on other systems, with stand-ins for their package managers."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/setup.sh"
# $ABSENT are not offered, and $BROKEN fail to install.
INSTALL = """
    for word; do case " $ABSENT $BROKEN " in *" $word "*) exit 100 ;; esac; done
    for word; do echo "$word"; done >>"$HOME/installed"
"""
NOTE = 'echo "${0##*/} $*" >>"$HOME/calls"'
APT = {
    "apt-get": f"{NOTE}\ncase $1 in indextargets) echo lists && exit ;; update) exit ;; esac{INSTALL}",
    "apt-cache": 'case " $ABSENT " in *" $2 "*) VERSION="(none)" ;; esac; echo "  Candidate: $VERSION"',
    "dpkg-query": 'grep -qx -- "$4" "$HOME/installed" && echo installed',
    "dpkg": '[ "$2" = 0 ] || [ "$2" = 1.0.0 ]',
    "id": "echo 1000",
    "sudo": f'{NOTE}\n[ -z "$NO_SUDO" ] && exec "$@"',
    "git": NOTE,
    "cmake": NOTE,
    "install": 'mkdir -p "$HOME/include/hwy" && : >"$HOME/include/hwy/highway.h"',
    "true": "",
}
BREW = {"brew": f'[ "$1" = list ] && exec grep -qx -- "$3" "$HOME/installed"{INSTALL}', "c++": ""}


@pytest.fixture
def setup(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in "awk echo env grep mkdir mktemp rm sort xargs".split():
        (tools / name).symlink_to(shutil.which(name))
    (tmp_path / "installed").touch()

    def run(stand_ins, **settings):
        for name, text in stand_ins.items():
            (tools / name).write_text(f"#!/bin/sh\n{text}\n")
            (tools / name).chmod(0o755)
        (tmp_path / "calls").write_text("")
        variables = {"PATH": tools, "HOME": tmp_path, "WEFT_SETUP_PREFIX": tmp_path, "VERSION": "1.2.0"}
        command = [shutil.which("bash"), SCRIPT, "test", "demo"]
        result = subprocess.run(command, env=variables | settings, capture_output=True, text=True)
        result.installed = (tmp_path / "installed").read_text().split()
        result.calls = (tmp_path / "calls").read_text()
        return result

    return run


def test_an_optional_package_that_is_absent_or_broken_is_left_out(setup):
    result = setup(APT, ABSENT="libdnnl-dev dataset-fashion-mnist", BROKEN="mpich")
    assert result.returncode == 0, result.stderr
    assert {"g++", "libhwy-dev", "libgtest-dev", "openmpi-bin", "fortunes"} <= set(result.installed)
    assert "without libdnnl-dev" in result.stderr and "without mpich" in result.stderr


def test_a_second_run_asks_for_no_password(setup):
    assert "sudo" in setup(APT, ABSENT="libdnnl-dev").calls
    again = setup(APT, ABSENT="libdnnl-dev")
    assert again.returncode == 0 and "sudo" not in again.calls


def test_only_a_needed_package_stops_it(setup):
    assert "could not install" in setup(APT, BROKEN="libfmt-dev").stderr
    refused = setup(APT, NO_SUDO="1")
    assert refused.returncode == 1 and "As root, run: apt-get install" in refused.stderr
    assert setup(APT, BROKEN="mpich").returncode == 0
    assert setup(APT, NO_SUDO="1").returncode == 0


@pytest.mark.parametrize("settings", [{"ABSENT": "libhwy-dev"}, {"VERSION": "1.0.0"}])
def test_highway_is_built_once_where_the_release_has_none_that_suits(setup, settings):
    result = setup(APT, **settings)
    assert result.returncode == 0, result.stderr
    assert "libhwy-dev" not in result.installed and "cmake --install" in result.calls
    assert "git" not in setup(APT, **settings).calls


def test_homebrew(setup):
    result = setup(BREW, ABSENT="onednn")
    assert result.returncode == 0, result.stderr
    assert {"fmt", "highway", "molten-vk", "open-mpi"} <= set(result.installed)
    assert "without onednn" in result.stderr
