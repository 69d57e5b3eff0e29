"""The dataset for people who write their own loop."""

import subprocess
import sys

import pytest
import torch
from support.files import sample
from support.models import make_model
from torch_geometric.loader import DataLoader

from tcvn_reco.io import open_reader
from tcvn_reco.training import SliceDataset, dataset


def sums(items):
    return [float(item.slice_values.sum()) for item in items]


def test_the_model_scores_a_batch_as_it_scores_the_files_maps(files):
    model = make_model()
    (batch,) = DataLoader(SliceDataset(files.train, model.config), batch_size=96)
    chunk = open_reader(files.train).read()
    torch.testing.assert_close(model(batch)[:4], model(chunk.select().batch)[:4])
    assert batch.y.tolist() == sample(0, 96).event_classes.tolist()
    assert batch.prong_y.tolist() == sample(0, 96).prong_classes[chunk.select().prongs].tolist()


@pytest.mark.parametrize("workers", [0, 2])
def test_shuffling_follows_the_seed_and_yields_each_slice_once(files, monkeypatch, workers):
    monkeypatch.setattr(dataset, "_CHUNK_SLICES", 30)

    def order(seed):
        torch.manual_seed(seed)
        slices = SliceDataset([files.train, files.validation], shuffle=60)
        return sums(DataLoader(slices, batch_size=4, num_workers=workers))

    first = order(0)
    assert first == order(0) != order(1)
    assert sum(first) == sample(0, 144).slice_maps.sum()


def test_it_needs_no_extra():
    extras = '{"lightning", "matplotlib", "optuna"}'
    check = f"import sys, tcvn_reco.training; assert not {extras} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)
