"""The framework's errors, with art's categories and exit codes."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

from tcvn_reco.errors import Error


class Configuration(Error):
    """The job's settings are wrong, or do not fit its modules or its input."""

    exit_code = 9


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    spellings = {other.lower(): other for other in known}
    for nearest in get_close_matches(name.lower(), spellings, n=1):
        return f'did you mean "{spellings[nearest]}"?'
    return f"known: {', '.join(sorted(spellings.values())) or 'none'}"
