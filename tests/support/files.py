"""The example slices, written in every input format with uproot and h5py alone."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import uproot

from tcvn_reco.io import EXAMPLE_FILE, Column, open_reader, open_writer

DATA = Path(__file__).parents[1] / "data"
_COUNTERS = ("nhit", "nprong", "nassn")


@dataclass
class Sample:
    """Slices as the example file has them, with their dense maps and true classes."""

    arrays: dict
    slice_maps: np.ndarray
    prong_maps: np.ndarray

    def __len__(self):
        return len(self.slice_maps)

    def __getitem__(self, name):
        return ak.to_numpy(ak.ravel(self.arrays[name]))

    @property
    def prong_counts(self):
        return ak.to_numpy(ak.num(self.arrays["prong_energy"]))

    @property
    def prong_owners(self):
        return np.repeat(np.arange(len(self)), self.prong_counts)

    @property
    def prong_positions(self):
        return ak.to_numpy(ak.ravel(ak.local_index(self.arrays["prong_energy"])))

    @property
    def event_classes(self):
        def fine(pdg, is_cc, mode):
            if pdg == 0 or not is_cc:
                return 8 if pdg else 9
            return {14: 0, 12: 4}[abs(pdg)] + min(mode, 3)

        return np.array(
            list(map(fine, self["true_pdg"], self["true_iscc"], self["true_mode"])), int
        )

    @property
    def prong_classes(self):
        def fine(pdg, mother):
            if pdg == 22:
                return {2112: 3, 111: 5}.get(mother, 6)
            return {11: 0, 13: 1, 2212: 2, 211: 4, 0: 8}.get(abs(pdg), 7)

        return np.array(list(map(fine, self["prong_true_pdg"], self["prong_true_mother_pdg"])), int)

    @property
    def interactions(self):
        return np.array([*range(8), 13, 15], np.uint32)[self.event_classes]


@cache
def sample(start=0, stop=24, path=EXAMPLE_FILE):
    with uproot.open(path) as file:
        arrays = file["slices"].arrays(entry_start=start, entry_stop=stop, how=dict)
    with open_reader(path) as reader:
        batch = reader.read(start, stop).maps()
    arrays = {name: array for name, array in arrays.items() if name not in _COUNTERS}
    return Sample(arrays, *(m.to_dense().astype(np.uint8) for m in (batch.slices, batch.prongs)))


def write_ttree(path, slices, tree="slices", step=1000, objects=None, **changes):
    """`changes` replace or add branches; None removes one."""
    arrays = {k: ak.Array(v) for k, v in (slices.arrays | changes).items() if v is not None}

    def counter(name):
        return f"n{name if name in changes else name.split('_')[0]}"

    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        types = {name: array.type.content for name, array in arrays.items()}
        output = file.mktree(tree, types, counter_name=counter)
        for start in range(0, len(slices), step):
            output.extend({name: array[start : start + step] for name, array in arrays.items()})
        file.update(objects or {})
    return path


def write_rntuple(path, slices, step=1000):
    records = ak.Array(slices.arrays)
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        output = file.mkrntuple("slices", records.layout.form)
        for start in range(0, len(slices), step):
            output.extend(records[start : start + step])
    return path


def write_flat_caf(path, slices, with_maps=True):
    counts, png = slices.prong_counts, "rec.vtx.elastic.fuzzyk.png"
    keys = {"run": "run", "subrun": "subrun", "evt": "event", "subevt": "slice"}
    arrays = {f"rec.hdr.{key}": slices.arrays[ours] for key, ours in keys.items()}
    arrays |= {
        "rec.training.trainingdata.interaction": ak.unflatten(slices.interactions, 1 + 0 * counts),
        f"{png}.calE": slices.arrays["prong_energy"],
        f"{png}.truth.pdg": slices.arrays["prong_true_pdg"],
        f"{png}.truth.motherpdg": slices.arrays["prong_true_mother_pdg"],
    }
    if with_maps:
        sizes = np.full(len(slices), 16000)
        arrays |= {
            "rec.training.cvnmaps.cvnmap": ak.unflatten(slices.slice_maps.ravel(), sizes),
            f"{png}.cvnmaps..length": ak.unflatten(np.ones(counts.sum(), np.int32), counts),
            f"{png}.cvnmaps.cvnmap": ak.unflatten(slices.prong_maps.ravel(), 16000 * counts),
        }
    return write_ttree(path, Sample({}, slices.slice_maps, None), "recTree", **arrays)


def h5caf_tables(slices, vertex="rec.vtx.elastic", vertex_index=False):
    """Tables as dicts of columns, to change before `write_tables`. 2019 had a vertex index."""
    ones, png = np.ones(len(slices), np.int32), f"{vertex}.fuzzyk.png"
    keys = {"run": slices["run"], "subrun": slices["subrun"], "cycle": ones, "batch": ones}
    keys |= {"evt": slices["event"], "subevt": slices["slice"].astype(np.uint16)}
    header = dict(keys)
    vertex_keys = keys
    if vertex_index:
        del keys["batch"]
        vertex_keys = keys | {f"{vertex}_idx": 0 * ones}
    prong_keys = {name: column[slices.prong_owners] for name, column in vertex_keys.items()}
    prong_keys[f"{png}_idx"] = slices.prong_positions.astype(np.uint32)
    spills = np.unique(slices["event"])
    return {
        "rec.hdr": header,
        "rec.slc": keys | {"nhit": ak.to_numpy(ak.num(slices.arrays["hit_plane"]))},
        "rec.training.cvnmaps": keys
        | {"rec.training.cvnmaps_idx": 0 * ones, "cvnmap": slices.slice_maps.reshape(-1, 16000)},
        "rec.training.trainingdata": keys | {"interaction": slices.interactions},
        vertex: vertex_keys | {f"vtx.{axis}": slices[f"vertex_{axis}"] for axis in "xyz"},
        png: prong_keys | {"calE": slices["prong_energy"]},
        f"{png}.cvnmaps": prong_keys | {"cvnmap": slices.prong_maps.reshape(-1, 16000)},
        f"{png}.truth": prong_keys
        | {"pdg": slices["prong_true_pdg"], "motherpdg": slices["prong_true_mother_pdg"]},
        "spill": {"evt": spills, "spillpot": np.full(len(spills), 5e13, np.float32)},
    }


def take_rows(table, rows):
    return {name: column[rows] for name, column in table.items()}


def shuffled(tables, but=("rec.hdr",)):
    rng = np.random.default_rng(1)
    return {
        name: table if name in but else take_rows(table, rng.permutation(len(table["evt"])))
        for name, table in tables.items()
    }


def write_tables(path, tables, compression=1):
    with h5py.File(path, "w") as file:
        for table, columns in tables.items():
            for name, column in columns.items():
                data = column[:, None] if column.ndim == 1 else column
                file.create_dataset(
                    f"{table}/{name}",
                    data=data,
                    maxshape=(None, data.shape[1]),
                    chunks=(128, data.shape[1]),
                    compression=compression,
                )
    return path


def write_h5caf(path, slices, **layout):
    return write_tables(path, shuffled(h5caf_tables(slices, **layout)))


def write_datasets(path, datasets):
    with h5py.File(path, "w") as file:
        file.update({name: data for name, data in datasets.items() if data is not None})
    return path


def write_trimmed(path, slices, **changes):
    maps = slices.slice_maps.reshape(-1, 16000)
    datasets = {"cvnmap": maps, "neutrino/interaction": slices.interactions[:, None]}
    return write_datasets(path, datasets | changes)


def write_pixel_list(path, slices):
    maps = slices.slice_maps.reshape(-1, 16000)
    datasets = {"cvnmap_index": np.argwhere(maps), "cvnmap_value": maps[maps > 0]}
    return write_datasets(path, datasets | {"interaction": slices.interactions})


def write_sparse(path, slices, slots=20, **changes):
    mask = np.arange(slots) < slices.prong_counts[:, None]
    targets = np.full(mask.shape, -1, np.int8)
    targets[mask] = slices.prong_classes
    datasets = {"prong_mask": mask, "prong_target": targets, "event_target": slices.event_classes}
    datasets["full_pixels_shape"] = slices.slice_maps.shape[1:]
    each = np.arange(len(slices))
    for kind, maps, owners, images in (
        ("event", slices.slice_maps, each, 0 * each),
        ("prong", slices.prong_maps, slices.prong_owners, slices.prong_positions),
    ):
        index, rows, columns = np.nonzero(maps.any(axis=1))
        edges = np.searchsorted(owners[index], np.arange(len(slices) + 1))
        datasets |= {
            f"{kind}_pixels_coordinates": np.c_[images[index], rows, columns].astype(np.int32),
            f"{kind}_pixels_values": maps[index, :, rows, columns].astype(np.float32),
            f"{kind}_compressed_index": np.c_[edges[:-1], edges[1:]],
        }
    return write_datasets(path, datasets | changes)


FORMATS = {
    "ttree.root": write_ttree,
    "rntuple.root": write_rntuple,
    "flatcaf.root": write_flat_caf,
    "prod5.h5": write_h5caf,
    "2019.h5": lambda path, slices: write_h5caf(path, slices, vertex_index=True),
    "mlvertex.h5": lambda path, slices: write_h5caf(path, slices, vertex="rec.vtx.mlvertex"),
    "sparse.h5": write_sparse,
    "trimmed.h5": write_trimmed,
    "pixel_list.h5": write_pixel_list,
}
WITHOUT_PRONGS = ("trimmed.h5", "pixel_list.h5")


def write(folder, name, start=0, stop=24):
    """Entries `start` to `stop` of the example, in the format `name`."""
    return FORMATS[name](folder / f"{start}_{stop}_{name}", sample(start, stop))


def marker_columns(label="tcvn"):
    return [
        Column(label, "numuid"),
        Column(label, "status", "int32"),
        Column(label, "embedding", size=3),
        Column(label, "muonid", per_prong=True),
        Column(label, "status", "int32", per_prong=True),
        Column(label, "embedding", per_prong=True, size=3),
    ]


def map_sums(maps):
    return maps.to_dense().sum(axis=(1, 2, 3))


def copy(output, inputs, *, keep=None, start=0, stop=None, columns=None, **options):
    """Stand in for a job. Each added value is the sum of its map, so a misplaced one shows.

    `keep` gives the mask for a chunk's entry numbers.
    """
    readers = [open_reader(path) for path in inputs]
    columns = marker_columns() if columns is None else columns
    with ExitStack() as stack:
        for reader in readers:
            stack.enter_context(reader)
        writer = stack.enter_context(open_writer(output, readers, columns, **options))
        if keep or start or stop is not None:
            writer.expect_gaps()
        for chunk in (chunk for reader in readers for chunk in reader.chunks(10, start, stop)):
            values = {}
            for column in columns:
                sums = map_sums(chunk.maps().prongs if column.per_prong else chunk.maps().slices)
                sums = 0 * sums if column.field == "status" else sums
                values[column.name] = np.outer(sums, np.ones(column.size)) if column.size else sums
            writer.write(chunk, values, keep and keep(np.arange(chunk.start, chunk.stop)))
        return writer.finish({"job": "copy"})
