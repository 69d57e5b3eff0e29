"""What a writer says of a file that it has finished."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Written(NamedTuple):
    """A finished output.

    Attributes:
        path: Its name.
        entries: How many entries it has; None for a file of histograms.
        notes: What was summed, changed or left out. Show them to the user.
    """

    path: Path
    entries: int | None = None
    notes: Sequence[str] = ()
