"""Exposure: which numbers in a file count protons on target or live time, and their totals."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from tcvn_reco.errors import InputError

InputT = TypeVar("InputT", bound=Sized)

# Words end at punctuation, digits and changes of case. POT is one in POTsum and at the end of
# capitals (BNBPOT), but not in SPOT, DEPOT or HYPOTHESIS.
_CAPITAL = "[A-Z](?![a-z])"
_CAPITAL_POT = f"(?<!S)(?<!DE)POT(?:[sS](?![a-z]))?(?!{_CAPITAL})"
_WORDS = re.compile(f"{_CAPITAL_POT}|[A-Z]?[a-z]+|(?:(?!{_CAPITAL_POT}){_CAPITAL})+|[A-Z]")
# Lower-case names run words together, as LArSoft's totgoodpot and NOvA's spillpot do.
_AFFIX = "(?:total|tot|sum|good|spill|subrun|run|file|beam|data|mc|true|tree|hist|count|summary)*"
_POT = re.compile(f"[hn]?{_AFFIX}pots?{_AFFIX}")
_OTHER = re.compile(f"[hn]?{_AFFIX}(?:livetime|exposure)s?{_AFFIX}")
_SPILLS = re.compile(f"{_AFFIX}spills?{_AFFIX}")
_RATES_AND_SETTINGS = re.compile(
    "(?:per|rate|unit|scale|scaling|factor|norm|normali[sz]ation|weight|ratio|frac|fraction|mean"
    "|avg|average|min|max|cut|threshold|nominal|err|error|uncertainty|version|id|is|has|use|flag"
    "|eff|efficiency|offset|calib|calibration|correction|sigma|rms|limit|goal|start|stop)s?"
)
_USUAL_TOTALS = ("TotalPOT", "spillpot")


@dataclass(frozen=True)
class ExposureRule:
    """Tells exposure by name: a whole word says POT, livetime or exposure, and none a rate or unit.

    Attributes:
        always: Patterns of other names that are exposure, with `*` and `?`.
        never: Patterns of names that are not. These win. A pattern may match a whole path, such
            as `ana/pot`, or its last part.
    """

    always: Sequence[str] = ()
    never: Sequence[str] = ()

    def counts(self, name: str) -> bool:
        """Whether the histogram, number or column at the path `name` is exposure."""
        if _matches(name, self.never):
            return False
        return _matches(name, self.always) or _is_exposure(name)

    def is_table(self, name: str, columns: Iterable[str] = ()) -> bool:
        """Whether the tree or group `name` records exposure, or has a row for every spill."""
        if _matches(name, self.never):
            return False
        words = _words(_last_part(name))
        per_spill = words == ["nu", "tree"] or any(map(_SPILLS.fullmatch, words))
        return per_spill or any(map(self.counts, (name, *(f"{name}/{c}" for c in columns))))

    def lists_periods(self, name: str) -> bool:
        """Whether a table's name says that its rows are spills or subruns, and so no slices."""
        return self.is_table(name) or "subrun" in "".join(_words(_last_part(name)))


@runtime_checkable
class Exposed(Protocol):
    """An input that can tell its exposure."""

    def __len__(self) -> int: ...

    def exposure(self) -> dict[str, float]:
        """The total of each number, histogram or column that is exposure, by its path."""


def total_pot(totals: Mapping[str, float]) -> float | None:
    """The protons on target among a file's totals.

    Args:
        totals: What `reader.exposure()` gives.

    Returns:
        `TotalPOT` or NOvA's `spillpot`, or else the value on which all totals named for POT agree.
        None if there is no such total.

    Raises:
        InputError: They disagree.
    """
    pots = {name: total for name, total in totals.items() if _is_pot(name)}
    for usual in _USUAL_TOTALS:
        pots = {name: total for name, total in pots.items() if _last_part(name) == usual} or pots
    first = next(iter(pots.values()), None)
    if first is not None and not all(math.isclose(t, first, rel_tol=1e-5) for t in pots.values()):
        raise InputError(f"it has several totals of POT, which differ: {describe(pots)}")
    return first


def sources_of(reads: Sequence[tuple[InputT, int]]) -> tuple[list[InputT], list[InputT]]:
    """The inputs that an output stands for, and those of them that were read only in part.

    An empty input, such as a skim that nothing passed, has exposure too. It goes with the entries
    before it, so that it counts once however a list is split between jobs.

    Args:
        reads: Each input, with the number of its entries that were read.
    """
    used, was_read = [], next((read > 0 for input_, read in reads if len(input_)), True)
    for input_, read in reads:
        was_read = read > 0 if len(input_) else was_read
        if was_read:
            used.append(input_)
    return used, [input_ for input_, read in reads if 0 < read < len(input_)]


def summed(inputs: Sequence[Any], whole: bool = True) -> tuple[dict[str, float], list[str]]:
    """Add up the exposure of several inputs.

    Args:
        inputs: Readers. Those that are not `Exposed` have none.
        whole: False if an input was read only in part, so that no total applies.

    Returns:
        The totals that every input with entries gives, and the names of those left out.
    """
    each = [input_.exposure() if isinstance(input_, Exposed) else {} for input_ in inputs]
    filled = [totals for totals, input_ in zip(each, inputs, strict=True) if len(input_)]
    names = dict.fromkeys(name for totals in each for name in totals)
    sums = {
        name: math.fsum(totals.get(name, 0) for totals in each)
        for name in names
        if whole and all(name in totals for totals in filled)
    }
    return sums, [name for name in names if name not in sums]


def notes_on(used: Sequence[Any], cut: Sequence[Any], left_out: Sequence[str]) -> list[str]:
    """Tell what was summed and what was left out. `used` and `cut` come from `sources_of`."""
    totals = summed(used)[0] if len(used) > 1 and not cut else {}
    notes = [f"exposure was summed: {describe(totals)}"] if totals else []
    if left_out:
        cause = f"only part of {cut[0].path} was read" if cut else "not every input gave it"
        notes.append(f"exposure was left out, because {cause}: {', '.join(left_out)}")
    return notes


def describe(totals: Mapping[str, float]) -> str:
    """Totals as text: `TotalPOT = 3e+18, livetime = 20`."""
    return ", ".join(f"{name} = {total:.6g}" for name, total in totals.items())


def as_histograms(totals: Mapping[str, float]) -> dict[str, Any]:
    """Totals as one-bin histograms for uproot to write, which `hadd` and later jobs add up."""
    return {name: (np.array([total]), np.array([0.0, 1.0])) for name, total in totals.items()}


def _is_pot(name: str) -> bool:
    return any(map(_POT.fullmatch, _telling_words(name)))


@lru_cache(maxsize=1 << 12)
def _is_exposure(name: str) -> bool:
    words = _telling_words(name)
    named = any(_POT.fullmatch(word) or _OTHER.fullmatch(word) for word in words)
    return named and not any(map(_RATES_AND_SETTINGS.fullmatch, words))


def _telling_words(name: str) -> list[str]:
    """The words of a path's last part, or of its folder if that part says nothing: `pot/sum`."""
    folder, _, last = name.rpartition("/")
    return _words(_last_part(folder) if last.lower() in ("total", "sum", "value") else last)


def _words(name: str) -> list[str]:
    text = " ".join(_WORDS.findall(name)).lower()
    return text.replace("live time", "livetime").replace("protons on target", "pot").split()


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(n, pattern) for pattern in patterns for n in (name, _last_part(name)))
