import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import files

from tcvn_reco.io import ReadError, WriteError, open_reader, open_writer, stored_maps
from tcvn_reco.io.hdf5.keys import KeyIndex
from tcvn_reco.io.hdf5.rows import Rows
from tcvn_reco.selection import Status

PNG = "rec.vtx.elastic.fuzzyk.png"
KEY = st.tuples(*[st.sampled_from([-(2**62), -1, 0, 1, 2**32, 2**62])] * 3)


def datasets(path):
    with open_reader(path) as reader:
        return {name: reader.file[name][()] for name in reader.columns}


def decorate(path, pot=1.0, origin="grid"):
    with h5py.File(path, "r+") as file:
        file.attrs.update({"origin": origin, "total_pot": pot})
        file["rec.slc/nhit"].attrs["unit"] = np.bytes_("hits")
        file.create_group("notes/empty").attrs["numbers"] = [1, 2]
        file["notes/release"] = "R19"
        file["notes/livetime"] = 2.0
        file["shortcut"] = h5py.SoftLink("/rec.slc")
        file["twin"] = file["notes"]
        file.create_dataset("rec.unused/x", (0, 1), "f4", maxshape=(None, 1))
    return path


@given(st.lists(KEY, unique=True), st.lists(KEY))
def test_keys_are_found_as_a_dict_finds_them(keys, wanted):
    def columns(rows):
        return list(np.array(rows, np.int64).reshape(-1, 3).T)

    expected = [keys.index(key) if key in keys else -1 for key in wanted]
    assert KeyIndex(columns(keys)).find(columns(wanted)).tolist() == expected


def test_slices_and_prongs_may_lack_rows_in_any_table(tmp_path):
    slices = files.sample()
    tables = files.h5caf_tables(slices)
    for name in ("rec.training.cvnmaps", "rec.training.trainingdata", "rec.vtx.elastic"):
        tables[name] = files.take_rows(tables[name], np.arange(24) != 2)
    for name in (f"{PNG}.cvnmaps", f"{PNG}.truth"):
        tables[name] = files.take_rows(tables[name], slice(1, None))
    tables["rec.vtx.elastic"]["IsValid"] = np.arange(23) != 0
    with open_reader(files.write_tables(tmp_path / "a.h5", files.shuffled(tables))) as reader:
        chunk = reader.read()
        chosen, labels = chunk.select(), chunk.truth
        assert np.flatnonzero(np.isnan(chunk["vertex_z"])).tolist() == [0, 2]
        assert_array_equal(chunk.prong_energies, slices["prong_energy"])
        assert_array_equal(chunk["rec.slc/nhit"], tables["rec.slc"]["nhit"])
    assert np.flatnonzero(chosen.slice_status == Status.NO_MAP).tolist() == [2]
    assert chosen.prong_status[0] == Status.NO_MAP
    assert set(chosen.prong_status[slices.prong_owners == 2]) == {Status.SLICE_NOT_SCORED}
    assert np.flatnonzero(labels.event.fine < 0).tolist() == [2]


