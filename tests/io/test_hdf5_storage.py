"""Data that lies in other files, plug-in filters, and checksums."""

import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import files

from tcvn_reco.io import ReadError, WriteError, open_reader, open_writer

MAPS = files.sample().slice_maps.reshape(24, -1)
ROWS = np.arange(24)


def odd(entries):
    return entries % 2 == 1


@pytest.fixture
def linked(tmp_path):
    """A file whose maps are virtual, and whose other columns are linked or raw."""
    folder = tmp_path / "in"
    folder.mkdir()
    layout = h5py.VirtualLayout(MAPS.shape, MAPS.dtype)
    for start in (0, 12):
        files.write_datasets(folder / f"part{start}.h5", {"maps": MAPS[start : start + 12]})
        layout[start : start + 12] = h5py.VirtualSource(f"part{start}.h5", "maps", (12, 16000))
    side = {"weight": ROWS / 2, "truth/energy": ROWS + 0.5, "truth/E": h5py.SoftLink("/weight")}
    files.write_datasets(folder / "side.h5", side | {"gains": [1, 2], "pot": 5e19})
    with h5py.File(folder / "main.h5", "w") as file:
        file.create_virtual_dataset("cvnmap", layout)
        file.create_dataset("raw", data=ROWS, external=[(str(folder / "raw"), 0, 8 * 24)])
        for name in ("truth", "gains", "pot"):
            file[name] = h5py.ExternalLink("side.h5", name)
    return folder / "main.h5"


@pytest.mark.parametrize(("keep", "rows"), [(None, ROWS), (odd, ROWS[1::2])])
def test_a_copy_holds_linked_data_wherever_it_lies(linked, tmp_path, keep, rows):
    files.copy(tmp_path / "out.h5", [linked], keep=keep)
    shutil.rmtree(linked.parent)
    with h5py.File(tmp_path / "out.h5") as file:
        assert_array_equal(file["cvnmap"], MAPS[rows])
        assert_array_equal(file["tcvn/numuid"], MAPS[rows].sum(axis=1))
        assert_array_equal(file["truth/energy"], rows + 0.5)
        assert_array_equal(file["truth/E"], rows / 2)
        assert_array_equal(file["raw"], rows)
        assert (file["gains"][:].tolist(), file["pot"][()]) == ([1, 2], 5e19)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (Path.unlink, r"part part12\.h5 is missing"),
        (lambda path: files.write_datasets(path, {"other": 1}), "lacks values of maps"),
        (lambda path: files.write_datasets(path, {"maps": MAPS[:5]}), "lacks values of maps"),
    ],
)
def test_a_missing_part_is_an_error_and_not_blank_maps(linked, spoil, cause):
    spoil(linked.with_name("part12.h5"))
    with pytest.raises(ReadError, match=cause), open_reader(linked) as reader:
        reader.read().maps()


def test_a_part_that_goes_while_it_is_read_is_an_error(linked):
    with open_reader(linked) as reader:
        linked.with_name("part12.h5").unlink()
        with pytest.raises(ReadError, match=r"part12\.h5: the file was deleted"):
            reader.read().maps()


def test_a_link_to_a_missing_file_is_named(linked, tmp_path):
    linked.with_name("side.h5").unlink()
    with pytest.raises(WriteError, match=r"gains in side\.h5, which is missing"):
        files.copy(tmp_path / "out.h5", [linked])
    assert files.copy(tmp_path / "out.h5", [linked], scores_only=True).entries == 24
    files.write_datasets(linked, {"cvnmap": h5py.ExternalLink("side.h5", "maps")})
    with pytest.raises(ReadError, match=r"cvnmap is a link to maps in side\.h5, which is missing"):
        open_reader(linked)


def test_an_output_of_ours_that_an_input_links_to_is_not_replaced(tmp_path):
    scored = files.copy(tmp_path / "scored.h5", [files.write(tmp_path, "trimmed.h5")]).path
    link = files.write_datasets(tmp_path / "a.h5", {"cvnmap": h5py.ExternalLink(scored, "cvnmap")})
    with open_reader(link) as reader, pytest.raises(WriteError, match="an input has data in it"):
        open_writer(scored, [reader])


def test_a_second_name_for_pixels_follows_the_filter(tmp_path):
    path = files.write(tmp_path, "sparse.h5")
    with h5py.File(path, "r+") as file:
        file.move("event_pixels_values", "all/values")
        file["event_pixels_values"] = h5py.SoftLink("all/values")
    files.copy(tmp_path / "out.h5", [path], keep=odd)
    with open_reader(tmp_path / "out.h5") as reader:
        assert_array_equal(reader.read().maps().slices.to_dense(), files.sample().slice_maps[1::2])


