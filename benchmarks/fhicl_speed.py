"""CPU time of the FHiCL reader: start-up, and the largest jobs of the reference corpus.

Usage: TCVN_TEST_DATA=FOLDER python benchmarks/fhicl_speed.py
"""

import json
import os
import time
from pathlib import Path

SHOWN = 3


def time_start_up():
    start = time.process_time()
    from tcvn_reco.jobfiles import load_job

    load_job("tcvn_reco.fcl")
    print(f"imports, building the parser, default job: {time.process_time() - start:.3f} s")


def time_largest_jobs(corpus):
    from tcvn_reco import fhicl
    from tcvn_reco.fhicl.includes import Includer

    jobs = []
    for case in json.loads((corpus / "manifest.json").read_text()):
        if case["expected"]:
            file, folders = corpus / case["file"], [corpus / name for name in case["search_path"]]
            size = sum(len(piece.text) for piece in Includer(folders).expand_file(str(file)))
            jobs.append((size, file, folders))
    for size, file, folders in sorted(jobs, reverse=True)[:SHOWN]:
        start = time.process_time()
        fhicl.load(file, folders)
        print(f"{file.name}, {size / 1e6:.1f} MB expanded: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    time_start_up()
    if folder := os.environ.get("TCVN_TEST_DATA"):
        time_largest_jobs(Path(folder, "fhicl"))
    else:
        print("set TCVN_TEST_DATA to time real jobs too")
