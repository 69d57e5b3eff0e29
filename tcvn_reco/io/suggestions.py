"""Guess from a file's own names which of its branches are our columns, for the user to check."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from tcvn_reco.io import names

if TYPE_CHECKING:
    from tcvn_reco.io.reader import Reader

_HIT = "hit hits rechit calhit cellhit digit h"
_PRONG = "prong prongs png trk track tracks pfp pfparticle shower shw"
_ASSOCIATION = "assn assns assoc association link"
_TRUE = "true truth mc nu gen sim"
_ENERGY = "energy e gev mev edep cale ecal en"
_SLICE = "slice slc subevt subevent"
_COUNT = "n num count size"
_VERTEX = "vertex vtx"
_TICK = "tick tdc time peakt t"
_INDEX = "idx index id number no num"

# Our name, and the groups of words of which a branch's name must have one each. Narrow rules come
# first, since a branch is suggested only once.
_CLUES = {
    "assn_prong": (_ASSOCIATION, _PRONG),
    "assn_hit": (_ASSOCIATION, _HIT),
    "prong_true_mother_pdg": (_PRONG, "mother parent", "pdg"),
    "prong_true_pdg": (_PRONG, "pdg"),
    "hit_slice": (_HIT, _SLICE),
    "prong_slice": (_PRONG, _SLICE),
    "hit_prong": (_HIT, _PRONG),
    "prong_hits": (_PRONG, _HIT),
    "hit_cell": (_HIT, "cell strip"),
    "hit_wire": (_HIT, "wire"),
    "hit_view": (_HIT, "view"),
    "hit_plane": (_HIT, "plane layer"),
    "hit_tick": (_HIT, _TICK),
    "hit_energy": (_HIT, _ENERGY),
    "hit_charge": (_HIT, "charge q integral adc"),
    "vertex_wire": (_VERTEX, "wire"),
    "vertex_tick": (_VERTEX, _TICK),
    "prong_energy": (_PRONG, _ENERGY),
    "nprong": (_COUNT, _PRONG),
    "nslice": (_COUNT, f"{_SLICE} slices"),
    "true_pdg": (_TRUE, "pdg"),
    "true_iscc": ("iscc cc ccnc",),
    "true_mode": (_TRUE, "mode"),
    "subrun": ("subrun",),
    "run": ("run",),
    "event": ("event evt",),
    "slice": (_SLICE,),
}
_HARMLESS = {*f"{_INDEX} {_TRUE} f m v vec reco rec peak cal global is nr".split()}
_MOST_LISTED = 30


def suggest(reader: Reader) -> dict[str, str]:
    """A branch or an expression for each of our columns that the file seems to hold unmapped."""
    described = reader.description.get("branches", {})
    taken = {*names.OURS, *described.values()}
    added = tuple(f"{label}_" for label in reader.added_labels)
    free = (own for own in reader.columns if own not in taken and not own.startswith(added))
    words = {own: _words(own) for own in free}
    found = {}
    for ours, groups in _CLUES.items():
        if ours in reader or ours in described:
            continue
        fits = {own: misfit for own in words if (misfit := _misfit(words[own], groups)) is not None}
        if fits:
            own = min(fits, key=fits.__getitem__)
            found[ours] = _converted(own, words.pop(own))
    return _consistent(found, reader)


def as_fhicl(tree: str | None, branches: dict[str, str | None]) -> Iterator[str]:
    """The lines of a job file that gives this description."""
    yield '#include "tcvn_reco.fcl"'
    if tree:
        yield f"source.tree: {json.dumps(tree)}"
    yield "source.branches: {"
    for ours, own in branches.items():
        yield f"  {ours}: {'@nil' if own is None else json.dumps(own)}"
    yield "}"


def advice(reader: Reader, missing: Collection[str]) -> str:
    """A description to start from, with a gap for each missing column that nothing resembles."""
    branches = reader.description.get("branches", {}) | suggest(reader)
    used = {*branches.values(), *names.OURS}
    rest = [own for own in reader.columns if own not in used and own[1:] not in reader.columns]
    more = f" and {len(rest) - _MOST_LISTED} more" if len(rest) > _MOST_LISTED else ""
    lines = [
        "Describe the file with --branch OURS=THEIRS, or in a job file. Check this start:",
        "",
        *as_fhicl(reader.description.get("tree"), branches | _gaps(reader, branches, missing)),
    ]
    if rest:
        lines += ["", f"Its other branches: {', '.join(rest[:_MOST_LISTED])}{more}"]
    return "\n".join(lines)


def _gaps(reader: Reader, branches: Collection[str], missing: Collection[str]) -> dict[str, str]:
    """Gaps that the suggestions leave. Another kind of hit or of ownership also fills one."""
    covered = set(branches)
    if {"prong_hits", "hit_prong"} & covered:
        covered.update(names.ASSOCIATIONS)
    if "nprong" in covered:
        covered.add("prong_energy")
    if not reader.has_hits and all(name in covered or name in reader for name in names.WIRE_HITS):
        covered.update(names.HITS)
    return {ours: "?" for ours in missing if ours not in covered}


def _words(name: str) -> list[str]:
    """`fHitPlane`, `hit.plane` and `hitplane` all hold `hit` and `plane`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower()
    spaced = re.sub(r"[\W_]", " ", spaced)
    spaced = re.sub(r"\b(sub|[gm]e|is) (?=(run|evt|event|v|cc)\b)", r"\1", spaced)
    spaced = re.sub(r"\bn(?=hit|prong|png|trk|track|pfp|slice|slc)", "n ", spaced)
    return re.sub(r"\b(hits?|prongs?|png|trk|true|nu(?=pdg|mode)|vtx)", r"\1 ", spaced).split()


