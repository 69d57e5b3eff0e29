"""Builds the C++ hosts as a user would, and talks to them."""

import os
import subprocess
from pathlib import Path

import numpy as np
import psutil
import torch

from cmake import CMAKE_BIN_DIR

REPOSITORY = Path(__file__).parents[2]
CURRENT_LIBTORCH = Path(torch.__file__).parent

_PROJECTS = ("examples/cpp/plain", "examples/cpp/portable", "examples/cpp/native")


def cmake(*arguments):
    command = [Path(CMAKE_BIN_DIR, "cmake"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"cmake {arguments}\n{result.stdout}{result.stderr}")


def build_hosts(folder, name, libtorch):
    """Install the libraries in `folder / name`, and put the hosts in its bin. Returns that prefix.

    Calls with one folder share a build tree, so the core is compiled once.
    """
    prefix = folder / name
    options = (
        f"-DLIBTORCH={libtorch}",
        f"-DCMAKE_INSTALL_PREFIX={prefix}",
        "-DCMAKE_INSTALL_LIBDIR=lib",
    )
    _build(REPOSITORY, folder / "build", *options)
    cmake("--install", folder / "build")
    for project in (*_PROJECTS, "tests/export/hosts"):
        _build(
            REPOSITORY / project,
            prefix / project,
            f"-DLIBTORCH={libtorch}",
            f"-DCMAKE_PREFIX_PATH={prefix}",
            f"-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={prefix / 'bin'}",
            "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed",
        )
    return prefix


def _build(source, tree, *options):
    cmake("-S", source, "-B", tree, *options)
    cmake("--build", tree, "--parallel", 2)


class HostError(Exception):
    """The host stopped in good order, with this message."""


class Host:
    """A running host. Calling it scores one slice, and sets `milliseconds`."""

    def __init__(self, program, model, environment=os.environ):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = psutil.Popen([program, model, "/dev/stdin"], env=environment, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.communicate()

    def __call__(self, maps):
        values = np.asarray(maps, np.float32)
        try:
            self.process.stdin.write(np.int64(values.size).tobytes() + values.tobytes())
            self.process.stdin.flush()
        except BrokenPipeError:
            pass  # its message says why
        if line := self.process.stdout.readline():
            self.milliseconds, *scores = map(float, line.split())
            return np.array(scores)
        message, status = self.process.stderr.read().decode(), self.process.wait()
        raise HostError(message) if status == 1 else RuntimeError(f"status {status}: {message}")

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 1e6
