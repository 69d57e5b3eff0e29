"""Builds tcvn_reco._core and, where there is nvcc, tcvn_reco._cuda. docs/gpu.md has the switches.

Neither includes a torch header, so one binary serves every PyTorch.
"""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import ClassVar

import pybind11
from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import Command, setup
from setuptools.command.build import build
from setuptools.errors import CompileError, OptionError

# From V100 to Blackwell. Only those that nvcc knows are built: CUDA 13 dropped V100.
ARCHITECTURES = (70, 75, 80, 86, 89, 90, 100, 120)
TRIAL = """#include "cuda/launch.cuh"
__global__ void nothing(int) {}
void trial() { tcvn::cuda::launch({}, "nothing", nothing, 1, 0); }
"""


def sources(pattern: str) -> list[str]:
    folders = ("sparse", "cpu", "engine", "tcvn", "training", "python")
    return sorted(str(path) for folder in folders for path in Path("csrc", folder).glob(pattern))


def architectures() -> list[int]:
    text = os.environ.get("TCVN_CUDA_ARCHITECTURES", "").strip()
    if not text:
        known = run_nvcc("cannot list its architectures", "--list-gpu-code").split()
        if usual := [target for target in ARCHITECTURES if f"sm_{target}" in known]:
            return usual
        raise CompileError(f"{find_nvcc()} knows none of the architectures {ARCHITECTURES}")
    names = re.findall(r"[^\s,;]+", text.replace("sm_", "").replace(".", ""))
    if not names or not all(re.fullmatch("[1-9][0-9]{1,2}", name) for name in names):
        raise OptionError(f'TCVN_CUDA_ARCHITECTURES must be like "80 90", got {text!r}')
    return sorted(set(map(int, names)))


def find_nvcc() -> str:
    home = os.environ.get("CUDA_HOME")
    wanted = os.environ.get("CUDACXX") or (str(Path(home, "bin", "nvcc")) if home else "nvcc")
    found = shutil.which(wanted)
    if not found:
        raise CompileError(f"{wanted} was not found")
    return found


def run_nvcc(failure: str, *arguments: str | Path) -> str:
    nvcc = find_nvcc()
    try:
        done = subprocess.run([nvcc, *arguments], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise CompileError(f"{nvcc} {failure}: {error}") from None
    print(done.stderr, end="")
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if re.search("error|fatal", line)), lines[0])
        raise CompileError(f"{nvcc} {failure}: {cause}")
    return done.stdout


def compile_kernels(module: Path, targets: list[int]) -> str:
    """nvcc links too, with its static runtime, so the module loads where there is no driver."""
    flags = ["-std=c++17", "-O3", "-shared", "-Icsrc", "-Xcompiler=-fPIC,-fvisibility=hidden"]
    flags += [f"-gencode=arch=compute_{target},code=sm_{target}" for target in targets]
    flags += [f"-gencode=arch=compute_{targets[-1]},code=compute_{targets[-1]}"]
    flags += [f"--threads={os.environ.get('TCVN_BUILD_JOBS', 0)}"]
    flags += ["-diag-suppress=554"]  # that a view of constants converts to itself
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, "trial.cu")
        trial.write_text(TRIAL)
        run_nvcc("cannot compile a trial file", *flags, trial, "-o", trial.with_suffix(".so"))
    flags += ["-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")]
    files = [*sorted(Path("csrc/cuda").glob("*.cu")), "csrc/cuda/module.cpp"]
    run_nvcc("cannot compile the kernels", *flags, *files, "-o", module)
    release = run_nvcc("has no version", "--version").partition("release ")[2].partition(",")[0]
    return f"built with nvcc {release} for {' '.join(f'sm_{target}' for target in targets)} and PTX"


class BuildCuda(Command):
    description = "build the CUDA kernels, or record why not"
    user_options: ClassVar = [
        ("build-lib=", "b", "the folder that holds the built package"),
        ("inplace", "i", "put them in the source tree"),
    ]
    boolean_options: ClassVar = ["inplace"]

    def initialize_options(self) -> None:
        self.build_lib = None
        self.inplace = self.editable_mode = False

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_lib", "build_lib"))

    def get_source_files(self) -> list[str]:
        return sorted(map(str, Path("csrc/cuda").iterdir()))

    def run(self) -> None:
        switch = os.environ.get("TCVN_CUDA", "")
        if switch not in ("", "0", "1"):
            raise OptionError(f"TCVN_CUDA must be 0 or 1, got {switch!r}")
        package = Path("." if self.inplace or self.editable_mode else self.build_lib, "tcvn_reco")
        package.mkdir(parents=True, exist_ok=True)
        module = package / f"_cuda{sysconfig.get_config_var('EXT_SUFFIX')}"
        record = package / "_cuda.txt"
        for earlier in (module, record):
            earlier.unlink(missing_ok=True)
        outcome = "not built (TCVN_CUDA=0)"
        try:
            if switch != "0":
                outcome = compile_kernels(module, architectures())
        except CompileError as error:
            if switch == "1":
                raise CompileError(f"TCVN_CUDA=1, but {error}") from None
            outcome = f"not built ({error})"
        # pip hides a build's output, so `tcvn info` repeats this.
        record.write_text(outcome + "\n", "utf-8")
        print(f"CUDA kernels: {outcome}")


class Build(build):
    # First, so that a mistake in a switch shows before the long compile.
    sub_commands: ClassVar = [("build_cuda", None), *build.sub_commands]


ParallelCompile("TCVN_BUILD_JOBS", max=8).install()
setup(
    cmdclass={"build": Build, "build_cuda": BuildCuda},
    ext_modules=[
        Pybind11Extension(
            "tcvn_reco._core",
            sources("*.cpp"),
            depends=sources("**/*.h"),
            include_dirs=["csrc"],
            cxx_std=17,
            # Nothing reads errno or traps, and loops with a branch or a square root vectorise
            # only if the compiler knows it. Neither flag changes a result.
            extra_compile_args=["-O3", "-fno-math-errno", "-fno-trapping-math"],
        )
    ],
)
