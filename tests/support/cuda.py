"""The ways to run the CUDA kernels' source: on a GPU, or on the CPU through tests/cuda/shim."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import shlex
import subprocess
import sysconfig
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from tcvn_reco import sparse
from tcvn_reco.build_info import cuda_kernels
from tcvn_reco.sparse.cuda import runtime

ROOT = Path(__file__).parents[2]
SHIM = ROOT / "tests/cuda/shim"
STREAM = 0x5EED

needs_gpu = pytest.mark.skipif(
    not torch.cuda.device_count(), reason=f"torch {torch.__version__} finds no GPU"
)
needs_kernels = pytest.mark.skipif(
    not importlib.util.find_spec("tcvn_reco._cuda"), reason=f"the CUDA kernels are {cuda_kernels()}"
)
KERNELS = ["emulated", pytest.param("gpu-kernels", marks=[needs_gpu, needs_kernels])]
GPU_DEFAULT = pytest.param("gpu-portable", marks=needs_gpu)


class Controls(ctypes.Structure):
    """As in the shim's threads.cpp."""

    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("launches", "device", "stream", "backwards", "fail_at")
    )


def compile_emulation(library):
    import pybind11

    compiler = shlex.split(os.environ.get("CXX", "c++"))
    includes = [SHIM, ROOT / "csrc", pybind11.get_include(), sysconfig.get_path("include")]
    compiler += ["-std=c++17", "-fPIC", "-fvisibility=hidden", *(f"-I{path}" for path in includes)]
    kernels = ["-x", "c++", *(ROOT / "csrc/cuda").glob("*.cu"), SHIM / "threads.cpp"]
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        for step in (
            ["-c", ROOT / "csrc/cuda/module.cpp"],  # most of the time, even unoptimised
            ["-O2", "-shared", "module.o", *kernels, "-o", library.name],
        ):
            subprocess.run([*compiler, *step], cwd=folder, check=True)
        Path(folder, library.name).replace(library)


@functools.cache
def emulation():
    """tcvn_reco._cuda built on the shim, once for each state of its source, and its controls."""
    from filelock import FileLock

    folders = [SHIM, *(ROOT / "csrc" / name for name in ("cuda", "sparse", "tcvn"))]
    files = [path for folder in folders for path in sorted(folder.rglob("*.*"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
    library = ROOT / "build/emulated" / f"{digest}{sysconfig.get_config_var('EXT_SUFFIX')}"
    library.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(library.with_name("lock")):
        if not library.exists():
            compile_emulation(library)
    spec = importlib.util.spec_from_file_location("emulated._cuda", library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module, Controls.in_dll(ctypes.CDLL(library), "shim_controls")


@contextmanager
def cpu_as_gpu():
    """The layers take CPU tensors for CUDA ones. Gives the shim's controls."""
    module, controls = emulation()
    controls.__init__(0, 0, 0, 0, 0)
    stream = SimpleNamespace(cuda_stream=STREAM)
    streams = SimpleNamespace(device=nullcontext, current_stream=lambda: stream)
    with mock.patch.multiple(
        runtime, DEVICE_TYPE="cpu", extension=lambda: module, torch=SimpleNamespace(cuda=streams)
    ):
        yield controls


@contextmanager
def running_on(name):
    """For a value of KERNELS, GPU_DEFAULT or "portable". Gives the device to use."""
    if name == "emulated":
        with cpu_as_gpu(), sparse.use_cuda_kernels():
            yield torch.device("cpu")
    else:
        with sparse.use_cuda_kernels() if name == "gpu-kernels" else sparse.use_portable():
            yield torch.device("cuda" if name.startswith("gpu") else "cpu")
