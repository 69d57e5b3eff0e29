"""The command line and the job file: what they mean, and how they fail."""

import os
from pathlib import Path

import pytest
from support.jobs import (
    ENTRIES,
    assert_same_columns,
    default_job,
    listing,
    numbers_job,
    read,
    real_tcvn,
    tcvn,
    write_input,
)

from tcvn_reco import fhicl
from tcvn_reco.modules import BUILT_IN

FILTER = "physics.filters.f: { module_type: Multiples of: 2 }\n"


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ("a: [1,]", 90, "job.fcl:8"),
        ("process_name: my_job", 90, 'no "_", unlike "my_job"'),
        ("physics.producers.a_b: { module_type: Numbers }", 90, 'unlike "a_b"'),
        ("outputs.TFileService: @local::outputs.out", 90, "is reserved"),
        ("physics: 3", 91, "physics must be a table"),
        ("physics.producers.n.ofset: 1", 9, 'unknown parameter "ofset"; did you mean "offset"?'),
        ("physics.producers.n.offset: 1.5", 9, "physics.producers.n.offset: expected a valid int"),
        ("physics.producers.n.offset: true", 9, "physics.producers.n.offset: expected a number"),
        ("outputs.out.scoresOnly: 2", 9, "outputs.out.scoresOnly: expected a valid boolean"),
        ("physics.producers.n.module_type: Number", 9, 'did you mean "Numbers"?'),
        ("physics.producers.n.module_type: ScoreCut", 9, "it belongs in physics.filters"),
        ("physics.producers.nn.offset: 1", 9, 'with a module_type; did you mean "n"?'),
        ("physics.filters.n: { module_type: Multiples }", 9, "share a label"),
        ("physics.producer: {}", 9, 'did you mean "producers"?'),
        ("physics.reco: [n, out]", 9, "mixes n (producer), out (output)"),
        ("physics.reco: [m]", 9, 'no module is labelled "m"'),
        ('physics.reco: ["!n"]', 9, 'only a filter takes "!"'),
        ("physics.trigger_paths: [stream]", 9, 'there is no trigger path "stream"'),
        (FILTER + "physics.reco: [f]  physics.filters.f.of: @nil", 9, "of: a value is required"),
        ("outputs.out.SelectEvents: [rico]", 9, 'did you mean "reco"?'),
        ('outputs.out.SelectEvents: ["a&b"]', 9, "is not one of path, !path"),
        ('outputs.out.outputCommands: ["omit *"]', 9, 'expected "keep PATTERN"'),
        ('outputs.out.fileName: "%#.root"', 9, 'unknown placeholder "%#"'),
        ('outputs.out.fileName: "out/"', 9, "is a folder"),
        ("output: @local::outputs", 9, 'did you mean "outputs"?'),
        ("n.offset: 1", 9, 'did you mean "physics.producers.n"?'),
        ("services.scheduler: { SkipEvent: [A] FailPath: [A] }", 9, "under 2 actions"),
        ('source.fileNames: ["missing.root"]', 20, "missing.root: No such file"),
        ("source.fileNames: []", 89, "no input"),
        # Settings of art's that have no counterpart here.
        ("outputs.out.fileProperties.maxEvents: 5", 9, 'unknown parameter "fileProperties"'),
        ('source.inputCommands: ["drop *"]', 9, 'unknown parameter "inputCommands"'),
        ("source.module_type: EmptyEvent", 9, 'unknown module_type "EmptyEvent"'),
        ("services.scheduler.SkipEvent: [FileReadError]", 9, 'did you mean "ReadError"?'),
        ("services.message: {}", 9, 'unknown parameter "message"'),
        ("services.scheduler.num_schedules: 2", 9, 'unknown parameter "num_schedules"'),
        ('services.TimeTracker.dbOutput.filename: "t.db"', 9, 'unknown parameter "dbOutput"'),
    ],
)
def test_a_faulty_job_file(changes, status, message):
    output = tcvn("run", status, numbers_job(changes))
    assert message in output
    assert output.endswith(f"will exit with status {status}.\n")
    assert listing() == ["in.root", "job.fcl"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("in.root", 9, "no model is implied"),
        ("in.root --mod demo", 88, "No such option"),
        ("--model demo -o -s in.root -s other.root", 88, "-o needs a value"),
        ("--model demo -s in.root -s", 88, "-s needs a value"),
        ("in.root --model demo -n many", 88, "many"),
        ("in.root --model demo -S list", 89, "-s and -S exclude each other"),
        ("--model demo -S list", 89, "list: No such file"),
        ("--model demo -S in.root", 89, "must be text"),
        ("in.root --model demo -c missing.fcl", 90, "missing.fcl"),
        ("in.root --model demo --process-name a_b", 90, "process name"),
        ("in.root --model missing", 9, "no such model file"),
        ("in.root --model in.root", 9, "not a tcvn-reco model"),
        ("in.root --model tvcn:demo", 89, 'did you mean "tcvn"?'),
        ("in.root --model demo --model demo", 89, "given twice"),
        ("in.root --model demo --precision int4", 9, "'float32' or 'int8'"),
        ("in.root --model demo -o ''", 89, "gives no value"),
        ("in.root --model demo -o a.root --no-output", 89, "exclude each other"),
        ("in.root --model demo -c tcvn_two_models.fcl", 89, "--model tcvn:... --model alt:..."),
        ("in.root --model demo -c tcvn_selection.fcl -o a.root", 89, "-o nue:... -o numu:..."),
        ("--model demo --debug-config in.root", 89, "the configuration would replace it"),
        ("--print-description Nothing", 89, 'no module or service is "Nothing"'),
    ],
)
def test_a_faulty_command_line(line, status, message):
    assert message in tcvn(f"run {line}", status)
    assert listing() == ["in.root"]


