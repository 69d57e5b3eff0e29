"""Results that print in a few lines."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

_MOST_ITEMS = 12


class Brief:
    """Prints the numbers among an object's attributes, and only the shapes of its arrays."""

    def __repr__(self) -> str:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        fields = ", ".join(f"{name}={_briefly(value)}" for name, value in public.items())
        return f"{type(self).__name__}({fields})"


def _briefly(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"array{value.shape}"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(map(str, list(value)[:_MOST_ITEMS])) + "}"
    if isinstance(value, list | tuple):
        few = len(value) <= _MOST_ITEMS and all(isinstance(item, str) for item in value)
        return repr(value) if few else f"[{len(value)} items]"
    return repr(value) if isinstance(value, int | str | None) else f"<{type(value).__name__}>"
