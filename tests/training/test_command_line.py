"""`tcvn train` with good and bad input."""

import shutil

import pytest
import torch
from filelock import FileLock
from support.files import sample, write_sparse, write_ttree
from support.training import tcvn, write_job

from tcvn_reco import fhicl
from tcvn_reco.training.config import Training


@pytest.fixture
def train(files, tmp_path):
    job = write_job(tmp_path / "quick.fcl", files)
    return lambda *arguments: tcvn("train", "-c", job, "-o", tmp_path / "run", *arguments)


def test_options_and_statements_change_the_job(train, files, tmp_path):
    pattern = files.train.with_name("tr*.root")
    result = train(pattern, "--passes", 1, "--set", "loss.gamma: 0.5", "--set", "data.maxProngs: 1")
    assert result.exit_code == 0
    assert "96 training slices" in result.output and "beyond the limit" in result.output
    job = fhicl.load(tmp_path / "run/job.fcl")
    assert (job["schedule"]["passes"], job["loss"]["gamma"]) == (1, 0.5)


@pytest.mark.parametrize("option", ["--validation", "--test"])
def test_a_pattern_that_the_shell_expanded_never_leaks_into_training(
    train, files, tmp_path, option
):
    held = [write_ttree(tmp_path / f"{n}.root", sample(n, n + 20)) for n in (150, 170, 190)]
    assert "96 training slices" in train(files.train, option, *held, "--passes", 1).output
    assert len(fhicl.load(tmp_path / "run/job.fcl")["data"][option[2:]]) == 3


def test_slices_in_two_splits_are_refused_in_any_format(train, files, tmp_path):
    copy = shutil.copy(files.train, tmp_path / "copy.root")
    part = write_sparse(tmp_path / "part.h5", sample(94, 120))
    for arguments in (["--validation", part], ["--set", "data.validation: []", "--test", copy]):
        result = train("--set", "data.validationFraction: 0.3", *arguments)
        assert result.exit_code and "the same slices" in result.output
        assert arguments[-1].name in result.output and files.train.name in result.output


def test_hits_in_mev_are_refused_unless_they_are_described(train, tmp_path):
    def in_mev(name, *part):
        energies = sample(*part).arrays["hit_energy"] * 1000
        return write_ttree(tmp_path / name, sample(*part), hit_energy=energies)

    given = in_mev("a.root", 0, 48), "--validation", in_mev("b.root", 48, 72), "--passes", 1
    assert "MeV" in train(*given).output
    assert train(*given, "--branch", "hit_energy=hit_energy / 1000").exit_code == 0


def test_a_model_whose_checkpoint_was_deleted_is_kept(train, unbroken, tmp_path):
    (shutil.copytree(unbroken, tmp_path / "run") / "checkpoint.safetensors").unlink()
    assert "no checkpoint.safetensors to resume" in train().output


def test_the_description_is_a_job_with_the_defaults():
    described = fhicl.loads(tcvn("train", "--print-description").output)
    assert Training.model_validate(described.to_dict()) == Training()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("loss.gama: 1", 'did you mean "gamma"'),
        ("loss.gamma = 1", "--set loss.gamma = 1"),
        ("schedule.batchSize: 0", "schedule.batchSize: expected greater than or equal to 1"),
        ("optimizer.learningRate: infinity", "finite"),
        ("optimizer.learningRate: 1e30", "lower the learning rate"),
        ("model.preset: compcat", 'did you mean "compact"'),
        ("model.settings.heads: 4", "does not divide"),
        ("model.settings.max_pixel: 10", "the model takes 0 to 10"),
        ("model.freeze: [encoder]", "needs --start"),
        ("model.start: demo model.settings: {} model.freeze: [encodr]", 'did you mean "encoder"'),
        ("outputs.e: {truth: true_enrgy}", "did you mean true_energy"),
        ("outputs.e: {unit: GeV}", "a number needs a truth"),
        ('outputs.e: {truth: true_energy where: "true_pdg == 99"}', "nothing to learn"),
        ("outputs.status: {truth: true_energy}", "is taken"),
        ("outputs.event: {truth: true_energy}", "standard name"),
        ('data.weight: "true_energy - 2"', "not negative"),
        ('data.cut: "true_energy > 99"', "96 slices that fail the cut"),
        ('model.start: "gone.safetensors"', "no such model file"),
        ("machine.precision: float16", "needs a GPU"),
        ("machine.devices: 17", "too small for 17 processes"),
        ("data.train: []", "no training files"),
        ('data.train: ["gone*.root"]', "gone*.root"),
        ("data.test: @local::data.train", "is given twice"),
        ("data.eventLabel: true_pgd", "did you mean true_pdg"),
        ("data.eventLabel: hit_view", "one number"),
        ("data.validation: [] data.validationFraction: 1e-9", "raise data.validationFraction"),
    ],
)
def test_a_bad_job_is_refused_with_its_cause(train, tmp_path, statement, message):
    result = train("--set", statement)
    assert result.exit_code and message in result.output
    assert not (tmp_path / "run/model.safetensors").exists()


def test_unfit_files_are_refused(train, tmp_path):
    blind = write_ttree(tmp_path / "data.root", sample(), true_pdg=None)
    assert "holds no truth" in train(blind).output
    cosmic = write_ttree(tmp_path / "cosmic.root", sample(), true_pdg=0 * sample()["true_pdg"])
    assert "every training slice is cosmic" in train(cosmic).output
    stored = write_sparse(tmp_path / "stored.h5", sample())
    assert "(2, 100, 80)" in train(stored, "--set", "model.settings.map_shape: [2, 9, 9]").output


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named(train):
    assert 'the device "cuda" is not available' in train("--device", "cuda").output


@pytest.mark.parametrize("name", ["model.safetensors", "job.fcl", "cache/mine"])
def test_other_peoples_files_are_never_replaced(train, tmp_path, name):
    path = tmp_path / "run" / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    assert "is not from tcvn train" in train().output
    assert path.read_text() == "mine"


def test_one_folder_takes_one_run_at_a_time(train, tmp_path):
    with FileLock(tmp_path / "run/.lock"):
        assert "another process is training" in train().output
