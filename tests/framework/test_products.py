"""What modules may put and get, and the order in which they are called."""

import awkward as ak
import numpy as np
import pytest
from support import files
from support.jobs import ENTRIES, numbers_job, read, tcvn

from tcvn_reco import Error
from tcvn_reco.framework import Analyzer, Field, Job, Producer

ARRAYS = {"event": np.arange(3), "prong_energy": ak.Array([[1.0, 2.0], [], [3.0]])}


def run_producer(body, **parameters):
    class Test(Producer):
        produce = staticmethod(body)

        def setup(self):
            self.produces(x="uint8")

    producers = {"n": {"module_type": "Numbers"}, "t": {"module_type": Test, **parameters}}
    return Job({"physics": {"producers": producers, "reco": ["n", "t"]}}).process(ARRAYS)


def overwrite(array):
    array[0] = 7


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda c: None, 'declares "t" but did not put it'),
        (lambda c: c.put(y=c["event"]), "declared with x, but put with y"),
        (lambda c: c.put("other", x=c["event"]), "which it does not declare"),
        (lambda c: [c.put(x=c["event"]) for _ in "12"], 'puts "t" twice'),
        (lambda c: c.put(x=np.zeros(9)), r"must be numbers of shape \(1,\)"),
        (lambda c: c.put(x=None), "must be numbers"),
        (lambda c: c.put(x=c["event"] * 200), "entry 2 .* declared uint8, and cannot hold 400"),
        (lambda c: c.put(x=ak.firsts(c["prong_energy"])), "entry 1 .* holds None"),
        (lambda c: overwrite(c.get("n")["value"]), "read-only"),
        (lambda c: overwrite(c["event"]), "read-only"),
        (lambda c: c.get("n")["valeu"], 'did you mean "value"'),
        (lambda c: c.get("n:other"), 'no product "n:other"'),
        (lambda c: c.fill("h", [1]), 'no histogram "h"'),
    ],
)
def test_a_module_that_breaks_the_rules_is_named(body, message):
    with pytest.raises(Error, match=f'producer "t" \\(Test\\) failed on .*{message}'):
        run_producer(body)


def test_a_product_may_be_left_out_if_the_module_says_so():
    assert run_producer(lambda c: None, errorOnFailureToPut=False).t_x.tolist() == [None] * 3


def test_lists_and_vectors_follow_their_records():
    class Doubler(Producer):
        def setup(self):
            self.produces("prong", twice="float32", pair=Field("int16", 2))

        def produce(self, chunk):
            owners = chunk.get("n:prong").flat("owner")
            chunk.put("prong", twice=2 * chunk["prong_energy"], pair=np.c_[owners, -owners])

    producers = {"n": {"module_type": "Numbers"}, "d": {"module_type": Doubler}}
    products = Job({"physics": {"producers": producers, "reco": ["n", "d"]}}).process(ARRAYS)
    assert products.d_prong_twice.tolist() == [[2, 4], [], [6]]
    assert products.d_prong_pair.tolist() == [[[0, 0], [0, 0]], [], [[2, -2]]]


def copying(tag, changes=""):
    return numbers_job(
        f"physics.producers.c: {{ module_type: Copy tag: {tag} }}\nphysics.reco: [n, c]\n{changes}"
    )


@pytest.mark.parametrize("tag", ["n", '"n::Numbering"', '[n, "", current_process]'])
def test_tags_of_this_job(tag):
    tcvn("run", job=copying(tag))
    assert read("out.root", "c_value") == list(range(ENTRIES))


@pytest.mark.parametrize(
    ("tag", "found"),
    [
        ("n", True),
        ('"n::Numbering"', True),
        ('"n::input_source"', True),
        ('"n::current_process"', False),
        ('"n::Other"', False),
    ],
)
def test_tags_of_an_earlier_job(tag, found):
    tcvn("run -o first.root", job=numbers_job("physics.producers.n.offset: 100"))
    later = copying(tag, "physics.reco: [c]  process_name: Later")
    output = tcvn("run first.root", 0 if found else 9, later)
    if found:
        assert read("out.root", "c_value") == list(range(100, 100 + ENTRIES))
    else:
        assert 'producer "c" (Copy): no product' in output


@pytest.mark.parametrize(
    ("tag", "changes", "status", "message"),
    [
        ("n", "physics.reco: [c, n]", 9, '"n" must come before it on the path "reco"'),
        ("n", "physics.reco: [n]  physics.b: [c]", 9, 'must come before it on the path "b"'),
        ('"n:prong"', "", 9, 'product "n:prong" has no field "value"'),
        ('"n:::x"', "", 9, "expected an input tag"),
        ("m", "physics.producers.c.declare: false", 1, 'ProductNotFound: no product "m"'),
        (
            "n",
            "physics.producers.c.declare: false  services.scheduler.errorOnMissingConsumes: true",
            1,
            "without declaring that it consumes it",
        ),
    ],
)
def test_faulty_data_flow(tag, changes, status, message):
    output = tcvn("run", status, copying(tag, changes))
    assert message in output
    assert ("TrigReport" in output) == (status == 1), "declared reads fail before any record"


@pytest.mark.parametrize("chunk_size", [1, 3, 100])
def test_order_of_calls(chunk_size):
    calls = []

    def logging(base):
        def hook(name):
            return lambda self, *numbers: calls.append((self.label, name, *numbers))

        def records(self, chunk):
            if self.label == "a":
                calls.extend(("a", "record", event) for event in chunk["event"].tolist())

        names = [
            f"{edge}_{level}" for edge in ("begin", "end") for level in ("job", "run", "subrun")
        ]
        hooks = {name: hook(name) for name in names}
        return type("Logger", (base,), hooks | {"produce": records, "analyze": records})

    slices = files.sample(0, 4)
    files.write_ttree("1.root", slices, run=[1, 1, 1, 2], subrun=[0, 0, 1, 1], event=[0, 1, 2, 3])
    files.write_ttree("2.root", slices, run=[2] * 4, subrun=[1] * 4, event=[4, 5, 6, 7])
    physics = {
        "producers": {label: {"module_type": logging(Producer)} for label in "yz"},
        "analyzers": {"a": {"module_type": logging(Analyzer)}},
        "reco": ["z", "y"],
        "end": ["a"],
    }
    config = {"source": {"chunkSize": chunk_size}, "physics": physics}
    Job(config, inputs=["1.root", "2.root"]).run()

    def each(*call, order="zya"):
        return [(label, *call) for label in order]

    def within(level, numbers, inner):
        return each(f"begin_{level}", *numbers) + inner + each(f"end_{level}", *numbers)

    def subrun(run, number, *events):
        return within("subrun", (run, number), [("a", "record", event) for event in events])

    assert calls == [
        *each("begin_job", order="yza"),
        *within("run", [1], subrun(1, 0, 0, 1) + subrun(1, 1, 2)),
        *within("run", [2], subrun(2, 1, 3)),
        *within("run", [2], subrun(2, 1, 4, 5, 6, 7)),
        *each("end_job", order="yza"),
    ]
