"""Memory does not grow with a file's length."""

import tracemalloc

import h5py
import numpy as np
import pytest
from support import files

from tcvn_reco.io import Column, open_reader, open_writer


def long_tree(path, entries):
    example = files.sample(0, 300)
    repeats = np.arange(entries) % len(example)
    arrays = {name: array[repeats] for name, array in example.arrays.items() if "true" not in name}
    return files.write_ttree(path, files.Sample(arrays, repeats, None), step=2500)


def long_maps(path, entries):
    maps = files.sample(0, 250).slice_maps.reshape(250, -1)
    with h5py.File(path, "w") as file:
        stored = file.create_dataset("cvnmap", (entries, 16000), "u1", chunks=(125, 16000))
        for start in range(0, entries, len(maps)):
            stored[start : start + len(maps)] = maps
    return path


def peak_of_copying(path, chunk_size):
    output, columns = path.with_stem("out"), [Column("a", "pixels")]
    tracemalloc.start()
    with open_reader(path) as reader, open_writer(output, [reader], columns) as writer:
        for chunk in reader.chunks(chunk_size):
            sizes = chunk.maps().slices.sizes
            writer.write(chunk, {"a_pixels": sizes}, keep=sizes > 20)
        writer.finish({})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    ("write", "name", "entries"), [(long_tree, "a.root", 10_000), (long_maps, "a.h5", 500)]
)
def test_three_times_the_slices_need_no_more_memory(tmp_path, write, name, entries):
    short, long = (
        peak_of_copying(write(tmp_path / name, length), entries // 10)
        for length in (entries, 3 * entries)
    )
    assert long < 1.25 * short
