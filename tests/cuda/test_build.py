"""setup.py's choice to build the CUDA kernels or not."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support.cuda import ROOT


def build(folder, **switches):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TCVN_CUDA")}
    command = [sys.executable, "setup.py", "build_cuda", "--build-lib", folder]
    return subprocess.run(
        command, cwd=ROOT, env=environment | switches, capture_output=True, text=True
    )


def record(folder):
    return (folder / "tcvn_reco/_cuda.txt").read_text()


def modules(folder):
    return list(folder.glob("tcvn_reco/_cuda*.so"))


def script(folder, body, architectures=(75,)):
    path = folder / "nvcc"
    listed = " ".join(f"sm_{number}" for number in architectures)
    path.write_text(f'#!/bin/sh\n[ "$1" = --list-gpu-code ] && exec echo {listed}\n{body}\n')
    path.chmod(0o755)
    return str(path)


def test_without_nvcc_the_build_goes_on_and_says_why(tmp_path):
    done = build(tmp_path, CUDACXX="no-such-nvcc")
    assert done.returncode == 0
    assert record(tmp_path) == "not built (no-such-nvcc was not found)\n"
    assert record(tmp_path) in done.stdout


def test_an_nvcc_that_fails_is_an_error_only_if_cuda_is_forced_on(tmp_path):
    nvcc = script(tmp_path, "echo 'a remark\nerror: unsupported GNU version' >&2; exit 1")
    cause = "cannot compile a trial file: error: unsupported GNU version"
    assert build(tmp_path, CUDACXX=nvcc).returncode == 0
    assert cause in record(tmp_path)
    forced = build(tmp_path, CUDACXX=nvcc, TCVN_CUDA="1")
    assert forced.returncode == 1
    assert f"TCVN_CUDA=1, but {nvcc} {cause}" in forced.stderr


@pytest.mark.parametrize(
    ("known", "built"),
    [((52, 70, 72, 75, 90), [70, 75, 90]), ((75, 80, 100, 103, 120, 121), [75, 80, 100, 120])],
)
def test_the_default_is_what_nvcc_knows_from_v100_to_blackwell(tmp_path, known, built):
    build(tmp_path, CUDACXX=script(tmp_path, f'echo "$@" >> {tmp_path}/calls', known))
    first_call = (tmp_path / "calls").read_text().splitlines()[0]
    expected = [*(f"sm_{number}" for number in built), f"compute_{built[-1]}"]
    assert re.findall(r",code=(\w+)", first_call) == expected


@pytest.mark.parametrize("switch", ["TCVN_CUDA", "TCVN_CUDA_ARCHITECTURES"])
def test_a_mistyped_switch_is_an_error(tmp_path, switch):
    done = build(tmp_path, **{switch: "yes"})
    assert done.returncode == 1
    assert f"error: {switch} must be" in done.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")
def test_the_real_build_loads_without_a_driver_and_can_be_switched_off(tmp_path):
    done = build(tmp_path, TCVN_CUDA="1", TCVN_CUDA_ARCHITECTURES="7.5")
    assert done.returncode == 0, done.stderr
    assert record(tmp_path).endswith("for sm_75 and PTX\n")
    program = f"""
import sys, torch
sys.path.append({str(tmp_path / "tcvn_reco")!r})
import _cuda
_cuda.Launcher(-1, 0).connect(torch.arange(3), torch.arange(3), ((1, 1),) * 3)
"""
    launch = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "errors.Error: cannot launch the CUDA kernel find_neighbours: " in launch.stderr

    build(tmp_path, TCVN_CUDA="0")
    assert record(tmp_path) == "not built (TCVN_CUDA=0)\n"
    assert not modules(tmp_path)
