import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.models import assert_same_scores, example_slices, make_model

from tcvn_reco import Classifier, SliceBatch
from tcvn_reco.errors import ModelError


@pytest.fixture(scope="module")
def many():
    """More slices than the engine takes at once."""
    return example_slices().take(np.arange(1100) % 50)


@pytest.mark.parametrize("threads", [1, 2, np.int64(7)])
def test_a_long_batch_repeats_its_scores(tiny, tiny_path, many, threads):
    scores = Classifier(tiny_path, threads).predict(many, embeddings=True)
    once = tiny.predict(many.take(slice(50)), embeddings=True)
    for name, table in once.outputs.items():
        np.testing.assert_array_equal(scores.outputs[name], np.concatenate([table] * 22))


def test_threads_can_share_classifiers(tiny):
    classifiers = (tiny, Classifier("demo"))
    calls = [(each, maps) for maps in example_slices().to_dense() for each in classifiers]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda call: call[0].predict(call[1]), calls))
    for scores, (classifier, maps) in zip(results, calls, strict=True):
        assert_same_scores(scores, classifier.predict(maps))


def test_other_threads_run_while_the_engine_does():
    """With no time slicing, the other thread can run only where this one gives up the GIL."""
    # One slice, since numpy gives up the GIL itself to copy a large result.
    classifier, full = Classifier("demo"), SliceBatch.from_dense([np.ones((1, 2, 100, 80))])
    wake, seen = threading.Event(), []
    other = threading.Thread(target=lambda: (wake.wait(), seen.append(True)))
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        wake.set()
        ran = any(classifier.predict(full) and seen for _ in range(50))
    finally:
        sys.setswitchinterval(usual)
    other.join()
    assert ran


SCRIPT = """
import os, sys
import numpy as np
from tcvn_reco import Classifier

batch = [np.ones((2, 2, 100, 80)) * np.eye(100, 80)] * 2
threads = len(os.listdir("/proc/self/task"))
Classifier("demo").predict(batch)
assert len(os.listdir("/proc/self/task")) == threads

classifier = Classifier("demo", threads=2)
scores = classifier.predict(batch)
if not (child := os.fork()):
    os._exit(int((classifier.predict(batch).event != scores.event).any()))
assert os.waitpid(child, 0)[1] == 0
print(*sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_scoring_needs_no_torch_starts_no_thread_and_survives_a_fork():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, timeout=120)
    assert not {"torch", "matplotlib", "uproot", "h5py"} & set(output.split())


def test_an_unknown_instruction_set_is_not_blamed_on_the_model():
    command = [sys.executable, "-c", "from tcvn_reco import Classifier; Classifier('demo')"]
    result = subprocess.run(command, env={**os.environ, "TCVN_ISA": "mmx"}, capture_output=True)
    assert b"InputError: this CPU cannot run the instruction set 'mmx'" in result.stderr


def test_a_pickle_scores_with_the_same_model_or_not_at_all(tiny_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tiny_path, "model")
    classifier = Classifier("model", threads=2, precision="int8")
    monkeypatch.chdir(tmp_path.parent)
    pickled = pickle.dumps(classifier)
    copy = pickle.loads(pickled)
    assert (copy.threads, copy.precision) == (2, "int8")
    assert_same_scores(copy.predict(example_slices()), classifier.predict(example_slices()))
    make_model(width=8).save(tmp_path / "model")
    with pytest.raises(ModelError, match="has changed"):
        pickle.loads(pickled)
