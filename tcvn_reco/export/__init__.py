"""TorchScript files for C++ hosts. docs/export.md describes them.

Importing this package defines the native operators, so `torch.jit.load` then reads either kind.
"""

from tcvn_reco.export.files import export, load, read_metadata

__all__ = ["export", "load", "read_metadata"]
