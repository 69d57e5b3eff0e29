"""The example slices in the layouts that experiments' own ntuples have, built in plain Python."""

import awkward as ak
import numpy as np
import uproot
from click.testing import CliRunner
from support import files

from tcvn_reco.cli import main

SLICES_IN_ENTRIES = [0, 2, 1, 0, 0, 4, 3, 1, 5, 2, 6, 0]


def failure(line):
    """What a command that must fail prints."""
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code, result.output
    return result.output


def rows(slices=None):
    """A dict for each slice."""
    return ak.Array((slices or files.sample()).arrays).tolist()


def without(row, *prefixes):
    return {name: value for name, value in row.items() if not name.startswith(prefixes)}


def with_prong_hits(row):
    pairs = list(zip(row["assn_prong"], row["assn_hit"], strict=True))
    lists = [[h for p, h in pairs if p == prong] for prong in range(len(row["prong_energy"]))]
    return without(row, "assn_") | {"prong_hits": lists}


def with_hit_prong(row):
    owners = dict(zip(row["assn_hit"], row["assn_prong"], strict=True))
    prongs = [owners.get(hit, -1) for hit in range(len(row["hit_plane"]))]
    return without(row, "assn_") | {"hit_prong": prongs}


def with_one_owner(row):
    """The pairs that `with_hit_prong` keeps."""
    owners = dict(zip(row["assn_hit"], row["assn_prong"], strict=True))
    return row | {"assn_hit": list(owners), "assn_prong": list(owners.values())}


def as_events(slices, counts=SLICES_IN_ENTRIES, seed=0):
    """Entries whose slices' hits and prongs are interleaved, with one of each in no slice."""
    random, left, events = np.random.default_rng(seed), list(slices), []
    for number, count in enumerate(counts):
        members, left = left[:count], left[count:]
        event, places = {"run": 7, "event": number}, {}
        for kind, first in (("hit", "hit_plane"), ("prong", "prong_energy")):
            owners = [at for at, row in enumerate(members) for _ in row[first]]
            owners = random.permutation([*owners, -1]).tolist()
            event[f"{kind}_slice"] = owners
            places[kind] = [[i for i, o in enumerate(owners) if o == at] for at in range(count)]
            for name in (name for name in slices[0] if name.startswith(f"{kind}_")):
                values = [iter(row[name]) for row in members]
                event[name] = [next(values[owner]) if owner >= 0 else 1 for owner in owners]
        for kind in ("prong", "hit"):
            event[f"assn_{kind}"] = [
                places[kind][at][i] for at, row in enumerate(members) for i in row[f"assn_{kind}"]
            ]
        for name in ("true_pdg", "true_iscc", "true_mode", "true_energy"):
            event[name] = [row[name] for row in members]
        events.append(event)
    return events


def write(path, entries, tree="slices", rntuple=False, objects=None):
    """uproot can write lists of lists only in an RNTuple."""
    records = ak.Array(entries)
    with uproot.recreate(path) as file:
        if rntuple:
            file.mkrntuple(tree, records.layout.form).extend(records)
        else:
            columns = {name: records[name] for name in records.fields}
            file.mktree(tree, {k: v.type.content for k, v in columns.items()}).extend(columns)
        file.update(objects or {})
    return path