def test_the_real_command_fails_as_it_does_in_process():
    job = default_job("physics.producers.tcvn.maxprongs: 3")
    assert 'did you mean "maxProngs"?' in real_tcvn("run in.root", 9, job)


@pytest.mark.parametrize(
    ("options", "entries"),
    [
        ("-n 5", range(5)),
        ("--nskip 20", [*range(20, ENTRIES), *range(ENTRIES)]),
        ("--nskip 22 -n 4", [22, 23, 0, 1]),
        ("-n 0", []),
        ("--nskip 100", []),
    ],
)
def test_records_are_counted_across_inputs(options, entries):
    write_input("b.root")
    tcvn(f"run -s in.root -s b.root {options}", job=numbers_job("source.chunkSize: 3"))
    assert read("out.root", "n_value") == list(entries)


@pytest.mark.parametrize(
    "text",
    [
        "in.root\nrun#1/é.root\n",
        "\ufeffin.root \t\r\n\r\n  run#1/é.root",
        "# a comment\rin.root  # another\r'run#1/é.root'\r",
        '~/in.root\n"./run#1/é.root"\n\n\n',
    ],
)
def test_a_list_of_files_as_editors_save_it(text, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    Path("run#1").mkdir()
    write_input("run#1/é.root")
    Path("list").write_bytes(text.encode())
    tcvn("run -S list", job=numbers_job())
    assert read("out.root", "n_value") == 2 * list(range(ENTRIES))


def test_a_job_file_as_windows_saves_it():
    text = default_job("source.maxEvents: 2  # νe  ").replace("\n", " \r\n").rstrip()
    Path("job.fcl").write_bytes(text.encode("utf-8-sig"))
    tcvn("run -c job.fcl in.root")
    assert len(read("in.tcvn.root")) == 2


def test_an_output_is_made_or_removed_on_request():
    tcvn("run --no-output", job=numbers_job())
    assert listing() == ["in.root", "job.fcl"]
    tcvn("run -o new.root", job=numbers_job("outputs: @erase  physics.stream: @erase"))
    assert read("new.root", "n_value") == list(range(ENTRIES))


def test_the_final_configuration_is_a_job_that_does_the_same():
    job = numbers_job("physics.producers.unused: { module_type: NoSuchType }")
    assert tcvn("run -n 3 --process-name P --debug-config final.fcl", job=job) == ""
    assert listing() == ["final.fcl", "in.root", "job.fcl"]
    final = fhicl.load("final.fcl")
    assert (final["process_name"], list(final["physics"]["producers"])) == ("P", ["n"])
    tcvn("run -c final.fcl -o again.root")
    tcvn("run -n 3 --config-out final.fcl", job=job)
    assert_same_columns(read("again.root"), read("out.root"))


def test_validation_constructs_modules_and_reads_nothing():
    assert "is valid" in tcvn("run --model demo missing.root --validate-config v.fcl")
    assert "no such model" in tcvn("run --model missing --validate-config v.fcl", 9)
    assert listing() == ["in.root", "v.fcl"]


def test_modules_and_services_are_listed():
    kinds = dict(line.split()[:2] for line in tcvn("run --print-available-modules").splitlines())
    assert kinds.keys() >= BUILT_IN.keys()
    assert (kinds["ScoreCut"], kinds["Numbers"]) == ("filter", "producer")
    assert "TFileService" in tcvn("run --print-available-services")


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_description_is_fhicl_with_the_standard_defaults(name):
    described = fhicl.loads(tcvn(f"run --print-description {name}"))["label"]
    prolog = Path(fhicl.__file__).parents[1] / "fcl_like_configs" / "standard_tcvn.fcl"
    tables = fhicl.loads(prolog.read_text().replace("BEGIN_PROLOG", "").replace("END_PROLOG", ""))
    standard = next(table for table in tables.values() if table["module_type"] == name)
    for key in standard.keys() - {"min"}:
        assert described[key] in (standard[key], None), key


def test_descriptions_by_regular_expression():
    text = tcvn("run --print-description 'Score.*' scheduler")
    for expected in ("module_type: ScoreCut", "module_type: ScoreHistograms", "SkipEvent: []"):
        assert expected in text


def test_a_list_may_hold_names_and_comments_that_are_not_utf8():
    Path("in.root").rename(os.fsdecode(b"caf\xe9.root"))
    Path("list").write_bytes(b"# donn\xe9es\ncaf\xe9.root\n")
    tcvn("run -S list", job=numbers_job())
    assert read("out.root", "n_value") == list(range(ENTRIES))


def test_an_unknown_setting_is_not_taken_for_a_remote_one():
    output = tcvn("run", 9, numbers_job("outputs.out.compressionLevel: 1"))
    assert 'unknown parameter "compressionLevel"; known: ' in output


@pytest.mark.parametrize("name", ["2027", "0"])
def test_a_process_name_of_digits(name):
    tcvn("run", job=numbers_job(f"process_name: {name}"))
    assert f"process 1, {name}:" in tcvn("info out.root")


def test_a_configuration_that_cannot_be_written():
    output = tcvn("run --debug-config in.root/final.fcl", 89, numbers_job())
    assert "in.root/final.fcl: cannot write the configuration: " in output
