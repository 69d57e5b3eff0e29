"""What holds for all formats alike."""

import multiprocessing
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import files

from tcvn_reco.io import Column, WriteError, open_reader, read_provenance
from tcvn_reco.maps import SliceBatch
from tcvn_reco.selection import Status


@pytest.fixture(scope="module", params=files.FORMATS)
def inputs(request, tmp_path_factory):
    """Entries 0-24, 24-36 and none, in one format."""
    folder = tmp_path_factory.mktemp("inputs")
    return [files.write(folder, request.param, *span) for span in ((0, 24), (24, 36), (0, 0))]


@pytest.fixture
def output(inputs, tmp_path):
    return tmp_path / f"out{inputs[0].suffix}"


def has_prongs(path):
    return not path.name.endswith(files.WITHOUT_PRONGS)


def assert_holds(path, entries, with_prongs):
    """The file has these entries of the example, each with its own added values."""
    expected = files.sample(0, 36)
    prongs = np.isin(expected.prong_owners, entries) & with_prongs
    with open_reader(path) as reader:
        chunk = reader.read()
        assert_array_equal(chunk.maps().slices.to_dense(), expected.slice_maps[entries])
        assert_array_equal(chunk.maps().prongs.to_dense(), expected.prong_maps[prongs])
        assert_array_equal(chunk.truth.event.fine, expected.event_classes[entries])
        assert_array_equal(chunk.truth.prongs.fine, expected.prong_classes[prongs])
        assert reader.score_labels == ["tcvn"]
        scores = chunk.scores("tcvn")
        assert_array_equal(scores.slices["numuid"], files.map_sums(chunk.maps().slices))
        assert scores.slices["embedding"].shape == (len(entries), 3)
        if with_prongs:
            assert_array_equal(scores.prongs["muonid"], files.map_sums(chunk.maps().prongs))
            assert_array_equal(scores.prongs["embedding"][:, 2], scores.prongs["muonid"])


@pytest.mark.parametrize("size", [1, 7, 100])
def test_maps_do_not_depend_on_the_format_or_the_chunk_size(inputs, size):
    with open_reader(inputs[0]) as reader:
        batch = SliceBatch.concatenate([chunk.maps() for chunk in reader.chunks(size)])
        assert reader.has_prong_maps == has_prongs(inputs[0])
    assert_array_equal(batch.slices.to_dense(), files.sample().slice_maps)
    if has_prongs(inputs[0]):
        assert_array_equal(batch.prongs.to_dense(), files.sample().prong_maps)
        assert_array_equal(batch.prong_counts, files.sample().prong_counts)


def test_ranges_can_be_read_in_any_order(inputs):
    with open_reader(inputs[0]) as reader:
        for start, stop in ((20, 99), (3, 5), (4, 22), (9, 9)):
            maps = reader.read(start, stop).maps().slices.to_dense()
            assert_array_equal(maps, files.sample().slice_maps[start:stop])


def test_the_format_is_told_by_content_whatever_the_name(inputs, tmp_path):
    odd = tmp_path / "run:1 [é]*.txt"
    odd.write_bytes(inputs[0].read_bytes())
    with open_reader(odd) as reader:
        assert len(reader) == 24


def test_a_full_copy_adds_the_columns(inputs, output):
    written = files.copy(output, inputs[:1])
    assert (written.entries, written.notes) == (24, [])
    assert_holds(output, np.arange(24), has_prongs(inputs[0]))
    assert read_provenance(output).items() >= {"job": "copy", "complete": True}.items()
    assert list(output.parent.iterdir()) == [output]


def test_inputs_merge_with_an_empty_one_first(inputs, output):
    files.copy(output, [inputs[2], *inputs[:2]])
    assert_holds(output, np.arange(36), has_prongs(inputs[0]))


def test_a_filter_applies_across_merged_inputs(inputs, output):
    files.copy(output, inputs[:2], keep=lambda entries: entries % 3 == 1)
    assert_holds(output, np.arange(1, 36, 3), has_prongs(inputs[0]))


def test_part_of_an_input_can_be_copied(inputs, output):
    files.copy(output, inputs[:1], start=5, stop=18)
    assert_holds(output, np.arange(5, 18), has_prongs(inputs[0]))


@pytest.mark.parametrize("which", [0, 2], ids=["all rejected", "empty input"])
def test_an_output_without_entries_keeps_its_columns(inputs, output, which):
    files.copy(output, [inputs[which]], keep=lambda entries: entries < 0)
    assert_holds(output, np.arange(0), has_prongs(inputs[0]))


def test_a_second_job_keeps_the_first_ones_columns_and_may_not_reuse_them(inputs, output):
    first, second = (output.with_stem(stem) for stem in ("first", "second"))
    files.copy(first, inputs[:1], columns=[*files.marker_columns(), Column("paths", "a_x")])
    files.copy(second, [first], columns=[Column("paths", "b_x")], keep=lambda entries: entries > 3)
    assert_holds(second, np.arange(4, 24), has_prongs(inputs[0]))
    with open_reader(second) as reader:
        assert_array_equal(reader.read()["paths_b_x"], reader.read()["paths_a_x"])
    with pytest.raises(WriteError, match=r"already holds .*another label"):
        files.copy(output, [first])
    files.copy(output, [first], rules=["drop tcvn_*", "keep tcvn_none"], columns=[])
    with open_reader(output) as reader:
        assert reader.score_labels == []


def test_scores_alone_can_go_to_a_root_file_with_an_entry_for_each_slice(inputs, tmp_path):
    friend = tmp_path / "friend.root"
    files.copy(friend, inputs[:2], start=2, stop=10, keep=lambda e: e != 4, scores_only=True)
    status = np.full(36, Status.NOT_READ)
    status[2:10] = status[26:34] = Status.SCORED
    status[[4, 28]] = Status.REJECTED
    expected = files.sample(0, 36)
    with open_reader(friend) as reader:
        scores = reader.read().scores("tcvn")
    assert_array_equal(scores.slices["status"], status)
    sums = expected.slice_maps.sum(axis=(1, 2, 3), dtype=int)
    assert_array_equal(scores.slices["numuid"], np.where(status, -5, sums))
    if has_prongs(inputs[0]):
        assert_array_equal(scores.prongs["status"], status[expected.prong_owners])


def total_counts(reader):
    return reader.read().maps().slices.values.sum()


def test_a_reader_works_after_closing_and_pickling(inputs):
    reader = open_reader(inputs[0])
    with pickle.loads(pickle.dumps(reader)) as twin:
        assert total_counts(twin) == files.sample().slice_maps.sum()
    reader.close()
    with reader:
        assert total_counts(reader) == files.sample().slice_maps.sum()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_opens_the_file_for_itself(inputs):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    with open_reader(inputs[0]) as reader:
        inherited = reader.file
        child = context.Process(
            target=lambda: results.put((total_counts(reader), reader.file is inherited))
        )
        child.start()
        child.join()
        assert child.exitcode == 0
        assert results.get() == (total_counts(reader), False)
