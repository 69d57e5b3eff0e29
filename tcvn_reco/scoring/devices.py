"""The devices that a user may ask for. Checking "cpu" does not import torch."""

from __future__ import annotations

import re

from tcvn_reco.errors import InputError


def check_device(device: object) -> str:
    """The name of `device`: "cpu", "cuda" or "cuda:N". An error says why it is not there.

    No CUDA context is made, so the process can still fork.
    """
    name = str(device).strip().lower()
    if name == "cpu":
        return name
    match = re.fullmatch(r"cuda(?::(0|[1-9][0-9]{0,3}))?", name)
    if not match:
        raise InputError(f'unknown device {str(device)!r}; expected "cpu", "cuda" or "cuda:N"')

    import torch

    count = torch.cuda.device_count()
    if int(match[1] or 0) < count:
        return name
    if not torch.backends.cuda.is_built():
        cause = f"torch {torch.__version__} was built without CUDA; install a CUDA build of it"
    elif count == 0:
        cause = "torch finds no GPU; check the driver (nvidia-smi) and CUDA_VISIBLE_DEVICES"
    else:
        cause = f"the last GPU that torch finds is cuda:{count - 1}"
    raise InputError(f'the device "{name}" is not available: {cause}')