def test_slices_that_differ_only_in_cycle_or_batch_are_told_apart(tmp_path):
    slices = files.sample()
    tables = files.h5caf_tables(slices)
    for name, table in tables.items():
        if name != "spill":
            table.update(cycle=table["evt"] // 4, batch=table["evt"] % 4, evt=0 * table["evt"])
    with open_reader(files.write_tables(tmp_path / "a.h5", files.shuffled(tables))) as reader:
        assert_array_equal(reader.read().maps().prongs.to_dense(), slices.prong_maps)


@pytest.mark.parametrize("table", ["rec.hdr", "rec.training.cvnmaps", PNG])
def test_a_repeated_key_is_refused(tmp_path, table):
    tables = files.h5caf_tables(files.sample())
    tables[table] = files.take_rows(tables[table], [0, 0, 1])
    path = files.write_tables(tmp_path / "a.h5", tables)
    with pytest.raises(ReadError, match=r"a\.h5: .*several .*subevt"), open_reader(path) as reader:
        reader.read().maps()


def test_prongs_of_a_second_vertex_get_a_row_but_no_scores(tmp_path):
    slices = files.sample()
    tables = files.h5caf_tables(slices, vertex_index=True)
    count = len(slices.prong_maps)
    for name in (PNG, f"{PNG}.cvnmaps"):
        tables[name] = files.take_rows(tables[name], np.r_[0, :count])
        tables[name]["rec.vtx.elastic_idx"][0] = 1
    files.copy(tmp_path / "out.h5", [files.write_tables(tmp_path / "a.h5", tables)])
    with h5py.File(tmp_path / "out.h5") as file:
        added = {name: data[:, 0] for name, data in file[f"{PNG}.tcvnpart"].items()}
        assert file["rec.sel.tcvn/numuid"].shape == file["rec.sel.tcvn/subevt"].shape == (24, 1)
    other = added["rec.vtx.elastic_idx"] == 1
    assert (added["status"][other], added["muonid"][other]) == (Status.OTHER_VERTEX, -5)
    assert_array_equal(added["muonid"][~other], slices.prong_maps.sum(axis=(1, 2, 3)))
    assert_array_equal(added[f"{PNG}_idx"][~other], slices.prong_positions)


def test_of_two_vertex_prefixes_the_one_with_maps_is_used(tmp_path):
    empty = files.h5caf_tables(files.sample(0, 0), "rec.vtx.mlvertex")
    path = files.write_tables(tmp_path / "a.h5", empty | files.h5caf_tables(files.sample()))
    with open_reader(path) as usual, open_reader(path, tree="rec.vtx.mlvertex") as chosen:
        assert_array_equal(usual.read().prong_counts, files.sample().prong_counts)
        assert not chosen.read().prong_counts.any()


def test_a_data_file_with_empty_tables_has_no_truth_and_blank_maps(tmp_path):
    tables, empty = (files.h5caf_tables(files.sample(0, stop)) for stop in (24, 0))
    tables |= {name: table for name, table in empty.items() if "training" in name}
    with open_reader(files.write_tables(tmp_path / "a.h5", tables)) as reader:
        assert not reader.has_truth
        assert set(reader.read().select().slice_status) == {Status.NO_MAP}


def test_windows_that_start_before_cell_zero_are_unwrapped(tmp_path):
    window = {name: np.full(24, 4294967291, np.uint32) for name in ("firstcellx", "firstcelly")}
    path = files.write_trimmed(
        tmp_path / "a.h5", files.sample(), firstplane=np.arange(24), **window
    )
    with open_reader(path) as reader:
        assert reader.read().windows()[3].tolist() == [3, -5, -5]
        assert set(reader.read().select().slice_status) == {Status.SCORED_WITHOUT_PRONGS}


def test_a_shuffled_table_is_decompressed_once(tmp_path, monkeypatch):
    path = files.write(tmp_path, "prod5.h5", 0, 300)
    decoded, sparsify = [], stored_maps.sparsify

    def counting(rows, shape):
        decoded.append(len(rows))
        return sparsify(rows, shape)

    monkeypatch.setattr(stored_maps, "sparsify", counting)
    with open_reader(path) as reader:
        prongs = sum(len(chunk.maps().prongs) for chunk in reader.chunks(20))
    assert sum(decoded) == 300 + prongs


STORAGE = {
    "contiguous": {},
    "NOvA's": {"chunks": (128, 16000), "compression": 6},
    "small chunks": {"chunks": (7, 16000), "compression": 1},
    "split rows": {"chunks": (64, 4000), "compression": 1},
    "big-endian": {"chunks": (16, 16000), "compression": 1, "dtype": ">u2"},
    "shuffled": {"chunks": (16, 16000), "compression": 1, "dtype": "u2", "shuffle": True},
    "checksummed": {"chunks": (16, 16000), "compression": 1, "fletcher32": True},
    "lzf": {"chunks": (16, 16000), "compression": "lzf"},
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The same maps stored in many ways, open for reading."""
    maps = files.sample(0, 300).slice_maps.reshape(-1, 16000)
    path = tmp_path_factory.mktemp("stored") / "a.h5"
    with h5py.File(path, "w") as file:
        for name, storage in STORAGE.items():
            file.create_dataset(name, data=maps, **storage)
        file.create_dataset_like("a chunk never written", file["NOvA's"])[128:] = maps[128:]
        raw = file.create_dataset_like("a chunk left raw", file["NOvA's"])
        raw.id.write_direct_chunk((0, 0), maps[:128].tobytes(), filter_mask=1)
        raw[128:] = maps[128:]
    with h5py.File(path) as file:
        yield {name: (dataset, dataset[:]) for name, dataset in file.items()}


@settings(max_examples=8)
@given(st.lists(st.lists(st.integers(0, 299)), min_size=1, max_size=3))
def test_rows_are_those_that_h5py_reads_however_they_are_stored(stored, requests):
    for dataset, expected in stored.values():
        rows = Rows(dataset)
        for request in ([299, 0, 128], *requests):
            assert_array_equal(rows.take(np.array(request, int)), expected[request])


def test_a_changed_byte_in_a_compressed_map_is_noticed(tmp_path):
    path = files.write(tmp_path, "prod5.h5")
    with h5py.File(path) as file:
        chunk = file["rec.training.cvnmaps/cvnmap"].id.get_chunk_info(0)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size - 1] ^= 1  # in the checksum
    path.write_bytes(content)
    with pytest.raises(ReadError, match="corrupt"), open_reader(path) as reader:
        reader.read().maps()


def test_references_survive_a_whole_copy_and_stop_a_filter_at_once(tmp_path):
    path = files.write(tmp_path, "prod5.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["table"] = file["rec.slc"].ref
    files.copy(tmp_path / "out.h5", [path])
    with h5py.File(tmp_path / "out.h5") as file:
        assert file[file.attrs["table"]].name == "/rec.slc"
    with (
        open_reader(path) as reader,
        open_writer(tmp_path / "out.h5", [reader]) as writer,
        pytest.raises(WriteError, match=r"attribute table .*references.*scoresOnly"),
    ):
        writer.write(reader.read(0, 2), {}, keep=[True, False])


@pytest.mark.parametrize("keep", [None, lambda entries: entries < 12], ids=["whole", "filtered"])
def test_every_group_attribute_and_link_is_kept(tmp_path, keep):
    path = decorate(files.write(tmp_path, "prod5.h5"))
    files.copy(tmp_path / "out.h5", [path], keep=keep)
    before, after = datasets(path), datasets(tmp_path / "out.h5")
    assert {name for name in after if "tcvn" not in name} == set(before)
    for name in before:
        if not keep or name.startswith(("spill", "notes")):
            assert_array_equal(after[name], before[name], strict=True)
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file.attrs["origin"], file.attrs["total_pot"]) == ("grid", 1.0)
        assert file["shortcut/nhit"].attrs["unit"] == b"hits"
        assert file["twin"] == file["notes"]
        assert file["notes/empty"].attrs["numbers"].tolist() == [1, 2]
        maps = file["rec.training.cvnmaps/cvnmap"]
        assert (maps.chunks, maps.compression, len(maps)) == (
            (128, 16000),
            "gzip",
            12 if keep else 24,
        )


def test_merging_sums_exposure_and_keeps_attributes_that_differ(tmp_path):
    inputs = []
    for start, pot, origin in ((0, 1.0, "grid"), (24, 2.0, "laptop")):
        tables = files.h5caf_tables(files.sample(start, start + 24))
        for table in tables.values():
            table["evt.seq"] = np.searchsorted(tables["spill"]["evt"], table["evt"])
        inputs.append(decorate(files.write_tables(tmp_path / f"{start}.h5", tables), pot, origin))
    files.copy(tmp_path / "out.h5", inputs)
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file.attrs["total_pot"], file["notes/livetime"][()]) == (3.0, 4.0)
        assert (file.attrs["origin"], file.attrs["origin;2"]) == ("grid", "laptop")
        spills = file["spill/evt"][:, 0]
        assert_array_equal(spills, np.unique(files.sample(0, 48)["event"]))
        assert_array_equal(spills[file["rec.slc/evt.seq"][:]], file["rec.slc/evt"])


def test_tables_without_rows_are_merged_and_ruled_like_others(tmp_path):
    inputs = []
    for start, late in ((0, 0), (24, 3)):
        tables = files.h5caf_tables(files.sample(start, start + 24))
        none = files.take_rows(tables["rec.slc"], slice(0))
        tables |= {"rec.never": none, "rec.dropped": none, f"rec.only{start}": none}
        tables["rec.late"] = files.take_rows(tables["rec.slc"], slice(late))
        tables["rec.unlike"] = none | {f"x{start}": none["nhit"]}
        inputs.append(files.write_tables(tmp_path / f"{start}.h5", tables))
    files.copy(tmp_path / "out.h5", inputs, rules=["drop rec.dropped/*"])
    after = datasets(tmp_path / "out.h5")
    wanted = {name for path in inputs for name in datasets(path) if "dropped" not in name}
    assert {name for name in after if "tcvn" not in name} == wanted
    assert (after["rec.never/nhit"].shape, after["rec.late/nhit"].shape) == ((0, 1), (3, 1))


def test_exposure_is_left_out_when_only_part_was_read(tmp_path):
    written = files.copy(tmp_path / "out.h5", [decorate(files.write(tmp_path, "prod5.h5"))], stop=9)
    assert written.notes[0].endswith("was read: notes/livetime, spill, the attribute total_pot")
    with h5py.File(written.path) as file:
        assert ("spill" in file, "total_pot" in file.attrs, list(file["notes"])) == (
            False,
            False,
            ["empty", "release"],
        )


def test_inputs_that_cannot_be_merged_are_refused(tmp_path):
    first, output = files.write(tmp_path, "prod5.h5"), tmp_path / "out.h5"
    with pytest.raises(WriteError, match="occurs again in the inputs"):
        files.copy(output, [first, files.write(tmp_path, "prod5.h5", 20, 30)])
    with pytest.raises(WriteError, match="laid out differently"):
        files.copy(output, [first, files.write(tmp_path, "mlvertex.h5", 24, 36)])
    with pytest.raises(WriteError, match=r"cannot merge .*\(h5caf\) with .*\(sparse HDF5\)"):
        files.copy(output, [first, files.write(tmp_path, "sparse.h5")])
    tables = files.h5caf_tables(files.sample(24, 36))
    del tables["rec.slc"]["nhit"]
    with pytest.raises(WriteError, match=r"rec\.slc/nhit: .*b\.h5 lacks it"):
        files.copy(output, [first, files.write_tables(tmp_path / "b.h5", tables)])
    trimmed = [files.write_trimmed(tmp_path / f"{n}.h5", files.sample(), scale=n) for n in (1, 2)]
    with pytest.raises(WriteError, match="scale: it differs between the inputs"):
        files.copy(output, trimmed)
    assert not output.exists()


def test_a_member_without_keys_follows_the_filter_by_row(tmp_path):
    tables = files.h5caf_tables(files.sample()) | {"rec.sel.scann": {"pid": np.arange(24)}}
    path = files.write_tables(tmp_path / "a.h5", tables)
    files.copy(tmp_path / "out.h5", [path], keep=lambda entries: entries % 10 == 3)
    assert datasets(tmp_path / "out.h5")["rec.sel.scann/pid"].ravel().tolist() == [3, 13, 23]


def test_dropping_the_maps_removes_their_tables_and_keeps_the_scores_readable(tmp_path):
    files.copy(tmp_path / "out.h5", [files.write(tmp_path, "prod5.h5")], rules=["drop */cvnmap"])
    with open_reader(tmp_path / "out.h5") as reader:
        assert not any("cvnmaps" in table for table in reader.file)
        scores = reader.read().scores("tcvn")
    assert_array_equal(scores.prongs["muonid"], files.sample().prong_maps.sum(axis=(1, 2, 3)))


@pytest.mark.parametrize(
    ("name", "groups", "status"),
    [
        ("prod5.h5", ["rec.sel.tcvn", f"{PNG}.tcvnpart"], "rec.sel.tcvn/status"),
        ("sparse.h5", ["tcvn"], "tcvn/status"),
    ],
)
def test_a_scores_only_output_has_a_row_for_every_slice(tmp_path, name, groups, status):
    path = files.write(tmp_path, name)
    files.copy(tmp_path / "out.h5", [path], stop=3, keep=lambda e: e != 1, scores_only=True)
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file) == groups
        assert file[status][:].ravel().tolist() == [0, Status.REJECTED, 0] + [Status.NOT_READ] * 21


def test_the_sparse_layout_takes_any_shape_and_any_order(tmp_path):
    path = files.write_datasets(
        tmp_path / "dune.h5",
        {
            "full_pixels_shape": [3, 400, 280],
            "event_target": [13, 15, 11],
            "prong_mask": [[0, 1], [0, 0], [1, 0]],
            "prong_target": [[-1, 7], [-1, -1], [12, -1]],
            "event_compressed_index": [[2, 3], [0, 2], [3, 3]],
            "event_pixels_coordinates": [[0, 399, 279], [0, 399, 279], [0, 0, 1]],
            "event_pixels_values": [[0, 0, 300.5], [0, 0, 1], [1, 0, 2]],
            "prong_compressed_index": [[0, 2], [2, 2], [2, 2]],
            "prong_pixels_coordinates": [[1, 0, 1], [0, 5, 5]],
            "prong_pixels_values": [[1, 0, 0], [9, 9, 9]],
        },
    )
    files.copy(tmp_path / "out.h5", [path], keep=lambda entries: entries < 2)
    with open_reader(path) as reader, open_reader(tmp_path / "out.h5") as copied:
        batch, labels = reader.read().maps(), reader.read().truth
        assert_array_equal(copied.read().maps().slices.values, batch.slices.values)
        assert copied.file["event_pixels_values"].chunks is None
        assert copied.file["tcvn/prong_muonid"][:].tolist() == [[-5, 1], [-5, -5]]
    assert batch.slices.pixels.tolist() == [1, 2 * 112000 + 1, 3 * 112000 - 1]
    assert batch.slices.values.tolist() == [1, 2, 301.5]
    assert (batch.prong_counts.tolist(), batch.prongs.sizes.tolist()) == ([1, 0, 1], [1, 0])
    assert (labels.event.fine.tolist(), labels.prongs.fine.tolist()) == ([8, 9, -1], [7, -1])


def test_a_real_nova_file_is_joined_and_filtered(test_data, tmp_path):
    path = test_data / "formats/real/nova/sample_r11981_s06.h5"
    files.copy(tmp_path / "out.h5", [path], keep=lambda entries: entries % 2 == 0, columns=[])
    before, after = datasets(path), datasets(tmp_path / "out.h5")
    assert after.keys() == before.keys()

    def keys(table):
        return list(zip(before[f"{table}/evt"].flat, before[f"{table}/subevt"].flat, strict=True))

    rejected = set(keys("rec.training.cvnmaps")[1::2])
    for name, data in before.items():
        table = name.partition("/")[0]
        kept = [key not in rejected for key in keys(table)] if "rec." in table else slice(None)
        assert_array_equal(after[name], data[kept], strict=True)


def test_real_nova_maps_are_read_as_they_are(test_data, tmp_path):
    real = dict(np.load(test_data / "formats/real/nova/nova_nd_r11981_26maps.npz"))
    path = files.write_tables(tmp_path / "a.h5", {"rec.training.cvnmaps": real}, compression=6)
    with open_reader(path) as reader:
        chosen = reader.read().select()
    assert_array_equal(chosen.batch.slices.to_dense().reshape(26, -1), real["cvnmap"])
    assert set(chosen.slice_status) == {Status.SCORED_WITHOUT_PRONGS}


@given(st.data(), st.booleans())
def test_listed_pixels_add_up_as_in_a_dense_map(data, in_order):
    shape = views, _, _ = 3, 2, 2
    pixel = st.tuples(st.integers(0, 3), st.integers(0, 3), *[st.sampled_from([0, 0, 7])] * views)
    rows = data.draw(st.lists(pixel, unique_by=(lambda row: row[:2]) if in_order else None))
    table = np.array(sorted(rows) if in_order else rows, int).reshape(-1, 2 + views)
    expected = np.zeros((4, views, 4))
    for owner, place, *values in table:
        expected[owner, :, place] += values
    found = stored_maps.from_pixels("pixels", table[:, 0], table[:, 1], table[:, 2:], 4, shape)
    owners, pixels = np.nonzero(expected.reshape(4, -1))
    assert_array_equal(found.sizes, np.bincount(owners, minlength=4))
    assert_array_equal(found.pixels, pixels)
    assert_array_equal(found.values, expected[expected != 0])


def test_added_columns_are_whole_however_often_they_are_flushed(tmp_path, monkeypatch):
    path = files.write(tmp_path, "prod5.h5")
    files.copy(tmp_path / "once.h5", [path])
    monkeypatch.setattr("tcvn_reco.io.hdf5.writer._PENDING_BYTES", 1)
    files.copy(tmp_path / "often.h5", [path])
    np.testing.assert_equal(datasets(tmp_path / "often.h5"), datasets(tmp_path / "once.h5"))
