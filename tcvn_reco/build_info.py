"""What this installation is, for `tcvn info` and for provenance."""

from pathlib import Path

from tcvn_reco import __version__, _core

# setup.py writes it. Reading it is cheaper than loading the kernels, and it can say why not.
_CUDA_RECORD = Path(__file__).with_name("_cuda.txt")


def cuda_kernels() -> str:
    """What the CUDA kernels were built for, or why they were not."""
    return _CUDA_RECORD.read_text("utf-8").strip() if _CUDA_RECORD.exists() else "not built"


def build_info() -> dict[str, str]:
    return {
        "version": __version__,
        "compiler": _core.COMPILER,
        "instruction_set": _core.instruction_set(),
        "instruction_sets": " ".join(_core.instruction_sets()),
        "cuda_kernels": cuda_kernels(),
    }
