"""Builds tcvn_reco._core. It includes no torch header, so one binary serves every PyTorch."""

from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import setup


def sources(pattern: str) -> list[str]:
    folders = ("sparse", "cpu", "engine", "tcvn", "python")
    return sorted(str(path) for folder in folders for path in Path("csrc", folder).glob(pattern))


ParallelCompile("TCVN_BUILD_JOBS", max=8).install()
setup(
    ext_modules=[
        Pybind11Extension(
            "tcvn_reco._core",
            sources("*.cpp"),
            depends=sources("*.h"),
            include_dirs=["csrc"],
            cxx_std=17,
            # Nothing reads errno or traps, and loops with a branch or a square root vectorise
            # only if the compiler knows it. Neither flag changes a result.
            extra_compile_args=["-O3", "-fno-math-errno", "-fno-trapping-math"],
        )
    ]
)
