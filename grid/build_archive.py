"""Packs tcvn-reco and what it needs to score, without torch, into one relocatable archive.

Usage: python grid/build_archive.py [FOLDER]

The packages are copied from the environment that runs this, so the archive holds the very versions
that were tested there. See docs/guides/grid.md.
"""

from __future__ import annotations

import compileall
import shutil
import stat
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from py_compile import PycInvalidationMode

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import tcvn_reco
from tcvn_reco.storage.atomic import replacing

TOP = "tcvn-grid"
# The last two are for parts of rich that a progress bar does not use.
NOT_FOR_SCORING = {"torch", "torch-geometric", "markdown-it-py", "pygments"}
UNUSED_FOLDERS = {"..", "__pycache__", "tests"}
UNUSED_SUFFIXES = {".a", ".h", ".pxd", ".pyi"}


def dependencies(name: str, extras: Iterable[str] = ()) -> set[str]:
    """The installed distributions that `name` needs, directly or not."""
    found = set()
    for requirement in map(Requirement, metadata.requires(name) or ()):
        marker, needed = requirement.marker, canonicalize_name(requirement.name)
        applies = not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and needed not in NOT_FOR_SCORING:
            found |= {needed} | dependencies(needed, requirement.extras)
    return found


def fill(top: Path) -> None:
    """Lay out the archive's contents in the folder `top`."""
    library = top / "lib"
    for name in dependencies("tcvn-reco"):
        for file in metadata.files(name) or ():
            if UNUSED_FOLDERS.isdisjoint(file.parts) and file.suffix not in UNUSED_SUFFIXES:
                (library / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file.locate(), library / file)
    unused = shutil.ignore_patterns("__pycache__", "_cuda.*")
    package = shutil.copytree(Path(tcvn_reco.__file__).parent, library / "tcvn_reco", ignore=unused)
    subprocess.run(["strip", "--strip-debug", *package.glob("*.so")], check=True)
    # A read-only folder can keep no byte code, and copies need not keep their files' times.
    compileall.compile_dir(
        library, quiet=2, stripdir=top, invalidation_mode=PycInvalidationMode.CHECKED_HASH
    )

    (top / "bin").mkdir()
    shutil.copy(Path(__file__).with_name("tcvn"), top / "bin")
    shutil.copy(Path(__file__).parents[1] / "LICENSE", top)
    (top / "python.txt").write_text(f"{sysconfig.get_config_var('SOABI')}\n")
    # This shows that nothing is missing, and leaves the FHiCL parser's tables in their cache.
    trial = [sys.executable, "-I", "-S", top / "bin/tcvn", "run", "--model", "demo"]
    subprocess.run([*trial, "--validate-config", "-"], stdout=subprocess.DEVNULL, check=True)


def for_anyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Grid jobs run under other accounts, whatever the builder's umask."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode = 0o755 if member.mode & stat.S_IXUSR else 0o644
    return member


def main(folder: str = "dist") -> None:
    name = f"{TOP}-{tcvn_reco.__version__}-{sysconfig.get_config_var('SOABI')}.tar.gz"
    path = Path(folder, name)
    with tempfile.TemporaryDirectory() as scratch, replacing(path) as temporary:
        fill(Path(scratch))
        with tarfile.open(temporary, "w:gz", compresslevel=3) as archive:
            archive.add(scratch, TOP, filter=for_anyone)
            unpacked = sum(member.size for member in archive.getmembers())
    print(f"Wrote {path}: {path.stat().st_size / 1e6:.0f} MB, {unpacked / 1e6:.0f} MB unpacked")


if __name__ == "__main__":
    main(*sys.argv[1:])
