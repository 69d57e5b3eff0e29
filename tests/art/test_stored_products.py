"""The products in files: through ROOT alone and, where there is art-root-io, through art."""

import re
from pathlib import Path

from support.art import example_job, printed_scores
from support.hosts import REPOSITORY

HERE = Path(__file__).parent


def read_tree(art, path):
    done = art.run("root.exe", "-l", "-b", "-q", f'{HERE}/read_tree.C("{path}")')
    assert done.returncode == 0 and "Error" not in done.stdout, done.stdout
    return done.stdout


def test_what_is_written_is_read_back(art):
    job = "physics.analyzers.tree: { module_type: WriteTree }  physics.report: [print, tree]"
    written = art.job(example_job(job), *(["-o", "art.root"] if art.has_root_io else []))
    stored = read_tree(art, "tree.root")
    for kind in ("Slice", "Prong"):
        pairs = list(zip(printed_scores(stored, kind), printed_scores(written, kind), strict=True))
        assert len(pairs) >= 3
        for ours, theirs in pairs:
            assert all(ours[name] == theirs[name] for name in ours if name != "event")

    if art.has_root_io:
        job = "process_name: Later  source: { module_type: RootInput }  physics.reco: []"
        reread = art.job(example_job(job), "-s", "art.root")
        for kind in ("Slice", "Prong"):
            assert printed_scores(reread, kind) == printed_scores(written, kind)


def test_the_first_version_is_read_and_no_class_changes_without_its_version(art):
    output = read_tree(art, HERE / "data/version_10.root")
    rows = [line for line in output.splitlines() if line.startswith(("Slice ", "Prong "))]
    assert rows == (HERE / "data/version_10.txt").read_text().splitlines()

    declared = (REPOSITORY / "art/tcvn_art/classes_def.xml").read_text()
    classes = re.findall(r"Class (\S+) (\d+) (\d+)", output)
    assert len(classes) == declared.count("</class>")
    for name, version, checksum in classes:
        entry = declared.partition(f'"{name}" ClassVersion="{version}"')[2].partition("</class>")[0]
        assert f'ClassVersion="{version}" checksum="{checksum}"' in entry, name
