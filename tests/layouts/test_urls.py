"""Inputs by URL, from servers that these tests start on loopback."""

import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from support import files
from support.jobs import COMMAND, assert_same_columns, default_job, listing, pot_of, read, tcvn
from support.layouts import failure

from tcvn_reco import io
from tcvn_reco.storage import urls


class Handler(BaseHTTPRequestHandler):
    """Serves ranges of the working folder's files, and hangs up once `server.budget` is spent."""

    def do_HEAD(self):
        return self._answer()

    def do_GET(self):
        data = self._answer()
        self.server.budget -= 1
        self.wfile.write(data if self.server.budget >= 0 else data[: len(data) // 2])

    def _answer(self):
        path = Path(self.path.lstrip("/").partition("?")[0])
        if not path.is_file():
            self.send_error(404)
            return b""
        data = path.read_bytes()
        wanted = self.server.ranges and re.fullmatch(
            r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""
        )
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header("Content-Range", f"bytes {wanted[1]}-{wanted[2]}/{len(data)}")
            data = data[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setitem(urls._BLOCKS, "block_size", 2048)
    monkeypatch.setitem(urls._BLOCKS, "cache_options", {"maxblocks": 2})
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.budget, server.ranges = 10**9, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_url_gives_what_the_file_does_and_its_secret_is_not_stored(server):
    tcvn("run --model demo in.root -o local.root")
    output = tcvn(f"run --model demo {server.url}/in.root?authz=secret -o %ifb.tcvn%ife")
    assert_same_columns(read("in.tcvn.root"), read("local.root"))
    assert pot_of("in.tcvn.root") == 3e20
    assert "secret" not in output + str(io.read_provenance("in.tcvn.root"))
    assert "slices: 24" in tcvn(f"info {server.url}/in.root")


def test_a_production_of_urls_resumes(server):
    line = f"run --model demo {server.url}/in.root?authz=secret -o out/%ifn --resume"
    assert "secret" not in tcvn(line) + str(io.read_provenance("out/in.root"))
    written = Path("out/in.root").stat().st_mtime_ns
    tcvn(line)
    assert Path("out/in.root").stat().st_mtime_ns == written
    assert len(read("out/in.root")) == 24


def test_hdf5(server):
    files.write_trimmed("in.h5", files.sample())
    tcvn("run --model demo in.h5 -o local.h5")
    tcvn(f"run --model demo {server.url}/in.h5 -o out.h5")
    with io.open_reader("out.h5") as found, io.open_reader("local.h5") as expected:
        assert found.read()["tcvn_nueid"].tolist() == expected.read()["tcvn_nueid"].tolist()


@pytest.mark.parametrize("share", [0.05, 0.7, 0.9])
@pytest.mark.parametrize("policy", ["", "services.scheduler.SkipEvent: [ReadError]"])
def test_a_lost_connection_leaves_no_output(server, share, policy):
    files.write_ttree("long.root", files.sample(), step=8)
    job = default_job(f"source.chunkSize: 8 {policy}")
    tcvn(f"run {server.url}/long.root -o whole.root", job=job)
    server.budget, before = int(share * (10**9 - server.budget)), listing()
    output = failure(f"run {server.url}/long.root -o out.root -c job.fcl")
    assert f"{server.url}/long.root: the connection was lost" in output
    assert listing() == before


def test_what_a_server_cannot_give(server):
    assert "none.root: cannot open it: the server answered 404" in tcvn(
        f"run --model demo {server.url}/none.root", 20
    )
    assert "needs a local input" in tcvn(f"run --model demo {server.url}/in.root -o %ifd/a.root", 9)
    server.ranges = False
    assert "range requests" in tcvn(f"run --model demo {server.url}/in.root", 20)


# xrootd cannot be told where to listen, so it gets a network that has only loopback.
XROOTD_SESSION = """
ip link set lo up
unshare --map-user=1000 xrootd -I v4 -p 1094 -c xrootd.cfg >xrootd.log 2>&1 &
trap "kill $!" EXIT
for _ in $(seq 600); do grep -q "1094 initialization completed" xrootd.log && break; sleep 0.1; done
"$@" root://127.0.0.1:1094//in.root -o out.root
"$@" root://127.0.0.1:1094//none.root
"""


def test_xrootd():
    pytest.importorskip("fsspec_xrootd")
    path = os.pathsep.join([os.environ.get("TCVN_XROOTD", ""), os.environ["PATH"]])
    if not all(shutil.which(program, path=path) for program in ("xrootd", "unshare", "ip")):
        pytest.skip("needs xrootd, on PATH or in the folder TCVN_XROOTD, with unshare and ip")
    if subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("needs a network namespace")
    with TemporaryDirectory() as admin:  # short enough for a socket's name
        settings = f"all.export / r/o\noss.localroot {Path.cwd()}\n"
        Path("xrootd.cfg").write_text(f"{settings}all.adminpath {admin}\nall.pidpath {admin}\n")
        session = ["unshare", "-rn", "sh", "-c", XROOTD_SESSION, "sh"]
        done = subprocess.run(
            [*session, *COMMAND, "run", "--model", "demo"],
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert "root://127.0.0.1:1094//none.root: cannot open it" in done.stderr
    tcvn("run --model demo in.root -o local.root")
    assert_same_columns(read("out.root"), read("local.root"))
