"""Builds the art plugins as a user would, and runs real `art` jobs with them."""

import os
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
from support.hosts import REPOSITORY, cmake

FOLDERS = [Path(folder) for folder in os.environ.get("TCVN_ART", "").split(":") if folder]


@dataclass
class Art:
    """art, with our plugins and the tests' own installed in `prefix`."""

    prefix: Path

    @classmethod
    def build(cls, folder):
        prefix = folder / "installed"
        for source in (REPOSITORY, REPOSITORY / "tests/art/project"):
            tree = folder / f"build-{source.name}"
            cmake(
                *("-S", source, "-B", tree),
                f"-DCMAKE_PREFIX_PATH={';'.join(map(str, [prefix, *FOLDERS]))}",
                f"-DCMAKE_INSTALL_PREFIX={prefix}",
                "-DCMAKE_INSTALL_LIBDIR=lib",
            )
            cmake("--build", tree, "--parallel", 2)
            cmake("--install", tree)
        return cls(prefix)

    def folders(self, *names):
        found = (folder / name for folder in (self.prefix, *FOLDERS) for name in names)
        return os.pathsep.join(str(folder) for folder in found if folder.is_dir())

    @property
    def has_root_io(self):
        return any(any(f.glob("lib*/libart_root_io_RootOutput_module.so")) for f in FOLDERS)

    def run(self, program, *arguments, **variables):
        libraries = self.folders("lib", "lib64")
        environment = os.environ | {
            "PATH": f"{self.folders('bin')}{os.pathsep}{os.environ['PATH']}",
            "LD_LIBRARY_PATH": libraries,
            "CET_PLUGIN_PATH": libraries,
            "ROOT_INCLUDE_PATH": self.folders("include"),
            "FHICL_FILE_PATH": f".:{self.prefix}/share/tcvn",
            "FW_SEARCH_PATH": f"{self.prefix}/share/tcvn",
        }
        command = [program, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, env=environment | variables, timeout=600, **pipes)

    def job(self, text, *arguments, status=0, **variables):
        """Run the job file with this text, and return what art printed."""
        Path("art.fcl").write_text(text)
        done = self.run("art", "-c", "art.fcl", *arguments, **variables)
        assert done.returncode == status, done.stdout
        return done.stdout


def example_job(changes=""):
    return f'#include "tcvn_example.fcl"\n{changes}\n'


def slices_text(arrays, per_event=3):
    """Slices, given as the columns of a ROOT input, in the form that ExampleSlices reads."""
    lines = []
    for index, each in enumerate(ak.Array(arrays).tolist()):
        if index % per_event == 0:
            lines.append("event")
        vertex = zip(each.get("vertex_wire", ()), each.get("vertex_tick", ()), strict=True)
        lines.append(" ".join(["slice", *(f"{wire} {tick}" for wire, tick in vertex)]))
        names = ("wire", "tick", "view", "charge") if "hit_wire" in each else _NOVA_HIT
        for hit in zip(*(each[f"hit_{name}"] for name in names), strict=True):
            lines.append("hit {} {} {} {:.9g}".format(*hit))
        hits_of = defaultdict(list)
        for prong, hit in zip(each["assn_prong"], each["assn_hit"], strict=True):
            hits_of[prong].append(str(hit))
        for prong, energy in enumerate(each["prong_energy"]):
            lines.append(" ".join([f"prong {energy:.9g}", *hits_of[prong]]))
    return "\n".join(lines) + "\n"


_NOVA_HIT = ("plane", "cell", "view", "energy")


def printed_scores(output, kind):
    """PrintScores' lines for a "Slice" or a "Prong", by event: each a list of values by name."""
    rows = []
    for line in output.splitlines():
        if line.startswith(f"{kind} event="):
            rows.append(row := defaultdict(list))
            for word in line.split()[1:]:
                name, _, value = word.partition("=")
                row[name].append(float(value))
    return sorted(rows, key=lambda row: row["event"])