def _misfit(words: list[str], groups: tuple[str, ...]) -> int | None:
    """How many words of a name are left unexplained, or None if it is not this column's."""
    choices = [group.split() for group in groups]
    found = [next((at for at, word in enumerate(words) if word in each), None) for each in choices]
    if None in found:  # a tree of hits may well call its planes just `plane`
        bare = groups[0] == _HIT and groups[1] not in (_PRONG, _SLICE) and len(words) == 1
        return 10 if bare and words[0] in choices[1] else None
    if {_HIT, _PRONG} == set(groups) and found != sorted(found):  # type: ignore[type-var]
        return None
    explained = {word for each in choices for word in each}
    left = [word for word in words if word not in explained]
    means_another = "n" in left or (groups == (_PRONG, _ENERGY) and {*left} & {*_TRUE.split()})
    strange = sum(word not in _HARMLESS for word in left)
    allowed = 1 if len(groups) > 1 and groups[0] != _COUNT else 0  # as `gaus` in `gaus_hit_wire`
    return None if means_another or strange > allowed else len(left)


def _converted(own: str, words: list[str]) -> str:
    quoted = own if re.fullmatch(r"[^\W\d][\w.]*", own) else f"`{own}`"
    if "mev" in words:
        return f"{quoted} / 1000"
    return f"{quoted} == 0" if "ccnc" in words else own  # LArSoft's kCC is 0


def _consistent(found: dict[str, str], reader: Reader) -> dict[str, str]:
    """Keep one kind of hit, one way to own hits, and only the counts that are of use."""

    def has(*columns: str) -> bool:
        return any(name in found or name in reader for name in columns)

    on_wires = has("hit_wire") and not has("hit_cell")
    if not has("hit_view") and has("hit_plane"):  # LArSoft's planes are its views
        found["hit_view"] = found.get("hit_plane", "hit_plane") if on_wires else "1 - hit_plane % 2"
    unwanted = {*names.HITS} if on_wires else {*names.WIRE_HITS, "vertex_wire", "vertex_tick"}
    unwanted.discard("hit_view")
    if reader.has_prong_maps or has("assn_hit"):
        unwanted |= {"prong_hits", "hit_prong"}
    unwanted |= {"nprong"} if has("prong_energy", "prong_hits") else set()
    unwanted |= set() if has("hit_slice") else {"nslice"}
    order = sorted(found, key=names.OURS.index)
    return {ours: found[ours] for ours in order if ours not in unwanted}
