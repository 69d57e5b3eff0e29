"""What this installation is, for `tcvn info` and for provenance."""

from tcvn_reco import __version__, _core


def build_info() -> dict[str, str]:
    return {
        "version": __version__,
        "compiler": _core.COMPILER,
        "instruction_set": _core.instruction_set(),
        "instruction_sets": " ".join(_core.instruction_sets()),
    }
