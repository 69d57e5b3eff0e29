"""The loss, the optimizers and the schedule, against references, and the installed jobs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score
from support.models import TINY, example_slices
from support.training import engine_recalls

from tcvn_reco import Classifier
from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG, NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.io import open_reader
from tcvn_reco.jobfiles import INSTALLED_JOBS, load_job
from tcvn_reco.model import PRESETS, TransformerCVN
from tcvn_reco.modelfile import read_info
from tcvn_reco.parameters import validate
from tcvn_reco.scoring.declaration import Number
from tcvn_reco.scoring.labels import mean_recall, recall_counts
from tcvn_reco.scoring.slices import score
from tcvn_reco.training.config import Optimizer, Schedule, Training
from tcvn_reco.training.loss import FocalLoss, NumberLoss
from tcvn_reco.training.optimizer import make_optimizer, orthogonalise, rate_factor

SAMPLE = Path(__file__).parents[2] / "sample"


def mean_of(losses, known):
    return losses.sum() / known.sum().clamp(min=1)


def installed(name):
    return validate(Training, load_job(name).to_dict())


@pytest.mark.parametrize("gamma", [0, 0.5, 1, 2])
def test_focal_loss_of_fine_coarse_and_missing_labels(gamma):
    logits = torch.randn(3, 9, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = torch.tensor([[7, -1], [-1, 3], [-1, -1]])  # "other", some photon, and unknown
    scores = logits.softmax(1)
    p = torch.stack([scores[0, 7], scores[1, [3, 5, 6]].sum()])
    expected, loss = (
        (-((1 - p) ** gamma) * p.log()).mean(),
        mean_of(*FocalLoss(NOVA_PRONG, gamma)(logits, labels)),
    )
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(it, logits) for it in (loss, expected)))


@pytest.mark.parametrize("count", [0, 2])
def test_certain_answers_and_empty_batches_have_finite_gradients(count):
    logits = (1000 * torch.eye(10)[:count]).requires_grad_()
    loss = mean_of(*FocalLoss(NOVA_EVENT, 0.5)(logits, torch.tensor([[0, 0], [1, 0]])[:count]))
    loss.backward()
    assert loss == 0 and logits.grad.isfinite().all()


def test_balancing_makes_equal_scores_the_best_blind_guess():
    counts = np.array([70, 20, 10])
    labels = torch.arange(3).repeat_interleave(torch.tensor(counts)).expand(2, -1).T
    logits = torch.zeros(3, requires_grad=True)
    mean_of(*FocalLoss(Classes.flat("abc"), 0, counts)(logits.expand(100, 3), labels)).backward()
    assert logits.grad.abs().max() < 1e-6


def best_blind_guess(loss, truth):
    raw = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.Rprop([raw], 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        mean_of(*loss(raw.expand(len(truth), 2), torch.from_numpy(truth))).backward()
        optimizer.step()
    return raw[0].item(), raw[1].exp().item()


def test_a_number_tends_to_the_median_and_its_error_to_the_68_percent_distance():
    truth = np.random.default_rng(0).lognormal(1, 0.5, 4000)
    truth[:20], truth[20:60], truth[60:80] = 1e30, np.nan, 0  # outliers, and no truth
    value, error = best_blind_guess(NumberLoss(Number("", True, 0.5, 0.25)), truth)
    assert (0.5 + 0.25 * value, 0.25 * error) == pytest.approx((1, 0.5), abs=0.03)


def test_flattening_takes_away_the_pull_of_the_spectrum():
    truth = np.random.default_rng(0).exponential(1, 8000)
    truth = truth[truth < 3]
    flattened = NumberLoss(Number(), np.stack([truth, np.ones_like(truth)]), 1)
    assert best_blind_guess(flattened, truth)[0] == pytest.approx(1.5, abs=0.05)


def test_mean_recall_is_balanced_accuracy_with_unscored_entries_wrong():
    random = np.random.default_rng(0)
    true, scores, scored = (
        random.integers(-1, 4, 300),
        random.random((300, 5)),
        random.random(300) < 0.9,
    )
    guess = np.where(scored, scores.argmax(1), (true + 1) % 4)
    with pytest.warns(UserWarning, match="not in y_true"):
        expected = balanced_accuracy_score(true[true >= 0], guess[true >= 0])
    assert mean_recall(recall_counts(true, scores, scored)) == pytest.approx(expected)


def test_the_schedule_is_torchs_cosine_annealing_with_warm_restarts():
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    reference = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 10)
    for step in range(160):
        assert rate_factor(Schedule(), step, 160) == pytest.approx(reference.get_last_lr()[0])
        optimizer.step()
        reference.step()


def test_warm_up_hold_and_linear_decay():
    schedule = Schedule(shape="linear", cycles=1, warmupSteps=2, hold=0.5)
    assert [rate_factor(schedule, step, 8) for step in range(8)] == [
        0.5,
        1,
        1,
        1,
        1,
        0.75,
        0.5,
        0.25,
    ]


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalising_keeps_the_singular_vectors(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise([matrix.clone()])[0] @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < core.diag().min() <= core.diag().max() < 1.25


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.1)])
def test_our_kernels_orthogonalise_as_batched_torch_operators_do(bfloat16, tolerance):
    torch.manual_seed(0)
    shapes = [(70, 33), (33, 70), (70, 33), (1, 5), (20, 20)]
    matrices = [*map(torch.randn, shapes), torch.zeros(4, 3)]
    expected = orthogonalise([matrix.double() for matrix in matrices])
    for ours, reference in zip(orthogonalise(matrices, bfloat16), expected, strict=True):
        assert (ours - reference).norm() <= tolerance * reference.norm()


@pytest.mark.parametrize("kind", ["AdamW", "Muon"])
def test_an_optimizer_moves_every_parameter_downhill(kind):
    torch.manual_seed(0)
    network = TransformerCVN(TINY)
    before = [parameter.detach().clone() for parameter in network.parameters()]
    output = network(example_slices())
    (output.event_logits.square().mean() + output.prong_logits.square().mean()).backward()
    gradients = [parameter.grad.clone() for parameter in network.parameters()]
    make_optimizer(network, Optimizer(type=kind, learningRate=0.01, weightDecay=0)).step()
    for old, new, gradient in zip(before, network.parameters(), gradients, strict=True):
        assert ((new - old) * gradient).sum() < 0


def test_the_papers_job_is_table_3_and_the_defaults():
    job = installed("tcvn_train_paper.fcl")
    model = PRESETS[job.model.preset].replace(job.model.settings)
    assert model == PRESETS["paper"]
    assert (model.embedding, len(model.blocks), model.width) == (512, 5, 256)
    assert (model.encoder_layers, model.type_embedding, job.loss.gamma) == (6, 32, 1)
    assert job.optimizer == Optimizer(type="AdamW", learningRate=1e-5, weightDecay=2e-5)
    assert (job.schedule.passes, job.schedule.cycles, job.schedule.batchSize) == (1024, 16, 2048)
    other = {"model": True, "data": {"maxProngs"}}
    assert job.model_dump(exclude=other) == Training().model_dump(exclude=other)


def test_the_demos_job_is_the_shipped_models_recipe():
    recipe, notes = installed("tcvn_train_demo.fcl").recipe(), read_info("demo").notes["training"]
    assert recipe == {name: notes[name] for name in recipe}


def test_the_shipped_model_has_the_figures_of_its_card():
    assert engine_recalls("demo", SAMPLE / "test.root") == pytest.approx([0.921, 0.867], abs=1e-3)
    withheld, _ = engine_recalls("demo", SAMPLE / "test.root", max_prongs=0)
    assert withheld == pytest.approx(0.895, abs=1e-3)

    classifier, chunk = Classifier("demo"), open_reader(SAMPLE / "test.root").read()
    tables, truth = score(classifier, chunk.select(classifier.info)), chunk["true_energy"]
    ratio = tables["energy"] / np.where(truth > 0, truth, np.nan)
    covered = abs(tables["energy"] - truth) < tables["energy_error"]
    for pdg, resolution in ((14, 0.085), (12, 0.079)):
        own = (chunk["true_pdg"] == pdg) & chunk["true_iscc"]
        low, median, high = np.percentile(ratio[own], [16, 50, 84])
        assert (high - low) / 2 / median == pytest.approx(resolution, abs=1e-3)
        assert 0.63 < covered[own].mean() < 0.73
        for first, end in ((1, 2), (2, 3), (3, 5)):
            assert abs(np.median(ratio[own & (truth >= first) & (truth < end)]) - 1) < 0.03


def test_the_shipped_model_bears_a_dimmer_detector(test_data):
    names = "validation.root", "validation_dim.root"
    usual, dim = (np.array(engine_recalls("demo", test_data / "sample" / it)) for it in names)
    assert (usual - dim <= [0.01, 0.015]).all()


def test_the_dune_job_has_dunes_classes():
    model = PRESETS[installed("tcvn_train_dune.fcl").model.preset]
    assert (model.event_classes, model.prong_classes) == (DUNE_EVENT, DUNE_PRONG)


@pytest.mark.parametrize("path", sorted(INSTALLED_JOBS.glob("tcvn_train*")), ids=lambda p: p.name)
def test_an_installed_job_is_valid(path):
    assert installed(path).data.train == ()
