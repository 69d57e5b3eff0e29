from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.models import make_model, random_slices

from tcvn_reco.analysis.attention import Attention, AttentionByClass, attention
from tcvn_reco.analysis.attention_plots import draw_attention_by_class
from tcvn_reco.analysis.statistics import MIN_COUNT, Tally

COUNTS = [2, 0, 4, 1]


def test_the_first_layer_is_torchs_multihead_attention(network):
    batch, layer = random_slices([3]), network.encoder.layers[0]
    reference = torch.nn.MultiheadAttention(network.config.width, network.config.heads)
    reference.in_proj_weight, reference.in_proj_bias = layer.qkv.weight, layer.qkv.bias
    tokens = network.encoder.project(torch.cat(network.embed(network.tensors_of(batch))))
    expected = reference(tokens, tokens, tokens)[1].numpy(force=True)
    assert attention(network, batch).layers[0, 0] == pytest.approx(expected, abs=1e-6)


def test_the_product_runs_from_the_first_layer_to_the_last_and_ignores_padding(network):
    batch = random_slices(COUNTS)
    found = attention(network, batch)
    for index, count in enumerate(COUNTS):
        first, second, third = attention(network, batch.take([index])).layers[0]
        expected = np.zeros((5, 5))
        expected[: count + 1, : count + 1] = third @ second @ first
        assert found.total[index] == pytest.approx(expected, abs=1e-5)
    for each in (found, found.with_residuals()):
        assert each.total.sum(2) == pytest.approx(found.filled.astype(float), abs=1e-5)
    assert found.to_prongs[2:6].tolist() == found.total[2, 0, 1:].tolist()


def test_a_model_in_training_is_neither_changed_nor_run_with_dropout():
    model, batch = make_model(dropout=0.5, encoder_layers=2), random_slices(COUNTS)
    expected = attention(model, batch).heads
    assert (attention(model.train(), batch).heads == expected).all()
    assert model.training
    assert all(parameter.requires_grad for parameter in model.parameters())


def by_loops(matrices, events, prongs):
    """The documented reading of the paper, written out."""
    tables = defaultdict(lambda: defaultdict(list))
    for matrix, event, own in zip(matrices, events, prongs, strict=True):
        classes = np.array([0] + [-1 if each < 0 else each + 1 for each in own])
        present = set(classes) - {-1} if own else ()
        for target in present:
            block = matrix[:, classes == target]
            if event >= 0:
                tables["event"][event, target].append(np.log(block[0].sum()))
                tables["event_per_prong"][event, target] += list(np.log(block[0]))
            for source in present:
                rows = block[classes == source]
                tables["pairs"][source, target].append(np.log(rows.sum(1)).mean())
                tables["pairs_per_prong"][source, target] += list(np.log(rows).ravel())
    return tables


def padded(matrices):
    counts = np.array([len(matrix) - 1 for matrix in matrices])
    heads = [np.pad(matrix, (0, counts.max() + 1 - len(matrix))) for matrix in matrices]
    return Attention(np.array(heads)[:, None, None], counts)


slices = st.tuples(st.integers(-1, 1), st.lists(st.integers(-1, 2), max_size=5))


@given(st.lists(slices, min_size=1, max_size=8))
def test_means_by_class_match_plain_loops(labels):
    events, prongs = zip(*labels, strict=True)
    rng = np.random.default_rng(len(labels))
    matrices = [rng.dirichlet(np.ones(len(own) + 1), len(own) + 1) for own in prongs]
    study, half = AttentionByClass("ab", "xyz"), len(labels) // 2
    for part in filter(len, (range(half), range(half, len(labels)))):
        flat = np.array([each for index in part for each in prongs[index]], int)
        study.add(padded([matrices[i] for i in part]), np.array(events)[part], flat)
    tables = by_loops(matrices, events, prongs)
    for name in ("event", "pairs", "event_per_prong", "pairs_per_prong"):
        tally, cells = getattr(study, name), tables[name]
        assert tally.count.sum() == sum(map(len, cells.values()))
        for cell, values in cells.items():
            assert tally.mean[cell][0] == pytest.approx(np.mean(values))


def test_even_attention_is_zero_over_an_even_share():
    study = AttentionByClass("a", "xy")
    study.add(padded([np.full((4, 4), 0.25)]), np.array([0]), np.array([0, 0, 1]))
    assert study.event.mean[0] == pytest.approx(np.log([[0.25, 1], [0.5, 1], [0.25, 1]]))


def test_a_rare_class_shows_its_count_and_no_value():
    study, count = AttentionByClass(["nc"], ["muon", "pion"]), MIN_COUNT + 3
    prongs = (np.arange(count) < 3).astype(int)
    study.add(padded([np.full((2, 2), 0.5)] * count), np.zeros(count, int), prongs)
    cells = [text.get_text() for text in draw_attention_by_class(study).axes[0].texts]
    assert cells == [f"−0.69\n({count})", f"−0.69\n({MIN_COUNT})", "(3)"]


def test_a_tallys_error_is_the_standard_error():
    tally, values = Tally((2,)), np.array([1.0, 2.0, 6.0, 9.0])
    tally.add([np.array([0, 0, 0, -1])], values)
    assert tally.error[0] == pytest.approx(values[:3].std(ddof=1) / np.sqrt(3))
    assert np.isnan(tally.mean[1])
