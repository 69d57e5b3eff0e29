"""What `tcvn export` writes, and what it refuses to."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support.models import assert_same_scores, make_model, random_slice

from tcvn_reco import Classifier, __version__, sparse
from tcvn_reco.cli import main
from tcvn_reco.errors import ModelError
from tcvn_reco.export import export, files, load, read_metadata
from tcvn_reco.io import EXAMPLE_FILE
from tcvn_reco.scoring import script_file
from tcvn_reco.scoring.script_operators import quietly


@pytest.fixture
def model(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copy(exported("tiny", "plain").path, tmp_path / "model.safetensors")


def tcvn(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("kind", ["portable", "native"])
def test_the_file_records_what_it_is(model, kind):
    options = ["--native"] if kind == "native" else []
    assert tcvn("export", model, "-o", "new folder/é.torchscript", *options).exit_code == 0
    facts = json.loads(tcvn("info", "--json", "new folder/é.torchscript").output)
    assert facts["kind"] == kind
    assert facts["map_shape"] == [2, 100, 80]
    assert facts["event"]["coarse"] == ["numu", "nue", "nc", "cosmic"]
    assert len(facts["prong"]["fine"]) == 9
    assert facts["model"]["sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert facts["versions"] == {"tcvn-reco": __version__, "torch": torch.__version__}


@pytest.mark.parametrize(("kind", "foreign"), [("portable", []), ("native", ["tcvn::tables"])])
def test_it_is_frozen_and_has_no_other_operators(exported, kind, foreign):
    module = load(exported("tiny", kind).path)
    assert list(module.state_dict()) == []
    operators = torch.jit.export_opnames(module)
    assert [name for name in operators if not name.startswith(("aten::", "prim::"))] == foreign


def test_the_optimiser_finds_nothing_to_compile(exported, request):
    """The torch that pip installs may have its fuser off, so this turns it on."""
    for switch, state, value in [
        (torch._C._jit_override_can_fuse_on_cpu, torch._C._jit_can_fuse_on_cpu(), True),
        (torch._C._jit_set_te_must_use_llvm_cpu, torch._C._jit_get_te_must_use_llvm_cpu(), False),
    ]:
        switch(value)
        request.addfinalizer(lambda switch=switch, state=state: switch(state))

    def fuses(function):
        for prongs in range(3):
            function(torch.from_numpy(random_slice(0, prongs)).float())
        return "prim::TensorExpr" in str(torch.jit.last_executed_optimized_graph())

    assert fuses(torch.jit.CompilationUnit("def f(x): return x * x + x\n").f)
    assert not fuses(load(exported("tiny", "portable").path))


def test_a_native_export_in_int8(model):
    assert tcvn("export", "demo", "-o", "out", "--native", "--precision", "int8").exit_code == 0
    maps = random_slice(0, 2)
    prongs = load("out")(torch.from_numpy(maps))[1].numpy()
    assert np.array_equal(prongs, Classifier("demo", precision="int8").predict(maps).prongs)
    assert not np.array_equal(prongs, Classifier("demo").predict(maps).prongs)
    assert read_metadata("out")["precision"] == "int8"


def test_the_operator_works_under_torch_export(model):
    class Scorer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("model", torch.tensor(np.fromfile(model, np.uint8)))

        def forward(self, maps):
            return torch.ops.tcvn.score(self.model, "float32", maps, None, None)[2]

    any_count = [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(Scorer(), (torch.zeros(4, 2, 100, 80),), dynamic_shapes=any_count)
    maps = random_slice(0, 6)
    prongs = program.module()(torch.from_numpy(maps).float())
    assert np.array_equal(prongs, Classifier(model).predict(maps).prongs)


@pytest.mark.parametrize("native", [False, True])
def test_an_export_that_disagrees_with_the_module_is_not_written(
    model, tmp_path, monkeypatch, native
):
    faulty = files.TransformerCVN.load(model)
    faulty.prong_head.bias.data[0] += 0.02
    if native:
        monkeypatch.setattr(files.TransformerCVN, "load", lambda _: faulty)
    else:
        scorer = files.PortableScorer
        monkeypatch.setattr(files, "PortableScorer", lambda _: scorer(faulty))
    (tmp_path / "out").write_text("an earlier export")
    with pytest.raises(ModelError, match="differ from the model's"):
        export(model, "out", native)
    assert (tmp_path / "out").read_text() == "an earlier export"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.safetensors", "out"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing", "-o", "out"], "no such model file"),
        ([__file__, "-o", "out"], "not a tcvn-reco model"),
        (["model.safetensors", "-o", "./model.safetensors"], "is a model file"),
        (["demo", "-o", "model.safetensors"], "is a model file"),
        (["model.safetensors", "-o", "."], "not a regular file"),
        (["model.safetensors", "-o", "out", "--precision", "int8"], "only a native export"),
        (["-o", "out"], "Missing argument"),
    ],
)
def test_bad_arguments_change_nothing(model, tmp_path, arguments, message):
    before = model.read_bytes()
    result = tcvn("export", *arguments)
    assert result.exit_code != 0
    assert message in result.output
    assert list(tmp_path.iterdir()) == [model]
    assert model.read_bytes() == before


def test_it_replaces_an_export_but_no_events_or_checkpoint(model, tmp_path):
    shutil.copy(EXAMPLE_FILE, "events")
    torch.save({"weight": torch.ones(3)}, "model.pt")
    for name, kind in (("events", "a ROOT or HDF5 file"), ("model.pt", "a checkpoint")):
        before = (tmp_path / name).read_bytes()
        assert f"{name} is {kind}" in tcvn("export", model, "--native", "-o", name).output
        assert (tmp_path / name).read_bytes() == before
    for precision in ("float32", "int8"):
        export(model, "export.pt", native=True, precision=precision)
        assert read_metadata("export.pt")["precision"] == precision


def test_a_newer_format_is_refused(model, monkeypatch):
    export(model, "out", native=True)
    monkeypatch.setattr(script_file, "FORMAT_VERSION", 1)
    with pytest.raises(ModelError, match=r"format version 2.*upgrade"):
        load("out")


def test_other_files_are_refused(model, exported, tmp_path):
    (tmp_path / "cut").write_bytes(exported("tiny", "native").path.read_bytes()[:-200])
    with quietly():
        torch.jit.script(torch.nn.ReLU()).save("foreign")
    assert zipfile.is_zipfile("foreign")
    for name in (model, "cut", "foreign"):
        cause = "truncated" if name == "cut" else "not a file from tcvn export"
        with pytest.raises(ModelError, match=cause):
            load(name)


@pytest.mark.parametrize("kind", ["portable", "native"])
def test_any_flipped_bit_is_noticed(exported, tmp_path, kind):
    contents, random = exported("tiny", kind).path.read_bytes(), np.random.default_rng(0)
    index = range(contents.index(b"PK\1\2"), len(contents))
    for place in [*random.choice(len(contents), 40), *random.choice(index, 80), *index[-90:]]:
        damaged = bytearray(contents)
        damaged[place] ^= 1 << random.integers(8)
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(ModelError):
            load(tmp_path / "damaged")


@pytest.mark.parametrize("kind", ["portable", "native"])
def test_version_1_still_opens(kind):
    """The files are exports of the frozen model, without their debugging records."""
    path = Path(__file__).parent / f"data/{kind}_v1.torchscript"
    source = Classifier(Path(__file__).parents[1] / "engine/data/format_1.safetensors")
    maps, classifier = random_slice(0, 3), Classifier(path)
    expected = source.predict(maps, embeddings=True)
    np.testing.assert_allclose(load(path)(torch.from_numpy(maps))[1], expected.prongs, atol=1e-5)
    assert_same_scores(classifier.predict(maps, embeddings=True), expected, 1e-5)
    assert classifier.info.declared() == source.info.declared()
    assert read_metadata(path)["format_version"] == 1


def test_a_network_with_changed_layers(tmp_path):
    network = make_model()
    block = sparse.Residual(sparse.Conv2d(5, 5, 3), torch.nn.ReLU(), torch.nn.Dropout(0.5))
    network.slice_cnn.insert(2, block)
    network.save(saved := tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="give the module"):
        export(saved, tmp_path / "out")
    maps = random_slice(0, 2)
    for source, native in ((network, False), (saved, True)):
        export(source, tmp_path / "out", native)
        assert_same_scores(
            Classifier(tmp_path / "out").predict(maps, True),
            Classifier(saved).predict(maps, True),
            1e-4,
        )
    assert block.training