def test_a_filter_that_is_not_installed_is_named_with_its_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        storage = {"compression": 32001, "allow_unknown_filter": True}
        file.create_dataset("cvnmap", MAPS.shape, "u1", **storage)
    cause = r"cvnmap is compressed with Blosc .*pip install hdf5plugin"
    with pytest.raises(ReadError, match=cause), open_reader(tmp_path / "a.h5") as reader:
        reader.read().maps()


def test_a_lossy_filter_is_not_applied_again(tmp_path):
    path = files.write_trimmed(tmp_path / "a.h5", files.sample())
    with h5py.File(path, "r+") as file:
        file.create_dataset("x", data=np.random.default_rng(0).random(24), scaleoffset=2)
    files.copy(tmp_path / "out.h5", [path], keep=odd)
    with h5py.File(path) as before, h5py.File(tmp_path / "out.h5") as after:
        assert_array_equal(after["x"], before["x"][1::2])


@pytest.mark.parametrize("name", ["prod5.h5", "trimmed.h5", "pixel_list.h5"])
def test_a_flipped_bit_in_any_dataset_that_we_wrote_is_noticed(tmp_path, name):
    path = files.copy(tmp_path / "out.h5", [files.write(tmp_path, name)], keep=odd).path
    content = bytearray(path.read_bytes())
    with open_reader(path) as reader:
        written = [column for column in reader.columns if not column.startswith("spill")]
        for column in written:
            chunk = reader.file[column].id.get_chunk_info(0)
            content[chunk.byte_offset + chunk.size // 2] ^= 4
    path.write_bytes(content)
    with h5py.File(path) as file:
        for column in written:
            with pytest.raises(OSError):
                file[column][()]


def test_row_numbers_outgrow_a_narrow_type(tmp_path):
    index = np.array([[0, 1], [199, 2]], np.uint8)
    inputs = [
        files.write_datasets(tmp_path / f"{n}.h5", {"cvnmap_index": index, "cvnmap_value": [n, 9]})
        for n in (1, 2)
    ]
    with h5py.File(files.copy(tmp_path / "out.h5", inputs).path) as file:
        assert file["cvnmap_index"][:, 0].tolist() == [0, 199, 200, 399]


def test_columns_that_no_type_holds_together_are_refused(tmp_path):
    inputs = [
        files.write_trimmed(tmp_path / f"{kind}.h5", files.sample(), id=ROWS.astype(kind))
        for kind in ("i8", "u8")
    ]
    with pytest.raises(WriteError, match="id: its rows are uint64"):
        files.copy(tmp_path / "out.h5", inputs)


def test_a_user_block_and_the_newest_format_are_copied(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512, libver="latest") as file:
        file.create_dataset("cvnmap", data=MAPS, compression=1)
        file["names"] = [f"slice {row}" for row in ROWS]
        file["gains"] = [1, 2]
        file.attrs["table"] = np.arange(20_000)
    with (tmp_path / "a.h5").open("r+b") as file:
        file.write(b"a header")
    for keep, rows in ((None, ROWS), (odd, ROWS[1::2])):
        path = files.copy(tmp_path / "out.h5", [tmp_path / "a.h5"], keep=keep).path
        with h5py.File(path) as file:
            assert file["names"].asstr()[:].tolist() == [f"slice {row}" for row in rows]
            assert_array_equal(file.attrs["table"], np.arange(20_000))
        assert path.read_bytes().startswith(b"a header")


@pytest.mark.parametrize("name", ["prod5.h5", "sparse.h5"])
def test_a_users_own_columns_follow_the_filter_or_are_refused(tmp_path, name):
    path, owners = files.write(tmp_path, name), files.sample().prong_owners
    own = {"weight": ROWS, "mine/x": ROWS} | ({"owner": owners} if name == "sparse.h5" else {})
    with h5py.File(path, "r+") as file:
        file.update(own | {"starts": np.arange(25)})
    with pytest.raises(WriteError, match="starts: it holds the slices' offsets"):
        files.copy(tmp_path / "out.h5", [path], keep=odd)
    files.copy(tmp_path / "out.h5", [path], keep=odd, rules=["drop starts"])
    with h5py.File(tmp_path / "out.h5") as file:
        for column, rows in own.items():
            assert_array_equal(file[column], rows[odd(rows)])


def test_files_that_are_alike_but_point_to_other_data_are_no_copies(tmp_path):
    inputs = []
    for start in (0, 12):
        (folder := tmp_path / str(start)).mkdir()
        files.write_datasets(folder / "part.h5", {"maps": MAPS[start : start + 12]})
        link = {"cvnmap": h5py.ExternalLink("part.h5", "maps")}
        inputs.append(files.write_datasets(folder / "main.h5", link))
    with h5py.File(files.copy(tmp_path / "out.h5", inputs).path) as file:
        assert_array_equal(file["cvnmap"], MAPS)
